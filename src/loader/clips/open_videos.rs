//! The videos that a pass keeps open, so that further clips of one need not index it again.
//!
//! The list's lock is held only to find a video's slot. Each slot has a lock of its own, which
//! is held while the video opens. So threads open different videos at once, and wait for each other
//! if they want the same. A failure is not kept, and the next thread tries again.
//!
//! The reader in a slot never decodes, so it keeps the index that opening gave. Every clip is
//! first sampled from that one, whatever other clips have found and whichever videos are open.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};

use lru::LruCache;

use crate::base::{Result, lock};
use crate::dataset::Dataset;
use crate::loader::cache::{CachedVideo, Turns, VideoCache, VideoCell};
use crate::loader::options::LoaderOptions;
use crate::loader::settings::Camera;
use crate::media::Size;
use crate::video::{Corrections, VideoReader};

const DEFAULT_CAPACITY: NonZeroUsize = NonZeroUsize::new(32).unwrap();

pub(super) struct OpenVideos {
    slots: Mutex<LruCache<VideoKey, Slot>>,
    corrections: Corrections,
    cache: Option<VideoCache>,
    /// For the encoding of copies.
    turns: Arc<Turns>,
}

pub(super) struct OpenVideo {
    pub(super) reader: VideoReader,
    /// Set if `reader` shows the cache's copy of the video.
    copy: Option<Arc<CachedVideo>>,
}

impl OpenVideo {
    fn open(cell: VideoCell, cache: Option<&VideoCache>, turns: &Arc<Turns>) -> Result<Self> {
        if let Some(cache) = cache
            && let Some(copy) = CachedVideo::open(cache, cell.clone(), turns)?
        {
            return Ok(Self { reader: copy.reader()?, copy: Some(copy) });
        }
        let reader = cell.open()?;
        // An index that opening has put off is built now, so that all duplicates share it.
        reader.len()?;
        Ok(Self { reader, copy: None })
    }

    pub(super) fn duplicate(&self) -> Self {
        Self { reader: self.reader.duplicate(), copy: self.copy.clone() }
    }

    /// Fetches the packets of one clip.
    ///
    /// A copy has gaps where its source is damaged or refutes its index. A clip that meets one is
    /// read from the source, and so fares as it would with no cache.
    pub(super) fn preload(&mut self, frames: &[usize]) -> Result<()> {
        match (self.reader.preload(frames), &self.copy) {
            (Err(error), Some(copy)) if error.is_about_the_data() => {
                *self = Self { reader: copy.source()?, copy: None };
                self.reader.preload(frames)
            }
            (outcome, _) => outcome,
        }
    }

    /// The size of the source's frames, as far as it is known.
    pub(super) fn source_size(&self) -> Result<Size> {
        match &self.copy {
            Some(copy) => Ok(copy.source_size()),
            None => self.reader.source_size(),
        }
    }
}

/// It is `None` until the video has opened.
type Slot = Arc<Mutex<Option<OpenVideo>>>;

/// Cameras share no readers, since their columns may name different streams of one file.
#[derive(PartialEq, Eq, Hash)]
enum VideoKey {
    Row {
        column: String,
        row: usize,
        item: Option<usize>,
    },
    /// Rows that are segments of one long video share it by its link.
    Link {
        column: String,
        link: String,
    },
}

impl OpenVideos {
    /// At most `threads` threads encode copies at one time.
    pub(super) fn new(options: &LoaderOptions, threads: usize, cache: Option<VideoCache>) -> Self {
        let capacity = options.open_videos.and_then(NonZeroUsize::new).unwrap_or(DEFAULT_CAPACITY);
        let turns = Arc::new(Turns::new(threads));
        let corrections = options.settings.corrections();
        Self { slots: Mutex::new(LruCache::sparse(capacity)), corrections, cache, turns }
    }

    /// A reader for the caller alone, which shares its index with the one that is kept. `item`
    /// picks from a list.
    pub(super) fn open(
        &self,
        dataset: &Dataset,
        row: usize,
        camera: &Camera,
        item: Option<usize>,
    ) -> Result<OpenVideo> {
        let key = VideoKey::new(dataset, row, camera, item)?;
        let slot = lock(&self.slots).get_or_insert(key, Slot::default).clone();
        let mut slot = lock(&slot);
        if let Some(video) = &*slot {
            return Ok(video.duplicate());
        }
        let (column, corrections) = (camera.column_name().into(), self.corrections);
        let cell = VideoCell { dataset: dataset.clone(), row, column, item, corrections };
        Ok(slot.insert(OpenVideo::open(cell, self.cache.as_ref(), &self.turns)?).duplicate())
    }
}

impl VideoKey {
    fn new(dataset: &Dataset, row: usize, camera: &Camera, item: Option<usize>) -> Result<Self> {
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
