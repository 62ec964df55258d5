//! The files that wait in the hidden folder.
//!
//! Each appears whole or not at all, and outlasts the process, so a build that runs again finds the
//! work that it has done. The names here count from the hidden folder.

use std::path::PathBuf;

use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_128;

use super::{LOCK, Move, STAGE_FOLDER, Stage, staged_path};
use crate::base::{ErrorKind, Result};
use crate::blob::{Blob, Listing};
use crate::storage::{Folder, OutputFile};

impl Stage {
    /// A local folder for temporary files, on the output's own disk if it has one.
    pub(crate) fn scratch(&self) -> PathBuf {
        match self.destination.local_path() {
            Some(root) => root.join(STAGE_FOLDER),
            None => std::env::temp_dir(),
        }
    }

    /// Starts a staged file. Once committed it outlasts this stage, until it is discarded.
    pub(crate) fn create(&self, name: &str) -> Result<OutputFile> {
        self.destination.create(&staged_path(name))
    }

    /// Stages a small file.
    pub(crate) fn write(&self, name: &str, content: &[u8]) -> Result<()> {
        self.destination.write(&staged_path(name), content)
    }

    /// Stages a small file under a name that its content gives.
    pub(crate) fn put(&self, target: &str, content: &[u8]) -> Result<Move> {
        let staged = format!("{:032x}", xxh3_128(content));
        self.write(&staged, content)?;
        Ok(Move { staged, target: target.to_owned(), size: content.len() as u64 })
    }

    /// A small staged file.
    pub(crate) fn read(&self, name: &str) -> Result<Option<Bytes>> {
        self.read_published(&staged_path(name))
    }

    pub(crate) fn open(&self, name: &str) -> Result<Blob> {
        self.folder().open(&staged_path(name))
    }

    /// An absolute location that opens a staged file.
    pub(in crate::write) fn staged_location(&self, name: &str) -> Result<String> {
        self.folder().location_of(&staged_path(name))
    }

    pub(in crate::write) fn remove_staged(&self, name: &str) -> Result<()> {
        self.destination.remove(&staged_path(name))
    }

    pub(crate) fn staged_size(&self, name: &str) -> Result<Option<u64>> {
        Ok(self.folder().try_open(&staged_path(name))?.map(|file| file.len()))
    }

    pub(crate) fn staged_files(&self) -> Result<Listing> {
        files_in(&self.folder().subfolder(STAGE_FOLDER))
    }

    /// Removes the staged files that `unwanted` picks.
    pub(crate) fn discard(&self, unwanted: impl Fn(&str) -> bool) -> Result<()> {
        for name in self.staged_files()?.names() {
            if name != LOCK && unwanted(name) {
                self.destination.remove(&staged_path(name))?;
            }
        }
        Ok(())
    }
}

/// A folder that is not there has no files.
pub(super) fn files_in(folder: &Folder) -> Result<Listing> {
    match folder.listing() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Listing::default()),
        listed => listed,
    }
}
