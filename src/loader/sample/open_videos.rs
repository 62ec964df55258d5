//! The videos that a pass keeps open, so that further clips of one need not index it again.
//!
//! The cache's lock is held only to find a video's entry. Each entry has a lock of its own, which
//! is held while the video opens. So threads open different videos at once, and wait for each other
//! if they want the same. A failure is not kept, and the next thread tries again.
//!
//! The reader in an entry never decodes, so it keeps the index that opening gave. Every clip is
//! first sampled from that one, whatever other clips have found and whatever the cache holds.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};

use lru::LruCache;

use crate::base::{Error, Result, lock};
use crate::dataset::Dataset;
use crate::loader::plan::LoaderPlan;
use crate::media::Size;
use crate::video::{VideoOptions, VideoReader};

const DEFAULT_CAPACITY: NonZeroUsize = NonZeroUsize::new(32).unwrap();

pub(super) struct OpenVideos {
    entries: Mutex<LruCache<VideoKey, CacheEntry>>,
}

pub(super) struct OpenVideo {
    pub(super) reader: VideoReader,
    /// The size of the source, if `reader` is a smaller copy of it.
    source_size: Option<Size>,
}

impl OpenVideo {
    pub(super) fn duplicate(&self) -> Self {
        Self { reader: self.reader.duplicate(), source_size: self.source_size }
    }

    /// Fetches the packets of all the frames that the reader is about to decode.
    pub(super) fn preload(&mut self, frames: &[usize]) -> Result<()> {
        self.reader.preload(frames)
    }

    /// The size of the source's frames, as far as it is known.
    pub(super) fn source_size(&self) -> Result<Size> {
        self.source_size.map_or_else(|| self.reader.source_size(), Ok)
    }
}

/// It is `None` until the video has opened.
type CacheEntry = Arc<Mutex<Option<VideoReader>>>;

/// Cameras share no readers, since their columns may name different streams of one file.
#[derive(PartialEq, Eq, Hash)]
enum VideoKey {
    Row {
        camera: usize,
        row: usize,
    },
    /// Rows that are segments of one long video share it by its link.
    Link {
        camera: usize,
        link: String,
    },
}

impl OpenVideos {
    pub(super) fn new(capacity: Option<usize>, _threads: usize) -> Self {
        let capacity = capacity.and_then(NonZeroUsize::new).unwrap_or(DEFAULT_CAPACITY);
        Self { entries: Mutex::new(LruCache::sparse(capacity)) }
    }

    /// A reader for the caller alone, which shares its index with the one in the cache.
    pub(super) fn open(&self, plan: &LoaderPlan, row: usize, camera: usize) -> Result<OpenVideo> {
        let key = VideoKey::new(plan, row, camera)?;
        let entry = lock(&self.entries).get_or_insert(key, CacheEntry::default).clone();
        let mut entry = lock(&entry);
        let video = match &mut *entry {
            Some(video) => video,
            None => entry.insert(open_cell(&plan.dataset, row, &plan.video_columns[camera])?),
        };
        Ok(OpenVideo { reader: video.subrange(0..video.len()?)?, source_size: None })
    }
}

impl VideoKey {
    fn new(plan: &LoaderPlan, row: usize, camera: usize) -> Result<Self> {
        let columns = &plan.settings().cameras[camera];
        let has_segments = columns.start.is_some() || columns.end.is_some();
        if has_segments
            && let Some(cell) = plan.dataset.cell(row, &plan.video_columns[camera], None)?
            && cell.bytes().is_none()
            && let Some(link) = cell.path()
        {
            let link = plan.dataset.context_at(row).resolve_link(link)?;
            return Ok(Self::Link { camera, link });
        }
        Ok(Self::Row { camera, row })
    }
}

fn open_cell(dataset: &Dataset, row: usize, column: &str) -> Result<VideoReader> {
    let Some(file) = dataset.blob(row, column, None)? else {
        return Err(Error::not_found("the cell is null"));
    };
    let options = VideoOptions {
        stream: dataset.stream_of(column),
        context: dataset.context().clone(),
        ..VideoOptions::new()
    };
    VideoReader::from_blob(file, &options)
}
