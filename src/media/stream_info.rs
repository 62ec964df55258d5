//! What a container says of each of its streams.

use serde::Serialize;

/// One stream of a container.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct StreamInfo {
    /// Its index among all streams.
    pub index: usize,
    /// `video`, `cover`, `audio`, `subtitle`, `attachment` or `data`.
    pub kind: String,
    /// FFmpeg's name for its codec.
    pub codec: String,
    /// Whether the container flags it as a default.
    pub default: bool,
    /// The stored width, where the container states one.
    pub width: Option<u32>,
    /// The stored height, where the container states one.
    pub height: Option<u32>,
}
