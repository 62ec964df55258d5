//! Which frames of a video make a clip.
//!
//! Frames are chosen from a row's [`Segment`] of the video, and are given as indices in the whole
//! video. With a stride or a frame rate, the clip is a window that lies somewhere in the segment.
//! Without, or with a range of frames, they are spread over it. A segment that is too short gives fewer frames than were
//! asked for, and the caller pads them. Only the video's index is used, and nothing is decoded.

use std::ops::Range;

use super::open_videos::OpenVideo;
use crate::base::{Error, Result};
use crate::dataset::Dataset;
use crate::loader::epoch::ClipSeeds;
use crate::loader::seed_hash::Purpose;
use crate::loader::settings::{Camera, Placement, Settings, Spread};
use crate::value::Value;
use crate::video::spread;

/// The part of a video that belongs to a row.
pub(super) struct Segment {
    /// The whole video.
    pub(super) video: OpenVideo,
    /// The segment's frames. There is at least one.
    pub(super) span: Range<usize>,
    pub(super) start_seconds: f64,
}

impl Segment {
    /// The frames between the row's times. A null, or no column, means the video's own start or end.
    pub(super) fn of_row(
        video: OpenVideo,
        dataset: &Dataset,
        row: usize,
        camera: &Camera,
    ) -> Result<Self> {
        let start = read_seconds(dataset, row, camera.start.as_deref())?;
        let end = read_seconds(dataset, row, camera.end.as_deref())?;
        let start_seconds = start.unwrap_or(0.0);
        let span = if start.is_none() && end.is_none() {
            0..video.reader.len()?
        } else {
            video.reader.frames_between(start_seconds, end.unwrap_or(f64::INFINITY))?
        };
        Ok(Self { video, span, start_seconds })
    }

    /// The frames at indices that count from the segment's first frame.
    pub(super) fn frames_at_indices(&self, indices: &[usize]) -> Result<Vec<usize>> {
        if let Some(index) = indices.iter().find(|index| **index >= self.span.len()) {
            return Err(self.video.reader.out_of_range(index, self.span.len()));
        }
        Ok(indices.iter().map(|index| self.span.start + index).collect())
    }

    /// The frames on screen at times that count from the segment's start, for as long as it lasts.
    pub(super) fn frames_at_times(&self, times: &[f64]) -> Result<Vec<usize>> {
        // A time may be negative, if its frame was already on screen when its own segment began.
        let earliest = self.video.reader.time_of(self.span.start)?;
        let times_in_video = times.iter().map(|time| (self.start_seconds + time).max(earliest));
        Ok(times_in_video.map_while(|time| self.frame_at(time)).collect())
    }

    /// The frames of one clip, as the settings ask for them.
    pub(super) fn sample_frames(
        &self,
        settings: &Settings,
        seeds: ClipSeeds,
    ) -> Result<Vec<usize>> {
        if settings.max_frames.is_some()
            && let Some(options) = settings.sample_options()
        {
            let share = self.share(settings, seeds);
            let frames = self.video.reader.subrange(share.clone())?.sampled_frames(&options)?;
            return Ok(frames.into_iter().map(|frame| share.start + frame).collect());
        }
        if !settings.has_window() {
            return Ok(self.spread_frames(settings, seeds));
        }
        let choices = self.start_choices(settings)?;
        let hash = seeds.hash(Purpose::Window);
        let offset = match settings.window {
            Placement::Random => hash.below(choices),
            Placement::Keyframe => {
                let offsets = self.key_frame_offsets(choices)?;
                offsets[hash.below(offsets.len())]
            }
            _ => spread(choices, settings.clips_per_video).nth(seeds.clip).unwrap_or(0),
        };
        self.window_at(offset, settings)
    }

