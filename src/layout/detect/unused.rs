//! The files that are in no row, none of which is passed over in silence but for litter.
//!
//! Where a card picks the files, the rest of the folder has not been listed. It is listed now,
//! unless the card picks shards on a server and the caller does not want everything.

use std::collections::HashSet;

use super::folder::FolderReader;
use super::probe::NamedFiles;
use super::row_splits::CardSplits;
use super::{Detail, Request, SourceFiles};
use crate::base::{ErrorKind, Result};
use crate::layout::archives::{FileTree, is_archive_name};
use crate::layout::contents::{SplitContents, Splits};
use crate::layout::file_table::FileTable;
use crate::layout::findings::Findings;
use crate::layout::media_folder::{describes_the_folder, is_junk, is_sound_name, is_video_name};
use crate::layout::paths::folder_and_file;
use crate::layout::tables::{is_table_name, is_telling, kind_by_name};
use crate::layout::{save_to_disk, shards};
use crate::shard::MANIFEST;

/// The rows of a split are searched for the files beside it if there are at most this many.
const MAX_ROWS_SEARCHED: usize = 20_000;

impl Request<'_> {
    /// Notes the files of a tree that are not `used`, and gives those that are media. With
    /// `is_shared`, the folder may hold anything, and only its media get a note.
    pub(super) fn note_unused_files(
        &self,
        tree: &FileTree,
        used: &[bool],
        is_shared: bool,
        findings: &mut Findings,
    ) -> Vec<String> {
        let output = self.output_prefix(&tree.root).filter(|prefix| !prefix.is_empty());
        let (mut media, mut others) = (Vec::new(), Vec::new());
        let uses_sound = tree.visible().any(|file| used[file] && is_sound_name(tree.name(file)));
        for file in tree.visible().filter(|file| !used[*file]) {
            let name = tree.name(file);
            if describes_the_folder(name) || output.as_ref().is_some_and(|to| name.starts_with(to))
            {
                continue;
            }
            if is_telling(name) || (uses_sound && is_sound_name(name)) {
                media.push(name);
            } else {
                others.push(name);
            }
        }
        findings.note_unused("no row names", &media);
        if is_shared {
            let tables = others.into_iter().filter(|name| is_table_name(name));
            findings.unused.extend(tables.map(str::to_owned));
            return Vec::new();
        }
        findings.note_unused("the dataset has no use for", &others);
        media.into_iter().map(str::to_owned).collect()
    }
}

/// Whether a file could have given rows.
fn is_data(name: &str) -> bool {
    is_video_name(name)
        || is_sound_name(name)
        || is_archive_name(name)
        || shards::is_shard_name(name)
        || is_table_name(name)
}

impl FolderReader<'_> {
    /// The names of the folder's files, as far as they are worth finding out, without litter.
    fn names_around(&mut self, has_shards: bool) -> Result<Vec<String>> {
        let (root, detail) = (self.declaration.root, self.request.detail);
        // What one config leaves out is most likely another's.
        if detail == Detail::Nothing
            || (detail == Detail::Cheap && self.declaration.has_other_configs)
        {
            return Ok(Vec::new());
        }
        if root.can_list() && (detail == Detail::Everything || !root.is_remote() || !has_shards) {
            // The rows can be read without it.
            if let Err(error) = self.lister.files_in("", |_| false)
                && error.kind() == ErrorKind::Cancelled
            {
                return Err(error);
            }
        }
        let is_told = |name: &String| !is_junk(name) && !describes_the_folder(name);
        let mut names: Vec<String> = self.lister.listed_names().filter(is_told).collect();
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    /// Lists all of `names`, and warns of them, or with `only_data` of those that could give rows.
    fn note_left_out(&mut self, what: &str, names: Vec<String>, only_data: bool) {
        let is_told =
            |name: &String| !self.declaration.has_other_configs && (!only_data || is_data(name));
        let (told, others): (Vec<_>, Vec<_>) = names.into_iter().partition(is_told);
        self.findings.note_unused(what, &told);
        self.findings.unused.extend(others);
    }

    /// Notes the files that the card's patterns do not match, and that no table has named.
    pub(super) fn note_unpicked_files(
        &mut self,
        card: &CardSplits,
        table: &FileTable,
        tree: &FileTree,
    ) -> Result<()> {
        let mut names = self.names_around(false)?;
        let mut archives = HashSet::new();
        for file in table.files.iter().filter_map(|link| tree.find(link)) {
            archives.extend(tree.archive_of(file));
        }
        names.retain(|name| {
            !card.picks(name) && !table.files.contains(name) && !archives.contains(name.as_str())
        });
        self.note_left_out("the card's patterns do not match", names, false);
        Ok(())
    }

    /// Notes the files that lie outside a config's `data_dir`, and that no table has named.
    pub(super) fn note_files_outside_data_dir(&mut self, files: &SourceFiles) -> Result<()> {
        let folder = &files.tree.data_dir;
        if folder.is_empty() {
            return Ok(());
        }
        let mut names = self.names_around(false)?;
        names.retain(|name| !name.starts_with(folder) && !files.table.files.contains(name));
        self.note_left_out("the card's data_dir leaves out", names, false);
        Ok(())
    }

    /// Notes the files that are neither among the shards of `splits` nor named by their rows.
    pub(super) fn note_files_beside_shards(
        &mut self,
        splits: &Splits,
        is_declared: bool,
    ) -> Result<()> {
        let mut names = self.names_around(true)?;
        let root = self.declaration.root;
        // A split that is refused tells of its own files.
        if names.is_empty() || splits.values().any(Result::is_err) {
            return Ok(());
        }
        let mut own = HashSet::new();
        for contents in splits.values().flatten() {
            if let SplitContents::Shards { files, .. } = contents {
                own.extend(
                    files.iter().filter_map(|file| file.folder.location_of(&file.name).ok()),
                );
            }
        }
        let manifest = self.declaration.manifest();
        let stored: HashSet<&String> =
            manifest.iter().flat_map(|manifest| &manifest.files).collect();
        let is_own = |name: &String| {
            name == MANIFEST
                || stored.contains(name)
                // What lies in `files/` may belong to a split that the manifest no longer has.
                || (manifest.is_some() && name.starts_with("files/"))
                || save_to_disk::is_own_file(folder_and_file(name).1)
                || root.location_of(name).is_ok_and(|location| own.contains(&location))
        };
        names.retain(|name| !is_own(name));

        let may_be_named = |name: &String| kind_by_name(name).is_some() || is_archive_name(name);
        let mut what = "the folder holds a dataset, so its rows are read, and not";
        if names.iter().any(may_be_named) {
            match self.named_files(splits)? {
                Some(named) => names.retain(|name| !named.has(name)),
                None => what = "the folder holds a dataset, so only its rows can lead to",
            }
        }
        self.note_left_out(what, names, is_declared);
        Ok(())
    }

    /// The names in all rows, unless reading them would cost too much.
    fn named_files(&self, splits: &Splits) -> Result<Option<NamedFiles>> {
        if self.declaration.root.is_remote() {
            return Ok(None);
        }
        let mut named = NamedFiles::default();
        let context = self.request.context;
        for contents in splits.values().flatten() {
            if let SplitContents::Shards { files, declared } = contents
                && !named.add_split(files, declared.as_ref(), MAX_ROWS_SEARCHED, context)?
            {
                return Ok(None);
            }
        }
        Ok(Some(named))
    }
}
