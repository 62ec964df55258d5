//! Pixels to PNG and JPEG files. The number of channels chooses the colour type.

use bytes::Bytes;
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageEncoder};
use ndarray::{ArrayView3, Ix3};

use crate::base::{Error, Result, check_thread};
use crate::format::pixels::Pixels;

const JPEG_QUALITY: u8 = 85;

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
    write(JpegEncoder::new_with_quality(&mut file, JPEG_QUALITY), pixels, [L8, La8, Rgb8, Rgba8])?;
    Ok(file.into())
}

/// Encodes the pixels. `by_channels` has the colour types for one to four channels.
fn write<T: bytemuck::Pod>(
    encoder: impl ImageEncoder,
    pixels: ArrayView3<T>,
    by_channels: [ExtendedColorType; 4],
) -> Result<()> {
    check_thread()?;
    let (height, width, channels) = pixels.dim();
    // A side that is too long for the encoder is refused as an empty one is.
    let width = u32::try_from(width).unwrap_or(0);
    let height = u32::try_from(height).unwrap_or(0);
    if width == 0 || height == 0 || !(1..=4).contains(&channels) {
        let shape = pixels.shape();
        let why =
            format!("an image is (height, width, 1 to 4 channels) and not empty, not {shape:?}");
        return Err(Error::invalid(why));
    }
    let pixels = pixels.as_standard_layout();
    let samples = bytemuck::cast_slice(pixels.as_slice().unwrap_or_default());
    encoder.write_image(samples, width, height, by_channels[channels - 1]).map_err(Error::invalid)
}
