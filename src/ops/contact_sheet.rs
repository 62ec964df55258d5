//! Contact sheets.

use ndarray::{Array3, ArrayView4, s};

const GAP: usize = 4;
pub(crate) const BACKGROUND: u8 = 24;

/// Lays (N, H, W, C) frames out in rows of `columns`, as one (H, W, C) picture.
pub(crate) fn contact_sheet(frames: ArrayView4<u8>, columns: usize) -> Array3<u8> {
    let (count, height, width, channels) = frames.dim();
    let columns = columns.clamp(1, count.max(1));
    let extent = |tiles: usize, side: usize| GAP + tiles * (side + GAP);
    let shape = (extent(count.div_ceil(columns), height), extent(columns, width), channels);
    let mut sheet = Array3::from_elem(shape, BACKGROUND);
    for (place, frame) in frames.outer_iter().enumerate() {
        let (top, left) = (extent(place / columns, height), extent(place % columns, width));
        sheet.slice_mut(s![top..top + height, left..left + width, ..]).assign(&frame);
    }
    sheet
}
