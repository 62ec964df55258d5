//! The cache on disk: pieces of files by content, and notes of what the Hub answered.
//!
//! Each is one file that ends in a checksum and gets its name by a rename, so readers take no lock
//! and a crash leaves nothing that could be believed. Writers take turns on the `usage` file. A
//! cache that cannot be written is no error: reads go to the network.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use walkdir::WalkDir;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::settings::setting;
use crate::base::{PerProcess, Result, lock, parse_size};
use crate::blob::{cache_home, path_variable};

const DEFAULT_CAPACITY: u64 = 10_000_000_000;
/// Everything lies in here, so that clearing cannot touch a file of the user's.
const LAYOUT: &str = "ranges-v1";
const DISK_BLOCK: u64 = 4096;
const CHECKSUM: usize = size_of::<u64>();
/// How long a reader waits to store a piece while another process evicts, or is stopped.
const PATIENCE: Duration = Duration::from_secs(2);
/// Backup tools leave out a folder that has this tag.
const TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n";

#[derive(Clone, Debug)]
pub(crate) struct Cache {
    /// `None` if the user has no home.
    top: Option<Arc<Path>>,
    capacity: u64,
}

/// The right to write, and the file that counts the bytes stored.
struct Ledger(File);

impl Cache {
    pub(crate) fn from_environment() -> Result<Self> {
        let folder =
            path_variable("REELSET_CACHE_DIR").or_else(|| Some(cache_home()?.join("reelset")));
        let top = folder.map(|folder| std::path::absolute(folder.join(LAYOUT))).transpose()?;
        let capacity =
            setting("REELSET_CACHE_SIZE", "a size, such as 50GB", |text| parse_size(text).ok())?;
        let capacity = if top.is_some() { capacity.unwrap_or(DEFAULT_CAPACITY) } else { 0 };
        Ok(Self { top: top.map(Arc::from), capacity })
    }

    pub(super) fn off() -> Self {
        Self { top: None, capacity: 0 }
    }

    /// The most bytes that it holds.
    pub(crate) fn capacity(&self) -> u64 {
        self.capacity
    }

    /// The pieces of a content that are on disk.
    pub(super) fn pieces(&self, key: u128) -> impl Iterator<Item = Range<u64>> {
        let listing = self.path(key).and_then(|folder| fs::read_dir(folder).ok());
        listing.into_iter().flatten().filter_map(|item| {
            let name = item.ok()?.file_name();
            let (start, end) = name.to_str()?.split_once('-')?;
            Some(start.parse().ok()?..end.parse().ok()?).filter(|range| !range.is_empty())
        })
    }

    pub(super) fn load_piece(&self, key: u128, range: &Range<u64>) -> Option<Bytes> {
        let bytes = load(&self.piece_path(key, range)?, seed(key, range.start))?;
        (bytes.len() as u64 == range.end - range.start).then_some(bytes)
    }

    pub(super) fn store_piece(&self, key: u128, range: &Range<u64>, bytes: &[u8]) {
        if let Some(path) = self.piece_path(key, range) {
            let _ = self.store(&path, seed(key, range.start), bytes);
        }
    }

    pub(super) fn load_note<T: DeserializeOwned>(&self, key: u128) -> Option<T> {
        serde_json::from_slice(&load(&self.path(key)?, seed(key, 0))?).ok()
    }

    pub(super) fn store_note(&self, key: u128, note: &impl Serialize) {
        if let (Some(path), Ok(bytes)) = (self.path(key), serde_json::to_vec(note))
            && load(&path, seed(key, 0)).is_none_or(|old| old != bytes)
        {
            let _ = self.store(&path, seed(key, 0), &bytes);
        }
    }

    fn path(&self, key: u128) -> Option<PathBuf> {
        let top = self.top.as_ref().filter(|_| self.capacity > 0)?;
        Some(top.join(format!("{:02x}/{key:032x}", key >> 120)))
    }

    fn piece_path(&self, key: u128, range: &Range<u64>) -> Option<PathBuf> {
        Some(self.path(key)?.join(format!("{}-{}", range.start, range.end)))
    }

