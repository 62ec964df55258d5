//! Picking a dataset's files out of a folder: globs, and sets of numbered shards.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;

use globset::GlobBuilder;
use regex::Regex;

use super::media_folder::is_junk;
use crate::base::{Error, ErrorKind, Result};
use crate::blob::Entry;
use crate::shard::{Manifest, path_in};
use crate::storage::Folder;

pub(crate) fn has_wildcards(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// The folders before a pattern's first wildcard, or before its last part, and the rest.
pub(crate) fn split_pattern(pattern: &str) -> (&str, &str) {
    let fixed = &pattern[..pattern.find(['*', '?', '[']).unwrap_or(pattern.len())];
    fixed.rfind('/').map_or(("", pattern), |end| (&pattern[..end], &pattern[end + 1..]))
}

/// A file, by the folder that listed it.
#[derive(Clone, Debug)]
pub(super) struct Listed {
    pub(super) folder: Folder,
    pub(super) name: String,
    /// Its name from the dataset's root, its size and its version.
    pub(super) entry: Entry,
}

/// Lists only the folders that patterns reach, each once.
pub(super) struct Lister<'a> {
    root: &'a Folder,
    /// Stands in for a listing where a server has none.
    manifest: Option<&'a Manifest>,
    listings: HashMap<String, (Folder, Vec<Entry>)>,
}

impl<'a> Lister<'a> {
    pub(super) fn new(root: &'a Folder, manifest: Option<&'a Manifest>) -> Self {
        Self { root, manifest, listings: HashMap::new() }
    }

    /// The files that match, by name. Hidden files count only where the pattern spells them out.
    pub(super) fn matches(&mut self, pattern: &str) -> Result<Vec<Listed>> {
        if pattern.starts_with('/')
            || pattern.contains("://")
            || pattern.split('/').any(|part| part == "..")
        {
            return Err(Error::denied(format!("the pattern {pattern:?} leads out of the dataset")));
        }
        let parts: Vec<_> = pattern.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        let pattern = parts.join("/");
        let (prefix, rest) = split_pattern(&pattern);
        let glob = GlobBuilder::new(rest).literal_separator(true).build();
        let glob = glob.map_err(|error| {
            Error::invalid(format!("{pattern:?} is not a pattern: {}", error.kind()))
        })?;
        let glob = glob.compile_matcher();
        if !self.listings.contains_key(prefix) {
            self.listings.insert(prefix.to_owned(), self.list(prefix)?);
        }
        let (folder, entries) = &self.listings[prefix];
        let found = entries.iter().filter(|entry| {
            entry.name == rest || (!is_junk(&entry.name) && glob.is_match(&entry.name))
        });
        let listed = found.map(|entry| Listed {
            folder: folder.clone(),
            name: entry.name.clone(),
            entry: Entry { name: joined(prefix, &entry.name), ..entry.clone() },
        });
        Ok(listed.collect())
    }

    fn list(&self, prefix: &str) -> Result<(Folder, Vec<Entry>)> {
        let folder = self.root.subfolder(prefix);
        let entries = match self.manifest.filter(|_| !folder.can_list()) {
            Some(manifest) => {
                let start = joined(prefix, "");
                let entries = manifest.shards.iter().filter_map(|shard| {
                    let name = shard.path.strip_prefix(&start)?.to_owned();
                    Some(Entry { name, size: shard.size, version: shard.checksum.clone() })
                });
                entries.collect()
            }
            None => match folder.list() {
                Err(error) if error.kind() == ErrorKind::NotFound && !prefix.is_empty() => {
                    Vec::new()
                }
                entries => entries?,
            },
        };
        Ok((folder, entries))
    }

    /// Refuses files of a numbered set that the folder does not hold in full.
    pub(super) fn check_numbering(&self, files: &[Listed]) -> Result<()> {
        let wanted: BTreeSet<_> =
            files.iter().filter_map(|file| Some(numbering(&file.entry.name)?.0)).collect();
        let mut sets: BTreeMap<_, BTreeSet<usize>> = BTreeMap::new();
        for (prefix, (_, entries)) in self.listings.iter().filter(|_| !wanted.is_empty()) {
            let numbered =
                entries.iter().filter_map(|entry| numbering(&joined(prefix, &entry.name)));
            numbered
                .filter(|(set, _)| wanted.contains(set))
                .for_each(|(set, index)| _ = sets.entry(set).or_default().insert(index));
        }
        for ((stem, count, extension), found) in
            sets.into_iter().filter(|((_, count, _), found)| found.len() < *count)
        {
            let first = usize::from(found.contains(&count));
            if let Some(index) = (first..).find(|index| !found.contains(index)) {
                let why =
                    format!("this shard is missing: the folder has {} of {count}", found.len());
                let name = format!("{stem}-{index:05}-of-{count:05}.{extension}");
                return Err(Error::not_found(why).in_shard(path_in(self.root, &name)));
            }
        }
        Ok(())
    }
}

pub(super) fn joined(folder: &str, name: &str) -> String {
    if folder.is_empty() {
        name.to_owned()
    } else {
        format!("{}/{name}", folder.trim_end_matches('/'))
    }
}

/// The stem, count and extension that a set of shards share, and this one's index.
fn numbering(name: &str) -> Option<((String, usize, String), usize)> {
    static NUMBERED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(.*)-([0-9]{5,})-of-([0-9]{5,})[^/]*\.([^./]+)$").expect("a valid pattern")
    });
    let (_, [stem, index, count, extension]) = NUMBERED.captures(name)?.extract();
    Some(((stem.to_owned(), count.parse().ok()?, extension.to_owned()), index.parse().ok()?))
}
