//! YUV to RGB, 32 pixels at a time.
//!
//! This is [`FixedPointTransform::pixel`] in 16-bit lanes. The two halves of a block go through
//! separate vectors, and are packed into one vector of bytes for each channel. Those are stored as they
//! are, or shuffled into 96 bytes of interleaved RGB.

use std::arch::x86_64::*;

use bytemuck::{cast, pod_read_unaligned};

use crate::video::convert::color::FixedPointTransform;
use crate::video::convert::rows::fixed_row;

/// The pixels of one step, which is the bytes in a vector.
const BLOCK: usize = 32;

/// Returns false, having done nothing, without AVX2 or for a row under one block.
pub(in crate::video::convert) fn convert_row(
    transform: &FixedPointTransform,
    row: [&[u8]; 3],
    halved: bool,
    out: &mut [[u8; 3]],
) -> bool {
    let usable = out.len() >= BLOCK && is_x86_feature_detected!("avx2");
    if usable {
        // SAFETY: the processor has AVX2.
        unsafe {
            if halved {
                convert::<true>(transform, row, out)
            } else {
                convert::<false>(transform, row, out)
            }
        }
    }
    usable
}

/// As [`convert_row`], from one chroma sample for each pixel to one row for each channel.
pub(in crate::video::convert) fn convert_planar_row(
    transform: &FixedPointTransform,
    row: [&[u8]; 3],
    out: &mut [&mut [u8]; 3],
) -> bool {
    let usable = row[0].len() >= BLOCK && is_x86_feature_detected!("avx2");
    if usable {
        // SAFETY: the processor has AVX2.
        unsafe { convert_planar(transform, row, out) }
    }
    usable
}

#[target_feature(enable = "avx2")]
fn splat(value: i16) -> __m256i {
    _mm256_set1_epi16(value)
}

/// What luma adds to every channel. Each sample is in the high byte of its lane.
#[target_feature(enable = "avx2")]
fn luma(transform: &FixedPointTransform, y: __m256i) -> __m256i {
    let scaled = _mm256_mulhrs_epi16(_mm256_srli_epi16::<1>(y), splat(transform.luma));
    _mm256_add_epi16(scaled, splat(transform.bias))
}

/// What chroma adds to red, green and blue. Each sample is in the high byte of its lane.
#[target_feature(enable = "avx2")]
fn chroma(transform: &FixedPointTransform, u: __m256i, v: __m256i) -> [__m256i; 3] {
    let times = |value: __m256i, weight: i16| _mm256_mulhrs_epi16(value, splat(weight));
    // Flipping the top bit takes 128 off each sample.
    let (u, v) = (_mm256_xor_si256(u, splat(i16::MIN)), _mm256_xor_si256(v, splat(i16::MIN)));
    let green = _mm256_add_epi16(times(u, transform.green_u), times(v, transform.green_v));
    [times(v, transform.red_v), green, times(u, transform.blue_u)]
}

#[target_feature(enable = "avx2")]
fn sum(luma: __m256i, chroma: __m256i) -> __m256i {
    _mm256_srai_epi16::<6>(_mm256_adds_epi16(luma, chroma))
}

#[target_feature(enable = "avx2")]
fn convert_planar(
    transform: &FixedPointTransform,
    [y, u, v]: [&[u8]; 3],
    out: &mut [&mut [u8]; 3],
) {
    let width = y.len();
    let (u, v) = (&u[..width], &v[..width]);
    let [red, green, blue] = out;
    let (red, green, blue) = (&mut red[..width], &mut green[..width], &mut blue[..width]);
    // Packing undoes the order that unpacking gives.
    let halves = |row: &[u8], x: usize| {
        let (bytes, zero) = (pod_read_unaligned(&row[x..x + BLOCK]), _mm256_setzero_si256());
        (_mm256_unpacklo_epi8(zero, bytes), _mm256_unpackhi_epi8(zero, bytes))
    };
    for block in 0..width.div_ceil(BLOCK) {
        // The last block overlaps the one before it.
        let x = (block * BLOCK).min(width - BLOCK);
        let (y, u, v) = (halves(y, x), halves(u, x), halves(v, x));
        let (low, high) = (luma(transform, y.0), luma(transform, y.1));
        let (for_low, for_high) = (chroma(transform, u.0, v.0), chroma(transform, u.1, v.1));
        let store = |out: &mut [u8], c: usize| {
            let bytes = _mm256_packus_epi16(sum(low, for_low[c]), sum(high, for_high[c]));
            out[x..x + BLOCK].copy_from_slice(bytemuck::bytes_of(&bytes));
        };
        store(red, 0);
        store(green, 1);
        store(blue, 2);
    }
}

