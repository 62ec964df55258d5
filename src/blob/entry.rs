//! What a listing or a look-up says of a file, whether it lies on disk, on a server or in an
//! archive.

use serde::{Deserialize, Serialize};

use super::blob::Blob;

/// What a server has at a location.
#[cfg_attr(not(feature = "remote"), expect(dead_code))]
pub(crate) enum Served {
    File(Blob),
    /// With its files, if they had to be listed to tell.
    Folder(Option<Vec<Entry>>),
    /// A prefix that a store refuses to list. Files under it may still be readable.
    Unlistable,
}

/// One file of a folder's listing. The disk cache stores these fields by name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Entry {
    /// Relative to the folder, with `/` between its parts.
    pub(crate) name: String,
    pub(crate) size: u64,
    /// Changes when the content does: a modification time, an ETag or a hash.
    pub(crate) version: String,
}

impl Entry {
    /// This entry as a subfolder lists it. `prefix` is that folder's name with a slash, or empty.
    pub(crate) fn without_prefix(self, prefix: &str) -> Option<Self> {
        Some(Self { name: self.name.strip_prefix(prefix)?.into(), ..self })
    }
}
