//! Resizing planes of more than 8 bits, which `fast_image_resize` does with the same filters.

use fast_image_resize::images::{TypedCroppedImage, TypedImage, TypedImageRef};
use fast_image_resize::pixels::U16;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions};

use super::samples;
use super::taps::ResizeAxis;
use crate::base::{Error, Result};
use crate::media::Plane;
use crate::video::Interpolation;

/// Resizes whole pictures, and owns the resized planes until the next one.
#[derive(Default)]
pub(super) struct WideResizer {
    resizer: fast_image_resize::Resizer,
    /// Scratch memory for [`whole_rows`].
    compacted: Vec<u8>,
    resized: Vec<u8>,
}

impl WideResizer {
    /// Every plane at the full output size.
    pub(super) fn resize(
        &mut self,
        planes: &[Plane<u16>],
        axes: &[[ResizeAxis; 2]],
    ) -> Result<Vec<Plane<'_, u16>>> {
        let (width, height) = (axes[0][0].target, axes[0][1].target);
        let outputs = samples(&mut self.resized, planes.len() * width * height);
        let mut resized = Vec::with_capacity(planes.len());
        for ((plane, axes), data) in planes.iter().zip(axes).zip(outputs.chunks_mut(width * height))
        {
            resize_plane(&mut self.resizer, plane, axes, &mut self.compacted, data).map_err(
                |error| {
                    Error::invalid(format!("cannot resize a frame to {width}x{height}: {error}"))
                },
            )?;
            let depth = plane.depth;
            resized.push(Plane { data, stride: width, width, height, shift: (0, 0), depth });
        }
        Ok(resized)
    }
}

fn resize_plane(
    resizer: &mut fast_image_resize::Resizer,
    plane: &Plane<u16>,
    [across, down]: &[ResizeAxis; 2],
    scratch: &mut Vec<u8>,
    out: &mut [u16],
) -> Result<(), Box<dyn std::error::Error>> {
    let filter = match across.interpolation {
        Interpolation::Bilinear => FilterType::Bilinear,
        Interpolation::Bicubic => FilterType::CatmullRom,
    };
    let (left, top) = (across.source.start as u32, down.source.start as u32);
    let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(filter)).crop(
        across.start - f64::from(left),
        down.start - f64::from(top),
        across.length,
        down.length,
    );
    let (data, stride) = whole_rows(plane, scratch);
    let data = bytemuck::cast_slice(data);
    let padded = TypedImageRef::<U16>::from_buffer(stride as u32, plane.height as u32, data)?;
    let (width, height) = (across.source.len() as u32, down.source.len() as u32);
    let image = TypedCroppedImage::from_ref(&padded, left, top, width, height)?;
    let out = bytemuck::cast_slice_mut(out);
    let mut out = TypedImage::from_buffer(across.target as u32, down.target as u32, out)?;
    Ok(resizer.resize_typed(&image, &mut out, &options)?)
}

/// A plane's samples and their stride, copied only if they have to be.
///
/// The resizer wants the padding after the last row too, which a plane may lack.
fn whole_rows<'a>(plane: &Plane<'a, u16>, scratch: &'a mut Vec<u8>) -> (&'a [u16], usize) {
    if plane.data.len() >= plane.stride * plane.height {
        return (plane.data, plane.stride);
    }
    let compact = samples(scratch, plane.width * plane.height);
    for (out, row) in compact.chunks_exact_mut(plane.width).zip(plane.data.chunks(plane.stride)) {
        out.copy_from_slice(&row[..plane.width]);
    }
    (compact, plane.width)
}
