//! Re-encoding a video for training.
//!
//! Every frame is decoded to RGB at the smaller size and encoded as H.264 with short, fixed GOPs, at
//! the time that it had. Sound is never decoded: `cut` copies its packets to the new pictures.

use std::fs::File;
use std::path::Path;

use super::cut::with_all_sound;
use super::writer::{ContainerFormat, StoredFormat, VideoSink, YuvEncoding};
use super::{Selection, TrainPreset, VideoMetadata, VideoOptions, VideoReader};
use crate::base::{Error, Result};
use crate::blob::Blob;
use crate::media::{Clock, ColorMatrix, EncoderSettings, Size, StreamKind};
use crate::storage::Context;

/// Fixed runs of seven B-frames that nothing refers to, so that a sparse read drops most packets.
const X264_STRUCTURE: &str =
    "keyint=16:min-keyint=16:scenecut=0:bframes=7:b-adapt=0:b-pyramid=none";
/// Fine enough that frames which share a time can be set a tick apart unnoticed.
const MIN_TICKS_PER_SECOND: u32 = 10_000;
/// Durations are 32-bit fields.
const MAX_TICKS_PER_SECOND: u32 = 1_200_000;
const MAX_FRAME_TICKS: i64 = i32::MAX as i64 - 1;

/// Writes an MP4 with the same frames at the same times. The same input gives the same bytes.
///
/// Returns whether the video was cut short or damaged, which only a `lenient` call gets past.
/// Sound is joined to the frames in files with no name in `scratch`.
pub(crate) fn transcode(
    blob: &Blob,
    preset: &TrainPreset,
    lenient: bool,
    context: &Context,
    scratch: &Path,
    mut out: File,
) -> Result<bool> {
    let options = VideoOptions::new().with_context(context.clone()).with_strict(!lenient);
    let original = VideoReader::from_blob(blob.clone(), &options)?;
    if preset.keep_audio
        && original.metadata()?.streams.iter().any(|stream| stream.is(StreamKind::Audio))
    {
        let file = with_all_sound(&original.as_segment()?, preset, scratch)?;
        file.copy_to(&mut out, context.cancel())?;
    } else {
        transcode_frames(&original, preset, context, out)?;
    }
    original.is_flawed()
}

/// The same for a reader's frames alone.
pub(super) fn transcode_frames(
    original: &VideoReader,
    preset: &TrainPreset,
    context: &Context,
    mut out: File,
) -> Result<()> {
    if !(1..=51).contains(&preset.quality) || preset.short_side < 2 {
        return Err(Error::invalid(
            "the preset needs a quality from 1 to 51 and a short side of at least 2",
        ));
    }
    let options = VideoOptions::new()
        .with_context(context.clone())
        .with_strict(!original.options().lenient)
        .with_tone_map(preset.tone_map)
        .with_square_pixels(preset.square_pixels);
    let blob = original.blob();
    let source = corrected_metadata(&original.with_options(&options)?)?;
    let size = shrunk_size(&source, preset.short_side);
    let mut reader = original.with_options(&options.with_size(size))?;
    let ticks_per_second = output_ticks_per_second(reader.clock());
    let boundaries = retime(&reader.frame_boundaries()?, reader.clock(), ticks_per_second)
        .map_err(|error| blob.locate_error(error))?;

    let mut sink = VideoSink::open(
        &encoder_settings(&source, preset, size, ticks_per_second),
        &[StoredFormat::Yuv420],
        yuv_encoding(&source),
        ContainerFormat::Mp4,
    )?;

    let frames = boundaries.len() - 1;
    for frame in 0..frames {
        context.cancel().check()?;
        let (start, end) = (boundaries[frame], boundaries[frame + 1]);
        let (pixels, _) = reader.read_pooled(Selection::Next(frame))?;
        sink.write(pixels.samples::<u8>(), start..end)?;
    }
    // Decoding may have rebuilt the index, and then the times above were not those of the frames.
    if reader.len()? != frames {
        return Err(Error::corrupt("the video's index does not match its pictures"));
    }
    sink.finish(&mut out, context.cancel())
}

