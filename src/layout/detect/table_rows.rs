//! Makes rows of a source's tables, and accounts for the files that they miss or leave out.
//!
//! Tables that were only guessed to be the source's turn out here to be strays, if their rows do not
//! fit the videos.

use std::collections::HashSet;

use super::files::Picker;
use super::row_splits::add_untabled_folders;
use super::table_search::{Attempt, Search};
use super::{Request, SourceFiles};
use crate::base::{Error, Result};
use crate::blob::{Blob, Listing, redacted};
use crate::layout::archives::FileTree;
use crate::layout::findings::{Findings, some_of};
use crate::layout::lister::ListedFile;
use crate::layout::paths::is_outside;
use crate::layout::samples::videos_of;
use crate::storage::{FileOrFolder, Folder};

/// The tables that give a source's rows.
#[derive(Default)]
pub(super) struct FoundTables {
    pub(super) names: Vec<String>,
    reason: &'static str,
    /// The file itself, if the caller named it.
    pub(super) named: Option<Blob>,
    /// Whether a keyword in a table's own name gives its rows their split.
    pub(super) are_named_after_splits: bool,
    /// Whether they are strays if they name no file that is there.
    pub(super) is_guess: bool,
    /// Whether they are strays unless they name half of the videos.
    is_doubtful: bool,
}

impl FoundTables {
    pub(super) fn new(names: Vec<&str>, reason: &'static str) -> Self {
        Self { names: names.into_iter().map(str::to_owned).collect(), reason, ..Self::default() }
    }

    pub(super) fn named(name: String, file: Blob) -> Self {
        Self { names: vec![name], named: Some(file), ..Self::default() }
    }

    pub(super) fn of_shards(shards: &[ListedFile]) -> Option<Self> {
        let names = Vec::from_iter(shards.iter().map(|file| file.entry.name.as_str()));
        let found = Self::new(names, "its Parquet files name the videos").named_after_splits();
        if shards.is_empty() { None } else { Some(found) }
    }

    pub(super) fn named_after_splits(self) -> Self {
        Self { are_named_after_splits: true, ..self }
    }

    pub(super) fn guess(&mut self, is_doubtful: bool) {
        (self.is_guess, self.is_doubtful) = (true, is_doubtful);
    }
}

pub(super) enum TableRows {
    Read(Box<SourceFiles>),
    /// The tables do not describe the videos of this tree.
    Stray(Box<FileTree>),
}

