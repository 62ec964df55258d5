//! A tree of files that can be listed and opened by relative name.

use std::path::{Path, PathBuf};

use super::window::Blob;
use crate::error::{Error, ErrorKind, Result};

/// What a location turned out to be.
#[derive(Clone, Debug)]
pub(crate) enum Found {
    /// `folder` holds the file under `name`, and is where its relative links resolve.
    File {
        blob: Blob,
        folder: Folder,
        name: String,
    },
    Folder(Folder),
}

/// One file of a [`Folder`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    /// Relative to the folder, with `/` between its parts.
    pub(crate) name: String,
    pub(crate) size: u64,
    /// Changes when the content does: a modification time, an ETag or a hash.
    pub(crate) version: String,
}

/// A folder on disk. Cloning is cheap.
#[derive(Clone, Debug)]
pub(crate) struct Folder(PathBuf);

impl Folder {
    pub(crate) fn local(path: &Path) -> Result<Self> {
        Ok(Self(std::path::absolute(path)?))
    }

    /// An absolute location that opens this same folder again, at the same revision.
    pub(crate) fn location(&self) -> String {
        self.0.to_string_lossy().into_owned()
    }

    pub(crate) fn local_path(&self) -> Option<&Path> {
        Some(&self.0)
    }

    pub(crate) fn subfolder(&self, name: &str) -> Self {
        Self(self.0.join(name))
    }

    /// Every file at any depth, sorted by name.
    pub(crate) fn list(&self) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for item in walkdir::WalkDir::new(&self.0).follow_links(true) {
            let item = item.map_err(|error| Error::new(ErrorKind::Io, error))?;
            let metadata = item.metadata().map_err(|error| Error::new(ErrorKind::Io, error))?;
            if let (true, Ok(name)) = (metadata.is_file(), item.path().strip_prefix(&self.0)) {
                let version = format!("{:?}", metadata.modified()?);
                entries.push(Entry {
                    name: name.to_string_lossy().into(),
                    size: metadata.len(),
                    version,
                });
            }
        }
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    pub(crate) fn open(&self, name: &str) -> Result<Blob> {
        Blob::from_file(self.0.join(name))
    }

    /// `None` if there is no such file.
    pub(crate) fn try_open(&self, name: &str) -> Result<Option<Blob>> {
        match self.open(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            other => other.map(Some),
        }
    }
}
