//! The `fill_value` of `zarr.json`.
//!
//! It has the spellings of version 2, and three more: a float as its bits, such as `"0x7fc00001"`,
//! bytes as a list of numbers, and a record as an object.

use bytes::Bytes;
use serde_json::Value;

use crate::base::Result;
use crate::format::zarr::fill_value::{self, does_not_fit, scalar, spell, with_trailing_zeros};
use crate::tensor::{DType, DTypeKind};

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
    with_trailing_zeros(&parse(value, dtype)?, dtype)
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

/// The proper spelling of a fill value that a caller gave, or of zero bits if there is none.
pub(super) fn to_json(given: Option<&Value>, dtype: &DType) -> Result<Value> {
    spell(&parse(given.unwrap_or(&fill_value::zero(dtype)), dtype)?, dtype)
}
