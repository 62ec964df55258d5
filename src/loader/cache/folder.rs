//! The cache's folder, which any number of processes share within one bound.
//!
//! Every change is made under the lock of the usage file, and bytes are counted before they are
//! written. An entry grows in `incoming` and gets its name by a rename, so readers take no lock. Its
//! writer holds a lock on it, which keeps others from making the same. The system frees that lock
//! when the writer dies, and the next loader then removes the file.
//!
//! A full cache evicts only what has long been idle. An epoch reads each video once, so evicting
//! the least recently used would remove each copy just before its next use.

use std::fmt;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use crate::base::platform::free_bytes;
use crate::base::{Error, Result, check_thread, format_size};
use crate::blob::{UsageFile, cached_files, size_on_disk};

/// Everything lies in this subfolder of the one that the user names.
const SUBFOLDER: &str = "reelset-copies-v1";
const INCOMING: &str = "incoming";
const EXTENSION: &str = "copy";
/// An empty file, as old as the latest sweep that could not make room.
const SWEPT: &str = "swept";
/// A copy that has not been used for this long gives way to a new one.
const IDLE: Duration = Duration::from_secs(24 * 3600);
/// A use renews a modification time only if it is this old, which spares most reads a write.
const RENEWAL: Duration = Duration::from_secs(600);
/// How often a full cache looks at all its files again.
pub(super) const SWEEP_INTERVAL: Duration = Duration::from_secs(600);
/// How long a writer waits while another process sweeps, or is stopped.
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);
const LOCK_POLL: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub(super) struct CacheFolder {
    root: PathBuf,
    /// The most bytes, if the user has said.
    capacity: Option<u64>,
}

impl fmt::Display for CacheFolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.root.parent().unwrap_or(&self.root).display().fmt(f)
    }
}

impl CacheFolder {
    /// Makes the folder if need be. One that exists and cannot be written still serves its copies.
    pub(super) fn open(path: &Path, capacity: Option<u64>) -> Result<Self> {
        let unusable = |error: io::Error| {
            Error::from(error).during("the cache's folder cannot be made").in_file(path.display())
        };
        let root = std::path::absolute(path).map_err(unusable)?.join(SUBFOLDER);
        let folder = Self { root, capacity };
        match folder.tidy() {
            Err(error) if !folder.root.is_dir() => Err(unusable(error)),
            _ => check_thread().map(|()| folder),
        }
    }

    /// Removes what killed writers have left, and whatever is past a capacity that was lowered.
    fn tidy(&self) -> io::Result<()> {
        let usage = self.lock()?;
        // The folder is missing until the first entry is begun.
        for item in fs::read_dir(self.root.join(INCOMING)).into_iter().flatten() {
            let path = item?.path();
            if is_entry(&path)
                && let Ok(file) = File::options().write(true).open(&path)
                && file.try_lock().is_ok()
            {
                remove_counted(&usage, &path)?;
            }
        }
        if let Some(capacity) = self.capacity
            && self.used(&usage)? > capacity
        {
            self.sweep(&usage, capacity, Duration::ZERO)?;
        }
        Ok(())
    }

