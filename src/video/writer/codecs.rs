//! Which encoder serves the user's options, and what to ask of it.
//!
//! Only the encoders in one table are used, since their output is known to read back frame for
//! frame. A user names a codec or an encoder, and gets the first row that matches and that this
//! FFmpeg has. The row then gives the encoder's options and the pixel formats to try.

use super::formats::{ContainerFormat, StoredFormat};
use crate::base::{Error, Result};
use crate::media::{EncoderSettings, Size, encoder_names};
use crate::video::EncodeOptions;

const DEFAULT_KEY_FRAME_INTERVAL: u32 = 30;
const DEFAULT_QUANTISER: u32 = 2;
const MAX_QUANTISER: u32 = 31;
/// MPEG-4 part 2 cannot count more ticks in a second.
const MAX_TICKS_PER_SECOND: f64 = 65535.0;
/// Enough for the NTSC rates, such as 30000/1001.
const MAX_TICKS_PER_FRAME: i64 = 1001;
/// Up to this width a row has fewer than four of x265's look-ahead blocks, and its CU-tree, which
/// writes four at a time, corrupts the heap.
const X265_NARROW_WIDTH: u32 = 48;

/// An FFmpeg encoder, and how to use it.
pub(super) struct EncoderProfile {
    pub(super) name: &'static str,
    /// The container for a video that has no file name to pick one.
    pub(super) container: ContainerFormat,
    quality: QualityScale,
    pixels: PixelFamily,
    options: &'static [(&'static str, &'static str)],
}

/// What the user's `quality` sets.
#[derive(Clone, Copy)]
enum QualityScale {
    /// The constant rate factor. Its default is hard to tell from the source.
    Crf { default: u32, max: u32 },
    /// A fixed quantiser.
    Quantiser,
}

/// The pixel formats that an encoder is given.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PixelFamily {
    /// YUV 4:2:0.
    Yuv420,
    /// YUV 4:2:0, or 4:4:4 for a frame with an odd side, which H.264 and HEVC cannot halve.
    Yuv420IfEven,
    /// YUV 4:2:0 of 8 bits over the full range.
    Jpeg,
    /// The frame's own grey or RGB samples.
    Lossless,
}

/// In order of preference.
static ENCODERS: [EncoderProfile; 10] = [
    EncoderProfile {
        quality: QualityScale::Crf { default: 18, max: 51 },
        pixels: PixelFamily::Yuv420IfEven,
        options: &[("preset", "faster")],
        ..EncoderProfile::plain("libx264")
    },
    EncoderProfile {
        quality: QualityScale::Crf { default: 20, max: 51 },
        pixels: PixelFamily::Yuv420IfEven,
        options: &[("preset", "faster"), ("x265-params", "log-level=none")],
        ..EncoderProfile::plain("libx265")
    },
    EncoderProfile {
        quality: QualityScale::Crf { default: 24, max: 63 },
        options: &[("b", "0"), ("cpu-used", "4")],
        ..EncoderProfile::plain("libvpx-vp9")
    },
    EncoderProfile {
        container: ContainerFormat::WebM,
        quality: QualityScale::Crf { default: 10, max: 63 },
        options: &[("b", "1G"), ("cpu-used", "4")],
        ..EncoderProfile::plain("libvpx")
    },
    EncoderProfile {
        quality: QualityScale::Crf { default: 24, max: 63 },
        options: &[("b", "0"), ("cpu-used", "8")],
        ..EncoderProfile::plain("libaom-av1")
    },
    EncoderProfile {
        quality: QualityScale::Crf { default: 24, max: 63 },
        ..EncoderProfile::plain("libsvtav1")
    },
    EncoderProfile::plain("libopenh264"),
    EncoderProfile::plain("mpeg4"),
    EncoderProfile { pixels: PixelFamily::Jpeg, ..EncoderProfile::plain("mjpeg") },
    EncoderProfile {
        container: ContainerFormat::Matroska,
        pixels: PixelFamily::Lossless,
        ..EncoderProfile::plain("ffv1")
    },
];

impl EncoderProfile {
    /// What most encoders have in common.
    const fn plain(name: &'static str) -> Self {
        Self {
            name,
            container: ContainerFormat::Mp4,
            quality: QualityScale::Quantiser,
            pixels: PixelFamily::Yuv420,
            options: &[],
        }
    }

