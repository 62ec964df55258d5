//! Links from the dataset to files that stay where they are.
//!
//! A link is relative on a disk, and within the dataset's own prefix in an object store.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::base::{Error, Result, lock};
use crate::blob::{is_url, relative};
use crate::layout::Address;
use crate::write::Stage;

/// A source may have a folder for each file, so not all are remembered.
const MAX_KNOWN_FOLDERS: usize = 4096;

/// The folder that a dataset's links start from.
pub(super) struct LinkBase {
    /// Its location, with a slash at the end.
    prefix: String,
    /// Its path, if it is on a disk.
    path: Option<PathBuf>,
    /// The way from there to each folder of files. Finding one costs a system call for each part.
    known_folders: Mutex<HashMap<PathBuf, PathBuf>>,
}

impl LinkBase {
    pub(super) fn of(stage: &Stage) -> Self {
        Self {
            prefix: format!("{}/", stage.location().trim_end_matches('/')),
            path: stage.folder().local_path().map(Path::to_owned),
            known_folders: Mutex::default(),
        }
    }

    pub(super) fn link(&self, address: &Address) -> Result<String> {
        let location = location_of(address);
        let (members, outer) = split_members(&location);
        if is_url(outer) {
            return Ok(format!("{members}{}", outer.strip_prefix(&self.prefix).unwrap_or(outer)));
        }
        let Some(base) = &self.path else {
            return Err(Error::invalid("a dataset in an object store cannot link to a local file"));
        };
        match self.relative(outer, base) {
            Some(path) => Ok(format!("{members}{path}")),
            None => Err(Error::invalid("a link cannot spell its path")),
        }
    }

    fn relative(&self, file: &str, base: &Path) -> Option<String> {
        let (folder, name) = (Path::new(file).parent()?, Path::new(file).file_name()?);
        if let Some(way) = lock(&self.known_folders).get(folder) {
            return way.join(name).into_os_string().into_string().ok();
        }
        let link = relative(file, base)?;
        let mut known = lock(&self.known_folders);
        if known.len() == MAX_KNOWN_FOLDERS {
            known.clear();
        }
        known.insert(folder.to_owned(), Path::new(&link).parent()?.to_owned());
        Some(link)
    }
}

/// An address as one location, such as `zip://a.mp4::/data/clips.zip`.
pub(super) fn location_of(address: &Address) -> String {
    match address {
        Address::Plain(location) => location.clone(),
        Address::Member { archive, name } => {
            let (top, outer) = archive.split_once("::").unwrap_or_default();
            let slash = if top.ends_with('/') { "" } else { "/" };
            format!("{top}{slash}{name}::{outer}")
        }
    }
}

/// Splits a location into its chain of archive members, which may be empty, and the outermost file.
pub(super) fn split_members(location: &str) -> (&str, &str) {
    let is_member = location.starts_with("zip://") || location.starts_with("tar://");
    match location.rfind("::") {
        Some(offset) if is_member => location.split_at(offset + 2),
        _ => ("", location),
    }
}
