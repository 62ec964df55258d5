//! Finding a dataset's files, reading its rows and writing its shards.

mod batches;
mod cache;
pub(crate) mod card;
mod catalog;
mod derive;
mod detect;
mod guard;
mod ipc;
pub(crate) mod loose;
mod manifest;
mod mapped;
pub(crate) mod metadata;
mod old_splits;
mod open;
mod parquet;
mod patterns;
mod piece;
mod rows;
pub(crate) mod splits;
mod stage;
mod table;
mod value;
mod view;
mod write;
mod write_options;

pub(crate) use self::parquet::{MAX_CELL_BYTES, ShardSummary, ShardWriter};
pub use batches::Batches;
pub(crate) use manifest::{
    CARD, DEFAULT_SHARD_SIZE, MANIFEST, Manifest, ShardEntry, UNFINISHED, check_split_name,
    read_small, shard_name,
};
pub use open::OpenOptions;
pub(crate) use open::{is_glob, is_table_file};
pub use rows::{Column, Dataset};
pub(crate) use stage::{Existing, Move, Stage};
pub use value::{Row, Value};
pub(crate) use value::{to_array, used_bytes};
pub use write::DatasetWriter;

pub use write_options::WriteOptions;