    /// The encoder for these options. It is an error if there is none, or if they do not suit it.
    pub(super) fn choose(options: &EncodeOptions) -> Result<&'static Self> {
        let default_codec = if options.lossless { "ffv1" } else { "h264" };
        let asked = options.codec.as_deref().unwrap_or(default_codec).to_ascii_lowercase();
        if options.lossless && (asked != "ffv1" || options.quality.is_some()) {
            return Err(Error::invalid(
                "lossless video is always ffv1; leave out the codec and the quality",
            ));
        }
        let profile = Self::find(if asked == "h265" { "hevc" } else { &asked })?;
        let max = match profile.quality {
            QualityScale::Crf { max, .. } => max,
            QualityScale::Quantiser => MAX_QUANTISER,
        };
        if let Some(quality) = options.quality
            && quality > max
        {
            let why = format!("the quality of {} runs up to {max}, not {quality}", profile.name);
            return Err(Error::invalid(why));
        }
        if options.key_frame_interval == Some(0) {
            return Err(Error::invalid("the key frame interval must be at least 1"));
        }
        Ok(profile)
    }

    /// The first encoder that this FFmpeg has, and whose own name or codec is `asked`.
    fn find(asked: &str) -> Result<&'static Self> {
        let present = encoder_names();
        let mut choices = Vec::new();
        for profile in &ENCODERS {
            let Some((_, codec)) = present.iter().find(|(name, _)| name == profile.name) else {
                continue;
            };
            if profile.name == asked || codec == asked {
                return Ok(profile);
            }
            choices.push(format!("{codec} ({})", profile.name));
        }
        Err(Error::unsupported(format!(
            "there is no encoder for {asked:?}; this FFmpeg has {}",
            choices.join(", ")
        )))
    }

    pub(super) fn settings(
        &self,
        options: &EncodeOptions,
        size: Size,
        timing: FrameTiming,
    ) -> EncoderSettings {
        let mut codec_options: Vec<_> =
            self.options.iter().map(|&(key, value)| (key, value.to_owned())).collect();
        if self.name == "libx265" && size.width <= X265_NARROW_WIDTH {
            for (key, value) in &mut codec_options {
                if *key == "x265-params" {
                    value.push_str(":cutree=0");
                }
            }
        }
        // FFV1 gains next to nothing from longer GOPs, and every frame of one has to be decoded.
        let default_interval =
            if self.pixels == PixelFamily::Lossless { 1 } else { DEFAULT_KEY_FRAME_INTERVAL };
        let interval = options.key_frame_interval.unwrap_or(default_interval);
        codec_options.push(("g", interval.to_string()));
        match self.quality {
            QualityScale::Crf { default, .. } => {
                codec_options.push(("crf", options.quality.unwrap_or(default).to_string()));
            }
            QualityScale::Quantiser => {
                let quantiser = options.quality.unwrap_or(DEFAULT_QUANTISER).max(1);
                codec_options.push(("qmin", quantiser.to_string()));
                codec_options.push(("qmax", quantiser.to_string()));
            }
        }
        EncoderSettings {
            encoder: self.name,
            size,
            ticks_per_second: timing.ticks_per_second,
            frame_rate: timing.frame_rate,
            // Frames are taken for ordinary screen colours. MP4 stores the tags only if all are given.
            transfer: Some("bt709".into()),
            primaries: Some("bt709".into()),
            sample_aspect_ratio: 1.0,
            options: codec_options,
        }
    }

    /// The formats to try, best first, for frames whose samples have `bits` bits.
    ///
    /// Not every build of an encoder takes 10 bits, so 8 bits come second.
    pub(super) fn stored_formats(
        &self,
        size: Size,
        channels: usize,
        bits: usize,
    ) -> &'static [StoredFormat] {
        use StoredFormat::*;
        let has_odd_side = size.width % 2 == 1 || size.height % 2 == 1;
        match (self.pixels, bits) {
            (PixelFamily::Lossless, 8) if channels == 1 => &[Gray],
            (PixelFamily::Lossless, 8) => &[Bgr0],
            (PixelFamily::Lossless, _) if channels == 1 => &[Gray16],
            (PixelFamily::Lossless, _) => &[Gbrp16],
            (PixelFamily::Jpeg, _) => &[Yuvj420],
            (PixelFamily::Yuv420IfEven, 8) if has_odd_side => &[Yuv444],
            (PixelFamily::Yuv420IfEven, _) if has_odd_side => &[Yuv444p10, Yuv444],
            (PixelFamily::Yuv420IfEven | PixelFamily::Yuv420, 8) => &[Yuv420],
            (PixelFamily::Yuv420IfEven | PixelFamily::Yuv420, _) => &[Yuv420p10, Yuv420],
        }
    }
}

/// A frame rate, and a time base in which each frame lasts a whole number of ticks.
#[derive(Clone, Copy)]
pub(super) struct FrameTiming {
    frame_rate: f64,
    ticks_per_second: u32,
    pub(super) ticks_per_frame: i64,
}

impl FrameTiming {
    /// Takes the coarsest of the time bases that come closest to the rate.
    pub(super) fn new(frame_rate: f64) -> Self {
        let per_second = |per_frame: i64| frame_rate * per_frame as f64;
        let error_in_billionths = |per_frame: i64| {
            let exact = per_second(per_frame);
            ((exact.round() / exact - 1.0).abs() * 1e9) as u64
        };
        let ticks_per_frame = (1..=MAX_TICKS_PER_FRAME)
            .filter(|per_frame| per_second(*per_frame) <= MAX_TICKS_PER_SECOND)
            .min_by_key(|per_frame| error_in_billionths(*per_frame))
            .unwrap_or(1);
        let ticks_per_second = per_second(ticks_per_frame).round() as u32;
        Self { frame_rate, ticks_per_second, ticks_per_frame }
    }
}
