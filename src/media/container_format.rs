//! The formats that FFmpeg can take a file for, as far as reading it depends on that.
//!
//! FFmpeg knows hundreds of formats, and some of them open other files. Only those that are named
//! here, and that hold their own media, are ever read.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ContainerFormat {
    /// QuickTime as well.
    Mp4,
    /// WebM as well.
    Matroska,
    Avi,
    MpegTs,
    /// A container that needs no handling of its own.
    OtherContainer,
    /// A codec's bare bitstream, with no times at all.
    Bitstream,
    /// A format that holds only sound.
    Sound,
    /// A list of other files.
    Playlist,
    StillImage,
    Unsupported,
}

impl ContainerFormat {
    /// Whether FFmpeg may read far into the file to open it: all of an AVI's index, or seconds of
    /// packets where no header lists the streams.
    pub(super) fn is_costly_to_open(self) -> bool {
        matches!(self, Self::Avi | Self::OtherContainer)
    }

    /// From the first of FFmpeg's names for its demuxer.
    pub(super) fn from_name(name: &str) -> Self {
        match name {
            "mov" => Self::Mp4,
            "matroska" => Self::Matroska,
            "avi" => Self::Avi,
            "mpegts" => Self::MpegTs,
            "mpeg" | "flv" | "asf" | "ogg" | "mxf" | "nut" | "rm" | "dv" | "wtv" | "ivf"
            | "gif" | "apng" | "yuv4mpegpipe" => Self::OtherContainer,
            "h264" | "hevc" | "vvc" | "obu" | "av1" | "mpegvideo" | "m4v" | "h263" | "vc1"
            | "mjpeg" | "jpeg_pipe" => Self::Bitstream,
            "wav" | "mp3" | "flac" | "aac" | "aiff" | "ac3" | "eac3" | "amr" | "caf" => Self::Sound,
            "hls" | "concat" | "dash" | "imf" | "sdp" => Self::Playlist,
            _ if name.ends_with("_pipe") => Self::StillImage,
            _ => Self::Unsupported,
        }
    }
}
