//! Decides which layout a source has, for `open` and for `build`.
//!
//! [`for_open`] follows the rules in `open.rs`, and [`for_build`] those in `build.rs` and
//! `files.rs`. A source that `build` takes for a dataset is then read by the rules of `open`. Both
//! find classes, splits and the rows of metadata tables in the same way. They differ here:
//!
//! | The source | `open` | `build` |
//! |---|---|---|
//! | A pattern | It may be a glob. | It may also have braces, as `s-{000..099}.tar` has. |
//! | A folder with a card | The card chooses the files. | The card counts only if the files show a dataset. |
//! | A folder's shards | Every Parquet or Arrow extension counts, such as `.pq`. | Only `.parquet` and `.arrow` count. |
//! | Shards beside a metadata table | The shards win. | The table wins, unless there is a manifest. |
//! | Shards beside videos or archives | The shards win. | They win only with a manifest, in `data/`, or with `-00000` in a name. |
//! | A `save_to_disk` folder | Its `state.json` shows it. | Its Arrow files show a dataset. |
//! | One CSV or JSON file | It is refused. | It is a metadata table. |
//! | One Parquet file | It is a shard. | It is a metadata table if it names files and holds none. |
//! | One video with no known extension | Its content shows it. | It is refused. |
//! | Archives in a folder | They are passed over. | They are read as folders. |
//! | Sidecars and WebDataset cameras | Sidecars are passed over, and each video is a row. | They become columns. |
//! | A row whose file is missing | It stays, with a link that leads nowhere. | It is left out, as a fault. |
//! | Guesses and unused files | Nothing is said. | They become notes. |

mod build;
mod files;
mod open;

use super::archives::FileTree;
use super::contents::Splits;
use super::file_table::FileTable;
use super::findings::Findings;
use super::log::{Logging, log_splits};
use crate::base::Result;
use crate::metadata::MetadataOptions;
use crate::shard::FoundManifest;
use crate::storage::{Context, Folder};

/// Finds the splits that `open` reads.
pub(crate) fn for_open(request: &OpenRequest) -> Result<OpenLayout> {
    let layout = request.detect()?;
    if request.logging == Logging::On {
        log_splits(&layout.splits);
    }
    Ok(layout)
}

/// Finds the rows and files that `build` stores.
pub(crate) fn for_build(request: &BuildRequest) -> Result<BuildLayout> {
    request.detect()
}

#[derive(Clone, Copy)]
pub(crate) struct OpenRequest<'a> {
    /// A path, a URL or a glob.
    pub(crate) source: &'a str,
    /// One of the card's configs.
    pub(crate) config: Option<&'a str>,
    /// A branch, tag or commit of a Hub repo.
    pub(crate) revision: Option<&'a str>,
    pub(crate) context: &'a Context,
    pub(crate) logging: Logging,
}

pub(crate) struct BuildRequest<'a> {
    /// A path, a URL or a pattern.
    pub(crate) source: &'a str,
    pub(crate) metadata: &'a MetadataOptions,
    /// Takes folders for classes even where there is only one.
    pub(crate) always_label: bool,
    /// Where the dataset goes, which may lie inside the source.
    pub(crate) output: &'a Folder,
    pub(crate) context: &'a Context,
}

pub(crate) struct OpenLayout {
    /// The folder that the dataset's links start from.
    pub(crate) root: Folder,
    /// What opens the same files again, from any folder and at the same commit.
    pub(crate) location: String,
    pub(crate) splits: Splits,
    /// The manifest in `root`.
    pub(crate) manifest: FoundManifest,
    /// Whether the manifest should list each shard. It need not if the caller chose the files, or
    /// another config than the one that reelset writes.
    pub(crate) expects_listed_shards: bool,
}

pub(crate) enum BuildLayout {
    /// A dataset, whose rows `open` reads.
    Dataset {
        location: String,
        /// The videos in its folder, which are left out unless a row links to them.
        loose_videos: Vec<String>,
    },
    Files(Box<SourceFiles>),
}

/// Plain files, and the rows that their tables or their names give.
pub(crate) struct SourceFiles {
    pub(crate) table: FileTable,
    /// The files that were listed. The table may name others, such as URLs.
    pub(crate) tree: FileTree,
    pub(crate) findings: Findings,
    /// The media files that no row names, which the build lists as left out.
    pub(crate) strays: Vec<String>,
    /// Whether the rows are from a local table that the caller named, whose links may lead anywhere.
    pub(crate) is_trusted: bool,
}
