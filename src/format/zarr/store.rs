//! Finding a store, and handing it to its version to write.
//!
//! A store is known by the metadata at its root. That root may be a folder, the top of a zip or its
//! only folder, or an HTTP address, which cannot be listed and has to be probed.

use super::entry::PutEntries;
use super::keys::{ZARR_JSON, ZARRAY, ZGROUP};
use super::options::Options;
use super::{v2, v3};
use crate::base::{Error, ErrorKind, Result};
use crate::format::contents::FileContents;
use crate::storage::{Context, FileOrFolder, Folder};

/// Every store has one of these at its root.
const ROOT_KEYS: [&str; 3] = [ZARRAY, ZGROUP, ZARR_JSON];

/// Whether this folder is the root of a store, of any version.
pub(crate) fn is_store(folder: &Folder) -> Result<bool> {
    for key in ROOT_KEYS {
        if folder.try_open(key)?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The store in a zip: at its top, or in its only folder, as zipping a store by hand leaves it.
pub(in crate::format) fn find_root(zip: &Folder) -> Result<Option<Folder>> {
    if is_store(zip)? {
        return Ok(Some(zip.clone()));
    }
    let entries = zip.list_in_stored_order()?;
    let mut tops = entries.iter().filter_map(|entry| entry.name.split('/').next());
    let Some(top) = tops.next() else { return Ok(None) };
    if !tops.all(|other| other == top || other == "__MACOSX") {
        return Ok(None);
    }
    let inner = zip.subfolder(top);
    if is_store(&inner)? { Ok(Some(inner)) } else { Ok(None) }
}

/// The store at an HTTP address that could not be opened as a file.
pub(crate) fn find_over_http(location: &str, why: &Error, context: &Context) -> Option<Folder> {
    let is_http = location.starts_with("http://") || location.starts_with("https://");
    if !is_http || location.contains('?') || why.kind() == ErrorKind::Cancelled {
        return None;
    }
    for key in ROOT_KEYS {
        match context.find(&format!("{}/{key}", location.trim_end_matches('/'))) {
            Ok(FileOrFolder::File { folder, .. }) => return Some(folder),
            Err(error) if error.kind() == ErrorKind::Network => break,
            _ => {}
        }
    }
    None
}

/// Hands `put` the entries of a store of the version that the options name.
pub(super) fn write_store(
    contents: &FileContents,
    options: &Options,
    put: PutEntries<'_>,
) -> Result<()> {
    options.check()?;
    if options.is_version_3() {
        v3::write_store(contents, options, put)
    } else {
        v2::write_store(contents, options, put)
    }
}
