//! The indexes of remote videos, in the disk cache.
//!
//! Each is kept as the only range of a file that exists nowhere else, so it is checked, counted and
//! evicted as any range is.

use bytes::Bytes;

use super::cache::DiskCache;

/// What was last stored under `key`, unless it has been evicted or damaged since.
pub(crate) fn load_index(key: u128) -> Option<Bytes> {
    let cache = DiskCache::from_environment().ok()?;
    cache.stored_ranges(key).iter().find_map(|range| cache.load_range(key, range))
}

/// `key` must differ whenever the video's bytes or the form of the index do.
pub(crate) fn store_index(key: u128, index: Bytes) {
    if let Ok(cache) = DiskCache::from_environment() {
        cache.store_range(key, &(0..index.len() as u64), index);
    }
}