    fn lock(&self) -> io::Result<UsageFile> {
        let began = Instant::now();
        loop {
            match UsageFile::lock(&self.root, LOCK_POLL) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => check_thread()?,
                locked => return locked,
            }
            if began.elapsed() > LOCK_TIMEOUT {
                return Err(io::Error::other("another process keeps it locked"));
            }
        }
    }

    fn entry_path(&self, key: u128) -> PathBuf {
        self.root.join(format!("{:02x}", key >> 120)).join(entry_name(key))
    }

    /// Opens an entry, which counts as a use of it.
    pub(super) fn open_entry(&self, key: u128) -> Option<File> {
        let file = File::open(self.entry_path(key)).ok()?;
        if age(file.metadata().and_then(|file| file.modified()).ok()?) > RENEWAL {
            let _ = file.set_modified(SystemTime::now());
        }
        Some(file)
    }

    /// If that fails, the attempt to store the entry again says why.
    pub(super) fn remove_entry(&self, key: u128) {
        let _ = self.lock().and_then(|usage| remove_counted(&usage, &self.entry_path(key)));
    }

    /// Begins an entry. It gives `None` if another writer has begun or finished it.
    pub(super) fn begin_entry(&self, key: u128) -> io::Result<Option<NewFile<'_>>> {
        let usage = self.lock()?;
        let target = self.entry_path(key);
        if target.exists() {
            return Ok(None);
        }
        fs::create_dir_all(self.root.join(INCOMING))?;
        let path = self.root.join(INCOMING).join(entry_name(key));
        let file = File::options().write(true).create(true).truncate(false).open(&path)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked?,
        }
        // A killed writer may have left some of it.
        let left = file.metadata()?.len();
        file.set_len(0)?;
        uncount(&usage, left)?;
        Ok(Some(NewFile { folder: self, file, path, target, len: 0, is_committed: false }))
    }

    fn used(&self, usage: &UsageFile) -> io::Result<u64> {
        match usage.read() {
            Some(used) => Ok(used),
            None => self.sweep(usage, u64::MAX, IDLE),
        }
    }

    /// Counts `bytes` more, if there is room for them or idle copies can make it.
    fn reserve(&self, usage: &UsageFile, bytes: u64) -> io::Result<()> {
        let mut used = self.used(usage)?;
        let capacity = match self.capacity {
            Some(capacity) => capacity,
            // Half of the room that the disk would have without the cache.
            None => free_bytes(&self.root)?.midpoint(used),
        };
        let swept = self.root.join(SWEPT);
        let last_sweep = swept.metadata().and_then(|file| file.modified());
        if used + bytes > capacity && !last_sweep.is_ok_and(|time| age(time) < SWEEP_INTERVAL) {
            // Evicting a fifth makes the next look at every file a long way off.
            let max_used = capacity.saturating_sub(bytes).min(capacity / 5 * 4);
            used = self.sweep(usage, max_used, IDLE)?;
            if used > max_used || bytes > capacity {
                File::create(swept)?.set_modified(SystemTime::now())?;
            }
        }
        if used + bytes > capacity {
            let capacity = format_size(capacity);
            let why = format!("it is full at {capacity}, which cache_size sets");
            return Err(io::Error::new(io::ErrorKind::StorageFull, why));
        }
        usage.write(used + bytes)
    }

    /// Counts the files anew, and removes the least recently used of those that have been `idle`
    /// until at most `max_used` bytes are left. Returns how many are.
    fn sweep(&self, usage: &UsageFile, max_used: u64, idle: Duration) -> io::Result<u64> {
        let incoming = self.root.join(INCOMING);
        let mut files =
            Vec::from_iter(cached_files(&self.root).filter(|file| is_entry(&file.path)));
        files.sort_unstable();
        let mut used: u64 = files.iter().map(|file| file.size).sum();
        for file in files {
            if used <= max_used || age(file.last_used) < idle {
                break;
            }
            if !file.path.starts_with(&incoming) && fs::remove_file(&file.path).is_ok() {
                used -= file.size;
            }
        }
        usage.write(used)?;
        Ok(used)
    }
}

/// An entry on its way into the folder. It is removed again unless it is committed.
pub(super) struct NewFile<'a> {
    folder: &'a CacheFolder,
    file: File,
    path: PathBuf,
    target: PathBuf,
    len: u64,
    is_committed: bool,
}

impl NewFile<'_> {
    pub(super) fn len(&self) -> u64 {
        self.len
    }

    /// It fails with `StorageFull` if there is no room.
    pub(super) fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let usage = self.folder.lock()?;
        let len = self.len + bytes.len() as u64;
        // After a crash the count is too high, which the next sweep mends.
        self.folder.reserve(&usage, size_on_disk(len) - size_on_disk(self.len))?;
        self.len = len;
        self.file.write_all(bytes)
    }

    pub(super) fn commit(mut self) -> io::Result<()> {
        let _usage = self.folder.lock()?;
        fs::create_dir_all(self.target.parent().unwrap_or(&self.target))?;
        fs::rename(&self.path, &self.target)?;
        self.is_committed = true;
        Ok(())
    }
}

impl Drop for NewFile<'_> {
    fn drop(&mut self) {
        // Without the folder's lock, the file stays for the next loader to remove.
        if !self.is_committed
            && let Ok(usage) = self.folder.lock()
            && fs::remove_file(&self.path).is_ok()
        {
            let _ = uncount(&usage, self.len);
        }
        // Closing would not free the lock if a child was forked meanwhile.
        let _ = self.file.unlock();
    }
}

fn entry_name(key: u128) -> String {
    format!("{key:032x}.{EXTENSION}")
}

/// Whether a file is named as ours are. No other is counted or removed.
fn is_entry(path: &Path) -> bool {
    let key = path.file_stem().and_then(|stem| u128::from_str_radix(stem.to_str()?, 16).ok());
    key.is_some_and(|key| path.ends_with(entry_name(key)))
}

fn remove_counted(usage: &UsageFile, path: &Path) -> io::Result<()> {
    let len = path.metadata()?.len();
    fs::remove_file(path)?;
    uncount(usage, len)
}

/// Takes a file of this length off the count, if there is one yet.
fn uncount(usage: &UsageFile, len: u64) -> io::Result<()> {
    match usage.read() {
        Some(used) => usage.write(used.saturating_sub(size_on_disk(len))),
        None => Ok(()),
    }
}

/// A time in the future, by another machine's clock, is no age at all.
fn age(time: SystemTime) -> Duration {
    time.elapsed().unwrap_or_default()
}
