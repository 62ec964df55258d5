//! The weights of a resize in one direction.
//!
//! The filter is a triangle or a cubic that widens as the picture shrinks, as Pillow's and
//! torchvision's do with antialiasing. Its weights are rounded to 16-bit integers, in one of two ways.
//! Which resize takes which is fixed, since a seed must go on giving the same pixels.

use std::ops::Range;

use super::OutputSpec;
use crate::video::Interpolation;

/// The weights of an output are padded with zeros to a multiple of this, for the vector kernels.
pub(super) const CHUNK: usize = 16;

/// One direction of a resize: the part of a plane that becomes `target` samples.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct ResizeAxis {
    /// The samples that the filter may draw on.
    pub(super) source: Range<usize>,
    /// Where the part begins, in source samples. Like its length, it need not be whole.
    pub(super) start: f64,
    pub(super) length: f64,
    pub(super) target: usize,
    /// The samples that are made. They may lie on either side of the part's own, which count from 0.
    pub(super) outputs: Range<isize>,
    pub(super) interpolation: Interpolation,
    /// Whether the same outputs come in the opposite order.
    pub(super) is_reversed: bool,
}

impl ResizeAxis {
    /// `start` and `length` are fractions of `pixels`, of which a sample covers `1 << shift`.
    pub(super) fn new(
        [start, length]: [f64; 2],
        pixels: usize,
        shift: u32,
        target: u32,
        spec: &OutputSpec,
    ) -> Self {
        // A grid takes out the noise of the fractions, so that whole pixels stay whole.
        const GRID: f64 = 65536.0;
        let in_samples = |fraction: f64| {
            (fraction.clamp(0.0, 1.0) * pixels as f64 * GRID).round() / GRID / f64::from(1 << shift)
        };
        let (start, end) = (in_samples(start), in_samples(start + length));
        let mut source = 0..pixels.div_ceil(1 << shift);
        if spec.crop_first {
            source.start = (start as usize).min(source.end - 1);
            source.end = (end.ceil() as usize).max(source.start + 1);
        }
        Self {
            source,
            start,
            length: end - start,
            target: target as usize,
            outputs: 0..target as isize,
            interpolation: spec.interpolation,
            is_reversed: false,
        }
    }

    /// As many outputs on the same grid, from `offset` further on.
    pub(super) fn moved(self, offset: isize) -> Self {
        Self { outputs: self.outputs.start + offset..self.outputs.end + offset, ..self }
    }

    /// The outputs of both and all between, if they are on the same grid.
    pub(super) fn joined(&self, other: &Self) -> Option<Self> {
        let (own, others) = (&self.outputs, &other.outputs);
        let outputs = own.start.min(others.start)..own.end.max(others.end);
        let is_same_grid = Self { outputs: others.clone(), ..self.clone() } == *other;
        if is_same_grid { Some(Self { outputs, ..self.clone() }) } else { None }
    }

    /// The source samples for each output.
    fn step(&self) -> f64 {
        self.length / self.target as f64
    }

    /// The source samples that the filter reaches to each side of its centre.
    fn reach(&self) -> f64 {
        let radius = if self.interpolation == Interpolation::Bilinear { 1.0 } else { 2.0 };
        radius * self.step().max(1.0)
    }
}

/// How weights become integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rounding {
    /// Their running sum is rounded to 14 bits, so that they add up to exactly one.
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    RunningSum,
    /// Each is rounded to as many bits as the largest has room for, as `fast_image_resize` does.
    Each,
}

impl Rounding {
    /// The way for both directions of a plane.
    pub(super) fn of(across: &ResizeAxis) -> Self {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2")
            && across.interpolation == Interpolation::Bilinear
            && across.source.end >= 32
            && across.length <= 4.5 * across.target as f64
        {
            return Self::RunningSum;
        }
        let _ = across;
        Self::Each
    }
}

/// For each output sample, the source samples that it draws on and their weights.
pub(super) struct Taps {
    /// Each begins and ends with a weight that is not zero.
    pub(super) spans: Vec<Range<usize>>,
    /// The length of the longest span.
    pub(super) most: usize,
    /// Weights have this many bits below the point.
    pub(super) bits: u32,
    weights: Vec<i16>,
    /// From one output's weights to the next.
    stride: usize,
}

