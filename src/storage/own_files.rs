//! The files that a dataset keeps beside its shards, as they were when it was opened.
//!
//! A rebuild may put another file under the same name, and the rows that are open must not be read
//! with it. On a disk, each file's size and time are noted at the start, and compared whenever a link
//! leads there. If only the time differs, the checksum that the manifest had at the start decides.
//! In an object store, the folder's listing holds each file's version, which every read
//! then asks for. A Hub repo is pinned to a commit, and needs neither.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::file_check::FileCheck;
use super::folder::Folder;
use crate::base::{Cancel, Error, ForkMutex, Result};
use crate::blob::{Blob, Location};

#[derive(Default)]
pub(super) struct OwnFiles {
    files: HashMap<PathBuf, NotedFile>,
}

struct NotedFile {
    /// `None` for a file that was missing.
    version: Option<FileVersion>,
    check: Option<FileCheck>,
    /// A later version that was hashed, and found to have the same bytes.
    same_version: ForkMutex<Option<FileVersion>>,
}

/// It has no inode, because some network file systems renumber files that have not changed.
#[derive(Clone, Copy, PartialEq, Eq)]
struct FileVersion {
    size: u64,
    modified: SystemTime,
}

impl OwnFiles {
    /// Notes how the files of these names in `root` are now.
    pub(super) fn note(
        root: &Folder,
        names: &[String],
        checks: &BTreeMap<String, FileCheck>,
        cancel: &Cancel,
    ) -> Result<Self> {
        let mut files = HashMap::new();
        match &*root.location {
            Location::Store { .. } if !names.is_empty() => root.fetch_listing()?,
            Location::Local(_) => {
                for name in names {
                    cancel.check()?;
                    // A file that cannot be reached is for the read of its row to report.
                    if let Ok(Location::Local(path)) = root.locate(name)
                        && let Ok(version) = version_of(&path)
                    {
                        let check = checks.get(name).cloned();
                        let same_version = ForkMutex::new(None);
                        files.insert(path, NotedFile { version, check, same_version });
                    }
                }
            }
            _ => {}
        }
        Ok(Self { files })
    }

    /// Fails if `path` is one of the files, and is no longer as it was.
    pub(super) fn check_unchanged(&self, path: &Path, cancel: &Cancel) -> Result<()> {
        let Some(noted) = self.files.get(path) else { return Ok(()) };
        let now = version_of(path).map_err(|error| Error::from(error).in_file(path.display()))?;
        if now != noted.version && !noted.has_same_bytes(path, now, cancel)? {
            let why = "the file has changed since the dataset was opened; open it again";
            return Err(Error::corrupt(why).in_file(path.display()));
        }
        Ok(())
    }
}

impl NotedFile {
    fn has_same_bytes(
        &self,
        path: &Path,
        now: Option<FileVersion>,
        cancel: &Cancel,
    ) -> Result<bool> {
        let (Some(check), Some(version)) = (&self.check, now) else { return Ok(false) };
        if version.size != check.size {
            return Ok(false);
        }
        let mut same_version = self.same_version.lock_or_cancel(cancel)?;
        if *same_version != now
            && FileCheck::of_copy(&Blob::from_file(path)?, &mut io::sink(), cancel)? == *check
        {
            *same_version = now;
        }
        Ok(*same_version == now)
    }
}

fn version_of(path: &Path) -> io::Result<Option<FileVersion>> {
    match path.metadata() {
        Ok(file) => Ok(Some(FileVersion { size: file.len(), modified: file.modified()? })),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}
