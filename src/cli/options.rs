//! Arguments that several commands share.

use indicatif::{ProgressBar, ProgressStyle};

use crate::archive::looks_like_archive;
use crate::base::{Cancel, Result};
use crate::blob::Blob;
use crate::dataset::{Dataset, OpenOptions, is_glob, is_table_file};
use crate::layout::is_video_name;
use crate::storage::{Context, Found};

/// The dataset that a command reads.
#[derive(Debug, clap::Args)]
pub(super) struct Source {
    /// A folder, a file, a glob or a URL
    pub(super) src: String,

    /// The split [default: train or the only one; all of them, for a command that takes several]
    #[arg(long, value_name = "SPLIT")]
    pub(super) split: Option<String>,

    /// The config, for a dataset whose card has several
    #[arg(long, value_name = "CONFIG")]
    pub(super) name: Option<String>,

    /// A branch, tag or commit of a Hub repo
    #[arg(long, value_name = "REV")]
    pub(super) revision: Option<String>,

    #[command(flatten)]
    pub(super) access: Access,
}

/// What a command may reach besides its source.
#[derive(Debug, clap::Args)]
pub(super) struct Access {
    /// Let the dataset's links be followed and copied from under this path or URL; can be repeated
    #[arg(long, value_name = "PREFIX")]
    pub(super) allow: Vec<String>,
}

impl Access {
    pub(super) fn context(&self) -> Context {
        self.allow.iter().fold(Context::new(), Context::allow)
    }
}

impl Source {
    pub(super) fn context(&self) -> Context {
        self.access.context()
    }

    pub(super) fn options(&self, cancel: Cancel) -> OpenOptions {
        let options = OpenOptions::new().with_context(self.context().with_cancel(cancel));
        let options = self.split.iter().fold(options, OpenOptions::with_split);
        let options = self.name.iter().fold(options, OpenOptions::with_name);
        self.revision.iter().fold(options, OpenOptions::with_revision)
    }

    /// What lies at the source, unless it is a glob or a file of rows.
    pub(super) fn find(&self) -> Result<Option<Found>> {
        if is_glob(&self.src) {
            return Ok(None);
        }
        Ok(match self.context().find_at(&self.src, self.revision.as_deref())? {
            Found::File { blob, name, .. } if is_table_file(&name, &blob)? => None,
            found => Some(found),
        })
    }

    /// The source, if it is one file that is neither a table nor an archive.
    pub(super) fn lone_file(&self) -> Result<Option<Blob>> {
        match self.find()? {
            Some(Found::File { blob, name, .. })
                if is_video_name(&name) || !looks_like_archive(&blob.head(512)?) =>
            {
                Ok(Some(blob))
            }
            _ => Ok(None),
        }
    }

    /// The chosen split, or the default one.
    pub(super) fn open(&self) -> Result<Dataset> {
        Dataset::open_with(&self.src, &self.options(Cancel::new()))
    }

    /// The chosen split, or all of them.
    pub(super) fn open_splits(&self, cancel: Cancel) -> Result<Vec<(String, Dataset)>> {
        Dataset::open_splits(&self.src, &self.options(cancel))
    }
}

/// Shows on a terminal how many rows of these splits `work` has reported.
pub(super) fn with_progress<T>(
    splits: &[(String, Dataset)],
    work: impl FnOnce(&dyn Fn()) -> T,
) -> T {
    let rows = splits.iter().map(|(_, split)| split.len() as u64).sum();
    let style = ProgressStyle::with_template("{bar:30} {human_pos}/{human_len} rows, {eta} left");
    let bar =
        ProgressBar::new(rows).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let outcome = work(&|| bar.inc(1));
    bar.finish_and_clear();
    outcome
}
