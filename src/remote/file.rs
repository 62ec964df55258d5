//! A remote file as a source: each byte comes from memory, the disk, or one shared request.
//!
//! For each file, the process keeps one map of the ranges that are stored or in flight. A read goes
//! in rounds. Each round starts requests for what the map lacks, and then waits for every range
//! that it needs, whichever reader requested it. A range that does not arrive goes into the next
//! round; [`RemoteFile::wait_for`] has the rule.

use std::fmt::{self, Debug};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use bytes::Bytes;
use futures::future::BoxFuture;
use tokio::sync::Semaphore;

use super::cache::DiskCache;
use super::outage::ride_out;
use super::range_map::RangeMap;
use super::runtime::{NetworkTask, ProcessMemo, StopFlags, on_disk_thread};
use super::settings::NetworkSettings;
use crate::base::{Cancel, Error, ErrorKind, PerProcess, Result, WeightedCache, lock, zeroed};
use crate::blob::{Blob, Source, fingerprint};

const MEMORY_BYTES: u64 = 64 << 20;
/// The most requests at one time. Prefetches have a limit of their own, so they never delay a read.
const MAX_READ_REQUESTS: usize = 32;
const MAX_PREFETCH_REQUESTS: usize = 16;

/// Both are keyed by [`FileContent::id`].
static IN_MEMORY: WeightedCache<(u128, Range<u64>), Bytes> = WeightedCache::new(MEMORY_BYTES);
static CACHED_RANGES: ProcessMemo<Arc<Mutex<CachedRanges>>> = ProcessMemo::new(8192);

/// Gets the bytes of one version of a file from its server.
pub(super) trait RangeFetcher: Send + Sync + 'static {
    /// Prepares a request on the caller's thread. The future yields exactly `range`, or an error.
    fn fetch(
        self: Arc<Self>,
        content: &FileContent,
        range: Range<u64>,
    ) -> Result<BoxFuture<'static, Result<Bytes>>>;
}

/// One version of a file, whichever URL it was reached by.
#[derive(Clone, Debug)]
pub(super) struct FileContent {
    /// Its name in the cache on disk.
    pub(super) key: u128,
    /// Its name in this process, which may use several caches.
    pub(super) id: u128,
    pub(super) len: u64,
    pub(super) settings: NetworkSettings,
    /// Whether it has the same key when it is opened again.
    is_versioned: bool,
}

impl FileContent {
    /// `key` must differ whenever the bytes do.
    pub(super) fn new(key: u128, len: u64, settings: &NetworkSettings) -> Self {
        let id = fingerprint((key, &settings.cache));
        Self { key, id, len, settings: settings.clone(), is_versioned: true }
    }

    /// Content that could not be told from a later version, and so stays off the disk.
    pub(super) fn unversioned(len: u64, settings: &NetworkSettings) -> Self {
        let unique_key = fingerprint((std::process::id(), Instant::now(), fastrand::u128(..)));
        let settings = NetworkSettings { cache: DiskCache::off(), ..settings.clone() };
        Self { is_versioned: false, ..Self::new(unique_key, len, &settings) }
    }

    pub(super) fn into_blob(self, fetcher: impl RangeFetcher, cancel: &Cancel) -> Blob {
        let len = self.len;
        let file = RemoteFile { content: self, fetcher: Arc::new(fetcher), cancel: cancel.clone() };
        Blob::from_source(file, len)
    }

    /// A range that was fetched before, unless it has been evicted or damaged since.
    fn load(&self, range: &Range<u64>) -> Option<Bytes> {
        if let Some(bytes) = IN_MEMORY.get(&(self.id, range.clone())) {
            return Some(bytes);
        }
        let bytes = self.settings.cache.load_range(self.key, range)?;
        self.keep_in_memory(range, &bytes);
        Some(bytes)
    }

    fn keep_in_memory(&self, range: &Range<u64>, bytes: &Bytes) {
        IN_MEMORY.insert((self.id, range.clone()), bytes.clone(), bytes.len() as u64);
    }
}

/// What this process knows to be stored, or in flight, of one file.
#[derive(Default)]
struct CachedRanges {
    ranges: RangeMap<RangeState>,
    /// The disk cache is not listed again before this time.
    next_scan: Option<Instant>,
}

#[derive(Clone)]
enum RangeState {
    /// It was put in memory or on disk, which may have evicted it since.
    Stored,
    InFlight(NetworkTask<Bytes>),
}

