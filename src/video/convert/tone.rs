//! Tone mapping: from HLG and PQ to SDR BT.709, a row of the output at a time.
//!
//! A table turns each channel into light, on a scale where the reference white of ITU-R BT.2408 is
//! one. A matrix takes that to BT.709's primaries. The brightest channel is then rolled off, and the
//! others are scaled with it, so that highlights keep their hue. A second table gives the values
//! that a BT.1886 display needs. Each step is a loop of its own over a block of pixels, so that
//! those with no table become vector code.
//!
//! The curve is fixed. It heeds no peak that a file states, so the same light always gives the same
//! value, in any frame of any video.

use std::array::from_fn;
use std::sync::LazyLock;

use bytemuck::cast_slice_mut;

use super::color::ColorTransform;
use super::rows::round;
use super::vectorised;
use crate::media::{ColorMatrix, Gamut, Hdr, HdrTransfer, Planes, Sample};
use crate::video::PixelFormat;

const REFERENCE_WHITE_NITS: f64 = 203.0;
/// Light up to this share of reference white is kept as it is. White itself becomes 241 of 255.
const KNEE: f32 = 0.75;
/// The rounding of a bright channel leaks into a dark one, where the gamma makes it plain to see.
/// So a channel that has less than about this share of the brightest one's light is damped.
const TOE: f32 = 0.008;
/// Red suffers most, from green: 10-bit PQ cannot tell a bright green with no red from one with a red
/// of 32. So red gets at least this share of green's light, which lies between the two.
const LEAST_RED: f32 = 0.004;
const DISPLAY_GAMMA: f64 = 2.4;

/// The entries of a table. Both fit the first cache, and are finer than 10-bit samples.
const STEPS: usize = 4096;
const LAST_STEP: f32 = (STEPS - 1) as f32;
const BLOCK: usize = 128;

/// For red, green and blue, the entries of the second table.
type Indices = [[u16; BLOCK]; 3];

static PQ_LIGHT: LazyLock<[f32; STEPS]> = LazyLock::new(|| light_table(pq_nits));
static HLG_LIGHT: LazyLock<[f32; STEPS]> = LazyLock::new(|| light_table(hlg_nits));
static NARROW_VALUES: LazyLock<[u16; STEPS]> = LazyLock::new(|| value_table(255.0));
static WIDE_VALUES: LazyLock<[u16; STEPS]> = LazyLock::new(|| value_table(65535.0));

fn light_table(nits: fn(f64) -> f64) -> [f32; STEPS] {
    from_fn(|step| (nits(step as f64 / f64::from(LAST_STEP)) / REFERENCE_WHITE_NITS) as f32)
}

/// It is indexed by the square root of the light, which gives the shadows their share of it.
fn value_table(white: f64) -> [u16; STEPS] {
    let value = |root: f64| (white * root.powf(2.0 / DISPLAY_GAMMA)).round() as u16;
    from_fn(|step| value(step as f64 / f64::from(LAST_STEP)))
}

/// The EOTF of BT.2100, Table 4.
fn pq_nits(signal: f64) -> f64 {
    let (m1, m2) = (2610.0 / 16384.0, 2523.0 / 32.0);
    let (c1, c2, c3) = (3424.0 / 4096.0, 2413.0 / 128.0, 2392.0 / 128.0);
    let power = signal.powf(1.0 / m2);
    10_000.0 * ((power - c1).max(0.0) / (c2 - c3 * power)).powf(1.0 / m1)
}

/// The EOTF of BT.2100, Table 5, for a display of 1,000 nits. The system gamma is applied to each
/// channel and not to the luminance, as FFmpeg's `zscale` does by default.
fn hlg_nits(signal: f64) -> f64 {
    let (a, b, c) = (0.178_832_77, 0.284_668_92, 0.559_910_73);
    let scene =
        if signal <= 0.5 { signal * signal / 3.0 } else { (((signal - c) / a).exp() + b) / 12.0 };
    1000.0 * scene.powf(1.2)
}

/// A row each for BT.709's red, green and blue, over the light of a gamut's own.
fn to_bt709(gamut: Gamut) -> &'static [[f32; 3]; 3] {
    match gamut {
        Gamut::Bt709 => &[[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]],
        Gamut::P3 => &[[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0982]],
        Gamut::Bt2020 => {
            &[[1.6605, -0.5876, -0.0729], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1188]]
        }
    }
}

/// The way from an HDR picture's samples to SDR integers.
#[derive(Clone, Copy)]
pub(super) struct ToneMap {
    /// To the entries of `light`.
    decoding: ColorTransform,
    light: &'static [f32; STEPS],
    matrix: &'static [[f32; 3]; 3],
    values: &'static [u16; STEPS],
}

impl ToneMap {
    pub(super) fn new<T>(source: &Planes<T>, hdr: Hdr, format: PixelFormat) -> Self {
        Self {
            decoding: ColorTransform::decoding(source, 3, LAST_STEP),
            light: if hdr.transfer == HdrTransfer::Pq { &PQ_LIGHT } else { &HLG_LIGHT },
            matrix: to_bt709(hdr.gamut),
            values: if format.sample_bytes() == 1 { &NARROW_VALUES } else { &WIDE_VALUES },
        }
    }

    /// Writes whole pixels, one after another.
    pub(super) fn interleaved<T: Sample>(
        &self,
        rows: [&[T]; 3],
        format: PixelFormat,
        out: &mut [u8],
    ) {
        match format {
            PixelFormat::Rgb24 => self.rgb::<T, u8>(rows, out),
            PixelFormat::Rgb48 => self.rgb::<T, u16>(rows, cast_slice_mut(out)),
            PixelFormat::Gray8 => self.gray::<T, u8>(rows, out),
            PixelFormat::Gray16 => self.gray::<T, u16>(rows, cast_slice_mut(out)),
        }
    }

