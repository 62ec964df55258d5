//! safetensors: the header's length as a little-endian `u64`, a JSON header, then a byte buffer.
//!
//! The header maps each tensor's name to its `dtype`, its `shape`, and its `data_offsets` in the
//! buffer. The crate of that name wants the whole file in memory and sorts what it writes; here a
//! tensor is read by its byte range, and the order is kept.

use std::cmp::Reverse;
use std::fmt;
use std::io::Write;
use std::sync::Arc;

use bytes::Buf;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::{Map, Value, json};

use super::contents::{Extras, FileContents, LazyArray};
use super::stored::{StoredArray, cut_short};
use crate::base::{Error, ErrorKind, Limit, Result};
use crate::blob::Blob;
use crate::parameters::{ParameterConfig, ParameterSet};
use crate::storage::Context;
use crate::tensor::{DType, Order, TensorInfo, sizes_from_json};

const METADATA_KEY: &str = "__metadata__";
/// Our entry in the metadata: the configs as a JSON list, which also keeps their order.
const PARAMETERS_KEY: &str = "reelset.parameters";
/// Our entry for the layout of nested state, whose arrays are the file's tensors.
pub(super) const STATE_KEY: &str = "reelset.state";
/// The bytes of the header's length, which starts the file.
const LENGTH_LEN: u64 = 8;
/// The format's own bound.
const MAX_HEADER_LEN: u64 = 100_000_000;

static DTYPES: [(&str, DType); 20] = [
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
    ("F8_E4M3", DType::F8_E4M3FN),
    ("F8_E5M2", DType::F8_E5M2),
    ("F8_E4M3FNUZ", DType::F8_E4M3FNUZ),
    ("F8_E5M2FNUZ", DType::F8_E5M2FNUZ),
    ("F8_E8M0", DType::F8_E8M0FNU),
    ("F4", DType::F4_E2M1FN_X2),
    ("F32", DType::F32),
    ("F64", DType::F64),
    ("C64", DType::C64),
];

/// Where a tensor lies in the byte buffer. They sort by `begin`, and then by `end`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct DataOffsets {
    begin: u64,
    end: u64,
}

pub(super) fn open(file: &Blob, context: &Context) -> Result<FileContents> {
    let (entries, buffer) = read_header(file, context)?;
    let mut contents = FileContents::new(context);
    let mut metadata = Map::new();
    let mut all_offsets = Vec::new();
    for (name, entry) in entries {
        if name == METADATA_KEY {
            metadata = entry.as_object().cloned().unwrap_or_default();
            continue;
        }
        let name_array = |error: Error| error.during(format_args!("array {name:?}"));
        let offsets = read_data_offsets(&entry, buffer.len()).map_err(name_array)?;
        let array = open_tensor(&entry, offsets, &buffer).map_err(name_array)?;
        all_offsets.push(offsets);
        contents.insert(name, array)?;
    }
    check_tiling(all_offsets, buffer.len())?;
    if let Some(configs) = metadata.shift_remove(PARAMETERS_KEY) {
        apply_configs(&mut contents, configs.as_str().unwrap_or_default())?;
    }
    contents.extras = Extras::Metadata(metadata);
    Ok(contents)
}

/// Whether some of a checkpoint's values are in its metadata, and in none of its tensors.
pub(super) fn holds_nested_state(metadata: &Map<String, Value>) -> bool {
    metadata.get(STATE_KEY).and_then(Value::as_str).is_some_and(ParameterSet::is_nested_layout)
}

/// Gives the arrays their configs, and the configs' order. Arrays with no config go last.
fn apply_configs(contents: &mut FileContents, json: &str) -> Result<()> {
    let configs: Vec<ParameterConfig> = serde_json::from_str(json)
        .map_err(|why| Error::corrupt(format!("the parameters' configs are damaged: {why}")))?;
    // Another tool may have kept the metadata while it added or removed tensors.
    let mut unlisted = std::mem::take(&mut contents.arrays);
    for config in configs {
        if let Some(array) = unlisted.get(config.name()) {
            contents.insert(config.name().to_owned(), array.clone())?;
            contents.configs.insert(config.name().to_owned(), config);
        }
    }
    unlisted.retain(|name, _| !contents.configs.contains_key(name));
    contents.arrays.extend(unlisted);
    Ok(())
}

/// The header's entries in order, and the byte buffer after it.
fn read_header(file: &Blob, context: &Context) -> Result<(Vec<(String, Value)>, Blob)> {
    if file.len() < LENGTH_LEN {
        return Err(cut_short("the header's length", LENGTH_LEN, file.len()));
    }
    let header_len = file.read(0..LENGTH_LEN)?.get_u64_le();
    if header_len > file.len() - LENGTH_LEN {
        return Err(cut_short("the header", header_len, file.len() - LENGTH_LEN));
    }
    if header_len > MAX_HEADER_LEN {
        return Err(header_too_large(header_len));
    }
    context.limits().check(Limit::HeaderBytes, header_len, "the header's size")?;
    let buffer_start = LENGTH_LEN + header_len;
    let entries = parse_entries(&file.read(LENGTH_LEN..buffer_start)?).map_err(|why| {
        Error::corrupt(format!(
            "the header, of length {header_len}, is cut short or not valid JSON: {why}"
        ))
    })?;
    Ok((entries, file.slice(buffer_start..file.len())?))
}

fn parse_entries(header: &[u8]) -> serde_json::Result<Vec<(String, Value)>> {
    let mut parser = serde_json::Deserializer::from_slice(header);
    let entries = parser.deserialize_map(EntriesVisitor)?;
    parser.end()?;
    Ok(entries)
}

