//! Keeps writers of one local folder out of each other's way.
//!
//! The lock is an advisory one on a file in the hidden folder, so the system frees it when a process
//! dies. A writer that finds it taken fails at once and does not wait.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;

use crate::base::platform::FileStatus;
use crate::base::{Error, ErrorKind, Result};

const MAX_ATTEMPTS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum WriterRole {
    /// The only writer in the folder, which may publish and tidy up.
    Sole,
    /// One of any number that only stage files.
    Shared,
}

#[derive(Debug)]
pub(super) struct FolderLock {
    file: File,
    /// Some cluster file systems have no locks. The journal still admits one publisher.
    pub(super) is_held: bool,
}

impl FolderLock {
    /// Makes the file and its folders, and locks it.
    pub(super) fn take(path: &Path, role: WriterRole) -> Result<Self> {
        // The last holder removes the file and its folder, and may do so between any two steps.
        for _ in 0..MAX_ATTEMPTS {
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            let opened =
                File::options().read(true).write(true).create(true).truncate(false).open(path);
            let file = match opened {
                Ok(file) => file,
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                Err(error) => return Err(error.into()),
            };
            let locked = match role {
                WriterRole::Sole => file.try_lock(),
                WriterRole::Shared => file.try_lock_shared(),
            };
            if let Err(TryLockError::WouldBlock) = locked {
                return Err(busy());
            }
            // A lock on a file that has been removed meanwhile keeps nobody out.
            let (_, inode) = FileStatus::of_file(&file)?.id;
            if let Ok(named) = FileStatus::of_path(path)
                && named.id.1 == inode
            {
                return Ok(Self { file, is_held: locked.is_ok() });
            }
        }
        Err(busy())
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        // Closing is not enough once a forked child has a copy of the descriptor.
        let _ = self.file.unlock();
    }
}

pub(super) fn busy() -> Error {
    Error::new(ErrorKind::AlreadyExists, "another build is writing here; wait until it ends")
}
