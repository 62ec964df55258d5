//! The kinds of stream, and which of them a reader wants of a file.
//!
//! The layer above says what it is opening a file for with a [`WantedMedia`]. That is all that the
//! containers and demuxers here know of video or sound, even for the words of their errors.

use super::container_format::ContainerFormat;
use super::stream_info::StreamInfo;
use crate::base::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StreamKind {
    Video,
    /// One attached picture, such as an album's cover.
    Cover,
    Audio,
    Subtitle,
    Attachment,
    Data,
}

impl StreamKind {
    /// The text of [`StreamInfo::kind`].
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Video => "video",
            Self::Cover => "cover",
            Self::Audio => "audio",
            Self::Subtitle => "subtitle",
            Self::Attachment => "attachment",
            Self::Data => "data",
        }
    }
}

impl StreamInfo {
    pub(crate) fn is(&self, kind: StreamKind) -> bool {
        self.kind == kind.name()
    }
}

/// What a reader of one kind of media wants of a file.
#[derive(Clone, Copy)]
pub(crate) struct WantedMedia {
    pub(crate) kind: StreamKind,
    /// What errors call such a file, as in "the file is text, not a video".
    pub(crate) noun: &'static str,
    /// Refuses a format that cannot hold this media. It runs before the header is read.
    pub(crate) check_format: fn(ContainerFormat) -> Result<()>,
}
