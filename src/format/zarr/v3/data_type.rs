//! The `data_type` of `zarr.json`.
//!
//! Numbers have the names that they have here. The other types are zarr-python's extensions, and
//! go by way of NumPy's `descr`. A type has no byte order, since that is a codec's matter.

use serde_json::{Value, json};

use super::extension::Extension;
use crate::base::{Error, Limits, Result};
use crate::tensor::{DType, DTypeKind};

const UTF32_UNIT: u64 = 4;

pub(super) fn parse(json: &Value, limits: &Limits) -> Result<DType> {
    match Extension::parse(json, "data type")?.name {
        "string" | "variable_length_utf8" => Ok(DType::TEXT),
        "bytes" | "variable_length_bytes" => Ok(DType::BYTES),
        name => match number_type(name) {
            Some(dtype) => Ok(dtype),
            None => DType::from_descr(&to_descr(json)?, limits),
        },
    }
}

fn number_type(name: &str) -> Option<DType> {
    name.parse().ok().filter(|dtype| is_number(dtype) && dtype.to_string() == name)
}

fn is_number(dtype: &DType) -> bool {
    !dtype.is_big_endian() && (dtype.is_real() || matches!(dtype.kind(), DTypeKind::Complex(_)))
}

/// A type of fixed size as NumPy spells it. The JSON parser bounds the depth of records.
fn to_descr(json: &Value) -> Result<Value> {
    let data_type = Extension::parse(json, "data type")?;
    let length = |unit: u64| match data_type.configuration["length_bytes"].as_u64() {
        Some(bytes) if bytes.is_multiple_of(unit) => Ok(bytes / unit),
        _ => Err(data_type.wrong("length_bytes")),
    };
    let code = match data_type.name {
        "fixed_length_utf32" => format!("<U{}", length(UTF32_UNIT)?),
        "null_terminated_bytes" => format!("|S{}", length(1)?),
        "raw_bytes" => format!("|V{}", length(1)?),
        "numpy.datetime64" => format!("<M8{}", time_unit(data_type)?),
        "numpy.timedelta64" => format!("<m8{}", time_unit(data_type)?),
        "structured" | "struct" => return record_descr(data_type),
        name if number_type(name).is_some() => name.to_owned(),
        // Raw bits, such as `r16`.
        name => match name.strip_prefix('r').map(str::parse::<u64>) {
            Some(Ok(bits)) if bits.is_multiple_of(8) => format!("|V{}", bits / 8),
            _ => return Err(data_type.unknown()),
        },
    };
    Ok(code.into())
}

fn time_unit(data_type: Extension<'_>) -> Result<String> {
    let count = data_type.configuration["scale_factor"].as_u64();
    let count = count.ok_or_else(|| data_type.wrong("scale_factor"))?;
    match data_type.configuration["unit"].as_str() {
        Some("generic") => Ok(String::new()),
        Some("μs") => Ok(format!("[{count}us]")),
        Some(base) => Ok(format!("[{count}{base}]")),
        None => Err(data_type.wrong("unit")),
    }
}

/// A field is `[name, type]`, or an object of `name` and `data_type`.
fn record_descr(data_type: Extension<'_>) -> Result<Value> {
    let fields = data_type.configuration["fields"].as_array();
    let mut descr = Vec::new();
    for field in fields.ok_or_else(|| data_type.wrong("fields"))? {
        let (name, field_type) = match field.as_array().map(Vec::as_slice) {
            Some([name, field_type]) => (name, field_type),
            _ => (&field["name"], &field["data_type"]),
        };
        descr.push(json!([name, to_descr(field_type)?]));
    }
    Ok(descr.into())
}

/// The spelling of a type that is little-endian and has no padding.
pub(super) fn to_json(dtype: &DType) -> Result<Value> {
    use DTypeKind as K;
    let named = |name: &str, configuration| json!({"name": name, "configuration": configuration});
    Ok(match dtype.kind() {
        K::Text => json!("string"),
        K::Bytes => json!("variable_length_bytes"),
        K::FixedText(_) => named("fixed_length_utf32", json!({"length_bytes": dtype.size()})),
        K::FixedBytes(size) => named("null_terminated_bytes", json!({"length_bytes": size})),
        K::Opaque(size) => named("raw_bytes", json!({"length_bytes": size})),
        K::DateTime(unit) | K::Duration(unit) => {
            let is_date = matches!(dtype.kind(), K::DateTime(_));
            let name = if is_date { "numpy.datetime64" } else { "numpy.timedelta64" };
            let base = if unit.base.is_empty() { "generic" } else { unit.base };
            named(name, json!({"unit": base, "scale_factor": unit.count}))
        }
        K::Record(record) => {
            let mut fields = Vec::new();
            for field in &record.fields {
                if !field.shape.is_empty() {
                    return Err(Error::unsupported(format!(
                        "Zarr v3 has no type for the field {:?}, which has a shape; v2 has",
                        field.name
                    )));
                }
                fields.push(json!([field.name, to_json(&field.dtype)?]));
            }
            named("structured", json!({"fields": fields}))
        }
        K::Float4Pair => {
            return Err(Error::unsupported(format!(
                "Zarr has no type for {dtype}; safetensors has"
            )));
        }
        _ => dtype.to_string().into(),
    })
}
