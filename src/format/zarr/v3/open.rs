//! The metadata files of a store whose root is of version 3, and what each says.

use bytes::Bytes;

use super::metadata::Metadata;
use super::node::{CONSOLIDATED, Node};
use crate::base::{Error, Limits, Result};
use crate::format::contents::check_path_name;
use crate::format::zarr::entry::{StoreEntry, listed_entries};
use crate::format::zarr::json::split_object;
use crate::format::zarr::keys::{ZARR_JSON, join_key};
use crate::format::zarr::layout::{ArrayMetadata, Described};
use crate::storage::Folder;

/// What a `zarr.json` says. One that cannot be understood counts as an array that fails.
pub(in crate::format::zarr) fn describe(text: &Bytes, limits: &Limits) -> Described {
    let mut attributes = None;
    let array = Node::parse(text).and_then(|node| {
        attributes = node.attributes.map(|own| text.slice_ref(own.as_bytes()));
        array_metadata(node, limits)
    });
    Described { array: array.transpose(), attributes }
}

/// `None` for a group.
fn array_metadata(node: Node<'_>, limits: &Limits) -> Result<Option<Box<dyn ArrayMetadata>>> {
    node.refuse_extensions()?;
    if !node.is_array {
        return Ok(None);
    }
    Ok(Some(Box::new(Metadata::parse(node.fields, limits)?)))
}

/// The root's `zarr.json` and the metadata under it, sorted by path.
pub(in crate::format::zarr) fn metadata_entries(
    folder: &Folder,
    root: StoreEntry,
    limits: &Limits,
) -> Result<Vec<StoreEntry>> {
    let mut entries = entries_under(folder, &Node::parse(&root.value)?, limits)?;
    entries.push(root);
    entries.sort_by_cached_key(|entry| entry.key.trim_end_matches(ZARR_JSON).to_owned());
    Ok(entries)
}

fn entries_under(folder: &Folder, root: &Node<'_>, limits: &Limits) -> Result<Vec<StoreEntry>> {
    if root.is_array {
        return Ok(Vec::new());
    }
    root.refuse_extensions()?;
    if folder.can_list() {
        return listed_entries(folder, limits);
    }
    let Some(consolidated) = root.consolidated else {
        return Err(Error::unsupported(format!(
            "plain HTTP cannot list a group that has no {CONSOLIDATED}; give an array's own URL"
        )));
    };
    let consolidated = split_object(consolidated.as_bytes(), CONSOLIDATED)?;
    let Some(nodes) = consolidated.get("metadata") else {
        return Err(Error::corrupt(format!("the {CONSOLIDATED} lists no metadata")));
    };
    let mut entries = Vec::new();
    for (path, text) in split_object(nodes.as_bytes(), CONSOLIDATED)? {
        check_path_name(&path).map_err(|error| error.during(CONSOLIDATED))?;
        let value = Bytes::copy_from_slice(text.as_bytes());
        entries.push(StoreEntry { key: join_key(&path, ZARR_JSON), value });
    }
    Ok(entries)
}
