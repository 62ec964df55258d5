//! Which of a tree's tables give its rows.
//!
//! A table called `metadata` does, without question. Otherwise tables that are named after splits
//! do, such as `train.csv` and `val.csv`, if they name files. Any other table counts only where it
//! is plain that nothing else can be meant.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::Request;
use super::files::Picker;
use super::table_rows::FoundTables;
use crate::base::{Error, Result};
use crate::blob::extension;
use crate::layout::ConfigRules;
use crate::layout::archives::{FileTree, is_archive_name};
use crate::layout::findings::{Findings, some_of};
use crate::layout::media_folder::{describes_the_folder, is_video_name};
use crate::layout::paths::{depth, folder_and_file};
use crate::layout::samples::stem;
use crate::layout::splits::{TRAIN, split_in, split_of_word};
use crate::layout::tables::{is_list_name, is_metadata_name, is_table_name};
use crate::metadata::names_files;

/// How many sets of tables are tried. Each table may cost a request.
const MAX_SETS_TRIED: usize = 4;
/// A set has a table for each of `train`, `validation` and `test`, and perhaps `eval` too.
const MAX_IN_SET: usize = 4;

impl Request<'_> {
    pub(super) fn find_tables(
        &self,
        tree: &FileTree,
        picker: Picker,
        rules: &ConfigRules,
        findings: &mut Findings,
    ) -> Result<Option<FoundTables>> {
        let names = metadata_tables(tree, rules)?;
        if !names.is_empty() {
            return Ok(Some(FoundTables::new(names, "it has a table named metadata")));
        }
        let is_table = |name: &&str| {
            (is_table_name(name) || (self.metadata.describes_a_table() && is_list_name(name)))
                && !describes_the_folder(name)
        };
        let has_media =
            tree.visible_names().any(|name| is_video_name(name) || is_archive_name(name));
        let tables = tree.visible_names().filter(is_table);
        if !has_media && !matches!(picker, Picker::Nobody) && tables.clone().next().is_some() {
            let found = FoundTables::new(tables.collect(), "its patterns match only tables");
            return Ok(Some(found.named_after_splits()));
        }
        if let Some(found) = self.split_tables(tree, findings)? {
            return Ok(Some(found));
        }
        if let [only] = Vec::from_iter(tables.take(2))[..]
            && (self.metadata.table_option().is_some()
                || (!has_media
                    && names_files(only, &tree.open(only)?, self.metadata, self.context)?))
        {
            return Ok(Some(FoundTables::new(vec![only], "it has one table")));
        }
        Ok(None)
    }

    /// The first set of tables that are named after splits, and that have a column of files.
    fn split_tables(
        &self,
        tree: &FileTree,
        findings: &mut Findings,
    ) -> Result<Option<FoundTables>> {
        let mut headless = Vec::new();
        for mut set in split_table_sets(tree).into_iter().take(MAX_SETS_TRIED) {
            let mut is_read = Vec::new();
            for name in &set {
                let is_readable = is_table_name(name) || self.metadata.describes_a_table();
                let file = || tree.open(name);
                is_read
                    .push(is_readable && names_files(name, &file()?, self.metadata, self.context)?);
            }
            if !is_read.contains(&true) {
                headless
                    .extend(set.into_iter().filter(|name| split_of_word(stem_of(name)).is_some()));
                continue;
            }
            let mut is_read = is_read.into_iter();
            let left_out: Vec<&str> =
                set.extract_if(.., |_| is_read.next() == Some(false)).collect();
            note_headless(&left_out, findings);
            let has_train = set.iter().any(|name| split_in(stem_of(name)) == Some(TRAIN));
            let is_doubtful = set.len() == 1 && !has_train;
            let mut found = FoundTables::new(set, "it has tables that are named after splits");
            if self.metadata.table_option().is_none() {
                found.guess(is_doubtful);
            }
            return Ok(Some(found.named_after_splits()));
        }
        note_headless(&headless, findings);
        Ok(None)
    }
}

fn note_headless(names: &[&str], findings: &mut Findings) {
    if !names.is_empty() {
        findings.notes.push(format!(
            "no rows or splits come from {}, where no column names files; --header or --file-name \
             can say how they are named",
            some_of(names)
        ));
    }
}

/// A file's own name without its extension.
pub(super) fn stem_of(name: &str) -> &str {
    stem(folder_and_file(name).1)
}

/// The tables called `metadata`, or as the card says. A folder may have only one.
fn metadata_tables<'a>(tree: &'a FileTree, rules: &ConfigRules) -> Result<Vec<&'a str>> {
    let mut by_folder = IndexMap::new();
    for name in tree.visible_names() {
        let (folder, file) = folder_and_file(name);
        let is_table = match &rules.metadata_filenames {
            Some(names) => names.iter().any(|name| name == file),
            None => is_metadata_name(name),
        };
        if is_table && let Some(other) = by_folder.insert(folder, name) {
            return Err(Error::invalid(format!(
                "both {other} and {name} describe this folder; remove one, or give one as the source"
            )));
        }
    }
    Ok(by_folder.into_values().collect())
}

/// The sets of tables that differ only in their split, such as `k400_train.csv` and `k400_val.csv`.
/// Those whose names are the keywords alone come first, and then those nearest the top.
fn split_table_sets(tree: &FileTree) -> Vec<Vec<&str>> {
    let is_candidate = |name: &&str| {
        (is_table_name(name) || is_list_name(name)) && split_in(stem_of(name)).is_some()
    };
    let candidates: Vec<&str> = tree.visible_names().filter(is_candidate).collect();
    let mut with_video = HashSet::new();
    if !candidates.is_empty() {
        let videos = tree.visible_names().filter(|name| is_video_name(name));
        with_video.extend(videos.filter(|name| split_in(stem_of(name)).is_some()).map(stem));
    }
    // A sidecar's name starts with its video's.
    let is_sidecar =
        |name| with_video.contains(stem(name)) || with_video.contains(stem(stem(name)));
    let mut sets = IndexMap::<_, Vec<&str>>::new();
    for name in candidates.into_iter().filter(|name| !is_sidecar(*name)) {
        let words = stem_of(name).split(['-', '_', '.', ' ']);
        let rest = Vec::from_iter(words.filter(|word| split_of_word(word).is_none()));
        sets.entry((!rest.is_empty(), depth(name), extension(name), rest)).or_default().push(name);
    }
    // One table with other words in its name, such as `test_scores.csv`, is no set.
    sets.retain(|(has_other_words, ..), set| {
        set.len() <= MAX_IN_SET && (!has_other_words || set.len() > 1)
    });
    sets.sort_keys();
    sets.into_values().collect()
}
