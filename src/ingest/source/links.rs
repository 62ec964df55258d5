//! Looks up the files that a source's rows name, and leaves out the rows of those that fail.
//!
//! A file that the source's listing has costs nothing. Any other, such as a URL, is opened to learn
//! its size and version, several at a time.

use super::stored::SharedCell;
use crate::base::{Error, Result, try_map};
use crate::blob::{Entry, Listing, redacted};
use crate::layout::{FileTable, FileTree, Findings, MAX_LOOKUPS, version_of};
use crate::storage::Context;

/// Files are looked up this many at a time, since an outcome takes more room than is kept of it.
const LOOKUP_BATCH: usize = 4096;

/// What is known of a file that a row names. Each has an index into where that is kept.
#[derive(Clone, Copy)]
pub(super) enum FileState {
    /// It is in the source's tree.
    Listed(u32),
    /// It was opened by its link.
    Opened(u32),
    /// A dataset embeds it, and it is to be shared.
    Shared(u32),
    /// It cannot be opened, and its rows are left out.
    Bad(u32),
}

#[derive(Default)]
pub(super) struct FileStates {
    /// One for each of the table's files.
    pub(super) of_file: Vec<FileState>,
    /// Each name is an absolute location, or is empty where the link is that already.
    pub(super) opened: Listing,
    pub(super) shared: Vec<SharedCell>,
    faults: Vec<Error>,
    /// Whether any of the opened files is on a server.
    pub(super) is_remote: bool,
}

/// A file that was opened by its link.
struct OpenedFile {
    entry: Entry,
    is_remote: bool,
}

pub(super) struct FileLookup<'a> {
    pub(super) tree: Option<&'a FileTree>,
    /// Rooted at the folder that the links start from.
    pub(super) context: &'a Context,
    /// Whether links are held to the rules for copying somebody else's files.
    pub(super) is_restricted: bool,
}

impl FileLookup<'_> {
    /// The state of each of a table's files, some of which are `shared` cells.
    pub(super) fn states(&self, table: &FileTable, shared: Vec<SharedCell>) -> Result<FileStates> {
        let mut states = FileStates { shared, ..FileStates::default() };
        let mut unknown = Vec::new();
        for file in 0..table.files.len() {
            let listed = self.tree.and_then(|tree| table.files.entry_in(&tree.entries, file));
            let state = if let Some(entry) = listed {
                FileState::Listed(entry as u32)
            } else if let Ok(index) = states.shared.binary_search_by_key(&file, |cell| cell.file) {
                FileState::Shared(index as u32)
            } else {
                unknown.push(file);
                // It is replaced below.
                FileState::Bad(0)
            };
            states.of_file.push(state);
        }
        for batch in unknown.chunks(LOOKUP_BATCH) {
            let outcomes = try_map(batch, MAX_LOOKUPS, |file| self.look_up(&table.files[*file]))?;
            for (&file, outcome) in batch.iter().zip(outcomes) {
                states.of_file[file] = states.add(&table.files[file], outcome);
            }
        }
        Ok(states)
    }

    /// The file, or its fault. Any other error ends the build.
    fn look_up(&self, link: &str) -> Result<Result<OpenedFile>> {
        self.context.cancel().check()?;
        match self.follow(link) {
            Err(error) if !error.is_about_the_data() => Err(error),
            outcome => Ok(outcome.map_err(|fault| fault.only_in_file(redacted(link)))),
        }
    }

    fn follow(&self, link: &str) -> Result<OpenedFile> {
        let file = if self.is_restricted {
            self.context.open_link_to_copy(link)?
        } else {
            self.context.open_link(link)?
        };
        let location = self.context.resolve_link(link)?;
        let version = version_of(&location, &file);
        let entry = Entry { name: location, size: file.len(), version };
        Ok(OpenedFile { entry, is_remote: file.is_remote() })
    }
}

impl FileStates {
    fn add(&mut self, link: &str, outcome: Result<OpenedFile>) -> FileState {
        match outcome {
            Ok(OpenedFile { entry: Entry { name, size, version }, is_remote }) => {
                self.is_remote |= is_remote;
                self.opened.push(if name == link { "" } else { &name }, size, &version);
                FileState::Opened(self.opened.len() as u32 - 1)
            }
            Err(fault) => {
                self.faults.push(fault);
                FileState::Bad(self.faults.len() as u32 - 1)
            }
        }
    }

    /// Takes each row that names a bad file out of its split, and adds a fault for it.
    pub(super) fn drop_bad_rows(&self, table: &mut FileTable, findings: &mut Findings) {
        let mut splits = std::mem::take(&mut table.splits);
        for rows in splits.values_mut() {
            rows.retain(|row| {
                let fault = table.files_of(*row).find_map(|file| self.fault_of(file));
                findings.faults.extend(fault.cloned());
                fault.is_none()
            });
        }
        table.splits = splits;
    }

    fn fault_of(&self, file: usize) -> Option<&Error> {
        let FileState::Bad(fault) = self.of_file[file] else { return None };
        Some(&self.faults[fault as usize])
    }
}