/// For each of three 16-byte outputs and each channel, where its bytes go. 128 leaves a byte zero.
const INTERLEAVE: [[[u8; 32]; 3]; 3] = {
    let mut masks = [[[128; 32]; 3]; 3];
    let mut byte = 0;
    while byte < 48 {
        // The channels arrive with their even pixels first and their odd pixels after.
        let source = (byte / 3 / 2 + byte / 3 % 2 * 8) as u8;
        masks[byte / 16][byte % 3][byte % 16] = source;
        masks[byte / 16][byte % 3][byte % 16 + 16] = source;
        byte += 1;
    }
    masks
};

#[target_feature(enable = "avx2")]
fn convert<const HALVED: bool>(
    transform: &FixedPointTransform,
    [y, u, v]: [&[u8]; 3],
    out: &mut [[u8; 3]],
) {
    // Even and odd pixels go in separate vectors, so that halved chroma lines up with both.
    let even_and_odd = |row: &[u8], x: usize| {
        let bytes: __m256i = pod_read_unaligned(&row[x..x + BLOCK]);
        (_mm256_slli_epi16::<8>(bytes), _mm256_and_si256(bytes, splat(-256)))
    };
    // Like those, halved chroma samples go to the high byte of each lane.
    let widened = |row: &[u8], x: usize| {
        _mm256_slli_epi16::<8>(_mm256_cvtepu8_epi16(pod_read_unaligned(
            &row[x / 2..(x + BLOCK) / 2],
        )))
    };

    // The last block overlaps the one before it, from an even pixel.
    let last = (out.len() - BLOCK) & !1;
    for x in (0..last + BLOCK).step_by(BLOCK).map(|x| x.min(last)) {
        let (even, odd) = even_and_odd(y, x);
        let (even, odd) = (luma(transform, even), luma(transform, odd));
        let (for_even, for_odd) = if HALVED {
            let shared = chroma(transform, widened(u, x), widened(v, x));
            (shared, shared)
        } else {
            let (u, v) = (even_and_odd(u, x), even_and_odd(v, x));
            (chroma(transform, u.0, v.0), chroma(transform, u.1, v.1))
        };
        let channel = |c: usize| _mm256_packus_epi16(sum(even, for_even[c]), sum(odd, for_odd[c]));
        let (red, green, blue) = (channel(0), channel(1), channel(2));
        let part = |part: usize| {
            let pick = |channel, c: usize| _mm256_shuffle_epi8(channel, cast(INTERLEAVE[part][c]));
            _mm256_or_si256(_mm256_or_si256(pick(red, 0), pick(green, 1)), pick(blue, 2))
        };
        let (a, b, c) = (part(0), part(1), part(2));
        // Shuffles stay within each half of a vector, so the halves are put in order last.
        let block = [
            _mm256_permute2x128_si256::<0x20>(a, b),
            _mm256_permute2x128_si256::<0x30>(c, a),
            _mm256_permute2x128_si256::<0x31>(b, c),
        ];
        out[x..x + BLOCK].as_flattened_mut().copy_from_slice(bytemuck::bytes_of(&block));
    }
    // An odd width leaves one pixel.
    let done = last + BLOCK;
    let chroma_done = done >> u32::from(HALVED);
    if done < out.len() {
        fixed_row(
            transform,
            [&y[done..], &u[chroma_done..], &v[chroma_done..]],
            HALVED,
            &mut out[done..],
        );
    }
}
