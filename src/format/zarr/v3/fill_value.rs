//! The `fill_value` of `zarr.json`.
//!
//! It has the spellings of version 2, and three more: a float as its bits, such as `"0x7fc00001"`,
//! bytes as a list of numbers, and a record as an object. Readers are strict about it, so it is
//! written from the element's bytes and not as the caller spelled it.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde_json::{Value, json};

use crate::base::{Result, zeroed};
use crate::format::json::float_text;
use crate::format::zarr::fill_value::{self, does_not_fit};
use crate::tensor::{DType, DTypeKind, Order, Tensor, TensorInfo};

/// The bytes of one element, whose trailing zeros may be left off; or one variable string.
pub(super) fn parse(value: &Value, dtype: &DType) -> Result<Bytes> {
    use DTypeKind as K;
    let misfit = || does_not_fit(value, dtype);
    match (dtype.kind(), value) {
        (_, Value::String(text)) if dtype.is_float() && text.starts_with("0x") => {
            from_bits(&text[2..], dtype).ok_or_else(misfit)
        }
        (K::Complex(size), Value::Array(parts)) if parts.len() == 2 => {
            let part = DType::of(K::Float(size / 2));
            Ok([parse_whole(&parts[0], &part)?, parse_whole(&parts[1], &part)?].concat().into())
        }
        (K::Opaque(_) | K::FixedBytes(_) | K::Bytes, Value::Array(_)) => {
            match serde_json::from_value::<Vec<u8>>(value.clone()) {
                Ok(bytes) if dtype.is_variable() || bytes.len() <= dtype.size() => Ok(bytes.into()),
                _ => Err(misfit()),
            }
        }
        (K::Record(record), Value::Object(values)) => {
            let mut bytes = Vec::new();
            for field in &record.fields {
                bytes.extend(parse_whole(
                    values.get(&field.name).ok_or_else(misfit)?,
                    &field.dtype,
                )?);
            }
            Ok(bytes.into())
        }
        (K::Text, Value::Number(number)) => Ok(number.to_string().into()),
        _ => fill_value::parse(value, dtype),
    }
}

/// One element of fixed size, with its trailing zeros.
fn parse_whole(value: &Value, dtype: &DType) -> Result<Vec<u8>> {
    let start = parse(value, dtype)?;
    let mut element = zeroed::<u8>(dtype.size())?;
    element[..start.len()].copy_from_slice(&start);
    Ok(element)
}

/// zarr-python also takes the bits of a float of another width, and casts it.
fn from_bits(digits: &str, dtype: &DType) -> Option<Bytes> {
    let spelled = match digits.len() {
        len if len == 2 * dtype.size() => dtype.clone(),
        len @ (4 | 8 | 16) => DType::of(DTypeKind::Float(len / 2)),
        _ => return None,
    };
    let bits = u64::from_str_radix(digits, 16).ok()?.to_le_bytes();
    let float = scalar(&bits[..spelled.size()], &spelled).ok()?;
    Some(float.cast(dtype).ok()?.bytes())
}

fn scalar(element: &[u8], dtype: &DType) -> Result<Tensor> {
    Tensor::copy_of(TensorInfo::new(dtype.clone(), [])?, Order::C, element)
}

/// The proper spelling of a fill value that a caller gave, or of zero bits if there is none.
pub(super) fn to_json(given: Option<&Value>, dtype: &DType) -> Result<Value> {
    use DTypeKind as K;
    let zero = fill_value::zero(dtype);
    let value = given.unwrap_or(&zero);
    match dtype.kind() {
        K::Text => return Ok(String::from_utf8_lossy(&parse(value, dtype)?).into()),
        K::Bytes | K::FixedBytes(_) => {
            return Ok(BASE64_STANDARD.encode(parse(value, dtype)?).into());
        }
        _ => {}
    }
    let bytes = parse_whole(value, dtype)?;
    let element = scalar(&bytes, dtype)?;
    Ok(match dtype.kind() {
        K::Bool => json!(bytes[0] != 0),
        K::UInt(_) => json!(element.cast(&DType::U64)?.to_vec::<u64>()?[0]),
        K::Int(_) | K::DateTime(_) | K::Duration(_) => {
            json!(element.cast(&DType::I64)?.to_vec::<i64>()?[0])
        }
        K::Complex(size) => {
            let part = DType::of(K::Float(size / 2));
            let (real, imaginary) = bytes.split_at(size / 2);
            json!([float_to_json(real, &part)?, float_to_json(imaginary, &part)?])
        }
        K::FixedText(_) => json!(element.to_strings()?[0]),
        _ if dtype.is_float() => float_to_json(&bytes, dtype)?,
        _ => BASE64_STANDARD.encode(bytes).into(),
    })
}

fn float_to_json(bytes: &[u8], dtype: &DType) -> Result<Value> {
    let float = scalar(bytes, dtype)?.cast(&DType::F64)?.to_vec::<f64>()?[0];
    let value = if float.is_finite() { json!(float) } else { json!(float_text(float)) };
    if parse_whole(&value, dtype)? == bytes {
        return Ok(value);
    }
    // Only its bits can tell one NaN from another.
    let digits: Vec<_> = bytes.iter().rev().map(|byte| format!("{byte:02x}")).collect();
    Ok(format!("0x{}", digits.concat()).into())
}
