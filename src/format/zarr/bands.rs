//! An array's memory, which several threads fill with chunks at once.
//!
//! Chunks that lie side by side interleave in memory, so a chunk has no slice of its own. A whole
//! row of chunks does. The memory is therefore cut into bands of such rows, each under its own
//! lock, and threads wait for each other only within one band.

use std::sync::Mutex;

use super::grid::{ChunkGrid, ChunkOverlap};
use crate::base::lock;

const MAX_BANDS: usize = 1 << 12;

pub(super) struct Bands<'a, T> {
    /// The offset of each band's first element.
    starts: Vec<usize>,
    bands: Vec<Mutex<&'a mut [T]>>,
    /// How many `T` make one element.
    width: usize,
}

impl<'a, T> Bands<'a, T> {
    /// Cuts `out`, the memory of the grid's region, which has `width` units for each element.
    pub(super) fn new(mut out: &'a mut [T], width: usize, grid: &ChunkGrid) -> Self {
        let starts = grid.band_starts(MAX_BANDS);
        let mut bands = Vec::new();
        for start in starts.iter().rev() {
            let (before, band) = out.split_at_mut(start * width);
            bands.push(Mutex::new(band));
            out = before;
        }
        bands.reverse();
        Self { starts, bands, width }
    }

    /// Locks the band of a chunk, and gives `write` the memory from the chunk's first element on.
    pub(super) fn write_at<R>(
        &self,
        overlap: &ChunkOverlap<'_>,
        write: impl FnOnce(&mut [T]) -> R,
    ) -> R {
        let band = self.starts.partition_point(|start| *start <= overlap.region_offset) - 1;
        let offset = (overlap.region_offset - self.starts[band]) * self.width;
        write(&mut lock(&self.bands[band])[offset..])
    }

    /// Copies the part of a decoded chunk that lies in the region.
    pub(super) fn copy_from(&self, chunk: &[T], overlap: &ChunkOverlap<'_>)
    where
        T: Clone,
    {
        self.write_at(overlap, |out| {
            overlap.for_each_run(self.width, |in_chunk, in_region| {
                out[in_region].clone_from_slice(&chunk[in_chunk]);
            });
        });
    }
}
