//! The stored format: Parquet and Arrow IPC shards, and the manifest that lists them.
//!
//! A [`ShardSet`] is the shards of one split. It opens each as its rows are asked for, through
//! `parquet` or `ipc`, and hands rows out as [`ColumnSlice`]s in which a cell is still an unread byte
//! range. `row_ranges` finds the shard, row group or page that holds a row, `agreement` says whether
//! two shards have the same columns, and `cache` keeps footers and decoded pages within a budget.
//! [`ShardWriter`] writes one shard, and `manifest` names a dataset's files and records what each
//! holds. A [`ShardGrower`] changes a shard's columns by appending to it.

mod agreement;
mod cache;
mod column_slice;
mod common_features;
mod fingerprint;
mod ipc;
mod manifest;
mod mapped;
pub(crate) mod parquet;
mod row_ranges;
mod shard_set;
mod steady_file;
mod stored_files;

pub(crate) use self::parquet::{
    ColumnChange, MAX_CELL_BYTES, ParquetFooter, ParquetReader, ShardGrower, ShardSummary,
    ShardWriter, holds_videos,
};
pub(crate) use agreement::{agrees, check_agreement};
pub(crate) use cache::ShardCaches;
pub(crate) use column_slice::{ColumnSlice, FileNames, join};
pub(crate) use fingerprint::{Fingerprint, hash};
pub(crate) use ipc::looks_like_ipc;
pub(crate) use manifest::{
    CARD, DEFAULT_SHARD_SIZE, FORMAT_VERSION, KeptRecords, MANIFEST, Manifest, REPLACED_FOLDER,
    ShardEntry, UNFINISHED, check_split_name, check_version, path_in, read_small, shard_name,
};
pub(crate) use row_ranges::{part_of, row_starts, split_rows};
pub(crate) use shard_set::{ShardFile, ShardFormat, ShardSet};
pub(crate) use stored_files::{CheckDepth, FoundManifest, ShardVerdict, StoredFiles};
