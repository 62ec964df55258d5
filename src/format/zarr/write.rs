//! What the writers of both versions share: the tree of groups, and an array's chunks.
//!
//! Chunks are encoded in parallel, a batch at a time. A batch holds whole files, so a shard is in
//! memory whole before it is stored.

use std::collections::BTreeSet;

use bytes::Bytes;
use indexmap::IndexMap;
use serde_json::Value;

use super::encoder::ChunkEncoder;
use super::entry::{PutEntries, StoreEntry};
use super::json::{escape_to_ascii, join_object, parse_json, split_object};
use super::keys::join_key;
use super::layout::{ArrayMetadata, Layout};
use super::options::Options;
use crate::base::{Error, Result, cores, try_map};
use crate::format::contents::{Extras, FileContents, check_path_name};
use crate::storage::Context;
use crate::tensor::Tensor;

/// The largest array that becomes one chunk for the sake of its filters.
const MAX_SINGLE_CHUNK_BYTES: usize = 256 << 20;
/// Chunks that each thread encodes before they are stored, which bounds the memory held.
const CHUNKS_PER_THREAD: usize = 8;

/// The groups and attributes of a store that is about to be written.
pub(super) struct Tree {
    /// The paths of the groups. There are none if an array is the root.
    pub(super) groups: BTreeSet<String>,
    /// By path, as JSON text.
    pub(super) attributes: IndexMap<String, Bytes>,
}

impl Tree {
    /// Names that do not fit a store are refused, and so are the `reserved` ones.
    pub(super) fn of(contents: &FileContents, reserved: &[&str]) -> Result<Self> {
        let attributes = match &contents.extras {
            Extras::Attributes(attributes) => attributes.clone(),
            _ => IndexMap::new(),
        };
        // A lone array is the store's root, unless attributes call for a group around it.
        if contents.is_lone() && attributes.keys().all(String::is_empty) {
            return Ok(Self { groups: BTreeSet::new(), attributes });
        }
        let attribute_paths = attributes.keys().map(String::as_str).filter(|path| !path.is_empty());
        let mut groups = BTreeSet::from([String::new()]);
        for path in contents.names().chain(attribute_paths) {
            check_path_name(path)?;
            if path.split('/').any(|part| reserved.contains(&part)) {
                return Err(Error::invalid(format!("Zarr keeps the name {path:?} for itself")));
            }
            for (slash, _) in path.match_indices('/') {
                groups.insert(path[..slash].to_owned());
            }
            if !contents.arrays.contains_key(path) {
                groups.insert(path.to_owned());
            }
        }
        if let Some(name) = groups.iter().find(|path| contents.arrays.contains_key(*path)) {
            let why = format!("the name {name:?} cannot be an array and a group");
            return Err(Error::invalid(why));
        }
        Ok(Self { groups, attributes })
    }

    /// Where the array of this name goes.
    pub(super) fn path_of<'a>(&self, name: &'a str) -> &'a str {
        if self.groups.is_empty() { "" } else { name }
    }

    /// Sets one attribute of the array `name`, and keeps the text of the others.
    pub(super) fn set_attribute(&mut self, name: &str, key: &str, value: &Value) -> Result<()> {
        let path = self.path_of(name);
        let old = self.attributes.get(path).map_or(&b"{}"[..], |text| &text[..]);
        let text = value.to_string();
        let mut members = split_object(old, "the attributes")?;
        let replaced = members.insert(key.to_owned(), &text);
        if replaced.and_then(|old| parse_json(old.as_bytes(), key).ok()).as_ref() != Some(value) {
            let new = escape_to_ascii(&join_object(members));
            self.attributes.insert(path.to_owned(), new.into());
        }
        Ok(())
    }
}

