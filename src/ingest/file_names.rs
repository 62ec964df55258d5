//! The names of a dataset's external files.
//!
//! A file keeps its own name under `files/` where that is free, and else goes into a numbered
//! folder. Names are part of the ids of tasks, so the same source must always get the same ones.

use crate::base::NameSet;

/// The dataset's folder for its external files.
pub(super) const FILES: &str = "files";

/// Disks take 255 bytes for one name, and re-encoding may add an extension.
const MAX_NAME_BYTES: usize = 240;

/// All in lower case, since a disk may ignore case.
#[derive(Default)]
pub(super) struct FileNames {
    files: NameSet,
    /// The folders that hold `files`.
    folders: NameSet,
}

impl FileNames {
    /// `taken` are files of the output that will still be there after the build.
    pub(super) fn reserve<'a>(&mut self, taken: impl IntoIterator<Item = &'a str>) {
        for name in taken {
            self.insert(&name.to_lowercase());
        }
    }

    /// Takes a name under [`FILES`] that no other file or folder has.
    pub(super) fn take(&mut self, name: &str) -> String {
        // An external file of another dataset does not go one folder deeper.
        let name = match name.split_once('/') {
            Some((FILES, rest)) => rest,
            _ => name,
        };
        let parts: Vec<&str> =
            name.split('/').filter(|part| !matches!(*part, "" | "." | "..")).collect();
        let name = if parts.is_empty() { "file".to_owned() } else { parts.join("/") };
        let mut candidate = format!("{FILES}/{name}");
        // Counting from the set's size finds a free number at once, however many are `video.mp4`.
        let mut number = self.files.len();
        while !self.is_free(&candidate.to_lowercase()) {
            candidate = format!("{FILES}/{number}/{name}");
            number += 1;
        }
        self.insert(&candidate.to_lowercase());
        candidate
    }

    /// No name gets around a file that is called [`FILES`] itself. Publishing refuses that.
    fn is_free(&self, name: &str) -> bool {
        !self.files.contains(name)
            && !self.folders.contains(name)
            && !folders_of(name).skip(1).any(|folder| self.files.contains(folder))
    }

    fn insert(&mut self, name: &str) {
        for folder in folders_of(name) {
            self.folders.insert(folder);
        }
        self.files.insert(name);
    }
}

/// For `a/b/c`, that is `a` and `a/b`.
fn folders_of(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('/').map(|(slash, _)| &name[..slash])
}

/// The name of an embedded file, which may be any text, as one that a disk and a link can hold.
pub(super) fn fit_for_disk(name: &str) -> String {
    let mut start = name.len().saturating_sub(MAX_NAME_BYTES);
    while !name.is_char_boundary(start) {
        start += 1;
    }
    name[start..].replace(|c: char| c.is_control() || matches!(c, ':' | '\\'), "_")
}
