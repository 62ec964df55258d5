//! [`Pixels`]: an image or frames, of either depth.

use ndarray::{Array, Axis, Dimension, Ix3, Ix4, IxDyn};

use crate::base::{Error, Result};

/// An image (height, width, channels) or frames (time, height, width, channels).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pixels<D: Dimension> {
    /// 8 bits a sample.
    U8(Array<u8, D>),
    /// 16 bits a sample.
    U16(Array<u16, D>),
}

impl<D: Dimension> Pixels<D> {
    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::U8(pixels) => pixels.shape(),
            Self::U16(pixels) => pixels.shape(),
        }
    }
}

impl Pixels<IxDyn> {
    /// As an image; grey may leave out its last axis.
    #[doc(hidden)]
    pub fn into_image(self) -> Result<Pixels<Ix3>> {
        self.with_channels("an image has the shape (height, width) or (height, width, channels)")
    }

    /// As frames; grey may leave out its last axis.
    #[doc(hidden)]
    pub fn into_frames(self) -> Result<Pixels<Ix4>> {
        self.with_channels("frames have the shape (time, height, width, 3 or 1)")
    }

    /// The pixels with the axes of `D`, or an error that states `rule`.
    fn with_channels<D: Dimension>(self, rule: &str) -> Result<Pixels<D>> {
        let refusal = Error::invalid(format!("{rule}, not {:?}", self.shape()));
        let pixels = match self {
            Self::U8(pixels) => with_channel_axis(pixels).map(Pixels::U8),
            Self::U16(pixels) => with_channel_axis(pixels).map(Pixels::U16),
        };
        pixels.ok_or(refusal)
    }
}

/// Adds the last axis if that alone is missing. `None` if the axes still do not fit `D`.
fn with_channel_axis<T, D: Dimension>(mut pixels: Array<T, IxDyn>) -> Option<Array<T, D>> {
    if Some(pixels.ndim() + 1) == D::NDIM {
        pixels.insert_axis_inplace(Axis(pixels.ndim()));
    }
    pixels.into_dimensionality().ok()
}

impl<D: Dimension> From<Array<u8, D>> for Pixels<D> {
    fn from(pixels: Array<u8, D>) -> Self {
        Self::U8(pixels)
    }
}

impl<D: Dimension> From<Array<u16, D>> for Pixels<D> {
    fn from(pixels: Array<u16, D>) -> Self {
        Self::U16(pixels)
    }
}
