//! The maps that msgpack-numpy stores arrays, scalars and complex numbers as.

use bytes::Bytes;
use serde_json::Value as Json;

use super::value::{Value, lookup};
use crate::base::{Error, Limits, Result};
use crate::blob::Blob;
use crate::format::stored::StoredArray;
use crate::tensor::{DType, DTypeKind, Order, Tensor, TensorInfo, pickle_refusal, sizes_from_json};

/// Longer text than this is not a complex number.
const LONGEST_COMPLEX: u64 = 128;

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

/// What a map stands for, or `None` if it only resembles an array. `data` is its entry of that name.
pub(super) fn recognise<A>(
    entries: &[(Value<A>, Value<A>)],
    data: &Blob,
    limits: &Limits,
) -> Result<Option<Value<StoredArray>>> {
    let field = |key| lookup(entries, key);
    // Python goes by keys that are bytes. Text keys are also what people's own maps have, so they
    // count only if all else fits.
    let is_marked = entries.iter().all(|(key, _)| matches!(key, Value::Bytes(_)));
    let has_only = |keys: &[&str]| {
        let is_known = |key: &Value<A>| keys.iter().any(|k| key.as_raw() == Some(k.as_bytes()));
        is_marked || entries.iter().all(|(key, _)| is_known(key))
    };
    if matches!(field("complex"), Some(Value::Bool(true))) && has_only(&["complex", "data"]) {
        let text = data.head(LONGEST_COMPLEX)?;
        return Ok(parse_complex(&text).map(|(re, im)| Value::Complex(re, im)));
    }
    let (Some(&Value::Bool(is_array)), Some(descr)) =
        (field("nd"), field("type").and_then(to_json))
    else {
        return Ok(None);
    };
    let shape = match field("shape").and_then(to_json) {
        _ if !is_array => Json::Array(Vec::new()),
        Some(shape @ Json::Array(_)) => shape,
        _ => return Ok(None),
    };
    if field("kind").and_then(Value::as_raw) == Some(b"O") || descr == "|O" {
        return Err(pickle_refusal());
    }
    if !has_only(&["nd", "type", "kind", "shape", "data"]) {
        return Ok(None);
    }
    let dtype = match DType::from_descr(&descr, limits) {
        Err(_) if !is_marked && !descr.as_str().is_some_and(|c| c.starts_with(['<', '>', '|'])) => {
            return Ok(None);
        }
        dtype => dtype?,
    };
    let stored = StoredArray::new(
        TensorInfo::new(dtype, sizes_from_json(&shape)?)?,
        Order::C,
        data.clone(),
    )?;
    Ok(Some(if is_array { Value::Array(stored) } else { Value::Scalar(stored) }))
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
    let starts_part = |at: &usize| *at > 0 && !parts[..*at].ends_with(['e', 'E']);
    match parts.match_indices(['+', '-']).map(|(at, _)| at).find(starts_part) {
        Some(at) => Some((parts[..at].parse().ok()?, parts[at..].parse().ok()?)),
        None => Some((0.0, parts.parse().ok()?)),
    }
}

fn map(entries: impl IntoIterator<Item = (&'static str, Value)>) -> Value {
    let entry = |(key, value): (&'static str, Value)| (Value::Bytes(key.into()), value);
    Value::Map(entries.into_iter().map(entry).collect())
}

pub(super) fn lower_complex(re: f64, im: f64) -> Value {
    let sign = if im.is_sign_negative() && !im.is_nan() { '-' } else { '+' };
    let text = format!("({re:?}{sign}{:?}j)", im.abs()).to_lowercase();
    map([("complex", Value::Bool(true)), ("data", Value::Text(text))])
}

pub(super) fn lower_tensor(tensor: &Tensor, as_scalar: bool, layout: Layout) -> Result<Value> {
    let is_record = matches!(tensor.dtype().kind(), DTypeKind::Record(_));
    // Python misreads the padding of records.
    let tensor = if is_record { tensor.to_standard()? } else { tensor.to_order(Order::C)? };
    let descr = from_json(&tensor.dtype().to_descr()?);
    if u32::try_from(tensor.data().len()).is_err() {
        let why = format!("the size of {} exceeds msgpack's limit of 4 GiB", tensor.info());
        return Err(Error::unsupported(why));
    }
    let is_array = !(as_scalar && tensor.shape().is_empty());
    let mut entries = vec![("nd", Value::Bool(is_array)), ("type", descr)];
    if is_array && layout == Layout::Current {
        entries.push(("kind", Value::Bytes(Bytes::from(if is_record { "V" } else { "" }))));
    }
    if is_array {
        entries.push(("shape", from_json(&tensor.shape().into())));
    }
    entries.push(("data", Value::Bytes(tensor.bytes())));
    Ok(map(entries))
}
