//! [`BuildOptions`].

use std::fmt;
use std::sync::Arc;

use super::progress::{BuildProgress, Watcher};
use crate::base::{Error, OnError, Result};
use crate::metadata::{ColumnType, MetadataOptions};
use crate::shard::{DEFAULT_SHARD_SIZE, MAX_CELL_BYTES, check_split_name};
use crate::storage::Context;
use crate::video::TrainPreset;
use crate::write::IfExists;

/// Which share of the work one call does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Whole,
    Part { index: usize, count: usize },
    Finish,
}

/// How [`build`](super::build) reads its source and writes the dataset.
#[derive(Clone)]
pub struct BuildOptions {
    pub(super) shard_size: u64,
    pub(super) max_cell_size: u64,
    pub(super) link: bool,
    pub(super) preset: Option<TrainPreset>,
    pub(super) details: bool,
    pub(super) skip_bad: bool,
    pub(super) overwrite: bool,
    pub(super) append: bool,
    pub(super) split: Option<String>,
    pub(super) name: Option<String>,
    pub(super) metadata: MetadataOptions,
    pub(super) step: Step,
    pub(super) threads: Option<usize>,
    pub(super) context: Context,
    pub(super) watcher: Option<Watcher>,
}

impl Default for BuildOptions {
    fn default() -> Self {
        Self {
            shard_size: DEFAULT_SHARD_SIZE,
            max_cell_size: MAX_CELL_BYTES,
            link: false,
            preset: None,
            details: false,
            skip_bad: false,
            overwrite: false,
            append: false,
            split: None,
            name: None,
            metadata: MetadataOptions::default(),
            step: Step::Whole,
            threads: None,
            context: Context::new(),
            watcher: None,
        }
    }
}

impl BuildOptions {
    /// Embeds every file as it is, in shards of 500 MB, and stops at the first bad one.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how many bytes of the source go into one shard.
    #[must_use]
    pub fn with_shard_size(self, bytes: u64) -> Self {
        Self { shard_size: bytes, ..self }
    }

    /// Stores files larger than this beside the shards. The default, and the most, is nearly 2 GiB.
    #[must_use]
    pub fn with_max_cell_size(self, bytes: u64) -> Self {
        Self { max_cell_size: bytes.min(MAX_CELL_BYTES), ..self }
    }

    /// Stores each file's path, relative to the dataset, in place of its bytes.
    #[must_use]
    pub fn with_link(self, link: bool) -> Self {
        Self { link, ..self }
    }

    /// Re-encodes each video for fast random access. This is lossy.
    #[must_use]
    pub fn with_preset(self, preset: TrainPreset) -> Self {
        Self { preset: Some(preset), ..self }
    }

    /// Adds `X_duration`, `X_frames`, `X_width`, `X_height`, `X_codec` and `X_bytes` for each
    /// column `X` of videos.
    #[must_use]
    pub fn with_details(self, details: bool) -> Self {
        Self { details, ..self }
    }

    /// What a row with a missing or broken file does. Skipped ones are listed in `skipped.jsonl`.
    #[must_use]
    pub fn with_on_error(self, on_error: OnError) -> Self {
        Self { skip_bad: on_error == OnError::Skip, ..self }
    }

    /// Replaces a dataset in the output folder, once the new one is whole.
    #[must_use]
    pub fn with_overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    /// Adds shards to a dataset in the output folder.
    #[must_use]
    pub fn with_append(self, append: bool) -> Self {
        Self { append, ..self }
    }

    /// Puts every row in this split. Of a source that is a dataset, takes this split alone.
    #[must_use]
    pub fn with_split(self, split: impl Into<String>) -> Self {
        Self { split: Some(split.into()), ..self }
    }

    /// Picks a config of a source that is a dataset.
    #[must_use]
    pub fn with_name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Gives a metadata column its type, in place of inferring one.
    #[must_use]
    pub fn with_column_type(mut self, name: impl Into<String>, kind: ColumnType) -> Self {
        self.metadata.columns.insert(name.into(), kind);
        self
    }

    /// Names the encoding of text files with no byte order mark, such as `shift_jis`.
    #[must_use]
    pub fn with_encoding(mut self, label: impl Into<String>) -> Self {
        self.metadata.encoding = Some(label.into());
        self
    }

    /// Writes only the `index`-th of `count` shares of the shards, and publishes nothing.
    ///
    /// Count from 0 or from 1: share `count` is share 0.
    #[must_use]
    pub fn with_part(self, index: usize, count: usize) -> Self {
        Self { step: Step::Part { index, count }, ..self }
    }

    /// Only publishes what the parts wrote, and fails if a shard is missing.
    #[must_use]
    pub fn with_finish(self, finish: bool) -> Self {
        let step = match self.step {
            _ if finish => Step::Finish,
            Step::Finish => Step::Whole,
            other => other,
        };
        Self { step, ..self }
    }

    /// Sets the number of threads, which never changes the result. 0 leaves it to reelset.
    #[must_use]
    pub fn with_threads(self, threads: usize) -> Self {
        Self { threads: Some(threads).filter(|threads| *threads > 0), ..self }
    }

    /// Sets the tokens, allowed places, limits and the flag that stops the build.
    #[must_use]
    pub fn with_context(self, context: Context) -> Self {
        Self { context, ..self }
    }

    /// Calls `watcher`, from any thread, whenever the build has advanced.
    #[must_use]
    pub fn with_progress(self, watcher: impl Fn(BuildProgress) + Send + Sync + 'static) -> Self {
        Self { watcher: Some(Arc::new(watcher)), ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let why = match self.step {
            _ if self.overwrite && self.append => "choose overwrite or append, not both",
            _ if self.shard_size == 0 => "the shard size must be above 0",

            Step::Part { index, count } if count == 0 || index > count => {
                "a part is I/N, with N above 0 and I at most N"
            }
            _ => return self.split.as_deref().map_or(Ok(()), check_split_name),
        };
        Err(Error::invalid(why))
    }

    pub(super) fn existing(&self) -> IfExists {
        match (self.overwrite, self.append) {
            (true, _) => IfExists::Replace,
            (_, true) => IfExists::Extend,
            _ => IfExists::Refuse,
        }
    }
}

/// Shows what decides the dataset's content.
impl fmt::Debug for BuildOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BuildOptions")
            .field("shard_size", &self.shard_size)
            .field("max_cell_size", &self.max_cell_size)
            .field("link", &self.link)
            .field("preset", &self.preset)
            .field("details", &self.details)
            .field("skip_bad", &self.skip_bad)
            .field("existing", &self.existing())
            .field("split", &self.split)
            .field("name", &self.name)
            .field("metadata", &self.metadata)
            .finish_non_exhaustive()
    }
}
