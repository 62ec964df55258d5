//! Decides which layout a source has, by one set of rules for `open` and `build`.
//!
//! `source` tells a pattern, a file and a `folder` apart, and each gives a set of files. `kind` then
//! decides whether their shards are the dataset, for which it may look at the names that `probe`
//! finds in them. If not, `files` makes rows of the plain files: from the tables that `which_tables`
//! picks, `table_search` links and `table_rows` checks, or else from the videos' names. `row_splits`
//! puts the rows in splits, and `unused` accounts for every other file. `build` stores those rows,
//! and `open` takes them `linked` to their files.
//!
//! A [`Purpose`] changes which rows there are only where the first release did:
//!
//! - `open` takes a Parquet table that names videos as it is, and `build` stores those videos.
//! - `open` gives a row for each video of a lone archive, unless it is asked to group them.

mod files;
mod folder;
mod kind;
mod linked;
mod probe;
mod robot;
mod row_splits;
mod source;
mod table_rows;
mod table_search;
mod unused;
mod which_tables;

use indexmap::IndexMap;

use super::ConfigRules;
use super::archives::FileTree;
use super::contents::Splits;
use super::file_table::FileTable;
use super::findings::Findings;
use super::log::log_layout;
use super::samples::SidecarPlan;
use super::tables::BadRows;
use crate::base::{Error, Result};
use crate::blob::redacted;
use crate::metadata::MetadataOptions;
use crate::shard::FoundManifest;
use crate::storage::{Context, Folder};

#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    /// A path, a URL or a pattern.
    pub(crate) source: &'a str,
    /// One of the card's configs.
    pub(crate) config: Option<&'a str>,
    /// A branch, tag or commit of a Hub repo.
    pub(crate) revision: Option<&'a str>,
    pub(crate) metadata: &'a MetadataOptions,
    pub(crate) purpose: Purpose<'a>,
    pub(crate) detail: Detail,
    pub(crate) context: &'a Context,
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    Open {
        /// Groups the files of a lone archive too.
        webdataset: bool,
    },
    Build {
        /// Where the dataset goes, which may lie inside the source.
        output: &'a Folder,
        /// Takes folders for classes even where there is only one.
        always_label: bool,
    },
}

/// How much is found out and logged that does not change the rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Detail {
    /// The source has been opened before, and nobody listens.
    Nothing,
    /// All that costs no request to a server.
    #[default]
    Cheap,
    Everything,
}

/// What a source turned out to be.
pub(crate) struct Layout {
    /// The folder that the dataset's links start from.
    pub(crate) root: Folder,
    /// What opens the same files again, from any folder and at the same commit.
    pub(crate) location: String,
    pub(crate) contents: Contents,
    pub(crate) findings: Findings,
}

pub(crate) enum Contents {
    Shards(Box<OpenSplits>),
    Files(Box<SourceFiles>),
}

/// The splits that `open` reads.
#[derive(Default)]
pub(crate) struct OpenSplits {
    pub(crate) splits: Splits,
    /// The manifest in the root.
    pub(crate) manifest: FoundManifest,
    /// Whether the manifest should list each shard. It need not if the caller chose the files, or
    /// another config than the one that reelset writes.
    pub(crate) expects_listed_shards: bool,
    /// What the card asks of the rows of shards.
    pub(crate) rules: ConfigRules,
}

/// Plain files, and the rows that their tables or their names give.
pub(crate) struct SourceFiles {
    pub(crate) table: FileTable,
    /// The files that were listed. The table may name others, such as URLs.
    pub(crate) tree: FileTree,
    /// The media files that no row names, which a build lists as left out.
    pub(crate) strays: Vec<String>,
    /// The splits that lack a file which the card names.
    pub(crate) refused: IndexMap<String, Error>,
    /// Whether the rows are from a local table that the caller named, whose links may lead anywhere.
    pub(crate) is_trusted: bool,
    deferred: Option<SidecarPlan>,
}

impl SourceFiles {
    fn new(table: FileTable, tree: FileTree) -> Self {
        let refused = IndexMap::new();
        Self { table, tree, strays: Vec::new(), refused, is_trusted: false, deferred: None }
    }
}

impl Request<'_> {
    pub(crate) fn detect(&self) -> Result<Layout> {
        self.metadata.check()?;
        let layout = self.of_source()?;
        self.refuse_idle_options(&layout.contents)?;
        Ok(layout)
    }

    /// Refuses the options that could have had no effect on this source.
    fn refuse_idle_options(&self, contents: &Contents) -> Result<()> {
        let options = self.metadata;
        let features = match contents {
            Contents::Files(files) => Some(&files.table.features),
            Contents::Shards(_) => None,
        };
        for name in options.columns.keys().filter(|name| !options.inherited.contains(*name)) {
            if features.is_none_or(|features| features.get(name).is_none()) {
                return Err(Error::not_found(format!(
                    "the source's metadata has no column {name:?} to give a type"
                )));
            }
        }
        let split_column = options.split_column.as_ref().map(|_| "--split-column");
        match options.table_option().or(split_column) {
            Some(flag) if features.is_none() => Err(self.needs_table(flag)),
            _ => Ok(()),
        }
    }

    fn needs_table(&self, flag: &str) -> Error {
        let why = format!("{flag} needs a table that names files; give that table as the source");
        Error::invalid(why).in_file(redacted(self.source))
    }

    /// Records that the source has this `layout`, and why.
    fn conclude(&self, layout: &'static str, reason: &'static str, findings: &mut Findings) {
        (findings.layout, findings.reason) = (layout, reason);
        if self.detail != Detail::Nothing {
            log_layout(self.source, layout, reason);
        }
    }

    fn is_build(&self) -> bool {
        matches!(self.purpose, Purpose::Build { .. })
    }

    /// A row whose file is missing fails where that file is needed: in a build, or when it is read.
    fn bad_rows(&self) -> BadRows {
        if self.is_build() { BadRows::LeaveOut } else { BadRows::Keep }
    }

    /// What the names of the output's files start with, if it lies in `folder` or is that folder.
    fn output_prefix(&self, folder: &Folder) -> Option<String> {
        let Purpose::Build { output, .. } = self.purpose else { return None };
        real_location(output).strip_prefix(&real_location(folder)).map(str::to_owned)
    }
}

/// A folder's location with symbolic links resolved, and a slash at its end.
fn real_location(folder: &Folder) -> String {
    let location = if let Some(path) = folder.local_path()
        && let Ok(real) = path.canonicalize()
    {
        real.to_string_lossy().into_owned()
    } else {
        folder.location()
    };
    format!("{}/", location.trim_end_matches('/'))
}
