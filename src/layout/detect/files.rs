//! Rows of files that are not shards.
//!
//! They come from metadata tables if there are any, and else from the samples that the files' names
//! make. Tables that turn out to be strays are set aside, and the search goes on without them.

use indexmap::IndexSet;

use super::row_splits::CardSplits;
use super::table_rows::{FoundTables, TableRows};
use super::which_tables::TableFinder;
use super::{Purpose, Request, SourceFiles};
use crate::base::{Error, Result};
use crate::blob::{Blob, Listing, has_extension};
use crate::layout::ConfigRules;
use crate::layout::archives::{FileTree, MountPoint, is_archive_name};
use crate::layout::findings::{Findings, some_of};
use crate::layout::lister::ListedFile;
use crate::layout::media_folder::is_sound_name;
use crate::layout::medium::Medium;
use crate::layout::samples::{Grouping, Labelling, SampleFolder, SampleRows};
use crate::layout::splits::MediaSplits;
use crate::layout::tables;
use crate::storage::Folder;

/// Who chose the files of a tree among those of its folder.
#[derive(Clone, Copy)]
pub(super) enum Picker<'a> {
    /// The tree has them all.
    Nobody,
    Pattern,
    Card(&'a CardSplits),
    /// The caller named one table, and the files around it may have nothing to do with it.
    Table,
}

/// The files to make rows of.
pub(super) struct Picked<'a> {
    pub(super) tree: FileTree,
    pub(super) picker: Picker<'a>,
    /// The Parquet files that have been found to be metadata tables.
    pub(super) tables: Vec<ListedFile>,
    pub(super) rules: &'a ConfigRules,
}

impl Request<'_> {
    pub(super) fn of_files(&self, picked: Picked, findings: &mut Findings) -> Result<SourceFiles> {
        let Picked { mut tree, picker, tables, rules } = picked;
        let mut options = self.metadata.clone();
        rules.declare_columns(&mut options);
        let request = Request { metadata: &options, ..*self };

        let mut stray_tables = Vec::new();
        let mut found = FoundTables::of_shards(&tables);
        let (mut files, table_names) = loop {
            let finder = TableFinder { request: &request, picker, rules, strays: &stray_tables };
            if found.is_none() {
                found = finder.find(&mut tree, findings)?;
            }
            let has_tables = found.is_some();
            let Some(tables) = found.take().filter(|_| !rules.drop_metadata) else {
                break (request.of_samples(tree, picker, rules, has_tables, findings)?, Vec::new());
            };
            match request.read_tables(&tables, tree, picker, findings)? {
                TableRows::Read(files) => break (*files, tables.names),
                TableRows::Stray(same) => tree = *same,
            }
            stray_tables.extend(tables.names);
        };
        self.explain_split_column(&files, findings);
        let table_names: Vec<&str> = table_names.iter().map(String::as_str).collect();
        rules.apply(&mut files.table, &table_names, findings)?;
        Ok(files)
    }

    /// A table that the caller named.
    pub(super) fn of_named_table(
        &self,
        folder: Folder,
        name: String,
        blob: Blob,
        findings: &mut Findings,
    ) -> Result<SourceFiles> {
        let is_trusted = !folder.is_remote();
        let tree = FileTree::new(folder, Listing::default(), self.context);
        let found = FoundTables::named(name, blob);
        let TableRows::Read(files) = self.read_tables(&found, tree, Picker::Table, findings)?
        else {
            unreachable!("only a table that was guessed can be a stray");
        };
        self.explain_split_column(&files, findings);
        Ok(SourceFiles { is_trusted, ..*files })
    }

    fn explain_split_column(&self, files: &SourceFiles, findings: &mut Findings) {
        if let Some(column) = &self.metadata.split_column {
            findings.split_reasons.clear();
            findings.explain_splits(files.table.splits.keys(), &format!("the column {column:?}"));
        }
    }

    /// Whether the names of folders and tables decide the splits, and not the caller.
    pub(super) fn splits_by_name(&self) -> bool {
        !self.metadata.has_named_split && self.metadata.split_column.is_none()
    }

    /// `has_tables` is set if the card has had the tables dropped.
    fn of_samples(
        &self,
        mut tree: FileTree,
        picker: Picker,
        rules: &ConfigRules,
        has_tables: bool,
        findings: &mut Findings,
    ) -> Result<SourceFiles> {
        if let Some(flag) = self.metadata.table_option() {
            return Err(self.needs_table(flag));
        }
        tree.mount_archives(MountPoint::OwnFolder, |_| true, self.context, findings)?;
        let card = if let Picker::Card(card) = picker { Some(card) } else { None };
        let medium = Medium::of(&tree, self.metadata);
        let why = match card {
            Some(_) => "its card lists the files of each split",
            None if medium.is_sound() => "it has sound, and no shards or metadata tables",
            None => "it has videos, and no shards or metadata tables",
        };
        self.conclude("a media folder", why, findings);
        let always_label = matches!(self.purpose, Purpose::Build { always_label: true, .. });
        let samples = SampleFolder {
            tree: &tree,
            options: self.metadata,
            medium,
            grouping: match self.purpose {
                _ if rules.drop_metadata => Grouping::Off,
                Purpose::Open { webdataset: false } if tree.is_one_archive() => Grouping::Offered,
                _ => Grouping::On,
            },
            labelling: match rules.drop_labels {
                _ if has_tables => Labelling::Never,
                Some(true) => Labelling::Never,
                None if !always_label => Labelling::IfClasses,
                _ => Labelling::Always,
            },
            own_splits: card.is_none() && self.splits_by_name(),
            bad_rows: self.bad_rows(),
            may_defer: !self.is_build() && !self.has_table_options() && !rules.needs_values(),
            context: self.context,
        };
        let mut used = vec![false; tree.len()];
        let SampleRows { mut table, videos, deferred } = samples.read(&mut used, findings)?;
        if videos.is_empty() && findings.faults.is_empty() {
            return Err(no_dataset(&tree, findings));
        }
        if videos.is_empty() && !self.is_build() {
            return Err(findings.faults.swap_remove(0));
        }
        match card {
            Some(card) => card.place_samples(&mut table, &videos, &tree, findings),
            None => {
                let path = |row: usize| tree.below_data_dir(tree.path(videos[row] as usize));
                let splits = MediaSplits::of(videos.len(), &path, true);
                table.splits = splits.grouped();
                if self.splits_by_name() {
                    splits.explain(findings);
                }
            }
        }
        tables::split_by_column(&mut table, self.metadata, findings)?;
        note_unpacked_twins(&tree, &videos, findings);
        if !medium.is_sound() {
            offer_sound(&tree, &used, videos.len(), findings);
        }
        let strays = self.note_unused_files(&tree, &used, false, findings);
        Ok(SourceFiles { strays, deferred, ..SourceFiles::new(table, tree) })
    }
}

