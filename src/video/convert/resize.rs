//! Resizing 8-bit planes, a strip of output rows at a time.
//!
//! Each plane is cropped and scaled on its own to the full output size, so chroma is upsampled in the
//! same step. An output row is first summed down the source rows, over the crop's columns alone, and
//! then across. All that depends only on the sizes is worked out once, in a [`ResizePlan`].

use std::ops::Range;
use std::sync::Arc;

use super::samples;
use super::taps::{CHUNK, ResizeAxis, Rounding, Taps};
use crate::media::Plane;

/// The rows that are summed down before they are summed across. They fit the first cache.
pub(super) const STRIP: usize = 16;
/// Rows are padded to a multiple of this, so that a kernel can write whole vectors.
pub(super) const BLOCK: usize = 32;
/// One pass over a video takes turns among its clips, and each has a plan for luma and one for chroma.
const MAX_PLANS: usize = 128;

/// The weights for one pair of axes.
pub(super) struct ResizePlan {
    axes: [ResizeAxis; 2],
    pub(super) across: Taps,
    pub(super) down: Taps,
    /// The source columns that are drawn on.
    pub(super) columns: Range<usize>,
    #[cfg(target_arch = "x86_64")]
    pub(super) shuffles: Option<super::avx2::Shuffles>,
}

impl ResizePlan {
    pub(super) fn new(axes: &[ResizeAxis; 2], rounding: Rounding) -> Self {
        let across = Taps::new(&axes[0], rounding);
        Self {
            axes: axes.clone(),
            down: Taps::new(&axes[1], rounding),
            columns: across.extent(),
            #[cfg(target_arch = "x86_64")]
            shuffles: super::avx2::Shuffles::new(&across),
            across,
        }
    }

    fn bits(&self) -> [u32; 2] {
        [self.across.bits, self.down.bits]
    }

    /// The length of a row that is summed down. Kernels read past its end, with weights of zero.
    pub(super) fn summed_stride(&self) -> usize {
        (self.columns.len() + self.across.most + CHUNK).next_multiple_of(BLOCK)
    }

    pub(super) fn resized_stride(&self) -> usize {
        self.across.spans.len().next_multiple_of(BLOCK)
    }

    /// Makes these output rows of a plane. `summed` and `out` have one stride for each.
    pub(super) fn resize(
        &self,
        plane: &Plane<u8>,
        rows: Range<usize>,
        summed: &mut [u8],
        out: &mut [u8],
    ) {
        #[cfg(target_arch = "x86_64")]
        if super::avx2::resize(self, plane, rows.clone(), summed, out) {
            return;
        }
        self.sum_down(plane, rows, summed);
        self.sum_across(summed, out);
    }

    /// The first step without SIMD intrinsics.
    pub(super) fn sum_down(&self, plane: &Plane<u8>, rows: Range<usize>, summed: &mut [u8]) {
        const RUN: usize = 256;
        for (y, out) in rows.zip(summed.chunks_exact_mut(self.summed_stride())) {
            let runs = out[..self.columns.len()].chunks_mut(RUN);
            for (x, out) in self.columns.clone().step_by(RUN).zip(runs) {
                let mut sums = [0; RUN];
                for (row, weight) in self.down.spans[y].clone().zip(self.down.weights(y)) {
                    let samples = &plane.data[row * plane.stride + x..][..out.len()];
                    for (sum, sample) in sums.iter_mut().zip(samples) {
                        *sum += i32::from(*weight) * i32::from(*sample);
                    }
                }
                for (out, sum) in out.iter_mut().zip(sums) {
                    *out = self.down.narrow(sum);
                }
            }
        }
    }

    /// The second step without SIMD intrinsics.
    pub(super) fn sum_across(&self, summed: &[u8], out: &mut [u8]) {
        match self.across.most {
            ..=2 => self.sum_across_by::<2>(summed, out),
            3..=4 => self.sum_across_by::<4>(summed, out),
            _ => self.sum_across_by::<8>(summed, out),
        }
    }

