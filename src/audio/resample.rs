//! Changing the rate, so that a range comes out as it does in the whole.
//!
//! rubato turns each block of input into a block of output, which depends on that block and on the
//! one before. Blocks are counted from the reader's sample 0, wherever a read begins, and hold an
//! even number of the rates' common periods. So the filter's delay, which is half a block, is a
//! whole number of samples at both rates, and is taken off exactly.

use std::cell::Cell;
use std::ops::Range;

use rubato::audioadapter_buffers::direct::SequentialSliceOfVecs;
use rubato::{Fft, FixedSync, Resampler as _};

use crate::base::{Error, Result};

/// The filter is as long as a block. With this many samples of the lower rate, it keeps what lies
/// below nine tenths of that rate's limit.
const MIN_BLOCK: usize = 256;
/// Four longer periods would make a filter that rings for too long around a sudden sound.
const MIN_PERIODS_A_SECOND: u32 = 50;
/// Bounds the samples of a block, over all channels.
const MAX_BLOCK: usize = 1 << 22;

thread_local! {
    /// Planning a filter costs as much as resampling a second of sound.
    static SPARE: Cell<Option<Resampler>> = const { Cell::new(None) };
}

pub(super) struct Resampler {
    rates: (u32, u32),
    filter: Fft<f32>,
    /// One block of each channel, to be filled by the caller.
    pub(super) input: Vec<Vec<f32>>,
    output: Vec<Vec<f32>>,
    /// The samples of output that come before the first wanted one.
    unwanted: usize,
}

impl Resampler {
    pub(super) fn new(from: u32, to: u32, channels: usize) -> Result<Self> {
        if let Some(mut spare) = SPARE.take()
            && (spare.rates, spare.input.len()) == ((from, to), channels)
        {
            spare.filter.reset();
            return Ok(spare);
        }
        let divisor = greatest_common_divisor(from, to);
        let (period_in, period_out) = ((from / divisor) as usize, (to / divisor) as usize);
        // The transform is vectorised throughout only if its length is a multiple of four.
        let fewest = if divisor >= MIN_PERIODS_A_SECOND { 4 } else { 2 };
        let periods = MIN_BLOCK.div_ceil(period_in.min(period_out)).next_power_of_two().max(fewest);
        let (block_in, block_out) = (periods * period_in, periods * period_out);
        if block_in.max(block_out) * channels > MAX_BLOCK {
            return Err(Error::unsupported(format!(
                "{channels} channels cannot be resampled from {from} to {to} Hz; choose a nearer \
                 or rounder rate"
            )));
        }
        let filter = Fft::new(from as usize, to as usize, block_in, channels, FixedSync::Both);
        Ok(Self {
            rates: (from, to),
            filter: filter.map_err(Error::unsupported)?,
            input: vec![vec![0.0; block_in]; channels],
            output: vec![vec![0.0; block_out]; channels],
            unwanted: 0,
        })
    }

    /// Prepares for these samples of output, and returns those of the input that they take.
    pub(super) fn aim_at(&mut self, wanted: Range<i64>) -> Range<i64> {
        let (block_in, block_out) = (self.input[0].len() as i64, self.output[0].len() as i64);
        let delay = block_out / 2;
        let first_block = (wanted.start + delay) / block_out - 1;
        let last_block = (wanted.end - 1 + delay) / block_out;
        self.unwanted = (wanted.start + delay - first_block * block_out) as usize;
        first_block * block_in..(last_block + 1) * block_in
    }

    /// Resamples `input`, and writes what is wanted of it from `out`'s index `at`. Returns how much.
    pub(super) fn process(&mut self, out: &mut [&mut [f32]], at: usize) -> Result<usize> {
        let (channels, block_out) = (self.input.len(), self.output[0].len());
        let input = SequentialSliceOfVecs::new(&self.input, channels, self.input[0].len());
        let output = SequentialSliceOfVecs::new_mut(&mut self.output, channels, block_out);
        let (input, mut output) = (input.map_err(Error::invalid)?, output.map_err(Error::invalid)?);
        self.filter.process_into_buffer(&input, &mut output, None).map_err(Error::invalid)?;

        let skipped = self.unwanted.min(block_out);
        self.unwanted -= skipped;
        let count = (block_out - skipped).min(out[0].len() - at);
        for (channel, block) in out.iter_mut().zip(&self.output) {
            channel[at..at + count].copy_from_slice(&block[skipped..skipped + count]);
        }
        Ok(count)
    }

    /// Leaves it for this thread's next read.
    pub(super) fn keep(self) {
        SPARE.set(Some(self));
    }
}

fn greatest_common_divisor(mut a: u32, mut b: u32) -> u32 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use super::*;

    /// A tone for each channel, well below half of every rate.
    const PITCHES: [f64; 2] = [440.0, 3000.0];

    fn tone(pitch: f64, rate: u32, sample: i64) -> f32 {
        (TAU * pitch * sample as f64 / f64::from(rate)).sin() as f32
    }

    /// The transform has other kernels on each kind of processor.
    #[test]
    fn tones_come_out_as_if_they_were_sampled_at_the_new_rate() {
        for (from, to) in [(48_000, 16_000), (44_100, 16_000), (8000, 44_100), (44_100, 48_000)] {
            let wanted = 12_345..15_000;
            let mut resampler = Resampler::new(from, to, PITCHES.len()).unwrap();
            let mut source = resampler.aim_at(wanted.clone());
            let mut out = PITCHES.map(|_| vec![f32::NAN; wanted.clone().count()]);
            let mut written = 0;
            while !source.is_empty() {
                for (block, pitch) in resampler.input.iter_mut().zip(PITCHES) {
                    for (value, sample) in block.iter_mut().zip(source.clone()) {
                        *value = tone(pitch, from, sample);
                    }
                }
                source.start += resampler.input[0].len() as i64;
                let mut channels = out.each_mut().map(Vec::as_mut_slice);
                written += resampler.process(&mut channels, written).unwrap();
            }
            for (channel, pitch) in out.iter().zip(PITCHES) {
                for (value, sample) in channel.iter().zip(wanted.clone()) {
                    let error = (value - tone(pitch, to, sample)).abs();
                    assert!(error < 1e-5, "{from} to {to} Hz: sample {sample} is off by {error}");
                }
            }
        }
    }
}
