//! Finding a store's arrays and attributes.

use std::sync::Arc;

use bytes::Bytes;
use indexmap::IndexMap;
use serde_json::Value;

use super::metadata::{
    ARRAY, ATTRIBUTES, ArrayMetadata, GROUP, check_version, is_version_3, parse_json,
};
use super::read::{Array, REMOTE_THREADS};
use crate::base::{Error, ErrorKind, Limit, Result, try_map};
use crate::format::contents::{Extras, FileContents, LONE_NAME, LazyArray};
use crate::storage::{Context, Folder, Found};

/// Every other metadata file in one, which spares a listing.
const CONSOLIDATED: &str = ".zmetadata";
const VERSION_3: &str = "zarr.json";
const ROOT_KEYS: [&str; 3] = [ARRAY, GROUP, VERSION_3];

/// Whether this folder is the top of a store, of any version.
pub(crate) fn is_store(folder: &Folder) -> Result<bool> {
    for key in ROOT_KEYS {
        if folder.try_open(key)?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The store in a zip: at its top, or in its only folder, as zipping a store by hand leaves it.
pub(crate) fn find_root(zip: &Folder) -> Result<Option<Folder>> {
    if is_store(zip)? {
        return Ok(Some(zip.clone()));
    }
    let entries = zip.list_in_stored_order()?;
    let mut tops = entries.iter().filter_map(|entry| entry.name.split('/').next());
    match tops.next() {
        Some(top) if tops.all(|other| other == top || other == "__MACOSX") => {
            let inner = zip.subfolder(top);
            Ok(is_store(&inner)?.then_some(inner))
        }
        _ => Ok(None),
    }
}

/// The store at an HTTP address that could not be opened as a file.
pub(crate) fn find_over_http(location: &str, why: &Error, context: &Context) -> Option<Folder> {
    let is_http = location.starts_with("http://") || location.starts_with("https://");
    if !is_http || location.contains('?') || why.kind() == ErrorKind::Cancelled {
        return None;
    }
    for key in ROOT_KEYS {
        match context.find(&format!("{}/{key}", location.trim_end_matches('/'))) {
            Ok(Found::File { folder, .. }) => return Some(folder),
            Err(error) if error.kind() == ErrorKind::Network => break,
            _ => {}
        }
    }
    None
}

pub(crate) fn open(folder: &Folder, context: &Context) -> Result<FileContents> {
    let mut contents = FileContents::new(context);
    let mut attributes = IndexMap::new();
    for (key, text) in metadata_files(folder, context)? {
        let (path, name) = key.rsplit_once('/').unwrap_or(("", &key));
        if name == ARRAY {
            let metadata = parse_json(&text, ARRAY)
                .and_then(|json| ArrayMetadata::parse(&json, context.limits()));
            let member: Arc<dyn LazyArray> = match metadata {
                Ok(metadata) => Arc::new(Array { folder: folder.subfolder(path), metadata }),
                Err(error) => Arc::new(error),
            };
            contents.insert(if path.is_empty() { LONE_NAME } else { path }.to_owned(), member)?;
        } else if text.iter().filter(|byte| !byte.is_ascii_whitespace()).ne(b"{}") {
            attributes.insert(path.to_owned(), text);
        }
    }
    contents.extras = Extras::Attributes(attributes);
    Ok(contents)
}

/// The key and text of every `.zarray` and `.zattrs`.
fn metadata_files(folder: &Folder, context: &Context) -> Result<Vec<(String, Bytes)>> {
    let read = |key: &str| -> Result<Option<(String, Bytes)>> {
        let Some(file) = folder.try_open(key)? else { return Ok(None) };
        context.limits().check(
            Limit::HeaderBytes,
            file.len(),
            format_args!("the size of {key}"),
        )?;
        Ok(Some((key.to_owned(), file.read_all()?)))
    };
    if let Some(array) = read(ARRAY)? {
        return Ok([Some(array), read(ATTRIBUTES)?].into_iter().flatten().collect());
    }
    let Some((_, group)) = read(GROUP)? else {
        return Err(match folder.try_open(VERSION_3)? {
            Some(_) => is_version_3(),
            None => Error::invalid(format!("this is no Zarr store: it has no {ARRAY} or {GROUP}")),
        });
    };
    check_version(&parse_json(&group, GROUP)?)?;
    let is_wanted = |key: &str| matches!(key.rsplit('/').next(), Some(ARRAY | ATTRIBUTES));
    if folder.can_list() {
        let keys: Vec<_> = folder.list()?.into_iter().filter(|e| is_wanted(&e.name)).collect();
        let threads = if folder.is_remote() { REMOTE_THREADS } else { 1 };
        let files = try_map(keys, threads, |entry| read(&entry.name))?;
        return Ok(files.into_iter().flatten().collect());
    }
    let (_, text) = read(CONSOLIDATED)?.ok_or_else(|| {
        Error::unsupported(format!(
            "plain HTTP cannot list a group that has no {CONSOLIDATED}; give an array's own URL"
        ))
    })?;
    let Some(Value::Object(files)) =
        parse_json(&text, CONSOLIDATED)?.get_mut("metadata").map(Value::take)
    else {
        return Err(Error::corrupt(format!("{CONSOLIDATED} lists no metadata")));
    };
    let wanted = files.into_iter().filter(|(key, _)| is_wanted(key));
    Ok(wanted.map(|(key, json)| (key, json.to_string().into())).collect())
}