    fn store(&self, path: &Path, seed: u64, bytes: &[u8]) -> io::Result<()> {
        static TURN: PerProcess<Mutex<()>> = PerProcess::new();
        let size = on_disk((bytes.len() + CHECKSUM) as u64);
        let (Some(top), Some(folder), true) = (&self.top, path.parent(), size <= self.capacity)
        else {
            return Ok(());
        };
        let checksum = xxh3_64_with_seed(bytes, seed);
        let deadline = Instant::now() + PATIENCE;
        let _turn = lock(TURN.get(Mutex::default));
        let ledger = Ledger::take(top, deadline)?;
        let used = match ledger.used() {
            Some(used) if used <= self.capacity - size => used,
            // Evicting a fifth makes the next look at every file a long way off.
            Some(_) => evict(top, (self.capacity / 5 * 4).min(self.capacity - size)),
            None => evict(top, self.capacity - size),
        };
        // Counted first: after a crash the count is too high, which the next eviction mends.
        ledger.set_used(used + size)?;
        let incoming = top.join("incoming");
        let written = File::create(&incoming).and_then(|mut file| {
            file.write_all(bytes)?;
            file.write_all(&checksum.to_le_bytes())?;
            fs::create_dir_all(folder)?;
            fs::rename(&incoming, path)
        });
        written.or_else(|_| fs::remove_file(&incoming))
    }
}

#[cfg(feature = "cli")]
impl Cache {
    pub(crate) fn folder(&self) -> Option<&Path> {
        self.top.as_ref()?.parent()
    }

    /// The bytes that it holds.
    pub(crate) fn size(&self) -> u64 {
        self.top.iter().flat_map(|top| stored(top)).map(|(_, size, _)| size).sum()
    }

    /// Removes everything. Processes that are reading fetch it again.
    pub(crate) fn clear(&self) -> Result<()> {
        let Some(top) = self.top.as_ref().filter(|top| top.exists()) else { return Ok(()) };
        let cleared = Ledger::take(top, Instant::now() + 30 * PATIENCE).and_then(|ledger| {
            let left = evict(top, 0);
            ledger.set_used(left)?;
            if left == 0 { Ok(()) } else { Err(io::Error::other("some files cannot be removed")) }
        });
        cleared.map_err(|error| crate::base::Error::from(error).in_file(top.display()))
    }
}

impl Ledger {
    fn take(top: &Path, deadline: Instant) -> io::Result<Self> {
        if !top.is_dir() {
            fs::create_dir_all(top.parent().unwrap_or(top))?;
            // It may come to hold private data.
            DirBuilder::new().recursive(true).mode(0o700).create(top)?;
            fs::write(top.join("CACHEDIR.TAG"), TAG)?;
        }
        let file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(top.join("usage"))?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self(file)),
                Err(fs::TryLockError::WouldBlock) if Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(1));
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn used(&self) -> Option<u64> {
        let mut count = [0; 8];
        self.0.read_exact_at(&mut count, 0).ok().map(|()| u64::from_le_bytes(count))
    }

    fn set_used(&self, used: u64) -> io::Result<()> {
        self.0.write_all_at(&used.to_le_bytes(), 0)
    }
}

impl Drop for Ledger {
    /// Closing would not free the lock if a child was forked meanwhile.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// Ties a checksum to a place, so that a file under the wrong name is not believed.
fn seed(key: u128, start: u64) -> u64 {
    xxh3_64(&key.to_le_bytes()) ^ start
}

fn on_disk(len: u64) -> u64 {
    len.next_multiple_of(DISK_BLOCK)
}

fn load(path: &Path, seed: u64) -> Option<Bytes> {
    let (mut file, mut bytes) = (File::open(path).ok()?, Vec::new());
    file.read_to_end(&mut bytes).ok()?;
    let whole = bytes.split_last_chunk::<CHECKSUM>();
    if whole
        .is_none_or(|(content, sum)| xxh3_64_with_seed(content, seed) != u64::from_le_bytes(*sum))
    {
        let _ = fs::remove_file(path);
        return None;
    }
    let _ = file.set_modified(SystemTime::now());
    bytes.truncate(bytes.len() - CHECKSUM);
    Some(bytes.into())
}

/// Each file's last use, size and path.
fn stored(top: &Path) -> impl Iterator<Item = (SystemTime, u64, PathBuf)> + use<> {
    WalkDir::new(top).min_depth(2).into_iter().filter_map(|item| {
        let item = item.ok().filter(|item| item.file_type().is_file())?;
        let file = item.metadata().ok()?;
        Some((file.modified().ok()?, on_disk(file.len()), item.into_path()))
    })
}

/// Removes the least recently used files until `most` bytes are left, and says how many are.
fn evict(top: &Path, most: u64) -> u64 {
    let _ = fs::remove_file(top.join("incoming"));
    let mut files: Vec<_> = stored(top).collect();
    let mut used: u64 = files.iter().map(|(_, size, _)| size).sum();
    files.sort_unstable();
    for (_, size, path) in files {
        if (used > most || size == 0) && fs::remove_file(&path).is_ok() {
            used -= size;
            let mut around = path.ancestors().skip(1).take_while(|folder| *folder != top);
            let _ = around.try_for_each(fs::remove_dir);
        }
    }
    used
}
