//! The long videos that a job has opened last, so that each is indexed once for all its segments.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, OnceLock};

use lru::LruCache;

use crate::base::{Result, lock};

/// Each holds a file descriptor and an index.
const CAPACITY: NonZeroUsize = NonZeroUsize::new(8).unwrap();

/// The first thread to want a video fills this in, and the others wait for it.
type Slot<V> = Arc<OnceLock<Result<Arc<V>>>>;

/// A link, and the stream that is read.
type Key = (String, Option<usize>);

pub(crate) struct RecentVideos<V>(Mutex<LruCache<Key, Slot<V>>>);

impl<V> RecentVideos<V> {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(LruCache::new(CAPACITY)))
    }

    /// The video at `link`, which `open` gives if it is not here. One with no link is not kept.
    pub(crate) fn get(
        &self,
        link: Option<&str>,
        stream: Option<usize>,
        open: impl FnOnce() -> Result<V>,
    ) -> Result<Arc<V>> {
        let open = || open().map(Arc::new);
        let Some(link) = link else { return open() };
        let slot = lock(&self.0).get_or_insert((link.to_owned(), stream), Slot::default).clone();
        slot.get_or_init(open).clone()
    }
}
