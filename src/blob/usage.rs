//! Counting what a cache on disk holds, for all the processes that share its folder.
//!
//! The count is in a file in the folder, and whoever changes the cache holds that file's lock. The
//! entries lie in subfolders, and their modification times say when they were last used.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use walkdir::WalkDir;

use crate::base::platform;

const DISK_BLOCK: u64 = 4096;
/// Backup tools leave out a folder that has this tag.
const CACHEDIR_TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n";

/// The file that counts the bytes stored. Whoever holds its lock may write to the cache.
pub(crate) struct UsageFile(File);

impl UsageFile {
    /// Creates the cache's folder if need be, and waits for the lock for `timeout` at most.
    pub(crate) fn lock(root: &Path, timeout: Duration) -> io::Result<Self> {
        platform::check_can_write().map_err(io::Error::other)?;
        if !root.is_dir() {
            fs::create_dir_all(root.parent().unwrap_or(root))?;
            // It may come to hold private data.
            platform::create_private_folder(root)?;
            fs::write(root.join("CACHEDIR.TAG"), CACHEDIR_TAG)?;
        }
        let file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(root.join("usage"))?;
        let began = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self(file)),
                Err(fs::TryLockError::WouldBlock) if began.elapsed() < timeout => {
                    std::thread::sleep(Duration::from_millis(1));
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// `None` if nothing has been counted yet.
    pub(crate) fn read(&self) -> Option<u64> {
        let mut count = [0; 8];
        platform::read_exact_at(&self.0, &mut count, 0).ok()?;
        Some(u64::from_le_bytes(count))
    }

    pub(crate) fn write(&self, used: u64) -> io::Result<()> {
        platform::write_all_at(&self.0, &used.to_le_bytes(), 0)
    }
}

impl Drop for UsageFile {
    /// Closing would not free the lock if a child was forked meanwhile.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// The bytes that a file of this length takes.
pub(crate) fn size_on_disk(len: u64) -> u64 {
    len.next_multiple_of(DISK_BLOCK)
}

/// An entry on disk. The least recently used sorts first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CachedFile {
    pub(crate) last_used: SystemTime,
    pub(crate) size: u64,
    pub(crate) path: PathBuf,
}

/// Every entry. The files that lie in `root` itself are the cache's own.
pub(crate) fn cached_files(root: &Path) -> impl Iterator<Item = CachedFile> + use<> {
    WalkDir::new(root).min_depth(2).into_iter().filter_map(|item| {
        let item = item.ok()?;
        if !item.file_type().is_file() {
            return None;
        }
        let metadata = item.metadata().ok()?;
        let last_used = metadata.modified().ok()?;
        Some(CachedFile { last_used, size: size_on_disk(metadata.len()), path: item.into_path() })
    })
}