fn header_too_large(len: u64) -> Error {
    let why = format!("a header of {len} bytes exceeds safetensors' size limit, {MAX_HEADER_LEN}");
    Error::new(ErrorKind::Limit, why)
}

/// Reads a JSON object as a list, in which a duplicate name still shows.
struct EntriesVisitor;

impl<'de> Visitor<'de> for EntriesVisitor {
    type Value = Vec<(String, Value)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of tensors")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut entries = Vec::new();
        while let Some(entry) = map.next_entry()? {
            entries.push(entry);
        }
        Ok(entries)
    }
}

fn read_data_offsets(entry: &Value, buffer_len: u64) -> Result<DataOffsets> {
    let json = &entry["data_offsets"];
    let offsets = match serde_json::from_value::<[u64; 2]>(json.clone()) {
        Ok([begin, end]) if begin <= end => DataOffsets { begin, end },
        _ => return Err(Error::corrupt(format!("the offsets {json} are no range"))),
    };
    if offsets.end > buffer_len {
        return Err(cut_short("the data up to its end offset", offsets.end, buffer_len));
    }
    Ok(offsets)
}

/// A tensor of an unknown type fails only when it is read, so the others stay readable.
fn open_tensor(entry: &Value, offsets: DataOffsets, buffer: &Blob) -> Result<Arc<dyn LazyArray>> {
    let Some((_, dtype)) = DTYPES.iter().find(|(name, _)| entry["dtype"] == *name) else {
        let why = format!("the type (dtype) {} is not supported", entry["dtype"]);
        return Ok(Arc::new(Error::unsupported(why)));
    };
    let mut shape = sizes_from_json(&entry["shape"])?;
    // The header counts floats of 4 bits, and a tensor counts pairs of them.
    if *dtype == DType::F4_E2M1FN_X2 {
        match shape.last_mut() {
            Some(len) if len.is_multiple_of(2) => *len /= 2,
            _ => return Ok(Arc::new(unpaired_floats())),
        }
    }
    let info = TensorInfo::new(dtype.clone(), shape)?;
    let data = buffer.slice(offsets.begin..offsets.end)?;
    Ok(Arc::new(StoredArray::new(info, Order::C, data)?))
}

fn unpaired_floats() -> Error {
    Error::unsupported("the type (dtype) \"F4\" is supported only as pairs along a last axis")
}

/// Checks that every byte belongs to exactly one tensor, so that nothing can hide in the file.
fn check_tiling(mut all_offsets: Vec<DataOffsets>, len: u64) -> Result<()> {
    all_offsets.sort_unstable();
    // An empty tensor at the very end reveals a gap after the last real one.
    all_offsets.push(DataOffsets { begin: len, end: len });
    let mut end = 0;
    for offsets in all_offsets {
        if offsets.begin != end {
            let fault = if offsets.begin < end { "overlap" } else { "leave a gap" };
            let why = format!("the tensors' offsets {fault} after {end} of the data's {len} bytes");
            return Err(Error::corrupt(why));
        }
        end = offsets.end;
    }
    Ok(())
}

pub(super) fn write(contents: &FileContents, out: &mut dyn Write) -> Result<()> {
    let configs: Vec<_> =
        contents.names().map(|name| contents.config(name)).collect::<Result<_>>()?;
    // The widest types go first, which leaves every tensor aligned.
    let mut in_buffer_order: Vec<_> = configs.iter().collect();
    in_buffer_order.sort_by_key(|config| Reverse(config.info().dtype().size()));

    let header = header(contents, &configs, &in_buffer_order)?;
    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)?;
    for config in in_buffer_order {
        contents.with_tensor(config.name(), |tensor| {
            Ok(out.write_all(tensor.to_standard()?.data())?)
        })?;
    }
    Ok(())
}

/// The JSON header, padded with spaces so that the buffer starts at a multiple of 8 bytes.
fn header(
    contents: &FileContents,
    configs: &[ParameterConfig],
    in_buffer_order: &[&ParameterConfig],
) -> Result<Vec<u8>> {
    let mut metadata = contents.extras.metadata()?.unwrap_or_default();
    if !contents.configured_names()?.is_empty() {
        metadata.insert(PARAMETERS_KEY.into(), json!(configs).to_string().into());
    }
    let mut header = Map::new();
    if !metadata.is_empty() {
        header.insert(METADATA_KEY.into(), metadata.into());
    }
    for config in configs {
        let entry =
            header_entry(config).map_err(|error| contents.locate_error(config.name(), error))?;
        header.insert(config.name().to_owned(), entry);
    }
    let mut end = 0;
    for config in in_buffer_order {
        let begin = end;
        end += config.info().byte_len();
        header[config.name()]["data_offsets"] = json!([begin, end]);
    }
    let mut header = Value::from(header).to_string().into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');
    if header.len() as u64 > MAX_HEADER_LEN {
        return Err(header_too_large(header.len() as u64));
    }
    Ok(header)
}

/// A tensor's entry in the header, still without its `data_offsets`.
fn header_entry(config: &ParameterConfig) -> Result<Value> {
    if config.name() == METADATA_KEY {
        return Err(Error::invalid("safetensors keeps this name for itself"));
    }
    let dtype = config.info().dtype();
    let Some((name, _)) = DTYPES.iter().find(|(_, known)| known == dtype) else {
        return Err(Error::unsupported(format!("safetensors has no type for {dtype}")));
    };
    let mut shape = config.shape().to_vec();
    if *dtype == DType::F4_E2M1FN_X2 {
        *shape.last_mut().ok_or_else(unpaired_floats)? *= 2;
    }
    Ok(json!({"dtype": name, "shape": shape}))
}
