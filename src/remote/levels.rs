//! Listing a folder only to some depth.
//!
//! A server lists either one level or a whole tree, at a thousand names a request. Going level by
//! level skips what lies deeper, but takes a request for each folder, so it is given up where there
//! are many.

use std::collections::BTreeSet;

use crate::base::Result;
use crate::blob::Entry;

const MAX_FOLDERS: usize = 16;

/// What lies directly in a folder, named from there. The disk cache stores these fields by name.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Level {
    pub(super) files: Vec<Entry>,
    pub(super) folders: Vec<String>,
}

impl Level {
    /// The first level of a whole listing.
    pub(super) fn at_top_of(entries: Vec<Entry>) -> Self {
        let mut files = Vec::new();
        let mut folders = BTreeSet::new();
        for entry in entries {
            if let Some((folder, _)) = entry.name.split_once('/') {
                folders.insert(folder.to_owned());
            } else {
                files.push(entry);
            }
        }
        Self { files, folders: folders.into_iter().collect() }
    }
}

/// The files whose names have at most `depth` parts, or `None` if the whole tree is cheaper to list.
/// `list` gives the level of a subfolder, whose name is empty or ends in a slash.
pub(super) fn files_to_depth(
    depth: usize,
    list: impl Fn(&str) -> Result<Level>,
) -> Result<Option<Vec<Entry>>> {
    let mut files = Vec::new();
    let mut prefixes = vec![String::new()];
    let mut folder_count = 0;
    for _ in 0..depth {
        folder_count += prefixes.len();
        if folder_count > MAX_FOLDERS {
            return Ok(None);
        }
        for prefix in std::mem::take(&mut prefixes) {
            let level = list(&prefix)?;
            for file in level.files {
                files.push(Entry { name: format!("{prefix}{}", file.name), ..file });
            }
            prefixes.extend(level.folders.iter().map(|folder| format!("{prefix}{folder}/")));
        }
    }
    Ok(Some(files))
}
