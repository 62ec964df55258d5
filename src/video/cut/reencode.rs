//! A segment's frames, encoded again as H.264 with nothing before or after them.
//!
//! The frames keep their size, their times and their colour tags, and are written upright.

use std::fs::File;
use std::io::BufWriter;
use std::path::Path;

use super::Segment;
use crate::base::{Error, Result};
use crate::blob::{Blob, LocalFile};
use crate::media::{EncoderSettings, Size};
use crate::video::transcode::{
    encoder_settings, output_ticks_per_second, retime, transcode_frames, yuv_encoding,
};
use crate::video::writer::{ContainerFormat, StoredFormat, VideoSink};
use crate::video::{PixelFormat, Selection, TrainPreset, VideoReader};

/// As [`VideoWriter`](crate::VideoWriter) has them by default.
const X264_OPTIONS: [(&str, &str); 3] = [("preset", "faster"), ("crf", "18"), ("g", "30")];

/// A reader of the new pictures, which lie in a file with no name in `scratch`.
pub(super) fn encode(segment: &Segment, scratch: &Path) -> Result<VideoReader> {
    let source = segment.plain_reader(PixelFormat::Rgb24)?.metadata()?;
    // FFmpeg names a byte order only for samples of more than 8 bits.
    let is_deep = source.pixel_format.ends_with("le") || source.pixel_format.ends_with("be");
    let mut reader =
        segment.plain_reader(if is_deep { PixelFormat::Rgb48 } else { PixelFormat::Rgb24 })?;
    let size = Size { width: source.width, height: source.height };
    let timescale = output_ticks_per_second(reader.clock());
    let boundaries = reader.frame_boundaries()?;
    let ticks = retime(&boundaries, reader.clock(), timescale)?;

    let settings = EncoderSettings {
        options: X264_OPTIONS.map(|(key, value)| (key, value.to_owned())).into(),
        ..encoder_settings(&source, &TrainPreset::new(), size, timescale)
    };
    let formats = match size.width.is_multiple_of(2) && size.height.is_multiple_of(2) {
        true => [StoredFormat::Yuv420p10, StoredFormat::Yuv420],
        false => [StoredFormat::Yuv444p10, StoredFormat::Yuv444],
    };
    let formats = if is_deep { &formats[..] } else { &formats[1..] };
    let yuv = yuv_encoding(&source);
    let mut sink = VideoSink::open(&settings, formats, yuv, ContainerFormat::Mp4)?;

    let cancel = segment.context.cancel();
    for (frame, [start, end]) in ticks.array_windows().enumerate() {
        cancel.check()?;
        let (pixels, _) = reader.read_pooled(Selection::Next(frame))?;
        if is_deep {
            sink.write(pixels.samples::<u16>(), *start..*end)?;
        } else {
            sink.write(pixels.samples::<u8>(), *start..*end)?;
        }
    }
    let file = tempfile::tempfile_in(scratch)?;
    sink.finish(&mut BufWriter::new(&file), cancel)?;
    // Decoding may have rebuilt the index, and then the times above were not those of the frames.
    if reader.frame_boundaries()? != boundaries {
        return Err(refuted());
    }
    open_encoded(file, segment)
}

/// As [`encode`], in the preset's way.
pub(super) fn encode_for_training(
    segment: &Segment,
    preset: &TrainPreset,
    scratch: &Path,
) -> Result<VideoReader> {
    let file = tempfile::tempfile_in(scratch)?;
    transcode_frames(segment.reader, preset, segment.context, file.try_clone()?)?;
    open_encoded(file, segment)
}

fn open_encoded(file: File, segment: &Segment) -> Result<VideoReader> {
    let len = file.metadata()?.len();
    let encoded =
        VideoReader::from_blob(Blob::from_source(LocalFile(file), len), &segment.plain_options())?;
    if encoded.len()? == segment.frames.len() { Ok(encoded) } else { Err(refuted()) }
}

fn refuted() -> Error {
    Error::corrupt("the video's index does not match its pictures")
}
