//! What an output frame shows, and where its bytes go.
//!
//! An [`OutputSpec`] describes the frames of one clip. It cuts the clip's memory into one [`Slot`] for
//! each frame, so that nothing else needs to know how a layout orders frames and channels.

use super::Crop;
use crate::media::Size;
use crate::video::{ClipLayout, FloatType, Interpolation, PixelFormat};

/// What an output frame shows of the picture, and how it is laid out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct OutputSpec {
    pub(crate) size: Size,
    /// The part of the picture, as a player shows it, that is stretched to `inner` or else `size`.
    pub(crate) crop: Crop,
    /// Whether the filter sees nothing outside the crop. If not, it is as if scaling came first.
    pub(crate) crop_first: bool,
    /// A crop of the same size, whole output pixels away, whose grid of pixels this one continues.
    ///
    /// Frames of one picture that have the same anchor are resized together. It excludes `crop_first`
    /// and `inner`.
    pub(crate) anchor: Option<Crop>,
    /// The channels, and the depth of the integers that are given or normalised.
    pub(crate) format: PixelFormat,
    pub(crate) layout: ClipLayout,
    /// Whether the finished frame is mirrored left to right.
    pub(crate) flip: bool,
    /// The size of the crop, if it is centred on black. It is no larger than `size`.
    pub(crate) inner: Option<Size>,
    pub(crate) interpolation: Interpolation,
    /// Whether an HDR picture is mapped to SDR. A reader sets it from its own options.
    pub(crate) tone_map: bool,
    /// Gives floats in place of integers.
    pub(crate) normalize: Option<Normalize>,
}

/// Each value, on the scale from 0 to 1, becomes `(value - mean) / std`. Grey uses the first of each.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Normalize {
    pub(crate) dtype: FloatType,
    pub(crate) mean: [f32; 3],
    pub(crate) std: [f32; 3],
}

impl OutputSpec {
    /// The whole picture, as integers with interleaved channels.
    pub(crate) fn whole(size: Size, format: PixelFormat) -> Self {
        Self {
            size,
            crop: Crop::WHOLE,
            crop_first: false,
            anchor: None,
            format,
            layout: ClipLayout::Nthwc,
            flip: false,
            inner: None,
            interpolation: Interpolation::Bilinear,
            tone_map: false,
            normalize: None,
        }
    }

    pub(crate) fn frame_bytes(&self) -> u64 {
        self.size.pixels().saturating_mul((self.format.channels() * self.value_bytes()) as u64)
    }

    /// Whether the two are parts of one resized picture.
    pub(in crate::video) fn is_beside(&self, other: &Self) -> bool {
        self.anchor.is_some() && Self { crop: other.crop, ..*self } == *other
    }

    /// The bytes of one channel of one pixel.
    pub(super) fn value_bytes(&self) -> usize {
        match self.normalize {
            Some(normalize) => normalize.dtype.bytes(),
            None => self.format.sample_bytes(),
        }
    }

    /// The bytes of this many pixels in one part of a slot, as integers.
    pub(super) fn integer_bytes(&self, pixels: usize) -> usize {
        let channels = if self.is_planar() { 1 } else { self.format.channels() };
        pixels * channels * self.format.sample_bytes()
    }

    /// Whether red, green and blue each have a part of the slot to themselves.
    pub(super) fn is_planar(&self) -> bool {
        self.layout != ClipLayout::Nthwc && self.format.channels() == 3
    }

    /// The slot of each frame of a clip, in order. `out` is aligned for its values.
    pub(in crate::video) fn slots<'a>(&'a self, out: &'a mut [u8]) -> Vec<Slot<'a>> {
        let frame_bytes = self.frame_bytes() as usize;
        let frames = out.len() / frame_bytes;
        let mut slots = Vec::new();
        slots.resize_with(frames, || Slot { spec: self, parts: Default::default() });
        let parts = if self.is_planar() { 3 } else { 1 };
        for (index, bytes) in out.chunks_exact_mut(frame_bytes / parts).enumerate() {
            let (frame, part) = match self.layout {
                ClipLayout::Ncthw => (index % frames, index / frames),
                ClipLayout::Nthwc | ClipLayout::Ntchw => (index / parts, index % parts),
            };
            slots[frame].parts[part] = bytes;
        }
        slots
    }
}

/// The memory of one output frame.
pub(in crate::video) struct Slot<'a> {
    pub(in crate::video) spec: &'a OutputSpec,
    /// Red, green and blue if the spec is planar. Otherwise the first is the whole frame.
    pub(in crate::video) parts: [&'a mut [u8]; 3],
}

impl Slot<'_> {
    /// Takes the pixels of a slot that has an equal spec.
    pub(in crate::video) fn copy_from(&mut self, other: &Slot) {
        for (part, filled) in self.parts.iter_mut().zip(&other.parts) {
            part.copy_from_slice(filled);
        }
    }
}