impl CachedRanges {
    /// Learns what other processes have stored. Scans take up a tenth of the time at most.
    fn scan_disk(&mut self, content: &FileContent) {
        let began = Instant::now();
        if let Some(next_scan) = self.next_scan
            && began < next_scan
        {
            return;
        }
        for range in content.settings.cache.stored_ranges(content.key) {
            if range.end <= content.len {
                self.ranges.insert(range, RangeState::Stored);
            }
        }
        self.next_scan = Some(began + began.elapsed() * 10);
    }
}

/// Why ranges are requested.
#[derive(Clone, Copy, PartialEq)]
enum RequestKind {
    /// Nobody waits for them yet.
    Prefetch,
    /// The first round of a read.
    Read,
    /// A later round. What the last scan found may be gone, so the disk is not scanned again.
    Refetch,
}

impl RequestKind {
    /// The process's limit on concurrent requests of this kind.
    fn permits(self) -> &'static Semaphore {
        static READS: PerProcess<Semaphore> = PerProcess::new();
        static PREFETCHES: PerProcess<Semaphore> = PerProcess::new();
        match self {
            Self::Prefetch => PREFETCHES.get(|| Semaphore::new(MAX_PREFETCH_REQUESTS)),
            Self::Read | Self::Refetch => READS.get(|| Semaphore::new(MAX_READ_REQUESTS)),
        }
    }
}

/// The ranges that together hold what a reader wants.
struct ClaimedRanges {
    needed: RangeMap<RangeState>,
    /// Those that this reader has just requested. The others are stored, or another reader's.
    own_requests: Vec<Range<u64>>,
}

/// One round of a read.
struct ReadRound {
    own_requests: Vec<Range<u64>>,
    /// Whether another reader's request has failed this read in an earlier round.
    follows_failure: bool,
}

/// How the wait for one range ended.
enum WaitOutcome {
    Ready(Bytes),
    /// The range goes into the next round.
    Refetch {
        after_failure: bool,
    },
    /// The read ends with this error.
    Failed(Error),
}

struct RemoteFile {
    content: FileContent,
    fetcher: Arc<dyn RangeFetcher>,
    cancel: Cancel,
}

impl RemoteFile {
    fn cached_ranges(&self) -> Arc<Mutex<CachedRanges>> {
        CACHED_RANGES.get_or_insert(self.content.id, Arc::default)
    }

    /// Hands ranges and their bytes to `take`, until every byte of `wanted` has been in one.
    fn gather(&self, wanted: &[Range<u64>], mut take: impl FnMut(Range<u64>, Bytes)) -> Result<()> {
        ride_out(&self.cancel, || self.gather_in_rounds(wanted, &mut take))
    }

    fn gather_in_rounds(
        &self,
        wanted: &[Range<u64>],
        take: &mut impl FnMut(Range<u64>, Bytes),
    ) -> Result<()> {
        let stop = StopFlags::new(&self.cancel);
        let mut missing = wanted.to_vec();
        let mut kind = RequestKind::Read;
        let mut has_seen_failure = false;
        while !missing.is_empty() {
            stop.check()?;
            let ClaimedRanges { needed, own_requests } = self.claim(&missing, kind, &stop)?;
            let round = ReadRound { own_requests, follows_failure: has_seen_failure };
            missing.clear();
            for (range, state) in needed.into_iter() {
                match self.wait_for(&range, state, &round, &stop) {
                    WaitOutcome::Ready(bytes) => take(range, bytes),
                    WaitOutcome::Refetch { after_failure } => {
                        has_seen_failure |= after_failure;
                        missing.push(range);
                    }
                    WaitOutcome::Failed(error) => return Err(error),
                }
            }
            kind = RequestKind::Refetch;
        }
        Ok(())
    }

    /// Waits for one range, and decides what follows if it does not arrive.
    ///
    /// A range that was evicted, or whose request another reader cancelled, is always fetched
    /// again. A failed request has used up its retries, so the read fails if the request was its
    /// own. Another reader's request may fail for reasons of its own, such as an old token, and
    /// that is forgiven in one round.
    fn wait_for(
        &self,
        range: &Range<u64>,
        state: RangeState,
        round: &ReadRound,
        stop: &StopFlags,
    ) -> WaitOutcome {
        let RangeState::InFlight(request) = state else {
            if let Some(bytes) = self.content.load(range) {
                return WaitOutcome::Ready(bytes);
            }
            lock(&self.cached_ranges()).ranges.remove(range);
            return WaitOutcome::Refetch { after_failure: false };
        };
        let error = match request.wait(stop) {
            Ok(bytes) => return WaitOutcome::Ready(bytes),
            Err(error) => error,
        };
        if error.kind() == ErrorKind::Cancelled {
            return match stop.check() {
                Ok(()) => WaitOutcome::Refetch { after_failure: false },
                Err(cancelled) => WaitOutcome::Failed(cancelled),
            };
        }
        if round.follows_failure || round.own_requests.contains(range) {
            return WaitOutcome::Failed(error);
        }
        tracing::debug!(
            "another reader's request for bytes {range:?} failed: {error}; repeating it"
        );
        WaitOutcome::Refetch { after_failure: true }
    }

