//! The arithmetic between stored samples and RGB.
//!
//! The colour matrix, the range and the depth fold into one affine map, a [`ColorTransform`], which is
//! applied in `f32`. The common case of 8-bit YUV to 8-bit RGB has a [`FixedPointTransform`] as well.
//! swscale is not used, because its results differ between FFmpeg versions and processors, and it is
//! slow to set up.

use crate::media::{ColorMatrix, ColorModel, Planes};

type Matrix3 = [[f64; 3]; 3];

impl ColorMatrix {
    /// The shares of red, green and blue in luma.
    pub(super) fn weights(self) -> [f64; 3] {
        let (red, blue) = match self {
            Self::Bt601 => (0.299, 0.114),
            Self::Bt709 => (0.2126, 0.0722),
            Self::Bt2020 => (0.2627, 0.0593),
            Self::Fcc => (0.30, 0.11),
            Self::Smpte240 => (0.212, 0.087),
            Self::YCgCo => (0.25, 0.25),
        };
        [red, 1.0 - red - blue, blue]
    }

    /// A row each for red, green and blue, over luma from 0 to 1 and chroma from -0.5 to 0.5.
    fn to_rgb(self) -> Matrix3 {
        if self == Self::YCgCo {
            return [[1.0, -1.0, 1.0], [1.0, 1.0, 0.0], [1.0, -1.0, -1.0]];
        }
        let [red, green, blue] = self.weights();
        let (to_red, to_blue) = (2.0 * (1.0 - red), 2.0 * (1.0 - blue));
        [
            [1.0, 0.0, to_red],
            [1.0, -to_blue * blue / green, -to_red * red / green],
            [1.0, to_blue, 0.0],
        ]
    }
}

impl ColorModel {
    /// The sample that stands for zero in a plane, and the distance from it to one.
    fn range(self, plane: usize, depth: u32) -> (f64, f64) {
        let whole = f64::from((1u32 << depth) - 1);
        let unit = f64::from(1u32 << depth) / 256.0;
        match (self, plane) {
            (Self::Yuv { full_range: false, .. }, 0) => (16.0 * unit, 219.0 * unit),
            (Self::Yuv { full_range: false, .. }, _) => (128.0 * unit, 224.0 * unit),
            (Self::Yuv { .. }, 1..) => (128.0 * unit, whole),
            _ => (0.0, whole),
        }
    }
}

/// Each output is a weighted sum of three inputs, plus a fourth, constant term.
#[derive(Clone, Copy)]
pub(in crate::video) struct ColorTransform([[f32; 4]; 3]);

impl ColorTransform {
    /// From the planes to `channels` values between 0 and `white`.
    pub(super) fn decoding<T>(planes: &Planes<T>, channels: usize, white: f32) -> Self {
        let rows = match (planes.model, channels) {
            (ColorModel::Rgb, 1) => [ColorMatrix::Bt601.weights(); 3],
            (ColorModel::Rgb, _) => [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]],
            (ColorModel::Yuv { matrix, .. }, 3) => matrix.to_rgb(),
            _ => [[1.0, 0.0, 0.0]; 3],
        };
        Self(rows.map(|row| {
            let mut terms = [0.0; 4];
            // The constant term takes off what each plane stores for zero.
            for (index, plane) in planes.planes.iter().enumerate() {
                let (zero, span) = planes.model.range(index, plane.depth);
                terms[index] = row[index] * f64::from(white) / span;
                terms[3] -= terms[index] * zero;
            }
            terms.map(|term| term as f32)
        }))
    }

    /// From RGB between 0 and `white` to Y, U and V samples of `depth` bits.
    pub(in crate::video) fn encoding(
        matrix: ColorMatrix,
        full_range: bool,
        depth: u32,
        white: f32,
    ) -> Self {
        let luma = matrix.weights();
        // Chroma is blue or red less the luma, scaled to run from -0.5 to 0.5.
        let difference = |own: usize| {
            std::array::from_fn(|other| {
                (f64::from(other == own) - luma[other]) / (2.0 * (1.0 - luma[own]))
            })
        };
        let rows: Matrix3 = [luma, difference(2), difference(0)];
        Self(std::array::from_fn(|plane| {
            let (zero, span) = ColorModel::Yuv { matrix, full_range }.range(plane, depth);
            let [red, green, blue] =
                rows[plane].map(|weight| (weight * span / f64::from(white)) as f32);
            [red, green, blue, zero as f32]
        }))
    }

    /// The transform whose every output is this one's `output`.
    pub(super) fn only(&self, output: usize) -> Self {
        Self([self.0[output]; 3])
    }

    /// One of the three outputs, neither rounded nor clamped.
    #[inline(always)]
    pub(in crate::video) fn apply(&self, output: usize, [a, b, c]: [f32; 3]) -> f32 {
        let terms = &self.0[output];
        terms[0] * a + terms[1] * b + terms[2] * c + terms[3]
    }
}

/// 8-bit YUV to 8-bit RGB in 16-bit integers. Sums have six bits below the point.
///
/// The luma weight has 14 bits below the point and the chroma weights 13. Samples are shifted so that
/// the high half of each product has the six.
#[derive(Clone, Copy, Debug)]
pub(super) struct FixedPointTransform {
    pub(super) luma: i16,
    /// Takes black off, and rounds.
    pub(super) bias: i16,
    pub(super) red_v: i16,
    pub(super) green_u: i16,
    pub(super) green_v: i16,
    pub(super) blue_u: i16,
}

impl FixedPointTransform {
    /// `None` for the samples and matrices that it does not cover.
    pub(super) fn new<T>(planes: &Planes<T>) -> Option<Self> {
        let ColorModel::Yuv { matrix, .. } = planes.model else { return None };
        if matrix == ColorMatrix::YCgCo || size_of::<T>() > 1 {
            return None;
        }
        let ColorTransform([red, green, blue]) = ColorTransform::decoding(planes, 3, 255.0);
        let chroma = |weight: f32| (weight * 8192.0).round() as i16;
        let black = planes.model.range(0, 8).0 as f32 * red[0];
        Some(Self {
            luma: (red[0] * 16384.0).round() as i16,
            bias: 32 - (black * 64.0).round() as i16,
            red_v: chroma(red[2]),
            green_u: chroma(green[1]),
            green_v: chroma(green[2]),
            blue_u: chroma(blue[1]),
        })
    }

    /// The reference for the vector kernels, which give the same bits.
    #[inline(always)]
    pub(super) fn pixel(&self, y: u8, u: u8, v: u8) -> [u8; 3] {
        // The rounded high half of a product, as `_mm256_mulhrs_epi16` gives it.
        let times = |value: i16, weight: i16| {
            ((i32::from(value) * i32::from(weight) + (1 << 14)) >> 15) as i16
        };
        let luma = times(i16::from(y) << 7, self.luma) + self.bias;
        let (u, v) = ((i16::from(u) - 128) << 8, (i16::from(v) - 128) << 8);
        [
            times(v, self.red_v),
            times(u, self.green_u) + times(v, self.green_v),
            times(u, self.blue_u),
        ]
        .map(|chroma| (luma.saturating_add(chroma) >> 6).clamp(0, 255) as u8)
    }
}
