//! The keys of a version 2 store.
//!
//! A key is the path of an array or group, a slash, and then the name of a metadata file or of a
//! chunk. The root's path is empty. A chunk's name is its index, joined by `dimension_separator`.

pub(in crate::format::zarr) const ZARRAY: &str = ".zarray";
pub(in crate::format::zarr) const ZGROUP: &str = ".zgroup";
pub(super) const ZATTRS: &str = ".zattrs";
/// Consolidated metadata: every other metadata file in one, which spares a listing.
pub(super) const ZMETADATA: &str = ".zmetadata";

/// Whether a key is spelled as those of metadata files and chunks are.
pub(in crate::format) fn is_store_key(key: &str) -> bool {
    let (_, name) = split_key(key);
    [ZARRAY, ZGROUP, ZATTRS, ZMETADATA].contains(&name) || parse_chunk_key(name, '.').is_some()
}

/// The key of `name` within the array or group at `path`.
pub(super) fn join_key(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{path}/{name}") }
}

/// The path and the name that make a key.
pub(super) fn split_key(key: &str) -> (&str, &str) {
    key.rsplit_once('/').unwrap_or(("", key))
}

/// A chunk's key within its array.
pub(super) fn chunk_key(index: &[usize], separator: char) -> String {
    let parts: Vec<_> = index.iter().map(usize::to_string).collect();
    parts.join(separator.encode_utf8(&mut [0; 4]))
}

/// The index that [`chunk_key`] gives this key for, if there is one.
pub(super) fn parse_chunk_key(key: &str, separator: char) -> Option<Vec<usize>> {
    let mut index = Vec::new();
    for part in key.split(separator) {
        index.push(part.parse().ok()?);
    }
    // Other spellings, such as `01` and `+1`, are not chunks.
    if chunk_key(&index, separator) == key { Some(index) } else { None }
}
