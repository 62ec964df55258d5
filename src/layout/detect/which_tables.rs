//! Which of a tree's tables give its rows.
//!
//! A table called `metadata` does, if it lies among the videos. Otherwise tables that are named after splits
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
use crate::layout::archives::{FileTree, MountPoint, is_archive_name};
use crate::layout::findings::{Findings, some_of};
use crate::layout::media_folder::{describes_the_folder, is_video_name};
use crate::layout::medium::Medium;
use crate::layout::paths::{depth, folder_and_file, folder_prefix};
use crate::layout::samples::stem;
use crate::layout::splits::{TRAIN, split_in, split_of_word, splits_in};
use crate::layout::tables::{is_list_name, is_metadata_name, is_table_name, is_telling};
use crate::metadata::{DESCRIPTION, names_files};

/// How many sets of tables are tried. Each table may cost a request.
const MAX_SETS_TRIED: usize = 4;
/// A folder has a table for each of `train`, `validation` and `test`, and perhaps `eval` too.
const MAX_IN_SET: usize = 4;

pub(super) struct TableFinder<'a> {
    pub(super) request: &'a Request<'a>,
    pub(super) picker: Picker<'a>,
    pub(super) rules: &'a ConfigRules,
    /// The tables that have been tried, and do not describe the videos.
    pub(super) strays: &'a [String],
}

impl TableFinder<'_> {
    /// Tables outside the archives come first, since they may make it needless to open those.
    pub(super) fn find(
        &self,
        tree: &mut FileTree,
        findings: &mut Findings,
    ) -> Result<Option<FoundTables>> {
        // Each round would give the same notes.
        if self.strays.is_empty() {
            let found = self.find_in(tree, findings)?;
            if found.is_some() || !tree.has_archives() {
                return Ok(found);
            }
        }
        tree.mount_archives(MountPoint::OwnFolder, |_| true, self.request.context, findings)?;
        self.find_in(tree, &mut Findings::default())
    }

    fn is_stray(&self, name: &str) -> bool {
        self.strays.iter().any(|stray| stray == name)
    }

    fn names_files(&self, name: &str, tree: &FileTree) -> Result<bool> {
        let Request { metadata, context, .. } = self.request;
        names_files(name, &tree.open(name)?, metadata, self.medium(tree).is_sound(), context)
    }

    fn medium(&self, tree: &FileTree) -> Medium {
        Medium::of(tree, self.request.metadata)
    }

    fn find_in(&self, tree: &FileTree, findings: &mut Findings) -> Result<Option<FoundTables>> {
        if let Some(found) = self.found_metadata(tree)? {
            return Ok(Some(found));
        }
        let mut sounds = HashSet::new();
        if let medium @ Medium::Sound = self.medium(tree) {
            sounds.extend(tree.visible_names().filter(|name| medium.takes(name)).map(stem));
        }
        let is_sidecar = |name: &str| extension(name) == "json" && sounds.contains(stem(name));
        let is_table = |name: &&str| {
            (is_table_name(name)
                || (self.request.metadata.describes_a_table() && is_list_name(name)))
                && !describes_the_folder(name)
                && !self.is_stray(name)
                && !is_sidecar(name)
        };
        let has_media = tree.visible_names().any(may_hold_video);
        let tables = tree.visible_names().filter(is_table);
        if !has_media
            && !matches!(self.picker, Picker::Nobody)
            && let Some(first) = tables.clone().next()
            && (sounds.is_empty() || self.names_files(first, tree)?)
        {
            let found = FoundTables::new(tables.collect(), "its patterns match only tables");
            return Ok(Some(found.named_after_splits()));
        }
        if let Some(found) = self.split_tables(tree, findings)? {
            return Ok(Some(found));
        }
        if let [only] = Vec::from_iter(tables.take(2))[..]
            && (self.request.metadata.table_option().is_some()
                || (!has_media && self.names_files(only, tree)?))
        {
            return Ok(Some(FoundTables::new(vec![only], "it has one table")));
        }
        Ok(None)
    }

    /// The tables called `metadata`, but for those that lie apart from the videos and are about
    /// something else, as `results/metadata.csv` may be.
    fn found_metadata(&self, tree: &FileTree) -> Result<Option<FoundTables>> {
        let is_media = |name: &str| is_telling(name) || is_archive_name(name);
        let is_apart = |name: &str| {
            let folder = folder_prefix(name);
            !folder.is_empty()
                && !tree.entries.starting_with(folder).any(|file| is_media(tree.name(file)))
                && tree.visible_names().any(may_hold_video)
                // The split of an export may have no files.
                && tree.find(&format!("{folder}{DESCRIPTION}")).is_none()
        };
        let mut all = metadata_tables(tree, self.rules)?;
        all.retain(|name| !self.is_stray(name));
        let are_all_apart = all.iter().all(|name| is_apart(name));
        let mut names = Vec::new();
        for name in all {
            let is_packed = tree.find(name).is_some_and(|file| tree.is_member(file));
            if !is_apart(name) || ((are_all_apart || !is_packed) && self.names_files(name, tree)?) {
                names.push(name);
            }
        }
        if names.is_empty() {
            return Ok(None);
        }
        let mut found = FoundTables::new(names, "it has a table named metadata");
        if are_all_apart && self.request.metadata.table_option().is_none() {
            found.guess(false);
        }
        Ok(Some(found))
    }

    /// The first set of tables that are named after splits, and that have a column of files.
    fn split_tables(
        &self,
        tree: &FileTree,
        findings: &mut Findings,
    ) -> Result<Option<FoundTables>> {
        let mut headless = Vec::new();
        let sets = split_table_sets(tree, self.medium(tree)).into_iter().take(MAX_SETS_TRIED);
        for mut set in sets.filter(|set| !set.iter().any(|name| self.is_stray(name))) {
            let mut is_read = Vec::new();
            for name in &set {
                let is_readable = is_table_name(name) || self.request.metadata.describes_a_table();
                is_read.push(is_readable && self.names_files(name, tree)?);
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
            let is_doubtful = is_doubtful(&set);
            let mut found = FoundTables::new(set, "it has tables that are named after splits");
            if self.request.metadata.table_option().is_none() {
                found.guess(is_doubtful);
            }
            return Ok(Some(found.named_after_splits()));
        }
        note_headless(&headless, findings);
        Ok(None)
    }
}