impl Taps {
    pub(super) fn new(axis: &ResizeAxis, rounding: Rounding) -> Self {
        let window = 2 * axis.reach().ceil() as usize;
        let count = axis.outputs.len();
        let mut heights = vec![0.0; count * window];
        let mut starts = Vec::with_capacity(count);
        for (output, heights) in heights.chunks_exact_mut(window).enumerate() {
            starts.push(sample_filter(axis, rounding, output, heights));
        }
        let bits = match rounding {
            Rounding::RunningSum => 14,
            Rounding::Each => most_bits(&heights, window),
        };
        let stride = window.next_multiple_of(CHUNK);
        let mut weights = vec![0; count * stride];
        let mut spans = Vec::with_capacity(count);
        for (output, weights) in weights.chunks_exact_mut(stride).enumerate() {
            let weights = &mut weights[..window];
            quantize(&heights[output * window..][..window], rounding, bits, weights);
            let first = weights.iter().position(|weight| *weight != 0).unwrap_or(0);
            let last = weights.iter().rposition(|weight| *weight != 0).unwrap_or(0);
            weights.rotate_left(first);
            spans.push(starts[output] + first..starts[output] + last + 1);
        }
        let most = spans.iter().map(Range::len).max().unwrap_or(0);
        Self { spans, most, bits, weights, stride }
    }

    /// The weights of an output from the start of its span, in whole chunks.
    #[inline(always)]
    pub(super) fn weights(&self, output: usize) -> &[i16] {
        &self.weights[output * self.stride..][..self.stride]
    }

    /// All the source samples that are drawn on.
    pub(super) fn extent(&self) -> Range<usize> {
        let start = self.spans.iter().map(|span| span.start).min().unwrap_or(0);
        start..self.spans.iter().map(|span| span.end).max().unwrap_or(0)
    }

    /// The sample for a weighted sum.
    #[inline(always)]
    pub(super) fn narrow(&self, sum: i32) -> u8 {
        ((sum + (1 << (self.bits - 1))) >> self.bits).clamp(0, 255) as u8
    }
}

/// Fills in the filter's heights around one output, and returns the source sample of the first.
fn sample_filter(
    axis: &ResizeAxis,
    rounding: Rounding,
    output: usize,
    heights: &mut [f64],
) -> usize {
    let (step, reach) = (axis.step(), axis.reach());
    let (Range { start: first, end }, output) = (&axis.outputs, output as isize);
    let output = if axis.is_reversed { end - 1 - output } else { first + output };
    let centre = axis.start + (output as f64 + 0.5) * step - 0.5;
    let start =
        (((centre - reach).floor() + 1.0) as usize).clamp(axis.source.start, axis.source.end - 1);
    let shrink = 1.0 / step.max(1.0);
    for (index, height) in (start..axis.source.end).zip(heights) {
        let distance = (index as f64 - centre).abs();
        *height = match (rounding, axis.interpolation) {
            // The two triangles differ only in their scale, and so in how ties are rounded.
            (Rounding::RunningSum, _) => (reach - distance).max(0.0),
            (_, Interpolation::Bilinear) => (1.0 - distance * shrink).max(0.0),
            (_, Interpolation::Bicubic) => cubic(distance * shrink),
        };
    }
    start
}

/// Keys's cubic with a = -0.5.
fn cubic(x: f64) -> f64 {
    if x < 1.0 {
        (1.5 * x - 2.5) * x * x + 1.0
    } else if x < 2.0 {
        ((-0.5 * x + 2.5) * x - 4.0) * x + 2.0
    } else {
        0.0
    }
}

/// The most bits below the point with which every weight fits an `i16`, and every sum an `i32`.
fn most_bits(heights: &[f64], window: usize) -> u32 {
    let mut largest = 0.0_f64;
    for heights in heights.chunks_exact(window) {
        let peak = heights.iter().copied().fold(0.0, f64::max);
        largest = largest.max(peak / heights.iter().sum::<f64>());
    }
    let fits = |bits: &u32| (largest * f64::from(1 << bits)).round() <= f64::from(i16::MAX);
    (1..=21).rev().find(fits).unwrap_or(1)
}

fn quantize(heights: &[f64], rounding: Rounding, bits: u32, weights: &mut [i16]) {
    let (total, one) = (heights.iter().sum::<f64>(), f64::from(1 << bits));
    let (mut sum, mut given) = (0.0, 0);
    for (height, weight) in heights.iter().zip(weights) {
        if rounding == Rounding::Each {
            *weight = (height / total * one).round() as i16;
        } else {
            sum += height;
            *weight = (sum / total * one + 0.5) as i16 - given;
            given += *weight;
        }
    }
}
