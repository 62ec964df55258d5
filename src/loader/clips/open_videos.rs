//! The videos that a pass keeps among its [open files](super::open_files), or their cached copies.
//!
//! The reader that is kept never decodes, so it keeps the index that opening gave. Every clip is
//! first sampled from that one, whatever other clips have found and whichever videos are open.

use std::sync::Arc;

use super::open_files::{FileKey, OpenFiles};
use crate::base::Result;
use crate::dataset::Dataset;
use crate::loader::cache::{CachedVideo, Turns, VideoCache, VideoCell};
use crate::loader::options::LoaderOptions;
use crate::loader::settings::Camera;
use crate::media::Size;
use crate::video::{Corrections, VideoReader};

pub(super) struct OpenVideos {
    files: OpenFiles<OpenVideo>,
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

/// A clone shares the index, and no decoder or fetched packets.
impl Clone for OpenVideo {
    fn clone(&self) -> Self {
        Self { reader: self.reader.duplicate(), copy: self.copy.clone() }
    }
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

    /// A reader of the source itself, for what a cached copy lacks: its sound and its stated rate.
    pub(super) fn source(&self) -> Result<VideoReader> {
        match &self.copy {
            Some(copy) => copy.source(),
            None => Ok(self.reader.duplicate()),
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

impl OpenVideos {
    /// At most `threads` threads encode copies at one time.
    pub(super) fn new(options: &LoaderOptions, threads: usize, cache: Option<VideoCache>) -> Self {
        let turns = Arc::new(Turns::new(threads));
        let corrections = options.settings.corrections();
        Self { files: OpenFiles::new(options), corrections, cache, turns }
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
        self.files.get_or_open(FileKey::new(dataset, row, camera, item)?, || {
            let (column, corrections) = (camera.column_name().into(), self.corrections);
            let cell = VideoCell { dataset: dataset.clone(), row, column, item, corrections };
            OpenVideo::open(cell, self.cache.as_ref(), &self.turns)
        })
    }
}
