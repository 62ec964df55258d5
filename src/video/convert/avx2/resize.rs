//! The triangle filter for modest ratios, where a general convolution spends its time on overhead.
//!
//! Each output row is first summed down the source rows, and then across, 32 pixels at a time.
//! Weights come in pairs, since `_mm256_madd_epi16` multiplies and adds two samples at once. All that
//! depends only on the sizes is worked out once, in a [`ResizePlan`].

use std::arch::x86_64::*;

use bytemuck::{cast, pod_read_unaligned};

use crate::media::Plane;
use crate::video::convert::resize::ResizeAxis;

/// The samples of one step, which is the bytes in a vector.
const BLOCK: usize = 32;
/// Weights have this many bits below the point.
const WEIGHT_BITS: i32 = 14;
/// The bytes that one shuffle can pick from.
const WINDOW: usize = 16;
/// Enough to keep a plan for luma and one for chroma.
const MAX_PLANS: usize = 2;

/// For each output sample, its first source sample and the weights from there on, in pairs.
struct Taps {
    starts: Vec<usize>,
    weights: Vec<[i16; 2]>,
    /// The pairs of weights that each output has.
    pairs: usize,
}

impl Taps {
    fn new(axis: ResizeAxis) -> Self {
        let step = axis.length / axis.target as f64;
        // The triangle reaches this many source samples to each side of its centre.
        let reach = step.max(1.0);
        let pairs = reach.ceil() as usize;
        let mut starts = Vec::with_capacity(axis.target);
        let mut weights = vec![[0; 2]; axis.target * pairs];
        for (output, weights) in weights.chunks_exact_mut(pairs).enumerate() {
            let centre = axis.start + (output as f64 + 0.5) * step - 0.5;
            let start = (((centre - reach).floor() + 1.0) as usize).min(axis.source - 1);
            let height = |index: usize| {
                if index < axis.source {
                    (reach - (index as f64 - centre).abs()).max(0.0)
                } else {
                    0.0
                }
            };
            let total: f64 = (start..start + 2 * pairs).map(height).sum();
            // Rounding the running sum makes the weights add up to exactly one.
            let (mut sum, mut given) = (0.0, 0);
            for (index, weight) in (start..).zip(weights.as_flattened_mut()) {
                sum += height(index);
                *weight = (sum / total * f64::from(1 << WEIGHT_BITS) + 0.5) as i16 - given;
                given += *weight;
            }
            starts.push(start);
        }
        Self { starts, weights, pairs }
    }

    fn weights(&self, output: usize) -> &[[i16; 2]] {
        &self.weights[output * self.pairs..][..self.pairs]
    }
}

/// Eight outputs: four from each of two windows of the summed row.
struct OutputGroup {
    /// The offset of each window in the row.
    windows: [usize; 2],
    /// The shuffle that widens each output's first pair of samples to 16 bits. 128 gives a zero.
    picks: [u8; 32],
}

/// The weights and shuffles for one pair of axes.
struct ResizePlan {
    axes: [ResizeAxis; 2],
    down: Taps,
    /// Four for each block, with their outputs arranged so that packing puts them in order.
    groups: Vec<OutputGroup>,
    /// The weights across, for each group and pair of taps.
    weights: Vec<[[i16; 2]; 8]>,
    pairs: usize,
}

