//! Facts about a track of sound.

use serde::Serialize;

use crate::media::StreamInfo;

/// What a reader gives, and what its file holds.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct AudioMetadata {
    /// Samples in a second, as the reader gives them.
    pub sample_rate: u32,
    /// Channels, as the reader gives them.
    pub channels: usize,
    /// The reader's length in seconds.
    pub duration: f64,
    /// The container's time of sample 0, from which all other times count.
    pub start_time: f64,
    /// Samples in a second, as they are stored.
    pub source_sample_rate: u32,
    /// Channels, as they are stored.
    pub source_channels: usize,
    /// FFmpeg's name for the codec, such as `aac` or `pcm_s16le`.
    pub codec: String,
    /// FFmpeg's name for the container, such as `wav` or `matroska`.
    pub container: String,
    /// The index of the stream that is read.
    pub stream: usize,
    /// Every stream of the file.
    pub streams: Vec<StreamInfo>,
}
