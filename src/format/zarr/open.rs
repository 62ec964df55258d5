//! Finding the arrays and attributes of a store.
//!
//! An array at the root needs no listing. A group is listed for the metadata files of both
//! versions, since a tool of either may have added to it. Where it cannot be, as over plain HTTP,
//! its consolidated metadata stands in. That is not used otherwise, since nothing keeps it up to
//! date.
//!
//! A store that was migrated in place has both versions' files side by side. zarr-python then
//! updates only `zarr.json`, so that file wins.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;

use super::entry::{StoreEntry, read_entry};
use super::json::is_empty_object;
use super::keys::{ZARR_JSON, ZARRAY, ZGROUP, split_key};
use super::read::ChunkedArray;
use super::{v2, v3};
use crate::base::{Error, ErrorKind, Limits, Result};
use crate::format::contents::{Extras, FileContents, LONE_NAME, LazyArray};
use crate::storage::{Context, Folder};

/// Reads a store's metadata. No chunk is read yet.
pub(in crate::format) fn open(folder: &Folder, context: &Context) -> Result<FileContents> {
    let limits = context.limits();
    let entries = metadata_entries(folder, limits)?;
    let keys = entries.iter().map(|entry| split_key(&entry.key));
    let in_version_3: HashSet<_> =
        keys.filter_map(|(path, file_name)| (file_name == ZARR_JSON).then_some(path)).collect();

    let mut contents = FileContents::new(context);
    let mut attributes = IndexMap::new();
    for entry in &entries {
        let (path, file_name) = split_key(&entry.key);
        let described = if file_name == ZARR_JSON {
            v3::describe(&entry.value, limits)
        } else if in_version_3.contains(path) {
            continue;
        } else {
            v2::describe(file_name, &entry.value, limits)
        };
        if let Some(text) = described.attributes.filter(|text| !is_empty_object(text)) {
            attributes.insert(path.to_owned(), text);
        }
        let array: Arc<dyn LazyArray> = match described.array {
            None => continue,
            Some(Ok(metadata)) => {
                Arc::new(ChunkedArray { folder: folder.subfolder(path), metadata })
            }
            // An array with bad metadata fails only when it is read, so the others stay readable.
            Some(Err(error)) => Arc::new(error),
        };
        let name = if path.is_empty() { LONE_NAME } else { path };
        contents.insert(name.to_owned(), array)?;
    }
    contents.extras = Extras::Attributes(attributes);
    Ok(contents)
}

/// Every `zarr.json`, `.zarray` and `.zattrs`.
fn metadata_entries(folder: &Folder, limits: &Limits) -> Result<Vec<StoreEntry>> {
    let failure = match read_entry(folder, ZARR_JSON, limits) {
        Ok(Some(root)) => return v3::metadata_entries(folder, root, limits),
        Ok(None) => Error::invalid(format!(
            "this is no Zarr store: it has no {ZARR_JSON}, {ZARRAY} or {ZGROUP}"
        )),
        // Some servers refuse a file that they lack, and in version 2 a folder may have this name.
        Err(error) if matches!(error.kind(), ErrorKind::Denied | ErrorKind::Invalid) => error,
        Err(error) => return Err(error),
    };
    v2::metadata_entries(folder, limits)?.ok_or(failure)
}
