//! The stored format: Parquet and Arrow IPC shards, and the manifest that lists them.
//!
//! A [`Table`] is the shards of one split. It opens each as its rows are asked for, through
//! `parquet` or `ipc`, and hands rows out as [`Piece`]s in which a cell is still an unread byte
//! range. `cache` keeps footers and decoded pages within a budget, and `guard` turns a panic of
//! Arrow's readers on a damaged file into an error. [`ShardWriter`] writes one shard; `manifest`
//! names a dataset's files and records what each holds.

mod cache;
mod guard;
mod ipc;
mod manifest;
mod mapped;
pub(crate) mod parquet;
mod piece;
mod table;

pub(crate) use self::parquet::{Footer, MAX_CELL_BYTES, Reader, ShardSummary, ShardWriter};
pub(crate) use cache::Caches;
pub(crate) use guard::guarded;
pub(crate) use ipc::looks_like_ipc;
pub(crate) use manifest::{
    CARD, DEFAULT_SHARD_SIZE, FORMAT_VERSION, MANIFEST, Manifest, ShardEntry, UNFINISHED,
    check_split_name, check_version, path_in, read_small, shard_name,
};
pub(crate) use piece::{Names, Piece, hash, join, part_of, spans, starts};
pub(crate) use table::{Format, ShardFile, Table, check_agreement};
