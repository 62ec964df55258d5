//! The cache on disk: ranges of files by content, and metadata that the Hub answered with.
//!
//! Each entry is one file that ends in a checksum and gets its name by a rename, so readers take no
//! lock and a crash leaves nothing that could be believed. Writers take turns on the `usage` file,
//! which counts the bytes stored; one that finds it locked leaves its entry in the `backlog`. A read
//! renews a file's modification time, and the oldest files are evicted first. A cache that cannot
//! be written is no error: reads go to the network.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::backlog::write_soon;
use super::settings::parse_variable;
use crate::base::{Result, parse_size};
use crate::blob::{UsageFile, cache_home, cached_files, path_variable, size_on_disk};

const DEFAULT_CAPACITY: u64 = 10_000_000_000;
/// Everything lies in this subfolder, so that clearing cannot touch a file of the user's.
const SUBFOLDER: &str = "ranges-v1";
/// The one file that is being written.
const INCOMING: &str = "incoming";
const CHECKSUM_LEN: usize = size_of::<u64>();
/// How long clearing waits while another process evicts, or is stopped.
#[cfg(feature = "cli")]
const CLEAR_TIMEOUT: Duration = Duration::from_secs(60);

/// Where the disk cache lies and how large it may grow. Cloning is cheap.
#[derive(Clone, Debug)]
pub(crate) struct DiskCache {
    /// `None` if the user has no home.
    root: Option<Arc<Path>>,
    capacity: u64,
}

impl DiskCache {
    pub(crate) fn from_environment() -> Result<Self> {
        let folder =
            path_variable("REELSET_CACHE_DIR").or_else(|| Some(cache_home()?.join("reelset")));
        let capacity = parse_variable("REELSET_CACHE_SIZE", "a size, such as 50GB", |text| {
            parse_size(text).ok()
        })?;
        let Some(folder) = folder else { return Ok(Self::off()) };
        let root = std::path::absolute(folder.join(SUBFOLDER))?;
        Ok(Self { root: Some(root.into()), capacity: capacity.unwrap_or(DEFAULT_CAPACITY) })
    }

    /// A cache that stores nothing.
    pub(super) fn off() -> Self {
        Self { root: None, capacity: 0 }
    }

    /// The most bytes that it may hold.
    pub(crate) fn capacity(&self) -> u64 {
        self.capacity
    }

    /// The ranges of a file that are on disk, in no order.
    pub(super) fn stored_ranges(&self, key: u128) -> Vec<Range<u64>> {
        let Some(folder) = self.path(key) else { return Vec::new() };
        let Ok(listing) = fs::read_dir(folder) else { return Vec::new() };
        listing.filter_map(|item| parse_range(item.ok()?.file_name().to_str()?)).collect()
    }

    pub(super) fn load_range(&self, key: u128, range: &Range<u64>) -> Option<Bytes> {
        let bytes = load(&self.range_path(key, range)?, checksum_seed(key, range.start))?;
        if bytes.len() as u64 == range.end - range.start { Some(bytes) } else { None }
    }

    pub(super) fn store_range(&self, key: u128, range: &Range<u64>, bytes: Bytes) {
        if let Some(path) = self.range_path(key, range) {
            self.store(path, checksum_seed(key, range.start), bytes);
        }
    }

    pub(super) fn load_metadata<T: DeserializeOwned>(&self, key: u128) -> Option<T> {
        serde_json::from_slice(&load(&self.path(key)?, checksum_seed(key, 0))?).ok()
    }

    /// Stores `value` as JSON, unless the same is there already.
    pub(super) fn store_metadata(&self, key: u128, value: &impl Serialize) {
        let Some(path) = self.path(key) else { return };
        let Ok(json) = serde_json::to_vec(value) else { return };
        let seed = checksum_seed(key, 0);
        if load(&path, seed).as_deref() != Some(json.as_slice()) {
            self.store(path, seed, json.into());
        }
    }

    /// The file of a key's metadata, or the folder of its ranges. `None` if the cache is off.
    fn path(&self, key: u128) -> Option<PathBuf> {
        if self.capacity == 0 {
            return None;
        }
        Some(self.root.as_ref()?.join(format!("{:02x}/{key:032x}", key >> 120)))
    }

    fn range_path(&self, key: u128, range: &Range<u64>) -> Option<PathBuf> {
        Some(self.path(key)?.join(format!("{}-{}", range.start, range.end)))
    }

    fn store(&self, path: PathBuf, seed: u64, bytes: Bytes) {
        let Some(root) = self.root.clone() else { return };
        let checksum = xxh3_64_with_seed(&bytes, seed);
        let entry = NewEntry { root, capacity: self.capacity, path, bytes, checksum };
        if entry.size() <= self.capacity {
            write_soon(entry);
        }
    }
}

