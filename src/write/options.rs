//! The options of a [`DatasetWriter`](super::DatasetWriter).

use crate::blob::digest;
use crate::shard::DEFAULT_SHARD_SIZE;
use crate::storage::Context;

/// How a [`DatasetWriter`](super::DatasetWriter) writes.
#[derive(Clone, Debug)]
pub struct WriteOptions {
    pub(super) shard_size: u64,
    pub(super) overwrite: bool,
    pub(super) append: bool,
    pub(super) keeps_other_splits: bool,
    pub(super) link: bool,
    pub(super) share: bool,
    job: Option<String>,
    pub(super) context: Context,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self {
            shard_size: DEFAULT_SHARD_SIZE,
            overwrite: false,
            append: false,
            keeps_other_splits: true,
            link: false,
            share: false,
            job: None,
            context: Context::new(),
        }
    }
}

impl WriteOptions {
    /// Files are embedded, in shards of 500 MB, and nothing is replaced.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the size in bytes past which a new shard begins.
    #[must_use]
    pub fn with_shard_size(mut self, bytes: u64) -> Self {
        self.shard_size = bytes;
        self
    }

    /// Lets the splits that are written replace those of the same names.
    ///
    /// The folder's other splits stay if they have the same columns. If they do not, each is moved
    /// to `.reelset-replaced/SPLIT` in the folder, with a warning, until that split is next written.
    #[must_use]
    pub fn with_overwrite(mut self, overwrite: bool) -> Self {
        self.overwrite = overwrite;
        self
    }

    /// Adds the rows after those of the splits that have the same names, in new shards.
    ///
    /// The dataset's columns stand. Rows are cast to their types, and a column that they lack is
    /// null. The writer's own features may only list more classes after the dataset's.
    #[must_use]
    pub fn with_append(mut self, append: bool) -> Self {
        self.append = append;
        self
    }

    /// Keeps links as links, relative to the dataset, instead of embedding their files.
    #[must_use]
    pub fn with_link(mut self, link: bool) -> Self {
        self.link = link;
        self
    }

    /// Stores a file that several cells hold only once, under `files/`, and makes them links to it.
    #[must_use]
    pub fn with_share(mut self, share: bool) -> Self {
        self.share = share;
        self
    }

    /// Describes the command, with its splits and source. If the same command was killed as it
    /// published, this writer may replace what that one wrote.
    #[doc(hidden)]
    #[must_use]
    pub fn with_job(mut self, description: String) -> Self {
        self.job = Some(description);
        self
    }

    /// The name of the command in a journal.
    pub(crate) fn job(&self) -> Option<String> {
        let Self { overwrite, link, share, .. } = self;
        let description = self.job.as_ref()?;
        Some(format!("{:032x}", digest(&format!("{overwrite} {link} {share} {description}"))))
    }

    /// Sets the tokens, the limits, the flag for cancelling, and the locations outside a dataset
    /// from which [`write_dataset`](super::DatasetWriter::write_dataset) may copy.
    #[must_use]
    pub fn with_context(mut self, context: Context) -> Self {
        self.context = context;
        self
    }

    /// The output is a whole dataset, and takes no splits over from the one that is there.
    pub(crate) fn whole(mut self) -> Self {
        self.keeps_other_splits = false;
        self
    }
}
