//! The temporary files in which a process keeps the tars that it has inflated.
//!
//! Many tars share a file, so that thousands of them need few descriptors. A [`SpoolWriter`] has
//! one file to itself, and adds one tar to its end. Past the budget, the file that was read least
//! recently is closed with all its tars, but never the newest. A blob keeps its own file open.
//!
//! The budget is half of the room that the folder would have without these files. Several processes
//! therefore leave each other room, and together do not fill the disk.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use lru::LruCache;

use super::compression::MAX_IN_MEMORY;
use crate::base::{PerProcess, Result, lock, platform};
use crate::blob::{Blob, LocalFile, Source, digest, read_each};

const MAX_BYTES: u64 = 32 << 30;
/// A file takes no more tars once it holds this fraction of the budget.
const FILES_IN_BUDGET: u64 = 32;
/// More than [`FILES_IN_BUDGET`], since each thread that inflates has a file of its own to fill.
const MAX_FILES: usize = 128;
/// A folder with less room than this is not used.
const MIN_ROOM: u64 = 64 << 20;

struct Spool {
    files: LruCache<u64, SpoolFile>,
    last_id: u64,
}

struct SpoolFile {
    file: Arc<LocalFile>,
    len: u64,
    has_writer: bool,
}

fn spool() -> MutexGuard<'static, Spool> {
    static SPOOL: PerProcess<Mutex<Spool>> = PerProcess::new();
    lock(SPOOL.get(|| Mutex::new(Spool { files: LruCache::unbounded(), last_id: 0 })))
}

/// The free bytes of the temporary folder; none if it cannot be reached.
fn free_room() -> u64 {
    platform::free_bytes(&std::env::temp_dir()).unwrap_or(0)
}

impl Spool {
    fn bytes(&self) -> u64 {
        self.files.iter().map(|(_, file)| file.len).sum()
    }

    fn budget(&self, free_room: u64) -> u64 {
        MAX_BYTES.min(free_room.saturating_add(self.bytes()) / 2)
    }

    /// Takes out the files that are past the bounds, for the caller to close outside the lock.
    fn evict(&mut self, free_room: u64) -> Vec<SpoolFile> {
        let budget = self.budget(free_room);
        let mut evicted = Vec::new();
        while self.files.len() > 1 && (self.files.len() > MAX_FILES || self.bytes() > budget) {
            evicted.extend(self.files.pop_lru().map(|(_, file)| file));
        }
        evicted
    }
}

/// Where one tar lies in the spool. It does not keep the file open.
#[derive(Clone)]
pub(super) struct SpoolRange {
    file_id: u64,
    range: Range<u64>,
    identity: Option<u128>,
    version: Option<u128>,
}

impl SpoolRange {
    /// `None` if its file has been evicted.
    pub(super) fn open(&self) -> Option<Blob> {
        let file = spool().files.get(&self.file_id)?.file.clone();
        Some(self.blob(file))
    }

    fn blob(&self, file: Arc<LocalFile>) -> Blob {
        let len = self.range.end - self.range.start;
        // A build's tasks store a member's identity, and that of a small tar's must stay none.
        let (identity, version) =
            if len < MAX_IN_MEMORY { (None, None) } else { (self.identity, self.version) };
        Blob::from_source(SpooledTar { file, start: self.range.start, identity, version }, len)
    }
}

/// Adds one tar to the spool. Dropped without [`keep`](Self::keep), it leaves nothing.
pub(super) struct SpoolWriter {
    file: Arc<LocalFile>,
    spooled: SpoolRange,
    is_kept: bool,
}

impl SpoolWriter {
    /// For the inflated bytes of `compressed`. `None` if the temporary folder cannot take them.
    pub(super) fn new(compressed: &Blob) -> Option<Self> {
        let room = free_room();
        if room < MIN_ROOM {
            return None;
        }
        let inflated = |outer: u128| digest(&format!("({outer}, inflated)"));
        let identity = compressed.identity().map(inflated);
        let version = compressed.version().map(inflated);
        let writer = |file_id, file, end| {
            let spooled = SpoolRange { file_id, range: end..end, identity, version };
            Some(Self { file, spooled, is_kept: false })
        };
        let mut spool = spool();
        let full_len = spool.budget(room) / FILES_IN_BUDGET;
        for (id, held) in &mut spool.files {
            if !held.has_writer && held.len < full_len {
                held.has_writer = true;
                return writer(*id, held.file.clone(), held.len);
            }
        }
        spool.last_id += 1;
        let id = spool.last_id;
        drop(spool);
        writer(id, Arc::new(LocalFile(tempfile::tempfile().ok()?)), 0)
    }

    /// What has been written so far.
    pub(super) fn blob(&self) -> Blob {
        self.spooled.blob(self.file.clone())
    }

    pub(super) fn keep(mut self) -> SpoolRange {
        self.is_kept = true;
        self.spooled.clone()
    }
}

impl Write for SpoolWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        platform::write_all_at(&self.file.0, bytes, self.spooled.range.end)?;
        self.spooled.range.end += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for SpoolWriter {
    fn drop(&mut self) {
        let mut len = self.spooled.range.end;
        if !self.is_kept && self.file.0.set_len(self.spooled.range.start).is_ok() {
            len = self.spooled.range.start;
        }
        let room = free_room();
        let mut spool = spool();
        let file = SpoolFile { file: self.file.clone(), len, has_writer: false };
        spool.files.put(self.spooled.file_id, file);
        let evicted = spool.evict(room);
        drop(spool);
        drop(evicted);
    }
}

#[derive(Debug)]
struct SpooledTar {
    file: Arc<LocalFile>,
    start: u64,
    /// The file's own identity changes with each tar that is added to it.
    identity: Option<u128>,
    version: Option<u128>,
}

impl Source for SpooledTar {
    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        read_each(self, ranges)
    }

    fn read_into(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.file.read_into(self.start + offset, buffer)
    }

    fn identity(&self) -> Option<u128> {
        self.identity
    }

    fn version(&self) -> Option<u128> {
        self.version
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A spool whose files claim these lengths. Their ids count from 0.
    fn spool_of(lens: &[u64]) -> Spool {
        let file = Arc::new(LocalFile(tempfile::tempfile().unwrap()));
        let mut files = LruCache::unbounded();
        for (id, &len) in (0..).zip(lens) {
            files.put(id, SpoolFile { file: file.clone(), len, has_writer: false });
        }
        Spool { files, last_id: 0 }
    }

    #[test]
    fn files_are_evicted_by_room_by_size_and_by_count() {
        let cases: [(&[u64], u64, &[u64]); 5] = [
            (&[100, 200, 300], 600, &[]),
            (&[100, 200, 300], 400, &[100]),
            (&[100, 200, 300], 0, &[100, 200]),
            (&[20 << 30, 19 << 30], u64::MAX, &[20 << 30]),
            (&[1; MAX_FILES + 2], u64::MAX, &[1, 1]),
        ];
        for (lens, free_room, expected) in cases {
            let evicted: Vec<_> = spool_of(lens).evict(free_room).iter().map(|f| f.len).collect();
            assert_eq!(evicted, expected);
        }
    }
}
