//! From a decoded picture to an output frame: resize the planes, then convert colour at the new size.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod color;
mod geometry;
mod resize;
mod rows;

use crate::media::{ColorModel, PicturePlanes, Planes, Sample, Size};
pub(super) use color::Transform;
pub(crate) use geometry::Crop;
pub(super) use geometry::Orientation;
pub(super) use rows::round;

use super::PixelFormat;
use crate::base::Result;
use resize::{Resizable, Resizer};

/// What an output frame shows of the picture, and how it is laid out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OutputSpec {
    pub(crate) size: Size,
    pub(crate) crop: Crop,
    pub(crate) format: PixelFormat,
    pub(crate) channels_first: bool,
}

impl OutputSpec {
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

    unturned: Vec<u16>,
}

impl Converter {
    /// `out` holds one frame, and is aligned for its samples.
    pub(super) fn convert(
        &mut self,
        pixels: PicturePlanes,
        turn: Orientation,
        view: &OutputSpec,
        out: &mut [u8],
    ) -> Result<()> {
        let Self { resizer, unturned } = self;
        let (size, crop) = (turn.apply(view.size), turn.undo(view.crop));
        let rearranges =
            turn != Orientation::default() || (view.channels_first && view.format.channels() > 1);
        unturned.resize(if rearranges { out.len().div_ceil(2) } else { 0 }, 0);
        let target = if rearranges {
            &mut bytemuck::cast_slice_mut(unturned)[..out.len()]
        } else {
            &mut *out
        };
        match pixels {
            PicturePlanes::Narrow(planes) => {
                let planes = fit(planes, resizer, crop, size, view.format)?;
                match color::Fixed::new(&planes).filter(|_| view.format == PixelFormat::Rgb24) {
                    Some(fixed) => rows::fixed(&planes, &fixed, target),
                    None => rows::float(&planes, view.format, target),
                }
            }
            PicturePlanes::Wide(planes) => {
                rows::float(&fit(planes, resizer, crop, size, view.format)?, view.format, target)
            }
        }
        match (rearranges, view.format.sample_bytes()) {
            (false, _) => {}
            (true, 1) => rearrange::<u8>(unturned, turn, view, out),
            (true, _) => rearrange::<u16>(unturned, turn, view, out),
        }
        Ok(())
    }
}

/// The planes that the format needs, at the given size.
fn fit<'a, T: Resizable>(
    mut planes: Planes<'a, T>,
    resizer: &'a mut Resizer,
    crop: Crop,
    size: Size,
    format: PixelFormat,
) -> Result<Planes<'a, T>> {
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

fn rearrange<T: Sample>(unturned: &[u16], turn: Orientation, view: &OutputSpec, out: &mut [u8]) {
    let out: &mut [T] = bytemuck::cast_slice_mut(out);
    turn.rearrange(&bytemuck::cast_slice(unturned)[..out.len()], view, out);
}
