//! Pillow's image modes, with Pillow's own arithmetic.
//!
//! Most modes are conversions of the decoded image. `P` asks for a palette's indices, which the
//! decoder never gives, so the file's palette is first replaced with one that maps each index to
//! itself.

use bytes::Bytes;
use image::{DynamicImage, GrayAlphaImage, GrayImage, LumaA};

use crate::base::{Error, Result};

const PNG_SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";
/// Where the colour type of `IHDR` lies in a file, which always has that chunk first.
const PNG_COLOUR_TYPE_OFFSET: usize = 25;
const PNG_INDEXED_COLOUR: u8 = 3;

/// The channels and depth that an image is decoded to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Grey,
    GreyAlpha,
    Rgb,
    Rgba,
    Grey16,
    Palette,
}

const PILLOW_NAMES: [(&str, Mode); 6] = [
    ("L", Mode::Grey),
    ("LA", Mode::GreyAlpha),
    ("RGB", Mode::Rgb),
    ("RGBA", Mode::Rgba),
    ("I;16", Mode::Grey16),
    ("P", Mode::Palette),
];

impl Mode {
    pub(super) fn parse(name: &str) -> Result<Self> {
        if let Some((_, mode)) = PILLOW_NAMES.iter().find(|(known, _)| *known == name) {
            return Ok(*mode);
        }
        let known = PILLOW_NAMES.map(|(known, _)| known);
        Err(Error::unsupported(format!("the mode {name:?} is not one of {known:?}")))
    }

    /// The image with this mode's channels. [`Mode::Grey16`] may still need widening.
    ///
    /// For [`Mode::Palette`], the image must come from a file [`with_grey_palette`].
    pub(super) fn convert(self, image: DynamicImage) -> DynamicImage {
        match self {
            Self::Grey16 if matches!(image, DynamicImage::ImageLuma16(_)) => image,
            Self::Grey | Self::Grey16 | Self::Palette => to_grey(image).into(),
            Self::GreyAlpha => to_grey_alpha(image).into(),
            Self::Rgb => image.into_rgb8().into(),
            Self::Rgba => image.into_rgba8().into(),
        }
    }
}

/// Grey by Pillow's weights, those of ITU-R BT.601 in 16 bits. The `image` crate's differ.
fn to_grey_alpha(image: DynamicImage) -> GrayAlphaImage {
    let colour = image.into_rgba8();
    GrayAlphaImage::from_fn(colour.width(), colour.height(), |x, y| {
        let [r, g, b, alpha] = colour[(x, y)].0;
        let sum = 19595 * u32::from(r) + 38470 * u32::from(g) + 7471 * u32::from(b);
        LumaA([((sum + 0x8000) >> 16) as u8, alpha])
    })
}

fn to_grey(image: DynamicImage) -> GrayImage {
    DynamicImage::from(to_grey_alpha(image)).into_luma8()
}

/// The same PNG with colour `i` of its palette set to grey `i`, so that it decodes to indices.
///
/// A chunk is its length, its type, its data, and a CRC of type and data (PNG, section 5.3).
pub(super) fn with_grey_palette(png: &[u8]) -> Result<Bytes> {
    let no_palette = || Error::unsupported("the mode \"P\" needs a PNG with a palette");
    if !png.starts_with(PNG_SIGNATURE)
        || png.get(PNG_COLOUR_TYPE_OFFSET) != Some(&PNG_INDEXED_COLOUR)
    {
        return Err(no_palette());
    }
    let mut chunk_start = PNG_SIGNATURE.len();
    while let Some(&[a, b, c, d, ref chunk_type @ ..]) = png.get(chunk_start..chunk_start + 8) {
        let length = u32::from_be_bytes([a, b, c, d]) as usize;
        let type_start = chunk_start + 4;
        let data_start = type_start + 4;
        let crc_start = data_start + length;
        let chunk_end = crc_start + 4;
        if chunk_type == b"PLTE" && chunk_end <= png.len() {
            let mut png = png.to_vec();
            for (index, entry) in png[data_start..crc_start].chunks_mut(3).enumerate() {
                entry.fill(index as u8);
            }
            let crc = crc32fast::hash(&png[type_start..crc_start]);
            png[crc_start..chunk_end].copy_from_slice(&crc.to_be_bytes());
            return Ok(png.into());
        }
        chunk_start = chunk_end;
    }
    Err(no_palette())
}
