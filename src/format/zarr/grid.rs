//! Where each chunk lies in a region of an array.
//!
//! Axes are in memory order here: those of a Fortran-order array are reversed, which makes it C.

use std::ops::Range;

use super::metadata::ArrayMetadata;
use crate::tensor::{Order, for_each_offset, strides};

pub(super) struct ChunkGrid {
    region: Vec<Range<usize>>,
    chunk: Vec<usize>,
    region_strides: Vec<usize>,
    chunk_strides: Vec<usize>,
    /// The indices of the chunks that the region touches.
    touched: Vec<Range<usize>>,
    is_reversed: bool,
    separator: char,
}

/// What a chunk and the region have in common.
pub(super) struct ChunkOverlap<'a> {
    grid: &'a ChunkGrid,
    shape: Vec<usize>,
    in_chunk: usize,
    /// The offset of its first element within the region.
    pub(super) in_region: usize,
}

impl ChunkGrid {
    /// The grid over some rows of an array that is not empty, or over all of it.
    pub(super) fn new(metadata: &ArrayMetadata, rows: Option<Range<usize>>) -> Self {
        let mut region: Vec<_> = metadata.array.shape().iter().map(|len| 0..*len).collect();
        let mut chunk = metadata.chunk.shape().to_vec();
        match (region.first_mut(), rows) {
            (None, _) => (region, chunk) = (std::iter::once(0..1).collect(), vec![1]),
            (Some(first), Some(rows)) => *first = rows,
            (Some(_), None) => {}
        }
        let is_reversed = metadata.order == Order::Fortran;
        if is_reversed {
            region.reverse();
            chunk.reverse();
        }
        let lens: Vec<_> = region.iter().map(Range::len).collect();
        let touched = region.iter().zip(&chunk).map(|(r, len)| r.start / len..r.end.div_ceil(*len));
        Self {
            region_strides: strides(&lens, Order::C),
            chunk_strides: strides(&chunk, Order::C),
            touched: touched.collect(),
            separator: metadata.separator,
            region,
            chunk,
            is_reversed,
        }
    }

    pub(super) fn count(&self) -> usize {
        self.touched.iter().map(Range::len).product()
    }

    /// The index of the chunk that comes at this place among those touched.
    pub(super) fn index(&self, mut place: usize) -> Vec<usize> {
        let mut index = vec![0; self.touched.len()];
        for (index, touched) in index.iter_mut().zip(&self.touched).rev() {
            (*index, place) = (touched.start + place % touched.len(), place / touched.len());
        }
        index
    }

    pub(super) fn key(&self, index: &[usize]) -> String {
        let mut parts: Vec<_> = index.iter().map(usize::to_string).collect();
        if self.is_reversed {
            parts.reverse();
        }
        parts.join(self.separator.encode_utf8(&mut [0; 4]))
    }

    /// The index of a chunk, if `key` names one that is touched.
    pub(super) fn index_of(&self, key: &str) -> Option<Vec<usize>> {
        let parts = key.split(self.separator).map(|part| part.parse().ok());
        let mut index: Vec<usize> = parts.collect::<Option<_>>()?;
        if self.is_reversed {
            index.reverse();
        }
        let is_touched = index.len() == self.touched.len()
            && index.iter().zip(&self.touched).all(|(index, touched)| touched.contains(index));
        (is_touched && self.key(&index) == key).then_some(index)
    }

    /// The region cut into at most `most` bands of whole chunk rows, which threads can fill apart:
    /// the offset at which each starts.
    pub(super) fn band_starts(&self, most: usize) -> Vec<usize> {
        let rows = self.touched[0].clone();
        let start = |row: usize| (row * self.chunk[0]).saturating_sub(self.region[0].start);
        let step = rows.len().div_ceil(most);
        rows.step_by(step).map(|row| start(row) * self.region_strides[0]).collect()
    }

    pub(super) fn overlap(&self, index: &[usize]) -> ChunkOverlap<'_> {
        let mut overlap = ChunkOverlap { grid: self, shape: Vec::new(), in_chunk: 0, in_region: 0 };
        for (axis, region) in self.region.iter().enumerate() {
            let first = index[axis] * self.chunk[axis];
            let start = first.max(region.start);
            overlap.shape.push((first + self.chunk[axis]).min(region.end) - start);
            overlap.in_chunk += (start - first) * self.chunk_strides[axis];
            overlap.in_region += (start - region.start) * self.region_strides[axis];
        }
        overlap
    }
}

impl ChunkOverlap<'_> {
    /// The last axes that are contiguous on both sides make one run: the others, and its length.
    fn split(&self) -> (usize, usize) {
        let (mut outer, mut run) = (self.shape.len(), 1);
        while outer > 0 {
            let strides =
                [&self.grid.chunk_strides, &self.grid.region_strides].map(|s| s[outer - 1]);
            if self.shape[outer - 1] > 1 && strides != [run; 2] {
                break;
            }
            outer -= 1;
            run *= self.shape[outer];
        }
        (outer, run)
    }

    pub(super) fn is_whole_chunk(&self) -> bool {
        self.shape == self.grid.chunk
    }

    /// Whether the whole chunk lies in the region as one run, so that it needs no rearranging.
    pub(super) fn is_one_run(&self) -> bool {
        self.is_whole_chunk() && self.split().0 == 0
    }

    /// Visits the runs in rising order, as ranges in the chunk and from the overlap's start in the
    /// region, counted in `width` units an element.
    pub(super) fn for_each_run(
        &self,
        width: usize,
        mut visit: impl FnMut(Range<usize>, Range<usize>),
    ) {
        let (outer, run) = self.split();
        let strides = [&self.grid.chunk_strides[..outer], &self.grid.region_strides[..outer]];
        let span = |start: usize| start * width..(start + run) * width;
        for_each_offset(&self.shape[..outer], strides, &mut |[in_chunk, in_region]| {
            visit(span(self.in_chunk + in_chunk), span(in_region));
        });
    }
}
