//! The split of each row that a table lists or a card picks.
//!
//! The card's word comes first. Next is what `export` wrote beside a table, then a table's own name
//! such as `val.csv`, and last the name of the row's first file.

use std::borrow::Cow;
use std::collections::HashMap;

use arrow::array::{Array, new_null_array};
use arrow::compute::concat;
use indexmap::IndexMap;

use super::Request;
use super::files::Picker;
use super::table_rows::FoundTables;
use super::which_tables::stem_of;
use crate::base::Result;
use crate::layout::archives::FileTree;
use crate::layout::file_links::FileRefs;
use crate::layout::file_table::{FileTable, TableColumn};
use crate::layout::findings::{Findings, some_of};
use crate::layout::lister::ListedFile;
use crate::layout::paths::{folder_prefix, is_outside, parent_name};
use crate::layout::samples::videos_of;
use crate::layout::splits::{self, MediaSplits, TRAIN, split_in};
use crate::metadata::{ColumnRole, MetadataTable};

const BY_CARD: &str = "the card";

/// The files that a card's patterns pick for each split, and the place of each in that split.
pub(super) struct CardSplits(IndexMap<String, HashMap<String, usize>>);

impl CardSplits {
    pub(super) fn of(by_split: &IndexMap<String, Vec<ListedFile>>) -> Self {
        let mut splits = IndexMap::new();
        for (split, files) in by_split {
            let names = files.iter().map(|file| file.entry.name.clone());
            splits.insert(split.clone(), names.zip(0..).collect());
        }
        splits::sort(&mut splits);
        Self(splits)
    }

    pub(super) fn picks(&self, name: &str) -> bool {
        self.0.values().any(|files| files.contains_key(name))
    }

    pub(super) fn picks_file(&self, tree: &FileTree, file: usize) -> bool {
        self.picks(outer_name(tree, file))
    }

    /// Puts each row in the splits that pick its first video, in the order of their patterns.
    pub(super) fn place_samples(
        &self,
        table: &mut FileTable,
        videos: &[u32],
        tree: &FileTree,
        findings: &mut Findings,
    ) {
        for (split, files) in &self.0 {
            let place = |row: &usize| files.get(outer_name(tree, videos[*row] as usize));
            let mut rows: Vec<usize> =
                (0..videos.len()).filter(|row| place(row).is_some()).collect();
            rows.sort_by_key(place);
            if rows.is_empty() {
                findings.notes.push(format!("the card's patterns for {split:?} match no video"));
            } else {
                table.splits.insert(split.clone(), rows);
            }
        }
        findings.explain_splits(table.splits.keys(), BY_CARD);
    }

    /// A row is in the splits that pick both its table and its file. Where none does, its file
    /// decides if that split has no table of its own, and else a table that only one split picks.
    fn place_table_rows(
        &self,
        table: &mut FileTable,
        parts: &[MetadataTable],
        tree: &FileTree,
        findings: &mut Findings,
    ) {
        let outer = |name| tree.find(name).map_or(name, |file| outer_name(tree, file));
        let splits_of = |name: &str| {
            Vec::from_iter((0..self.0.len()).filter(|split| self.0[*split].contains_key(name)))
        };
        let of_parts = Vec::from_iter(parts.iter().map(|part| splits_of(outer(&part.name))));
        let mut rows_of = vec![Vec::new(); self.0.len()];
        let mut left_out = Vec::new();
        let mut start = 0;
        for (part, of_table) in parts.iter().zip(&of_parts) {
            for row in start..start + part.len() {
                let link = first_link(table, row);
                let of_file = link.map(|link| splits_of(outer(link))).unwrap_or_default();
                let mut chosen = of_file.clone();
                chosen.retain(|split| of_table.contains(split));
                if chosen.is_empty() {
                    chosen = of_file;
                    chosen.retain(|split| !of_parts.iter().any(|splits| splits.contains(split)));
                }
                if chosen.is_empty() && of_table.len() == 1 {
                    chosen.clone_from(of_table);
                }
                if chosen.is_empty() {
                    left_out.push(link.unwrap_or(&part.name).to_owned());
                }
                for split in chosen {
                    rows_of[split].push((self.0[split].get(outer(&part.name)), row));
                }
            }
            start += part.len();
        }
        findings.note_unused("the card's patterns put in no split the rows of", &left_out);
        for (split, mut rows) in self.0.keys().zip(rows_of) {
            rows.sort_unstable();
            if !rows.is_empty() {
                table.splits.insert(split.clone(), rows.into_iter().map(|(_, row)| row).collect());
            }
        }
        findings.explain_splits(table.splits.keys(), BY_CARD);
    }

