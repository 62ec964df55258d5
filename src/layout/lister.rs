//! Picks a dataset's files out of its folder, by the globs of a card or of the caller.
//!
//! Only the folder before a glob's first wildcard is listed, and each folder only once, so that
//! opening one config of a large repo does not list the others. A plain web server has no
//! listings, and there the manifest stands in for them.

use std::collections::HashMap;

use super::paths::joined;
use super::patterns::{compile_glob, split_glob};
use crate::base::{Error, ErrorKind, Result};
use crate::blob::Entry;
use crate::shard::Manifest;
use crate::storage::Folder;

/// A file that a glob matched.
#[derive(Clone, Debug)]
pub(super) struct ListedFile {
    /// The folder that listed it, which can open it without asking a server for its size.
    pub(super) folder: Folder,
    /// Its name in `folder`.
    pub(super) name: String,
    /// Its name from the dataset's root, its size and its version.
    pub(super) entry: Entry,
}

struct Listing {
    folder: Folder,
    entries: Vec<Entry>,
}

pub(super) struct Lister<'a> {
    root: &'a Folder,
    manifest: Option<&'a Manifest>,
    /// What the names start with that are left out of every listing.
    hidden: Option<String>,
    /// By the folder's name from the root.
    listings: HashMap<String, Listing>,
}

impl<'a> Lister<'a> {
    pub(super) fn new(root: &'a Folder, manifest: Option<&'a Manifest>) -> Self {
        Self { root, manifest, hidden: None, listings: HashMap::new() }
    }

    /// Leaves out the files whose names start with `prefix`.
    pub(super) fn without(self, prefix: Option<String>) -> Self {
        Self { hidden: prefix.filter(|prefix| !prefix.is_empty()), ..self }
    }

    /// The files that match, by name. Hidden files count only where the pattern spells them out.
    pub(super) fn matches(&mut self, pattern: &str) -> Result<Vec<ListedFile>> {
        let pattern = normalized(pattern)?;
        let (prefix, rest) = split_glob(&pattern);
        let glob = compile_glob(rest).map_err(|error| {
            Error::invalid(format!("{pattern:?} is not a pattern: {}", error.kind()))
        })?;
        self.files_in(prefix, |name| name == rest || glob.picks(name))
    }

    /// The files under `folder` whose names from there are `wanted`.
    pub(super) fn files_in(
        &mut self,
        folder: &str,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<ListedFile>> {
        let prefix = normalized(folder)?;
        let Listing { folder, entries } = self.listing(&prefix)?;
        let mut files = Vec::new();
        for entry in entries.iter().filter(|entry| wanted(&entry.name)) {
            files.push(ListedFile {
                folder: folder.clone(),
                name: entry.name.clone(),
                entry: Entry { name: joined(&prefix, &entry.name), ..entry.clone() },
            });
        }
        Ok(files)
    }

    /// Every file under `folder`, named from the root. The listing is forgotten unless it is `kept`.
    pub(super) fn entries_in(&mut self, folder: &str, is_kept: bool) -> Result<Vec<Entry>> {
        let prefix = normalized(folder)?;
        let listed = &mut self.listing(&prefix)?.entries;
        let mut entries = if is_kept { listed.clone() } else { std::mem::take(listed) };
        if !is_kept {
            self.listings.remove(&prefix);
        }
        if !prefix.is_empty() {
            for entry in &mut entries {
                entry.name = joined(&prefix, &entry.name);
            }
        }
        Ok(entries)
    }

    fn listing(&mut self, prefix: &str) -> Result<&mut Listing> {
        if !self.listings.contains_key(prefix) {
            let mut listing = self.list(prefix)?;
            if let Some(hidden) = &self.hidden {
                listing.entries.retain(|entry| !joined(prefix, &entry.name).starts_with(hidden));
            }
            self.listings.insert(prefix.to_owned(), listing);
        }
        Ok(self.listings.get_mut(prefix).expect("it was just listed"))
    }

    /// The names, from the root, of all files in the folders that were listed so far.
    pub(super) fn listed_names(&self) -> impl Iterator<Item = String> {
        self.listings.iter().flat_map(|(prefix, listing)| {
            listing.entries.iter().map(move |entry| joined(prefix, &entry.name))
        })
    }

    fn list(&self, prefix: &str) -> Result<Listing> {
        let folder = self.root.subfolder(prefix);
        if let Some(manifest) = self.manifest
            && !folder.can_list()
        {
            return Ok(Listing { folder, entries: manifest_entries(manifest, prefix) });
        }
        let entries = match folder.list() {
            Ok(entries) => entries,
            // A pattern may name a folder that is not there, but the root must be.
            Err(error) if error.kind() == ErrorKind::NotFound && !prefix.is_empty() => Vec::new(),
            Err(error) => return Err(error),
        };
        Ok(Listing { folder, entries })
    }
}

/// The pattern without empty parts and `.`. One that leaves the root is refused.
fn normalized(pattern: &str) -> Result<String> {
    if pattern.starts_with('/')
        || pattern.contains("://")
        || pattern.split('/').any(|part| part == "..")
    {
        return Err(Error::denied(format!("the pattern {pattern:?} leads out of the dataset")));
    }
    let parts: Vec<_> = pattern.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    Ok(parts.join("/"))
}

/// The manifest's shards in the folder `prefix`, as a listing of it would give them.
fn manifest_entries(manifest: &Manifest, prefix: &str) -> Vec<Entry> {
    let start = joined(prefix, "");
    let mut entries = Vec::new();
    for shard in &manifest.shards {
        if let Some(name) = shard.path.strip_prefix(&start) {
            let version = shard.checksum.clone();
            entries.push(Entry { name: name.to_owned(), size: shard.size, version });
        }
    }
    entries
}
