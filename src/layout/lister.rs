//! Picks a dataset's files out of its folder, by the globs of a card or of the caller.
//!
//! Only the folder before a glob's first wildcard is listed, only as deep as the glob goes, and only
//! once, so that opening one config of a large repo does not list the others. Where there are no
//! listings, as on a plain web server, the manifest stands in for them.

use std::collections::HashMap;
use std::sync::Arc;

use super::lookup::entry_of;
use super::paths::joined;
use super::patterns::{compile_glob, split_glob};
use super::shards::is_shard_name;
use crate::base::{Error, ErrorKind, Result};
use crate::blob::{Entry, Listing};
use crate::shard::Manifest;
use crate::storage::Folder;

/// So many shards that a card names are looked up one by one. For more, a listing is cheaper.
const MAX_NAMED_SHARDS: usize = 8;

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

struct ListedFolder {
    folder: Folder,
    entries: Arc<Listing>,
    /// How many levels were listed, if not all.
    depth: Option<usize>,
}

pub(super) struct Lister<'a> {
    root: &'a Folder,
    manifest: Option<&'a Manifest>,
    /// What the names start with that are left out of every listing.
    hidden: Option<String>,
    /// By the folder's name from the root.
    listings: HashMap<String, ListedFolder>,
    named_shards: usize,
}

impl<'a> Lister<'a> {
    pub(super) fn new(root: &'a Folder, manifest: Option<&'a Manifest>) -> Self {
        Self { root, manifest, hidden: None, listings: HashMap::new(), named_shards: 0 }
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
        if self.is_worth_a_lookup(prefix, rest) {
            self.named_shards += 1;
            return self.look_up(prefix, rest);
        }
        self.files_to_depth(prefix, glob.depth, |name| name == rest || glob.picks(name))
    }

    /// Whether `name` is one shard on a server, which may lie among any number of videos. A shard of
    /// a numbered set needs the listing, which shows whether the set is whole.
    fn is_worth_a_lookup(&self, prefix: &str, name: &str) -> bool {
        self.root.is_costly_to_list()
            && self.root.can_list()
            && self.hidden.is_none()
            && self.named_shards < MAX_NAMED_SHARDS
            && !self.listings.contains_key(prefix)
            && is_shard_name(name)
            && !name.contains(['*', '?', '[', '{', '\\'])
            && !name.contains("-of-")
    }

    fn look_up(&self, prefix: &str, name: &str) -> Result<Vec<ListedFile>> {
        let folder = self.root.subfolder(prefix);
        let Some(file) = folder.try_open(name)? else { return Ok(Vec::new()) };
        let entry = entry_of(self.root, joined(prefix, name), &file)?;
        Ok(vec![ListedFile { folder, name: name.to_owned(), entry }])
    }

    /// The files under `folder` whose names from there are `wanted`.
    pub(super) fn files_in(
        &mut self,
        folder: &str,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<ListedFile>> {
        self.files_to_depth(folder, None, wanted)
    }

    fn files_to_depth(
        &mut self,
        folder: &str,
        depth: Option<usize>,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<ListedFile>> {
        let prefix = normalized(folder)?;
        let ListedFolder { folder, entries, .. } = self.listing(&prefix, depth)?;
        let mut files = Vec::new();
        for file in (0..entries.len()).filter(|file| wanted(entries.name(*file))) {
            let entry = entries.entry(file);
            files.push(ListedFile {
                folder: folder.clone(),
                name: entry.name.clone(),
                entry: Entry { name: joined(&prefix, &entry.name), ..entry },
            });
        }
        Ok(files)
    }

    /// Every file under `folder`, named from the root. The listing is forgotten unless it is `kept`.
    pub(super) fn entries_in(&mut self, folder: &str, is_kept: bool) -> Result<Arc<Listing>> {
        let prefix = normalized(folder)?;
        let listed = self.listing(&prefix, None)?.entries.clone();
        if !is_kept {
            self.listings.remove(&prefix);
        }
        // A manifest lists its shards split by split.
        if prefix.is_empty() && listed.names().is_sorted() {
            return Ok(listed);
        }
        let mut entries = Listing::default();
        entries.append(&joined(&prefix, ""), &listed);
        entries.sort();
        Ok(entries.into())
    }

    /// The files in the root, at least to this depth, sorted.
    pub(super) fn into_entries(mut self, depth: Option<usize>) -> Result<Arc<Listing>> {
        Ok(self.listing("", depth)?.entries.clone())
    }

    fn listing(&mut self, prefix: &str, depth: Option<usize>) -> Result<&mut ListedFolder> {
        let levels = |depth: Option<usize>| depth.unwrap_or(usize::MAX);
        if self.listings.get(prefix).is_none_or(|listed| levels(listed.depth) < levels(depth)) {
            let mut listing = self.list(prefix, depth)?;
            if let Some(hidden) = &self.hidden {
                let entries = Arc::make_mut(&mut listing.entries);
                entries.retain(|name| !joined(prefix, name).starts_with(hidden));
            }
            self.listings.insert(prefix.to_owned(), listing);
        }
        Ok(self.listings.get_mut(prefix).expect("it was just listed"))
    }

    /// The names, from the root, of all files in the folders that were listed so far.
    pub(super) fn listed_names(&self) -> impl Iterator<Item = String> {
        self.listings.iter().flat_map(|(prefix, listing)| {
            listing.entries.names().map(move |name| joined(prefix, name))
        })
    }

    fn list(&self, prefix: &str, depth: Option<usize>) -> Result<ListedFolder> {
        let folder = self.root.subfolder(prefix);
        if let Some(manifest) = self.manifest
            && !folder.can_list()
        {
            let entries = manifest_entries(manifest, prefix).into();
            return Ok(ListedFolder { folder, entries, depth: None });
        }
        // What a server has listed already costs nothing, and tells which files are left out.
        let depth = depth.filter(|_| folder.local_path().is_some() || folder.is_costly_to_list());
        let listed = match depth {
            Some(depth) => folder.listing_to_depth(depth),
            None => folder.listing(),
        };
        let entries = match listed {
            Ok(entries) => entries,
            // A pattern may name a folder that is not there, but the root must be.
            Err(error) if error.kind() == ErrorKind::NotFound && !prefix.is_empty() => {
                Listing::default()
            }
            Err(error) => return Err(error),
        };
        Ok(ListedFolder { folder, entries: entries.into(), depth })
    }
}

/// The pattern without empty parts and `.`. One that leaves the root is refused.
pub(super) fn normalized(pattern: &str) -> Result<String> {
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
fn manifest_entries(manifest: &Manifest, prefix: &str) -> Listing {
    let start = joined(prefix, "");
    let mut entries = Listing::default();
    for shard in &manifest.shards {
        if let Some(name) = shard.path.strip_prefix(&start) {
            entries.push(name, shard.size, &shard.checksum);
        }
    }
    entries
}
