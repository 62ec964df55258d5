//! A picture as borrowed planes.
//!
//! These plain types are all that conversion sees of a decoded picture, so it needs nothing of
//! FFmpeg. There is one plane for each colour component, whatever the pixel format.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::tags::Hdr;

/// The matrix that turned RGB into a picture's YUV.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ColorMatrix {
    Bt601,
    Bt709,
    Bt2020,
    Fcc,
    Smpte240,
    YCgCo,
}

impl ColorMatrix {
    /// FFmpeg's name for each matrix that is written.
    pub(crate) const NAMES: [(Self, &str); 4] = [
        (Self::Bt601, "smpte170m"),
        (Self::Bt601, "bt470bg"),
        (Self::Bt709, "bt709"),
        (Self::Bt2020, "bt2020nc"),
    ];
}

/// What a picture's planes mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ColorModel {
    Yuv {
        matrix: ColorMatrix,
        full_range: bool,
    },
    Rgb,
    /// Always over the whole range, as FFmpeg takes it.
    Gray,
}

impl ColorModel {
    /// How many planes a picture has.
    pub(crate) fn planes(self) -> usize {
        if self == Self::Gray { 1 } else { 3 }
    }
}

/// The samples of one colour component.
pub(crate) struct Plane<'a, T> {
    /// The rows with their padding, which the last may lack.
    pub(crate) data: &'a [T],
    /// Samples from the start of one row to the start of the next.
    pub(crate) stride: usize,
    pub(crate) width: usize,
    pub(crate) height: usize,
    /// One sample covers this power of two of pixels, across and down.
    pub(crate) shift: (u32, u32),
    /// Bits in use of each sample.
    pub(crate) depth: u32,
}

impl<'a, T> Plane<'a, T> {
    /// The samples that cover row `y` of the picture.
    pub(crate) fn row(&self, y: usize) -> &'a [T] {
        &self.data[(y >> self.shift.1) * self.stride..][..self.width]
    }
}

/// A picture's planes, in the order Y, U, V or R, G, B.
pub(crate) struct Planes<'a, T> {
    pub(crate) model: ColorModel,
    pub(crate) hdr: Option<Hdr>,
    pub(crate) planes: Vec<Plane<'a, T>>,
}

impl<T: bytemuck::Pod> Planes<'_, T> {
    /// A hash of the samples, without the padding of rows.
    pub(super) fn fingerprint(&self) -> u64 {
        let mut hash = 0;
        for plane in &self.planes {
            for row in plane.data.chunks(plane.stride) {
                hash = xxh3_64_with_seed(bytemuck::cast_slice(&row[..plane.width]), hash);
            }
        }
        hash
    }
}

/// A picture's planes, with one byte or two for each sample.
pub(crate) enum PicturePlanes<'a> {
    Narrow(Planes<'a, u8>),
    Wide(Planes<'a, u16>),
}
