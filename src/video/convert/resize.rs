//! Resizing planes with a triangle filter that widens as the picture shrinks.
//!
//! Each plane is cropped and scaled on its own to the full output size, so chroma is upsampled in the
//! same step. An 8-bit plane goes to our AVX2 kernel where that applies, and any other to
//! `fast_image_resize`.

use fast_image_resize::images::{TypedCroppedImage, TypedImage, TypedImageRef};
use fast_image_resize::pixels::{U8, U16};
use fast_image_resize::{FilterType, PixelTrait, ResizeAlg, ResizeOptions};

use super::Crop;
use crate::base::{Error, Result};
use crate::media::{Plane, Planes, Sample, Size};

/// One direction of a resize: the part of `source` samples that becomes `target` samples.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct ResizeAxis {
    pub(super) source: usize,
    /// Where the part begins, in source samples. Like its length, it need not be whole.
    pub(super) start: f64,
    pub(super) length: f64,
    pub(super) target: usize,
}

impl ResizeAxis {
    /// `start` and `length` are fractions of `pixels`, of which a sample covers `1 << shift`.
    fn new(start: f64, length: f64, pixels: usize, shift: u32, target: u32) -> Self {
        // A grid takes out the noise of the fractions, so that whole pixels stay whole.
        const GRID: f64 = 65536.0;
        let in_samples = |fraction: f64| {
            (fraction.clamp(0.0, 1.0) * pixels as f64 * GRID).round() / GRID / f64::from(1 << shift)
        };
        let (start, end) = (in_samples(start), in_samples(start + length));
        Self {
            source: pixels.div_ceil(1 << shift),
            start,
            length: end - start,
            target: target as usize,
        }
    }
}

/// A sample type, with the ways to resize its planes.
pub(super) trait Resizable: Sample {
    /// `fast_image_resize`'s type for one such sample.
    type Pixel: PixelTrait;

    /// Returns whether a kernel for this sample type and ratio has done the work.
    fn resize_with_simd(
        _: &mut Kernels,
        _: &Plane<Self>,
        _: [ResizeAxis; 2],
        _: &mut [Self],
    ) -> bool {
        false
    }
}

impl Resizable for u8 {
    type Pixel = U8;

    #[cfg(target_arch = "x86_64")]
    fn resize_with_simd(
        kernels: &mut Kernels,
        plane: &Plane<u8>,
        axes: [ResizeAxis; 2],
        out: &mut [u8],
    ) -> bool {
        kernels.avx2.resize(plane, axes, out)
    }
}

impl Resizable for u16 {
    type Pixel = U16;
}

/// The two resizers of single planes, with what they keep between calls.
#[derive(Default)]
pub(super) struct Kernels {
    #[cfg(target_arch = "x86_64")]
    avx2: super::avx2::PlaneResizer,
    general: fast_image_resize::Resizer,
    /// Scratch memory for [`whole_rows`].
    compacted: Vec<u16>,
}

impl Kernels {
    fn resize<T: Resizable>(
        &mut self,
        plane: &Plane<T>,
        axes: [ResizeAxis; 2],
        out: &mut [T],
    ) -> Result<(), Box<dyn std::error::Error>> {
        if T::resize_with_simd(self, plane, axes, out) {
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

/// Resizes whole pictures, and owns the resized planes until the next one.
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
            // The first plane is never subsampled, so it has the picture's size.
            let full = &source.planes[0];
            let axes = [
                ResizeAxis::new(crop.left, crop.width, full.width, plane.shift.0, size.width),
                ResizeAxis::new(crop.top, crop.height, full.height, plane.shift.1, size.height),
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

/// A plane's samples and their stride, copied only if they have to be.
///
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
