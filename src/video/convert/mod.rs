//! From a decoded picture to an output frame.
//!
//! There are three steps, and the [`Converter`] keeps their scratch memory. `resize` crops and scales
//! each plane as it is stored, so that the later steps touch only the output's pixels. `rows` turns
//! the planes into interleaved RGB or grey, by the arithmetic of `color`. `geometry` then turns and
//! flips the frame, or splits its channels, if that is needed. `avx2` has faster kernels for the first
//! two steps on 8-bit pictures.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod color;
mod geometry;
mod resize;
mod rows;

pub(super) use color::ColorTransform;
pub(crate) use geometry::Crop;
pub(super) use geometry::Orientation;
pub(super) use rows::round;

use super::PixelFormat;
use crate::base::Result;
use crate::media::{ColorModel, PicturePlanes, Planes, Sample, Size};
use color::FixedPointTransform;
use resize::{Resizable, Resizer};

/// What an output frame shows of the picture, and how it is laid out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OutputSpec {
    pub(crate) size: Size,
    /// The part of the picture, as a player shows it, that is stretched to `size`.
    pub(crate) crop: Crop,
    pub(crate) format: PixelFormat,
    /// Whether a frame is (channels, height, width), and not (height, width, channels).
    pub(crate) channels_first: bool,
}

impl OutputSpec {
    /// The whole picture, with interleaved channels.
    pub(crate) fn whole(size: Size, format: PixelFormat) -> Self {
        Self { size, crop: Crop::WHOLE, format, channels_first: false }
    }

    pub(crate) fn frame_bytes(&self) -> u64 {
        self.size
            .pixels()
            .saturating_mul((self.format.channels() * self.format.sample_bytes()) as u64)
    }
}

/// Scratch memory for conversion.
#[derive(Default)]
pub(super) struct Converter {
    resizer: Resizer,
    /// The converted frame before it is rearranged. It is `u16` to be aligned for either sample type.
    interleaved: Vec<u16>,
}

impl Converter {
    /// `out` holds one frame, and is aligned for its samples.
    pub(super) fn convert(
        &mut self,
        picture: PicturePlanes,
        orientation: Orientation,
        spec: &OutputSpec,
        out: &mut [u8],
    ) -> Result<()> {
        let Self { resizer, interleaved } = self;
        let size = orientation.apply(spec.size);
        let crop = orientation.undo(spec.crop);
        let splits_channels = spec.channels_first && spec.format.channels() > 1;
        if orientation == Orientation::default() && !splits_channels {
            interleaved.clear();
            return interleave(picture, resizer, crop, size, spec.format, out);
        }
        interleaved.resize(out.len().div_ceil(2), 0);
        let scratch = &mut bytemuck::cast_slice_mut(interleaved)[..out.len()];
        interleave(picture, resizer, crop, size, spec.format, scratch)?;
        if spec.format.sample_bytes() == 1 {
            rearrange::<u8>(interleaved, orientation, spec, out);
        } else {
            rearrange::<u16>(interleaved, orientation, spec, out);
        }
        Ok(())
    }
}

/// Writes a picture as interleaved pixels. `crop` and `size` are in its stored orientation.
fn interleave(
    picture: PicturePlanes,
    resizer: &mut Resizer,
    crop: Crop,
    size: Size,
    format: PixelFormat,
    out: &mut [u8],
) -> Result<()> {
    match picture {
        PicturePlanes::Narrow(planes) => {
            let planes = fit(planes, resizer, crop, size, format)?;
            if format == PixelFormat::Rgb24
                && let Some(transform) = FixedPointTransform::new(&planes)
            {
                rows::convert_fixed(&planes, &transform, out);
            } else {
                rows::convert_float(&planes, format, out);
            }
        }
        PicturePlanes::Wide(planes) => {
            let planes = fit(planes, resizer, crop, size, format)?;
            rows::convert_float(&planes, format, out);
        }
    }
    Ok(())
}

/// The planes that the format needs, at the given size.
fn fit<'a, T: Resizable>(
    mut planes: Planes<'a, T>,
    resizer: &'a mut Resizer,
    crop: Crop,
    size: Size,
    format: PixelFormat,
) -> Result<Planes<'a, T>> {
    // Grey needs only the luma of YUV.
    if format.channels() == 1 && planes.model != ColorModel::Rgb {
        planes.planes.truncate(1);
    }
    let first = &planes.planes[0];
    if crop == Crop::WHOLE
        && (first.width, first.height) == (size.width as usize, size.height as usize)
    {
        return Ok(planes);
    }
    resizer.resize(&planes, crop, size)
}

fn rearrange<T: Sample>(
    interleaved: &[u16],
    orientation: Orientation,
    spec: &OutputSpec,
    out: &mut [u8],
) {
    let out: &mut [T] = bytemuck::cast_slice_mut(out);
    orientation.rearrange(&bytemuck::cast_slice(interleaved)[..out.len()], spec, out);
}