impl Request<'_> {
    pub(super) fn read_tables(
        &self,
        tables: &FoundTables,
        source: FileTree,
        picker: Picker,
        findings: &mut Findings,
    ) -> Result<TableRows> {
        if tables.named.is_none() && !tables.is_guess {
            self.conclude("metadata tables", tables.reason, findings);
        }
        let (home, mut tree) = match &self.metadata.root {
            Some(root) => (Some(source), self.tree_at(root, findings)?),
            None => (None, source),
        };
        let search = Search { request: self, tables, picker, home: home.as_ref() };
        let attempt = match search.run(&mut tree, findings) {
            Err(error) if tables.is_doubtful && error.is_about_the_data() => {
                findings.notes.push(format!("passed over {error}"));
                return Ok(TableRows::Stray(Box::new(tree)));
            }
            outcome => outcome?,
        };
        let Attempt { mut table, findings: of_tables, .. } = attempt;

        let mut used = vec![false; tree.len()];
        let mut missing = Vec::new();
        let mut is_any_found = false;
        for (index, link) in table.files.iter().enumerate() {
            if let Some(file) = table.files.entry_in(&tree.entries, index) {
                tree.check_name_is_unique(file)?;
                used[file] = true;
            } else if !is_outside(link) && tree.root.can_list() {
                missing.push(redacted(link));
                continue;
            } else if home.as_ref().is_some_and(FileTree::is_remote) {
                check_stays_remote(link)?;
            }
            is_any_found = true;
        }
        if tables.is_guess {
            let videos = videos_of(&tree, table.medium);
            let named = videos.iter().filter(|file| used[**file as usize]).count();
            if !videos.is_empty()
                && (!is_any_found || (tables.is_doubtful && 2 * named < videos.len()))
            {
                findings.notes.push(format!(
                    "no rows or splits come from {}, where {named} of the {} videos are named; give \
                     a table as the source to read it, with --root if its files lie elsewhere",
                    some_of(&tables.names),
                    videos.len()
                ));
                return Ok(TableRows::Stray(Box::new(tree)));
            }
            self.conclude("metadata tables", tables.reason, findings);
        }
        findings.notes.extend(of_tables.notes);
        findings.faults.extend(of_tables.faults);
        findings.split_reasons = of_tables.split_reasons;
        findings.note_files("some rows will fail when they are read, as there is no", &missing);

        if let Picker::Card(card) = picker {
            if home.is_none() && self.metadata.split_column.is_none() {
                card.add_untabled_videos(&mut table, &tree, &mut used, findings)?;
            }
            // The rest of the folder is told of as what the card does not match.
            for (file, is_used) in used.iter_mut().enumerate() {
                *is_used |= home.is_none() && !card.picks_file(&tree, file);
            }
        } else if tables.is_guess && tables.are_named_after_splits && self.splits_by_name() {
            add_untabled_folders(&mut table, &tree, &mut used, findings)?;
        }
        let strays = self.note_unread_files(tables, picker, home.as_ref(), &tree, used, findings);
        Ok(TableRows::Read(Box::new(SourceFiles { strays, ..SourceFiles::new(table, tree) })))
    }

    /// Gives the media in no row that a build should list.
    fn note_unread_files(
        &self,
        tables: &FoundTables,
        picker: Picker,
        home: Option<&FileTree>,
        tree: &FileTree,
        mut used: Vec<bool>,
        findings: &mut Findings,
    ) -> Vec<String> {
        if let Some(home) = home {
            let read: HashSet<&str> = tables.names.iter().map(String::as_str).collect();
            // The root may lie in the source, and its files are told of below.
            let root = format!("{}/", tree.root.location().trim_end_matches('/'));
            let is_in_root =
                |name| home.root.location_of(name).is_ok_and(|at| at.starts_with(&root));
            let names = (0..home.len()).map(|file| home.name(file));
            let used = Vec::from_iter(names.map(|name| read.contains(name) || is_in_root(name)));
            self.note_unused_files(home, &used, false, findings);
        } else {
            for file in tables.names.iter().filter_map(|name| tree.find(name)) {
                used[file] = true;
            }
        }
        // A pattern's tree that is no longer picked has been widened to its whole folder.
        let is_shared = home.is_some()
            || matches!(picker, Picker::Table)
            || (matches!(picker, Picker::Pattern) && !tree.is_picked);
        self.note_unused_files(tree, &used, is_shared, findings)
    }

    /// The files in the folder or archive that the caller gave as the root.
    fn tree_at(&self, root: &str, findings: &mut Findings) -> Result<FileTree> {
        match self.context.find(root)? {
            FileOrFolder::Folder(folder) => {
                let entries =
                    if folder.can_list() { folder.listing()? } else { Listing::default() };
                Ok(FileTree::new(folder, entries, self.context))
            }
            FileOrFolder::File { blob, .. } => {
                let archive = Folder::archive(blob, self.context)
                    .map_err(|error| error.followed_by("; --root takes a folder or an archive"))?;
                FileTree::of_archive(archive, |_| true, self.context, findings)
            }
        }
    }
}

/// A table on a server may lead into the root that the caller gave, and to no other local file.
fn check_stays_remote(link: &str) -> Result<()> {
    let is_remote = ["http://", "https://", "hf://"].iter().any(|scheme| link.starts_with(scheme));
    if is_outside(link) && !is_remote {
        let why = "a remote table cannot name a file outside the root";
        return Err(Error::denied(why).in_file(redacted(link)));
    }
    Ok(())
}
