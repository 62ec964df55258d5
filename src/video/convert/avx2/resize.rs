//! The two steps of a resize, 32 samples at a time.
//!
//! Weights are taken in pairs, since `_mm256_madd_epi16` multiplies and adds two samples at once.
//! Across, [`Shuffles`] pick those pairs for eight outputs from two short windows of the row. Where
//! the picture shrinks too much for that, each output is a dot product of its own.

use std::arch::x86_64::*;
use std::ops::Range;

use bytemuck::{bytes_of, cast, cast_slice, pod_read_unaligned};

use crate::media::Plane;
use crate::video::convert::resize::{BLOCK, ResizePlan};
use crate::video::convert::taps::{CHUNK, Taps};

/// The bytes that one shuffle can pick from.
const WINDOW: usize = 16;

/// Eight outputs: four from each of two windows of the summed row.
#[derive(Clone, Copy)]
struct OutputGroup {
    /// The offset of each window in the row.
    windows: [usize; 2],
    /// The shuffle that widens each output's first pair of samples to 16 bits. 128 gives a zero.
    picks: __m256i,
}

/// The taps across, arranged for vectors.
pub(in crate::video::convert) struct Shuffles {
    /// Four for each block, with their outputs arranged so that packing puts them in order.
    groups: Vec<[OutputGroup; 4]>,
    /// The weights of those four, for each block and pair of taps.
    weights: Vec<[__m256i; 4]>,
}

impl Shuffles {
    /// `None` if four outputs begin further apart than a window reaches.
    pub(in crate::video::convert) fn new(taps: &Taps) -> Option<Self> {
        let (first_column, last) = (taps.extent().start, taps.spans.len() - 1);
        let (mut groups, mut weights) = (Vec::new(), Vec::new());
        for block in (0..=last).step_by(BLOCK) {
            let outputs: [[usize; 8]; 4] = std::array::from_fn(|group| {
                std::array::from_fn(|lane| (block + group * 4 + lane / 4 * 16 + lane % 4).min(last))
            });
            let [a, b, c, d] = outputs.map(|outputs| {
                OutputGroup::new(outputs.map(|output| taps.spans[output].start - first_column))
            });
            groups.push([a?, b?, c?, d?]);
            for pair in 0..taps.most.div_ceil(2) {
                let of = |output: usize| taps.weights(output).as_chunks::<2>().0[pair];
                weights.push(outputs.map(|outputs| cast(outputs.map(of))));
            }
        }
        Some(Self { groups, weights })
    }
}

impl OutputGroup {
    fn new(starts: [usize; 8]) -> Option<Self> {
        let windows = [*starts[..4].iter().min()?, *starts[4..].iter().min()?];
        let mut picks = [[128; 4]; 8];
        for (lane, pick) in picks.iter_mut().enumerate() {
            let offset = starts[lane] - windows[lane / 4];
            if offset + 1 >= WINDOW {
                return None;
            }
            [pick[0], pick[2]] = [offset as u8, offset as u8 + 1];
        }
        Some(Self { windows, picks: cast(picks) })
    }
}

/// Returns false, having done nothing, without AVX2.
pub(in crate::video::convert) fn resize(
    plan: &ResizePlan,
    plane: &Plane<u8>,
    rows: Range<usize>,
    summed: &mut [u8],
    out: &mut [u8],
) -> bool {
    if !is_x86_feature_detected!("avx2") {
        return false;
    }
    // SAFETY: the processor has AVX2.
    unsafe {
        if plan.columns.len() < BLOCK {
            plan.sum_down(plane, rows, summed);
        } else {
            sum_down(plan, plane, rows, summed);
        }
        match (&plan.shuffles, plan.across.most.div_ceil(2)) {
            (Some(shuffles), 1) => sum_windows::<1>(plan, shuffles, summed, out),
            (Some(shuffles), 2) => sum_windows::<2>(plan, shuffles, summed, out),
            (Some(shuffles), _) => sum_windows::<0>(plan, shuffles, summed, out),
            (None, _) => sum_each(plan, summed, out),
        }
    }
    true
}

