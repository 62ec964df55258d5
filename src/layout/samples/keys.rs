//! The parts of a sample's file names.
//!
//! In a folder, files belong together if their names are equal but for the last extension. In a
//! WebDataset they do if their names are equal up to the first dot, which is the sample's key. What
//! stands between the key and the extension then names a column, as `left` does in `1.left.mp4`.

use std::collections::{HashMap, HashSet};

use crate::layout::paths::folder_prefix;

/// More distinct names than this between a sample's key and its extension are not cameras.
const MAX_CAMERAS: usize = 16;

/// A name without its extension, or nothing if it has none.
pub(super) fn stem(name: &str) -> &str {
    match name.rsplit_once('.') {
        Some((stem, extension)) if !extension.contains('/') => stem,
        _ => "",
    }
}

/// Splits a name into its WebDataset key and the suffix after the key's dot.
pub(super) fn split_key(name: &str) -> (&str, &str) {
    let start = folder_prefix(name).len();
    match name[start..].find('.') {
        Some(dot) => (&name[..start + dot], &name[start + dot + 1..]),
        None => (name, ""),
    }
}

/// The column that a part of a file's name stands for.
pub(super) fn column_name(part: &str) -> String {
    part.replace('.', "_")
}

/// Whether the words between key and extension recur, as in `1.left.mp4` and `2.left.mp4`. In
/// `talk v1.5.mp4` they are only part of a name.
pub(super) fn name_cameras<'a>(videos: impl Iterator<Item = &'a str>) -> bool {
    let mut keys = HashSet::new();
    let mut counts = HashMap::new();
    for (key, suffix) in videos.map(split_key) {
        keys.insert(key);
        *counts.entry(stem(suffix)).or_insert(0) += 1;
    }
    // A camera is in at least half of the samples, and in at least two.
    keys.len() > 1
        && counts.len() <= MAX_CAMERAS
        && counts.values().all(|count| 2 * count >= keys.len().max(3))
}
