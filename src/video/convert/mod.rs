//! From a decoded picture to a finished frame, in one pass.
//!
//! `spec` says what the frame shows and where it goes. `resize` crops and scales each plane as it is
//! stored, by the weights of `taps`, so that the later steps touch only the output's pixels. It works
//! on a few rows at a time, and `frame` finishes those while they are in the cache: it flips and pads
//! them, `rows` turns them into RGB or grey by the arithmetic of `color`, and `normalize` makes floats.
//! `geometry` has the crops and the quarter turns. `avx2` has faster forms of the kernels, which give
//! the same bits as the portable ones.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod color;
mod frame;
mod geometry;
mod normalize;
mod resize;
mod resize_wide;
mod rows;
mod spec;
mod taps;
#[cfg(test)]
mod tests;

pub(super) use color::ColorTransform;
pub(super) use geometry::Orientation;
pub(crate) use geometry::{Crop, ScaledPicture};
pub(super) use rows::round;
pub(super) use spec::Slot;
pub(crate) use spec::{Normalize, OutputSpec};

use crate::base::Result;
use crate::media::{ColorModel, PicturePlanes, Plane, Planes, Sample};
use frame::{FrameScratch, FrameWriter};
use resize::Resizer;
use resize_wide::WideResizer;
use rows::Coloring;
use taps::ResizeAxis;

/// The rows that are resized and finished together.
const STRIP: usize = 16;

/// Scratch memory for conversion, and the weights of the latest resizes.
#[derive(Default)]
pub(super) struct Converter {
    resizer: Resizer,
    wide_resizer: WideResizer,
    scratch: FrameScratch,
}

impl Converter {
    pub(super) fn convert(
        &mut self,
        picture: &PicturePlanes,
        orientation: Orientation,
        slot: &mut Slot,
    ) -> Result<()> {
        let spec = slot.spec;
        let mut turn = Orientation { flip_x: orientation.flip_x ^ spec.flip, ..orientation };
        match picture {
            PicturePlanes::Narrow(source) => {
                let Steps { planes, axes, coloring } = Steps::new(source, orientation, spec);
                let Some(mut axes) = axes else {
                    FrameWriter::new(slot, turn, coloring, &mut self.scratch).write(planes);
                    return Ok(());
                };
                if turn.flip_x && !turn.transpose {
                    // Reversed taps mirror the rows at no cost.
                    turn.flip_x = false;
                    axes.iter_mut().for_each(|[across, _]| across.is_reversed = true);
                }
                // A shown row of a transposed picture draws on all the stored ones.
                let strip = if turn.transpose { axes[0][1].target } else { STRIP };
                let mut writer = FrameWriter::new(slot, turn, coloring, &mut self.scratch);
                self.resizer.resize(planes, &axes, strip, |resized| writer.write(resized));
            }
            PicturePlanes::Wide(source) => {
                let Steps { planes, axes, coloring } = Steps::new(source, orientation, spec);
                let mut writer = FrameWriter::new(slot, turn, coloring, &mut self.scratch);
                match axes {
                    Some(axes) => writer.write(&self.wide_resizer.resize(planes, &axes)?),
                    None => writer.write(planes),
                }
            }
        }
        Ok(())
    }
}

/// What it takes to make one frame of a picture.
struct Steps<'a, T> {
    /// The planes that the format needs.
    planes: &'a [Plane<'a, T>],
    /// How each of them is resized across and down, unless they are used as they are.
    axes: Option<Vec<[ResizeAxis; 2]>>,
    coloring: Coloring,
}

impl<'a, T: Sample> Steps<'a, T> {
    fn new(source: &'a Planes<T>, orientation: Orientation, spec: &OutputSpec) -> Self {
        // Grey needs only the luma of YUV.
        let needs_all = spec.format.channels() > 1 || source.model == ColorModel::Rgb;
        let planes = if needs_all { &source.planes[..] } else { &source.planes[..1] };
        let size = orientation.apply(spec.inner.unwrap_or(spec.size));
        let crop = orientation.undo(spec.crop);
        // The first plane is never subsampled, so it has the picture's size.
        let Plane { width, height, .. } = planes[0];
        let is_resized =
            crop != Crop::WHOLE || (width, height) != (size.width as usize, size.height as usize);
        let axes_of = |plane: &Plane<T>| {
            [
                ResizeAxis::new([crop.left, crop.width], width, plane.shift.0, size.width, spec),
                ResizeAxis::new([crop.top, crop.height], height, plane.shift.1, size.height, spec),
            ]
        };
        let axes = if is_resized { Some(planes.iter().map(axes_of).collect()) } else { None };
        Self { planes, axes, coloring: Coloring::new(source, spec.format, is_resized) }
    }
}

/// `len` samples of scratch memory, which is `u16` to be aligned for either type. It only grows.
fn samples<T: Sample>(scratch: &mut Vec<u16>, len: usize) -> &mut [T] {
    let needed = (len * size_of::<T>()).div_ceil(2);
    if scratch.len() < needed {
        scratch.resize(needed, 0);
    }
    &mut bytemuck::cast_slice_mut(scratch)[..len]
}

/// Runs `work` with the widest vectors that this processor has.
#[inline(always)]
fn vectorised(work: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    avx2::enabled(work);
    #[cfg(not(target_arch = "x86_64"))]
    work();
}
