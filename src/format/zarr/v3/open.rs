//! Finding the arrays and attributes of a store.
//!
//! An array at the root needs no listing. A group is listed for its `zarr.json` files. Where it
//! cannot be, as over plain HTTP, the copies of them in its own `zarr.json` stand in. They are not
//! used otherwise, since nothing keeps them up to date.

use std::sync::Arc;

use bytes::Bytes;
use indexmap::IndexMap;

use super::metadata::Metadata;
use super::node::{CONSOLIDATED, Node};
use crate::base::{Error, Limits, Result};
use crate::format::contents::{Extras, FileContents, LONE_NAME, LazyArray, check_path_name};
use crate::format::zarr::entry::{StoreEntry, listed_entries, read_entry};
use crate::format::zarr::json::{is_empty_object, split_object};
use crate::format::zarr::keys::{ZARR_JSON, join_key, split_key};
use crate::format::zarr::read::ChunkedArray;
use crate::storage::{Context, Folder};

/// The contents of a store, or `None` if the folder is not the root of one of version 3.
pub(in crate::format::zarr) fn open(
    folder: &Folder,
    context: &Context,
) -> Result<Option<FileContents>> {
    let limits = context.limits();
    let Some(root) = read_entry(folder, ZARR_JSON, limits)? else { return Ok(None) };
    let mut entries = entries_under(folder, &Node::parse(&root.value)?, limits)?;
    entries.push(root);
    entries.sort_by_cached_key(|entry| entry.key.trim_end_matches(ZARR_JSON).to_owned());

    let mut contents = FileContents::new(context);
    let mut attributes = IndexMap::new();
    for entry in &entries {
        let (path, _) = split_key(&entry.key);
        let opened = Node::parse(&entry.value).and_then(|node| {
            if let Some(text) = node.attributes.filter(|text| !is_empty_object(text.as_bytes())) {
                attributes.insert(path.to_owned(), entry.value.slice_ref(text.as_bytes()));
            }
            open_node(node, folder.subfolder(path), limits)
        });
        let array: Arc<dyn LazyArray> = match opened {
            Ok(Some(array)) => Arc::new(array),
            Ok(None) => continue,
            // A node with bad metadata fails only when it is read, so the others stay readable.
            Err(error) => Arc::new(error),
        };
        let name = if path.is_empty() { LONE_NAME } else { path };
        contents.insert(name.to_owned(), array)?;
    }
    contents.extras = Extras::Attributes(attributes);
    Ok(Some(contents))
}

/// `None` for a group.
fn open_node(node: Node<'_>, folder: Folder, limits: &Limits) -> Result<Option<ChunkedArray>> {
    node.refuse_extensions()?;
    if !node.is_array {
        return Ok(None);
    }
    Ok(Some(ChunkedArray { folder, metadata: Box::new(Metadata::parse(node.fields, limits)?) }))
}

/// The `zarr.json` of every node but the root.
fn entries_under(folder: &Folder, root: &Node<'_>, limits: &Limits) -> Result<Vec<StoreEntry>> {
    if root.is_array {
        return Ok(Vec::new());
    }
    root.refuse_extensions()?;
    if folder.can_list() {
        let mut entries = listed_entries(folder, &[ZARR_JSON], limits)?;
        entries.retain(|entry| entry.key != ZARR_JSON);
        return Ok(entries);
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
