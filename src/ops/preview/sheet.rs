//! A preview as a contact sheet.

use bytes::Bytes;
use ndarray::{Array3, Array4, ArrayViewMut3, s};

use super::item::Item;
use super::{Content, Preview};
use crate::base::{Error, Limit, Limits, Result, zeroed};
use crate::format::image::encode_png;
use crate::ops::contact_sheet::{BACKGROUND, contact_sheet};

/// How many rows share a line when each has one tile.
const TILES_ACROSS: usize = 8;
const ERROR_GROUND: [u8; 3] = [72, 16, 16];
const ERROR_CROSS: [u8; 3] = [240, 80, 80];

pub(super) fn draw(preview: &Preview) -> Result<Bytes> {
    let pictures =
        || preview.items().flat_map(|item| &item.pictures).map(|(pixels, _)| pixels.dim());
    let height = pictures().map(|size| size.0).max().unwrap_or(preview.height as usize);
    let width = pictures().map(|size| size.1).max().unwrap_or(height);
    let cross = cross(height, width);

    let (strips, columns) = match &preview.content {
        Content::Video(item) => {
            let strip = tiles(std::slice::from_ref(item), &cross);
            (vec![(None, strip)], (item.pictures.len() as f64).sqrt().ceil() as usize)
        }
        Content::Table { features, rows, .. } => {
            let mut strips = vec![Vec::new(); rows.len()];
            for column in 0..features.len() {
                // Each column starts at the same tile in every row.
                let start = strips.iter().map(Vec::len).max().unwrap_or(0);
                for (strip, (_, items)) in strips.iter_mut().zip(rows) {
                    strip.resize(start, None);
                    strip.extend(tiles(&items[column], &cross));
                }
            }
            let mut strips: Vec<_> = rows.iter().map(|(row, _)| Some(*row)).zip(strips).collect();
            strips.retain(|(_, strip)| strip.iter().any(Option::is_some));
            let longest = strips.iter().map(|(_, strip)| strip.len()).max().unwrap_or(1);
            (strips, if longest == 1 { TILES_ACROSS } else { longest })
        }
    };
    let stride = strips.iter().map(|(_, strip)| strip.len()).max().unwrap_or(0);
    if stride == 0 {
        return Err(Error::invalid(
            "these rows have no videos or images to draw; try an .html page",
        ));
    }

    let shape = (strips.len() * stride, height, width, 3);
    let pixels = shape.0 as u64 * height as u64 * width as u64;
    Limits::default().check(Limit::BatchBytes, pixels * 3, "the size of the contact sheet")?;
    let mut grid =
        Array4::from_shape_vec(shape, zeroed(pixels as usize * 3)?).map_err(Error::invalid)?;
    grid.fill(BACKGROUND);
    for (first, (row, strip)) in (0..).step_by(stride).zip(&strips) {
        for (place, tile) in (first..).zip(strip) {
            let Some(tile) = tile else { continue };
            let (rows, across, _) = tile.dim();
            let (top, left) = ((height - rows) / 2, (width - across) / 2);
            grid.slice_mut(s![place, top..top + rows, left..left + across, ..]).assign(*tile);
        }
        if let Some(row) = row {
            stamp(grid.slice_mut(s![first, .., .., ..]), *row);
        }
    }
    encode_png(&contact_sheet(grid.view(), columns).into())
}

fn tiles<'a>(items: &'a [Item], cross: &'a Array3<u8>) -> Vec<Option<&'a Array3<u8>>> {
    let of_item = |item: &'a Item| {
        item.pictures.iter().map(|(pixels, _)| pixels).chain(item.error.as_ref().map(|_| cross))
    };
    items.iter().flat_map(of_item).map(Some).collect()
}

/// Writes a row's number in the bottom left corner of a tile, as far as it fits.
fn stamp(mut tile: ArrayViewMut3<u8>, number: usize) {
    /// Five lines of three dots for each digit, one octal figure a line.
    const DIGITS: [u16; 10] =
        [0o75557, 0o26227, 0o71747, 0o71717, 0o55711, 0o74717, 0o74757, 0o71111, 0o75757, 0o75717];
    let (digits, (height, width, _)) = (number.to_string().into_bytes(), tile.dim());
    let dot = (height / 36).max(1);
    let top = height.saturating_sub(7 * dot);
    let mut label = tile.slice_mut(s![top.., ..width.min((4 * digits.len() + 1) * dot), ..]);
    for ((y, x, _), sample) in label.indexed_iter_mut() {
        let (line, column) = (y / dot, x / dot);
        let is_lit = (1..=5).contains(&line)
            && column % 4 > 0
            && DIGITS[usize::from(digits[column / 4] - b'0')] >> (3 * (5 - line) + 3 - column % 4)
                & 1
                == 1;
        *sample = if is_lit { u8::MAX } else { BACKGROUND };
    }
}

fn cross(height: usize, width: usize) -> Array3<u8> {
    Array3::from_shape_fn((height, width, 3), |(y, x, channel)| {
        let (down, across) = (y.abs_diff(height / 2), x.abs_diff(width / 2));
        let is_stroke = down.abs_diff(across) < 2 && down < height / 4;
        if is_stroke { ERROR_CROSS[channel] } else { ERROR_GROUND[channel] }
    })
}
