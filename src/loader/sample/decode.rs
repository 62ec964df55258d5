//! Decoding clips of one video, in one pass of the decoder.
//!
//! Unless frames are stretched, their crop or size depends on the size of the video. At first only
//! the container states that size, and the decoded pictures may show it to be wrong. The clips are
//! then decoded again, for the true size.

use super::crop::{Framing, output_spec};
use super::open_videos::OpenVideo;
use super::seeds::ClipSeeds;
use crate::base::Result;
use crate::loader::settings::Settings;
use crate::media::FrameBuffer;
use crate::video::{AccessPattern, ClipTarget, DecodeEngine};

/// Where one camera's clip of one sample goes.
pub(in crate::loader) struct ClipPixels {
    /// A part of a batch's block. If the loader has no size, decoding makes a buffer that fits.
    pub(in crate::loader) buffer: FrameBuffer,
    /// Decoding sets it.
    pub(in crate::loader) framing: Framing,
}

impl ClipPixels {
    pub(in crate::loader) fn new(buffer: FrameBuffer) -> Self {
        Self { buffer, framing: Framing::EMPTY }
    }
}

pub(super) struct WantedClip<'a> {
    pub(super) frames: &'a [usize],
    pub(super) seeds: ClipSeeds,
    pub(super) view: usize,
    pub(super) pixels: &'a mut ClipPixels,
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
        for WantedClip { frames, seeds, view, pixels } in clips.iter_mut() {
            let spec = output_spec(settings, assumed, *seeds, *view);
            if settings.size.is_none() {
                pixels.buffer = FrameBuffer::new(video.reader.batch_bytes(&spec, frames.len())?)?;
            }
            targets.push(ClipTarget { frames, spec, out: pixels.buffer.samples_mut() });
        }
        video.reader.decode_clips(engine, &mut targets, AccessPattern::Once)?;
        drop(targets);

        let source = video.source_size()?;
        if source == assumed || settings.stretched_size().is_some() {
            for clip in clips {
                let spec = output_spec(settings, source, clip.seeds, clip.view);
                clip.pixels.framing = Framing::new(&spec, source);
            }
            return Ok(());
        }
    }
}
