//! The keys of a store.
//!
//! A key is the path of an array or group, a slash, and then the name of a metadata file or of a
//! chunk. The root's path is empty. A chunk's name is its index, joined by a separator. In version
//! 3 it starts with `c`, unless the array asks for the keys of version 2.

use crate::base::{Error, Result};

pub(super) const ZARRAY: &str = ".zarray";
pub(super) const ZGROUP: &str = ".zgroup";
pub(super) const ZATTRS: &str = ".zattrs";
/// Consolidated metadata: every other metadata file in one, which spares a listing.
pub(super) const ZMETADATA: &str = ".zmetadata";
/// The only metadata file of version 3.
pub(super) const ZARR_JSON: &str = "zarr.json";
pub(super) const V2_METADATA: [&str; 4] = [ZARRAY, ZGROUP, ZATTRS, ZMETADATA];
pub(super) const ALL_METADATA: [&str; 5] = [ZARRAY, ZGROUP, ZATTRS, ZMETADATA, ZARR_JSON];

const CHUNK_PREFIX: &str = "c";

/// Whether a key is spelled as those of metadata files and chunks are.
pub(in crate::format) fn is_store_key(key: &str) -> bool {
    let (_, name) = split_key(key);
    let is_chunk = |prefixed| ChunkKeys { separator: '.', prefixed }.parse(name).is_some();
    ALL_METADATA.contains(&name) || is_chunk(false) || is_chunk(true)
}

/// Whether a key or a path ends in the name of a metadata file.
pub(in crate::format) fn names_metadata(key: &str) -> bool {
    ALL_METADATA.contains(&split_key(key).1)
}

/// The key of `name` within the array or group at `path`.
pub(super) fn join_key(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{path}/{name}") }
}

/// The path and the name that make a key.
pub(super) fn split_key(key: &str) -> (&str, &str) {
    key.rsplit_once('/').unwrap_or(("", key))
}

/// How an array names its chunks.
#[derive(Clone, Copy, Debug)]
pub(super) struct ChunkKeys {
    pub(super) separator: char,
    /// Whether a key starts with `c`.
    pub(super) prefixed: bool,
}

impl ChunkKeys {
    /// Without a `separator`, the keys have the usual one for their kind.
    pub(super) fn new(prefixed: bool, separator: Option<char>) -> Result<Self> {
        let separator = separator.unwrap_or(if prefixed { '/' } else { '.' });
        if !matches!(separator, '.' | '/') {
            return Err(Error::invalid("the dimension separator is '.' or '/'"));
        }
        Ok(Self { separator, prefixed })
    }

    /// A chunk's key within its array. A scalar's chunk has an empty index.
    pub(super) fn key(self, index: &[usize]) -> String {
        let mut parts: Vec<_> = index.iter().map(usize::to_string).collect();
        if self.prefixed {
            parts.insert(0, CHUNK_PREFIX.to_owned());
        } else if index.is_empty() {
            return "0".to_owned();
        }
        parts.join(self.separator.encode_utf8(&mut [0; 4]))
    }

    /// The index that [`key`](Self::key) gives this key for, if there is one.
    pub(super) fn parse(self, key: &str) -> Option<Vec<usize>> {
        let mut index = Vec::new();
        for part in key.split(self.separator).skip(usize::from(self.prefixed)) {
            index.push(part.parse().ok()?);
        }
        // Other spellings, such as `01` and `+1`, are not chunks.
        if self.key(&index) == key { Some(index) } else { None }
    }
}
