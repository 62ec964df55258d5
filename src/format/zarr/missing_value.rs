//! The value that xarray reads as "no data" in an array with dimension names.
//!
//! In version 2 it is the fill value, so an array that has none must have `null` there: with the
//! usual zero, every zero would read as NaN. In version 3 it is the attribute `_FillValue`, where a
//! float is the Base64 of a little-endian `f64`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::dimensions::{attribute, dimension_names};
use super::fill_value::{float, float_to_json, respell};
use crate::base::Result;
use crate::format::contents::FileContents;
use crate::tensor::{DType, DTypeKind};

pub(super) const ATTRIBUTE: &str = "_FillValue";

/// The fill value that an array with dimension names must have in version 2.
pub(super) fn as_v2_fill_value(contents: &FileContents, name: &str) -> Result<Value> {
    if let Some(value) = of_v2_source(contents, name)? {
        return Ok(value);
    }
    let info = contents.info(name)?;
    let Some(value) = attribute(contents, name, ATTRIBUTE) else { return Ok(Value::Null) };
    let value = map_floats(value, info.dtype(), |part| {
        let bytes = BASE64_STANDARD.decode(part.as_str()?).ok()?;
        Some(float_to_json(f64::from_le_bytes(bytes.try_into().ok()?)))
    });
    // An attribute may hold anything, and one that does not fit marks nothing.
    Ok(respell(&value, info.dtype()).unwrap_or(Value::Null))
}

/// The attribute that an array of numbers from version 2 needs in version 3, if any.
pub(super) fn as_v3_attribute(contents: &FileContents, name: &str) -> Result<Option<Value>> {
    let info = contents.info(name)?;
    let Some(value) = of_v2_source(contents, name)? else { return Ok(None) };
    if !info.dtype().is_real() && !matches!(info.dtype().kind(), DTypeKind::Complex(_)) {
        return Ok(None);
    }
    Ok(Some(map_floats(value, info.dtype(), |part| {
        Some(BASE64_STANDARD.encode(float(part)?.to_le_bytes()).into())
    })))
}

/// The fill value of an array of version 2 that has one, and dimension names of its own.
fn of_v2_source(contents: &FileContents, name: &str) -> Result<Option<Value>> {
    let info = contents.info(name)?;
    let Some(value) = contents.array(name)?.v2_fill_value() else { return Ok(None) };
    // A record's bytes are those of the source's layout, which is not kept.
    if matches!(info.dtype().kind(), DTypeKind::Record(_))
        || dimension_names(contents, name)?.is_none()
    {
        return Ok(None);
    }
    Ok(respell(value, info.dtype()).ok().filter(|value| !value.is_null()))
}

/// Changes a float, or each part of a complex number, where `change` has a result.
fn map_floats(value: Value, dtype: &DType, change: impl Fn(&Value) -> Option<Value>) -> Value {
    match (dtype.kind(), value) {
        (DTypeKind::Complex(_), Value::Array(parts)) => {
            parts.into_iter().map(|part| change(&part).unwrap_or(part)).collect()
        }
        (_, value) if dtype.is_float() => change(&value).unwrap_or(value),
        (_, value) => value,
    }
}
