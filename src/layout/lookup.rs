//! The size and version of a file that no listing has given.
//!
//! A version is part of a build task's id, so it must change with the file's content and be the
//! same on every machine of a cluster. A local file's modification time is, and its inode is not.

use crate::base::{Result, platform};
use crate::blob::{Blob, Entry};
use crate::storage::Folder;

/// How many files are looked up at a time. Each may cost a round trip.
pub(crate) const MAX_LOOKUPS: usize = 16;

/// The entry that a listing of `folder` would have for `file`.
pub(super) fn entry_of(folder: &Folder, name: String, file: &Blob) -> Result<Entry> {
    let version = version_of(&folder.location_of(&name)?, file);
    Ok(Entry { name, size: file.len(), version })
}

/// The version of the file that was opened at `location`, or nothing if it has none.
pub(crate) fn version_of(location: &str, file: &Blob) -> String {
    if let Some(time) = modification_time(location) {
        return time;
    }
    match file.identity() {
        Some(identity) => format!("{identity:x}"),
        None => String::new(),
    }
}

/// When a local file, or the local archive that holds a member, was last changed.
pub(super) fn modification_time(location: &str) -> Option<String> {
    let file = std::fs::metadata(location.rsplit("::").next()?).ok()?;
    Some(platform::modified_text(&file))
}