impl ResizePlan {
    /// `None` if a row is under one block, or if four outputs draw on more than a window.
    fn new(axes: [ResizeAxis; 2]) -> Option<Self> {
        let [across, down] = axes;
        if across.source < BLOCK || across.length > 4.5 * across.target as f64 {
            return None;
        }
        let taps = Taps::new(across);
        let mut groups = Vec::new();
        let mut weights = Vec::new();
        for group in 0..across.target.div_ceil(BLOCK) * 4 {
            let first = group / 4 * BLOCK + group % 4 * 4;
            let outputs: [usize; 8] = std::array::from_fn(|lane| {
                (first + lane / 4 * 16 + lane % 4).min(across.target - 1)
            });
            let windows = [taps.starts[outputs[0]], taps.starts[outputs[4]]];
            let mut picks = [[128; 4]; 8];
            for (lane, pick) in picks.iter_mut().enumerate() {
                let offset = taps.starts[outputs[lane]] - windows[lane / 4];
                if offset + 1 >= WINDOW {
                    return None;
                }
                pick[0] = offset as u8;
                pick[2] = offset as u8 + 1;
            }
            groups.push(OutputGroup { windows, picks: cast(picks) });
            weights.extend(
                (0..taps.pairs).map(|pair| outputs.map(|output| taps.weights(output)[pair])),
            );
        }
        Some(Self { axes, down: Taps::new(down), groups, weights, pairs: taps.pairs })
    }
}

#[derive(Default)]
pub(in crate::video::convert) struct PlaneResizer {
    /// The newest first.
    plans: Vec<ResizePlan>,
    /// One row that is summed down but not yet across, with padding for the last window.
    row: Vec<u8>,
}

impl PlaneResizer {
    /// `axes` are across and down. Returns false, having done nothing, where this kernel does not apply.
    pub(in crate::video::convert) fn resize(
        &mut self,
        plane: &Plane<u8>,
        axes: [ResizeAxis; 2],
        out: &mut [u8],
    ) -> bool {
        if !is_x86_feature_detected!("avx2") {
            return false;
        }
        if !self.plans.iter().any(|plan| plan.axes == axes) {
            let Some(plan) = ResizePlan::new(axes) else { return false };
            self.plans.insert(0, plan);
            self.plans.truncate(MAX_PLANS);
        }
        let Some(plan) = self.plans.iter().find(|plan| plan.axes == axes) else { return false };
        self.row.resize(axes[0].source + 2 * plan.pairs + WINDOW, 0);
        // SAFETY: the processor has AVX2.
        unsafe { resize_plane(plan, plane, &mut self.row, out) };
        true
    }
}

