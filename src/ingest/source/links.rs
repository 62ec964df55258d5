//! Looks up the files that a source's rows name, and leaves out the rows of those that fail.
//!
//! A file that the source's listing has costs nothing. Any other, such as a URL, is opened to learn
//! its size and version, several at a time.

use std::collections::HashMap;

use crate::base::{Error, Result, try_map};
use crate::blob::{Entry, redacted};
use crate::layout::{FileTable, FileTree, Findings, MAX_LOOKUPS, version_of};
use crate::storage::Context;

/// What is known of a file that a row names.
#[derive(Clone)]
pub(super) enum FileState {
    /// It has this index in the source's tree.
    Listed(usize),
    /// It was opened by its link. The entry's name is an absolute location.
    Linked { entry: Box<Entry>, is_remote: bool },
    /// A dataset embeds it, and it has this index among those cells. It is to be shared.
    Embedded { entry: Box<Entry>, cell: usize },
    /// It cannot be opened, and its rows are left out.
    Bad(Error),
}

impl FileState {
    pub(super) fn is_remote(&self) -> bool {
        matches!(self, Self::Linked { is_remote: true, .. })
    }
}

pub(super) struct FileLookup<'a> {
    pub(super) tree: Option<&'a FileTree>,
    /// Rooted at the folder that the links start from.
    pub(super) context: &'a Context,
    /// Whether links are held to the rules for copying somebody else's files.
    pub(super) is_restricted: bool,
}

impl FileLookup<'_> {
    /// The state of each of a table's files, some of which are `known` by their indices.
    pub(super) fn states(
        &self,
        table: &FileTable,
        known: &HashMap<usize, FileState>,
    ) -> Result<Vec<FileState>> {
        let are_all_listed = table.files.iter().all(|link| self.listed(link).is_some());
        let threads = if are_all_listed { 1 } else { MAX_LOOKUPS };
        try_map(table.files.iter().enumerate(), threads, |(file, link)| match known.get(&file) {
            Some(state) => Ok(state.clone()),
            None => self.state(link),
        })
    }

    fn listed(&self, link: &str) -> Option<usize> {
        self.tree?.find(link)
    }

    fn state(&self, link: &str) -> Result<FileState> {
        if let Some(index) = self.listed(link) {
            return Ok(FileState::Listed(index));
        }
        self.context.cancel().check()?;
        match self.follow(link) {
            Err(error) if error.is_about_the_data() => {
                Ok(FileState::Bad(error.only_in_file(redacted(link))))
            }
            outcome => outcome,
        }
    }

    fn follow(&self, link: &str) -> Result<FileState> {
        let file = if self.is_restricted {
            self.context.open_link_to_copy(link)?
        } else {
            self.context.open_link(link)?
        };
        let location = self.context.resolve_link(link)?;
        let version = version_of(&location, &file);
        let entry = Box::new(Entry { name: location, size: file.len(), version });
        Ok(FileState::Linked { entry, is_remote: file.is_remote() })
    }
}

/// Takes each row that names a bad file out of its split, and adds a fault for it.
pub(super) fn drop_bad_rows(table: &mut FileTable, files: &[FileState], findings: &mut Findings) {
    for (split, rows) in std::mem::take(&mut table.splits) {
        let mut good_rows = Vec::with_capacity(rows.len());
        for row in rows {
            match first_fault(table, files, row) {
                Some(fault) => findings.faults.push(fault.clone()),
                None => good_rows.push(row),
            }
        }
        table.splits.insert(split, good_rows);
    }
}

fn first_fault<'a>(table: &FileTable, files: &'a [FileState], row: usize) -> Option<&'a Error> {
    for file in table.files_of(row) {
        if let FileState::Bad(fault) = &files[file] {
            return Some(fault);
        }
    }
    None
}