    /// Takes `N` taps at a time, since a dot product of a known length vectorises.
    fn sum_across_by<const N: usize>(&self, summed: &[u8], out: &mut [u8]) {
        let taps = &self.across;
        let len = if N < 8 { N } else { taps.most.next_multiple_of(N) };
        let rows = summed.chunks_exact(self.summed_stride());
        for (row, out) in rows.zip(out.chunks_exact_mut(self.resized_stride())) {
            for (x, (span, out)) in taps.spans.iter().zip(out).enumerate() {
                let samples = row[span.start - self.columns.start..][..len].as_chunks::<N>().0;
                let mut sums = [0; N];
                for (samples, weights) in
                    samples.iter().zip(taps.weights(x)[..len].as_chunks::<N>().0)
                {
                    for lane in 0..N {
                        sums[lane] += i32::from(samples[lane]) * i32::from(weights[lane]);
                    }
                }
                *out = taps.narrow(sums.iter().sum());
            }
        }
    }
}

/// Resizes whole pictures, and keeps the latest plans.
#[derive(Default)]
pub(super) struct Resizer {
    /// The most recently used comes last.
    plans: Vec<Arc<ResizePlan>>,
    /// Rows that are summed down but not yet across.
    summed: Vec<u8>,
    resized: [Vec<u8>; 3],
}

impl Resizer {
    /// Gives `deliver` all the planes at the output's width, `batch` rows at a time from the top.
    pub(super) fn resize(
        &mut self,
        planes: &[Plane<u8>],
        axes: &[[ResizeAxis; 2]],
        batch: usize,
        mut deliver: impl FnMut(&[Plane<u8>]),
    ) {
        let plans: Vec<_> = axes.iter().map(|axes| self.plan(axes)).collect();
        let (width, height) = (axes[0][0].outputs.len(), axes[0][1].outputs.len());
        let batch = batch.min(height);
        let stride = plans[0].resized_stride();
        for top in (0..height).step_by(batch) {
            let rows = top..height.min(top + batch);
            let mut resized = Vec::with_capacity(planes.len());
            for ((plane, plan), out) in planes.iter().zip(&plans).zip(&mut self.resized) {
                let data = samples(out, rows.len() * stride);
                for (first, out) in rows.clone().step_by(STRIP).zip(data.chunks_mut(STRIP * stride))
                {
                    let count = out.len() / stride;
                    let summed = samples(&mut self.summed, count * plan.summed_stride());
                    plan.resize(plane, first..first + count, summed, out);
                }
                let (height, depth) = (rows.len(), plane.depth);
                resized.push(Plane { data, stride, width, height, shift: (0, 0), depth });
            }
            deliver(&resized);
        }
    }

    /// The axes of each plane that cover all these frames, if they give each one's very samples.
    pub(super) fn join(&mut self, frames: &[Vec<[ResizeAxis; 2]>]) -> Option<Vec<[ResizeAxis; 2]>> {
        let mut joined = frames[0].clone();
        for (plane, whole) in joined.iter_mut().enumerate() {
            for [across, down] in frames.iter().map(|frame| &frame[plane]) {
                *whole = [whole[0].joined(across)?, whole[1].joined(down)?];
            }
            // The large weights at a picture's edge can cost all the others a bit.
            let bits = self.plan(whole).bits();
            if frames.iter().any(|frame| self.plan(&frame[plane]).bits() != bits) {
                return None;
            }
        }
        Some(joined)
    }

    fn plan(&mut self, axes: &[ResizeAxis; 2]) -> Arc<ResizePlan> {
        let plan = match self.plans.iter().rposition(|plan| plan.axes == *axes) {
            Some(index) => self.plans.remove(index),
            None => Arc::new(ResizePlan::new(axes, Rounding::of(&axes[0]))),
        };
        if self.plans.len() == MAX_PLANS {
            self.plans.remove(0);
        }
        self.plans.push(plan.clone());
        plan
    }
}
