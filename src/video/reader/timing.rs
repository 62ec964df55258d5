//! What a [`VideoReader`] knows of time.
//!
//! The index holds each frame's PTS in ticks of the stream's time base. Users see seconds that count
//! from the reader's own first frame, so every function here subtracts that frame's PTS.

use std::ops::Range;

use super::VideoReader;
use crate::base::Result;
use crate::media::Clock;

impl VideoReader {
    /// When each frame begins, in seconds from the first.
    pub fn timestamps(&self) -> Result<Vec<f64>> {
        (0..self.len()?).map(|frame| self.time_of(frame)).collect()
    }

    /// When one frame begins, in seconds from the first.
    pub(crate) fn time_of(&self, frame: usize) -> Result<f64> {
        let (track, span) = self.span()?;
        let timeline = &track.timeline;
        Ok(timeline.clock.seconds(timeline.pts(span.start + frame) - timeline.pts(span.start)))
    }

    /// Seconds from the start of the first frame to the end of the last.
    pub fn duration(&self) -> Result<f64> {
        let ticks = self.pts_range()?;
        Ok(self.clock().seconds(ticks.end - ticks.start))
    }

    /// The frame on screen at each time. A time up to 1 ms before a frame counts as that frame.
    ///
    /// With a `tolerance` it is the nearest frame, and an error if that is further away.
    pub fn indices_at_seconds(
        &self,
        seconds: &[f64],
        tolerance: Option<f64>,
    ) -> Result<Vec<usize>> {
        let (track, span) = self.span()?;
        let origin = track.timeline.pts(span.start);
        let mut frames = Vec::with_capacity(seconds.len());
        for &time in seconds {
            let frame = track.timeline.frame_at(span.clone(), origin, time, tolerance);
            frames.push(frame.map_err(|error| self.locate_error(error))? - span.start);
        }
        Ok(frames)
    }

    /// The frames that [`segment`](Self::segment) shows, but any late end means the video's end.
    pub(crate) fn frames_between(&self, start: f64, end: f64) -> Result<Range<usize>> {
        let (track, span) = self.span()?;
        let frames = track.timeline.segment(span.clone(), start, end);
        let frames = frames.map_err(|error| self.locate_error(error))?;
        Ok(frames.start - span.start..frames.end - span.start)
    }

    /// A reader of the [`frames_between`](Self::frames_between) a row's times.
    pub(crate) fn between(&self, times: &Range<f64>) -> Result<Self> {
        self.subrange(self.frames_between(times.start, times.end)?)
    }

    /// The stream's time base.
    pub(in crate::video) fn clock(&self) -> Clock {
        Clock::new(self.container.stream.time_base)
    }

    /// The PTS of each frame, and then the tick at which the last one ends.
    pub(in crate::video) fn frame_boundaries(&self) -> Result<Vec<i64>> {
        let (track, span) = self.span()?;
        Ok((span.start..=span.end).map(|frame| track.timeline.pts(frame)).collect())
    }

    /// From the PTS of the first frame to the end of the last, without a scan if possible.
    pub(super) fn pts_range(&self) -> Result<Range<i64>> {
        let extent = self.with_windows(|windows| windows.extent(&self.container));
        if let Some(range) = extent.map_err(|error| self.locate_error(error))? {
            return Ok(range);
        }
        let (track, span) = self.span()?;
        Ok(track.timeline.pts(span.start)..track.timeline.pts(span.end))
    }

    /// The mean number of frames a second. Until a file is scanned, its windows tell.
    pub(crate) fn frame_rate(&self) -> Result<f64> {
        let unscanned = self.with_windows(|windows| windows.frame_rate(&self.container));
        if let Some(rate) = unscanned.map_err(|error| self.locate_error(error))? {
            return Ok(rate);
        }
        let stated = self.container.stream.frame_rate;
        let (track, span) = self.span()?;
        let steps = (span.len() - 1).max(1);
        let ticks = track.timeline.pts(span.start + steps) - track.timeline.pts(span.start);
        let seconds = self.clock().seconds(ticks);
        if let Some(stated) = stated {
            // Times are rounded to ticks, so a stated rate that fits them is the more exact.
            let error = (steps as f64 / stated - seconds).abs();
            if error <= self.clock().seconds(1) || seconds == 0.0 {
                return Ok(stated);
            }
        }
        Ok(if seconds > 0.0 { steps as f64 / seconds } else { 0.0 })
    }
}
