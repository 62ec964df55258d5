//! Keeps writers of one local folder out of each other's way. The system frees it when a process dies.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::base::{Error, ErrorKind, Result};

#[derive(Debug)]
pub(super) struct Lock {
    file: File,
    /// Some cluster file systems have no locks. The journal still admits one publisher.
    pub(super) is_held: bool,
}

impl Lock {
    /// Makes the file and its folders. Any number of `shared` locks can be held together.
    pub(super) fn take(path: &Path, shared: bool) -> Result<Self> {
        // The last holder removes the file and its folder, and may do so between any two steps.
        for _ in 0..100 {
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            let mut options = File::options();
            let file = match options.read(true).write(true).create(true).truncate(false).open(path)
            {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                opened => opened?,
            };
            let is_held = match if shared { file.try_lock_shared() } else { file.try_lock() } {
                Err(TryLockError::WouldBlock) => break,
                taken => taken.is_ok(),
            };
            let held = file.metadata()?.ino();
            if path.metadata().is_ok_and(|named| named.ino() == held) {
                return Ok(Self { file, is_held });
            }
        }
        Err(busy())
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough once a forked child has a copy of the descriptor.
        let _ = self.file.unlock();
    }
}

pub(super) fn busy() -> Error {
    Error::new(ErrorKind::AlreadyExists, "another build is writing here; wait until it ends")
}
