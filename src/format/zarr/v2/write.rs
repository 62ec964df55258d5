//! Writing arrays as the entries of a store.
//!
//! Attributes go first, then each array's chunks followed by its `.zarray`, and then the groups
//! from the deepest to the root. So whatever a reader can find is already whole.

use bytes::Bytes;
use serde_json::{Value, json};

use super::metadata::Metadata;
use crate::base::{Error, Result};
use crate::format::contents::FileContents;
use crate::format::json::is_json;
use crate::format::zarr::chunking::chunk_shape;
use crate::format::zarr::codec::find_codec;
use crate::format::zarr::dimensions::{self, names_to_write};
use crate::format::zarr::entry::{PutEntries, StoreEntry};
use crate::format::zarr::fill_value;
use crate::format::zarr::json::escape_to_ascii;
use crate::format::zarr::keys::{ChunkKeys, V2_METADATA, ZARRAY, ZATTRS, ZGROUP, join_key};
use crate::format::zarr::missing_value;
use crate::format::zarr::options::Options;
use crate::format::zarr::write::{Tree, write_array};
use crate::tensor::{DType, DTypeKind, Tensor, TensorInfo};

pub(in crate::format::zarr) fn write_store(
    contents: &FileContents,
    options: &Options,
    put: PutEntries<'_>,
) -> Result<()> {
    let mut tree = Tree::of(contents, &V2_METADATA)?;
    let dimension_names = names_to_write(contents, options)?;
    for (name, names) in &dimension_names {
        tree.set_attribute(name, dimensions::ATTRIBUTE, &json!(names))?;
    }
    let mut entries = Vec::new();
    for (path, text) in &tree.attributes {
        let value = match str::from_utf8(text) {
            Ok(text) if !text.is_ascii() && is_json(text) => escape_to_ascii(text).into(),
            _ => text.clone(),
        };
        entries.push(StoreEntry { key: join_key(path, ZATTRS), value });
    }
    put(entries)?;
    for name in contents.names() {
        let path = tree.path_of(name);
        let mut fill = options.fill_value.clone();
        if fill.is_none() && dimension_names.contains_key(name) {
            fill = Some(missing_value::as_v2_fill_value(contents, name)?);
        }
        contents.with_tensor(name, |tensor| {
            let describe =
                |chunks: &[usize]| choose_metadata(&tensor, chunks, fill.as_ref(), options);
            let metadata = write_array(&tensor, path, describe, options, &contents.context, put)?;
            put(vec![StoreEntry { key: join_key(path, ZARRAY), value: metadata.to_json()?.into() }])
        })?;
    }
    let zgroup = Bytes::from(json!({"zarr_format": 2}).to_string());
    for path in tree.groups.iter().rev() {
        put(vec![StoreEntry { key: join_key(path, ZGROUP), value: zgroup.clone() }])?;
    }
    Ok(())
}

/// The metadata for an array: what the options say, and defaults for the rest.
fn choose_metadata(
    tensor: &Tensor,
    chunks: &[usize],
    fill: Option<&Value>,
    options: &Options,
) -> Result<Metadata> {
    let dtype = stored_dtype(tensor.dtype(), &options.filters);
    if dtype.is_small_float() && dtype.is_float() {
        let alias = if dtype == DType::BF16 { " (bf16)" } else { "" };
        return Err(Error::unsupported(format!(
            "Zarr v2 has no type for {dtype}{alias}; add --zarr-format 3 or zarr_format=3, or use \
             safetensors"
        )));
    }
    // Any other type that version 2 lacks is also refused before a chunk is stored.
    if !dtype.is_variable() {
        dtype.to_descr()?;
    }
    let fill_value = match fill {
        Some(value) => fill_value::respell(value, &dtype)?,
        None => fill_value::zero(&dtype),
    };
    Ok(Metadata {
        filters: with_object_codec(&options.filters, &dtype)?,
        keys: ChunkKeys::new(false, options.dimension_separator)?,
        chunk: TensorInfo::new(dtype.clone(), chunk_shape(tensor.shape(), &dtype, chunks)?)?,
        order: options.order.unwrap_or_default(),
        fill_value,
        compressor: options.compressor.clone(),
        array: TensorInfo::new(dtype, tensor.shape())?,
    })
}

/// Filters see raw bytes, so a big-endian array stays so only for a first filter that expects it.
fn stored_dtype(dtype: &DType, filters: &[Value]) -> DType {
    if dtype.is_big_endian()
        && let Some(first) = filters.first()
        && (first["dtype"] == dtype.code() || first["decode_dtype"] == dtype.code())
    {
        return dtype.clone();
    }
    dtype.to_standard()
}

/// The filters, led by the object codec that variable strings need unless they have one.
fn with_object_codec(filters: &[Value], dtype: &DType) -> Result<Vec<Value>> {
    let has_object_codec = match filters.first() {
        Some(first) => find_codec(first)?.object_type().is_some(),
        None => false,
    };
    let mut filters = filters.to_vec();
    if dtype.is_variable() && !has_object_codec {
        let id = if *dtype.kind() == DTypeKind::Text { "vlen-utf8" } else { "vlen-bytes" };
        filters.insert(0, json!({"id": id}));
    }
    Ok(filters)
}
