//! Finding the arrays and attributes of a store.
//!
//! An array at the root needs no listing. A group is listed for its `.zarray` and `.zattrs` files;
//! where it cannot be, as over plain HTTP, its consolidated metadata stands in.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use super::metadata::{Metadata, check_version};
use crate::base::{Error, Limits, Result};
use crate::format::contents::{Extras, FileContents, LONE_NAME, LazyArray};
use crate::format::zarr::entry::{StoreEntry, listed_entries, read_entry};
use crate::format::zarr::json::{is_empty_object, parse_json};
use crate::format::zarr::keys::{ZARRAY, ZATTRS, ZGROUP, ZMETADATA, split_key};
use crate::format::zarr::read::ChunkedArray;
use crate::storage::{Context, Folder};

/// The contents of a store, or `None` if the folder is not the root of one of version 2.
pub(in crate::format::zarr) fn open(
    folder: &Folder,
    context: &Context,
) -> Result<Option<FileContents>> {
    let Some(entries) = metadata_entries(folder, context.limits())? else { return Ok(None) };
    let mut contents = FileContents::new(context);
    let mut attributes = IndexMap::new();
    for entry in entries {
        let (path, file_name) = split_key(&entry.key);
        if file_name == ZARRAY {
            // An array with bad metadata fails only when it is read, so the others stay readable.
            let array: Arc<dyn LazyArray> = match Metadata::parse(&entry.value, context.limits()) {
                Ok(metadata) => Arc::new(ChunkedArray {
                    folder: folder.subfolder(path),
                    metadata: Box::new(metadata),
                }),
                Err(error) => Arc::new(error),
            };
            let name = if path.is_empty() { LONE_NAME } else { path };
            contents.insert(name.to_owned(), array)?;
        } else if !is_empty_object(&entry.value) {
            attributes.insert(path.to_owned(), entry.value);
        }
    }
    contents.extras = Extras::Attributes(attributes);
    Ok(Some(contents))
}

/// Every `.zarray` and `.zattrs`, or `None` if the root is neither an array nor a group.
fn metadata_entries(folder: &Folder, limits: &Limits) -> Result<Option<Vec<StoreEntry>>> {
    if let Some(array) = read_entry(folder, ZARRAY, limits)? {
        let mut entries = vec![array];
        if let Some(attributes) = read_entry(folder, ZATTRS, limits)? {
            entries.push(attributes);
        }
        return Ok(Some(entries));
    }
    let Some(group) = read_entry(folder, ZGROUP, limits)? else { return Ok(None) };
    check_version(&parse_json(&group.value, ZGROUP)?)?;
    let entries = if folder.can_list() {
        listed_entries(folder, &[ZARRAY, ZATTRS], limits)?
    } else {
        consolidated_entries(folder, limits)?
    };
    Ok(Some(entries))
}

fn consolidated_entries(folder: &Folder, limits: &Limits) -> Result<Vec<StoreEntry>> {
    let Some(consolidated) = read_entry(folder, ZMETADATA, limits)? else {
        return Err(Error::unsupported(format!(
            "plain HTTP cannot list a group that has no {ZMETADATA}; give an array's own URL"
        )));
    };
    let mut json = parse_json(&consolidated.value, ZMETADATA)?;
    let Some(Value::Object(files)) = json.get_mut("metadata").map(Value::take) else {
        return Err(Error::corrupt(format!("{ZMETADATA} lists no metadata")));
    };
    let mut entries = Vec::new();
    for (key, json) in files {
        if matches!(split_key(&key), (_, ZARRAY | ZATTRS)) {
            entries.push(StoreEntry { key, value: json.to_string().into() });
        }
    }
    Ok(entries)
}
