//! Which frames of a video make a clip, and which part of each frame.

use std::ops::Range;

use super::options::{Placement, Settings};
use super::order::SeedHash;
use crate::base::Result;
use crate::media::Size;
use crate::video::{Crop, OutputSpec, VideoReader, spread};

/// One of a video's clips, and the randomness that is its own.
#[derive(Clone, Copy)]
pub(super) struct ClipSeeds {
    pub(super) clip: usize,
    pub(super) window: SeedHash,
    pub(super) crop: SeedHash,
}

/// The frames of `span` for a clip. There are fewer than asked for if the span is too short.
pub(super) fn frames(
    settings: &Settings,
    video: &VideoReader,
    span: Range<usize>,
    draw: ClipSeeds,
) -> Result<Vec<usize>> {
    let (count, clips) = (settings.frames, settings.clips_per_video);
    let start = |choices: usize| {
        span.start
            + match settings.window {
                Placement::Random => draw.window.below(choices),
                Placement::Center => spread(choices, clips).nth(draw.clip).unwrap_or(0),
            }
    };
    if let Some(stride) = settings.stride {
        let first = start(span.len().saturating_sub((count - 1) * stride).max(1));
        return Ok((first..span.end).step_by(stride).take(count).collect());
    }
    if let Some(rate) = settings.frame_rate {
        let latest = video.time_of(span.end - 1)? - (count - 1) as f64 / rate;
        let choices =
            at_times(video, &span, [latest]).first().map_or(1, |last| last + 1 - span.start);
        let first = video.time_of(start(choices))?;
        return Ok(at_times(video, &span, (0..count).map(|step| first + step as f64 / rate)));
    }
    // Each clip is spread over its own share of the video.
    let first = span.start + span.len() * draw.clip / clips;
    let len = (span.start + span.len() * (draw.clip + 1) / clips - first).max(1);
    Ok(spread(len, count.min(len)).map(|frame| first + frame).collect())
}

/// The frames on screen at these times, up to the first that lies outside `span`.
pub(super) fn at_times(
    video: &VideoReader,
    span: &Range<usize>,
    times: impl IntoIterator<Item = f64>,
) -> Vec<usize> {
    let frame = |time| {
        Some(video.indices_at_seconds(&[time], None).ok()?[0]).filter(|frame| span.contains(frame))
    };
    times.into_iter().map_while(frame).collect()
}

/// What a clip shows of frames of this size.
pub(super) fn view(settings: &Settings, source: Size, key: SeedHash) -> OutputSpec {
    let sides = [source.width, source.height].map(f64::from);
    let to_short_side = settings.short_side.map(|side| f64::from(side) / sides[0].min(sides[1]));
    let scaled = |scale: f64| sides.map(|side| (side * scale).round().max(1.0));
    let (size, crop) = match (settings.size, settings.crop, to_short_side) {
        (Some(size), None, None) => (size, Crop::WHOLE),
        (None, _, scale) => {
            let [width, height] = scaled(scale.unwrap_or(1.0)).map(|side| side as u32);
            (Size { width, height }, Crop::WHOLE)
        }
        (Some(size), placement, scale) => {
            let wanted = [size.width, size.height].map(f64::from);
            let whole =
                scaled((wanted[0] / sides[0]).max(wanted[1] / sides[1]).max(scale.unwrap_or(0.0)));
            let [left, top] = [0, 1].map(|axis| {
                let spare = (whole[axis] - wanted[axis]) as usize;
                let offset = if placement == Some(Placement::Random) {
                    key.and(axis).below(spare + 1)
                } else {
                    spare / 2
                };
                offset as f64 / whole[axis]
            });
            (size, Crop { left, top, width: wanted[0] / whole[0], height: wanted[1] / whole[1] })
        }
    };
    OutputSpec {
        size,
        crop,
        format: settings.pixel_format,
        channels_first: settings.channels_first,
    }
}
