//! What has been read from shards, kept within a budget and shared by threads.

use std::any::Any;
use std::sync::{Arc, Mutex};

use crate::base::{Result, WeightedCache, lock};

/// What an entry is. Leaves and columns are counted within their shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    File,
    Index,
    Checksums,
    Pages { leaf: usize },
    Chunk { leaf: usize },
    Dictionary { leaf: usize },
    Cells { leaf: usize },
    Rows { column: usize },
    Body,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub(super) kind: Kind,
    pub(super) shard: usize,
    /// A row group or record batch.
    pub(super) group: usize,
    /// A page or a block of rows.
    pub(super) part: usize,
}

type Slot = Arc<Mutex<Option<Arc<dyn Any + Send + Sync>>>>;

/// Keeps the newest entry of each kind: a pass over the rows then reads each page once, even if one
/// page outweighs the whole budget.
pub(super) struct Cache(WeightedCache<Key, Slot, Kind>);

impl Cache {
    pub(super) fn new(budget: u64) -> Self {
        Self(WeightedCache::with_groups(budget, |key| key.kind))
    }

    /// The entry for `key`. Of the threads that miss it together, one calls `load`, which gives the
    /// value and its weight. Failures are not kept.
    pub(super) fn get<T: Any + Send + Sync>(
        &self,
        key: Key,
        load: impl FnOnce() -> Result<(T, usize)>,
    ) -> Result<Arc<T>> {
        let slot = self.0.get_or_insert(key, 0, Slot::default);
        let mut held = lock(&slot);
        if let Some(value) = held.clone().and_then(|value| value.downcast().ok()) {
            return Ok(value);
        }
        let (value, weight) = load()?;
        let value = Arc::new(value);
        *held = Some(value.clone());
        self.0.insert(key, slot.clone(), weight as u64);
        Ok(value)
    }
}

/// The caches of one split. Each has its own budget, so that large pages do not push out footers.
pub(crate) struct ShardCaches {
    pub(super) files: Cache,
    pub(super) indexes: Cache,
    pub(super) rows: Cache,
    pub(super) large_pages: Cache,
}

/// The weights of a shard that holds a descriptor, of which 64 stay open, and of one that does not.
pub(super) const LOCAL_FILE: usize = 64;
pub(super) const REMOTE_FILE: usize = 1;

impl ShardCaches {
    pub(crate) fn new() -> Self {
        Self {
            files: Cache::new(64 * LOCAL_FILE as u64),
            indexes: Cache::new(128 << 20),
            rows: Cache::new(64 << 20),
            large_pages: Cache::new(256 << 20),
        }
    }

    /// Where an entry of about this many bytes belongs.
    pub(super) fn for_size(&self, bytes: u64) -> &Cache {
        if bytes > 4 << 20 { &self.large_pages } else { &self.rows }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_of_each_kind_outlives_the_budget() {
        let cache = Cache::new(10);
        let loads = std::cell::Cell::new(0);
        let get = |leaf, part| {
            let key = Key { kind: Kind::Cells { leaf }, shard: 0, group: 0, part };
            cache.get(key, || Ok((loads.replace(loads.get() + 1), 100))).map(|load| *load).unwrap()
        };
        assert_eq!([get(0, 0), get(1, 0), get(0, 0), get(1, 0)], [0, 1, 0, 1]);
        assert_eq!([get(0, 1), get(0, 0), get(1, 0)], [2, 3, 1]);
    }
}
