//! YUV to RGB, 32 pixels at a time.
//!
//! This is [`FixedPointTransform::pixel`] in 16-bit lanes. A block's even and odd pixels go through
//! separate vectors, are packed into one vector of bytes for each channel, and are then shuffled into 96
//! bytes of interleaved RGB.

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
    let splat = |value: i16| _mm256_set1_epi16(value);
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
    let times = |value: __m256i, weight: i16| _mm256_mulhrs_epi16(value, splat(weight));
    let luma = |y: __m256i| {
        _mm256_add_epi16(times(_mm256_srli_epi16::<1>(y), transform.luma), splat(transform.bias))
    };
    let chroma = |u: __m256i, v: __m256i| {
        // Flipping the top bit takes 128 off each sample.
        let (u, v) = (_mm256_xor_si256(u, splat(i16::MIN)), _mm256_xor_si256(v, splat(i16::MIN)));
        let green = _mm256_add_epi16(times(u, transform.green_u), times(v, transform.green_v));
        [times(v, transform.red_v), green, times(u, transform.blue_u)]
    };

    // The last block overlaps the one before it, from an even pixel.
    let last = (out.len() - BLOCK) & !1;
    for x in (0..last + BLOCK).step_by(BLOCK).map(|x| x.min(last)) {
        let (even, odd) = even_and_odd(y, x);
        let (even, odd) = (luma(even), luma(odd));
        let (for_even, for_odd) = if HALVED {
            let shared = chroma(widened(u, x), widened(v, x));
            (shared, shared)
        } else {
            let (u, v) = (even_and_odd(u, x), even_and_odd(v, x));
            (chroma(u.0, v.0), chroma(u.1, v.1))
        };
        let sum = |luma, chroma| _mm256_srai_epi16::<6>(_mm256_adds_epi16(luma, chroma));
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::media::{ColorMatrix, ColorModel, Plane, Planes};
    use crate::video::convert::{ColorTransform, rows};

    #[test]
    fn the_kernel_equals_the_scalar_reference_and_both_round_the_exact_value() {
        let mut random = fastrand::Rng::with_seed(1);
        for case in 0..400 {
            let (width, halved) = (random.usize(1..140), case % 2 == 0);
            let matrix = [ColorMatrix::Bt601, ColorMatrix::Bt709, ColorMatrix::Bt2020][case % 3];
            let data: [Vec<u8>; 3] =
                std::array::from_fn(|_| (0..width).map(|_| random.u8(..)).collect());
            let plane = |index: usize| {
                let shift = u32::from(halved && index > 0);
                let width = width.div_ceil(1 << shift);
                Plane {
                    data: &data[index][..width],
                    stride: width,
                    width,
                    height: 1,
                    shift: (shift, 0),
                    depth: 8,
                }
            };
            let model = ColorModel::Yuv { matrix, full_range: random.bool() };
            let planes = Planes { model, planes: (0..3).map(plane).collect() };
            let (transform, exact) = (
                FixedPointTransform::new(&planes).unwrap(),
                ColorTransform::decoding(&planes, 3, 255.0),
            );
            let mut out = vec![[0; 3]; width];
            rows::convert_fixed(&planes, &transform, out.as_flattened_mut());
            for (x, pixel) in out.iter().enumerate() {
                let [y, u, v] =
                    [0, 1, 2].map(|index| data[index][x >> planes.planes[index].shift.0]);
                assert_eq!(*pixel, transform.pixel(y, u, v), "case {case}, pixel {x}");
                for (channel, value) in pixel.iter().enumerate() {
                    let exact = exact.apply(channel, [y, u, v].map(f32::from)).clamp(0.0, 255.0);
                    assert!((f32::from(*value) - exact).abs() < 0.55, "{value} for {exact}");
                }
            }
        }
    }
}
