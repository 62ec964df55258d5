//! The times of frames, and the frame for a time.
//!
//! Times are kept in the stream's own ticks, and become seconds only when they are compared with a
//! caller's. A frame is on screen from its own time until that of the next.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use crate::base::{Error, Result};
use crate::media::Clock;

/// A time this little before a frame counts as that frame, since `f32` seconds fall short so often.
const SLACK: f64 = 1e-3;
/// Below this, times differ by rounding alone.
const ROUNDING: f64 = 1e-9;

/// When each frame begins, in order, and when the last one ends. There is at least one frame.
pub(in crate::video) struct Timeline {
    starts: FrameStarts,
    end: i64,
    pub(in crate::video) clock: Clock,
}

enum FrameStarts {
    /// For each frame, its tick.
    Ticks(Vec<i64>),
    /// Each frame begins at the PTS of its packet, so the packet table's times serve as they are.
    OfPackets { pts: Arc<Vec<i64>>, frames: Arc<Vec<u32>> },
}

impl Timeline {
    pub(super) fn new(ticks: Vec<i64>, end: i64, clock: Clock) -> Self {
        Self { starts: FrameStarts::Ticks(ticks), end, clock }
    }

    /// `frames` lists packets by rising `pts`.
    pub(super) fn of_packets(
        pts: Arc<Vec<i64>>,
        frames: Arc<Vec<u32>>,
        end: i64,
        clock: Clock,
    ) -> Self {
        Self { starts: FrameStarts::OfPackets { pts, frames }, end, clock }
    }

    /// When a frame begins. The frame after the last stands for the end.
    pub(in crate::video) fn pts(&self, frame: usize) -> i64 {
        let start = match &self.starts {
            FrameStarts::Ticks(ticks) => ticks.get(frame),
            FrameStarts::OfPackets { pts, frames } => {
                frames.get(frame).map(|packet| &pts[*packet as usize])
            }
        };
        start.copied().unwrap_or(self.end)
    }

    /// The first frame of `span` whose tick is not `is_early`, or else the end of `span`.
    fn first_after(&self, span: &Range<usize>, is_early: impl Fn(i64) -> bool) -> usize {
        let early = match &self.starts {
            FrameStarts::Ticks(ticks) => {
                ticks[span.clone()].partition_point(|tick| is_early(*tick))
            }
            FrameStarts::OfPackets { pts, frames } => {
                frames[span.clone()].partition_point(|packet| is_early(pts[*packet as usize]))
            }
        };
        span.start + early
    }

    /// The frame of `span` on screen `seconds` after tick `origin`, or the nearest within `tolerance`.
    pub(in crate::video) fn frame_at(
        &self,
        span: Range<usize>,
        origin: i64,
        seconds: f64,
        tolerance: Option<f64>,
    ) -> Result<usize> {
        let since_origin = |tick: i64| self.clock.seconds(tick - origin);
        let time = |frame: usize| since_origin(self.pts(frame));
        let duration = time(span.end);
        // The last frame can be had at its own time even if it lasts no time at all.
        let is_inside = seconds >= time(span.start) - SLACK - ROUNDING
            && (seconds < duration || seconds <= time(span.end - 1));
        if !is_inside {
            let why = format!("{seconds} s is outside the video, which lasts {duration:.3} s");
            return Err(Error::out_of_range(why));
        }

        let next = self.first_after(&span, |tick| since_origin(tick) < seconds - ROUNDING);
        let ahead = if next < span.end { time(next) - seconds } else { f64::INFINITY };
        let behind = if next > span.start { seconds - time(next - 1) } else { f64::INFINITY };
        let distance = ahead.min(behind);
        let takes_next = match tolerance {
            None => ahead <= SLACK + ROUNDING || next == span.start,
            Some(tolerance) if distance <= tolerance + ROUNDING => ahead < behind,
            Some(tolerance) => {
                return Err(Error::out_of_range(format!(
                    "no frame lies within {tolerance} s of {seconds} s; the nearest is {distance:.6} s away"
                )));
            }
        };
        if !takes_next {
            return Ok(next - 1);
        }
        // Of frames that share a time, the last is the one left on screen.
        let next_tick = self.pts(next);
        Ok(self.first_after(&span, |tick| tick <= next_tick) - 1)
    }

    /// The frames of `span` that are on screen from `start` until `end` seconds after its beginning.
    pub(in crate::video) fn segment(
        &self,
        span: Range<usize>,
        start: f64,
        end: f64,
    ) -> Result<Range<usize>> {
        if end.partial_cmp(&start) != Some(Ordering::Greater) {
            return Err(Error::invalid(format!(
                "a segment must end after it starts, not run from {start} to {end} s"
            )));
        }
        let origin = self.pts(span.start);
        let on_screen = self.pts(self.frame_at(span.clone(), origin, start, None)?);
        let first = self.first_after(&span, |tick| tick < on_screen);
        let after = self.first_after(&span, |tick| self.clock.seconds(tick - origin) < end - SLACK);
        Ok(first..after.max(first + 1))
    }
}

#[cfg(test)]
mod tests {
    use super::{Arc, Clock, Timeline};

    /// Frames at 1.0, 1.1, 1.2, 1.2 and 1.5 s, until 1.6 s, in both forms.
    fn timelines() -> [Timeline; 2] {
        let clock = Clock::new((1, 10));
        let (pts, frames) = (vec![10, 15, 12, 11, 12, 9], vec![0, 3, 2, 4, 1]);
        [
            Timeline::new(vec![10, 11, 12, 12, 15], 16, clock),
            Timeline::of_packets(Arc::new(pts), Arc::new(frames), 16, clock),
        ]
    }

    #[test]
    fn a_time_gives_the_frame_on_screen() {
        for timeline in timelines() {
            let at = |seconds| timeline.frame_at(0..5, 10, seconds, None).ok();
            assert_eq!([0.0, 0.098, 0.1, 0.49, 0.59].map(at), [0, 0, 1, 3, 4].map(Some));
            // Within a millisecond before a frame, and at a time that two frames share.
            assert_eq!([-0.0005, 0.0995, 0.2].map(at), [0, 1, 3].map(Some));
            assert_eq!([-0.002, 0.6, f64::NAN].map(at), [None; 3]);
            assert_eq!(timeline.frame_at(1..3, 11, 0.1, None).unwrap(), 2);
        }
    }

    #[test]
    fn with_a_tolerance_a_time_gives_the_nearest_frame_or_an_error() {
        for timeline in timelines() {
            let near = |seconds| timeline.frame_at(0..5, 10, seconds, Some(0.04)).ok();
            assert_eq!([0.03, 0.07, 0.17, 0.46, 0.54].map(near), [0, 1, 3, 4, 4].map(Some));
            assert_eq!([0.05, 0.3, 0.55].map(near), [None; 3]);
        }
    }

    #[test]
    fn a_segment_holds_each_frame_that_is_on_screen_during_it() {
        for timeline in timelines() {
            let segment = |start, end| timeline.segment(0..5, start, end).ok();
            assert_eq!(segment(0.05, 0.2), Some(0..2));
            assert_eq!(segment(0.2, 9.0), Some(2..5));
            assert_eq!(segment(0.1, 0.1001), Some(1..2));
            assert_eq!(segment(0.2, 0.2), None);
            assert_eq!(segment(0.6, 0.7), None);
            assert_eq!(timeline.segment(1..5, 0.0, 0.15).unwrap(), 1..4);
        }
    }
}
