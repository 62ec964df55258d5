//! The arguments that several commands share, and opening the source that they name.

use crate::archive::looks_like_archive;
use crate::base::{Cancel, Result};
use crate::blob::Blob;
use crate::dataset::{Dataset, OpenOptions};
use crate::layout::{is_glob, is_table_file, is_video_name};
use crate::storage::{Context, FileOrFolder};

/// The dataset that a command reads.
#[derive(Debug, clap::Args)]
pub(super) struct SourceArgs {
    /// A folder, a file, a glob or a URL
    pub(super) src: String,

    /// The split [default: train or the only one; all of them, for a command that takes several]
    #[arg(long, value_name = "SPLIT")]
    pub(super) split: Option<String>,

    /// The config, for a dataset whose card has several
    #[arg(long, value_name = "CONFIG")]
    name: Option<String>,

    /// A branch, tag or commit of a Hub repo
    #[arg(long, value_name = "REV")]
    revision: Option<String>,

    #[command(flatten)]
    access: AccessArgs,
}

/// What a command may reach besides its source.
#[derive(Debug, clap::Args)]
pub(super) struct AccessArgs {
    /// Let the dataset's links be followed and copied from under this path or URL; can be repeated
    #[arg(long, value_name = "PREFIX")]
    pub(super) allow: Vec<String>,
}

impl AccessArgs {
    pub(super) fn context(&self) -> Context {
        let mut context = Context::new();
        for prefix in &self.allow {
            context = context.allow(prefix);
        }
        context
    }
}

impl SourceArgs {
    pub(super) fn context(&self) -> Context {
        self.access.context()
    }

    pub(super) fn open_options(&self, cancel: Cancel) -> OpenOptions {
        let mut options = OpenOptions::new().with_context(self.context().with_cancel(cancel));
        if let Some(split) = &self.split {
            options = options.with_split(split);
        }
        if let Some(name) = &self.name {
            options = options.with_name(name);
        }
        if let Some(revision) = &self.revision {
            options = options.with_revision(revision);
        }
        options
    }

    /// What lies at the source, unless it is a glob or a table, which only open as datasets.
    pub(super) fn find(&self) -> Result<Option<FileOrFolder>> {
        if is_glob(&self.src) {
            return Ok(None);
        }
        Ok(match self.context().find_at(&self.src, self.revision.as_deref())? {
            FileOrFolder::File { blob, name, .. } if is_table_file(&name, &blob)? => None,
            found => Some(found),
        })
    }

    /// The source, if it is one file that is neither a table nor an archive.
    pub(super) fn lone_file(&self) -> Result<Option<Blob>> {
        let Some(FileOrFolder::File { blob, name, .. }) = self.find()? else { return Ok(None) };
        if is_video_name(&name) || !is_archive(&blob)? { Ok(Some(blob)) } else { Ok(None) }
    }

    /// The chosen split, or the default one.
    pub(super) fn open(&self) -> Result<Dataset> {
        Dataset::open_with(&self.src, &self.open_options(Cancel::new()))
    }

    /// The chosen split, or all of them.
    pub(super) fn open_splits(&self, cancel: Cancel) -> Result<Vec<(String, Dataset)>> {
        Dataset::open_splits(&self.src, &self.open_options(cancel))
    }
}

/// Whether a file begins as a zip or a tar does.
pub(super) fn is_archive(file: &Blob) -> Result<bool> {
    Ok(looks_like_archive(&file.head(512)?))
}
