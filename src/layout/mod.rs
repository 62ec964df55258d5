//! Which files make which splits.
//!
//! [`detect`] is the way in. It looks at a path, a URL or a pattern, decides which layout it has,
//! and has that layout's module read it:
//!
//! | Module | Layout |
//! |---|---|
//! | `shards` | Parquet or Arrow files, with or without a [`card`] or a manifest that lists them |
//! | `save_to_disk` | The folders that `save_to_disk` of `datasets` writes |
//! | [`media_folder`] | Plain videos, whose folders name their splits and classes |
//! | `tables` | Metadata tables whose rows name files |
//! | `samples` | Videos with sidecar files of the same name, and WebDataset tars |
//! | `archives` | Zips and tars that stand in for folders, with one of the last two inside |
//!
//! `open` gets [`Splits`], each of which is a list of shards or of rows that link to files. `build`
//! gets a [`FileTable`] of rows, the [`FileTree`] that holds their files, and [`Findings`] to tell
//! the user. Nothing here reads a shard's rows or decodes a video.
//!
//! The layouts share the rest. `patterns` and `lister` pick files by pattern, [`splits`] reads a
//! split from a file's name, `lookup` and `address` say which version a file has and where it lies,
//! and `log` tells what was taken for what.

mod address;
mod archives;
pub(crate) mod card;
mod contents;
pub(crate) mod detect;
mod file_table;
mod findings;
mod lister;
mod log;
mod lookup;
pub(crate) mod media_folder;
mod paths;
mod patterns;
mod samples;
mod save_to_disk;
mod shards;
pub(crate) mod splits;
mod tables;

pub(crate) use address::{Address, AddressOpener};
pub(crate) use archives::FileTree;
pub(crate) use card::ConfigRules;
pub(crate) use contents::{SplitContents, Splits};
pub(crate) use file_table::{FileRefs, FileTable, TableColumn};
pub(crate) use findings::{Findings, some_of};
pub(crate) use log::{Logging, log_table_splits};
pub(crate) use lookup::{MAX_LOOKUPS, version_of};
pub(crate) use media_folder::is_video_name;
pub(crate) use paths::is_outside;
pub(crate) use patterns::is_glob;
pub(crate) use shards::{is_shard_name, is_table_file};