    /// Starts requests for the parts of `wanted` that are neither stored nor in flight.
    fn claim(
        &self,
        wanted: &[Range<u64>],
        kind: RequestKind,
        stop: &StopFlags,
    ) -> Result<ClaimedRanges> {
        let shared = self.cached_ranges();
        let mut cached = lock(&shared);
        let mut requests = cached.ranges.plan_requests(wanted, self.content.len);
        if !requests.is_empty() && kind != RequestKind::Refetch {
            cached.scan_disk(&self.content);
            requests = cached.ranges.plan_requests(wanted, self.content.len);
        }
        for range in &requests {
            let request = self.start_request(range.clone(), kind, stop.clone(), shared.clone())?;
            cached.ranges.insert(range.clone(), RangeState::InFlight(request));
        }

        let mut needed = RangeMap::default();
        for wanted_range in wanted {
            for (range, state) in cached.ranges.covering(wanted_range.clone()) {
                needed.insert(range, state.clone());
            }
        }
        Ok(ClaimedRanges { needed, own_requests: requests })
    }

    /// Fetches `range` in the background. It then marks it as stored in `cached`, or removes it.
    fn start_request(
        &self,
        range: Range<u64>,
        kind: RequestKind,
        stop: StopFlags,
        cached: Arc<Mutex<CachedRanges>>,
    ) -> Result<NetworkTask<Bytes>> {
        let fetch = self.fetcher.clone().fetch(&self.content, range.clone())?;
        let permits = kind.permits();
        let content = self.content.clone();
        NetworkTask::start(async move {
            let _permit = permits.acquire().await;
            let fetched = stop.guard(fetch).await;
            // It is stored before anybody sees it, so a process that ends then has lost nothing,
            // unless another process held the cache's lock.
            on_disk_thread(move || {
                if let Ok(bytes) = &fetched {
                    content.settings.cache.store_range(content.key, &range, bytes.clone());
                    content.keep_in_memory(&range, bytes);
                }
                let mut cached = lock(&cached);
                cached.ranges.remove(&range);
                if fetched.is_ok() {
                    cached.ranges.insert(range, RangeState::Stored);
                }
                fetched
            })
            .await
        })
    }
}

/// `buffer` starts at `offset` in the file, and `bytes` are its `range`. Copies what the two share.
fn copy_overlap(buffer: &mut [u8], offset: u64, range: &Range<u64>, bytes: &[u8]) {
    let start = range.start.max(offset);
    let end = range.end.min(offset + buffer.len() as u64);
    if start < end {
        let from = (start - range.start) as usize..(end - range.start) as usize;
        let to = (start - offset) as usize..(end - offset) as usize;
        buffer[to].copy_from_slice(&bytes[from]);
    }
}

impl Source for RemoteFile {
    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        // Allocating first refuses a length that a server made up before any request is planned.
        let mut buffers = Vec::with_capacity(ranges.len());
        for range in ranges {
            buffers.push(zeroed::<u8>((range.end - range.start) as usize)?);
        }
        self.gather(ranges, |fetched, bytes| {
            for (buffer, range) in buffers.iter_mut().zip(ranges) {
                copy_overlap(buffer, range.start, &fetched, &bytes);
            }
        })?;
        Ok(buffers.into_iter().map(Bytes::from).collect())
    }

    fn read_into(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let range = offset..offset + buffer.len() as u64;
        self.gather(&[range], |fetched, bytes| copy_overlap(buffer, offset, &fetched, &bytes))
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn prefetch(&self, ranges: &[Range<u64>]) {
        // More than this would push its own start out of the cache before it is read.
        let mut room = self.content.settings.cache.capacity().max(MEMORY_BYTES) / 2;
        let mut fitting = Vec::with_capacity(ranges.len());
        for range in ranges {
            let len = (range.end - range.start).min(room);
            room -= len;
            fitting.push(range.start..range.start + len);
        }
        let _ = self.claim(&fitting, RequestKind::Prefetch, &StopFlags::new(&self.cancel));
    }

    fn identity(&self) -> Option<u128> {
        Some(self.content.key)
    }

    fn version(&self) -> Option<u128> {
        if self.content.is_versioned { Some(self.content.key) } else { None }
    }
}

impl Debug for RemoteFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RemoteFile({} bytes)", self.content.len)
    }
}
