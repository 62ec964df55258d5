//! Small copies of videos, kept across epochs.
//!
//! With a cache, every clip is decoded from its video's proxy, whether or not that is stored. So the
//! state of the folder decides only how long a batch takes, and no fault of it is an error.
//!
//! A row's [`cell`] gives the version of its video, from which its key is made. The [`video`] under
//! that key supplies the packets of each clip. They come from its [`entry`] in the [`folder`], which
//! the first clip makes. Where that cannot be, because there is no room or because another process
//! is making it, only the clip's own GOPs are encoded. All encoding is done in [`turns`].

mod cell;
mod entry;
mod folder;
mod turns;
mod video;

use std::fmt;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

pub(super) use cell::VideoCell;
pub(super) use turns::Turns;
pub(super) use video::CachedVideo;

use super::options::LoaderOptions;
use super::settings::Settings;
use crate::base::{Error, ForkMutex, Result};
use crate::blob::digest;
use crate::media::Size;
use crate::video::{ProxyEncoder, ProxyLayout};
use entry::Entry;
use folder::{CacheFolder, SWEEP_INTERVAL};

/// The sizes of the copies of these tell one recipe from another, before any video is opened.
const PROBE_SIZES: [Size; 3] = [
    Size { width: 64_000, height: 16_000 },
    Size { width: 64_000, height: 36_000 },
    Size { width: 16_000, height: 64_000 },
];

/// A loader's cache. Clones share it.
#[derive(Clone, Debug)]
pub(super) struct VideoCache(Arc<SharedCache>);

#[derive(Debug)]
struct SharedCache {
    folder: CacheFolder,
    /// The settings for each of the loader's shapes.
    shapes: Vec<Settings>,
    short_side: Option<u32>,
    encoder_version: String,
    /// Of the latest copy that could not be stored.
    refusal: ForkMutex<Option<Refusal>>,
    warned: [AtomicBool; Warning::COUNT],
}

/// Keeps a full cache from encoding one whole video after another in vain.
#[derive(Clone, Copy)]
struct Refusal {
    at: Instant,
    /// A copy with more pixels is not tried.
    max_pixels: u64,
}

/// Each is given once by a loader.
#[derive(Clone, Copy)]
enum Warning {
    NotStored,
    Damaged,
    Unversioned,
}

impl Warning {
    const COUNT: usize = 3;
}

impl VideoCache {
    pub(super) fn new(options: &LoaderOptions) -> Result<Option<Self>> {
        let Some(path) = &options.cache else { return Ok(None) };
        let format = options.settings.pixel_format;
        if format.sample_bytes() > 1 {
            return Err(Error::invalid(format!(
                "a cache holds 8 bits a sample, so it cannot give the pixel_format {format}"
            )));
        }
        Ok(Some(Self(Arc::new(SharedCache {
            encoder_version: ProxyEncoder::version().map_err(|error| error.during("no cache"))?,
            folder: CacheFolder::open(path, options.cache_size)?,
            shapes: options.settings.shapes(),
            short_side: options.cache_short_side,
            refusal: ForkMutex::default(),
            warned: Default::default(),
        }))))
    }

    /// The shown size of the copy of a video that has the size `source`.
    fn size_for(&self, source: Size) -> Size {
        let Some(short_side) = self.0.short_side else {
            let sizes = self.0.shapes.iter().map(|shape| shape.needed_size(source));
            return sizes.max_by_key(|size| size.pixels()).unwrap_or(source);
        };
        let scale = (f64::from(short_side) / f64::from(source.width.min(source.height))).min(1.0);
        let side = |pixels: u32| (f64::from(pixels) * scale).round() as u32;
        Size { width: side(source.width), height: side(source.height) }
    }

    /// The name of the entry for one version of a cell's file.
    fn key(&self, version: u128, cell: &VideoCell) -> u128 {
        let sizes = PROBE_SIZES.map(|source| self.size_for(source).to_string());
        let (options, encoder) = (cell.options(), &self.0.encoder_version);
        let reading = (options.stream, options.corrections());
        digest(&format!("({version}, {reading:?}, {sizes:?}, {encoder})"))
    }

    /// The entry under a key, if there is a sound one. Any other is removed.
    fn load(&self, key: u128) -> Option<Entry> {
        match Entry::open(self.0.folder.open_entry(key)?, key) {
            Ok(entry) if self.suits(entry.layout()) => return Some(entry),
            Ok(_) => self.0.folder.remove_entry(key),
            Err(error) => self.discard(key, &error),
        }
        None
    }

    /// Two recipes may agree on the probes, and yet differ on some video.
    fn suits(&self, layout: &ProxyLayout) -> bool {
        layout.size == self.size_for(layout.source_size)
    }

    fn discard(&self, key: u128, damage: &Error) {
        self.warn(
            Warning::Damaged,
            format_args!("has a damaged copy ({}); such copies are made anew", damage.reason()),
        );
        self.0.folder.remove_entry(key);
    }

    /// Whether there is hope that a copy can be stored.
    fn may_store(&self, layout: &ProxyLayout) -> bool {
        match *self.0.refusal.lock() {
            Some(refusal) if refusal.at.elapsed() < SWEEP_INTERVAL => {
                layout.pixels() <= refusal.max_pixels
            }
            _ => true,
        }
    }

    fn note_refusal(&self, layout: &ProxyLayout, error: &io::Error) {
        // A much smaller copy may still fit.
        let is_full = error.kind() == io::ErrorKind::StorageFull;
        let max_pixels = if is_full { layout.pixels() / 2 } else { 0 };
        *self.0.refusal.lock() = Some(Refusal { at: Instant::now(), max_pixels });
        self.warn(
            Warning::NotStored,
            format_args!(
                "cannot take a video: {error}. The batches stay the same, but each clip of a video \
                 that it lacks is encoded anew, which is slower than with no cache"
            ),
        );
    }

    fn warn(&self, warning: Warning, message: fmt::Arguments) {
        let folder = &self.0.folder;
        if self.0.warned[warning as usize].swap(true, Ordering::Relaxed) {
            tracing::debug!("the cache {folder} {message}");
        } else {
            tracing::warn!("the cache {folder} {message}");
        }
    }
}
