//! Whether a source's rows are its videos or its files of sound.
//!
//! The first release made rows of videos alone, and a source that it read still gives the same rows.
//! So sound gives rows only where there is no video, or where the user asks for it.

use super::archives::FileTree;
use super::media_folder::{is_sound_name, is_video_name};
use crate::blob::Blob;
use crate::metadata::MetadataOptions;
use crate::storage::Context;
use crate::video::{VideoOptions, VideoReader};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Medium {
    #[default]
    Video,
    Sound,
    /// Sound in files that are named as videos, as `.webm` and `.mp4` often are.
    SoundOfVideos,
}

impl Medium {
    pub(super) fn of(tree: &FileTree, options: &MetadataOptions) -> Self {
        let has_sound = || tree.visible_names().any(is_sound_name);
        if options.asks_for_sound() {
            if has_sound() { Self::Sound } else { Self::SoundOfVideos }
        } else if !tree.visible_names().any(is_video_name) && has_sound() {
            Self::Sound
        } else {
            Self::Video
        }
    }

    pub(crate) fn is_sound(self) -> bool {
        self != Self::Video
    }

    /// Whether a file of this name gives a row.
    pub(super) fn takes(self, name: &str) -> bool {
        if self == Self::Sound { is_sound_name(name) } else { is_video_name(name) }
    }

    /// The column of those files.
    pub(super) fn column(self) -> &'static str {
        if self.is_sound() { "audio" } else { "video" }
    }
}

/// Whether a file opens as a video, as an `.ogg` or an `.mka` may.
pub(crate) fn has_pictures(file: Blob, context: &Context) -> bool {
    VideoReader::from_blob(file, &VideoOptions::new().with_context(context.clone())).is_ok()
}
