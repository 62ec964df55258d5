//! What a build tells its caller: the report, the files that were left out, and advice.

use serde::{Deserialize, Serialize};

use crate::base::Error;
use crate::shard::Manifest;
use crate::video::TrainPreset;

/// The outcome of a build, or of one part of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct BuildReport {
    /// Each split of the dataset with its rows. Empty after a part, which publishes nothing.
    pub splits: Vec<(String, u64)>,
    /// The shards of the dataset, or of the part.
    pub shards: usize,
    /// How many shards an earlier run or another process had already written.
    pub reused_shards: usize,
    /// The size of those shards, in bytes.
    pub bytes: u64,
    /// The rows and files that are not in the dataset.
    pub skipped: Vec<SkippedFile>,
    /// What the user should know: guesses about the metadata, links, files with no row.
    pub notes: Vec<String>,
}

impl BuildReport {
    /// The counts of a whole dataset.
    pub(super) fn of(manifest: &Manifest) -> Self {
        let mut splits = Vec::new();
        for split in manifest.splits() {
            let shards = manifest.shards.iter().filter(|shard| shard.split == split);
            splits.push((split.into(), shards.map(|shard| shard.rows).sum()));
        }
        Self {
            splits,
            shards: manifest.shards.len(),
            bytes: manifest.shards.iter().map(|shard| shard.size).sum(),
            ..Self::default()
        }
    }
}

/// A file that was left out, with its row if it had one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SkippedFile {
    /// Its name in the source.
    pub file: String,
    /// Why it was left out.
    pub reason: String,
}

impl SkippedFile {
    pub(super) fn new(file: &str, reason: impl Into<String>) -> Self {
        Self { file: file.to_owned(), reason: reason.into() }
    }

    pub(super) fn of(fault: &Error) -> Self {
        Self::new(fault.file().unwrap_or_default(), fault.reason())
    }
}

/// The error that ends a build at a bad row, with the way around it.
pub(super) fn with_advice(fault: Error, others: usize) -> Error {
    let count = match others {
        0 => String::new(),
        1 => "; 1 more row is bad".to_owned(),
        _ => format!("; {others} more rows are bad"),
    };
    fault.followed_by(format_args!("{count}; --on-error skip leaves out bad rows"))
}

/// What re-encoding costs, which the user must hear.
pub(super) fn preset_note(preset: &TrainPreset) -> String {
    let sound = if preset.keep_audio { "" } else { "the sound (unless --keep-audio), " };
    format!(
        "the train preset is lossy: videos become 8-bit H.264 at quality {}, at most {} pixels on the \
         short side. Frame counts and timestamps are kept. It drops {sound}subtitles, other video \
         streams, transparency and tags",
        preset.quality, preset.short_side
    )
}
