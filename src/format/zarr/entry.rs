//! What a writer of Zarr hands to the folder or zip that stores it.

use bytes::Bytes;

use crate::base::Result;

/// One key of a store, with its value.
pub(super) struct StoreEntry {
    pub(super) key: String,
    pub(super) value: Bytes,
}

/// Stores a batch of entries, in any order. Batches come in the same order on every run, and the
/// root's metadata comes last.
pub(super) type PutEntries<'a> = &'a mut dyn FnMut(Vec<StoreEntry>) -> Result<()>;
