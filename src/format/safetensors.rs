//! safetensors: a JSON header, then the bytes of every tensor.
//!
//! The crate of that name wants the whole file in memory and sorts what it writes; here a tensor is
//! read by its byte range, and the order is kept.

use std::cmp::Reverse;
use std::fmt;
use std::io::Write;
use std::sync::Arc;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::{Map, Value, json};

use super::contents::{Extras, FileContents, LazyArray};
use super::stored::{StoredArray, cut_short};
use crate::base::{Error, ErrorKind, Limit, Result};
use crate::blob::Blob;
use crate::parameters::ParameterConfig;
use crate::storage::Context;
use crate::tensor::{DType, Order, TensorInfo, sizes_from_json};

const METADATA: &str = "__metadata__";
/// Our entry in the metadata: the configs as a JSON list, which also keeps their order.
const PARAMETERS: &str = "reelset.parameters";
/// The format's own bound.
const MAX_HEADER: u64 = 100_000_000;

static TYPES: [(&str, DType); 14] = [
    ("BOOL", DType::BOOL),
    ("U8", DType::U8),
    ("U16", DType::U16),
    ("U32", DType::U32),
    ("U64", DType::U64),
    ("I8", DType::I8),
    ("I16", DType::I16),
    ("I32", DType::I32),
    ("I64", DType::I64),
    ("F16", DType::F16),
    ("BF16", DType::BF16),
    ("F32", DType::F32),
    ("F64", DType::F64),
    ("C64", DType::C64),
];

pub(super) fn open(file: &Blob, context: &Context) -> Result<FileContents> {
    let (entries, data) = read_header(file, context)?;
    let mut contents = FileContents::new(context);
    let (mut metadata, mut spans) = (Map::new(), Vec::new());
    for (name, entry) in entries {
        if name == METADATA {
            metadata = entry.as_object().cloned().unwrap_or_default();
            continue;
        }
        let (span, member) =
            read_entry(&entry, &data).map_err(|e| e.during(format_args!("array {name:?}")))?;
        spans.push(span);
        contents.insert(name, member)?;
    }
    check_tiling(spans, data.len())?;
    if let Some(listed) = metadata.shift_remove(PARAMETERS) {
        let configs: Vec<ParameterConfig> =
            serde_json::from_str(listed.as_str().unwrap_or_default()).map_err(|why| {
                Error::corrupt(format!("the parameters' configs are damaged: {why}"))
            })?;
        // Another tool may have kept the metadata while it added or removed tensors.
        let mut unlisted = std::mem::take(&mut contents.arrays);
        for config in configs {
            if let Some(member) = unlisted.get(config.name()) {
                contents.insert(config.name().to_owned(), member.clone())?;
                contents.configs.insert(config.name().to_owned(), config);
            }
        }
        unlisted.retain(|name, _| !contents.configs.contains_key(name));
        contents.arrays.extend(unlisted);
    }
    contents.extras = Extras::Metadata(metadata);
    Ok(contents)
}

fn read_header(file: &Blob, context: &Context) -> Result<(Vec<(String, Value)>, Blob)> {
    if file.len() < 8 {
        return Err(cut_short("the header's length", 8, file.len()));
    }
    let len = file.read(0..8)?.iter().rfold(0, |len, byte| len << 8 | u64::from(*byte));
    if len > file.len() - 8 {
        return Err(cut_short("the header", len, file.len() - 8));
    }
    if len > MAX_HEADER {
        return Err(header_too_large(len));
    }
    context.limits().check(Limit::HeaderBytes, len, "the header's size")?;
    let header = file.read(8..8 + len)?;
    let mut parser = serde_json::Deserializer::from_slice(&header);
    let entries =
        parser.deserialize_map(Entries).and_then(|entries| parser.end().map(|()| entries));
    let entries = entries.map_err(|why| {
        Error::corrupt(format!(
            "the header, of length {len}, is cut short or not valid JSON: {why}"
        ))
    })?;
    Ok((entries, file.slice(8 + len..file.len())?))
}

