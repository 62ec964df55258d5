//! Which files make which splits.
//!
//! [`detect`] is the way in. It looks at a path, a URL or a pattern, decides which layout it has,
//! and has that layout's module read it:
//!
//! | Module | Layout |
//! |---|---|
//! | `shards` | Parquet or Arrow files, with or without a [`card`] or a manifest that lists them |
//! | `save_to_disk` | The folders that `save_to_disk` of `datasets` writes |
//! | [`lerobot`] | A robot's steps in Parquet, with its cameras in videos |
//! | `tables` | Metadata tables whose rows name files |
//! | `samples` | Plain videos or sound, with classes from their folders and sidecar files, and WebDataset tars |
//! | `archives` | Zips and tars that stand in for folders, with one of the last two inside |
//!
//! `open` and `build` get the same layout: [`Splits`] of shards, or a [`FileTable`] of rows and the
//! [`FileTree`] that holds their files. With it come [`Findings`] to tell the user. Nothing here
//! decodes a video.
//!
//! The layouts share the rest. `patterns` and `lister` pick files by pattern, [`media_folder`] says
//! which files count, `medium` whether rows are videos or sound, [`splits`] reads a split from a file's name, `lookup` and `address` say which
//! version a file has and where it lies, and `log` tells what was taken for what.

mod address;
mod archives;
pub(crate) mod card;
mod contents;
pub(crate) mod detect;
mod file_links;
mod file_table;
mod findings;
pub(crate) mod lerobot;
mod lister;
mod log;
mod lookup;
pub(crate) mod media_folder;
mod medium;
mod paths;
mod patterns;
mod samples;
mod save_to_disk;
mod shards;
pub(crate) mod splits;
mod tables;

pub(crate) use address::{Address, AddressOpener};
pub(crate) use archives::{FileTree, is_archive_name};
pub(crate) use card::ConfigRules;
pub(crate) use contents::{DeferredRows, SplitContents, Splits};
pub(crate) use file_links::{FileCells, FileRefs};
pub(crate) use file_table::{FileTable, TableColumn};
pub(crate) use findings::{Findings, some_of};
pub(crate) use log::{log_splits, log_table_splits};
pub(crate) use lookup::{MAX_LOOKUPS, version_of};
pub(crate) use media_folder::{is_sound_name, is_video_name};
pub(crate) use medium::has_pictures;
pub(crate) use paths::is_outside;
pub(crate) use patterns::{explain_idle_wildcards, is_pattern};
pub(crate) use shards::{is_shard_name, is_table_file};
pub(crate) use tables::is_text_table_name;
