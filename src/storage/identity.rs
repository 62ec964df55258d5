//! Telling whether an output is one of the inputs.
//!
//! Local files are compared by device and inode, so links and other spellings of a path make no
//! difference. Remote files are compared by their parsed URLs.

use std::path::Path;

use crate::base::platform::{FileId, FileStatus};
use crate::base::{Error, ErrorKind, Result};
use crate::blob::{Location, on_disk};

/// The device and inode that a path leads to, or `None` if it leads to nothing.
pub(crate) fn file_id(path: &Path) -> Option<FileId> {
    Some(FileStatus::of_path(&on_disk(path)).ok()?.id)
}

pub(crate) fn is_same_file(one: &Location, other: &Location) -> bool {
    match (one, other) {
        (Location::Local(one), Location::Local(other)) => {
            file_id(one).is_some_and(|id| file_id(other) == Some(id))
        }
        _ => one == other,
    }
}

/// A path or URL as it leads to the same file after a change of the working folder.
pub(crate) fn absolute_location(text: &str) -> Result<Location> {
    let mut location = Location::parse(text)?;
    if let Location::Local(path) = location.outer_mut() {
        *path = std::path::absolute(&*path)?;
    }
    Ok(location)
}

/// The refusal of an output that would replace `what`.
pub(crate) fn replaces_input(what: &str) -> Error {
    let remedy = "choose another output, or add --overwrite or overwrite=True";
    Error::new(ErrorKind::AlreadyExists, format!("the output would replace {what}; {remedy}"))
}
