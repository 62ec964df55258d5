//! The metadata files of a store whose root is of version 2, and what each says.

use bytes::Bytes;
use serde_json::Value;

use super::metadata::{Metadata, check_version};
use crate::base::{Error, Limits, Result};
use crate::format::zarr::entry::{StoreEntry, listed_entries, read_entry};
use crate::format::zarr::json::parse_json;
use crate::format::zarr::keys::{ZARRAY, ZATTRS, ZGROUP, ZMETADATA, split_key};
use crate::format::zarr::layout::Described;
use crate::storage::Folder;

/// What a `.zarray` or a `.zattrs` says.
pub(in crate::format::zarr) fn describe(
    file_name: &str,
    text: &Bytes,
    limits: &Limits,
) -> Described {
    if file_name == ZATTRS {
        return Described { array: None, attributes: Some(text.clone()) };
    }
    let array = Metadata::parse(text, limits).map(|metadata| Box::new(metadata) as _);
    Described { array: Some(array), attributes: None }
}

/// `None` if the root is neither an array nor a group.
pub(in crate::format::zarr) fn metadata_entries(
    folder: &Folder,
    limits: &Limits,
) -> Result<Option<Vec<StoreEntry>>> {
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
        listed_entries(folder, limits)?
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