/// An entry that is yet to be written. It is no larger than its cache.
pub(super) struct NewEntry {
    pub(super) root: Arc<Path>,
    capacity: u64,
    path: PathBuf,
    bytes: Bytes,
    checksum: u64,
}

impl NewEntry {
    pub(super) fn size(&self) -> u64 {
        size_on_disk((self.bytes.len() + CHECKSUM_LEN) as u64)
    }

    /// Makes room for the entry, and writes it. It fails with `WouldBlock` if the cache is locked.
    pub(super) fn write(&self) -> io::Result<()> {
        let root = &self.root;
        let size = self.size();
        let usage = UsageFile::lock(root, Duration::ZERO)?;
        let max_used = self.capacity - size;
        let used = match usage.read() {
            Some(used) if used <= max_used => used,
            // Evicting a fifth makes the next look at every file a long way off.
            Some(_) => evict(root, max_used.min(self.capacity / 5 * 4)),
            None => evict(root, max_used),
        };
        // Counted first: after a crash the count is too high, which the next eviction mends.
        usage.write(used + size)?;
        let incoming = root.join(INCOMING);
        if write_entry(&incoming, &self.path, &self.bytes, self.checksum).is_err() {
            fs::remove_file(&incoming)?;
        }
        Ok(())
    }
}

#[cfg(feature = "cli")]
impl DiskCache {
    /// The folder that `REELSET_CACHE_DIR` names, or its default.
    pub(crate) fn folder(&self) -> Option<&Path> {
        self.root.as_ref()?.parent()
    }

    /// The bytes that it holds.
    pub(crate) fn size(&self) -> u64 {
        let Some(root) = &self.root else { return 0 };
        cached_files(root).map(|file| file.size).sum()
    }

    /// Removes everything. Processes that are reading fetch it again.
    pub(crate) fn clear(&self) -> Result<()> {
        match &self.root {
            Some(root) if root.exists() => Self::evict_all(root)
                .map_err(|error| crate::base::Error::from(error).in_file(root.display())),
            _ => Ok(()),
        }
    }

    fn evict_all(root: &Path) -> io::Result<()> {
        let usage = UsageFile::lock(root, CLEAR_TIMEOUT)?;
        let left = evict(root, 0);
        usage.write(left)?;
        if left > 0 {
            return Err(io::Error::other("some files cannot be removed"));
        }
        Ok(())
    }
}

/// The range that a file name such as `0-4096` stands for.
fn parse_range(name: &str) -> Option<Range<u64>> {
    let (start, end) = name.split_once('-')?;
    let range: Range<u64> = start.parse().ok()?..end.parse().ok()?;
    if range.is_empty() { None } else { Some(range) }
}

/// Ties a checksum to a key and an offset, so that a file under the wrong name is not believed.
fn checksum_seed(key: u128, offset: u64) -> u64 {
    xxh3_64(&key.to_le_bytes()) ^ offset
}

fn write_entry(incoming: &Path, path: &Path, bytes: &[u8], checksum: u64) -> io::Result<()> {
    let mut file = File::create(incoming)?;
    file.write_all(bytes)?;
    file.write_all(&checksum.to_le_bytes())?;
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    fs::rename(incoming, path)
}

/// An entry's content. An entry that fails its checksum is removed.
fn load(path: &Path, seed: u64) -> Option<Bytes> {
    let mut file = File::open(path).ok()?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).ok()?;
    let is_intact = match bytes.split_last_chunk::<CHECKSUM_LEN>() {
        Some((content, sum)) => xxh3_64_with_seed(content, seed) == u64::from_le_bytes(*sum),
        None => false,
    };
    if !is_intact {
        tracing::debug!("the cache's file {} is damaged, so it is removed", path.display());
        let _ = fs::remove_file(path);
        return None;
    }
    let _ = file.set_modified(SystemTime::now());
    bytes.truncate(bytes.len() - CHECKSUM_LEN);
    Some(bytes.into())
}

/// Removes the least recently used files until at most `max_used` bytes are left, and returns how
/// many are. Empty files, which a crash may leave, always go.
fn evict(root: &Path, max_used: u64) -> u64 {
    let _ = fs::remove_file(root.join(INCOMING));
    let mut files: Vec<_> = cached_files(root).collect();
    files.sort_unstable();
    let mut used: u64 = files.iter().map(|file| file.size).sum();
    for file in files {
        if (used > max_used || file.size == 0) && fs::remove_file(&file.path).is_ok() {
            used -= file.size;
            for folder in file.path.ancestors().skip(1) {
                if folder == root || fs::remove_dir(folder).is_err() {
                    break;
                }
            }
        }
    }
    used
}
