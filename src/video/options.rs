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
    /// Channels in a pixel.
    pub fn channels(self) -> usize {
        if matches!(self, Self::Rgb24 | Self::Rgb48) { 3 } else { 1 }
    }

    /// Bytes in one channel of a pixel.
    pub fn sample_bytes(self) -> usize {
        if matches!(self, Self::Rgb24 | Self::Gray8) { 1 } else { 2 }
    }
}

/// The filter that resizes frames. Either widens as the picture shrinks, so the result is antialiased.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Interpolation {
    /// A triangle.
    #[default]
    Bilinear,
    /// The cubic with a = -0.5, as in Pillow and in torchvision with antialiasing.
    Bicubic,
}

/// The type of normalised pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum FloatType {
    /// IEEE 754 single precision.
    Float32,
    /// IEEE 754 half precision.
    Float16,
    /// The upper half of a single-precision number.
    Bfloat16,
}

#[cfg(feature = "video")]
impl FloatType {
    pub(crate) fn bytes(self) -> usize {
        if self == Self::Float32 { 4 } else { 2 }
    }
}

/// The order of a batch's axes: clips (N), frames (T), channels (C), height (H) and width (W).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum ClipLayout {
    /// Channels last.
    #[default]
    Nthwc,
    /// Each frame has its channels first.
    Ntchw,
    /// Each clip has its channels first, as 3D convolutions take them.
    Ncthw,
}

/// Implements `Display` and `FromStr` by the name of each variant.
macro_rules! named {
    ($type:ty, $what:literal, $($variant:ident = $name:literal),+) => {
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$variant => $name,)+
                })
            }
        }

        impl FromStr for $type {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                match text {
                    $($name => Ok(Self::$variant),)+
                    _ => {
                        let names = [$($name),+].join(", ");
                        Err(Error::invalid(format!("{text:?} is not {}; choose from {names}", $what)))
                    }
                }
            }
        }
    };
}

named!(
    PixelFormat,
    "a pixel format",
    Rgb24 = "rgb24",
    Gray8 = "gray8",
    Gray16 = "gray16",
    Rgb48 = "rgb48"
);
named!(Interpolation, "an interpolation", Bilinear = "bilinear", Bicubic = "bicubic");
named!(FloatType, "a float type", Float32 = "float32", Float16 = "float16", Bfloat16 = "bfloat16");
named!(ClipLayout, "a layout", Nthwc = "NTHWC", Ntchw = "NTCHW", Ncthw = "NCTHW");

/// The corrections that damaged, HDR and anamorphic videos need. Each is off unless it is asked for.
///
/// Readers, features, loaders and commands all take these three, and pass them on in this form. The
/// receipts of a build store it, so its field names must not change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Corrections {
    pub(crate) lenient: bool,
    pub(crate) tone_map: bool,
    pub(crate) square_pixels: bool,
}

/// How a [`VideoReader`](super::VideoReader) opens a video.
#[derive(Clone, Debug, Default)]
pub struct VideoOptions {
    pub(crate) size: Option<Size>,
    pub(crate) short_side: Option<u32>,
    pub(crate) interpolation: Interpolation,
    pub(crate) stream: Option<usize>,
    pub(crate) threads: Option<usize>,
    pub(crate) pixel_format: PixelFormat,
    /// The opposite of `strict`.
    pub(crate) lenient: bool,
    pub(crate) tone_map: bool,
    pub(crate) square_pixels: bool,
    pub(crate) context: Context,
}

impl VideoOptions {
    /// The default stream, at its own size, as RGB, on one thread.
    pub fn new() -> Self {
        Self::default()
    }

    /// Stretches frames to this size, or crops them to it if a short side is set.
    #[must_use]
    pub fn with_size(mut self, size: Size) -> Self {
        self.size = Some(size);
        self
    }

    /// Scales frames so that their shorter side has this many pixels, and keeps the aspect ratio.
    ///
    /// With a size too, the middle is then cut out. Frames are scaled further if they would not cover it.
    #[must_use]
    pub fn with_short_side(mut self, pixels: u32) -> Self {
        self.short_side = Some(pixels);
        self
    }

    /// Sets the filter that resizes frames.
    #[must_use]
    pub fn with_interpolation(mut self, interpolation: Interpolation) -> Self {
        self.interpolation = interpolation;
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

    /// Whether damage is an error, as it is by default. If not, a damaged file gives what it can.
    #[must_use]
    pub fn with_strict(mut self, strict: bool) -> Self {
        self.lenient = !strict;
        self
    }

    /// Turns HLG and PQ video into SDR BT.709, with reference white at 203 nits. Other video is left
    /// as it is.
    #[must_use]
    pub fn with_tone_map(mut self, tone_map: bool) -> Self {
        self.tone_map = tone_map;
        self
    }

    /// Applies the sample aspect ratio, so that frames have the shape in which a player shows them.
    #[must_use]
    pub fn with_square_pixels(mut self, square_pixels: bool) -> Self {
        self.square_pixels = square_pixels;
        self
    }

    pub(crate) fn corrections(&self) -> Corrections {
        let Self { lenient, tone_map, square_pixels, .. } = *self;
        Corrections { lenient, tone_map, square_pixels }
    }

    /// Turns these corrections on, and keeps those that are on already.
    pub(crate) fn with_corrections(mut self, corrections: Corrections) -> Self {
        self.lenient |= corrections.lenient;
        self.tone_map |= corrections.tone_map;
        self.square_pixels |= corrections.square_pixels;
        self
    }

    /// Sets the tokens, the limits, and the flag that stops the indexing of a long video.
    #[must_use]
    pub fn with_context(mut self, context: Context) -> Self {
        self.context = context;
        self
    }

    /// Refuses options that ask for empty frames.
    #[cfg(feature = "video")]
    pub(super) fn check(&self) -> Result<()> {
        if let Some(size) = self.size
            && size.pixels() == 0
        {
            return Err(Error::invalid(format!("the size {size} has no pixels")));
        }
        if self.short_side == Some(0) {
            return Err(Error::invalid("short_side must be at least 1"));
        }
        Ok(())
    }
}
