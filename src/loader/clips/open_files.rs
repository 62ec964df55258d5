//! The files that a pass keeps open, so that further clips of one need not index it again.
//!
//! The list's lock is held only to find a file's slot. Each slot has a lock of its own, which
//! is held while the file opens. So threads open different files at once, and wait for each other
//! if they want the same. A failure is not kept, and the next thread tries again.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};

use lru::LruCache;

use crate::base::{Result, lock};
use crate::dataset::Dataset;
use crate::loader::options::LoaderOptions;
use crate::loader::settings::Camera;

const DEFAULT_CAPACITY: NonZeroUsize = NonZeroUsize::new(32).unwrap();

/// A slot is `None` until its file has opened.
pub(super) struct OpenFiles<T>(Mutex<LruCache<FileKey, Arc<Mutex<Option<T>>>>>);

impl<T: Clone> OpenFiles<T> {
    pub(super) fn new(options: &LoaderOptions) -> Self {
        let capacity = options.open_videos.and_then(NonZeroUsize::new).unwrap_or(DEFAULT_CAPACITY);
        Self(Mutex::new(LruCache::sparse(capacity)))
    }

    /// A clone of what is kept for this file.
    pub(super) fn get_or_open(&self, key: FileKey, open: impl FnOnce() -> Result<T>) -> Result<T> {
        let slot = lock(&self.0).get_or_insert(key, Arc::default).clone();
        let mut slot = lock(&slot);
        match &*slot {
            Some(file) => Ok(file.clone()),
            None => Ok(slot.insert(open()?).clone()),
        }
    }
}

/// Columns share no readers, since they may name different streams of one file.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum FileKey {
    Row {
        column: String,
        row: usize,
        item: Option<usize>,
    },
    /// Rows that are segments of one long file share it by its link.
    Link {
        column: String,
        link: String,
    },
}

impl FileKey {
    /// `item` picks from a list.
    pub(super) fn new(
        dataset: &Dataset,
        row: usize,
        camera: &Camera,
        item: Option<usize>,
    ) -> Result<Self> {
        let column = camera.column_name().to_owned();
        if camera.has_segments()
            && let Some(cell) = dataset.cell(row, &column, None)?
            && cell.bytes().is_none()
            && let Some(link) = cell.path()
        {
            let link = dataset.context_at(row).resolve_link(link)?;
            return Ok(Self::Link { column, link });
        }
        Ok(Self::Row { column, row, item })
    }
}
