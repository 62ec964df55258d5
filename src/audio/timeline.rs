//! Which of the decoded samples are played, and when.
//!
//! Samples are counted, since timestamps are rounded or jitter. A timestamp matters only where a
//! [`Stretch`] begins: at the first packet, and wherever one runs well ahead of the count. A
//! [`Timeline`] lays the stretches out, less the priming and the padding, with silence between them.

use std::ops::Range;

use crate::base::{Error, Result};
use crate::media::SoundEdit;

/// A timestamp that is further ahead of the count follows a gap.
const GAP_SECONDS: f64 = 0.05;
/// No count of samples goes beyond this, which leaves room for sums of them.
const MAX_SAMPLES: f64 = (1u64 << 52) as f64;
/// Bounds the runs that edits can make by repeating the media.
const MAX_EDITED_RUNS: usize = 1 << 20;

/// The nearest number of samples in a span of the file's own times, which may be negative or absurd.
pub(super) fn samples_in(seconds: f64, rate: u32) -> i64 {
    (seconds * f64::from(rate)).round().clamp(-MAX_SAMPLES, MAX_SAMPLES) as i64
}

/// Samples that follow one another without a gap, up to the next stretch.
#[derive(Clone, Copy)]
pub(super) struct Stretch {
    pub(super) position: u64,
    /// The container's time of that position.
    pub(super) seconds: f64,
}

/// The stretches of a track, in order.
#[derive(Clone, Default)]
pub(super) struct Stretches(pub(super) Vec<Stretch>);

impl Stretches {
    /// Notes the time that the container states for a position. Returns whether a stretch begins.
    pub(super) fn note(&mut self, position: u64, seconds: f64, rate: u32) -> bool {
        let begins = self.counted(position, rate).is_none_or(|count| seconds > count + GAP_SECONDS);
        if begins {
            self.0.push(Stretch { position, seconds });
        }
        begins
    }

    /// Whether a stated time is as far behind the count as one after a gap is ahead of it.
    pub(super) fn is_behind(&self, position: u64, seconds: f64, rate: u32) -> bool {
        self.counted(position, rate).is_some_and(|count| seconds < count - GAP_SECONDS)
    }

    /// The time of a position in the last stretch, by counting.
    pub(super) fn counted(&self, position: u64, rate: u32) -> Option<f64> {
        let last = self.0.last()?;
        Some(last.seconds + (position as f64 - last.position as f64) / f64::from(rate))
    }
}

/// Samples that are played in the order that they are decoded in.
#[derive(Clone)]
pub(super) struct Run {
    pub(super) samples: Range<i64>,
    /// The position of the first.
    pub(super) position: u64,
}

#[derive(Clone)]
pub(super) struct Timeline {
    /// In order, and none is empty.
    runs: Vec<Run>,
    pub(super) len: i64,
    /// The container's time of sample 0.
    pub(super) start_time: f64,
}

impl Timeline {
    /// For a file with no clock, which plays the `kept` positions from time 0.
    pub(super) fn plain(kept: Range<u64>) -> Self {
        let len = kept.end.saturating_sub(kept.start) as i64;
        Self::of_runs(vec![Run { samples: 0..len, position: kept.start }], 0.0)
    }

    /// Plays the `kept` positions. A stretch that begins before the last has ended cuts it short.
    /// The first one also times the positions before its own.
    pub(super) fn new(Stretches(stretches): &Stretches, kept: Range<u64>, rate: u32) -> Self {
        if stretches.is_empty() {
            return Self::plain(kept);
        }
        let mut runs: Vec<Run> = Vec::new();
        let mut start_time = None;
        for (index, stretch) in stretches.iter().enumerate() {
            let position = if index == 0 { kept.start } else { stretch.position.max(kept.start) };
            let end = stretches.get(index + 1).map_or(kept.end, |next| next.position.min(kept.end));
            if position >= end {
                continue;
            }
            let skipped = (position as f64 - stretch.position as f64) / f64::from(rate);
            let seconds = stretch.seconds + skipped;
            let start = samples_in(seconds - *start_time.get_or_insert(seconds), rate);
            while runs.pop_if(|last| last.samples.start >= start).is_some() {}
            if let Some(last) = runs.last_mut() {
                last.samples.end = last.samples.end.min(start);
            }
            runs.push(Run { samples: start..start + (end - position) as i64, position });
        }
        Self::of_runs(runs, start_time.unwrap_or(0.0))
    }

