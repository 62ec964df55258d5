//! The maps that msgpack-numpy stores arrays, scalars and complex numbers as.
//!
//! An array is `{nd: true, type, kind, shape, data}`, a scalar is `{nd: false, type, data}`, and a
//! complex number is `{complex: true, data}` with Python's text of it. [`recognise`] turns such a
//! map into its value, and the `*_to_map` functions do the reverse.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value as Json;

use super::value::{Value, lookup};
use super::{Document, or_unreadable};
use crate::base::{Error, Limits, Result};
use crate::blob::Blob;
use crate::format::stored::StoredArray;
use crate::tensor::{DType, DTypeKind, Order, Tensor, TensorInfo, pickle_refusal, sizes_from_json};

/// Longer text than this is not a complex number.
const MAX_COMPLEX_LEN: u64 = 128;

/// Which version of msgpack-numpy a document is written for. Both are read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// Bytes are `bin`, and an array has a `kind`.
    #[default]
    Current,
    /// As up to version 0.3.6: bytes are raw strings, and there is no `kind`.
    Legacy,
}

/// What a map stands for, or `None` if it only resembles an array. `data` is its entry of that
/// name.
///
/// msgpack-numpy goes by keys that are bytes. Keys that are text are also what people's own maps
/// have, so a map with those counts only if all else fits.
pub(super) fn recognise<A>(
    entries: &[(Value<A>, Value<A>)],
    data: &Blob,
    limits: &Limits,
) -> Result<Option<Document>> {
    let field = |key| lookup(entries, key);
    let has_byte_keys = entries.iter().all(|(key, _)| matches!(key, Value::Bytes(_)));
    if let Some(Value::Bool(true)) = field("complex")
        && (has_byte_keys || has_only_keys(entries, &["complex", "data"]))
    {
        let text = data.head(MAX_COMPLEX_LEN)?;
        return Ok(parse_complex(&text).map(|(re, im)| Value::Complex(re, im)));
    }

    let Some(&Value::Bool(is_array)) = field("nd") else { return Ok(None) };
    let Some(descr) = field("type").and_then(to_json) else { return Ok(None) };
    let shape =
        if is_array { field("shape").and_then(to_json) } else { Some(Json::Array(Vec::new())) };
    let Some(shape @ Json::Array(_)) = shape else { return Ok(None) };
    // The data of an array of objects is a pickle.
    if field("kind").and_then(Value::as_raw) == Some(b"O") || descr == "|O" {
        return Ok(Some(Value::Array(Arc::new(pickle_refusal()))));
    }
    if !has_byte_keys && !has_only_keys(entries, &["nd", "type", "kind", "shape", "data"]) {
        return Ok(None);
    }
    let dtype = DType::from_descr(&descr, limits);
    if dtype.is_err() && !has_byte_keys && !starts_with_byte_order(&descr) {
        return Ok(None);
    }
    let stored = or_unreadable(dtype.and_then(|dtype| {
        let info = TensorInfo::new(dtype, sizes_from_json(&shape)?)?;
        StoredArray::new(info, Order::C, data.clone())
    }))?;
    Ok(Some(if is_array { Value::Array(stored) } else { Value::Scalar(stored) }))
}

/// Whether every key of a map is one of `known`.
fn has_only_keys<A>(entries: &[(Value<A>, Value<A>)], known: &[&str]) -> bool {
    let is_known = |key: &Value<A>| known.iter().any(|name| key.as_raw() == Some(name.as_bytes()));
    entries.iter().all(|(key, _)| is_known(key))
}

/// Whether a `type` looks like NumPy's, such as `<f4`, even if it is not one that we know.
fn starts_with_byte_order(descr: &Json) -> bool {
    descr.as_str().unwrap_or_default().starts_with(['<', '>', '|'])
}

/// A type or a shape: strings of either kind, integers, and lists of them.
fn to_json<A>(value: &Value<A>) -> Option<Json> {
    match value {
        Value::Int(number) => Some((*number).into()),
        Value::UInt(number) => Some((*number).into()),
        Value::List(items) => items.iter().map(to_json).collect(),
        other => str::from_utf8(other.as_raw()?).ok().map(Json::from),
    }
}

fn from_json(json: &Json) -> Value {
    match json {
        Json::Array(items) => Value::List(items.iter().map(from_json).collect()),
        Json::String(text) => Value::Text(text.clone()),
        number => Value::from_unsigned(number.as_u64().unwrap_or_default()),
    }
}

/// Reads Python's `1j`, `(-0+1e-07j)` or `(nan+infj)`.
fn parse_complex(text: &[u8]) -> Option<(f64, f64)> {
    let text = str::from_utf8(text).ok()?;
    let bare = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(text);
    let parts = bare.strip_suffix('j')?;
    // The imaginary part starts at the first sign that neither leads the text nor an exponent.
    for (offset, _) in parts.match_indices(['+', '-']) {
        let (re, im) = parts.split_at(offset);
        if !re.is_empty() && !re.ends_with(['e', 'E']) {
            return Some((re.parse().ok()?, im.parse().ok()?));
        }
    }
    Some((0.0, parts.parse().ok()?))
}

fn map_with_byte_keys(entries: impl IntoIterator<Item = (&'static str, Value)>) -> Value {
    Value::Map(entries.into_iter().map(|(key, value)| (Value::Bytes(key.into()), value)).collect())
}

pub(super) fn complex_to_map(re: f64, im: f64) -> Value {
    let sign = if im.is_sign_negative() && !im.is_nan() { '-' } else { '+' };
    let text = format!("({re:?}{sign}{:?}j)", im.abs()).to_lowercase();
    map_with_byte_keys([("complex", Value::Bool(true)), ("data", Value::Text(text))])
}

pub(super) fn array_to_map(tensor: &Tensor, layout: Layout) -> Result<Value> {
    let (descr, data) = type_and_data(tensor)?;
    let mut entries = vec![("nd", Value::Bool(true)), ("type", descr)];
    if layout == Layout::Current {
        let kind = if is_record(tensor) { "V" } else { "" };
        entries.push(("kind", Value::Bytes(Bytes::from(kind))));
    }
    entries.push(("shape", from_json(&tensor.shape().into())));
    entries.push(("data", data));
    Ok(map_with_byte_keys(entries))
}

/// A tensor that has axes is written as an array, since a scalar would lose its shape.
pub(super) fn scalar_to_map(tensor: &Tensor, layout: Layout) -> Result<Value> {
    if !tensor.shape().is_empty() {
        return array_to_map(tensor, layout);
    }
    let (descr, data) = type_and_data(tensor)?;
    Ok(map_with_byte_keys([("nd", Value::Bool(false)), ("type", descr), ("data", data)]))
}

/// The entries `type` and `data`, with the elements in C order.
fn type_and_data(tensor: &Tensor) -> Result<(Value, Value)> {
    // Python misreads the padding of records.
    let tensor =
        if is_record(tensor) { tensor.to_standard()? } else { tensor.to_order(Order::C)? };
    let descr = from_json(&tensor.dtype().to_descr()?);
    if u32::try_from(tensor.data().len()).is_err() {
        let why = format!("the size of {} exceeds msgpack's limit of 4 GiB", tensor.info());
        return Err(Error::unsupported(why));
    }
    Ok((descr, Value::Bytes(tensor.bytes())))
}

fn is_record(tensor: &Tensor) -> bool {
    matches!(tensor.dtype().kind(), DTypeKind::Record(_))
}
