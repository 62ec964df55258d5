//! Re-encoding a video for training.

use std::fs::File;

use super::open::open_for_copying;
use super::writer::{Colors, Sink};
use super::{Selection, TrainPreset, VideoMetadata, VideoOptions, VideoReader};
use crate::base::{Error, Result};
use crate::blob::Blob;
use crate::media::{Clock, ColorMatrix, Demuxer, EncoderSettings, Muxer, Packet, Size, Stream};
use crate::storage::Context;

/// Fixed runs of seven B-frames that nothing refers to, so that a sparse read drops most packets.
const X264_STRUCTURE: &str =
    "keyint=16:min-keyint=16:scenecut=0:bframes=7:b-adapt=0:b-pyramid=none";
/// Fine enough that frames which share a time can be set a tick apart unnoticed.
const MIN_TICKS_PER_SECOND: u32 = 10_000;
/// Durations are 32-bit fields.
const MAX_TICKS_PER_SECOND: u32 = 1_200_000;

/// Writes an MP4 with the same frames at the same times. The same input gives the same bytes.
pub(crate) fn transcode(
    blob: &Blob,
    preset: &TrainPreset,
    context: &Context,
    mut out: File,
) -> Result<()> {
    if !(1..=51).contains(&preset.quality) || preset.short_side < 2 {
        return Err(Error::invalid(
            "the preset needs a quality from 1 to 51 and a short side of at least 2",
        ));
    }
    let options = VideoOptions::new().with_context(context.clone());
    let original = VideoReader::from_blob(blob.clone(), &options)?;
    let source = original.metadata()?;
    let size = shrunk(&source, preset.short_side);
    let mut reader = original.with_options(&options.with_size(size))?;
    let (ticks, ticks_per_second) = retimed(&reader.ticks()?, reader.clock());

    let audio = source.streams.iter().filter(|stream| preset.keep_audio && stream.kind == "audio");
    let mut sounds = audio
        .map(|stream| Sound::open(blob, stream.index, source.start_time))
        .collect::<Result<Vec<_>>>()?;
    let matrix =
        ColorMatrix::NAMES.iter().find(|(_, name)| source.color_matrix.as_deref() == Some(name));
    let colors = Colors {
        matrix: matrix.map_or(ColorMatrix::Bt601, |(matrix, _)| *matrix),
        full_range: source.full_range && source.pixel_format.starts_with("yuv"),
    };
    let x264 = [("preset", "faster"), ("tune", "fastdecode"), ("x264-params", X264_STRUCTURE)];
    let settings = EncoderSettings {
        encoder: "libx264".into(),
        size,
        pixel_format: "",
        ticks_per_second,
        frame_rate: source.frame_rate.clamp(0.01, 1000.0),
        transfer: source.color_transfer,
        primaries: source.color_primaries,
        sample_aspect_ratio: source.sample_aspect_ratio.powi(if source.rotation % 180 == 0 {
            1
        } else {
            -1
        }),
        options: x264
            .map(|(key, value)| (key, value.into()))
            .into_iter()
            .chain([("crf", preset.quality.to_string())])
            .collect(),
    };
    let copies: Vec<&Stream> = sounds.iter().map(|sound| &sound.stream).collect();
    // QuickTime's flavour of the format also holds uncompressed sound.
    let mut sink = Sink::open(settings, &["yuv420p"], colors, &["mp4", "mov"], &copies)?;

    for (frame, shown) in ticks.windows(2).enumerate() {
        context.cancel().check()?;
        let (pixels, _) = reader.read_pooled(Selection::Next(frame))?;
        sink.write(pixels.samples::<u8>(), shown[0]..shown[1])?;
        let until = if frame + 2 == ticks.len() {
            f64::INFINITY
        } else {
            shown[1] as f64 / f64::from(ticks_per_second)
        };
        for (sound, stream) in sounds.iter_mut().zip(1..) {
            sound.copy_until(until, &mut sink.muxer, stream)?;
        }
    }
    if reader.len()? + 1 != ticks.len() {
        return Err(Error::corrupt("the video's index does not match its pictures"));
    }
    sink.finish(&mut out)
}

/// Even sides, as 4:2:0 needs, and never larger than the source.
fn shrunk(source: &VideoMetadata, short_side: u32) -> Size {
    let scale = (f64::from(short_side) / f64::from(source.width.min(source.height))).min(1.0);
    let side = |pixels: u32| {
        (((f64::from(pixels) * scale / 2.0).round() as u32).min(pixels / 2) * 2).max(2)
    };
    Size { width: side(source.width), height: side(source.height) }
}

/// The same times from zero and strictly rising, with the ticks in a second.
fn retimed(ticks: &[i64], clock: Clock) -> (Vec<i64>, u32) {
    let per_second = (clock.denominator * MIN_TICKS_PER_SECOND.div_ceil(clock.denominator))
        .min(MAX_TICKS_PER_SECOND);
    let (target, mut last) = (Clock::new((1, per_second)), -1);
    let retime = |tick: &i64| {
        last = target.ticks(clock.seconds(tick - ticks[0])).max(last + 1);
        last
    };
    (ticks.iter().map(retime).collect(), per_second)
}

/// An audio stream on its way into the new file.
struct Sound {
    demuxer: Demuxer,
    stream: Stream,
    /// The first frame's time, in this stream's ticks.
    origin: i64,
    waiting: Option<Packet>,
}

impl Sound {
    fn open(blob: &Blob, index: usize, start_time: f64) -> Result<Self> {
        let mut demuxer = open_for_copying(blob)?;
        let stream = demuxer.select(index)?;
        Ok(Self {
            origin: Clock::new(stream.time_base).ticks(start_time),
            waiting: demuxer.read()?,
            demuxer,
            stream,
        })
    }

    fn copy_until(&mut self, seconds: f64, muxer: &mut Muxer, stream: usize) -> Result<()> {
        let last = self.origin + Clock::new(self.stream.time_base).ticks(seconds);
        while let Some(packet) = self.waiting.take_if(|packet| packet.dts() <= Some(last)) {
            muxer.write(stream, packet, self.origin)?;
            self.waiting = self.demuxer.read()?;
        }
        match self.waiting.is_none() && self.demuxer.ended_early() {
            true => Err(Error::corrupt("the sound is damaged, and would be cut short")),
            false => Ok(()),
        }
    }
}
