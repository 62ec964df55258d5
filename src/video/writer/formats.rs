//! The containers and the stored pixel formats that the writer can produce, with FFmpeg's names.

/// The kind of file that is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::video) enum ContainerFormat {
    Mp4,
    Mov,
    Matroska,
    WebM,
}

impl ContainerFormat {
    /// The container for a file name's extension, given in lower case.
    pub(super) fn from_extension(extension: &str) -> Option<Self> {
        match extension {
            "mp4" => Some(Self::Mp4),
            "mov" => Some(Self::Mov),
            "mkv" => Some(Self::Matroska),
            "webm" => Some(Self::WebM),
            _ => None,
        }
    }

    pub(super) fn muxer_name(self) -> &'static str {
        match self {
            Self::Mp4 => "mp4",
            Self::Mov => "mov",
            Self::Matroska => "matroska",
            Self::WebM => "webm",
        }
    }

    /// Whether it is indexed by a `moov` box, which the muxer writes after the data.
    pub(super) fn has_moov_box(self) -> bool {
        matches!(self, Self::Mp4 | Self::Mov)
    }
}

/// How the pixels are laid out for an encoder. Samples of more than 8 bits are little-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::video) enum StoredFormat {
    Gray,
    Gray16,
    /// One plane with four bytes a pixel: blue, green, red and a zero.
    Bgr0,
    /// Planes of green, blue and red.
    Gbrp16,
    Yuv420,
    Yuv420p10,
    /// As `Yuv420`, but always over the full range, as in JPEG.
    Yuvj420,
    Yuv444,
    Yuv444p10,
}

impl StoredFormat {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Gray => "gray",
            Self::Gray16 => "gray16le",
            Self::Bgr0 => "bgr0",
            Self::Gbrp16 => "gbrp16le",
            Self::Yuv420 => "yuv420p",
            Self::Yuv420p10 => "yuv420p10le",
            Self::Yuvj420 => "yuvj420p",
            Self::Yuv444 => "yuv444p",
            Self::Yuv444p10 => "yuv444p10le",
        }
    }

    /// The bits in use of each sample.
    pub(super) fn depth(self) -> u32 {
        match self {
            Self::Gray | Self::Bgr0 | Self::Yuv420 | Self::Yuvj420 | Self::Yuv444 => 8,
            Self::Yuv420p10 | Self::Yuv444p10 => 10,
            Self::Gray16 | Self::Gbrp16 => 16,
        }
    }

    pub(super) fn is_yuv(self) -> bool {
        !matches!(self, Self::Gray | Self::Gray16 | Self::Bgr0 | Self::Gbrp16)
    }

    /// Whether one chroma sample covers two by two pixels.
    pub(super) fn halves_chroma(self) -> bool {
        matches!(self, Self::Yuv420 | Self::Yuv420p10 | Self::Yuvj420)
    }

    pub(super) fn is_always_full_range(self) -> bool {
        !self.is_yuv() || self == Self::Yuvj420
    }
}
