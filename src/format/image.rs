//! Still images: PNG, JPEG, WebP, GIF, TIFF and BMP.

use std::io::Cursor;

use bytes::Bytes;
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::metadata::Orientation;
use image::{
    DynamicImage, ExtendedColorType, ImageDecoder, ImageEncoder, ImageError, ImageFormat,
    ImageReader,
};
use ndarray::{Array3, ArrayView3, Ix3};

use super::pixels::Pixels;
use crate::base::{Error, ErrorKind, Limit, Limits, Result};
use crate::blob::Blob;

const PNG_SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";
const MODES: [&str; 6] = ["L", "LA", "RGB", "RGBA", "I;16", "P"];

/// Whether a file that starts so is an image that [`decode`] reads, and not an animated GIF.
pub(crate) fn is_still_image(head: &[u8]) -> bool {
    match image::guess_format(head) {
        Ok(ImageFormat::Gif) => !head.windows(11).any(|part| part == b"NETSCAPE2.0"),
        Ok(format) => format.reading_enabled(),
        Err(_) => false,
    }
}

/// Upright pixels, in the file's own channels or in one of Pillow's modes.
pub(crate) fn decode(file: &Blob, mode: Option<&str>, limits: &Limits) -> Result<Pixels<Ix3>> {
    let run = || {
        if let Some(mode) = mode.filter(|mode| !MODES.contains(mode)) {
            return Err(Error::unsupported(format!("the mode {mode:?} is not one of {MODES:?}")));
        }
        let mut bytes = file.read_all()?;
        if mode == Some("P") {
            bytes = with_grey_palette(&bytes)?;
        }
        let image = read(&bytes, limits)?;
        to_pixels(match mode {
            Some("L" | "P") => grey(image, false),
            Some("LA") => grey(image, true),
            Some("RGB") => image.into_rgb8().into(),
            Some("RGBA") => image.into_rgba8().into(),
            Some(_) if matches!(image, DynamicImage::ImageLuma16(_)) => image,
            // Pillow widens the type and keeps the values.
            Some(_) => return to_pixels(grey(image, false)).map(widen),
            None => image,
        })
    };
    run().map_err(|error| file.locate_error(error))
}

/// Upright 8-bit RGB, shrunk to fit a box, with the full size and the format's name.
pub(crate) fn thumbnail(file: &Blob, side: u32, limits: &Limits) -> Result<(Array3<u8>, String)> {
    let run = || {
        let image = read(&file.read_all()?, limits)?;
        let (width, height, color) = (image.width(), image.height(), image.color());
        let bits = color.bits_per_pixel() / u16::from(color.channel_count());
        let kind = if color.has_color() { "colour" } else { "grey" };
        let mut small = image.thumbnail(side * 2, side).into_rgb16();
        // Depth maps use a small part of their range, and would show as black.
        let peak = small.iter().copied().max().filter(|_| bits > 8 && !color.has_color());
        if let Some(peak @ 1..) = peak {
            small.iter_mut().for_each(|v| *v = (u32::from(*v) * 0xffff / u32::from(peak)) as u16);
        }
        let shape = (small.height() as usize, small.width() as usize, 3);
        let samples = small.iter().map(|sample| (sample >> 8) as u8).collect();
        let pixels = Array3::from_shape_vec(shape, samples).map_err(Error::corrupt)?;
        Ok((pixels, format!("{width}×{height}, {bits}-bit {kind}")))
    };
    run().map_err(|error| file.locate_error(error))
}

fn read(bytes: &[u8], limits: &Limits) -> Result<DynamicImage> {
    let format = image::guess_format(bytes).ok().filter(ImageFormat::reading_enabled);
    let format = format.ok_or_else(|| match bytes {
        [] => Error::corrupt("the file is empty"),
        _ if let Some(pointer) = Error::if_lfs_pointer(bytes) => pointer,
        _ => Error::corrupt("the file is not a PNG, JPEG, WebP, GIF, TIFF or BMP image"),
    })?;
    if format == ImageFormat::Jpeg && !jpeg_is_whole(bytes) {
        return Err(Error::corrupt("the JPEG file is cut short"));
    }
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    let mut allowance = image::Limits::no_limits();
    allowance.max_alloc = Some(limits.get(Limit::InflatedBytes));
    reader.limits(allowance);
    let mut decoder = reader.into_decoder().map_err(failure)?;
    let (width, height) = decoder.dimensions();
    limits.check(
        Limit::FramePixels,
        u64::from(width) * u64::from(height),
        "the image's pixel count",
    )?;
    limits.check(Limit::InflatedBytes, decoder.total_bytes(), "the image's size")?;
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut image = DynamicImage::from_decoder(decoder).map_err(failure)?;
    image.apply_orientation(orientation);
    Ok(image)
}

/// The decoder fills what a cut JPEG lacks with grey, so look for its end marker first.
fn jpeg_is_whole(bytes: &[u8]) -> bool {
    let mut at = 2;
    // Segments are skipped by their lengths, since a thumbnail in one has an end marker too.
    while let Some(&[first, marker]) = bytes.get(at..at + 2) {
        at += match (first, marker, bytes.get(at + 2..at + 4)) {
            (0xff, 0xd9, _) => return true,
            (0xff, 0xc0..=0xcf | 0xda..=0xfe, Some(&[high, low])) => {
                2 + usize::from(u16::from_be_bytes([high, low]))
            }
            _ => 1,
        };
    }
    false
}