    /// Gives a split that no table describes, such as an unlabelled `test`, a row for each video.
    pub(super) fn add_untabled_videos(
        &self,
        table: &mut FileTable,
        tree: &FileTree,
        used: &mut [bool],
        findings: &mut Findings,
    ) -> Result<()> {
        for (split, files) in &self.0 {
            if table.splits.contains_key(split) {
                continue;
            }
            let mut videos =
                Vec::from_iter(videos_of(tree, table.medium).into_iter().map(|file| file as usize));
            videos.retain(|file| files.contains_key(outer_name(tree, *file)));
            if add_untabled_split(split, &videos, table, tree, used, findings)? {
                findings.explain_splits([split], BY_CARD);
            } else {
                findings.notes.push(format!("the card's patterns for {split:?} give no row"));
            }
        }
        Ok(())
    }
}

/// Where tables are named after splits, gives a folder such as an unlabelled `test`, which has no
/// table and of which no row names a video, a row for each.
pub(super) fn add_untabled_folders(
    table: &mut FileTable,
    tree: &FileTree,
    used: &mut [bool],
    findings: &mut Findings,
) -> Result<()> {
    let all = videos_of(tree, table.medium);
    if all.iter().all(|file| used[*file as usize]) {
        return Ok(());
    }
    let path = |video: usize| tree.below_data_dir(tree.path(all[video] as usize));
    for (split, members) in MediaSplits::of(all.len(), &path, false).grouped() {
        let videos = Vec::from_iter(members.into_iter().map(|video| all[video] as usize));
        if split != TRAIN
            && !table.splits.contains_key(&split)
            && !videos.iter().any(|file| used[*file] || tree.check_name_is_unique(*file).is_err())
            && add_untabled_split(&split, &videos, table, tree, used, findings)?
        {
            findings.explain_splits([split], "the names of its videos or their folders");
        }
    }
    Ok(())
}

/// Adds a split whose rows have only these videos, and says whether it could.
fn add_untabled_split(
    split: &str,
    videos: &[usize],
    table: &mut FileTable,
    tree: &FileTree,
    used: &mut [bool],
    findings: &mut Findings,
) -> Result<bool> {
    let links = videos.iter().map(|file| tree.name(*file));
    let Some(rows) = add_bare_rows(table, links)? else { return Ok(false) };
    table.splits.insert(split.to_owned(), rows);
    splits::sort(&mut table.splits);
    let file = if table.medium.is_sound() { "sound" } else { "a video" };
    findings.notes.push(format!("no table describes {split:?}, so its rows have only {file}"));
    for file in videos {
        used[*file] = true;
    }
    Ok(true)
}

/// The name by which a pattern picks a file, which is its archive's if it lies in one.
fn outer_name(tree: &FileTree, file: usize) -> &str {
    tree.archive_of(file).unwrap_or(tree.name(file))
}

fn first_link(table: &FileTable, row: usize) -> Option<&str> {
    let file = table.files_of(row).next()?;
    Some(&table.files[file])
}

