//! What a reader is asked to produce.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::base::{Error, Result};
use crate::media::Size;
use crate::storage::Context;

/// The channels and depth of decoded frames.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum PixelFormat {
    /// Three `u8` channels.
    #[default]
    Rgb24,
    /// One `u8` channel.
    Gray8,
    /// One `u16` channel, which keeps the bits of depth video.
    Gray16,
    /// Three `u16` channels, which keep the bits of HDR video.
    Rgb48,
}

impl PixelFormat {
    /// In the order of the variants, by which `Display` indexes it.
    const NAMES: [(Self, &str); 4] = [
        (Self::Rgb24, "rgb24"),
        (Self::Gray8, "gray8"),
        (Self::Gray16, "gray16"),
        (Self::Rgb48, "rgb48"),
    ];

    /// Channels in a pixel.
    pub fn channels(self) -> usize {
        if matches!(self, Self::Rgb24 | Self::Rgb48) { 3 } else { 1 }
    }

    /// Bytes in one channel of a pixel.
    pub fn sample_bytes(self) -> usize {
        if matches!(self, Self::Rgb24 | Self::Gray8) { 1 } else { 2 }
    }
}

impl fmt::Display for PixelFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMES[*self as usize].1)
    }
}

impl FromStr for PixelFormat {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        for (format, name) in Self::NAMES {
            if name == text {
                return Ok(format);
            }
        }
        let names = Self::NAMES.map(|(_, name)| name).join(", ");
        Err(Error::invalid(format!("{text:?} is not a pixel format; choose from {names}")))
    }
}

/// How a [`VideoReader`](super::VideoReader) opens a video.
#[derive(Clone, Debug, Default)]
pub struct VideoOptions {
    pub(crate) size: Option<Size>,
    pub(crate) stream: Option<usize>,
    pub(crate) threads: Option<usize>,
    pub(crate) pixel_format: PixelFormat,
    pub(crate) context: Context,
}

impl VideoOptions {
    /// The default stream, at its own size, as RGB, on one thread.
    pub fn new() -> Self {
        Self::default()
    }

    /// Stretches frames to this size.
    #[must_use]
    pub fn with_size(mut self, size: Size) -> Self {
        self.size = Some(size);
        self
    }

    /// Reads the stream with this index in the container, counting streams of all kinds.
    #[must_use]
    pub fn with_stream(mut self, stream: usize) -> Self {
        self.stream = Some(stream);
        self
    }

    /// Decodes on up to this many threads. 0 means one for each core.
    #[must_use]
    pub fn with_threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// Sets the channels and depth of the frames.
    #[must_use]
    pub fn with_pixel_format(mut self, pixel_format: PixelFormat) -> Self {
        self.pixel_format = pixel_format;
        self
    }

    /// Sets the tokens, the limits, and the flag that stops the indexing of a long video.
    #[must_use]
    pub fn with_context(mut self, context: Context) -> Self {
        self.context = context;
        self
    }
}
