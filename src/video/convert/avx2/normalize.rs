//! Integers to normalised floats, 16 values at a time.
//!
//! A batch of floats is far larger than the cache, and writing it takes longer than computing it. So
//! aligned rows go to memory by streaming stores, which neither read the old content first nor push
//! the decoder's reference pictures out of the cache.

use std::arch::x86_64::*;

use bytemuck::{cast, cast_slice, pod_read_unaligned};

use crate::media::Sample;
use crate::video::FloatType;
use crate::video::convert::normalize::Normalizer;

/// The values of one step.
const STEP: usize = 16;

/// The gains and the biases of eight values.
type Terms = (__m256, __m256);

/// Returns false, having done nothing, without AVX2 and F16C or for a row under one step.
pub(in crate::video::convert) fn normalize<T: Sample>(
    normalizer: &Normalizer,
    row: &[T],
    out: &mut [u8],
) -> bool {
    let usable =
        row.len() >= STEP && is_x86_feature_detected!("avx2") && is_x86_feature_detected!("f16c");
    if usable {
        // SAFETY: the processor has AVX2 and F16C.
        unsafe { normalize_row(normalizer, row, out) }
    }
    usable
}

#[target_feature(enable = "avx2,f16c")]
fn normalize_row<T: Sample>(normalizer: &Normalizer, row: &[T], out: &mut [u8]) {
    match normalizer.dtype {
        FloatType::Float32 => write(normalizer, row, out, |low, high| [cast(low), cast(high)]),
        FloatType::Float16 => write(normalizer, row, out, |low, high| {
            let narrow = |floats| _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(floats);
            [_mm256_set_m128i(narrow(high), narrow(low))]
        }),
        FloatType::Bfloat16 => write(normalizer, row, out, |low, high| {
            // Just under a half, and one more for an odd result, rounds ties to even.
            let narrow = |floats: __m256| {
                let bits = cast(floats);
                let odd = _mm256_and_si256(_mm256_srli_epi32::<16>(bits), _mm256_set1_epi32(1));
                let half = _mm256_add_epi32(odd, _mm256_set1_epi32(0x7FFF));
                _mm256_srli_epi32::<16>(_mm256_add_epi32(bits, half))
            };
            let packed = _mm256_packus_epi32(narrow(low), narrow(high));
            [_mm256_permute4x64_epi64::<0b11_01_10_00>(packed)]
        }),
    }
}

/// `encode` turns the floats of a step into `N` vectors of the output's type.
#[inline]
#[target_feature(enable = "avx2,f16c")]
fn write<T: Sample, const N: usize>(
    normalizer: &Normalizer,
    row: &[T],
    out: &mut [u8],
    encode: impl Fn(__m256, __m256) -> [__m256i; N],
) {
    let step = |values: &[T; STEP], low: Terms, high: Terms| {
        let eight = |values: &[T], (gain, bias): Terms| {
            let integers = match size_of::<T>() {
                1 => {
                    _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(pod_read_unaligned(cast_slice(values))))
                }
                _ => _mm256_cvtepu16_epi32(pod_read_unaligned(cast_slice(values))),
            };
            _mm256_add_ps(_mm256_mul_ps(_mm256_cvtepi32_ps(integers), gain), bias)
        };
        encode(eight(&values[..8], low), eight(&values[8..], high))
    };
    // The terms go round three channels, so those of a vector depend on where it starts among them.
    let terms = |start: usize| -> Terms {
        let of = |terms: &[f32]| pod_read_unaligned(cast_slice(&terms[start % 3..][..8]));
        (of(&normalizer.gains), of(&normalizer.biases))
    };
    let (steps, rest) = row.as_chunks::<STEP>();
    let is_streamed = rest.is_empty() && out.as_ptr().cast::<__m256i>().is_aligned();
    let (mut first, mut second, mut third) = (terms(0), terms(8), terms(16));
    for (values, out) in steps.iter().zip(out.as_chunks_mut::<32>().0.as_chunks_mut::<N>().0) {
        let vectors = step(values, first, second);
        for index in 0..N {
            if is_streamed {
                // SAFETY: the 32 bytes are aligned, and the writer of the frame ends with `fence`
                // before anything else touches them.
                unsafe { _mm256_stream_si256(out[index].as_mut_ptr().cast(), vectors[index]) }
            } else {
                out[index] = cast(vectors[index]);
            }
        }
        (first, second, third) = (third, first, second);
    }
    if !rest.is_empty()
        && let Some(values) = row.last_chunk()
    {
        // The last step overlaps the one before it.
        let (start, end) = (row.len() - STEP, out.len() - 32 * N);
        out[end..].copy_from_slice(cast_slice(&step(values, terms(start), terms(start + 8))));
    }
}

/// Makes the streaming stores of this thread visible as ordinary ones are.
pub(in crate::video::convert) fn fence() {
    // SAFETY: every x86-64 processor has SSE.
    unsafe { _mm_sfence() }
}
