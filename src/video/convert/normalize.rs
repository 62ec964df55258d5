//! From integer values to normalised floats.
//!
//! Scaling to 0..1, taking off the mean and dividing by the deviation fold into one multiplication and
//! one addition in `f32`. They are not fused, so every processor gives the same bits. The 16-bit types
//! are that result, rounded to the nearest.

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use crate::media::Sample;
use crate::video::{FloatType, Normalize};

/// The terms repeat after this many values: whole pixels, and whole vectors of any type.
const PERIOD: usize = 48;

/// Normalises the rows of one part of a slot.
pub(super) struct Normalizer {
    pub(super) dtype: FloatType,
    pub(super) gains: [f32; PERIOD],
    pub(super) biases: [f32; PERIOD],
}

impl Normalizer {
    /// For rows whose values go round these channels, and run from 0 to `white`.
    pub(super) fn new(normalize: &Normalize, channels: [usize; 3], white: f32) -> Self {
        let Normalize { dtype, mean, std } = *normalize;
        let gains = channels.map(|c| (1.0 / (f64::from(white) * f64::from(std[c]))) as f32);
        let biases = channels.map(|c| -mean[c] / std[c]);
        let repeated = |terms: [f32; 3]| std::array::from_fn(|index| terms[index % 3]);
        Self { dtype, gains: repeated(gains), biases: repeated(biases) }
    }

    /// Nothing may touch `out` until [`finish`] is called.
    pub(super) fn apply<T: Sample>(&self, row: &[T], out: &mut [u8]) {
        #[cfg(target_arch = "x86_64")]
        if super::avx2::normalize(self, row, out) {
            return;
        }
        self.apply_portably(row, out);
    }

    /// One row without SIMD intrinsics.
    pub(super) fn apply_portably<T: Sample>(&self, row: &[T], out: &mut [u8]) {
        let mut floats = [0.0; PERIOD];
        for (values, out) in row.chunks(PERIOD).zip(out.chunks_mut(PERIOD * self.dtype.bytes())) {
            let floats = &mut floats[..values.len()];
            let terms = self.gains.iter().zip(&self.biases);
            for ((float, value), (gain, bias)) in floats.iter_mut().zip(values).zip(terms) {
                *float = (*value).into() * gain + bias;
            }
            match self.dtype {
                FloatType::Float32 => out.copy_from_slice(bytemuck::cast_slice(floats)),
                FloatType::Float16 => {
                    bytemuck::cast_slice_mut::<u8, f16>(out).convert_from_f32_slice(floats);
                }
                FloatType::Bfloat16 => {
                    bytemuck::cast_slice_mut::<u8, bf16>(out).convert_from_f32_slice(floats);
                }
            }
        }
    }
}

/// Waits for the rows that this thread has written past the cache.
pub(super) fn finish() {
    #[cfg(target_arch = "x86_64")]
    super::avx2::fence();
}
