//! Which frames of a video make a clip.
//!
//! Frames are chosen from a row's [`Segment`] of the video, and are given as indices in the whole
//! video. With a stride or a frame rate, the clip is a window that lies somewhere in the segment.
//! Without, its frames are spread evenly. A segment that is too short gives fewer frames than were
//! asked for, and the caller pads them. Only the video's index is used, and nothing is decoded.

use std::ops::Range;

use crate::base::Result;
use crate::loader::order::SeedHash;
use crate::loader::settings::{Placement, Settings};
use crate::video::{VideoReader, spread};

/// One of a video's clips, and the randomness that is its own.
#[derive(Clone, Copy)]
pub(super) struct ClipSeeds {
    /// Which of the video's `clips_per_video` clips this is.
    pub(super) clip: usize,
    pub(super) window: SeedHash,
    pub(super) crop: SeedHash,
}

/// The part of a video that belongs to a row.
pub(super) struct Segment {
    /// A reader of the whole video.
    pub(super) video: VideoReader,
    /// The segment's frames. There is at least one.
    pub(super) span: Range<usize>,
    pub(super) start_seconds: f64,
}

impl Segment {
    /// The frames from `start` until `end` seconds. `None` means the video's own start or end.
    pub(super) fn new(video: VideoReader, start: Option<f64>, end: Option<f64>) -> Result<Self> {
        let start_seconds = start.unwrap_or(0.0);
        let span = if start.is_none() && end.is_none() {
            0..video.len()?
        } else {
            video.frames_between(start_seconds, end.unwrap_or(f64::INFINITY))?
        };
        Ok(Self { video, span, start_seconds })
    }

    /// The frames at indices that count from the segment's first frame.
    pub(super) fn frames_at_indices(&self, indices: &[usize]) -> Result<Vec<usize>> {
        if let Some(index) = indices.iter().find(|index| **index >= self.span.len()) {
            return Err(self.video.out_of_range(index, self.span.len()));
        }
        Ok(indices.iter().map(|index| self.span.start + index).collect())
    }

    /// The frames on screen at times that count from the segment's start, for as long as it lasts.
    pub(super) fn frames_at_times(&self, times: &[f64]) -> Result<Vec<usize>> {
        // A time may be negative, if its frame was already on screen when its own segment began.
        let earliest = self.video.time_of(self.span.start)?;
        let times_in_video = times.iter().map(|time| (self.start_seconds + time).max(earliest));
        Ok(times_in_video.map_while(|time| self.frame_at(time)).collect())
    }

    /// The frames of one clip, as the settings ask for them.
    pub(super) fn sample_frames(
        &self,
        settings: &Settings,
        seeds: ClipSeeds,
    ) -> Result<Vec<usize>> {
        if let Some(stride) = settings.stride {
            Ok(self.window_with_stride(stride, settings, seeds))
        } else if let Some(rate) = settings.frame_rate {
            self.window_with_rate(rate, settings, seeds)
        } else {
            Ok(self.spread_frames(settings, seeds.clip))
        }
    }

    fn window_with_stride(
        &self,
        stride: usize,
        settings: &Settings,
        seeds: ClipSeeds,
    ) -> Vec<usize> {
        let first_to_last = (settings.frames - 1) * stride;
        let choices = self.span.len().saturating_sub(first_to_last).max(1);
        let first = self.window_start(choices, settings, seeds);
        (first..self.span.end).step_by(stride).take(settings.frames).collect()
    }

    fn window_with_rate(
        &self,
        rate: f64,
        settings: &Settings,
        seeds: ClipSeeds,
    ) -> Result<Vec<usize>> {
        let first_to_last = (settings.frames - 1) as f64 / rate;
        let latest_start = self.video.time_of(self.span.end - 1)? - first_to_last;
        let choices = match self.frame_at(latest_start) {
            Some(frame) => frame + 1 - self.span.start,
            None => 1,
        };
        let start = self.video.time_of(self.window_start(choices, settings, seeds))?;
        let times = (0..settings.frames).map(|step| start + step as f64 / rate);
        Ok(times.map_while(|time| self.frame_at(time)).collect())
    }

    /// A window's first frame, which is one of the segment's first `choices`.
    fn window_start(&self, choices: usize, settings: &Settings, seeds: ClipSeeds) -> usize {
        let offset = match settings.window {
            Placement::Random => seeds.window.below(choices),
            Placement::Center => {
                spread(choices, settings.clips_per_video).nth(seeds.clip).unwrap_or(0)
            }
        };
        self.span.start + offset
    }

    /// Each of a video's clips is spread over its own share of the segment.
    fn spread_frames(&self, settings: &Settings, clip: usize) -> Vec<usize> {
        let share_start =
            |clip| self.span.start + self.span.len() * clip / settings.clips_per_video;
        let first = share_start(clip);
        let len = (share_start(clip + 1) - first).max(1);
        spread(len, settings.frames.min(len)).map(|offset| first + offset).collect()
    }

    /// The frame on screen at a time of the whole video, if it is one of the segment's.
    fn frame_at(&self, seconds: f64) -> Option<usize> {
        let frame = self.video.indices_at_seconds(&[seconds], None).ok()?[0];
        if self.span.contains(&frame) { Some(frame) } else { None }
    }
}
