//! One video of the cache, which supplies the packets of its copy by the cheapest way that works.
//!
//! The source is opened only if something has to be encoded, or if a clip falls on a GOP that has no
//! copy because the source is damaged there.

use std::io;
use std::sync::{Arc, Mutex};

use bytes::Bytes;

use super::cell::VideoCell;
use super::entry::{Entry, EntryWriter};
use super::turns::Turns;
use super::{VideoCache, Warning};
use crate::base::{Error, ErrorKind, Result, check_thread, lock};
use crate::blob::Blob;
use crate::media::{PacketSupplier, Size};
use crate::video::{PROXY_GOP_FRAMES, ProxyEncoder, ProxyGop, ProxyLayout, VideoReader};

/// The GOPs that are fetched together and then encoded in one turn. Most videos have fewer.
const GOPS_A_TURN: usize = 16;

pub(in crate::loader) struct CachedVideo {
    cache: VideoCache,
    turns: Arc<Turns>,
    cell: VideoCell,
    /// What errors call the source.
    name: Option<String>,
    /// `None` if the source has no version, so that no later epoch could find its copy.
    key: Option<u128>,
    layout: ProxyLayout,
    /// It is held while the entry is made, so that other threads wait for that.
    state: Mutex<VideoState>,
}

#[derive(Default)]
struct VideoState {
    entry: Option<Arc<Entry>>,
    /// It never decodes, so it keeps the index that opening gave.
    source: Option<VideoReader>,
    /// Whether the source has failed in a way that keeps its copy from being finished.
    is_unstorable: bool,
}

/// What the cache knows of a cell.
struct Lookup {
    key: Option<u128>,
    name: Option<String>,
    found: Found,
}

enum Found {
    Entry(Entry),
    Source(Blob),
}

impl Lookup {
    fn of(cache: &VideoCache, cell: &VideoCell) -> Result<Self> {
        // A source past the limits is opened, and refused, as if it had no entry.
        let limits = cell.dataset.context().limits();
        let load = |key: Option<u128>| {
            cache.load(key?).filter(|entry| entry.layout().check(limits).is_ok())
        };
        let key = cell.version_if_embedded()?.map(|version| cache.key(version, cell));
        if let Some(entry) = load(key) {
            let name = entry.name().map(str::to_owned);
            return Ok(Self { key, name, found: Found::Entry(entry) });
        }
        let file = cell.file()?;
        let name = file.name().map(str::to_owned);
        let key = cell.version(&file)?.map(|version| cache.key(version, cell));
        Ok(Self { key, name, found: load(key).map_or(Found::Source(file), Found::Entry) })
    }
}

/// Why an entry was not stored.
enum StoreFailure {
    Source(Error),
    Folder(io::Error),
}

impl From<Error> for StoreFailure {
    fn from(error: Error) -> Self {
        Self::Source(error)
    }
}

impl CachedVideo {
    /// It gives `None` for a video whose first picture cannot be decoded, and which so has no size.
    pub(in crate::loader) fn open(
        cache: &VideoCache,
        cell: VideoCell,
        turns: &Arc<Turns>,
    ) -> Result<Option<Arc<Self>>> {
        let Lookup { key, name, found } = Lookup::of(cache, &cell)?;
        let mut state = VideoState::default();
        let layout = match found {
            Found::Entry(entry) => state.entry.insert(Arc::new(entry)).layout().clone(),
            Found::Source(file) => {
                let source = state.source.insert(VideoReader::from_blob(file, &cell.options())?);
                match ProxyLayout::of(source, |size| cache.size_for(size)) {
                    Err(error) if error.is_about_the_data() => return Ok(None),
                    layout => layout?,
                }
            }
        };
        let (cache, turns, state) = (cache.clone(), turns.clone(), Mutex::new(state));
        Ok(Some(Arc::new(Self { cache, turns, cell, name, key, layout, state })))
    }

    /// A reader of the copy. Its `preload` fails with an error about the data where there is none.
    pub(in crate::loader) fn reader(self: &Arc<Self>) -> Result<VideoReader> {
        self.layout.reader(self.clone(), self.name.as_deref(), &self.cell.options())
    }

    pub(in crate::loader) fn source_size(&self) -> Size {
        self.layout.source_size
    }

    /// A reader of the source, which numbers the frames as the copy does.
    pub(in crate::loader) fn source(&self) -> Result<VideoReader> {
        self.source_in(&mut lock(&self.state))
    }

    fn source_in(&self, state: &mut VideoState) -> Result<VideoReader> {
        if let Some(source) = &state.source {
            return Ok(source.duplicate());
        }
        let source = self.cell.open()?;
        let key = self.cell.version(source.blob())?.map(|it| self.cache.key(it, &self.cell));
        if key != self.key || ProxyLayout::of(&source, |_| self.layout.size)? != self.layout {
            let changed = Error::new(ErrorKind::Io, "the file changed while it was being read");
            return Err(source.blob().locate_error(changed));
        }
        Ok(state.source.insert(source).duplicate())
    }

