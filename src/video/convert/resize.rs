//! Resizing planes with a triangle filter that widens as the picture shrinks.

use fast_image_resize::images::{TypedCroppedImage, TypedImage, TypedImageRef};
use fast_image_resize::pixels::{U8, U16};
use fast_image_resize::{FilterType, PixelTrait, ResizeAlg, ResizeOptions};

use super::Crop;
use crate::base::{Error, Result};
use crate::media::{Plane, Planes, Sample, Size};

/// One direction of a resize: the part of `source` samples that becomes `target` samples.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Axis {
    pub(super) source: usize,
    pub(super) start: f64,
    pub(super) length: f64,
    pub(super) target: usize,
}

impl Axis {
    /// `part` is a start and a length in fractions of `pixels`, of which a sample covers `1 << shift`.
    fn new(part: (f64, f64), pixels: usize, shift: u32, target: u32) -> Self {
        // A grid takes out the noise of the fractions, so that whole pixels stay whole.
        const GRID: f64 = 65536.0;
        let place = |fraction: f64| {
            (fraction.clamp(0.0, 1.0) * pixels as f64 * GRID).round() / GRID / f64::from(1 << shift)
        };
        let start = place(part.0);
        Self {
            source: pixels.div_ceil(1 << shift),
            start,
            length: place(part.0 + part.1) - start,
            target: target as usize,
        }
    }
}

pub(super) trait Resizable: Sample {
    type Pixel: PixelTrait;

    /// Returns whether a kernel for this sample type and ratio has done the work.
    fn resize_specially(_: &mut Kernels, _: &Plane<Self>, _: [Axis; 2], _: &mut [Self]) -> bool {
        false
    }
}

impl Resizable for u8 {
    type Pixel = U8;

    #[cfg(target_arch = "x86_64")]
    fn resize_specially(
        kernels: &mut Kernels,
        plane: &Plane<u8>,
        axes: [Axis; 2],
        out: &mut [u8],
    ) -> bool {
        kernels.avx2.resize(plane, axes, out)
    }
}

impl Resizable for u16 {
    type Pixel = U16;
}

#[derive(Default)]
pub(super) struct Kernels {
    #[cfg(target_arch = "x86_64")]
    avx2: super::avx2::Resizer,
    general: fast_image_resize::Resizer,
    compacted: Vec<u16>,
}

impl Kernels {
    fn resize<T: Resizable>(
        &mut self,
        plane: &Plane<T>,
        axes: [Axis; 2],
        out: &mut [T],
    ) -> Result<(), Box<dyn std::error::Error>> {
        if T::resize_specially(self, plane, axes, out) {
            return Ok(());
        }
        let [across, down] = axes;
        let options = ResizeOptions::new()
            .resize_alg(ResizeAlg::Convolution(FilterType::Bilinear))
            .crop(across.start, down.start, across.length, down.length);
        let (data, stride) = whole_rows(plane, &mut self.compacted);
        let padded = TypedImageRef::<T::Pixel>::from_buffer(
            stride as u32,
            plane.height as u32,
            bytemuck::cast_slice(data),
        )?;
        let image =
            TypedCroppedImage::from_ref(&padded, 0, 0, plane.width as u32, plane.height as u32)?;
        let mut out = TypedImage::from_buffer(
            across.target as u32,
            down.target as u32,
            bytemuck::cast_slice_mut(out),
        )?;
        Ok(self.general.resize_typed(&image, &mut out, &options)?)
    }
}

#[derive(Default)]
pub(super) struct Resizer {
    kernels: Kernels,
    resized: Vec<u16>,
}

impl Resizer {
    /// Every plane at the full output size.
    pub(super) fn resize<T: Resizable>(
        &mut self,
        source: &Planes<T>,
        crop: Crop,
        size: Size,
    ) -> Result<Planes<'_, T>> {
        let (width, height) = (size.width as usize, size.height as usize);
        self.resized.resize((source.planes.len() * width * height * size_of::<T>()).div_ceil(2), 0);
        let outputs =
            bytemuck::cast_slice_mut::<u16, T>(&mut self.resized).chunks_exact_mut(width * height);
        let mut planes = Vec::with_capacity(source.planes.len());
        for (plane, out) in source.planes.iter().zip(outputs) {
            let axes = [
                Axis::new(
                    (crop.left, crop.width),
                    source.planes[0].width,
                    plane.shift.0,
                    size.width,
                ),
                Axis::new(
                    (crop.top, crop.height),
                    source.planes[0].height,
                    plane.shift.1,
                    size.height,
                ),
            ];
            let resized = self.kernels.resize(plane, axes, out);
            resized.map_err(|error| {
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

/// The general resizer wants the padding after the last row too, which a plane may lack.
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
