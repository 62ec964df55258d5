//! Writing arrays as the entries of a store.
//!
//! Attributes go first, then each array's chunks followed by its `.zarray`, and then the groups
//! from the deepest to the root. So whatever a reader can find is already whole. Chunks are encoded
//! in parallel, a batch at a time.

use std::collections::BTreeSet;

use bytes::Bytes;
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::fill_value;
use super::keys::{ZARRAY, ZATTRS, ZGROUP, ZMETADATA, chunk_key, join_key};
use super::metadata::ArrayMetadata;
use crate::base::{Error, Result, cores, try_map};
use crate::format::contents::{Extras, FileContents, check_path_name};
use crate::format::zarr::codec::{check_options, find_codec};
use crate::format::zarr::encoder::ChunkEncoder;
use crate::format::zarr::entry::{PutEntries, StoreEntry};
use crate::format::zarr::options::Options;
use crate::format::zarr::pipeline::Pipeline;
use crate::storage::Context;
use crate::tensor::{DType, DTypeKind, Tensor, TensorInfo};

const DEFAULT_CHUNK_BYTES: usize = 1 << 20;
/// The largest array that becomes one chunk for the sake of its filters.
const MAX_SINGLE_CHUNK_BYTES: usize = 256 << 20;
/// Chunks that each thread encodes before they are stored, which bounds the memory held.
const CHUNKS_PER_THREAD: usize = 8;

pub(in crate::format::zarr) fn write_store(
    contents: &FileContents,
    options: &Options,
    put: PutEntries<'_>,
) -> Result<()> {
    for filter in &options.filters {
        check_options(filter)?;
    }
    if !options.compressor.is_null() {
        check_options(&options.compressor)?;
    }
    let attributes = match &contents.extras {
        Extras::Attributes(attributes) => attributes,
        _ => &IndexMap::new(),
    };
    // A lone array is the store's root, unless attributes call for a group around it.
    let array_is_root = contents.is_lone() && attributes.keys().all(String::is_empty);
    let groups = if array_is_root { BTreeSet::new() } else { group_paths(contents, attributes)? };

    let mut entries = Vec::new();
    for (path, text) in attributes {
        entries.push(StoreEntry { key: join_key(path, ZATTRS), value: text.clone() });
    }
    put(entries)?;
    for name in contents.names() {
        let path = if array_is_root { "" } else { name };
        contents.with_tensor(name, |tensor| {
            write_array(&tensor, path, options, &contents.context, put)
        })?;
    }
    let zgroup = Bytes::from(json!({"zarr_format": 2}).to_string());
    for path in groups.iter().rev() {
        put(vec![StoreEntry { key: join_key(path, ZGROUP), value: zgroup.clone() }])?;
    }
    Ok(())
}

/// The groups that hold these arrays and attributes. Names that do not fit a store are refused.
fn group_paths<'a>(
    contents: &'a FileContents,
    attributes: &'a IndexMap<String, Bytes>,
) -> Result<BTreeSet<&'a str>> {
    let attribute_paths = attributes.keys().map(String::as_str).filter(|path| !path.is_empty());
    let mut groups = BTreeSet::from([""]);
    for path in contents.names().chain(attribute_paths) {
        check_path_name(path)?;
        if path.split('/').any(|part| [ZARRAY, ZGROUP, ZATTRS, ZMETADATA].contains(&part)) {
            return Err(Error::invalid(format!("Zarr keeps the name {path:?} for itself")));
        }
        for (slash, _) in path.match_indices('/') {
            groups.insert(&path[..slash]);
        }
        if !contents.arrays.contains_key(path) {
            groups.insert(path);
        }
    }
    if let Some(name) = groups.iter().find(|path| contents.arrays.contains_key(**path)) {
        return Err(Error::invalid(format!("the name {name:?} cannot be an array and a group")));
    }
    Ok(groups)
}

fn write_array(
    tensor: &Tensor,
    path: &str,
    options: &Options,
    context: &Context,
    put: PutEntries<'_>,
) -> Result<()> {
    let mut metadata = choose_metadata(tensor, options)?;
    metadata.chunk.check(context.limits()).map_err(|error| error.during("one chunk"))?;
    let pipeline = metadata.pipeline()?;
    let tensor = tensor.cast(metadata.array.dtype())?.to_order(metadata.order)?;
    let fill = fill_value::parse(&metadata.fill_value, tensor.dtype())?;
    if options.chunks.is_empty() && filters_refuse_chunks(&metadata, &tensor, &fill)? {
        metadata.chunk = metadata.array.clone();
    }
    let zarray = metadata.to_json(&pipeline)?;
    if metadata.array.byte_len() > 0 {
        let encoder = ChunkEncoder { tensor, chunk: metadata.chunk.clone(), pipeline, fill };
        write_chunks(&encoder, &metadata, path, context, put)?;
    }
    put(vec![StoreEntry { key: join_key(path, ZARRAY), value: zarray.into() }])
}

