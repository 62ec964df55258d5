//! The videos of a build whose frames look wrong unless they are read with an option.
//!
//! Each shard's receipt lists its own by a hash of their names, so that a file which many rows or
//! shards share counts once. The field names are stored, and must not change.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::blob::digest;
use crate::video::Corrections;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct UncorrectedVideos {
    hdr: BTreeSet<u64>,
    anamorphic: BTreeSet<u64>,
    /// Cut short or damaged.
    flawed: BTreeSet<u64>,
}

impl UncorrectedVideos {
    pub(super) fn add(&mut self, needs: Corrections, name: impl Fn() -> String) {
        if needs.lenient {
            self.flawed.insert(digest(&name()) as u64);
        }
        if needs.tone_map {
            self.hdr.insert(digest(&name()) as u64);
        }
        if needs.square_pixels {
            self.anamorphic.insert(digest(&name()) as u64);
        }
    }

    pub(super) fn extend(&mut self, other: &Self) {
        self.flawed.extend(&other.flawed);
        self.hdr.extend(&other.hdr);
        self.anamorphic.extend(&other.anamorphic);
    }

    /// What the user is told of the videos of all these shards.
    pub(super) fn notes<'a>(shards: impl Iterator<Item = &'a Self>) -> Vec<String> {
        let mut all = Self::default();
        shards.for_each(|shard| all.extend(shard));
        let kinds = [
            (all.hdr, "HDR (HLG or PQ)", "washed out", "tone_map"),
            (all.anamorphic, "pixels that are not square", "stretched", "square_pixels"),
        ];
        let mut notes = Vec::new();
        if !all.flawed.is_empty() {
            let count = match all.flawed.len() {
                1 => "1 video is".to_owned(),
                count => format!("{count} videos are"),
            };
            notes.push(format!(
                "{count} truncated or damaged; the rows have the frames that strict=False gives"
            ));
        }
        for (videos, kind, look, option) in kinds {
            let count = match videos.len() {
                0 => continue,
                1 => "1 video has".to_owned(),
                count => format!("{count} videos have"),
            };
            notes.push(format!(
                "{count} {kind}; such frames look {look} unless a reader or a loader has \
                 {option}=True, or the train preset has --{}",
                option.replace('_', "-")
            ));
        }
        notes
    }
}
