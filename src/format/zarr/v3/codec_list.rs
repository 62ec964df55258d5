//! Spelling the codecs of [`Options`], which are given as numcodecs has them, for `zarr.json`.
//!
//! A codec that version 3 has itself gets its name and options there, so that every reader knows
//! it. Any other is written as zarr-python does, with `numcodecs.` before its id.

use serde_json::{Value, json};

use super::codecs::{ELEMENTWISE, NUMCODECS_PREFIX, SHARDING, SHUFFLES, filtered_type};
use crate::base::{Error, Result};
use crate::format::zarr::codec::{find_codec, is_registered, parse_config};
use crate::format::zarr::options::Options;
use crate::tensor::{DType, DTypeKind, Order};

const DEFAULT_GZIP_LEVEL: i32 = 6;
/// Blosc takes wider items as single bytes.
const MAX_BLOSC_ITEM_SIZE: usize = 255;

/// The codecs of a chunk of this type that has `axis_count` axes.
pub(super) fn for_chunk(options: &Options, dtype: &DType, axis_count: usize) -> Result<Value> {
    let mut list = Vec::new();
    if options.order == Some(Order::Fortran) && axis_count > 1 {
        let reversed: Vec<_> = (0..axis_count).rev().collect();
        list.push(named("transpose", json!({"order": reversed})));
    }
    let mut dtype = dtype.clone();
    let mut after_serializer = Vec::new();
    let compressor = Some(&options.compressor).filter(|config| !config.is_null());
    for (position, config) in options.filters.iter().chain(compressor).enumerate() {
        let codec = find_codec(config)?;
        let id = codec.id();
        let config = parse_config(&codec.config())?;
        let is_built_in_filter = ELEMENTWISE.contains(&id) || matches!(id, "delta" | "packbits");
        let can_filter = after_serializer.is_empty() && !dtype.is_variable();
        if id == "categorize" {
            return Err(Error::unsupported("Zarr v3 has no codec categorize; v2 has"));
        } else if position == 0
            && codec.object_type().as_ref() == Some(&dtype)
            && !is_registered(id)
        {
            // It is the serializer, which is written in any case.
        } else if is_built_in_filter && !can_filter {
            return Err(Error::invalid(format!(
                "in Zarr v3, the filter {id} works on numbers, so it cannot follow a codec that \
                 gives bytes"
            )));
        } else if is_built_in_filter
            || (can_filter && is_registered(id) && position < options.filters.len())
        {
            check_input(&config, &dtype)?;
            dtype = filtered_type(codec.as_ref(), dtype)?;
            list.push(spell(config, 1));
        } else {
            let is_typed = after_serializer.is_empty() && !dtype.is_variable();
            after_serializer.push(spell(config, if is_typed { dtype.size() } else { 1 }));
        }
    }
    list.push(match dtype.kind() {
        DTypeKind::Text => named("vlen-utf8", json!({})),
        DTypeKind::Bytes => named("vlen-bytes", json!({})),
        _ => little_endian(),
    });
    list.extend(after_serializer);
    Ok(list.into())
}

/// The codecs of a shard of such chunks, with a checked index at its end.
pub(super) fn for_shard(chunk_shape: &[usize], chunk_codecs: Value) -> Value {
    let configuration = json!({
        "chunk_shape": chunk_shape,
        "codecs": chunk_codecs,
        "index_codecs": [little_endian(), {"name": "crc32c"}],
        "index_location": "end",
    });
    json!([named(SHARDING, configuration)])
}

pub(super) fn named(name: &str, configuration: Value) -> Value {
    json!({"name": name, "configuration": configuration})
}

fn little_endian() -> Value {
    named("bytes", json!({"endian": "little"}))
}

/// In version 2 a filter may take the bytes for another type. Here a reader would cast them back.
fn check_input(config: &Value, dtype: &DType) -> Result<()> {
    let name = config["dtype"].as_str().or(config["decode_dtype"].as_str());
    let Some(Ok(expected)) = name.map(str::parse::<DType>) else { return Ok(()) };
    if expected == *dtype || (dtype.is_time() && expected == DType::I64) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "in Zarr v3, the filter {} must have the data's type, {dtype}, and not {expected}",
        config["id"]
    )))
}

/// One codec, from a config that has all of its options. It gets items of `item_size` bytes.
fn spell(mut config: Value, item_size: usize) -> Value {
    let id = config.as_object_mut().and_then(|config| config.shift_remove("id"));
    let id = id.as_ref().and_then(Value::as_str).unwrap_or_default();
    match id {
        "zstd" => config["checksum"] = json!(config["checksum"] == true),
        "gzip" if config["level"] == -1 => config["level"] = json!(DEFAULT_GZIP_LEVEL),
        "gzip" => {}
        "crc32c" if config["location"] != "start" => return json!({"name": id}),
        "blosc" => {
            let size = config["typesize"].as_u64().map_or(item_size, |size| size as usize);
            let size = if (1..=MAX_BLOSC_ITEM_SIZE).contains(&size) { size } else { 1 };
            config["typesize"] = json!(size);
            let number = match config["shuffle"].as_i64() {
                Some(-1) if size == 1 => Some(2),
                Some(-1) => Some(1),
                number => number,
            };
            if let Some(name) = number.and_then(|number| SHUFFLES.get(number as usize)) {
                config["shuffle"] = json!(name);
            } else {
                // It is then refused when the list is parsed.
                config["shuffle"] = json!(config["shuffle"].to_string());
            }
        }
        _ => return named(&format!("{NUMCODECS_PREFIX}{id}"), config),
    }
    named(id, config)
}