/// A lone `test.csv` may as well hold the results of a test.
fn is_doubtful(set: &[&str]) -> bool {
    matches!(set, [only] if split_in(stem_of(only)) != Some(TRAIN))
}

fn may_hold_video(name: &str) -> bool {
    is_video_name(name) || is_archive_name(name)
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
/// Those whose names are the keywords alone come first, then those nearest the top, and last the
/// doubtful ones.
fn split_table_sets(tree: &FileTree, medium: Medium) -> Vec<Vec<&str>> {
    let is_candidate = |name: &&str| {
        (is_table_name(name) || is_list_name(name)) && split_in(stem_of(name)).is_some()
    };
    let candidates: Vec<&str> = tree.visible_names().filter(is_candidate).collect();
    let mut with_video = HashSet::new();
    if !candidates.is_empty() {
        let videos = tree.visible_names().filter(|name| medium.takes(name));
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
    for set in sets.values_mut() {
        drop_unions(set);
        drop_alternatives(set, tree);
    }
    // One table with other words in its name, such as `test_scores.csv`, is no set, and neither is
    // an `eval.json` in the folder of each video.
    sets.retain(|(has_other_words, ..), set| {
        match HashSet::<&str>::from_iter(set.iter().map(|name| stem_of(name))).len() {
            0 => false,
            1 => !has_other_words && set.len() <= MAX_IN_SET,
            stems => stems <= MAX_IN_SET,
        }
    });
    sets.sort_keys();
    let mut sets = Vec::from_iter(sets.into_values());
    sets.sort_by_key(|set| is_doubtful(set));
    sets
}

/// Leaves out a table such as `train_val.csv` beside `train.csv`, which would bring the rows of
/// another split into `train`. One such as `train_test.csv` always would.
fn drop_unions(set: &mut Vec<&str>) {
    let splits_of = |name: &str| Vec::from_iter(splits_in(stem_of(name)));
    let is_union = |splits: &[&str]| splits.iter().any(|split| *split != splits[0]);
    let all = set.iter().map(|name| splits_of(name));
    let with_own_table: HashSet<&str> = all.filter(|splits| !is_union(splits)).flatten().collect();
    set.retain(|name| {
        let splits = splits_of(name);
        let mixes_test = splits.contains(&TRAIN) && splits.contains(&"test");
        !is_union(&splits) || !(mixes_test || with_own_table.contains(splits[0]))
    });
}

/// Tables of one name in several folders are parts of a split if each lies with its own videos.
/// Otherwise they divide the same videos in other ways, as `fold1/train.csv` and `fold2/train.csv`
/// do, and only the first of the folders with the most tables is kept.
fn drop_alternatives(set: &mut Vec<&str>, tree: &FileTree) {
    let mut by_folder = IndexMap::<&str, usize>::new();
    let mut stems = HashSet::new();
    for name in set.iter().copied() {
        *by_folder.entry(folder_prefix(name)).or_default() += 1;
        stems.insert(stem_of(name));
    }
    let has_videos = |folder: &&str| {
        tree.entries.starting_with(folder).any(|file| may_hold_video(tree.name(file)))
    };
    if stems.len() < set.len()
        && !by_folder.keys().all(has_videos)
        && let Some((kept, _)) = by_folder.iter().rev().max_by_key(|(_, tables)| **tables)
    {
        set.retain(|name| folder_prefix(name) == *kept);
    }
}