/// Stores the chunks of an array, and returns the metadata that they follow.
///
/// `describe` gives the metadata for chunks of the lengths that it is asked for.
pub(super) fn write_array<M: ArrayMetadata>(
    tensor: &Tensor,
    path: &str,
    describe: impl Fn(&[usize]) -> Result<M>,
    options: &Options,
    context: &Context,
    put: PutEntries<'_>,
) -> Result<M> {
    let mut metadata = describe(&options.chunks)?;
    let mut layout = metadata.layout()?;
    layout.check(context.limits())?;
    let tensor = tensor.cast(metadata.array().dtype())?.to_order(layout.coding.order)?;
    let fill = metadata.fill()?;
    if tensor.info().byte_len() == 0 {
        return Ok(metadata);
    }
    if options.chunks.is_empty()
        && options.shards.is_empty()
        && options.filters.iter().any(depends_on_chunking)
        && filters_refuse_chunks(&layout, &tensor, &fill)
    {
        metadata = describe(tensor.shape())?;
        layout = metadata.layout()?;
    }
    let mut encoder = ChunkEncoder::new(tensor, &layout.coding, fill);
    // With no fill value, a missing chunk may read as anything.
    encoder.keeps_every_chunk = metadata.v2_fill_value().is_some_and(Value::is_null);
    write_files(&encoder, &layout, path, context, put)?;
    Ok(metadata)
}

/// `layout` has one level of shards at most.
fn write_files(
    encoder: &ChunkEncoder,
    layout: &Layout,
    path: &str,
    context: &Context,
    put: PutEntries<'_>,
) -> Result<()> {
    let array = encoder.tensor.info();
    let grids = layout.grids(array, None);
    let (files, chunks) = (&grids[0], &grids[layout.shards.len()]);
    let sharding = layout.shards.first();
    let chunks_per_file = sharding.map_or(1, |sharding| sharding.chunk_count());
    let batch_len = (cores() * CHUNKS_PER_THREAD).div_ceil(chunks_per_file);

    for first in (0..files.chunk_count()).step_by(batch_len) {
        let batch = first..files.chunk_count().min(first + batch_len);
        let mut wanted = Vec::new();
        for file in batch {
            let inner = chunks.within(files, &files.nth_chunk(file));
            wanted.extend((0..inner.chunk_count()).map(|n| (file, inner.nth_chunk(n))));
        }
        let encoded = try_map(wanted, cores(), |(file, index)| {
            context.cancel().check()?;
            let position = sharding.map_or(0, |sharding| sharding.position(&index));
            Ok(encoder.encode(&chunks.overlap(&index))?.map(|bytes| (file, position, bytes)))
        })?;

        let mut by_file = IndexMap::<usize, Vec<_>>::new();
        for (file, position, bytes) in encoded.into_iter().flatten() {
            by_file.entry(file).or_default().push((position, bytes));
        }
        let mut entries = Vec::new();
        for (file, mut stored) in by_file {
            let name = layout.keys.key(&files.nth_chunk(file)[..array.shape().len()]);
            let value = match sharding {
                Some(sharding) => sharding.assemble(stored)?,
                None => stored.swap_remove(0).1,
            };
            entries.push(StoreEntry { key: join_key(path, &name), value });
        }
        put(entries)?;
    }
    Ok(())
}

/// Whether the filters refuse the chunks that we chose, so that the array had better be one chunk.
fn filters_refuse_chunks(layout: &Layout, tensor: &Tensor, fill: &Bytes) -> bool {
    if tensor.info().byte_len() > MAX_SINGLE_CHUNK_BYTES || layout.coding.chunk == *tensor.info() {
        return false;
    }
    let mut encoder = ChunkEncoder::new(tensor.clone(), &layout.coding, fill.clone());
    encoder.pipeline.compressor = None;
    let grid = &layout.grids(tensor.info(), None)[0];
    let trial = try_map(0..grid.chunk_count(), cores(), |n| {
        encoder.encode(&grid.overlap(&grid.nth_chunk(n)))?;
        Ok(())
    });
    trial.is_err()
}

/// A narrow `delta` must fit the first value of each chunk, and `shuffle` needs whole elements.
fn depends_on_chunking(filter: &Value) -> bool {
    filter["id"] == "shuffle" || (filter["id"] == "delta" && !filter["astype"].is_null())
}
