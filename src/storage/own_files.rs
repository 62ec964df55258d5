//! The files that a dataset keeps beside its shards, as they were when it was opened.
//!
//! A rebuild may put another file under the same name, and the rows that are open must not be read
//! with it. On a disk, each file's size and time are noted at the start, and compared whenever a link
//! leads there. In an object store, the folder's listing holds each file's version, which every read
//! then asks for. A Hub repo is pinned to a commit, and needs neither.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::folder::Folder;
use crate::base::{Cancel, Error, Result};
use crate::blob::Location;

#[derive(Default)]
pub(super) struct OwnFiles {
    /// `None` for a file that was missing.
    versions: HashMap<PathBuf, Option<FileVersion>>,
}

/// It has no inode, because some network file systems renumber files that have not changed.
#[derive(PartialEq, Eq)]
struct FileVersion {
    size: u64,
    modified: SystemTime,
}

impl OwnFiles {
    /// Notes how the files of these names in `root` are now.
    pub(super) fn note(root: &Folder, names: &[String], cancel: &Cancel) -> Result<Self> {
        let mut versions = HashMap::new();
        match &*root.location {
            Location::Store { .. } if !names.is_empty() => root.fetch_listing()?,
            Location::Local(_) => {
                for name in names {
                    cancel.check()?;
                    // A file that cannot be reached is for the read of its row to report.
                    if let Ok(Location::Local(path)) = root.locate(name)
                        && let Ok(version) = version_of(&path)
                    {
                        versions.insert(path, version);
                    }
                }
            }
            _ => {}
        }
        Ok(Self { versions })
    }

    /// Fails if `path` is one of the files, and is no longer as it was.
    pub(super) fn check_unchanged(&self, path: &Path) -> Result<()> {
        let Some(noted) = self.versions.get(path) else { return Ok(()) };
        let now = version_of(path).map_err(|error| Error::from(error).in_file(path.display()))?;
        if now != *noted {
            let why = "the file has changed since the dataset was opened; open it again";
            return Err(Error::corrupt(why).in_file(path.display()));
        }
        Ok(())
    }
}

fn version_of(path: &Path) -> io::Result<Option<FileVersion>> {
    match path.metadata() {
        Ok(file) => Ok(Some(FileVersion { size: file.len(), modified: file.modified()? })),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}