    fn of_runs(mut runs: Vec<Run>, start_time: f64) -> Self {
        runs.retain(|run| !run.samples.is_empty());
        let len = runs.last().map_or(0, |last| last.samples.end.max(0));
        Self { runs, len, start_time }
    }

    /// What an MP4's edits play of the media before its time `end`. With no edit, that is all.
    pub(super) fn edited(&self, edits: &[SoundEdit], end: f64, rate: u32) -> Result<Self> {
        let sample_at = |seconds: f64| samples_in(seconds - self.start_time, rate);
        if edits.is_empty() {
            return Ok(Self::of_runs(self.within(0..sample_at(end)).collect(), self.start_time));
        }
        let mut runs = Vec::new();
        let mut played = 0.0;
        for edit in edits {
            let at = samples_in(played, rate);
            played += edit.duration;
            let Some(start) = edit.start.map(sample_at) else { continue };
            let stop = (start + samples_in(played, rate) - at).min(sample_at(end));
            for Run { samples, position } in self.within(start..stop) {
                let samples = samples.start - start + at..samples.end - start + at;
                runs.push(Run { samples, position });
            }
            if runs.len() > MAX_EDITED_RUNS {
                return Err(Error::unsupported("the sound has too many edits"));
            }
        }
        let first = runs.first().map_or(0, |first| first.samples.start);
        for run in &mut runs {
            run.samples = run.samples.start - first..run.samples.end - first;
        }
        Ok(Self::of_runs(runs, first as f64 / f64::from(rate)))
    }

    /// The parts of the runs that lie within these samples.
    pub(super) fn within(&self, samples: Range<i64>) -> impl Iterator<Item = Run> {
        let first = self.runs.partition_point(|run| run.samples.end <= samples.start);
        self.runs[first..].iter().map_while(move |run| {
            let part = run.samples.start.max(samples.start)..run.samples.end.min(samples.end);
            let position = run.position + (part.start - run.samples.start) as u64;
            if part.is_empty() { None } else { Some(Run { samples: part, position }) }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{SoundEdit, Stretches, Timeline};

    /// The position that each sample plays, or -1 for silence.
    fn played(timeline: &Timeline) -> Vec<i64> {
        let mut positions = vec![-1; timeline.len as usize];
        for run in timeline.within(0..timeline.len) {
            for (sample, position) in run.samples.zip(run.position..) {
                positions[sample as usize] = position as i64;
            }
        }
        positions
    }

    fn with_a_gap() -> Timeline {
        let mut stretches = Stretches::default();
        for (position, seconds) in [(0, 1.0), (2, 1.24), (4, 1.6), (6, 1.7)] {
            stretches.note(position, seconds, 10);
        }
        Timeline::new(&stretches, 1..7, 10)
    }

    #[test]
    fn only_a_time_well_ahead_of_the_count_makes_a_gap() {
        assert_eq!(played(&with_a_gap()), [1, 2, 3, -1, -1, 4, 5, 6]);
        assert_eq!(with_a_gap().start_time, 1.1);
    }

    #[test]
    fn edits_pause_repeat_and_end_with_the_media() {
        let edits = [(None, 0.5), (Some(1.2), 0.2), (None, 0.1), (Some(1.3), 9.0)];
        let edits = edits.map(|(start, duration)| SoundEdit { start, duration });
        let edited = with_a_gap().edited(&edits, 1.8, 10).unwrap();
        assert_eq!(played(&edited), [2, 3, -1, 3, -1, -1, 4, 5]);
        assert_eq!(edited.start_time, 0.5);
    }
}