fn header_too_large(len: u64) -> Error {
    let why = format!("a header of {len} bytes exceeds safetensors' size limit, {MAX_HEADER}");
    Error::new(ErrorKind::Limit, why)
}

/// Reads a JSON object as a list, in which a duplicate name still shows.
struct Entries;

impl<'de> Visitor<'de> for Entries {
    type Value = Vec<(String, Value)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of tensors")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}

fn read_entry(entry: &Value, data: &Blob) -> Result<([u64; 2], Arc<dyn LazyArray>)> {
    let offsets = &entry["data_offsets"];
    let span = serde_json::from_value::<[u64; 2]>(offsets.clone()).ok().filter(|s| s[0] <= s[1]);
    let span = span.ok_or_else(|| Error::corrupt(format!("the offsets {offsets} are no range")))?;
    if span[1] > data.len() {
        return Err(cut_short("the data up to its end offset", span[1], data.len()));
    }
    let Some((_, dtype)) = TYPES.iter().find(|(name, _)| entry["dtype"] == *name) else {
        let why = format!("the type (dtype) {} is not supported", entry["dtype"]);
        return Ok((span, Arc::new(Error::unsupported(why))));
    };
    let info = TensorInfo::new(dtype.clone(), sizes_from_json(&entry["shape"])?)?;
    Ok((span, Arc::new(StoredArray::new(info, Order::C, data.slice(span[0]..span[1])?)?)))
}

/// Every byte belongs to exactly one tensor, so that nothing can hide in the file.
fn check_tiling(mut spans: Vec<[u64; 2]>, len: u64) -> Result<()> {
    spans.sort_unstable();
    spans.push([len, len]);
    let mut end = 0;
    for span in spans {
        if span[0] != end {
            let fault = if span[0] < end { "overlap" } else { "leave a gap" };
            let why = format!("the tensors' offsets {fault} after {end} of the data's {len} bytes");
            return Err(Error::corrupt(why));
        }
        end = span[1];
    }
    Ok(())
}

pub(super) fn write(contents: &FileContents, out: &mut dyn Write) -> Result<()> {
    let configs: Vec<_> =
        contents.names().map(|name| contents.config(name)).collect::<Result<_>>()?;
    let mut metadata = match &contents.extras {
        Extras::Metadata(metadata) => metadata.clone(),
        _ => Map::new(),
    };
    if !contents.configs.is_empty() {
        metadata.insert(PARAMETERS.into(), json!(configs).to_string().into());
    }
    let mut header = Map::new();
    if !metadata.is_empty() {
        header.insert(METADATA.into(), metadata.into());
    }
    for config in &configs {
        let entry =
            describe(config).map_err(|error| contents.locate_error(config.name(), error))?;
        header.insert(config.name().to_owned(), entry);
    }
    // The widest types go first, which leaves every tensor aligned.
    let mut in_data_order: Vec<_> = configs.iter().collect();
    in_data_order.sort_by_key(|config| Reverse(config.info().dtype().size()));
    let mut end = 0;
    for config in &in_data_order {
        let start = end;
        end += config.info().byte_len();
        header[config.name()]["data_offsets"] = json!([start, end]);
    }
    let mut header = Value::from(header).to_string().into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');
    if header.len() as u64 > MAX_HEADER {
        return Err(header_too_large(header.len() as u64));
    }
    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)?;
    in_data_order.iter().try_for_each(|config| {
        contents
            .with_tensor(config.name(), |tensor| Ok(out.write_all(tensor.to_standard()?.data())?))
    })
}

fn describe(config: &ParameterConfig) -> Result<Value> {
    if config.name() == METADATA {
        return Err(Error::invalid("safetensors keeps this name for itself"));
    }
    let dtype = config.info().dtype();
    let found = TYPES.iter().find(|(_, known)| known == dtype);
    let (name, _) =
        found.ok_or_else(|| Error::unsupported(format!("safetensors has no type for {dtype}")))?;
    Ok(json!({"dtype": name, "shape": config.shape()}))
}
