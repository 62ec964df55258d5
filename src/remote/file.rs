//! A remote file as a source: each byte comes from memory, the disk, or one shared request.

use std::fmt::{self, Debug};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use bytes::Bytes;
use futures::future::BoxFuture;
use tokio::sync::Semaphore;

use super::cache::Cache;
use super::range_map::RangeMap;
use super::runtime::{Memo, Pending, Stop, on_disk_thread};
use super::settings::Settings;
use crate::base::{Cancel, ErrorKind, PerProcess, Result, WeightedCache, lock, zeroed};
use crate::blob::{Blob, Source, fingerprint};

const MEMORY_BYTES: u64 = 64 << 20;
/// Requests at one time, for readers that wait and for those that look ahead.
const AWAITED_REQUESTS: usize = 32;
const EARLY_REQUESTS: usize = 16;

static IN_MEMORY: WeightedCache<(u128, Range<u64>), Bytes> = WeightedCache::new(MEMORY_BYTES);
static KNOWN: Memo<Arc<Mutex<CachedRanges>>> = Memo::new(8192);

/// Gives the bytes of one version of a file.
pub(super) trait Origin: Send + Sync + 'static {
    /// Prepares a request on the caller's thread. The future yields exactly `range`, or an error.
    fn fetch(
        self: Arc<Self>,
        content: &Content,
        range: Range<u64>,
    ) -> Result<BoxFuture<'static, Result<Bytes>>>;
}

/// One version of a file, whichever URL it was reached by.
#[derive(Clone, Debug)]
pub(super) struct Content {
    /// Its name in the cache on disk.
    pub(super) key: u128,
    /// Its name in this process, which may use several caches.
    pub(super) id: u128,
    pub(super) len: u64,
    pub(super) settings: Settings,
}

impl Content {
    /// `key` must differ whenever the bytes do.
    pub(super) fn new(key: u128, len: u64, settings: &Settings) -> Self {
        Self { key, id: fingerprint((key, &settings.cache)), len, settings: settings.clone() }
    }

    /// Content that could not be told from a later version, and so stays off the disk.
    pub(super) fn unnamed(len: u64, settings: &Settings) -> Self {
        let once = fingerprint((std::process::id(), Instant::now(), fastrand::u128(..)));
        Self::new(once, len, &Settings { cache: Cache::off(), ..settings.clone() })
    }

    pub(super) fn into_blob(self, origin: impl Origin, cancel: &Cancel) -> Blob {
        let len = self.len;
        Blob::from_source(
            RemoteFile { content: self, origin: Arc::new(origin), cancel: cancel.clone() },
            len,
        )
    }

    /// A piece that was fetched before, unless it has been evicted or damaged since.
    fn load(&self, range: &Range<u64>) -> Option<Bytes> {
        let remembered = IN_MEMORY.get(&(self.id, range.clone()));
        remembered.or_else(|| {
            let bytes = self.settings.cache.load_piece(self.key, range)?;
            self.remember(range, &bytes);
            Some(bytes)
        })
    }

    fn remember(&self, range: &Range<u64>, bytes: &Bytes) {
        IN_MEMORY.insert((self.id, range.clone()), bytes.clone(), bytes.len() as u64);
    }
}

struct Shared {
    awaited: Semaphore,
    early: Semaphore,
}

fn shared() -> &'static Shared {
    static SHARED: PerProcess<Shared> = PerProcess::new();
    SHARED.get(|| Shared {
        awaited: Semaphore::new(AWAITED_REQUESTS),
        early: Semaphore::new(EARLY_REQUESTS),
    })
}

/// What this process knows to be stored, or on its way, of one content.
#[derive(Default)]
struct CachedRanges {
    pieces: RangeMap<Piece>,
    next_scan: Option<Instant>,
}

#[derive(Clone)]
enum Piece {
    Stored,
    Coming(Pending<Bytes>),
}

impl CachedRanges {
    /// Learns what other processes have stored. A long listing is repeated less often.
    fn scan(&mut self, content: &Content) {
        let began = Instant::now();
        if self.next_scan.is_none_or(|next| began >= next) {
            for range in
                content.settings.cache.pieces(content.key).filter(|range| range.end <= content.len)
            {
                self.pieces.insert(range, Piece::Stored);
            }
            self.next_scan = Some(began + began.elapsed() * 10);
        }
    }
}

struct RemoteFile {
    content: Content,
    origin: Arc<dyn Origin>,
    cancel: Cancel,
}

#[derive(Clone, Copy, PartialEq)]
enum Need {
    Soon,
    Now,
    /// What the last look found is gone, so the disk is not searched again.
    Again,
}

impl RemoteFile {
    fn known(&self) -> Arc<Mutex<CachedRanges>> {
        KNOWN.get_or(self.content.id, Arc::default)
    }

