//! The arrays of Flax's checkpoints.
//!
//! Flax stores an array as an extension value, whose data is the msgpack of its shape, its type's
//! name and its bytes. An array over 1 GiB is instead a map of its shape and of flat chunks. Other
//! programs give the same extension codes other meanings, so this runs only when it is asked for.

use std::sync::Arc;

use bytes::Bytes;

use super::value::{Value, lookup};
use super::{Document, or_unreadable};
use crate::base::{Error, Result};
use crate::storage::Context;
use crate::tensor::{DType, Order, Tensor, TensorInfo};

const ARRAY_CODE: i8 = 1;
const COMPLEX_CODE: i8 = 2;
const SCALAR_CODE: i8 = 3;
const CHUNKED_KEY: &str = "__msgpack_chunked_array__";

/// The document with Flax's values decoded. Its parser has bounded its depth.
pub(in crate::format) fn decode(document: &Document, context: &Context) -> Result<Document> {
    context.cancel().check()?;
    Ok(match document {
        Value::Extension(ARRAY_CODE, data) => Value::Array(or_unreadable(array(data))?),
        Value::Extension(SCALAR_CODE, data) => Value::Scalar(or_unreadable(array(data))?),
        Value::Extension(COMPLEX_CODE, data) => {
            let (re, im): (f64, f64) = rmp_serde::from_slice(data).map_err(damaged)?;
            Value::Complex(re, im)
        }
        Value::Map(entries) if lookup(entries, CHUNKED_KEY).is_some() => {
            Value::Array(or_unreadable(chunked_array(document, context))?)
        }
        Value::Map(entries) => {
            let mut decoded = Vec::with_capacity(entries.len());
            for (key, value) in entries {
                decoded.push((key.clone(), decode(value, context)?));
            }
            Value::Map(decoded)
        }
        Value::List(items) => {
            Value::List(items.iter().map(|item| decode(item, context)).collect::<Result<_>>()?)
        }
        other => other.try_map(&|array| Ok(Arc::clone(array)))?,
    })
}

fn damaged(why: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("one of Flax's values is damaged: {why}"))
}

/// A tensor over the extension's own bytes.
fn array(data: &Bytes) -> Result<Tensor> {
    let (shape, dtype, elements): (Vec<usize>, &str, &serde_bytes::Bytes) =
        rmp_serde::from_slice(data).map_err(damaged)?;
    let info = TensorInfo::new(dtype.parse::<DType>()?, shape)?;
    info.check_data(elements.len() as u64)?;
    Tensor::from_bytes(info, Order::C, data.slice_ref(elements))
}

fn chunked_array(map: &Document, context: &Context) -> Result<Tensor> {
    let mut shape = Vec::new();
    for len in tuple(map, "shape")? {
        let Value::Int(len @ 0..) = len else { return Err(damaged("a length is no size")) };
        shape.push(*len as usize);
    }
    let mut chunks = Vec::new();
    for chunk in tuple(map, "chunks")? {
        let Value::Extension(ARRAY_CODE, data) = chunk else {
            return Err(damaged("a chunk is no array"));
        };
        chunks.push(array(data)?);
    }
    let dtype = chunks.first().ok_or_else(|| damaged("an array has no chunks"))?.dtype();
    if chunks.iter().any(|chunk| chunk.dtype() != dtype) {
        return Err(damaged("the chunks of an array differ in type"));
    }
    let info = TensorInfo::new(dtype.clone(), shape)?;
    info.check_data(chunks.iter().map(|chunk| chunk.data().len() as u64).sum())?;
    info.check(context.limits())?;
    Tensor::build(info, Order::C, |out| {
        let mut start = 0;
        for chunk in &chunks {
            let end = start + chunk.data().len();
            out[start..end].copy_from_slice(chunk.data());
            start = end;
        }
        Ok(())
    })
}

/// The items of a tuple, which Flax stores as a map from `"0"`, `"1"` and so on, in any order.
fn tuple<'a>(map: &'a Document, key: &str) -> Result<Vec<&'a Document>> {
    let misfit = || damaged(format_args!("the {key} of a chunked array is no tuple"));
    let Some(Value::Map(entries)) = map.get(key) else { return Err(misfit()) };
    let mut items = vec![None; entries.len()];
    for (index, item) in entries {
        let Value::Text(index) = index else { return Err(misfit()) };
        let index: usize = index.parse().map_err(|_| misfit())?;
        *items.get_mut(index).ok_or_else(misfit)? = Some(item);
    }
    items.into_iter().collect::<Option<_>>().ok_or_else(misfit)
}
