//! Decoding clips of one video, in one pass of the decoder.
//!
//! Unless frames are stretched, their crop or size depends on the size of the video. At first only
//! the container states that size, and the decoded pictures may show it to be wrong. The clips are
//! then decoded again, for the true size.

use super::open_videos::OpenVideo;
use crate::base::Result;
use crate::loader::epoch::Choice;
use crate::loader::pixels::{ClipPixels, Framing, output_spec};
use crate::loader::settings::Settings;
use crate::media::{FrameBuffer, Size};
use crate::video::{AccessPattern, ClipTarget, DecodeEngine, OutputSpec};

pub(super) struct WantedClip<'a> {
    pub(super) frames: &'a [usize],
    pub(super) choice: Choice,
    pub(super) pixels: &'a mut ClipPixels,
}

/// What a clip of so many frames shows of a video whose frames have the size `source`.
pub(super) fn clip_spec(
    settings: &Settings,
    source: Size,
    choice: Choice,
    frames: usize,
) -> OutputSpec {
    let spec = output_spec(settings, source, choice.seeds, choice.place.view);
    OutputSpec { size: settings.budgeted(spec.size, frames), ..spec }
}

/// The video has preloaded the frames of all the clips.
pub(super) fn decode_clips(
    settings: &Settings,
    video: &mut OpenVideo,
    clips: &mut [WantedClip],
    engine: &mut DecodeEngine,
) -> Result<()> {
    loop {
        // Stretched frames need no size yet, and asking for it may cost a decoded picture.
        let assumed = settings.stretched_size().map_or_else(|| video.source_size(), Ok)?;
        let mut targets = Vec::with_capacity(clips.len());
        for WantedClip { frames, choice, pixels } in clips.iter_mut() {
            let spec = clip_spec(settings, assumed, *choice, frames.len());
            if settings.stacked_spec().is_none() {
                pixels.buffer = FrameBuffer::new(video.reader.batch_bytes(&spec, frames.len())?)?;
            }
            targets.push(ClipTarget { frames, spec, out: pixels.buffer.samples_mut() });
        }
        video.reader.decode_clips(engine, &mut targets, AccessPattern::Once)?;
        drop(targets);

        let source = video.source_size()?;
        if source == assumed || settings.stretched_size().is_some() {
            for clip in clips {
                let spec = clip_spec(settings, source, clip.choice, clip.frames.len());
                clip.pixels.framing = Framing::new(&spec, source);
            }
            return Ok(());
        }
    }
}
