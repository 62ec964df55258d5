//! The folder that an export writes, and how a killed export is taken up again.
//!
//! An export locks the folder, and writes into a hidden one inside it. When all is there, it lists
//! every file in a journal, moves them into place, and removes the journal. The system frees the
//! lock when a process dies, so whoever holds it knows that what is hidden was left behind. Files
//! in plain sight are removed only by the same job, and only if they are as its journal lists them.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::base::{Error, ErrorKind, Result, platform};
use crate::metadata::EXPORTED_TABLE;

const SCRATCH: &str = ".reelset-export";
const JOURNAL: &str = ".reelset-export.json";

#[derive(Default, Serialize, Deserialize)]
struct Journal {
    job: u64,
    /// The [`stamp`] of each file and folder, by its path in the output.
    entries: BTreeMap<PathBuf, String>,
}

pub(super) struct OutputFolder<'a> {
    path: &'a Path,
    job: u64,
    _lock: File,
}

impl<'a> OutputFolder<'a> {
    /// Locks the folder, which must hold nothing but what a killed export left, and empties it.
    pub(super) fn claim(path: &'a Path, job: u64) -> Result<Self> {
        platform::check_can_write()?;
        fs::create_dir_all(path)?;
        let lock = File::open(path)?;
        let is_locked = match lock.try_lock() {
            Ok(()) => true,
            Err(TryLockError::WouldBlock) => {
                let why = "another export is writing here; wait until it ends";
                return Err(Error::new(ErrorKind::AlreadyExists, why));
            }
            // Some cluster file systems have no locks. There, what is hidden may be in use.
            Err(TryLockError::Error(_)) => false,
        };
        let folder = Self { path, job, _lock: lock };
        let journal = folder.own_journal()?;
        let is_leftover = |name: &Path| {
            is_locked
                && (name == Path::new(SCRATCH) || (name == Path::new(JOURNAL) && journal.is_some()))
        };
        let walk = WalkDir::new(path).min_depth(1).into_iter();
        for entry in walk.filter_entry(|entry| !is_leftover(relative(entry.path(), path))) {
            let entry = entry.map_err(io::Error::from)?;
            let name = relative(entry.path(), path);
            let listed = journal.as_ref().and_then(|journal| journal.entries.get(name));
            if listed != Some(&stamp(&entry.path().symlink_metadata()?)) {
                return Err(not_empty(name));
            }
        }
        folder.discard()?;
        fs::create_dir(folder.scratch())?;
        Ok(folder)
    }

    /// Where the files are written.
    pub(super) fn scratch(&self) -> PathBuf {
        self.path.join(SCRATCH)
    }

    /// Moves all that was written into place. The table goes last, so that it names no missing file.
    pub(super) fn publish(&self) -> Result<()> {
        let scratch = self.scratch();
        let mut journal = Journal { job: self.job, ..Journal::default() };
        let mut names = Vec::new();
        for entry in WalkDir::new(&scratch).min_depth(1) {
            let entry = entry.map_err(io::Error::from)?;
            let name = relative(entry.path(), &scratch).to_owned();
            if entry.depth() == 1 {
                // Somebody may have put a file there meanwhile, which a move would replace.
                if self.path.join(&name).symlink_metadata().is_ok() {
                    return Err(not_empty(&name));
                }
                names.push(name.clone());
            }
            journal.entries.insert(name, stamp(&entry.path().symlink_metadata()?));
        }
        fs::write(scratch.join(JOURNAL), serde_json::to_vec(&journal).map_err(Error::invalid)?)?;
        fs::rename(scratch.join(JOURNAL), self.path.join(JOURNAL))?;

        names.sort_by_key(|name| name == Path::new(EXPORTED_TABLE));
        for name in &names {
            fs::rename(scratch.join(name), self.path.join(name))?;
        }
        fs::remove_dir(scratch)?;
        Ok(fs::remove_file(self.path.join(JOURNAL))?)
    }

    /// Removes all that this job has written. The journal outlasts the files that it lists.
    pub(super) fn discard(&self) -> Result<()> {
        if let Some(journal) = self.own_journal()? {
            for entry in WalkDir::new(self.path).min_depth(1).contents_first(true) {
                let entry = entry.map_err(io::Error::from)?;
                let listed = journal.entries.get(relative(entry.path(), self.path));
                if listed != Some(&stamp(&entry.path().symlink_metadata()?)) {
                    continue;
                }
                if entry.file_type().is_dir() {
                    fs::remove_dir(entry.path())?;
                } else {
                    fs::remove_file(entry.path())?;
                }
            }
            fs::remove_file(self.path.join(JOURNAL))?;
        }
        if self.scratch().exists() {
            fs::remove_dir_all(self.scratch())?;
        }
        Ok(())
    }

    /// The journal in the folder, if this job wrote it.
    fn own_journal(&self) -> Result<Option<Journal>> {
        let path = self.path.join(JOURNAL);
        if !path.exists() {
            return Ok(None);
        }
        match serde_json::from_slice::<Journal>(&fs::read(path)?) {
            Ok(journal) if journal.job == self.job => Ok(Some(journal)),
            _ => Ok(None),
        }
    }
}

/// What a move leaves as it is, and a change or a replacement does not.
fn stamp(file: &Metadata) -> String {
    if file.is_dir() {
        return "folder".to_owned();
    }
    format!("{} bytes at {}", file.len(), platform::modified_text(file))
}

fn relative<'a>(path: &'a Path, folder: &Path) -> &'a Path {
    path.strip_prefix(folder).unwrap_or(path)
}

fn not_empty(name: &Path) -> Error {
    let why = format!("it is not empty, but holds {}; choose a new folder", name.display());
    Error::new(ErrorKind::AlreadyExists, why)
}
