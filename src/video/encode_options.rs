//! The options of encoding: for frames that become a video, and for videos that are re-encoded.
//!
//! They are plain data, which is checked only when it is used. They are also serialised, so their
//! field names must not change.

use serde::{Deserialize, Serialize};

/// Settings for encoding frames. The default is H.264 in MP4 at 30 frames a second.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EncodeOptions {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) frame_rate: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) codec: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) quality: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) key_frame_interval: Option<u32>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) lossless: bool,
}

impl EncodeOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the frames a second.
    #[must_use]
    pub fn with_frame_rate(mut self, frame_rate: f64) -> Self {
        self.frame_rate = Some(frame_rate);
        self
    }

    /// Picks a codec (`h264`, `hevc`, `vp9`, `av1`, ...) or an FFmpeg encoder by name.
    #[must_use]
    pub fn with_codec(mut self, codec: impl Into<String>) -> Self {
        self.codec = Some(codec.into());
        self
    }

    /// Sets the codec's constant rate factor, or its quantiser if it has none. Lower is better.
    #[must_use]
    pub fn with_quality(mut self, quality: u32) -> Self {
        self.quality = Some(quality);
        self
    }

    /// Puts a key frame at least every this many frames. The default is 30.
    #[must_use]
    pub fn with_key_frame_interval(mut self, frames: u32) -> Self {
        self.key_frame_interval = Some(frames);
        self
    }

    /// Keeps every bit of `u8` and `u16` frames, as FFV1 in Matroska.
    #[must_use]
    pub fn with_lossless(mut self, lossless: bool) -> Self {
        self.lossless = lossless;
        self
    }
}

/// Lossy re-encoding for fast random access: 8-bit H.264 with short, cheap GOPs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrainPreset {
    pub(crate) short_side: u32,
    pub(crate) quality: u32,
    pub(crate) keep_audio: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) tone_map: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) square_pixels: bool,
}

impl Default for TrainPreset {
    fn default() -> Self {
        Self {
            short_side: 256,
            quality: 23,
            keep_audio: false,
            tone_map: false,
            square_pixels: false,
        }
    }
}

impl TrainPreset {
    /// A short side of 256, a constant rate factor of 23 and no sound.
    pub fn new() -> Self {
        Self::default()
    }

    /// Shrinks larger videos to this short side. Smaller ones keep their size.
    #[must_use]
    pub fn with_short_side(mut self, pixels: u32) -> Self {
        self.short_side = pixels;
        self
    }

    /// Sets x264's constant rate factor, from 1 to 51. Lower is better and larger.
    #[must_use]
    pub fn with_quality(mut self, quality: u32) -> Self {
        self.quality = quality;
        self
    }

    /// Copies the sound as it is, in place of dropping it.
    #[must_use]
    pub fn with_keep_audio(mut self, keep_audio: bool) -> Self {
        self.keep_audio = keep_audio;
        self
    }

    /// Turns HLG and PQ video into SDR, and tags it as BT.709.
    #[must_use]
    pub fn with_tone_map(mut self, tone_map: bool) -> Self {
        self.tone_map = tone_map;
        self
    }

    /// Stretches videos by their sample aspect ratio, so that the new files have square pixels.
    #[must_use]
    pub fn with_square_pixels(mut self, square_pixels: bool) -> Self {
        self.square_pixels = square_pixels;
        self
    }
}
