//! Image files to pixels.
//!
//! The size that a header declares is checked against the limits before anything is decoded, and
//! the EXIF orientation is applied afterwards.

use std::io::{BufReader, Cursor};

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader};
use ndarray::{Array3, Ix3};

use super::mode::{Mode, with_grey_palette};
use crate::base::{Cancel, Error, ErrorKind, Limit, Limits, Result, check_thread};
use crate::blob::Blob;
use crate::format::pixels::Pixels;
use crate::format::stoppable::Stoppable;

/// The application extension with which a GIF asks to be looped.
const GIF_LOOP_EXTENSION: &[u8] = b"NETSCAPE2.0";

/// Whether a file that starts so is an image that [`decode`] reads, and not an animated GIF.
pub(crate) fn is_still_image(head: &[u8]) -> bool {
    match image::guess_format(head) {
        Ok(ImageFormat::Gif) => {
            !head.windows(GIF_LOOP_EXTENSION.len()).any(|part| part == GIF_LOOP_EXTENSION)
        }
        Ok(format) => format.reading_enabled(),
        Err(_) => false,
    }
}

/// Upright pixels, in the file's own channels or in one of Pillow's modes.
pub(crate) fn decode(file: &Blob, mode: Option<&str>, limits: &Limits) -> Result<Pixels<Ix3>> {
    read_pixels(file, mode, limits).map_err(|error| file.locate_error(error))
}

fn read_pixels(file: &Blob, mode: Option<&str>, limits: &Limits) -> Result<Pixels<Ix3>> {
    let Some(mode) = mode else {
        return to_pixels(read_upright(&file.read_all()?, limits)?);
    };
    let mode = Mode::parse(mode)?;
    let mut bytes = file.read_all()?;
    if mode == Mode::Palette {
        bytes = with_grey_palette(&bytes)?;
    }
    let image = mode.convert(read_upright(&bytes, limits)?);
    match to_pixels(image)? {
        // Pillow widens the type and keeps the values.
        Pixels::U8(narrow) if mode == Mode::Grey16 => Ok(Pixels::U16(narrow.mapv(u16::from))),
        pixels => Ok(pixels),
    }
}

/// Upright 8-bit RGB that is shrunk to fit `side` rows and twice as many columns, and a caption
/// with the full size and the depth.
pub(crate) fn thumbnail(file: &Blob, side: u32, limits: &Limits) -> Result<(Array3<u8>, String)> {
    read_thumbnail(file, side, limits).map_err(|error| file.locate_error(error))
}

/// RGB pixels at another size.
pub(crate) fn stretched(pixels: &Array3<u8>, width: u32, height: u32) -> Result<Array3<u8>> {
    let (rows, columns, _) = pixels.dim();
    let image =
        image::RgbImage::from_raw(columns as u32, rows as u32, pixels.iter().copied().collect());
    let image = image.ok_or_else(|| Error::invalid("the pixels are not RGB"))?;
    let image = image::imageops::resize(&image, width, height, image::imageops::Triangle);
    Array3::from_shape_vec((height as usize, width as usize, 3), image.into_raw())
        .map_err(Error::invalid)
}

fn read_thumbnail(file: &Blob, side: u32, limits: &Limits) -> Result<(Array3<u8>, String)> {
    let image = read_upright(&file.read_all()?, limits)?;
    let color = image.color();
    let bits = color.bits_per_pixel() / u16::from(color.channel_count());
    let mut small = image.thumbnail(side * 2, side).into_rgb16();
    // Depth maps use a small part of their range, and would show as black.
    if bits > 8 && !color.has_color() {
        stretch_to_full_range(&mut small);
    }
    let shape = (small.height() as usize, small.width() as usize, 3);
    let samples = small.iter().map(|sample| (sample >> 8) as u8).collect();
    let pixels = Array3::from_shape_vec(shape, samples).map_err(Error::corrupt)?;

    let kind = if color.has_color() { "colour" } else { "grey" };
    Ok((pixels, format!("{}×{}, {bits}-bit {kind}", image.width(), image.height())))
}

fn stretch_to_full_range(samples: &mut [u16]) {
    let peak = samples.iter().copied().max().unwrap_or(0);
    if peak == 0 {
        return;
    }
    for sample in samples {
        *sample = (u32::from(*sample) * u32::from(u16::MAX) / u32::from(peak)) as u16;
    }
}