    /// How many of the segment's frames lie in some window that starts at a key frame.
    pub(super) fn reach_from_key_frames(&self, settings: &Settings) -> Result<usize> {
        let mut frames = Vec::new();
        for offset in self.key_frame_offsets(self.start_choices(settings)?)? {
            frames.extend(self.window_at(offset, settings)?);
        }
        frames.sort_unstable();
        frames.dedup();
        Ok(frames.len())
    }

    /// At how many of the segment's first frames a window can start. It is at least one.
    fn start_choices(&self, settings: &Settings) -> Result<usize> {
        let steps = settings.frames - 1;
        let Some(rate) = settings.frame_rate else {
            let first_to_last = steps * settings.stride.unwrap_or(1);
            return Ok(self.span.len().saturating_sub(first_to_last).max(1));
        };
        let latest_start = self.video.reader.time_of(self.span.end - 1)? - steps as f64 / rate;
        Ok(match self.frame_at(latest_start) {
            Some(frame) => frame + 1 - self.span.start,
            None => 1,
        })
    }

    /// The key frames among the segment's first `choices`. If there is none, its first frame serves.
    fn key_frame_offsets(&self, choices: usize) -> Result<Vec<usize>> {
        let starts = self.video.reader.subrange(self.span.start..self.span.start + choices)?;
        let offsets = starts.key_frames()?;
        Ok(if offsets.is_empty() { vec![0] } else { offsets })
    }

    /// The window that starts this many frames into the segment.
    fn window_at(&self, offset: usize, settings: &Settings) -> Result<Vec<usize>> {
        let first = self.span.start + offset;
        let Some(rate) = settings.frame_rate else {
            let stride = settings.stride.unwrap_or(1);
            return Ok((first..self.span.end).step_by(stride).take(settings.frames).collect());
        };
        let start = self.video.reader.time_of(first)?;
        let times = (0..settings.frames).map(|step| start + step as f64 / rate);
        Ok(times.map_while(|time| self.frame_at(time)).collect())
    }

    /// Each of a video's clips is spread over its own share of the segment.
    fn share(&self, settings: &Settings, seeds: ClipSeeds) -> Range<usize> {
        let share_start =
            |clip| self.span.start + self.span.len() * clip / settings.clips_per_video;
        let first = share_start(seeds.clip);
        first..share_start(seeds.clip + 1).max(first + 1)
    }

    fn spread_frames(&self, settings: &Settings, seeds: ClipSeeds) -> Vec<usize> {
        let share = self.share(settings, seeds);
        let (first, len) = (share.start, share.len());
        let count = settings.frames.min(len);
        if settings.spread == Spread::Ends {
            return spread(len, count).map(|offset| first + offset).collect();
        }
        let hash = seeds.hash(Purpose::Spread);
        let mut frames = Vec::with_capacity(count);
        for part in 0..count {
            let offset = if settings.spread == Spread::Random {
                let (start, end) = (len * part / count, len * (part + 1) / count);
                start + hash.and(part).below(end - start)
            } else {
                len * (2 * part + 1) / (2 * count)
            };
            frames.push(first + offset);
        }
        frames
    }

    /// The frame on screen at a time of the whole video, if it is one of the segment's.
    fn frame_at(&self, seconds: f64) -> Option<usize> {
        let frame = self.video.reader.indices_at_seconds(&[seconds], None).ok()?[0];
        if self.span.contains(&frame) { Some(frame) } else { None }
    }
}

pub(super) fn read_seconds(
    dataset: &Dataset,
    row: usize,
    column: Option<&str>,
) -> Result<Option<f64>> {
    let Some(column) = column else { return Ok(None) };
    match dataset.value(row, column)? {
        Value::Null => Ok(None),
        Value::Float(seconds) => Ok(Some(seconds)),
        Value::Int(seconds) => Ok(Some(seconds as f64)),
        Value::UInt(seconds) => Ok(Some(seconds as f64)),
        _ => Err(Error::invalid("it must hold seconds as numbers").in_column(column)),
    }
}
