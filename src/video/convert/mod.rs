//! From a decoded picture to a finished frame, in one pass.
//!
//! `spec` says what the frame shows and where it goes, and `steps` what that takes. `resize` crops and
//! scales each plane as it is stored, by the weights of `taps`, so that later steps touch only the
//! output's pixels. `frame` finishes a few rows at a time, while they are in the cache: it flips and pads
//! them, `rows` turns them into RGB or grey by the arithmetic of `color`, and `normalize` makes floats.
//! `tone` takes the place of `color`'s last step for HDR that is mapped to SDR.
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
mod steps;
mod still;
mod taps;
#[cfg(test)]
mod tests;
mod tone;

pub(super) use color::ColorTransform;
pub(super) use geometry::Orientation;
pub(crate) use geometry::{Crop, ScaledPicture};
pub(super) use rows::round;
pub(super) use spec::Slot;
pub(crate) use spec::{Normalize, OutputSpec};
pub(crate) use still::{Still, convert_stills};

use crate::base::Result;
use crate::media::{PicturePlanes, Plane, Planes, Sample, Size};
use frame::{FrameScratch, FrameWriter};
use resize::{Resizer, STRIP};
use resize_wide::WideResizer;
use rows::Coloring;
use steps::Steps;
use taps::ResizeAxis;

/// Scratch memory for conversion, and the weights of the latest resizes.
#[derive(Default)]
pub(super) struct Converter {
    resizer: Resizer,
    wide_resizer: WideResizer,
    scratch: FrameScratch,
    /// The frame that overlapping crops are cut from.
    joined: Vec<u8>,
}

impl Converter {
    pub(super) fn convert(
        &mut self,
        picture: &PicturePlanes,
        orientation: Orientation,
        slot: &mut Slot,
    ) -> Result<()> {
        let spec = slot.spec;
        let turn = orientation.mirrored_if(spec.flip);
        match picture {
            PicturePlanes::Narrow(source) => {
                let Steps { planes, axes, coloring } = Steps::new(source, orientation, spec);
                match axes {
                    Some(axes) => self.resize_into(planes, axes, turn, coloring, slot),
                    None => FrameWriter::new(slot, turn, coloring, &mut self.scratch).write(planes),
                }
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

    fn resize_into(
        &mut self,
        planes: &[Plane<u8>],
        mut axes: Vec<[ResizeAxis; 2]>,
        mut turn: Orientation,
        coloring: Coloring,
        slot: &mut Slot,
    ) {
        if turn.flip_x && !turn.transpose {
            // Reversed taps mirror the rows at no cost.
            turn.flip_x = false;
            axes.iter_mut().for_each(|[across, _]| across.is_reversed = true);
        }
        // A shown row of a transposed picture draws on all the stored ones.
        let batch = if turn.transpose { usize::MAX } else { STRIP };
        let mut writer = FrameWriter::new(slot, turn, coloring, &mut self.scratch);
        self.resizer.resize(planes, &axes, batch, |resized| writer.write(resized));
    }

    /// Fills slots that are [beside](OutputSpec::is_beside) each other, as `convert` would each.
    pub(super) fn convert_together(
        &mut self,
        picture: &PicturePlanes,
        orientation: Orientation,
        slots: &mut [Slot],
    ) -> Result<()> {
        if let PicturePlanes::Narrow(source) = picture
            && slots.len() > 1
            && self.resize_once(source, orientation, slots).is_some()
        {
            return Ok(());
        }
        slots.iter_mut().try_for_each(|slot| self.convert(picture, orientation, slot))
    }

    /// Makes one frame of all that the slots show, and cuts each from it. `None` if it did nothing.
    fn resize_once(
        &mut self,
        source: &Planes<u8>,
        orientation: Orientation,
        slots: &mut [Slot],
    ) -> Option<()> {
        let spec = slots[0].spec;
        let Steps { planes, coloring, .. } = Steps::new(source, orientation, spec);
        let axes_of = |slot: &Slot| Steps::new(source, orientation, slot.spec).axes;
        let frames: Vec<_> = slots.iter().map(axes_of).collect::<Option<_>>()?;
        let joined = self.resizer.join(&frames)?;
        let [across, down] = joined[0].clone().map(|axis| axis.outputs);
        let size =
            orientation.apply(Size { width: across.len() as u32, height: down.len() as u32 });
        let integers = OutputSpec { size, normalize: None, ..*spec };
        let mut memory = std::mem::take(&mut self.joined);
        let whole = &mut integers.slots(samples(&mut memory, integers.frame_bytes() as usize))[0];
        let turn = orientation.mirrored_if(spec.flip);
        self.resize_into(planes, joined, turn, coloring, whole);

        let spare = [size.width - spec.size.width, size.height - spec.size.height];
        for (slot, axes) in slots.iter_mut().zip(&frames) {
            let [left, top] = axes[0].each_ref().map(|axis| axis.outputs.start);
            let stored = [left.abs_diff(across.start), top.abs_diff(down.start)];
            frame::cut(whole, turn.place(stored, spare.map(|pixels| pixels as usize)), slot);
        }
        self.joined = memory;
        Some(())
    }
}

/// `len` samples of scratch memory, from the start of a cache line. The memory only grows.
fn samples<T: Sample>(scratch: &mut Vec<u8>, len: usize) -> &mut [T] {
    const CACHE_LINE: usize = 64;
    let bytes = len * size_of::<T>();
    if scratch.len() < bytes + CACHE_LINE {
        scratch.resize(bytes + CACHE_LINE, 0);
    }
    let start = scratch.as_ptr().addr().wrapping_neg() % CACHE_LINE;
    bytemuck::cast_slice_mut(&mut scratch[start..][..bytes])
}

/// Runs `work` with the widest vectors that this processor has.
#[inline(always)]
fn vectorised(work: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    avx2::enabled(work);
    #[cfg(not(target_arch = "x86_64"))]
    work();
}
