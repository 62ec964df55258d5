//! Finds where the files are that a source's tables name.
//!
//! Names start from the table's folder, or from the root that the caller gave. While some are
//! missing, the other places that people mean are tried in turn: the rest of the folder, its top,
//! the folder of the table's split, and the archives. So an archive on a server is opened only if a
//! row needs it.

use std::cell::OnceCell;

use super::Request;
use super::files::Picker;
use super::table_rows::FoundTables;
use super::which_tables::stem_of;
use crate::base::{ErrorKind, Result};
use crate::layout::archives::{FileTree, MountPoint};
use crate::layout::file_table::FileTable;
use crate::layout::findings::Findings;
use crate::layout::paths::{depth, folder_and_file, is_outside};
use crate::layout::splits::{split_in, split_of_word};
use crate::layout::tables::{TableReader, is_telling, kind_by_name};

/// The rows of the tables, with their files looked for in one way.
pub(super) struct Attempt {
    pub(super) table: FileTable,
    pub(super) findings: Findings,
    /// How many files are not there, or are in several archives.
    missing: usize,
}

/// The reading of one source's tables.
pub(super) struct Search<'a> {
    pub(super) request: &'a Request<'a>,
    pub(super) tables: &'a FoundTables,
    pub(super) picker: Picker<'a>,
    /// The tree that has the tables, if the files lie in another.
    pub(super) home: Option<&'a FileTree>,
}

/// The folder that a table's names start from.
#[derive(Clone, Copy)]
enum Start {
    TableFolder,
    Top,
    /// The folder `val` for the table `val.csv`.
    SplitFolder,
}

impl Start {
    fn of(self, table: &str, tree: &FileTree) -> String {
        let folder = match self {
            Self::TableFolder => folder_and_file(table).0,
            Self::Top => "",
            Self::SplitFolder => split_folder(table, tree).unwrap_or_default(),
        };
        folder.to_owned()
    }
}

/// The folder of media that is named after a table's split, and nearest the top. One such as `val`
/// comes before one such as `videos_val`.
fn split_folder<'t>(table: &str, tree: &'t FileTree) -> Option<&'t str> {
    let split = split_in(stem_of(table))?;
    let is_sound_alone = !tree.visible_names().any(is_telling);
    let is_media =
        |name: &&str| is_telling(name) || (is_sound_alone && kind_by_name(name).is_some());
    let media = tree.visible_names().filter(is_media);
    let folders = media.flat_map(|name| name.match_indices('/').map(|(slash, _)| &name[..slash]));
    let is_named = |folder: &&str| split_in(folder_and_file(folder).1) == Some(split);
    let has_other_words = |folder: &str| split_of_word(folder_and_file(folder).1).is_none();
    folders.filter(is_named).min_by_key(|folder| (has_other_words(folder), depth(folder)))
}