/// A teaser or two make a folder of sound one of videos.
fn offer_sound(tree: &FileTree, used: &[bool], rows: usize, findings: &mut Findings) {
    let unused = tree.visible().filter(|file| !used[*file] && is_sound_name(tree.name(*file)));
    if unused.count() > rows {
        let note = "the videos give the rows; --column audio=audio makes rows of the sound instead";
        findings.notes.push(note.to_owned());
    }
}

/// An archive that has been unpacked where it lies gives each of its rows twice.
fn note_unpacked_twins(tree: &FileTree, videos: &[u32], findings: &mut Findings) {
    let mut archives = IndexSet::new();
    for file in videos.iter().map(|file| *file as usize) {
        if let Some(archive) = tree.archive_of(file)
            && !archives.contains(archive)
            && tree.unpacked_copy(file).is_some()
        {
            archives.insert(archive);
        }
    }
    let what = "videos that are there both unpacked and in their archive can give two rows each:";
    findings.note_files(what, &Vec::from_iter(archives));
}

/// The error for files that give no row. A note on a table among them may say why.
fn no_dataset(tree: &FileTree, findings: &Findings) -> Error {
    let mut why =
        "there is no dataset here: no Parquet, Arrow or video file, and no sound".to_owned();
    for note in &findings.notes {
        why += &format!("; {note}");
    }
    let is_packed = |name: &&str| {
        let is_piece = name.contains(".tar.") || name.contains(".zip.");
        is_piece || is_archive_name(name) || has_extension(name, &["7z", "rar"])
    };
    let packed = Vec::from_iter(tree.visible_names().filter(is_packed));
    if !packed.is_empty() {
        why += &format!("; unpack {} first", some_of(&packed));
    }
    Error::not_found(why).in_file(&tree.root)
}
