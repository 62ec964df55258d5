//! Finding a dataset's files, reading its rows and writing its shards.

pub(crate) mod card;
pub(crate) mod loose;
mod manifest;
pub(crate) mod metadata;
mod parquet;
pub(crate) mod splits;
mod stage;
mod value;

pub(crate) use self::parquet::{MAX_CELL_BYTES, ShardSummary, ShardWriter};
pub(crate) use manifest::{
    CARD, DEFAULT_SHARD_SIZE, MANIFEST, Manifest, ShardEntry, UNFINISHED, check_split_name,
    path_in, read_small, shard_name,
};
pub(crate) use stage::{Existing, Move, Stage};
pub(crate) use value::to_array;
pub use value::{Row, Value};
