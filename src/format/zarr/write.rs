//! Writing arrays as the keys of a store.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Mutex;

use bytes::Bytes;
use serde_json::{Value, json};

use super::codec::{check_options, find_codec};
use super::fill;
use super::grid::{ChunkGrid, ChunkOverlap};
use super::metadata::{ARRAY, ATTRIBUTES, ArrayMetadata, GROUP};
use super::options::Options;
use super::pipeline::Pipeline;
use super::read::repeat_start;
use crate::base::{Error, ErrorKind, Limits, Result, cores, lock, try_map};
use crate::format::contents::{Extras, FileContents, LONE_NAME, check_path_name};
use crate::format::zip::{WriteSeek, ZipBuilder};
use crate::storage::Context;
use crate::tensor::{DType, DTypeKind, Order, Tensor, TensorInfo, repeat_item};

const CHUNK_BYTES: usize = 1 << 20;
/// The largest array that becomes one chunk for the sake of its filters.
const MAX_UNCUT: usize = 256 << 20;
/// Chunks that each thread encodes before they are stored, which bounds the memory held.
const CHUNKS_A_ROUND: usize = 8;

/// Stores some keys. They come in the same order on every run, and the top's metadata comes last.
pub(super) type Put<'a> = &'a (dyn Fn(Vec<(String, Bytes)>) -> Result<()> + Sync);

pub(crate) fn write_zip(
    contents: &FileContents,
    out: &mut dyn WriteSeek,
    options: &Options,
) -> Result<()> {
    let zip = Mutex::new(ZipBuilder::new(out));
    write_store(contents, options, &|keys| {
        keys.iter().try_for_each(|(key, bytes)| {
            lock(&zip).add(key, &[bytes], zip::CompressionMethod::STORE)
        })
    })?;
    let zip = zip.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner);
    zip.finish().map(drop)
}

pub(super) fn write_store(contents: &FileContents, options: &Options, put: Put<'_>) -> Result<()> {
    let configs = options.filters.iter().chain(Some(&options.compressor).filter(|c| !c.is_null()));
    configs.into_iter().try_for_each(check_options)?;
    let attributes = match &contents.extras {
        Extras::Attributes(attributes) => attributes.iter().collect(),
        _ => Vec::new(),
    };
    let key = |path: &str, name: &str| {
        if path.is_empty() { name.into() } else { format!("{path}/{name}") }
    };
    let is_at_top = contents.is_lone() && attributes.iter().all(|(path, _)| path.is_empty());
    let groups = match is_at_top {
        true => BTreeSet::new(),
        false => groups(contents, attributes.iter().map(|(path, _)| path.as_str()))?,
    };
    put(attributes.iter().map(|(path, text)| (key(path, ATTRIBUTES), (*text).clone())).collect())?;
    for name in contents.names() {
        let prefix = if is_at_top && name == LONE_NAME { String::new() } else { key(name, "") };
        contents.with_tensor(name, |tensor| {
            write_array(&tensor, &prefix, options, &contents.context, put)
        })?;
    }
    let group = Bytes::from(json!({"zarr_format": 2}).to_string());
    groups.iter().rev().try_for_each(|path| put(vec![(key(path, GROUP), group.clone())]))
}

/// The groups that hold these arrays and attributes, once the names are known to fit a store.
fn groups<'a>(
    contents: &'a FileContents,
    described: impl Iterator<Item = &'a str>,
) -> Result<BTreeSet<&'a str>> {
    let mut groups = BTreeSet::from([""]);
    for path in contents.names().chain(described.filter(|path| !path.is_empty())) {
        check_path_name(path)?;
        if path.split('/').any(|part| [ARRAY, GROUP, ATTRIBUTES, ".zmetadata"].contains(&part)) {
            return Err(Error::invalid(format!("Zarr keeps the name {path:?} for itself")));
        }
        groups.extend(path.match_indices('/').map(|(end, _)| &path[..end]));
        groups.extend(Some(path).filter(|path| !contents.arrays.contains_key(*path)));
    }
    match groups.iter().find(|path| contents.arrays.contains_key(**path)) {
        Some(name) => {
            Err(Error::invalid(format!("the name {name:?} cannot be an array and a group")))
        }
        None => Ok(groups),
    }
}

