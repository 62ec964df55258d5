//! Contact sheets: frames of one size in a grid, on a dark background.

use ndarray::{Array3, ArrayView4, s};

/// The pixels between two tiles, and around all of them.
const GAP: usize = 4;
pub(super) const BACKGROUND: u8 = 24;

/// Lays (N, H, W, C) frames out in rows of `columns`, as one (H, W, C) picture.
pub(super) fn contact_sheet(frames: ArrayView4<u8>, columns: usize) -> Array3<u8> {
    let (count, height, width, channels) = frames.dim();
    let columns = columns.clamp(1, count.max(1));
    // The length of so many tiles with their gaps, which is also where the next tile begins.
    let extent = |tiles: usize, side: usize| GAP + tiles * (side + GAP);
    let shape = (extent(count.div_ceil(columns), height), extent(columns, width), channels);
    let mut sheet = Array3::from_elem(shape, BACKGROUND);
    for (index, frame) in frames.outer_iter().enumerate() {
        let (top, left) = (extent(index / columns, height), extent(index % columns, width));
        sheet.slice_mut(s![top..top + height, left..left + width, ..]).assign(&frame);
    }
    sheet
}
