//! Resizing planes with a triangle filter that widens as the picture shrinks.

use fast_image_resize::images::{TypedCroppedImage, TypedImage, TypedImageRef};
use fast_image_resize::pixels::{U8, U16};
use fast_image_resize::{FilterType, PixelTrait, ResizeAlg, ResizeOptions};

use super::{Crop, Plane, Planes};
use crate::error::{Error, Result};
use crate::video::{Sample, Size};

pub(super) trait Resizable: Sample {
    type Pixel: PixelTrait;
}

impl Resizable for u8 {
    type Pixel = U8;
}

impl Resizable for u16 {
    type Pixel = U16;
}

#[derive(Default)]
pub(super) struct Resizer {
    inner: fast_image_resize::Resizer,
    resized: Vec<u16>,
    compacted: Vec<u16>,
}

impl Resizer {
    /// Every plane at the full output size.
    pub(super) fn resize<T: Resizable>(
        &mut self,
        source: &Planes<T>,
        crop: Crop,
        size: Size,
    ) -> Result<Planes<'_, T>> {
        let Self { inner, resized, compacted } = self;
        let (width, height) = (size.width as usize, size.height as usize);
        let picture = (source.planes[0].width as f64, source.planes[0].height as f64);
        resized.resize((source.planes.len() * width * height * size_of::<T>()).div_ceil(2), 0);
        let outputs = bytemuck::cast_slice_mut::<u16, T>(resized).chunks_exact_mut(width * height);
        let mut resize = |plane: &Plane<T>,
                          out: &mut [T]|
         -> Result<(), Box<dyn std::error::Error>> {
            let (left, across) = span(crop.left, crop.width, picture.0, plane.shift.0);
            let (top, down) = span(crop.top, crop.height, picture.1, plane.shift.1);
            let options = ResizeOptions::new()
                .resize_alg(ResizeAlg::Convolution(FilterType::Bilinear))
                .crop(left, top, across, down);
            let (data, stride) = whole_rows(plane, compacted);
            let padded = TypedImageRef::<T::Pixel>::from_buffer(
                stride as u32,
                plane.height as u32,
                bytemuck::cast_slice(data),
            )?;
            let image = TypedCroppedImage::from_ref(
                &padded,
                0,
                0,
                plane.width as u32,
                plane.height as u32,
            )?;
            let mut out =
                TypedImage::from_buffer(size.width, size.height, bytemuck::cast_slice_mut(out))?;
            Ok(inner.resize_typed(&image, &mut out, &options)?)
        };
        let mut planes = Vec::with_capacity(source.planes.len());
        for (plane, out) in source.planes.iter().zip(outputs) {
            resize(plane, out).map_err(|error| {
                Error::invalid(format!("cannot resize a frame to {size}: {error}"))
            })?;
            planes.push(Plane {
                data: out,
                stride: width,
                width,
                height,
                shift: (0, 0),
                depth: plane.depth,
            });
        }
        Ok(Planes { model: source.model, planes })
    }
}

/// A crop's start and length in a plane's samples, free of the noise of fractions.
fn span(start: f64, length: f64, pixels: f64, shift: u32) -> (f64, f64) {
    const GRID: f64 = 65536.0;
    let place = |fraction: f64| {
        (fraction.clamp(0.0, 1.0) * pixels * GRID).round() / GRID / f64::from(1 << shift)
    };
    (place(start), place(start + length) - place(start))
}

/// The resizer wants the padding after the last row too, which a plane may lack.
fn whole_rows<'a, T: Sample>(plane: &Plane<'a, T>, scratch: &'a mut Vec<u16>) -> (&'a [T], usize) {
    if plane.data.len() >= plane.stride * plane.height {
        return (plane.data, plane.stride);
    }
    scratch.resize((plane.width * plane.height * size_of::<T>()).div_ceil(2), 0);
    let compact = bytemuck::cast_slice_mut(scratch);
    for (out, row) in compact.chunks_exact_mut(plane.width).zip(plane.data.chunks(plane.stride)) {
        out.copy_from_slice(&row[..plane.width]);
    }
    (compact, plane.width)
}
