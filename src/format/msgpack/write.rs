//! Writing a document, with no copy of its arrays.

use std::io::{self, Write};

use rmp::encode;

use super::arrays::{Layout, lower_complex, lower_tensor};
use super::value::Value;
use crate::base::{Error, Result};

/// Writes a document. bf16, variable strings and arrays of 4 GiB are errors.
pub fn write(mut out: impl Write, value: &Value, layout: Layout) -> Result<()> {
    write_value(&mut out, value, layout)
}

fn length(len: usize) -> Result<u32> {
    u32::try_from(len).map_err(|_| Error::unsupported("a value exceeds msgpack's limit of 4 GiB"))
}

fn done<T>(written: Result<T, impl Into<io::Error>>) -> Result<()> {
    written.map(drop).map_err(|error| error.into().into())
}

pub(super) fn map_header(mut out: &mut dyn Write, len: usize) -> Result<()> {
    done(encode::write_map_len(&mut out, length(len)?))
}

fn write_value(mut out: &mut dyn Write, value: &Value, layout: Layout) -> Result<()> {
    match value {
        Value::Nil => done(encode::write_nil(&mut out)),
        Value::Bool(value) => done(encode::write_bool(&mut out, *value)),
        Value::Int(value) => done(encode::write_sint(&mut out, *value)),
        Value::UInt(value) => done(encode::write_uint(&mut out, *value)),
        Value::F32(value) => done(encode::write_f32(&mut out, *value)),
        Value::F64(value) => done(encode::write_f64(&mut out, *value)),
        Value::Text(text) => write_string(out, text.as_bytes(), layout),
        Value::Bytes(bytes) if layout == Layout::Legacy => write_string(out, bytes, layout),
        Value::Bytes(bytes) => {
            done(encode::write_bin_len(&mut out, length(bytes.len())?))?;
            done(out.write_all(bytes))
        }
        Value::List(items) => {
            done(encode::write_array_len(&mut out, length(items.len())?))?;
            items.iter().try_for_each(|item| write_value(out, item, layout))
        }
        Value::Map(entries) => {
            map_header(out, entries.len())?;
            let mut parts = entries.iter().flat_map(|(key, value)| [key, value]);
            parts.try_for_each(|part| write_value(out, part, layout))
        }
        Value::Extension(code, data) => {
            done(encode::write_ext_meta(&mut out, length(data.len())?, *code))?;
            done(out.write_all(data))
        }
        Value::Array(tensor) => write_value(out, &lower_tensor(tensor, false, layout)?, layout),
        Value::Scalar(tensor) => write_value(out, &lower_tensor(tensor, true, layout)?, layout),
        Value::Complex(re, im) => write_value(out, &lower_complex(*re, *im), layout),
    }
}

fn write_string(mut out: &mut dyn Write, bytes: &[u8], layout: Layout) -> Result<()> {
    match (layout, u8::try_from(bytes.len())) {
        // Old readers lack the form with a length of one byte.
        (Layout::Legacy, Ok(len @ 32..)) => out.write_all(&[rmp::Marker::Str16.to_u8(), 0, len])?,
        _ => done(encode::write_str_len(&mut out, length(bytes.len())?))?,
    }
    done(out.write_all(bytes))
}
