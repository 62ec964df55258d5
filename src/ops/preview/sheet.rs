//! A preview as a contact sheet.
//!
//! Each row of the dataset is a strip of tiles: one for each thumbnail, and a cross for each error.
//! Text is left out. All tiles have the size of the largest thumbnail, and smaller ones are
//! centred. The first tile of a strip carries the row's number, in a tiny font of our own.

use bytes::Bytes;
use ndarray::{Array3, Array4, ArrayViewMut3, s};

use super::item::PreviewItem;
use super::{Preview, PreviewContent, PreviewRow};
use crate::base::{Error, Limit, Limits, Result, zeroed};
use crate::format::image::encode_png;
use crate::ops::contact_sheet::{BACKGROUND, contact_sheet};

/// How many rows share a line when each has one tile.
const TILES_ACROSS: usize = 8;
const ERROR_BACKGROUND: [u8; 3] = [72, 16, 16];
const ERROR_CROSS: [u8; 3] = [240, 80, 80];

/// Digits of 3 x 5 dots. Each octal figure is one line of dots, from the top.
const DIGITS: [u16; 10] =
    [0o75557, 0o26227, 0o71747, 0o71717, 0o55711, 0o74717, 0o74757, 0o71111, 0o75757, 0o75717];

/// The tiles of one row of a dataset, or of a single video.
struct Strip<'a> {
    row: Option<usize>,
    /// `None` is a blank tile.
    tiles: Vec<Option<&'a Array3<u8>>>,
}

pub(super) fn draw(preview: &Preview) -> Result<Bytes> {
    let (height, width) = tile_size(preview);
    let cross = cross(height, width);
    let strips = match &preview.content {
        PreviewContent::Video(item) => {
            let mut strip = Strip { row: None, tiles: Vec::new() };
            strip.add(item, &cross);
            vec![strip]
        }
        PreviewContent::Table { features, rows, .. } => table_strips(rows, features.len(), &cross),
    };
    let strip_len = longest(&strips);
    if strip_len == 0 {
        return Err(Error::invalid(
            "these rows have no videos or images to draw; try an .html page",
        ));
    }
    let tiles_across = match &preview.content {
        PreviewContent::Video(_) => (strip_len as f64).sqrt().ceil() as usize,
        PreviewContent::Table { .. } if strip_len == 1 => TILES_ACROSS,
        PreviewContent::Table { .. } => strip_len,
    };
    let tiles = paint_tiles(&strips, height, width)?;
    encode_png(&contact_sheet(tiles.view(), tiles_across).into())
}

/// A height and a width that fit every thumbnail. With no thumbnails, tiles are square.
fn tile_size(preview: &Preview) -> (usize, usize) {
    let thumbnails = || preview.items().flat_map(|item| &item.thumbnails);
    let height = thumbnails().map(|thumbnail| thumbnail.pixels.dim().0).max();
    let width = thumbnails().map(|thumbnail| thumbnail.pixels.dim().1).max();
    let height = height.unwrap_or(preview.height as usize);
    (height, width.unwrap_or(height))
}

impl<'a> Strip<'a> {
    fn add(&mut self, item: &'a PreviewItem, cross: &'a Array3<u8>) {
        for thumbnail in &item.thumbnails {
            self.tiles.push(Some(&thumbnail.pixels));
        }
        if item.error.is_some() {
            self.tiles.push(Some(cross));
        }
    }
}

fn longest(strips: &[Strip]) -> usize {
    strips.iter().map(|strip| strip.tiles.len()).max().unwrap_or(0)
}

/// A strip for each row that has something to draw.
fn table_strips<'a>(
    rows: &'a [PreviewRow],
    column_count: usize,
    cross: &'a Array3<u8>,
) -> Vec<Strip<'a>> {
    let mut strips: Vec<_> =
        rows.iter().map(|row| Strip { row: Some(row.index), tiles: Vec::new() }).collect();
    for column in 0..column_count {
        // Each column starts at the same tile in every row.
        let start = longest(&strips);
        for (strip, row) in strips.iter_mut().zip(rows) {
            strip.tiles.resize(start, None);
            for item in &row.columns[column] {
                strip.add(item, cross);
            }
        }
    }
    strips.retain(|strip| strip.tiles.iter().any(Option::is_some));
    strips
}

/// All tiles as (tiles, height, width, 3), with every strip padded to the longest.
fn paint_tiles(strips: &[Strip], height: usize, width: usize) -> Result<Array4<u8>> {
    let strip_len = longest(strips);
    let count = strips.len() * strip_len;
    let bytes = count as u64 * height as u64 * width as u64 * 3;
    Limits::default().check(Limit::BatchBytes, bytes, "the size of the contact sheet")?;
    let mut tiles = Array4::from_shape_vec((count, height, width, 3), zeroed(bytes as usize)?)
        .map_err(Error::invalid)?;
    tiles.fill(BACKGROUND);
    for (strip_index, strip) in strips.iter().enumerate() {
        let first = strip_index * strip_len;
        for (index, picture) in strip.tiles.iter().enumerate() {
            if let Some(picture) = picture {
                paint_centred(tiles.slice_mut(s![first + index, .., .., ..]), picture);
            }
        }
        if let Some(row) = strip.row {
            paint_number(tiles.slice_mut(s![first, .., .., ..]), row);
        }
    }
    Ok(tiles)
}

fn paint_centred(mut tile: ArrayViewMut3<u8>, picture: &Array3<u8>) {
    let (tile_height, tile_width, _) = tile.dim();
    let (height, width, _) = picture.dim();
    let (top, left) = ((tile_height - height) / 2, (tile_width - width) / 2);
    tile.slice_mut(s![top..top + height, left..left + width, ..]).assign(picture);
}

/// Writes a row's number in the bottom left corner of a tile, as far as it fits.
fn paint_number(mut tile: ArrayViewMut3<u8>, number: usize) {
    let digits = number.to_string().into_bytes();
    let (height, width, _) = tile.dim();
    let dot_size = (height / 36).max(1);
    // The label has a margin of one dot around each digit.
    let top = height.saturating_sub(7 * dot_size);
    let right = width.min((4 * digits.len() + 1) * dot_size);
    for ((y, x, _), sample) in tile.slice_mut(s![top.., ..right, ..]).indexed_iter_mut() {
        *sample = if is_lit(&digits, y / dot_size, x / dot_size) { u8::MAX } else { BACKGROUND };
    }
}

/// Whether a dot of the label for these ASCII digits belongs to one of them.
fn is_lit(digits: &[u8], line: usize, column: usize) -> bool {
    let column_in_digit = column % 4;
    if column_in_digit == 0 || !(1..=5).contains(&line) {
        return false;
    }
    let dots = DIGITS[usize::from(digits[column / 4] - b'0')];
    let bit = 3 * (5 - line) + (3 - column_in_digit);
    (dots >> bit) & 1 == 1
}

/// The tile of a cell that could not be shown.
fn cross(height: usize, width: usize) -> Array3<u8> {
    Array3::from_shape_fn((height, width, 3), |(y, x, channel)| {
        let (down, across) = (y.abs_diff(height / 2), x.abs_diff(width / 2));
        let is_stroke = down.abs_diff(across) < 2 && down < height / 4;
        if is_stroke { ERROR_CROSS[channel] } else { ERROR_BACKGROUND[channel] }
    })
}