fn write_array(
    tensor: &Tensor,
    prefix: &str,
    options: &Options,
    context: &Context,
    put: Put<'_>,
) -> Result<()> {
    let mut metadata = plan(tensor, options)?;
    metadata.chunk.check(context.limits()).map_err(|error| error.during("one chunk"))?;
    let pipeline = metadata.pipeline()?;
    let tensor = tensor.cast(metadata.array.dtype())?.to_order(metadata.order)?;
    let fill = fill::parse(&metadata.fill_value, tensor.dtype())?;
    if options.chunks.is_empty() && cuts_upset_filters(&metadata, &tensor, &fill)? {
        metadata.chunk = metadata.array.clone();
    }
    let description = metadata.to_json(&pipeline)?;
    if metadata.array.byte_len() > 0 {
        let grid = ChunkGrid::new(&metadata, None);
        let encoder = Encoder { tensor, chunk: metadata.chunk, pipeline, fill };
        let threads = if grid.count() > 1 { cores() } else { 1 };
        for first in (0..grid.count()).step_by(threads * CHUNKS_A_ROUND) {
            let round = first..grid.count().min(first + threads * CHUNKS_A_ROUND);
            let chunks = try_map(round, threads, |place| {
                context.cancel().check()?;
                let index = grid.index(place);
                let stored = encoder.encode(&grid.overlap(&index))?;
                Ok(stored.map(|bytes| (format!("{prefix}{}", grid.key(&index)), bytes)))
            })?;
            put(chunks.into_iter().flatten().collect())?;
        }
    }
    put(vec![(format!("{prefix}{ARRAY}"), description.into())])
}

/// Whether the filters refuse chunks of our own choosing: a narrow `delta` must fit the first value
/// of each, and `shuffle` needs whole elements.
fn cuts_upset_filters(metadata: &ArrayMetadata, tensor: &Tensor, fill: &Bytes) -> Result<bool> {
    let minds = |f: &Value| f["id"] == "shuffle" || f["id"] == "delta" && !f["astype"].is_null();
    let is_small = (1..=MAX_UNCUT).contains(&metadata.array.byte_len());
    if !is_small || metadata.chunk == metadata.array || !metadata.filters.iter().any(minds) {
        return Ok(false);
    }
    let pipeline = Pipeline { compressor: None, ..metadata.pipeline()? };
    let (tensor, chunk, fill) = (tensor.clone(), metadata.chunk.clone(), fill.clone());
    let (encoder, grid) =
        (Encoder { tensor, chunk, pipeline, fill }, ChunkGrid::new(metadata, None));
    let encode = |place: usize| encoder.encode(&grid.overlap(&grid.index(place))).map(drop);
    Ok(try_map(0..grid.count(), cores(), encode).is_err())
}

fn plan(tensor: &Tensor, options: &Options) -> Result<ArrayMetadata> {
    // Filters see raw bytes, so a big-endian array stays so only for a filter that expects it.
    let expects = |key| options.filters.first().is_some_and(|f| f[key] == tensor.dtype().code());
    let dtype =
        match tensor.dtype().is_big_endian() && (expects("dtype") || expects("decode_dtype")) {
            true => tensor.dtype().clone(),
            false => tensor.dtype().to_standard(),
        };
    let mut filters = options.filters.clone();
    let first = filters.first().map(find_codec).transpose()?;
    if dtype.is_variable() && first.is_none_or(|codec| codec.object_type().is_none()) {
        let id = if *dtype.kind() == DTypeKind::Text { "vlen-utf8" } else { "vlen-bytes" };
        filters.insert(0, json!({"id": id}));
    }
    let separator = options.dimension_separator.unwrap_or('.');
    if !matches!(separator, '.' | '/') {
        return Err(Error::invalid("the dimension separator is '.' or '/'"));
    }
    Ok(ArrayMetadata {
        chunk: TensorInfo::new(
            dtype.clone(),
            chunk_shape(tensor.shape(), &dtype, &options.chunks)?,
        )?,
        order: options.order.unwrap_or_default(),
        fill_value: options.fill_value.clone().unwrap_or_else(|| fill::zero(&dtype)),
        compressor: Value::clone(&options.compressor),
        array: TensorInfo::new(dtype, tensor.shape())?,
        filters,
        separator,
    })
}