fn failure(error: ImageError) -> Error {
    let kind = match error {
        ImageError::Unsupported(_) => ErrorKind::Unsupported,
        ImageError::Limits(_) => ErrorKind::Limit,
        _ => ErrorKind::Corrupt,
    };
    Error::new(kind, format!("cannot decode the image: {}", error.to_string().trim_end()))
}

/// Grey by Pillow's weights, which differ from those of the image crate.
fn grey(image: DynamicImage, keep_alpha: bool) -> DynamicImage {
    let colour = image.into_rgba8();
    let grey = image::GrayAlphaImage::from_fn(colour.width(), colour.height(), |x, y| {
        let [r, g, b, alpha] = colour[(x, y)].0;
        let sum = 19595 * u32::from(r) + 38470 * u32::from(g) + 7471 * u32::from(b);
        image::LumaA([((sum + 0x8000) >> 16) as u8, alpha])
    });
    let grey = DynamicImage::from(grey);
    if keep_alpha { grey } else { grey.into_luma8().into() }
}

fn widen(pixels: Pixels<Ix3>) -> Pixels<Ix3> {
    match pixels {
        Pixels::U8(narrow) => Pixels::U16(narrow.mapv(u16::from)),
        wide => wide,
    }
}

/// The same PNG with colour `i` of its palette set to grey `i`, so that it decodes to indices.
fn with_grey_palette(png: &[u8]) -> Result<Bytes> {
    let mut at = PNG_SIGNATURE.len();
    while let Some(&[a, b, c, d, ref kind @ ..]) = png.get(at..at + 8) {
        let (len, start) = (u32::from_be_bytes([a, b, c, d]) as usize, at + 8);
        let is_indexed = png.starts_with(PNG_SIGNATURE) && png.get(25) == Some(&3);
        if is_indexed && kind == b"PLTE" && start + len + 4 <= png.len() {
            let mut png = png.to_vec();
            (0..len).for_each(|index| png[start + index] = (index / 3) as u8);
            let checksum = crc32fast::hash(&png[at + 4..start + len]);
            png[start + len..][..4].copy_from_slice(&checksum.to_be_bytes());
            return Ok(png.into());
        }
        at = start + len + 4;
    }
    Err(Error::unsupported("the mode \"P\" needs a PNG with a palette"))
}

fn to_pixels(image: DynamicImage) -> Result<Pixels<Ix3>> {
    let channels = usize::from(image.color().channel_count());
    let shape = (image.height() as usize, image.width() as usize, channels);
    let pixels = match usize::from(image.color().bytes_per_pixel()) / channels {
        1 => Array3::from_shape_vec(shape, image.into_bytes()).map(Pixels::U8),
        2 => Array3::from_shape_vec(shape, bytemuck::pod_collect_to_vec(image.as_bytes()))
            .map(Pixels::U16),
        _ => return Err(Error::unsupported("the image has float samples; store it as an Array")),
    };
    pixels.map_err(Error::corrupt)
}

/// A PNG that holds the pixels exactly.
pub(crate) fn encode_png(pixels: &Pixels<Ix3>) -> Result<Bytes> {
    use ExtendedColorType::{L8, L16, La8, La16, Rgb8, Rgb16, Rgba8, Rgba16};
    let mut file = Vec::new();
    let encoder = PngEncoder::new(&mut file);
    match pixels {
        Pixels::U8(pixels) => write(encoder, pixels.view(), [L8, La8, Rgb8, Rgba8])?,
        Pixels::U16(pixels) => write(encoder, pixels.view(), [L16, La16, Rgb16, Rgba16])?,
    }
    Ok(file.into())
}

/// A JPEG of RGB pixels, good enough to look at.
pub(crate) fn encode_jpeg(pixels: ArrayView3<u8>) -> Result<Bytes> {
    use ExtendedColorType::{L8, La8, Rgb8, Rgba8};
    let mut file = Vec::new();
    write(JpegEncoder::new_with_quality(&mut file, 85), pixels, [L8, La8, Rgb8, Rgba8])?;
    Ok(file.into())
}

fn write<T: bytemuck::Pod>(
    encoder: impl ImageEncoder,
    pixels: ArrayView3<T>,
    by_channels: [ExtendedColorType; 4],
) -> Result<()> {
    let (height, width, channels) = pixels.dim();
    let (Ok(width @ 1..), Ok(height @ 1..), 1..=4) =
        (u32::try_from(width), u32::try_from(height), channels)
    else {
        let shape = pixels.shape();
        let why =
            format!("an image is (height, width, 1 to 4 channels) and not empty, not {shape:?}");
        return Err(Error::invalid(why));
    };
    let pixels = pixels.as_standard_layout();
    let samples = bytemuck::cast_slice(pixels.as_slice().unwrap_or_default());
    encoder.write_image(samples, width, height, by_channels[channels - 1]).map_err(Error::invalid)
}
