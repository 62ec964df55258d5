//! The index of a video, where a dataset keeps one.
//!
//! It travels with the [`Blob`](super::Blob) of the video, from the shard that stores it to the
//! decoder that reads it. The layers between know nothing of its content.

use std::fmt::Debug;

use bytes::Bytes;

use crate::base::Result;

/// A place that may hold the index of one file. Nothing is read until a decoder asks.
pub(crate) trait StoredIndex: Debug + Send + Sync {
    /// Its bytes, or `None` if the file has no index. More than `max_len` of them count as damage.
    fn read(&self, max_len: u64) -> Result<Option<Bytes>>;
}
