//! The `fill_value` as both versions have it, whose spelling depends on the type.
//!
//! Numbers are JSON numbers, but `NaN` and the infinities are strings. Bytes and records are in
//! Base64, and a complex number is a pair. `null` is read as zero bits, or as `NaT` for a time.
//! Some writers put every number in quotes, which zarr-python accepts. Other readers are strict, so
//! a value is written from the element's bytes and not as the caller spelled it.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use num_complex::Complex;
use serde_json::{Value, json};

use crate::base::{Error, Result, zeroed};
use crate::format::json::float_text;
use crate::tensor::{DType, DTypeKind, Order, Tensor, TensorInfo};

/// NumPy's `NaT`.
const NOT_A_TIME: i64 = i64::MIN;

/// The bytes of one element, whose trailing zeros may be left off; or one variable string.
pub(super) fn parse(value: &Value, dtype: &DType) -> Result<Bytes> {
    match element(value, dtype) {
        Some(bytes) if dtype.is_variable() || bytes.len() <= dtype.size() => Ok(bytes),
        _ => Err(does_not_fit(value, dtype)),
    }
}

pub(super) fn does_not_fit(value: &Value, dtype: &DType) -> Error {
    Error::corrupt(format!("the fill value {value} does not fit the type {dtype}"))
}

/// `None` if the value is no spelling of an element of this type.
fn element(value: &Value, dtype: &DType) -> Option<Bytes> {
    use DTypeKind as K;
    let scalar = match (dtype.kind(), value) {
        _ if dtype.is_time() && (value.is_null() || value == "NaT") => Tensor::scalar(NOT_A_TIME),
        (_, Value::Null) => return Some(Bytes::new()),
        (K::Text, Value::String(text)) => return Some(text.clone().into()),
        (K::FixedText(_), Value::String(text)) => Tensor::from_strings([], [text]).ok()?,
        // The oldest writers stored the bytes themselves.
        (K::FixedBytes(_) | K::Bytes, Value::String(text)) => {
            let bytes = BASE64_STANDARD.decode(text).unwrap_or_else(|_| text.clone().into());
            return Some(bytes.into());
        }
        (K::Opaque(_) | K::Record(_), Value::String(text)) => {
            return BASE64_STANDARD.decode(text).ok().map(Bytes::from);
        }
        (K::Complex(_), Value::Array(parts)) if parts.len() == 2 => {
            Tensor::scalar(Complex::new(float(&parts[0])?, float(&parts[1])?))
        }
        (kind, _) if dtype.is_float() || matches!(kind, K::Complex(_)) => {
            Tensor::scalar(float(value)?)
        }
        (K::Int(_), Value::String(text)) => Tensor::scalar(text.trim().parse::<i64>().ok()?),
        (K::UInt(_), Value::String(text)) => Tensor::scalar(text.trim().parse::<u64>().ok()?),
        // zarr-python takes any text for true, even "false", which no writer can have meant.
        (K::Bool, Value::String(text)) if matches!(text.as_str(), "true" | "True" | "1") => {
            Tensor::scalar(true)
        }
        _ if value == 0 => return Some(Bytes::new()),
        (_, Value::Bool(flag)) => Tensor::scalar(*flag),
        (_, Value::Number(number)) => match (number.as_i64(), number.as_u64()) {
            (Some(signed), _) => Tensor::scalar(signed),
            (_, Some(unsigned)) => Tensor::scalar(unsigned),
            _ => Tensor::scalar(number.as_f64()?),
        },
        _ => return None,
    };
    let element = if dtype.is_integer() {
        scalar.cast_in_range(dtype).ok()??
    } else {
        scalar.cast(dtype).ok()?
    };
    Some(element.bytes())
}

pub(super) fn float(value: &Value) -> Option<f64> {
    match value.as_str() {
        // This takes `NaN` and `Infinity` too.
        Some(text) => text.trim().parse().ok(),
        None => value.as_f64().or(value.as_bool().map(f64::from)),
    }
}

/// The spelling of zero bits, or of an empty string.
pub(super) fn zero(dtype: &DType) -> Value {
    use DTypeKind as K;
    match dtype.kind() {
        K::Bool => json!(false),
        K::Float(_) => json!(0.0),
        K::Complex(_) => json!([0.0, 0.0]),
        K::FixedBytes(_) | K::FixedText(_) | K::Text => json!(""),
        K::Bytes => Value::Null,
        K::Opaque(_) | K::Record(_) => BASE64_STANDARD.encode(vec![0; dtype.size()]).into(),
        _ => json!(0),
    }
}

/// The proper spelling of an element as [`parse`] gives it, for a little-endian type.
pub(super) fn spell(element: &[u8], dtype: &DType) -> Result<Value> {
    use DTypeKind as K;
    match dtype.kind() {
        K::Text => return Ok(String::from_utf8_lossy(element).into()),
        K::Bytes | K::FixedBytes(_) => return Ok(BASE64_STANDARD.encode(element).into()),
        _ => {}
    }
    let bytes = with_trailing_zeros(element, dtype)?;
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
            json!([spell_float(real, &part)?, spell_float(imaginary, &part)?])
        }
        K::FixedText(_) => json!(element.to_strings()?[0]),
        _ if dtype.is_float() => spell_float(&bytes, dtype)?,
        _ => BASE64_STANDARD.encode(bytes).into(),
    })
}

fn spell_float(bytes: &[u8], dtype: &DType) -> Result<Value> {
    let value = float_to_json(scalar(bytes, dtype)?.cast(&DType::F64)?.to_vec::<f64>()?[0]);
    if parse(&value, dtype)? == bytes {
        return Ok(value);
    }
    // Only its bits can tell one NaN from another, and only version 3 has them.
    let digits: Vec<_> = bytes.iter().rev().map(|byte| format!("{byte:02x}")).collect();
    Ok(format!("0x{}", digits.concat()).into())
}

pub(super) fn float_to_json(float: f64) -> Value {
    if float.is_finite() { json!(float) } else { json!(float_text(float)) }
}

pub(super) fn with_trailing_zeros(start: &[u8], dtype: &DType) -> Result<Vec<u8>> {
    let mut element = zeroed::<u8>(dtype.size())?;
    element[..start.len()].copy_from_slice(start);
    Ok(element)
}

pub(super) fn scalar(element: &[u8], dtype: &DType) -> Result<Tensor> {
    Tensor::copy_of(TensorInfo::new(dtype.clone(), [])?, Order::C, element)
}

/// A fill value for version 2 in its proper spelling. `null` stays, since it means none.
pub(super) fn respell(value: &Value, dtype: &DType) -> Result<Value> {
    if value.is_null() || matches!(dtype.kind(), DTypeKind::Record(_)) {
        return Ok(value.clone());
    }
    let dtype = dtype.to_standard();
    let spelled = spell(&parse(value, &dtype)?, &dtype)?;
    Ok(if parse(&spelled, &dtype).is_ok() { spelled } else { value.clone() })
}