fn write_chunks(
    encoder: &ChunkEncoder,
    metadata: &ArrayMetadata,
    path: &str,
    context: &Context,
    put: PutEntries<'_>,
) -> Result<()> {
    let grid = metadata.grid(None);
    let count = grid.chunk_count();
    let threads = if count > 1 { cores() } else { 1 };
    let batch_len = threads * CHUNKS_PER_THREAD;
    for first in (0..count).step_by(batch_len) {
        let entries = try_map(first..count.min(first + batch_len), threads, |n| {
            context.cancel().check()?;
            let index = grid.nth_chunk(n);
            let Some(value) = encoder.encode(&grid.overlap(&index))? else { return Ok(None) };
            let key = join_key(path, &chunk_key(&index, metadata.dimension_separator));
            Ok(Some(StoreEntry { key, value }))
        })?;
        put(entries.into_iter().flatten().collect())?;
    }
    Ok(())
}

/// Whether the filters refuse the chunks that we chose, so that the array had better be one chunk.
fn filters_refuse_chunks(metadata: &ArrayMetadata, tensor: &Tensor, fill: &Bytes) -> Result<bool> {
    let is_small = (1..=MAX_SINGLE_CHUNK_BYTES).contains(&metadata.array.byte_len());
    if !is_small
        || metadata.chunk == metadata.array
        || !metadata.filters.iter().any(depends_on_chunking)
    {
        return Ok(false);
    }
    let encoder = ChunkEncoder {
        tensor: tensor.clone(),
        chunk: metadata.chunk.clone(),
        pipeline: Pipeline { compressor: None, ..metadata.pipeline()? },
        fill: fill.clone(),
    };
    let grid = metadata.grid(None);
    let trial = try_map(0..grid.chunk_count(), cores(), |n| {
        encoder.encode(&grid.overlap(&grid.nth_chunk(n)))?;
        Ok(())
    });
    Ok(trial.is_err())
}

/// A narrow `delta` must fit the first value of each chunk, and `shuffle` needs whole elements.
fn depends_on_chunking(filter: &Value) -> bool {
    filter["id"] == "shuffle" || (filter["id"] == "delta" && !filter["astype"].is_null())
}

/// The metadata for an array: what the options say, and defaults for the rest.
fn choose_metadata(tensor: &Tensor, options: &Options) -> Result<ArrayMetadata> {
    let dtype = stored_dtype(tensor.dtype(), &options.filters);
    let filters = with_object_codec(&options.filters, &dtype)?;
    let dimension_separator = options.dimension_separator.unwrap_or('.');
    if !matches!(dimension_separator, '.' | '/') {
        return Err(Error::invalid("the dimension separator is '.' or '/'"));
    }
    let chunks = chunk_shape(tensor.shape(), &dtype, &options.chunks)?;
    Ok(ArrayMetadata {
        chunk: TensorInfo::new(dtype.clone(), chunks)?,
        order: options.order.unwrap_or_default(),
        fill_value: options.fill_value.clone().unwrap_or_else(|| fill_value::zero(&dtype)),
        compressor: options.compressor.clone(),
        array: TensorInfo::new(dtype, tensor.shape())?,
        filters,
        dimension_separator,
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

/// The lengths asked for, or else even cuts of the first axes, so that rows are cheap to slice.
fn chunk_shape(shape: &[usize], dtype: &DType, asked: &[usize]) -> Result<Vec<usize>> {
    if asked.contains(&0) {
        return Err(Error::invalid("a chunk's lengths are 1 or more"));
    }
    let mut chunk: Vec<usize> = shape.iter().map(|len| *len.max(&1)).collect();
    for (len, asked) in chunk.iter_mut().zip(asked) {
        *len = *asked;
    }
    if asked.is_empty() {
        // From the last axis on, each is cut into as few equal parts as fit the elements left.
        let mut max_elements = (DEFAULT_CHUNK_BYTES / dtype.size().max(1)).max(1);
        for len in chunk.iter_mut().rev() {
            let parts = len.div_ceil(max_elements);
            *len = len.div_ceil(parts);
            max_elements /= *len;
        }
    }
    Ok(chunk)
}
