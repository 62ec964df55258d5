//! What a source holds: its rows, and the size and version of each file that they name.

mod address;
mod discover;
mod patterns;
mod samples;
mod stored;
mod tree;

use std::os::unix::fs::MetadataExt;

pub(super) use self::address::{Address, Opener};
pub(super) use self::discover::Discovery;
pub(super) use self::stored::Origin;
use self::stored::Stored;
use self::tree::Tree;
use super::report::SkippedFile;
use crate::base::{Error, Result, try_map};
use crate::blob::{Blob, Entry, redacted};
use crate::feature::storage;
use crate::layout::tables::{FileRefs, FileTable, Findings, is_outside};
use crate::metadata::composed;
use crate::storage::Context;

pub(super) struct Source {
    pub(super) sheet: FileTable,
    /// One for each of `sheet.files`.
    files: Vec<File>,
    tree: Option<Tree>,
    /// Set if the source is a dataset, whose plain values and embedded cells `sheet` does not hold.
    pub(super) stored: Option<Stored>,
    pub(super) findings: Findings,
    /// Media files that no row names.
    pub(super) strays: Vec<SkippedFile>,
    pub(super) is_remote: bool,
}

enum File {
    /// A place in the tree.
    Listed(usize),
    /// The entry's name is an absolute location.
    Linked(Box<Entry>),
    /// It cannot be opened, and its rows are gone.
    Bad(Error),
}

impl Source {
    /// Looks up every file that the tree does not list with `open`, and drops the rows of those that fail.
    fn new(
        mut sheet: FileTable,
        tree: Option<Tree>,
        open: impl Fn(&str) -> Result<(String, Blob)> + Sync,
        mut findings: Findings,
        context: &Context,
    ) -> Result<Self> {
        let listed = |link: &str| tree.as_ref()?.find(link);
        let has_links = sheet.files.iter().any(|link| listed(link).is_none());
        let files = try_map(&sheet.files, if has_links { LOOKUPS } else { 1 }, |link| {
            if let Some(place) = listed(link) {
                return Ok((File::Listed(place), false));
            }
            context.cancel().check()?;
            match open(link) {
                Ok((name, blob)) => {
                    let identity = || blob.identity().map(|identity| format!("{identity:x}"));
                    let version = modified(&name).or_else(identity).unwrap_or_default();
                    Ok((
                        File::Linked(Entry { name, size: blob.len(), version }.into()),
                        blob.is_remote(),
                    ))
                }
                Err(error) if error.is_about_the_data() => {
                    Ok((File::Bad(error.only_in_file(redacted(link))), false))
                }
                Err(error) => Err(error),
            }
        })?;
        let is_remote = files.iter().any(|(_, is_remote)| *is_remote)
            || tree.as_ref().is_some_and(Tree::is_remote);
        let files: Vec<File> = files.into_iter().map(|(file, _)| file).collect();
        let mut splits = std::mem::take(&mut sheet.splits);
        for rows in splits.values_mut() {
            rows.retain(|row| {
                let fault =
                    sheet.slots(*row).flat_map(FileRefs::files).find_map(|file| {
                        match &files[*file] {
                            File::Bad(fault) => Some(fault.clone()),
                            _ => None,
                        }
                    });
                fault.map(|fault| findings.faults.push(fault)).is_none()
            });
        }
        sheet.splits = splits;
        Ok(Self { sheet, files, tree, stored: None, findings, strays: Vec::new(), is_remote })
    }

    fn listed(&self, file: usize) -> Option<(&Tree, usize)> {
        let File::Listed(place) = self.files[file] else { return None };
        Some((self.tree.as_ref()?, place))
    }

    fn entry(&self, file: usize) -> Option<&Entry> {
        match &self.files[file] {
            File::Linked(entry) => Some(entry),
            _ => self.listed(file).map(|(tree, place)| &tree.entries[place]),
        }
    }

    pub(super) fn size(&self, file: usize) -> u64 {
        self.entry(file).map_or(0, |entry| entry.size)
    }

    /// Changes when the file's content does.
    pub(super) fn version(&self, file: usize) -> &str {
        self.entry(file).map_or("", |entry| &entry.version)
    }

    /// The name that the dataset keeps for a file. It tells nothing of this machine.
    pub(super) fn name(&self, file: usize) -> String {
        let link = self.sheet.files[file].as_str();
        let unlisted = if is_outside(link) { storage::file_name(link) } else { link };
        composed(self.listed(file).map_or(unlisted, |(tree, place)| tree.own_name(place))).into()
    }

    pub(super) fn address(&self, file: usize) -> Result<Address> {
        match self.listed(file) {
            Some((tree, place)) => tree.address(place),
            None => Ok(Address::Plain(
                self.entry(file).map(|entry| entry.name.clone()).unwrap_or_default(),
            )),
        }
    }
}

/// How many files are looked up at a time. Each may be a round trip.
const LOOKUPS: usize = 16;

/// A local file's time of change, which unlike its inode is the same on every machine of a cluster.
fn modified(location: &str) -> Option<String> {
    let file = std::fs::metadata(location.rsplit("::").next()?).ok()?;
    Some(format!("{}.{:09}", file.mtime(), file.mtime_nsec()))
}
