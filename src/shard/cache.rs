//! What has been read from shards, kept within a budget and shared by threads.
//!
//! One cache holds entries of several types, and the kind in a key says which. Each entry has a
//! slot of its own, so threads that want the same page wait for one read while the others go on. A
//! forked child starts with no slots, and so never waits for a read of its parent's.

use std::any::Any;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use crate::base::{Cancel, Result, WeightedCache, lock};

/// The weight of an open local shard, which holds a file descriptor.
pub(super) const LOCAL_FILE_WEIGHT: usize = 64;
/// The weight of an open remote shard, which holds none.
pub(super) const REMOTE_FILE_WEIGHT: usize = 1;
/// What an entry weighs besides its content.
pub(super) const ENTRY_WEIGHT: usize = 256;

const MAX_OPEN_LOCAL_FILES: u64 = 64;
const LARGE_PAGE_BYTES: u64 = 4 << 20;
/// How often a thread that waits for another's read looks for Ctrl-C.
const INTERRUPT_POLL: Duration = Duration::from_millis(50);

/// What an entry is. Leaves and columns are counted within their shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum EntryKind {
    /// The open shard.
    File,
    /// A Parquet footer, or the list of an IPC file's record batches.
    Index,
    /// The checksums of a shard's cells.
    Checksums,
    /// Where the pages of a column chunk lie.
    PageLayout { leaf: usize },
    /// The stored bytes of a small column chunk.
    Chunk { leaf: usize },
    /// The values of a dictionary page.
    Dictionary { leaf: usize },
    /// The cells of one page.
    Cells { leaf: usize },
    /// A block of rows, decoded to Arrow.
    Rows { column: usize },
    /// The stored bytes of an IPC record batch.
    BatchBody,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct CacheKey {
    pub(super) kind: EntryKind,
    pub(super) shard: usize,
    /// The index of a row group or record batch.
    pub(super) row_group: usize,
    /// The index of a page, or the first row of a block.
    pub(super) part: usize,
}

impl CacheKey {
    /// The key of an entry that a shard has only one of.
    pub(super) fn of_shard(kind: EntryKind, shard: usize) -> Self {
        Self { kind, shard, row_group: 0, part: 0 }
    }
}

#[derive(Default)]
struct EntrySlot {
    state: Mutex<SlotState>,
    load_ended: Condvar,
}

#[derive(Default)]
struct SlotState {
    value: Option<Arc<dyn Any + Send + Sync>>,
    is_loading: bool,
}

/// A thread's turn to load an entry. It ends even if the load fails or panics.
struct LoadTurn<'a>(&'a EntrySlot);

impl Drop for LoadTurn<'_> {
    fn drop(&mut self) {
        lock(&self.0.state).is_loading = false;
        self.0.load_ended.notify_all();
    }
}

/// Keeps the newest entry of each kind: a pass over the rows then reads each page once, even if one
/// page outweighs the whole budget.
pub(super) struct EntryCache(WeightedCache<CacheKey, Arc<EntrySlot>, EntryKind>);

impl EntryCache {
    fn new(budget: u64) -> Self {
        Self(WeightedCache::with_groups(budget, |key| key.kind))
    }

    /// The entry for `key`. Of the threads that miss it together, one calls `load`, which gives the
    /// value and its weight. Failures are not kept.
    pub(super) fn get<T: Any + Send + Sync>(
        &self,
        key: CacheKey,
        load: impl FnOnce() -> Result<(T, usize)>,
    ) -> Result<Arc<T>> {
        let slot = self.0.get_or_insert(key, 0, Arc::default);
        let _turn = loop {
            let mut state = lock(&slot.state);
            if let Some(value) = state.value.clone()
                && let Ok(value) = value.downcast()
            {
                return Ok(value);
            }
            if !state.is_loading {
                state.is_loading = true;
                break LoadTurn(&slot);
            }
            // The other thread may be waiting for a server, and Ctrl-C does not reach it.
            drop(slot.load_ended.wait_timeout(state, INTERRUPT_POLL));
            Cancel::new().check()?;
        };
        let (value, weight) = load()?;
        let value = Arc::new(value);
        lock(&slot.state).value = Some(value.clone());
        self.0.insert(key, slot.clone(), weight as u64);
        Ok(value)
    }
}

/// The caches of one split. Each has its own budget, so that large pages do not push out footers.
pub(crate) struct ShardCaches {
    pub(super) files: EntryCache,
    pub(super) indexes: EntryCache,
    pub(super) rows: EntryCache,
    large_pages: EntryCache,
}

impl ShardCaches {
    pub(crate) fn new() -> Self {
        Self {
            files: EntryCache::new(MAX_OPEN_LOCAL_FILES * LOCAL_FILE_WEIGHT as u64),
            indexes: EntryCache::new(128 << 20),
            rows: EntryCache::new(64 << 20),
            large_pages: EntryCache::new(256 << 20),
        }
    }

    /// Where an entry of about this many bytes belongs.
    pub(super) fn for_size(&self, bytes: u64) -> &EntryCache {
        if bytes > LARGE_PAGE_BYTES { &self.large_pages } else { &self.rows }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_of_each_kind_outlives_the_budget() {
        let cache = EntryCache::new(10);
        let loads = std::cell::Cell::new(0);
        let get = |leaf, part| {
            let key = CacheKey { kind: EntryKind::Cells { leaf }, shard: 0, row_group: 0, part };
            cache.get(key, || Ok((loads.replace(loads.get() + 1), 100))).map(|load| *load).unwrap()
        };
        assert_eq!([get(0, 0), get(1, 0), get(0, 0), get(1, 0)], [0, 1, 0, 1]);
        assert_eq!([get(0, 1), get(0, 0), get(1, 0)], [2, 3, 1]);
    }
}
