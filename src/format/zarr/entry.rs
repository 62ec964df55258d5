//! One key of a store with its value, as a writer hands it over and as metadata is read.

use bytes::Bytes;

use super::keys::{ZARR_JSON, ZARRAY, ZATTRS, split_key};
use crate::base::{Limit, Limits, Result, try_map};
use crate::storage::Folder;

/// Requests in flight for a remote store, whose threads mostly wait.
pub(super) const REMOTE_THREADS: usize = 16;

/// One key of a store, with its value.
pub(super) struct StoreEntry {
    pub(super) key: String,
    pub(super) value: Bytes,
}

/// Stores a batch of entries, in any order. Batches come in the same order on every run, and the
/// root's metadata comes last.
pub(super) type PutEntries<'a> = &'a mut dyn FnMut(Vec<StoreEntry>) -> Result<()>;

/// Reads a metadata file, if it exists.
pub(super) fn read_entry(
    folder: &Folder,
    key: &str,
    limits: &Limits,
) -> Result<Option<StoreEntry>> {
    let Some(file) = folder.try_open(key)? else { return Ok(None) };
    limits.check(Limit::HeaderBytes, file.len(), format_args!("the size of {key}"))?;
    Ok(Some(StoreEntry { key: key.to_owned(), value: file.read_all()? }))
}

/// Reads the metadata files of both versions at any depth, but not the root's `zarr.json`.
pub(super) fn listed_entries(folder: &Folder, limits: &Limits) -> Result<Vec<StoreEntry>> {
    let mut files = folder.list()?;
    files.retain(|file| {
        file.name != ZARR_JSON && matches!(split_key(&file.name).1, ZARR_JSON | ZARRAY | ZATTRS)
    });
    let threads = if folder.is_remote() { REMOTE_THREADS } else { 1 };
    let entries = try_map(files, threads, |file| read_entry(folder, &file.name, limits))?;
    Ok(entries.into_iter().flatten().collect())
}
