//! Facts about a video.

use serde::{Deserialize, Serialize};

use super::Corrections;
use crate::media::StreamInfo;

/// What a video is, apart from its pictures.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct VideoMetadata {
    /// The width of the first frame after any crop and rotation, and with square pixels if those
    /// were asked for.
    pub width: u32,
    /// The height of the first frame, likewise.
    pub height: u32,
    /// The mean number of frames a second.
    pub frame_rate: f64,
    /// Seconds from the start of the first frame to the end of the last.
    pub duration: f64,
    /// The container's time of the first frame, from which all other times count.
    pub start_time: f64,
    /// FFmpeg's name for the codec, such as `h264`.
    pub codec: String,
    /// FFmpeg's name for the container, such as `matroska`.
    pub container: String,
    /// FFmpeg's name for the stored pixels, such as `yuv420p10le`.
    pub pixel_format: String,
    /// Degrees clockwise by which frames are turned: 0, 90, 180 or 270.
    pub rotation: u32,
    /// Whether frames are flipped left to right before they are turned.
    pub mirrored: bool,
    /// The width of a stored pixel over its height. Only `square_pixels` applies it.
    pub sample_aspect_ratio: f64,
    /// Whether the first frame holds two fields. They are not separated.
    pub interlaced: bool,
    /// The tagged colour matrix, such as `bt709`.
    pub color_matrix: Option<String>,
    /// Whether stored values span their whole range.
    pub full_range: bool,
    /// The tagged transfer curve, such as `smpte2084`. Only `tone_map` applies it.
    pub color_transfer: Option<String>,
    /// The tagged primaries, such as `bt2020`. Only `tone_map` applies them.
    pub color_primaries: Option<String>,
    /// The index of the stream that is read.
    pub stream: usize,
    /// Every stream of the file.
    pub streams: Vec<StreamInfo>,
}

/// What a dataset builder wants to know of a video that passed its check.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct VideoSummary {
    pub(crate) frames: usize,
    pub(crate) duration: f64,
    pub(crate) width: u32,
    pub(crate) height: u32,
    pub(crate) codec: String,
    /// The options without which its frames look wrong.
    pub(crate) needs: Corrections,
    /// The index for a dataset to keep, if the video was checked and needs one.
    #[serde(skip)]
    pub(crate) index: Option<bytes::Bytes>,
}