#[target_feature(enable = "avx2")]
fn resize_plane(plan: &ResizePlan, plane: &Plane<u8>, row: &mut [u8], out: &mut [u8]) {
    let [across, _] = plan.axes;
    assert!(row.len() >= across.source + 2 * plan.pairs + WINDOW && plane.width == across.source);
    let half = _mm256_set1_epi32(1 << (WEIGHT_BITS - 1));
    // From 32 sums, which start at one half so that they round, to 32 bytes.
    let narrow = |[a, b, c, d]: [__m256i; 4]| {
        let pack = |low, high| {
            _mm256_packs_epi32(
                _mm256_srai_epi32::<WEIGHT_BITS>(low),
                _mm256_srai_epi32::<WEIGHT_BITS>(high),
            )
        };
        cast::<_, [u8; BLOCK]>(_mm256_packus_epi16(pack(a, b), pack(c, d)))
    };
    let mut sources = Vec::with_capacity(plan.down.pairs);
    for (y, out) in out.chunks_exact_mut(across.target).enumerate() {
        // Down: the source rows are summed into `row`. The last block overlaps the one before it.
        let source = |index: usize| {
            &plane.data[(plan.down.starts[y] + index).min(plane.height - 1) * plane.stride..]
                [..plane.width]
        };
        let pairs =
            plan.down.weights(y).iter().enumerate().filter(|(_, weights)| **weights != [0, 0]);
        sources.clear();
        sources.extend(pairs.map(|(pair, weights)| {
            (source(2 * pair), source(2 * pair + 1), cast::<_, i32>(*weights))
        }));
        for x in (0..plane.width).step_by(BLOCK).map(|x| x.min(plane.width - BLOCK)) {
            let (mut sums, zero) = ([half; 4], _mm256_setzero_si256());
            for (upper, lower, weights) in &sources {
                let (upper, lower) = (
                    pod_read_unaligned(&upper[x..x + BLOCK]),
                    pod_read_unaligned(&lower[x..x + BLOCK]),
                );
                let (low, high) =
                    (_mm256_unpacklo_epi8(upper, lower), _mm256_unpackhi_epi8(upper, lower));
                let add = |sum, samples| {
                    _mm256_add_epi32(sum, _mm256_madd_epi16(samples, _mm256_set1_epi32(*weights)))
                };
                sums = [
                    add(sums[0], _mm256_unpacklo_epi8(low, zero)),
                    add(sums[1], _mm256_unpackhi_epi8(low, zero)),
                    add(sums[2], _mm256_unpacklo_epi8(high, zero)),
                    add(sums[3], _mm256_unpackhi_epi8(high, zero)),
                ];
            }
            row[x..x + BLOCK].copy_from_slice(&narrow(sums));
        }

        // Across: each block of outputs is summed from windows of `row`.
        let blocks =
            plan.groups.as_chunks::<4>().0.iter().zip(plan.weights.chunks_exact(4 * plan.pairs));
        for ((groups, weights), out) in blocks.zip(out.chunks_mut(BLOCK)) {
            let sum = |group: usize| {
                let OutputGroup { windows: [low, high], picks } = groups[group];
                let mut sum = half;
                for (pair, weights) in
                    weights[group * plan.pairs..][..plan.pairs].iter().enumerate()
                {
                    // SAFETY: a window starts within the source's width, and the row was checked above
                    // to reach past that by all pairs and a window.
                    let samples = unsafe {
                        let at = |window: usize| row.as_ptr().add(window + 2 * pair).cast();
                        _mm256_loadu2_m128i(at(high), at(low))
                    };
                    sum = _mm256_add_epi32(
                        sum,
                        _mm256_madd_epi16(
                            _mm256_shuffle_epi8(samples, cast(picks)),
                            cast(*weights),
                        ),
                    );
                }
                sum
            };
            let block = narrow([sum(0), sum(1), sum(2), sum(3)]);
            match out.as_mut_array() {
                Some(whole) => *whole = block,
                None => out.copy_from_slice(&block[..out.len()]),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scalar(taps: &Taps, output: usize, sample: impl Fn(usize) -> u8) -> u8 {
        let weights = taps.weights(output).as_flattened();
        assert_eq!(weights.iter().sum::<i16>(), 1 << WEIGHT_BITS);
        let used = (taps.starts[output]..).zip(weights).filter(|(_, weight)| **weight != 0);
        let sum: i32 =
            used.map(|(index, weight)| i32::from(*weight) * i32::from(sample(index))).sum();
        ((sum + (1 << (WEIGHT_BITS - 1))) >> WEIGHT_BITS) as u8
    }

    #[test]
    fn the_kernel_equals_the_scalar_reference() {
        let (mut random, mut resizer, mut applied) =
            (fastrand::Rng::with_seed(2), PlaneResizer::default(), 0);
        for _ in 0..200 {
            let axes = [random.usize(20..150), random.usize(1..30)].map(|source| {
                let start = if random.bool() { 0.0 } else { random.f64() * source as f64 / 2.0 };
                ResizeAxis {
                    source,
                    start,
                    length: source as f64 - start,
                    target: random.usize(1..2 * source + 1),
                }
            });
            let [across, down] = axes;
            let (width, stride) = (across.source, across.source + 3);
            let data: Vec<u8> = (0..stride * down.source - 3).map(|_| random.u8(..)).collect();
            let plane =
                Plane { data: &data, stride, width, height: down.source, shift: (0, 0), depth: 8 };
            let mut out = vec![0; across.target * down.target];
            if resizer.resize(&plane, axes, &mut out) {
                applied += 1;
                let taps = axes.map(Taps::new);
                let pixel = |x, y| {
                    scalar(&taps[0], x, |column| {
                        scalar(&taps[1], y, |row| data[row * stride + column])
                    })
                };
                let expected: Vec<u8> = (0..out.len())
                    .map(|at| pixel(at % across.target, at / across.target))
                    .collect();
                assert_eq!(out, expected, "{axes:?}");
            }
        }
        assert_eq!(applied > 100, is_x86_feature_detected!("avx2"));
    }
}
