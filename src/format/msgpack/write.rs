//! Writing a document, with no copy of its arrays.
//!
//! Each array becomes its msgpack-numpy map, whose `data` shares the tensor's bytes, and is then
//! written as any other map is.

use std::io::{self, Write};

use rmp::encode;

use super::arrays::{Layout, array_to_map, complex_to_map, scalar_to_map};
use super::value::Value;
use crate::base::{Error, Result};

/// Writes a document. bf16, variable strings and arrays of 4 GiB are errors.
pub fn write(mut out: impl Write, value: &Value, layout: Layout) -> Result<()> {
    write_value(&mut out, value, layout)
}

fn checked_len(len: usize) -> Result<u32> {
    u32::try_from(len).map_err(|_| Error::unsupported("a value exceeds msgpack's limit of 4 GiB"))
}

/// Drops the marker that `rmp` returns, and converts its error.
fn written<T>(result: Result<T, impl Into<io::Error>>) -> Result<()> {
    match result {
        Ok(_) => Ok(()),
        Err(error) => Err(Error::from(error.into())),
    }
}

pub(super) fn map_header(mut out: &mut dyn Write, len: usize) -> Result<()> {
    written(encode::write_map_len(&mut out, checked_len(len)?))
}

fn write_value(mut out: &mut dyn Write, value: &Value, layout: Layout) -> Result<()> {
    match value {
        Value::Nil => written(encode::write_nil(&mut out)),
        Value::Bool(value) => written(encode::write_bool(&mut out, *value)),
        Value::Int(value) => written(encode::write_sint(&mut out, *value)),
        Value::UInt(value) => written(encode::write_uint(&mut out, *value)),
        Value::F32(value) => written(encode::write_f32(&mut out, *value)),
        Value::F64(value) => written(encode::write_f64(&mut out, *value)),
        Value::Text(text) => write_string(out, text.as_bytes(), layout),
        Value::Bytes(bytes) if layout == Layout::Legacy => write_string(out, bytes, layout),
        Value::Bytes(bytes) => {
            written(encode::write_bin_len(&mut out, checked_len(bytes.len())?))?;
            written(out.write_all(bytes))
        }
        Value::List(items) => {
            written(encode::write_array_len(&mut out, checked_len(items.len())?))?;
            for item in items {
                write_value(out, item, layout)?;
            }
            Ok(())
        }
        Value::Map(entries) => {
            map_header(out, entries.len())?;
            for (key, value) in entries {
                write_value(out, key, layout)?;
                write_value(out, value, layout)?;
            }
            Ok(())
        }
        Value::Extension(code, data) => {
            written(encode::write_ext_meta(&mut out, checked_len(data.len())?, *code))?;
            written(out.write_all(data))
        }
        Value::Array(tensor) => write_value(out, &array_to_map(tensor, layout)?, layout),
        Value::Scalar(tensor) => write_value(out, &scalar_to_map(tensor, layout)?, layout),
        Value::Complex(re, im) => write_value(out, &complex_to_map(*re, *im), layout),
    }
}

fn write_string(mut out: &mut dyn Write, bytes: &[u8], layout: Layout) -> Result<()> {
    // Old readers lack `str 8`, so strings of its lengths go as `str 16`.
    if layout == Layout::Legacy
        && let Ok(len @ 32..) = u8::try_from(bytes.len())
    {
        out.write_all(&[rmp::Marker::Str16.to_u8(), 0, len])?;
    } else {
        written(encode::write_str_len(&mut out, checked_len(bytes.len())?))?;
    }
    written(out.write_all(bytes))
}