    /// Writes a row each of red, green and blue.
    pub(super) fn planar<T: Sample>(
        &self,
        rows: [&[T]; 3],
        format: PixelFormat,
        out: [&mut [u8]; 3],
    ) {
        match format.sample_bytes() {
            1 => self.channels::<T, u8>(rows, out),
            _ => self.channels::<T, u16>(rows, out.map(cast_slice_mut)),
        }
    }

    fn rgb<T: Sample, O: Sample>(&self, rows: [&[T]; 3], out: &mut [O]) {
        let mut indices = [[0; BLOCK]; 3];
        for (block, out) in out.as_chunks_mut::<3>().0.chunks_mut(BLOCK).enumerate() {
            self.map_block(rows, block, &mut indices);
            for (pixel, out) in (0..BLOCK).zip(out) {
                *out = from_fn(|channel| self.value(indices[channel][pixel]));
            }
        }
    }

    fn channels<T: Sample, O: Sample>(&self, rows: [&[T]; 3], mut out: [&mut [O]; 3]) {
        let mut indices = [[0; BLOCK]; 3];
        for block in 0..out[0].len().div_ceil(BLOCK) {
            self.map_block(rows, block, &mut indices);
            for (out, indices) in out.iter_mut().zip(&indices) {
                for (out, index) in out[block * BLOCK..].iter_mut().zip(indices) {
                    *out = self.value(*index);
                }
            }
        }
    }

    /// The luma that the SDR colours have.
    fn gray<T: Sample, O: Sample>(&self, rows: [&[T]; 3], out: &mut [O]) {
        let weights = ColorMatrix::Bt709.weights().map(|weight| weight as f32);
        let mut indices = [[0; BLOCK]; 3];
        for (block, out) in out.chunks_mut(BLOCK).enumerate() {
            self.map_block(rows, block, &mut indices);
            for (pixel, out) in (0..BLOCK).zip(out) {
                let share = |channel: usize| {
                    weights[channel] * f32::from(self.value::<u16>(indices[channel][pixel]))
                };
                *out = round(share(0) + share(1) + share(2), O::MAX);
            }
        }
    }

    #[inline(always)]
    fn value<O: Sample>(&self, index: u16) -> O {
        O::from_low_bits(self.values[usize::from(index) % STEPS].into())
    }

    /// Fills `indices` for one block of the rows. Those past the rows' end mean nothing.
    fn map_block<T: Sample>(&self, rows: [&[T]; 3], block: usize, indices: &mut Indices) {
        let [first, second, third] = rows.map(|row| &row[block * BLOCK..]);
        let (decoding, table, matrix) = (self.decoding, self.light, *self.matrix);
        vectorised(
            #[inline(always)]
            move || {
                let [red, green, blue] = &mut *indices;
                let signals = red.iter_mut().zip(green).zip(blue);
                for (((red, green), blue), ((a, b), c)) in
                    signals.zip(first.iter().zip(second).zip(third))
                {
                    let samples = [(*a).into(), (*b).into(), (*c).into()];
                    *red = round(decoding.apply(0, samples), LAST_STEP);
                    *green = round(decoding.apply(1, samples), LAST_STEP);
                    *blue = round(decoding.apply(2, samples), LAST_STEP);
                }

                let mut light = [[0.0; BLOCK]; 3];
                for (light, index) in
                    light.as_flattened_mut().iter_mut().zip(indices.as_flattened())
                {
                    *light = table[usize::from(*index) % STEPS];
                }

                for pixel in 0..BLOCK {
                    let [red, green, blue] =
                        sdr_light(&matrix, [light[0][pixel], light[1][pixel], light[2][pixel]]);
                    indices[0][pixel] = round(red.sqrt() * LAST_STEP, LAST_STEP);
                    indices[1][pixel] = round(green.sqrt() * LAST_STEP, LAST_STEP);
                    indices[2][pixel] = round(blue.sqrt() * LAST_STEP, LAST_STEP);
                }
            },
        );
    }
}

/// One pixel's light in BT.709's primaries, from 0 to 1. A colour outside them is clipped.
#[inline(always)]
fn sdr_light(matrix: &[[f32; 3]; 3], light: [f32; 3]) -> [f32; 3] {
    // Keeps black from being divided by zero.
    const DARKEST: f32 = 1e-9;
    const HEADROOM: f32 = 1.0 - KNEE;
    let mixed = |row: &[f32; 3]| row[0] * light[0] + row[1] * light[1] + row[2] * light[2];
    let [green, blue] = [larger(mixed(&matrix[1]), DARKEST), larger(mixed(&matrix[2]), DARKEST)];
    let red = larger(mixed(&matrix[0]), LEAST_RED * green);
    let brightest = larger(larger(red, green), blue);

    // Above the knee, x becomes 1 - HEADROOM² / (x - KNEE + HEADROOM), which meets the straight
    // line with the same slope and never reaches 1. The gain is that over x, as a fraction, so that
    // each channel takes one division.
    let peak = larger(brightest, KNEE);
    let shifted = peak + (HEADROOM - KNEE);
    let (numerator, denominator) = ((shifted - HEADROOM * HEADROOM) * (1.0 + TOE), shifted * peak);
    let scaled = |own: f32| own * own * numerator / ((own + TOE * brightest) * denominator);
    [scaled(red), scaled(green), scaled(blue)]
}

/// Unlike `f32::max`, it is one instruction.
#[inline(always)]
fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}