    /// Starts requests for what is missing. Gives the pieces that hold `wanted`, and which are new.
    fn claim(
        &self,
        wanted: &[Range<u64>],
        need: Need,
        stop: &Stop,
    ) -> Result<(RangeMap<Piece>, Vec<Range<u64>>)> {
        let shared = self.known();
        let mut known = lock(&shared);
        let mut requests = known.pieces.requests(wanted, self.content.len);
        if !requests.is_empty() && need != Need::Again {
            known.scan(&self.content);
            requests = known.pieces.requests(wanted, self.content.len);
        }
        for range in &requests {
            let coming = self.request(range.clone(), need, stop.clone(), shared.clone())?;
            known.pieces.insert(range.clone(), Piece::Coming(coming));
        }
        let mut needed = RangeMap::default();
        for (range, piece) in wanted.iter().flat_map(|range| known.pieces.covering(range.clone())) {
            needed.insert(range, piece.clone());
        }
        Ok((needed, requests))
    }

    fn request(
        &self,
        range: Range<u64>,
        need: Need,
        stop: Stop,
        known: Arc<Mutex<CachedRanges>>,
    ) -> Result<Pending<Bytes>> {
        let fetch = self.origin.clone().fetch(&self.content, range.clone())?;
        let lane = if need == Need::Soon { &shared().early } else { &shared().awaited };
        let content = self.content.clone();
        Pending::start(async move {
            let _turn = lane.acquire().await;
            let fetched = stop.guard(fetch).await;
            // It is stored before anybody sees it, so a process that ends then has lost nothing.
            on_disk_thread(move || {
                if let Ok(bytes) = &fetched {
                    content.settings.cache.store_piece(content.key, &range, bytes);
                    content.remember(&range, bytes);
                }
                let pieces = &mut lock(&known).pieces;
                pieces.remove(&range);
                fetched.inspect(|_| pieces.insert(range, Piece::Stored))
            })
            .await
        })
    }

    /// Hands over pieces until every byte of `wanted` has been in one.
    fn gather(&self, wanted: &[Range<u64>], mut take: impl FnMut(Range<u64>, Bytes)) -> Result<()> {
        let stop = Stop::new(&self.cancel);
        let (mut wanted, mut need, mut has_failed) = (wanted.to_vec(), Need::Now, false);
        while !wanted.is_empty() {
            stop.check()?;
            let (needed, own) = self.claim(&std::mem::take(&mut wanted), need, &stop)?;
            let had_failed = has_failed;
            for (range, piece) in needed.into_iter() {
                let bytes = match piece {
                    Piece::Stored => self.content.load(&range).or_else(|| {
                        lock(&self.known()).pieces.remove(&range);
                        None
                    }),
                    Piece::Coming(coming) => match coming.wait(&stop) {
                        Ok(bytes) => Some(bytes),
                        // Another reader's request may fail for reasons of its own.
                        Err(error) if error.kind() == ErrorKind::Cancelled => {
                            stop.check().map(|()| None)?
                        }
                        Err(error) if had_failed || own.contains(&range) => return Err(error),
                        Err(_) => {
                            has_failed = true;
                            None
                        }
                    },
                };
                match bytes {
                    Some(bytes) => take(range, bytes),
                    None => wanted.push(range),
                }
            }
            need = Need::Again;
        }
        Ok(())
    }
}

/// Copies what a piece holds of a buffer that starts at `offset` in the file.
fn copy_overlap(buffer: &mut [u8], offset: u64, piece: &Range<u64>, bytes: &[u8]) {
    let (start, end) = (piece.start.max(offset), piece.end.min(offset + buffer.len() as u64));
    if start < end {
        let within = |origin: u64| (start - origin) as usize..(end - origin) as usize;
        buffer[within(offset)].copy_from_slice(&bytes[within(piece.start)]);
    }
}

impl Source for RemoteFile {
    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        // Allocating first refuses a length that a server made up before any request is planned.
        let buffers = ranges.iter().map(|range| zeroed::<u8>((range.end - range.start) as usize));
        let mut buffers = buffers.collect::<Result<Vec<_>>>()?;
        self.gather(ranges, |piece, bytes| {
            for (buffer, range) in buffers.iter_mut().zip(ranges) {
                copy_overlap(buffer, range.start, &piece, &bytes);
            }
        })?;
        Ok(buffers.into_iter().map(Bytes::from).collect())
    }

    fn read_into(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let range = offset..offset + buffer.len() as u64;
        self.gather(&[range], |piece, bytes| copy_overlap(buffer, offset, &piece, &bytes))
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn prefetch(&self, ranges: &[Range<u64>]) {
        // More than this would push its own start out of the cache before it is read.
        let mut room = self.content.settings.cache.capacity().max(MEMORY_BYTES) / 2;
        let fitting = ranges.iter().map(|range| {
            let len = (range.end - range.start).min(room);
            room -= len;
            range.start..range.start + len
        });
        let _ = self.claim(&fitting.collect::<Vec<_>>(), Need::Soon, &Stop::new(&self.cancel));
    }

    fn identity(&self) -> Option<u128> {
        Some(self.content.key)
    }
}

impl Debug for RemoteFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RemoteFile({} bytes)", self.content.len)
    }
}
