//! Where each chunk lies in a region of an array.
//!
//! The region is the whole array, or some rows of it. A chunk is known by its index, which has one
//! number for each axis of the array. Its overlap with the region is copied as runs of elements
//! that are contiguous in both.
//!
//! The fields here have their axes in memory order: those of a Fortran-order array are reversed,
//! which makes it C. Offsets and strides count elements.

use std::ops::Range;

use crate::tensor::{Order, for_each_offset, strides};

/// The chunks that a region touches.
#[derive(Clone)]
pub(super) struct ChunkGrid {
    region: Vec<Range<usize>>,
    chunk_shape: Vec<usize>,
    region_strides: Vec<usize>,
    chunk_strides: Vec<usize>,
    /// Along each axis, the indices of the chunks that the region touches.
    touched: Vec<Range<usize>>,
    order: Order,
}

/// The box that a chunk and the region have in common.
pub(super) struct ChunkOverlap<'a> {
    grid: &'a ChunkGrid,
    shape: Vec<usize>,
    /// The offset of its first element within the chunk.
    chunk_offset: usize,
    /// The offset of its first element within the region.
    pub(super) region_offset: usize,
}

/// How an overlap falls into runs.
struct RunLayout {
    /// The number of leading axes along which one run follows another.
    outer_axes: usize,
    run_len: usize,
}

impl ChunkGrid {
    /// The grid over some rows of an array that is not empty, or over all of it.
    pub(super) fn new(
        array_shape: &[usize],
        chunk_shape: &[usize],
        order: Order,
        rows: Option<Range<usize>>,
    ) -> Self {
        let mut region: Vec<_> = array_shape.iter().map(|len| 0..*len).collect();
        let mut chunk_shape = chunk_shape.to_vec();
        if region.is_empty() {
            // A scalar is stored as one chunk of one element.
            region.push(0..1);
            chunk_shape = vec![1];
        } else if let Some(rows) = rows {
            region[0] = rows;
        }
        if order == Order::Fortran {
            region.reverse();
            chunk_shape.reverse();
        }

        let region_shape: Vec<_> = region.iter().map(Range::len).collect();
        let mut touched = Vec::new();
        for (range, chunk_len) in region.iter().zip(&chunk_shape) {
            touched.push(range.start / chunk_len..range.end.div_ceil(*chunk_len));
        }
        Self {
            region_strides: strides(&region_shape, Order::C),
            chunk_strides: strides(&chunk_shape, Order::C),
            region,
            chunk_shape,
            touched,
            order,
        }
    }

    /// The part of this grid that lies in one touched chunk of `outer`, a grid over the same region
    /// whose chunks are whole numbers of these.
    pub(super) fn within(&self, outer: &Self, index: &[usize]) -> Self {
        let mut part = self.clone();
        for (axis, touched) in part.touched.iter_mut().enumerate() {
            let count = outer.chunk_shape[axis] / self.chunk_shape[axis];
            let first = index[self.array_axis(axis)] * count;
            *touched = touched.start.max(first)..touched.end.min(first + count);
        }
        part
    }

    /// The array's axis that comes at this position in memory order.
    fn array_axis(&self, axis: usize) -> usize {
        if self.order == Order::Fortran { self.region.len() - 1 - axis } else { axis }
    }

    /// The number of chunks that the region touches.
    pub(super) fn chunk_count(&self) -> usize {
        self.touched.iter().map(Range::len).product()
    }

    /// The index of the `n`th of those chunks, counted in memory order.
    pub(super) fn nth_chunk(&self, mut n: usize) -> Vec<usize> {
        let mut index = vec![0; self.touched.len()];
        for (axis, touched) in self.touched.iter().enumerate().rev() {
            index[self.array_axis(axis)] = touched.start + n % touched.len();
            n /= touched.len();
        }
        index
    }

    /// Whether `index` is that of a chunk which the region touches.
    pub(super) fn touches(&self, index: &[usize]) -> bool {
        let is_within = |axis: usize| self.touched[axis].contains(&index[self.array_axis(axis)]);
        index.len() == self.touched.len() && (0..index.len()).all(is_within)
    }

    /// Cuts the region into at most `max_bands` bands of whole rows of chunks, and returns the
    /// offset at which each starts.
    pub(super) fn band_starts(&self, max_bands: usize) -> Vec<usize> {
        let chunk_rows = self.touched[0].clone();
        let step = chunk_rows.len().div_ceil(max_bands);
        let mut starts = Vec::new();
        for chunk_row in chunk_rows.step_by(step) {
            // The first chunk may start before the region does.
            let row = (chunk_row * self.chunk_shape[0]).saturating_sub(self.region[0].start);
            starts.push(row * self.region_strides[0]);
        }
        starts
    }

    /// The part of a touched chunk that lies in the region.
    pub(super) fn overlap(&self, index: &[usize]) -> ChunkOverlap<'_> {
        let mut overlap =
            ChunkOverlap { grid: self, shape: Vec::new(), chunk_offset: 0, region_offset: 0 };
        for (axis, region) in self.region.iter().enumerate() {
            let chunk_start = index[self.array_axis(axis)] * self.chunk_shape[axis];
            let start = chunk_start.max(region.start);
            let end = (chunk_start + self.chunk_shape[axis]).min(region.end);
            overlap.shape.push(end - start);
            overlap.chunk_offset += (start - chunk_start) * self.chunk_strides[axis];
            overlap.region_offset += (start - region.start) * self.region_strides[axis];
        }
        overlap
    }
}

impl ChunkOverlap<'_> {
    /// Joins into one run as many of the last axes as are contiguous in the chunk and the region.
    fn run_layout(&self) -> RunLayout {
        let mut layout = RunLayout { outer_axes: self.shape.len(), run_len: 1 };
        for (axis, &len) in self.shape.iter().enumerate().rev() {
            let is_contiguous = self.grid.chunk_strides[axis] == layout.run_len
                && self.grid.region_strides[axis] == layout.run_len;
            if len > 1 && !is_contiguous {
                break;
            }
            layout.outer_axes = axis;
            layout.run_len *= len;
        }
        layout
    }

    pub(super) fn is_whole_chunk(&self) -> bool {
        self.shape == self.grid.chunk_shape
    }

    /// Whether the whole chunk lies in the region as one run, so that it needs no rearranging.
    pub(super) fn is_one_run(&self) -> bool {
        self.is_whole_chunk() && self.run_layout().outer_axes == 0
    }

    /// Visits the runs in rising order. Each is given as a range in the chunk, and as a range in
    /// the region that is counted from `region_offset`. The ranges have `width` units for each
    /// element.
    pub(super) fn for_each_run(
        &self,
        width: usize,
        mut visit: impl FnMut(Range<usize>, Range<usize>),
    ) {
        let RunLayout { outer_axes, run_len } = self.run_layout();
        let strides =
            [&self.grid.chunk_strides[..outer_axes], &self.grid.region_strides[..outer_axes]];
        let run_from = |start: usize| start * width..(start + run_len) * width;
        for_each_offset(&self.shape[..outer_axes], strides, &mut |[in_chunk, in_region]| {
            visit(run_from(self.chunk_offset + in_chunk), run_from(in_region));
        });
    }
}
