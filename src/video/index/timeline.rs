//! The times of frames, and the frame for a time.

use std::ops::Range;

use crate::base::{Error, Result};
use crate::media::Clock;

/// A time this little before a frame counts as that frame, since `f32` seconds fall short so often.
const SLACK: f64 = 1e-3;
/// Below this, times differ by rounding alone.
const ROUNDING: f64 = 1e-9;

/// When each frame begins, in order, and when the last one ends. There is at least one frame.
pub(in crate::video) struct Timeline {
    ticks: Vec<i64>,
    end: i64,
    pub(in crate::video) clock: Clock,
}

impl Timeline {
    pub(super) fn new(ticks: Vec<i64>, end: i64, clock: Clock) -> Self {
        Self { ticks, end, clock }
    }

    /// When a frame begins. The frame after the last stands for the end.
    pub(in crate::video) fn tick(&self, frame: usize) -> i64 {
        self.ticks.get(frame).copied().unwrap_or(self.end)
    }

    /// The frame of `span` on screen `seconds` after tick `origin`, or the nearest within `tolerance`.
    pub(in crate::video) fn frame_at(
        &self,
        span: Range<usize>,
        origin: i64,
        seconds: f64,
        tolerance: Option<f64>,
    ) -> Result<usize> {
        let since = |tick: i64| self.clock.seconds(tick - origin);
        let time = |frame: usize| since(self.tick(frame));
        let duration = time(span.end);
        if !(seconds >= time(span.start) - SLACK - ROUNDING
            && (seconds < duration || seconds <= time(span.end - 1)))
        {
            let why = format!("{seconds} s is outside the video, which lasts {duration:.3} s");
            return Err(Error::out_of_range(why));
        }
        let ticks = &self.ticks[span.clone()];
        let next = ticks.partition_point(|tick| since(*tick) < seconds - ROUNDING);
        let ahead = ticks.get(next).map_or(f64::INFINITY, |tick| since(*tick) - seconds);
        let behind =
            next.checked_sub(1).map_or(f64::INFINITY, |before| seconds - since(ticks[before]));
        let takes_next = match tolerance {
            None => ahead <= SLACK + ROUNDING || next == 0,
            Some(most) if ahead.min(behind) <= most + ROUNDING => ahead < behind,
            Some(most) => {
                let off = ahead.min(behind);
                let why = format!(
                    "no frame lies within {most} s of {seconds} s; the nearest is {off:.6} s away"
                );
                return Err(Error::out_of_range(why));
            }
        };
        // Of frames that share a time, the last is the one left on screen.
        let after =
            if takes_next { ticks.partition_point(|tick| *tick <= ticks[next]) } else { next };
        Ok(span.start + after - 1)
    }

    /// The frames of `span` that are on screen from `start` until `end` seconds after its beginning.
    pub(in crate::video) fn segment(
        &self,
        span: Range<usize>,
        start: f64,
        end: f64,
    ) -> Result<Range<usize>> {
        if end.partial_cmp(&start) != Some(std::cmp::Ordering::Greater) {
            return Err(Error::invalid(format!(
                "a segment must end after it starts, not run from {start} to {end} s"
            )));
        }
        let origin = self.tick(span.start);
        let on_screen = self.tick(self.frame_at(span.clone(), origin, start, None)?);
        let ticks = &self.ticks[span.clone()];
        let first = ticks.partition_point(|tick| *tick < on_screen);
        let after = ticks.partition_point(|tick| self.clock.seconds(tick - origin) < end - SLACK);
        Ok(span.start + first..span.start + after.max(first + 1))
    }
}