impl Search<'_> {
    /// The attempt that misses the fewest files. `tree` is left as that attempt saw it.
    pub(super) fn run(&self, tree: &mut FileTree, findings: &mut Findings) -> Result<Attempt> {
        let context = self.request.context;
        let is_named = matches!(self.picker, Picker::Table) && self.home.is_none();
        let is_member = |name: &String| tree.find(name).is_some_and(|file| tree.is_member(file));
        // Tables in archives stay where they were found.
        let is_fixed = self.home.is_none() && self.tables.names.iter().any(is_member);
        let is_loose_media = |file| !tree.is_member(file) && is_telling(tree.name(file));
        if !is_fixed && !tree.visible().any(is_loose_media) {
            tree.mount_archives(MountPoint::InPlace, |_| true, context, findings)?;
        }
        let mut best = if is_named { self.read_lazily(tree)? } else { self.read(tree)? };
        if best.missing == 0 || is_fixed {
            return Ok(best);
        }
        // A guess may be given up, and the picked files must then still be known.
        if tree.is_picked && !self.tables.is_guess && !tree.is_one_archive() && tree.root.can_list()
        {
            *tree = FileTree::new(tree.root.clone(), self.request.list(&tree.root)?, context);
            best = self.read(tree)?;
        }
        // A named table may lie among any archives, such as in a folder of downloads.
        let is_found = |link| tree.find(link).is_some();
        if best.missing == 0
            || !tree.has_archives()
            || (is_named && best.table.files.iter().any(is_found))
        {
            return Ok(best);
        }
        drop(best);
        let mut best: Option<(MountPoint, Attempt)> = None;
        for point in [MountPoint::InPlace, MountPoint::Stem, MountPoint::OwnFolder] {
            tree.mount_archives(point, |name| !is_named || depth(name) < 2, context, findings)?;
            let attempt = self.read(tree)?;
            if attempt.missing == 0 {
                return Ok(attempt);
            }
            if best.as_ref().is_none_or(|(_, best)| attempt.missing < best.missing) {
                best = Some((point, attempt));
            }
        }
        let (point, best) = best.expect("each point gave an attempt");
        tree.mount_archives(point, |_| true, context, findings)?;
        Ok(best)
    }

    /// Tables that are named after splits may mean another start, if they miss half of their files.
    fn read(&self, tree: &FileTree) -> Result<Attempt> {
        let listed = || Some(tree).filter(|tree| tree.root.can_list());
        let usual = if self.home.is_some() { Start::Top } else { Start::TableFolder };
        let mut best = self.read_with(tree, &listed, usual)?;
        for start in [Start::Top, Start::SplitFolder] {
            let differs = |table: &String| start.of(table, tree) != usual.of(table, tree);
            if self.tables.are_named_after_splits
                && best.missing > 0
                && 2 * best.missing >= best.table.files.len()
                && self.tables.names.iter().any(differs)
            {
                let other = self.read_with(tree, &listed, start)?;
                if other.missing < best.missing {
                    best = other;
                }
            }
        }
        Ok(best)
    }

    /// Lists the table's folder into `tree` only if a row names a file there.
    fn read_lazily(&self, tree: &mut FileTree) -> Result<Attempt> {
        let listed = OnceCell::new();
        // The rows may name files in the output, which must not look missing.
        let list = || {
            Some(FileTree::new(tree.root.clone(), tree.root.listing().ok()?, self.request.context))
        };
        let attempt =
            self.read_with(tree, &|| listed.get_or_init(list).as_ref(), Start::TableFolder)?;
        if let Some(listed) = listed.into_inner().flatten() {
            *tree = listed;
        }
        Ok(attempt)
    }

    /// `listed` gives the tree to look for files in, or `None` if their folder cannot be listed.
    fn read_with<'t>(
        &self,
        tree: &FileTree,
        listed: &dyn Fn() -> Option<&'t FileTree>,
        start: Start,
    ) -> Result<Attempt> {
        let Self { request, tables, .. } = self;
        let home = self.home.unwrap_or(tree);
        let reader = TableReader {
            open: &|name| tables.named.clone().map_or_else(|| home.open(name), Ok),
            open_file: &|name| tree.open(name),
            try_open: &|name| match home.find(name) {
                Some(_) => home.open(name).map(Some),
                None if tables.named.is_some() && home.root.can_list() => home.root.try_open(name),
                None => Ok(None),
            },
            listing: &|| listed().map(|tree| &tree.entries),
            start_of: &|table| start.of(table, tree),
            assign_splits: &|table, parts, findings| {
                request.place_table_rows(table, parts, tables, self.picker, tree, findings);
            },
            options: request.metadata,
            context: request.context,
            bad_rows: request.bad_rows(),
            // As in `videofolder`, an exported folder opens with its classes as names.
            names_classes: !request.is_build(),
        };
        let mut findings = Findings::default();
        let names: Vec<&str> = tables.names.iter().map(String::as_str).collect();
        let table = reader.read(&names, &mut findings)?;
        let is_missing = |file: &usize| {
            let is_absent = |tree: &FileTree| match table.files.entry_in(&tree.entries, *file) {
                Some(found) => tree.check_name_is_unique(found).is_err(),
                None => true,
            };
            !is_outside(&table.files[*file]) && listed().is_some_and(is_absent)
        };
        let missing = (0..table.files.len()).filter(is_missing).count()
            + findings.faults.iter().filter(|fault| fault.kind() == ErrorKind::NotFound).count();
        Ok(Attempt { table, findings, missing })
    }
}
