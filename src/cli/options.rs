//! The arguments that several commands share, and opening the source that they name.

use std::fmt;

use super::table_options::TableFormArgs;
use crate::archive::looks_like_archive;
use crate::base::{Cancel, Result};
use crate::blob::{Blob, has_extension};
use crate::dataset::{Dataset, OpenOptions};
use crate::layout::{
    explain_idle_wildcards, is_archive_name, is_pattern, is_table_file, is_text_table_name,
    is_video_name,
};
use crate::metadata::MetadataOptions;
use crate::storage::{Context, FileOrFolder};
use crate::video::Corrections;

/// How a command that decodes frames treats damaged, HDR and anamorphic videos.
#[derive(Debug, clap::Args)]
pub(super) struct CorrectionArgs {
    /// Read what a damaged video still holds, and do not fail
    #[arg(long)]
    no_strict: bool,

    /// Turn HLG and PQ video into SDR BT.709
    #[arg(long)]
    tone_map: bool,

    /// Apply the sample aspect ratio, as a player does
    #[arg(long)]
    square_pixels: bool,
}

impl CorrectionArgs {
    pub(super) fn corrections(&self) -> Corrections {
        let Self { no_strict, tone_map, square_pixels } = *self;
        Corrections { lenient: no_strict, tone_map, square_pixels }
    }
}

/// The dataset that a command reads.
#[derive(clap::Args)]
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

    /// Group the files of a lone archive that share a name into one row, as build does
    #[arg(long)]
    webdataset: bool,

    #[command(flatten)]
    access: AccessArgs,

    #[command(flatten)]
    tables: TableFormArgs,
}

/// The text is part of the id of a `cast`, so a newer argument is in it only if it is set.
impl fmt::Debug for SourceArgs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = f.debug_struct("SourceArgs");
        text.field("src", &self.src).field("split", &self.split).field("name", &self.name);
        text.field("revision", &self.revision).field("access", &self.access);
        if self.webdataset {
            text.field("webdataset", &true);
        }
        let MetadataOptions { root, header, file_name, split_column, encoding, .. } =
            self.metadata();
        let header = header.map(|names| names.join(","));
        let values = [root, header, file_name, split_column, encoding];
        if values.iter().any(Option::is_some) {
            text.field("tables", &values);
        }
        text.finish()
    }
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

    pub(super) fn metadata(&self) -> MetadataOptions {
        self.tables.options()
    }

    pub(super) fn open_options(&self, cancel: Cancel) -> OpenOptions {
        let mut options = OpenOptions::new()
            .with_context(self.context().with_cancel(cancel))
            .with_metadata(self.metadata())
            .with_webdataset(self.webdataset);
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

    /// What lies at the source, unless it is a pattern or a table, which only open as datasets.
    pub(super) fn find(&self) -> Result<Option<FileOrFolder>> {
        let (context, revision) = (self.context(), self.revision.as_deref());
        if is_pattern(&self.src, revision, &context)? || self.metadata().table_option().is_some() {
            return Ok(None);
        }
        let found = context.find_at(&self.src, revision);
        Ok(match found.map_err(|error| explain_idle_wildcards(&self.src, error))? {
            FileOrFolder::File { name, .. } if is_text_table_name(&name) => None,
            FileOrFolder::File { blob, name, .. } if is_table_file(&name, &blob)? => None,
            found => Some(found),
        })
    }

    /// The source, if it is one file that is neither a table nor an archive.
    pub(super) fn lone_file(&self) -> Result<Option<Blob>> {
        let Some(FileOrFolder::File { blob, name, .. }) = self.find()? else { return Ok(None) };
        let is_dataset = has_extension(&name, &["json"]) || is_archive(&name, &blob)?;
        if is_video_name(&name) || !is_dataset { Ok(Some(blob)) } else { Ok(None) }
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

/// Whether a file is named as an archive, or begins as a zip or a tar does.
pub(super) fn is_archive(name: &str, file: &Blob) -> Result<bool> {
    Ok(is_archive_name(name) || looks_like_archive(&file.head(512)?))
}