/// Rounds sums that have some bits below the point.
#[derive(Clone, Copy)]
struct Narrowing {
    /// What each sum starts at.
    half: __m256i,
    bits: __m256i,
}

impl Narrowing {
    #[target_feature(enable = "avx2")]
    fn new(taps: &Taps) -> Self {
        let bits = taps.bits as i32;
        Self { half: _mm256_set1_epi32(1 << (bits - 1)), bits: _mm256_set1_epi32(bits) }
    }

    /// From 32 sums to 32 bytes: in each half, four from each vector in turn.
    #[target_feature(enable = "avx2")]
    fn bytes(self, [a, b, c, d]: [__m256i; 4]) -> __m256i {
        let whole = |sums| _mm256_srav_epi32(sums, self.bits);
        let pack = |low, high| _mm256_packs_epi32(whole(low), whole(high));
        _mm256_packus_epi16(pack(a, b), pack(c, d))
    }
}

/// The crop is at least a block wide.
#[target_feature(enable = "avx2")]
fn sum_down(plan: &ResizePlan, plane: &Plane<u8>, rows: Range<usize>, summed: &mut [u8]) {
    let (narrowing, width) = (Narrowing::new(&plan.down), plan.columns.len());
    for (y, out) in rows.zip(summed.chunks_exact_mut(plan.summed_stride())) {
        let span = &plan.down.spans[y];
        let source = &plane.data[span.start * plane.stride + plan.columns.start..];
        let (weights, out) = (&plan.down.weights(y)[..span.len()], &mut out[..width]);
        match span.len() {
            2 => sum_rows::<2>(source, plane.stride, weights, narrowing, out),
            3 => sum_rows::<3>(source, plane.stride, weights, narrowing, out),
            4 => sum_rows::<4>(source, plane.stride, weights, narrowing, out),
            _ => sum_rows::<0>(source, plane.stride, weights, narrowing, out),
        }
    }
}

/// One row of `source` for each weight, summed. `ROWS` is their number, or 0 for any number.
#[inline]
#[target_feature(enable = "avx2")]
fn sum_rows<const ROWS: usize>(
    source: &[u8],
    stride: usize,
    weights: &[i16],
    narrowing: Narrowing,
    out: &mut [u8],
) {
    let weights = if ROWS == 0 { weights } else { &weights[..ROWS] };
    let (pairs, odd) = weights.as_chunks::<2>();
    assert!(out.len() >= BLOCK && source.len() >= (weights.len() - 1) * stride + out.len());
    let zero = _mm256_setzero_si256();
    for block in 0..out.len().div_ceil(BLOCK) {
        // The last block overlaps the one before it.
        let x = (block * BLOCK).min(out.len() - BLOCK);
        // SAFETY: there is a row for each weight, and the block lies within it, as asserted above.
        let load = |row: usize| unsafe {
            _mm256_loadu_si256(source.as_ptr().add(row * stride + x).cast())
        };
        let mut sums = [narrowing.half; 4];
        let mut add = |upper, lower, weights: [i16; 2]| {
            let (low, high) =
                (_mm256_unpacklo_epi8(upper, lower), _mm256_unpackhi_epi8(upper, lower));
            let weights = _mm256_set1_epi32(cast(weights));
            let add = |sum, samples| _mm256_add_epi32(sum, _mm256_madd_epi16(samples, weights));
            sums = [
                add(sums[0], _mm256_unpacklo_epi8(low, zero)),
                add(sums[1], _mm256_unpackhi_epi8(low, zero)),
                add(sums[2], _mm256_unpacklo_epi8(high, zero)),
                add(sums[3], _mm256_unpackhi_epi8(high, zero)),
            ];
        };
        for (pair, weights) in pairs.iter().enumerate() {
            add(load(2 * pair), load(2 * pair + 1), *weights);
        }
        if let [weight] = odd {
            add(load(weights.len() - 1), zero, [*weight, 0]);
        }
        out[x..x + BLOCK].copy_from_slice(bytes_of(&narrowing.bytes(sums)));
    }
}

