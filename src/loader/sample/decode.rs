//! Decoding one camera's clip.
//!
//! Unless frames are stretched, their crop or size depends on the size of the video. At first only
//! the container states that size, and the decoded pictures may show it to be wrong. The clip is
//! then decoded again, for the true size.

use super::cameras::{CameraClip, ClipPixels};
use super::crop::output_spec;
use crate::base::Result;
use crate::loader::order::SeedHash;
use crate::loader::settings::Settings;
use crate::media::FrameBuffer;
use crate::video::{AccessPattern, DecodeEngine, OutputSpec};

/// Decodes a clip into its part of a batch's block, or else into a new buffer that the clip keeps.
pub(super) fn decode_clip(
    settings: &Settings,
    clip: &mut CameraClip,
    crop_hash: SeedHash,
    engine: &mut DecodeEngine,
    mut part: Option<&mut FrameBuffer>,
) -> Result<()> {
    if let Some(size) = settings.stretched_size() {
        // The video's own size does not matter here, and asking for it may cost a decoded picture.
        return decode_as(output_spec(settings, size, crop_hash), clip, engine, part);
    }
    loop {
        let source = clip.video.source_size()?;
        decode_as(output_spec(settings, source, crop_hash), clip, engine, part.as_deref_mut())?;
        if clip.video.source_size()? == source {
            return Ok(());
        }
    }
}

fn decode_as(
    spec: OutputSpec,
    clip: &mut CameraClip,
    engine: &mut DecodeEngine,
    part: Option<&mut FrameBuffer>,
) -> Result<()> {
    let out = match part {
        Some(part) => part,
        None => {
            let buffer = FrameBuffer::new(clip.video.batch_bytes(&spec, clip.frames.len())?)?;
            &mut clip.own_pixels.insert(ClipPixels { buffer, spec }).buffer
        }
    };
    clip.video.decode_into(engine, &clip.frames, &spec, AccessPattern::Once, out.samples_mut())
}
