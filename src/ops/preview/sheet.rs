//! A preview as a contact sheet.

use bytes::Bytes;
use ndarray::{Array3, Array4, s};

use super::item::Item;
use super::{Content, Preview};
use crate::error::{Error, Result};
use crate::format::image::encode_png;
use crate::limits::{Limit, Limits};
use crate::memory::zeroed;
use crate::video::contact_sheet;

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
            (vec![strip], (item.pictures.len() as f64).sqrt().ceil() as usize)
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
            strips.retain(|strip| strip.iter().any(Option::is_some));
            let longest = strips.iter().map(Vec::len).max().unwrap_or(1);
            (strips, if longest == 1 { TILES_ACROSS } else { longest })
        }
    };
    let stride = strips.iter().map(Vec::len).max().unwrap_or(0);
    if stride == 0 {
        return Err(Error::invalid(
            "these rows have no videos or images to draw; try an .html page",
        ));
    }

    let shape = (strips.len() * stride, height, width, 3);
    let pixels = shape.0 as u64 * height as u64 * width as u64;
    Limits::default().check(Limit::FramePixels, pixels, "the contact sheet's pixel count")?;
    let mut grid =
        Array4::from_shape_vec(shape, zeroed(pixels as usize * 3)?).map_err(Error::invalid)?;
    for (first, strip) in (0..).step_by(stride).zip(&strips) {
        for (place, tile) in (first..).zip(strip) {
            let Some(tile) = tile else { continue };
            let (rows, across, _) = tile.dim();
            let (top, left) = ((height - rows) / 2, (width - across) / 2);
            grid.slice_mut(s![place, top..top + rows, left..left + across, ..]).assign(*tile);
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

fn cross(height: usize, width: usize) -> Array3<u8> {
    Array3::from_shape_fn((height, width, 3), |(y, x, channel)| {
        let (down, across) = (y.abs_diff(height / 2), x.abs_diff(width / 2));
        let is_stroke = down.abs_diff(across) < 2 && down < height / 4;
        if is_stroke { ERROR_CROSS[channel] } else { ERROR_GROUND[channel] }
    })
}