/// The lengths asked for, or else even cuts of the first axes, so that rows are cheap to slice.
fn chunk_shape(shape: &[usize], dtype: &DType, asked: &[usize]) -> Result<Vec<usize>> {
    if asked.contains(&0) {
        return Err(Error::invalid("a chunk's lengths are 1 or more"));
    }
    let mut chunk: Vec<usize> = shape.iter().map(|len| *len.max(&1)).collect();
    chunk.iter_mut().zip(asked).for_each(|(len, asked)| *len = *asked);
    if asked.is_empty() {
        let mut room = (CHUNK_BYTES / dtype.size().max(1)).max(1);
        for len in chunk.iter_mut().rev() {
            *len = len.div_ceil(len.div_ceil(room));
            room /= *len;
        }
    }
    Ok(chunk)
}

struct Encoder {
    /// In the store's memory order.
    tensor: Tensor,
    chunk: TensorInfo,
    pipeline: Pipeline,
    fill: Bytes,
}

impl Encoder {
    /// `None` for a chunk that can be left out.
    fn encode(&self, overlap: &ChunkOverlap<'_>) -> Result<Option<Bytes>> {
        let chunk = self.cut(overlap, false)?;
        if self.is_all_fill(&chunk) && !self.is_changed_by_filters(&chunk) {
            return Ok(None);
        }
        match self.pipeline.encode(&chunk) {
            // A filter may object to the fill value, which is no fault of the array's.
            Err(error) if error.kind() == ErrorKind::Invalid && !overlap.is_whole_chunk() => {
                self.pipeline.encode(&self.cut(overlap, true)?).map(Some)
            }
            encoded => encoded.map(Some),
        }
    }

    /// A lossy filter applies to the fill value as it does to any other.
    fn is_changed_by_filters(&self, chunk: &Tensor) -> bool {
        let pipeline = &self.pipeline;
        let back = || pipeline.decode(pipeline.encode(chunk)?, chunk.info(), &Limits::default());
        !pipeline.filters.is_empty() && back().is_ok_and(|back| back.data() != chunk.data())
    }

    /// Compares bits, since -0.0 is not 0. Python fills strings with other things than we do.
    fn is_all_fill(&self, chunk: &Tensor) -> bool {
        let (data, width) = (chunk.data(), chunk.dtype().size());
        !chunk.dtype().is_variable()
            && data.starts_with(&self.fill)
            && data[self.fill.len()..width].iter().all(|byte| *byte == 0)
            && data[width..] == data[..data.len() - width]
    }

    /// One chunk, flat. Past the array's edge it holds the fill value, or repeats the last element.
    fn cut(&self, overlap: &ChunkOverlap<'_>, repeat: bool) -> Result<Tensor> {
        let flat = TensorInfo::new(self.chunk.dtype().clone(), [self.chunk.count()])?;
        if flat.dtype().is_variable() {
            let mut items = repeat_item(self.fill.clone(), flat.count())?;
            gather(&self.tensor.items()[overlap.in_region..], overlap, 1, repeat, &mut items);
            return Ok(Tensor::from_items(flat, Order::C, items));
        }
        let width = flat.dtype().size();
        let source = self.tensor.bytes().slice(overlap.in_region * width..);
        if overlap.is_one_run() {
            let data = source.slice(..flat.byte_len());
            return Tensor::from_bytes(flat, Order::C, data);
        }
        Tensor::build(flat, Order::C, |out| {
            out[..self.fill.len()].copy_from_slice(&self.fill);
            repeat_start(out, width);
            gather(&source, overlap, width, repeat, out);
            Ok(())
        })
    }
}

fn gather<T: Clone>(
    source: &[T],
    overlap: &ChunkOverlap<'_>,
    width: usize,
    repeat: bool,
    chunk: &mut [T],
) {
    let pad = |chunk: &mut [T], gap: Range<usize>| {
        gap.filter(|_| repeat).for_each(|at| chunk[at] = chunk[at - width].clone());
    };
    let mut end = 0;
    overlap.for_each_run(width, |to, from| {
        pad(chunk, end..to.start);
        end = to.end;
        chunk[to].clone_from_slice(&source[from]);
    });
    pad(chunk, end..chunk.len());
}
