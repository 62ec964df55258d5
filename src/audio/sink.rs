//! Where decoded samples go: through the mix and the resampler, into the caller's slices.
//!
//! Samples pass a packet at a time, so they stay in the processor's cache, and a read needs no
//! memory but its result.

use std::ops::Range;

use super::resample::Resampler;
use crate::base::{Cancel, Result};

/// How many samples pass between two looks at the flag that stops a read.
const CANCEL_SAMPLES: usize = 1 << 16;

pub(super) struct Sink<'a, 'b> {
    /// One slice for each of the track's channels, or one for their mean.
    out: &'a mut [&'b mut [f32]],
    written: usize,
    resampler: Option<&'a mut Resampler>,
    /// The samples that wait in the resampler's block.
    waiting: usize,
    cancel: &'a Cancel,
    unchecked: usize,
}

impl<'a, 'b> Sink<'a, 'b> {
    pub(super) fn new(
        out: &'a mut [&'b mut [f32]],
        resampler: Option<&'a mut Resampler>,
        cancel: &'a Cancel,
    ) -> Self {
        Self { out, written: 0, resampler, waiting: 0, cancel, unchecked: 0 }
    }

    /// Takes those samples of `planes` whose positions are `wanted`. The first is at `position`.
    pub(super) fn push(
        &mut self,
        planes: &[Vec<f32>],
        position: u64,
        wanted: &Range<u64>,
    ) -> Result<()> {
        let index = |at: u64| at.saturating_sub(position).min(planes[0].len() as u64) as usize;
        let (start, end) = (index(wanted.start), index(wanted.end));
        let is_mixed = planes.len() != self.out.len();
        self.fill(end - start, |channel, done, target| {
            let part = start + done..start + done + target.len();
            if is_mixed {
                mix(planes, part, target);
            } else {
                target.copy_from_slice(&planes[channel][part]);
            }
        })
    }

    pub(super) fn push_silence(&mut self, count: usize) -> Result<()> {
        self.fill(count, |_, _, target| target.fill(0.0))
    }

    /// `write` gets a channel, how many of the samples are done, and room for the next.
    fn fill(&mut self, count: usize, write: impl Fn(usize, usize, &mut [f32])) -> Result<()> {
        let mut done = 0;
        while done < count {
            let mut step = count - done;
            if let Some(resampler) = &mut self.resampler {
                let block = resampler.input[0].len();
                step = step.min(block - self.waiting);
                for (channel, input) in resampler.input.iter_mut().enumerate() {
                    write(channel, done, &mut input[self.waiting..self.waiting + step]);
                }
                self.waiting = (self.waiting + step) % block;
                if self.waiting == 0 {
                    self.written += resampler.process(self.out, self.written)?;
                }
            } else {
                for (channel, out) in self.out.iter_mut().enumerate() {
                    write(channel, done, &mut out[self.written..self.written + step]);
                }
                self.written += step;
            }
            done += step;
            self.unchecked += step;
            if self.unchecked >= CANCEL_SAMPLES {
                self.unchecked = 0;
                self.cancel.check()?;
            }
        }
        Ok(())
    }
}

fn mix(planes: &[Vec<f32>], part: Range<usize>, mean: &mut [f32]) {
    mean.copy_from_slice(&planes[0][part.clone()]);
    for plane in &planes[1..] {
        for (sum, sample) in mean.iter_mut().zip(&plane[part.clone()]) {
            *sum += sample;
        }
    }
    let count = planes.len() as f32;
    for sum in mean {
        *sum /= count;
    }
}