fn read_upright(bytes: &[u8], limits: &Limits) -> Result<DynamicImage> {
    let format = match image::guess_format(bytes) {
        Ok(format) if format.reading_enabled() => format,
        _ => return Err(not_an_image(bytes)),
    };
    if format == ImageFormat::Jpeg && !jpeg_is_whole(bytes) {
        return Err(Error::corrupt("the JPEG file is cut short"));
    }
    let cancel = Cancel::new();
    let stream = BufReader::new(Stoppable::new(Cursor::new(bytes), &cancel));
    let mut reader = ImageReader::with_format(stream, format);
    let mut decoder_limits = image::Limits::no_limits();
    decoder_limits.max_alloc = Some(limits.get(Limit::InflatedBytes));
    reader.limits(decoder_limits);

    let mut decoder = reader.into_decoder().map_err(from_image_error)?;
    let (width, height) = decoder.dimensions();
    let pixel_count = u64::from(width) * u64::from(height);
    limits.check(Limit::FramePixels, pixel_count, "the image's pixel count")?;
    limits.check(Limit::InflatedBytes, decoder.total_bytes(), "the image's size")?;

    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut image = DynamicImage::from_decoder(decoder).map_err(from_image_error)?;
    // A lenient decoder may have taken a stopped stream for the end of the file.
    check_thread()?;
    image.apply_orientation(orientation);
    Ok(image)
}

/// Says what a file of no known image format is instead.
fn not_an_image(bytes: &[u8]) -> Error {
    if bytes.is_empty() {
        Error::corrupt("the file is empty")
    } else if let Some(pointer) = Error::if_lfs_pointer(bytes) {
        pointer
    } else {
        Error::corrupt("the file is not a PNG, JPEG, WebP, GIF, TIFF or BMP image")
    }
}

/// Whether a JPEG has its end marker. The decoder fills what a cut file lacks with grey.
///
/// The markers are those of ITU-T T.81, table B.1. Segments are skipped by their lengths, since a
/// thumbnail in one has an end marker too.
fn jpeg_is_whole(bytes: &[u8]) -> bool {
    const MARKER_PREFIX: u8 = 0xff;
    const SOF0: u8 = 0xc0;
    const SOF15: u8 = 0xcf;
    const EOI: u8 = 0xd9;
    const SOS: u8 = 0xda;
    const COM: u8 = 0xfe;

    // The file starts with SOI.
    let mut offset = 2;
    while let Some(&[prefix, marker]) = bytes.get(offset..offset + 2) {
        if prefix == MARKER_PREFIX && marker == EOI {
            return true;
        }
        let starts_segment = prefix == MARKER_PREFIX && matches!(marker, SOF0..=SOF15 | SOS..=COM);
        if starts_segment && let Some(&[high, low]) = bytes.get(offset + 2..offset + 4) {
            // A segment's length counts itself, but not its marker.
            offset += 2 + usize::from(u16::from_be_bytes([high, low]));
        } else {
            offset += 1;
        }
    }
    false
}

fn from_image_error(error: ImageError) -> Error {
    // To a decoder, a stopped stream looks like damage.
    if let Err(interrupt) = check_thread() {
        return interrupt;
    }
    let kind = match error {
        ImageError::Unsupported(_) => ErrorKind::Unsupported,
        ImageError::Limits(_) => ErrorKind::Limit,
        _ => ErrorKind::Corrupt,
    };
    Error::new(kind, format!("cannot decode the image: {}", error.to_string().trim_end()))
}

fn to_pixels(image: DynamicImage) -> Result<Pixels<Ix3>> {
    let channels = usize::from(image.color().channel_count());
    let shape = (image.height() as usize, image.width() as usize, channels);
    let sample_size = usize::from(image.color().bytes_per_pixel()) / channels;
    let pixels = match sample_size {
        1 => Array3::from_shape_vec(shape, image.into_bytes()).map(Pixels::U8),
        2 => Array3::from_shape_vec(shape, bytemuck::pod_collect_to_vec(image.as_bytes()))
            .map(Pixels::U16),
        _ => return Err(Error::unsupported("the image has float samples; store it as an Array")),
    };
    pixels.map_err(Error::corrupt)
}