    /// The GOPs with these rising numbers.
    fn gops(&self, numbers: &[usize]) -> Result<Vec<ProxyGop>> {
        // The second round reads the entry that replaces a damaged one.
        for _ in 0..2 {
            let Some(entry) = self.entry()? else { break };
            match numbers.iter().map(|gop| entry.read(*gop)).collect() {
                Ok(gops) => return Ok(gops),
                Err(damage) => self.discard(&entry, &damage),
            }
        }
        let mut gops = Vec::with_capacity(numbers.len());
        self.encode(&self.source()?, numbers, |gop| {
            gops.push(gop);
            Ok::<_, Error>(())
        })?;
        Ok(gops)
    }

    /// The entry, which is made now if it is missing and can be.
    fn entry(&self) -> Result<Option<Arc<Entry>>> {
        let Some(key) = self.key else {
            let name = self.name.as_deref().unwrap_or("a video");
            let message = format_args!(
                "cannot keep {name}, whose server does not say when it changes. Each clip of such \
                 a video is encoded anew, which is slower than with no cache"
            );
            self.cache.warn(Warning::Unversioned, message);
            return Ok(None);
        };
        let mut state = lock(&self.state);
        if state.entry.is_some() {
            return Ok(state.entry.clone());
        }
        let mut entry = self.cache.load(key);
        if entry.is_none() && !state.is_unstorable && self.cache.may_store(&self.layout) {
            match self.store(key, &self.source_in(&mut state)?) {
                Ok(()) => entry = self.cache.load(key),
                Err(StoreFailure::Folder(error)) => {
                    check_thread()?;
                    self.cache.note_refusal(&self.layout, &error);
                }
                Err(StoreFailure::Source(error)) if !error.is_about_the_data() => {
                    return Err(error);
                }
                Err(StoreFailure::Source(_)) => state.is_unstorable = true,
            }
        }
        if let Some(entry) = entry {
            *state = VideoState { entry: Some(Arc::new(entry)), ..VideoState::default() };
        }
        Ok(state.entry.clone())
    }

    /// Does nothing if another process is at it. Waiting for that one could take for ever.
    fn store(&self, key: u128, source: &VideoReader) -> Result<(), StoreFailure> {
        let begun = self.cache.0.folder.begin_entry(key).map_err(StoreFailure::Folder)?;
        let Some(file) = begun else { return Ok(()) };
        let mut writer = EntryWriter::new(file, key);
        let all = Vec::from_iter(0..self.layout.gop_count());
        self.encode(source, &all, |gop| writer.push(&gop).map_err(StoreFailure::Folder))?;
        writer.commit(self.name.clone(), self.layout.clone()).map_err(StoreFailure::Folder)?;
        tracing::debug!(
            "the cache has a new copy of row {}, at {}",
            self.cell.row,
            self.layout.size
        );
        Ok(())
    }

    fn encode<E: From<Error>>(
        &self,
        source: &VideoReader,
        numbers: &[usize],
        mut take: impl FnMut(ProxyGop) -> Result<(), E>,
    ) -> Result<(), E> {
        let locate = |error| source.blob().locate_error(error);
        let mut encoder = ProxyEncoder::new(source, &self.layout)?;
        for numbers in numbers.chunks(GOPS_A_TURN) {
            encoder.preload(numbers).map_err(locate)?;
            let _turn = self.turns.take()?;
            for gop in numbers {
                take(encoder.encode(*gop).map_err(locate)?)?;
            }
        }
        Ok(())
    }

    /// Removes a damaged entry, unless another thread has already.
    fn discard(&self, entry: &Arc<Entry>, damage: &Error) {
        let mut state = lock(&self.state);
        if state.entry.take_if(|own| Arc::ptr_eq(own, entry)).is_some()
            && let Some(key) = self.key
        {
            self.cache.discard(key, damage);
        }
    }
}

impl PacketSupplier for CachedVideo {
    fn supply(&self, numbers: &[usize]) -> Result<Vec<Bytes>> {
        let gop_of = |packet: &usize| packet / PROXY_GOP_FRAMES;
        let runs = Vec::from_iter(numbers.chunk_by(|one, next| gop_of(one) == gop_of(next)));
        let gops = self.gops(&Vec::from_iter(runs.iter().map(|run| gop_of(&run[0]))))?;
        let mut packets = Vec::with_capacity(numbers.len());
        for (run, gop) in runs.into_iter().zip(gops) {
            let gop = gop.ok_or_else(|| Error::corrupt("the video is damaged near this frame"))?;
            packets.extend(run.iter().map(|packet| gop[packet % PROXY_GOP_FRAMES].clone()));
        }
        Ok(packets)
    }
}
