//! Reading one array, its chunks in parallel.

use std::ops::Range;
use std::sync::Mutex;

use super::fill;
use super::grid::{ChunkGrid, ChunkOverlap};
use super::metadata::ArrayMetadata;
use crate::base::{Error, Limit, Result, cores, lock, try_map};
use crate::blob::Blob;
use crate::format::contents::LazyArray;
use crate::storage::{Context, Folder};
use crate::tensor::{Tensor, TensorInfo, repeat_item};

/// Requests in flight for a remote store, whose threads mostly wait.
pub(super) const REMOTE_THREADS: usize = 16;
/// With more chunks than this, a listing is cheaper than asking for each that may be missing.
const MAX_PROBED: usize = 1 << 14;
const MAX_BANDS: usize = 1 << 12;
/// Below this size an array is decoded sooner than a thread starts.
const PARALLEL_FROM: usize = 1 << 18;

#[derive(Debug)]
pub(super) struct Array {
    pub(super) folder: Folder,
    pub(super) metadata: ArrayMetadata,
}

impl LazyArray for Array {
    fn info(&self) -> Result<TensorInfo> {
        Ok(self.metadata.array.clone())
    }

    fn load(&self, rows: Option<Range<usize>>, context: &Context) -> Result<Tensor> {
        let ArrayMetadata { array, chunk, order, fill_value, .. } = &self.metadata;
        let limits = context.limits();
        let pipeline = self.metadata.pipeline()?;
        let info = rows.as_ref().map_or_else(|| Ok(array.clone()), |rows| array.rows(rows))?;
        info.check(limits)?;
        if info.byte_len() == 0 {
            return Tensor::zeros(info);
        }
        chunk.check(limits).map_err(|error| error.during("one chunk"))?;
        let (fill, grid) =
            (fill::parse(fill_value, info.dtype())?, ChunkGrid::new(&self.metadata, rows));
        let most = pipeline.max_stored_size(chunk).min(limits.get(Limit::InflatedBytes));
        let read = |file: Blob| match file.len() {
            len if len <= most => file.read_all(),
            len => {
                Err(Error::corrupt(format!("its size, {len} bytes, exceeds the limit for {chunk}")))
            }
        };
        let decode = |file: Blob| pipeline.decode(read(file)?, chunk, limits);

        if info.dtype().is_variable() {
            let mut items = repeat_item(fill, info.count())?;
            self.fill_in(&grid, &mut items, 1, context, |file, overlap, place| {
                let chunk = decode(file)?;
                place(&mut |out| copy(chunk.items(), overlap, 1, out))
            })?;
            return Ok(Tensor::from_items(info, *order, items));
        }
        let width = info.dtype().size();
        Tensor::build(info, *order, |out| {
            if fill.iter().any(|byte| *byte != 0) {
                out[..fill.len()].copy_from_slice(&fill);
                repeat_start(out, width);
            }
            self.fill_in(&grid, out, width, context, |file, overlap, place| {
                if overlap.is_one_run() {
                    let (stored, len) = (read(file)?, chunk.byte_len());
                    return place(&mut |out| {
                        pipeline.decode_into(stored.clone(), &mut out[..len], limits)
                    });
                }
                let chunk = decode(file)?;
                place(&mut |out| copy(chunk.data(), overlap, width, out))
            })
        })
    }
}

/// Runs a step on the output from a chunk's place on, while no other thread has that part.
type Place<'a, T> = &'a dyn Fn(&mut dyn FnMut(&mut [T]) -> Result<()>) -> Result<()>;

impl Array {
    /// Has `put` write each stored chunk into `out`, which holds `width` units an element.
    fn fill_in<T: Send>(
        &self,
        grid: &ChunkGrid,
        mut out: &mut [T],
        width: usize,
        context: &Context,
        put: impl Fn(Blob, &ChunkOverlap<'_>, Place<'_, T>) -> Result<()> + Sync,
    ) -> Result<()> {
        let threads = match self.folder.is_remote() {
            true => REMOTE_THREADS,
            false if size_of_val(out) >= PARALLEL_FROM => cores(),
            false => 1,
        };
        let starts = grid.band_starts(MAX_BANDS);
        let mut bands = Vec::new();
        for start in starts.iter().rev() {
            let (before, band) = out.split_at_mut(start * width);
            bands.push(Mutex::new(band));
            out = before;
        }
        bands.reverse();
        let read = |index: Vec<usize>| {
            context.cancel().check()?;
            let key = grid.key(&index);
            let Some(file) = self.folder.try_open(&key)? else { return Ok(()) };
            let overlap = grid.overlap(&index);
            let band = starts.partition_point(|start| *start <= overlap.in_region) - 1;
            let offset = (overlap.in_region - starts[band]) * width;
            put(file, &overlap, &|step| step(&mut lock(&bands[band])[offset..]))
                .map_err(|error| error.during(format_args!("chunk {key}")))
        };
        if grid.count() > MAX_PROBED && self.folder.can_list() {
            let stored = self.folder.list()?;
            return try_map(stored.iter().filter_map(|e| grid.index_of(&e.name)), threads, read)
                .map(drop);
        }
        try_map((0..grid.count()).map(|place| grid.index(place)), threads, read).map(drop)
    }
}

fn copy<T: Clone>(
    chunk: &[T],
    overlap: &ChunkOverlap<'_>,
    width: usize,
    out: &mut [T],
) -> Result<()> {
    overlap.for_each_run(width, |from, to| out[to].clone_from_slice(&chunk[from]));
    Ok(())
}

/// Fills `bytes` with copies of its first `len`.
pub(super) fn repeat_start(bytes: &mut [u8], mut len: usize) {
    while len < bytes.len() {
        let more = len.min(bytes.len() - len);
        bytes.copy_within(..more, len);
        len += more;
    }
}