/// The metadata with the tags that the reader's frames have, where they are not the file's.
fn corrected_metadata(reader: &VideoReader) -> Result<VideoMetadata> {
    let mut metadata = reader.metadata()?;
    if reader.options().tone_map && reader.needed_corrections()?.tone_map {
        metadata.color_matrix = Some("bt709".into());
        metadata.color_transfer = Some("bt709".into());
        metadata.color_primaries = Some("bt709".into());
        metadata.full_range = false;
    }
    if reader.options().square_pixels {
        metadata.sample_aspect_ratio = 1.0;
    }
    Ok(metadata)
}

pub(super) fn encoder_settings(
    source: &VideoMetadata,
    preset: &TrainPreset,
    size: Size,
    ticks_per_second: u32,
) -> EncoderSettings {
    // Frames are written upright, and a quarter turn swaps the sides of a pixel too.
    let is_on_its_side = !source.rotation.is_multiple_of(180);
    let ratio = source.sample_aspect_ratio;
    EncoderSettings {
        encoder: "libx264",
        size,
        ticks_per_second,
        frame_rate: source.frame_rate.clamp(0.01, 1000.0),
        transfer: source.color_transfer.clone(),
        primaries: source.color_primaries.clone(),
        sample_aspect_ratio: if is_on_its_side { 1.0 / ratio } else { ratio },
        options: vec![
            ("preset", "faster".into()),
            ("tune", "fastdecode".into()),
            ("x264-params", X264_STRUCTURE.into()),
            ("crf", preset.quality.to_string()),
        ],
    }
}

/// The source's own matrix and range, as far as they can be written.
pub(super) fn yuv_encoding(source: &VideoMetadata) -> YuvEncoding {
    let tagged = source.color_matrix.as_deref();
    let matrix = match ColorMatrix::NAMES.iter().find(|(_, name)| tagged == Some(name)) {
        Some((matrix, _)) => *matrix,
        None => ColorMatrix::Bt601,
    };
    YuvEncoding { matrix, full_range: source.full_range && source.pixel_format.starts_with("yuv") }
}

/// Even sides, as 4:2:0 needs, and never larger than the source.
fn shrunk_size(source: &VideoMetadata, short_side: u32) -> Size {
    let scale = (f64::from(short_side) / f64::from(source.width.min(source.height))).min(1.0);
    let side = |pixels: u32| {
        (((f64::from(pixels) * scale / 2.0).round() as u32).min(pixels / 2) * 2).max(2)
    };
    Size { width: side(source.width), height: side(source.height) }
}

/// A multiple of the source's ticks in a second, so that times stay exact, unless that is too many.
pub(super) fn output_ticks_per_second(source: Clock) -> u32 {
    let multiple = source.denominator * MIN_TICKS_PER_SECOND.div_ceil(source.denominator);
    multiple.min(MAX_TICKS_PER_SECOND)
}

/// The same times in the output's time base, counted from zero and strictly rising.
pub(super) fn retime(ticks: &[i64], source: Clock, ticks_per_second: u32) -> Result<Vec<i64>> {
    let output = Clock::new((1, ticks_per_second));
    let mut retimed: Vec<i64> = Vec::with_capacity(ticks.len());
    let mut earliest = 0;
    for tick in ticks {
        let pts = output.ticks(source.seconds(tick - ticks[0])).max(earliest);
        if let Some(previous) = retimed.last()
            && pts - previous > MAX_FRAME_TICKS
        {
            return Err(Error::unsupported(format!(
                "frame {} lasts more than {:.0} s, which the new file cannot hold",
                retimed.len() - 1,
                output.seconds(MAX_FRAME_TICKS)
            )));
        }
        retimed.push(pts);
        earliest = pts + 1;
    }
    Ok(retimed)
}
