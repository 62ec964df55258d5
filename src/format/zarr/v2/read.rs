//! Reading one array, its chunks in parallel.
//!
//! The output starts as the fill value, since a chunk may be missing. Each stored chunk that the
//! wanted rows touch is then decoded and copied in. One that is contiguous in the output is decoded
//! straight into it.

use std::ops::Range;

use bytes::Bytes;

use super::fill_value;
use super::keys::{chunk_key, parse_chunk_key};
use super::metadata::ArrayMetadata;
use crate::base::{Error, Limit, Result, cores, try_map};
use crate::blob::Blob;
use crate::format::contents::LazyArray;
use crate::format::zarr::bands::Bands;
use crate::format::zarr::fill::fill_elements;
use crate::format::zarr::grid::{ChunkGrid, ChunkOverlap};
use crate::format::zarr::pipeline::Pipeline;
use crate::storage::{Context, Folder};
use crate::tensor::{Tensor, TensorInfo, repeat_item};

/// Requests in flight for a remote store, whose threads mostly wait.
pub(super) const REMOTE_THREADS: usize = 16;
/// With more chunks than this, a listing is cheaper than asking for each that may be missing.
const MAX_PROBED_CHUNKS: usize = 1 << 14;
/// Below this size an array is decoded sooner than a thread starts.
const MIN_PARALLEL_BYTES: usize = 1 << 18;

/// One array of a store.
#[derive(Debug)]
pub(super) struct ChunkedArray {
    /// The folder of its `.zarray` and its chunks.
    pub(super) folder: Folder,
    pub(super) metadata: ArrayMetadata,
}

impl LazyArray for ChunkedArray {
    fn info(&self) -> Result<TensorInfo> {
        Ok(self.metadata.array.clone())
    }

    fn load(&self, rows: Option<Range<usize>>, context: &Context) -> Result<Tensor> {
        let metadata = &self.metadata;
        let limits = context.limits();
        let pipeline = metadata.pipeline()?;
        let info = match &rows {
            Some(rows) => metadata.array.rows(rows)?,
            None => metadata.array.clone(),
        };
        info.check(limits)?;
        if info.byte_len() == 0 {
            return Tensor::zeros(info);
        }
        metadata.chunk.check(limits).map_err(|error| error.during("one chunk"))?;
        let fill = fill_value::parse(&metadata.fill_value, info.dtype())?;

        let reader = RegionReader {
            folder: &self.folder,
            metadata,
            context,
            grid: metadata.grid(rows),
            max_stored_size: pipeline
                .max_stored_size(&metadata.chunk)
                .min(limits.get(Limit::InflatedBytes)),
            pipeline,
        };
        if info.dtype().is_variable() {
            reader.read_strings(info, fill)
        } else {
            reader.read_fixed_size(info, &fill)
        }
    }
}

/// One read of an array, or of some of its rows.
struct RegionReader<'a> {
    folder: &'a Folder,
    metadata: &'a ArrayMetadata,
    context: &'a Context,
    grid: ChunkGrid,
    pipeline: Pipeline,
    /// A stored chunk that is larger is refused unread.
    max_stored_size: u64,
}

impl RegionReader<'_> {
    fn read_strings(&self, info: TensorInfo, fill: Bytes) -> Result<Tensor> {
        let mut items = repeat_item(fill, info.count())?;
        let threads = self.threads(size_of_val(items.as_slice()));
        let bands = Bands::new(items.as_mut_slice(), 1, &self.grid);
        self.for_each_stored_chunk(threads, |stored, overlap| {
            bands.copy_from(self.decode(stored)?.items(), overlap);
            Ok(())
        })?;
        Ok(Tensor::from_items(info, self.metadata.order, items))
    }

    fn read_fixed_size(&self, info: TensorInfo, fill: &[u8]) -> Result<Tensor> {
        let item_size = info.dtype().size();
        let chunk_len = self.metadata.chunk.byte_len();
        let limits = self.context.limits();
        Tensor::build(info, self.metadata.order, |out| {
            // The memory starts as zeros, and pages that stay so cost nothing.
            if fill.iter().any(|byte| *byte != 0) {
                fill_elements(out, fill, item_size);
            }
            let threads = self.threads(out.len());
            let bands = Bands::new(out, item_size, &self.grid);
            self.for_each_stored_chunk(threads, |stored, overlap| {
                if overlap.is_one_run() {
                    return bands.write_at(overlap, |out| {
                        self.pipeline.decode_into(stored, &mut out[..chunk_len], limits)
                    });
                }
                bands.copy_from(self.decode(stored)?.data(), overlap);
                Ok(())
            })
        })
    }

    fn threads(&self, output_bytes: usize) -> usize {
        if self.folder.is_remote() {
            REMOTE_THREADS
        } else if output_bytes >= MIN_PARALLEL_BYTES {
            cores()
        } else {
            1
        }
    }

    fn decode(&self, stored: Bytes) -> Result<Tensor> {
        self.pipeline.decode(stored, &self.metadata.chunk, self.context.limits())
    }

    /// Reads each chunk of the region that the store has, and hands its bytes to `visit`.
    fn for_each_stored_chunk(
        &self,
        threads: usize,
        visit: impl Fn(Bytes, &ChunkOverlap<'_>) -> Result<()> + Sync,
    ) -> Result<()> {
        let separator = self.metadata.dimension_separator;
        let read_chunk = |index: Vec<usize>| {
            self.context.cancel().check()?;
            let key = chunk_key(&index, separator);
            let Some(file) = self.folder.try_open(&key)? else { return Ok(()) };
            let name_chunk = |error: Error| error.during(format_args!("chunk {key}"));
            let stored = self.read_stored(&file).map_err(name_chunk)?;
            visit(stored, &self.grid.overlap(&index)).map_err(name_chunk)
        };

        let count = self.grid.chunk_count();
        if count > MAX_PROBED_CHUNKS && self.folder.can_list() {
            let files = self.folder.list()?;
            let listed = files.iter().filter_map(|file| parse_chunk_key(&file.name, separator));
            try_map(listed.filter(|index| self.grid.touches(index)), threads, read_chunk)?;
        } else {
            try_map((0..count).map(|n| self.grid.nth_chunk(n)), threads, read_chunk)?;
        }
        Ok(())
    }

    fn read_stored(&self, file: &Blob) -> Result<Bytes> {
        if file.len() > self.max_stored_size {
            let chunk = &self.metadata.chunk;
            let why = format!("its size, {} bytes, exceeds the limit for {chunk}", file.len());
            return Err(Error::corrupt(why));
        }
        file.read_all()
    }
}