/// Adds a row for each link, in the first column of single files, and with nulls in the others.
fn add_bare_rows<'a>(
    table: &mut FileTable,
    links: impl ExactSizeIterator<Item = &'a str>,
) -> Result<Option<Vec<usize>>> {
    let count = links.len();
    let target =
        table.features.iter().position(|(_, feature)| ColumnRole::of(feature) == ColumnRole::File);
    let Some(target) = target.filter(|_| count > 0) else { return Ok(None) };
    let files: Vec<usize> = links.map(|link| table.files.add(link)).collect();
    let mut first = 0;
    for (index, column) in table.columns.iter_mut().enumerate() {
        match column {
            TableColumn::Files(cells) if index == target => {
                first = cells.len();
                cells.extend(files.iter().map(|file| FileRefs::One(*file)));
            }
            TableColumn::Files(cells) => cells.extend(files.iter().map(|_| FileRefs::Empty)),
            TableColumn::Values(values) => {
                *values = concat(&[values, &new_null_array(values.data_type(), count)])?;
            }
        }
    }
    Ok(Some((first..first + count).collect()))
}

impl Request<'_> {
    /// Gives `table`, which has the rows of all `parts`, its splits.
    pub(super) fn place_table_rows(
        &self,
        table: &mut FileTable,
        parts: &[MetadataTable],
        found: &FoundTables,
        picker: Picker,
        tree: &FileTree,
        findings: &mut Findings,
    ) {
        if let Picker::Card(card) = picker {
            return card.place_table_rows(table, parts, tree, findings);
        }
        let mut by_split = IndexMap::<String, Vec<usize>>::new();
        // The rows that their tables do not place, each with its table.
        let mut others: Vec<(u32, u32)> = Vec::new();
        let mut tables_of = IndexMap::<&str, Vec<&str>>::new();
        let mut start = 0;
        for (index, part) in (0..).zip(parts) {
            let rows = start..start + part.len();
            start = rows.end;
            match split_of_table(part, found) {
                Some(_) if rows.is_empty() => {}
                Some(split) => {
                    by_split.entry(split.to_owned()).or_default().extend(rows);
                    tables_of.entry(split).or_default().push(&part.name);
                }
                None => others.extend(rows.map(|row| (row as u32, index))),
            }
        }
        let hint = |other: usize| {
            let (row, part) = others[other];
            tree.below_data_dir(split_hint(table, row as usize, &parts[part as usize], tree))
        };
        let by_names = MediaSplits::of(others.len(), &hint, true);
        for (split, members) in by_names.grouped() {
            let rows = by_split.entry(split).or_default();
            rows.extend(members.into_iter().map(|other| others[other].0 as usize));
            rows.sort_unstable();
        }
        if self.splits_by_name() {
            by_names.explain(findings);
        }
        for (split, tables) in tables_of {
            findings.explain_splits([split], &format!("the table {}", some_of(&tables)));
            if self.splits_by_name() {
                findings.notes.extend(splits::note_on_merging(split, &tables));
            }
        }
        splits::sort(&mut by_split);
        table.splits = by_split;
    }
}

/// The split that a table was exported from, unless its folder has been renamed, or is named after.
fn split_of_table<'a>(table: &'a MetadataTable, found: &FoundTables) -> Option<&'a str> {
    if let Some(description) = &table.description {
        let folder = parent_name(&table.name).unwrap_or_default();
        return Some(description.split.as_str()).filter(|_| description.folder == folder);
    }
    split_in(stem_of(&table.name)).filter(|_| found.are_named_after_splits)
}

/// The name that tells a row's split: its first file's, or its table's if that file lies elsewhere
/// or was exported, since its name may then hold any word.
fn split_hint<'a>(
    table: &'a FileTable,
    row: usize,
    part: &'a MetadataTable,
    tree: &'a FileTree,
) -> Cow<'a, str> {
    let folder = folder_prefix(&part.name);
    let is_own = |link: &&str| {
        let is_elsewhere =
            !link.starts_with(folder) && folder.split('/').any(|name| split_in(name).is_some());
        !is_outside(link) && !is_elsewhere && part.description.is_none()
    };
    let Some(link) = first_link(table, row).filter(is_own) else {
        return part.name.as_str().into();
    };
    match tree.has_members().then(|| tree.find(link)).flatten() {
        Some(file) => tree.path(file),
        None => link.into(),
    }
}