/// Across, by shuffles. `PAIRS` is the number of pairs of taps, or 0 for any number.
#[target_feature(enable = "avx2")]
fn sum_windows<const PAIRS: usize>(
    plan: &ResizePlan,
    shuffles: &Shuffles,
    summed: &[u8],
    out: &mut [u8],
) {
    let pairs = if PAIRS == 0 { plan.across.most.div_ceil(2) } else { PAIRS };
    let (narrowing, stride) = (Narrowing::new(&plan.across), plan.summed_stride());
    let (out, blocks) = (out.as_chunks_mut::<BLOCK>().0, shuffles.groups.len());
    let rows = summed.len() / stride;
    assert!(stride >= plan.columns.len() + 2 * (pairs - 1) + WINDOW);
    // A block goes down the whole strip, so that its shuffles and weights stay in registers.
    for (block, groups) in shuffles.groups.iter().enumerate() {
        let weights = &shuffles.weights[block * pairs..][..pairs];
        for y in 0..rows {
            let sum = |group: usize| {
                let OutputGroup { windows: [low, high], picks } = groups[group];
                let mut sum = narrowing.half;
                for (pair, weights) in weights.iter().enumerate() {
                    // SAFETY: a window starts within the columns, and each row was asserted to reach
                    // past those by all pairs and a window.
                    let samples = unsafe {
                        let at =
                            |window| summed.as_ptr().add(y * stride + window + 2 * pair).cast();
                        _mm256_loadu2_m128i(at(high), at(low))
                    };
                    let samples = _mm256_shuffle_epi8(samples, picks);
                    sum = _mm256_add_epi32(sum, _mm256_madd_epi16(samples, weights[group]));
                }
                sum
            };
            out[y * blocks + block] = cast(narrowing.bytes([sum(0), sum(1), sum(2), sum(3)]));
        }
    }
}

/// Across, by a dot product for each output.
#[target_feature(enable = "avx2")]
fn sum_each(plan: &ResizePlan, summed: &[u8], out: &mut [u8]) {
    let taps = &plan.across;
    let (narrowing, len) = (Narrowing::new(taps), taps.most.next_multiple_of(CHUNK));
    let (stride, out_stride) = (plan.summed_stride(), plan.resized_stride());
    let rows = summed.len() / stride;
    assert!(stride + 1 >= plan.columns.len() + len);
    for first in (0..taps.spans.len()).step_by(8) {
        let outputs: [(usize, &[[i16; CHUNK]]); 8] = std::array::from_fn(|lane| {
            let output = (first + lane).min(taps.spans.len() - 1);
            (
                taps.spans[output].start - plan.columns.start,
                cast_slice(&taps.weights(output)[..len]),
            )
        });
        for y in 0..rows {
            let dot = |lane: usize| {
                let (start, weights) = outputs[lane];
                let mut sum = _mm256_setzero_si256();
                for (chunk, weights) in weights.iter().enumerate() {
                    // SAFETY: a span starts within the columns, and each row was asserted to reach
                    // past those by all chunks.
                    let samples = unsafe {
                        _mm_loadu_si128(
                            summed.as_ptr().add(y * stride + start + chunk * CHUNK).cast(),
                        )
                    };
                    let weights = pod_read_unaligned(bytes_of(weights));
                    sum = _mm256_add_epi32(
                        sum,
                        _mm256_madd_epi16(_mm256_cvtepu8_epi16(samples), weights),
                    );
                }
                sum
            };
            // Each half of the result holds a part of the sums of four outputs.
            let four = |lane: usize| {
                let two = |lane: usize| _mm256_hadd_epi32(dot(lane), dot(lane + 1));
                _mm256_hadd_epi32(two(lane), two(lane + 2))
            };
            let (low, high) = (four(0), four(4));
            let sums = _mm256_add_epi32(
                _mm256_add_epi32(narrowing.half, _mm256_permute2x128_si256::<0x20>(low, high)),
                _mm256_permute2x128_si256::<0x31>(low, high),
            );
            let bytes: [[u8; 4]; 8] = cast(narrowing.bytes([sums; 4]));
            out[y * out_stride + first..][..8].copy_from_slice([bytes[0], bytes[4]].as_flattened());
        }
    }
}
