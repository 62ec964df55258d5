//! Splits that no longer fit their dataset's columns, kept in a hidden folder.
//!
//! Each becomes a whole dataset of its own in `.reelset-replaced/SPLIT`, with a card, a manifest and
//! the files that it links to. Shards and files are renamed by the journal. A file that is needed in
//! two places is copied, and a shard whose links would break in the move is written again. The copy
//! lasts until the split is next written.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use super::old_splits::{OldSplit, OldSplits};
use super::rewrite::rewrite_shard;
use super::stage::{Move, Relocation, Stage};
use crate::base::Result;
use crate::blob::{Location, digest, join_names};
use crate::dataset::Dataset;
use crate::feature::Cell;
use crate::layout::card;
use crate::shard::{CARD, MANIFEST, Manifest, REPLACED_FOLDER, ShardEntry, shard_name};

/// Starts the names of the files that are staged for a split that is set aside.
const STAGED_PREFIX: &str = "aside-";

/// What the journal must do to set splits aside.
#[derive(Default)]
pub(super) struct AsidePlan {
    pub(super) moves: Vec<Move>,
    pub(super) relocations: Vec<Relocation>,
    /// The new folder of each split.
    pub(super) folders: Vec<String>,
    /// The names that the splits so far link to.
    pub(super) linked_names: HashSet<String>,
}

impl AsidePlan {
    /// Adds a split. The files in `staying` are also needed where they are.
    pub(super) fn add(
        &mut self,
        stage: &Stage,
        split: OldSplit,
        old_splits: &OldSplits,
        staying: &HashSet<String>,
    ) -> Result<()> {
        let Some(old) = stage.previous() else { return Ok(()) };
        let folder = free_folder(stage, &split.name);
        let mut manifest = Manifest::new(Vec::new());
        for name in old.files.iter().filter(|name| split.linked_names.contains(*name)) {
            let Some(size) = stage.movable_size(name) else { continue };
            let target = format!("{folder}/{name}");
            if staying.contains(name) || self.linked_names.contains(name) {
                self.moves.push(stage_copy(stage, name, target)?);
            } else {
                self.relocations.push(Relocation { source: name.clone(), target, size });
            }
            manifest.files.push(name.clone());
            if let Some(check) = old.file_checks.get(name) {
                manifest.file_checks.insert(name.clone(), check.clone());
            }
        }

        let moved: HashSet<&str> = manifest.files.iter().map(String::as_str).collect();
        let relink = |link: &str| link_from_hidden_folder(stage, link, &moved);
        manifest.shards = match &split.dataset {
            Some(dataset) if split.links.iter().any(|link| relink(link).is_some()) => {
                self.rewrite_shards(stage, &split.name, dataset, &folder, &relink)?
            }
            _ => self.move_shards(stage, old, &split.name, &folder),
        };

        if let Some(features) = old_splits.features() {
            let card = card::render(features, &manifest, None)?;
            self.moves.push(stage_text(stage, &card, format!("{folder}/{CARD}"))?);
        }
        self.moves.push(stage_text(stage, &manifest.to_json(), format!("{folder}/{MANIFEST}"))?);
        self.folders.push(folder);
        self.linked_names.extend(split.linked_names);
        Ok(())
    }

    fn move_shards(
        &mut self,
        stage: &Stage,
        old: &Manifest,
        split: &str,
        folder: &str,
    ) -> Vec<ShardEntry> {
        let mut shards = Vec::new();
        for shard in old.shards.iter().filter(|shard| shard.split == split) {
            // A shard that is missing stays listed, so that the split does not look whole.
            if let Some(size) = stage.movable_size(&shard.path) {
                let target = format!("{folder}/{}", shard.path);
                self.relocations.push(Relocation { source: shard.path.clone(), target, size });
            }
            shards.push(shard.clone());
        }
        shards
    }

    fn rewrite_shards(
        &mut self,
        stage: &Stage,
        split: &str,
        dataset: &Dataset,
        folder: &str,
        relink: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Vec<ShardEntry>> {
        let ranges = dataset.shard_ranges();
        let mut shards = Vec::new();
        for (index, rows) in ranges.iter().enumerate() {
            let path = shard_name(split, index, Some(ranges.len()));
            let target = format!("{folder}/{path}");
            let staged = staged_name(&target);
            let mut change = |_, cell: Cell| match (cell.bytes(), cell.path()) {
                (None, Some(link)) => {
                    Ok(relink(link).map_or(cell.clone(), |link| cell.relinked(link)))
                }
                _ => Ok(cell),
            };
            let features = dataset.features();
            let summary =
                rewrite_shard(stage, &staged, dataset, rows.clone(), features, &mut change)?;
            self.moves.push(Move { staged, target, size: summary.size });
            shards.push(ShardEntry::new(path, split, summary));
        }
        Ok(shards)
    }
}

/// What `link` must become in a split that is set aside with the files `moved`, if it must change.
fn link_from_hidden_folder(stage: &Stage, link: &str, moved: &HashSet<&str>) -> Option<String> {
    let mut location = Location::parse(link).ok()?;
    let relative = match location.outer() {
        Location::Local(path) if path.is_relative() => Some(path.clone()),
        _ => None,
    };
    let path = match (stage.name_of_link(link), relative) {
        (Some(name), relative) if moved.contains(name.as_str()) => {
            if relative.and_then(|path| join_names("", path.to_str()?)).is_some() {
                return None;
            }
            name.into()
        }
        (_, Some(path)) => Path::new("../..").join(path),
        (_, None) => return None,
    };
    *location.outer_mut() = Location::Local(path);
    Some(location.text())
}

fn stage_text(stage: &Stage, text: &str, target: String) -> Result<Move> {
    let staged = staged_name(&target);
    stage.write(&staged, text.as_bytes())?;
    Ok(Move { staged, target, size: text.len() as u64 })
}

fn stage_copy(stage: &Stage, name: &str, target: String) -> Result<Move> {
    let staged = staged_name(&target);
    let file = stage.folder().open(name)?;
    let mut out = stage.create(&staged)?;
    file.copy_to(&mut out, stage.context().cancel())?;
    out.commit()?;
    Ok(Move { staged, target, size: file.len() })
}

fn staged_name(target: &str) -> String {
    format!("{STAGED_PREFIX}{:032x}", digest(target))
}

/// Removes what was staged for a plan that no journal lists. In a store, it may be another writer's.
pub(super) fn discard_plan(stage: &Stage) -> Result<()> {
    if stage.folder().is_remote() || stage.may_have_journal() {
        return Ok(());
    }
    stage.discard(|name| name.starts_with(STAGED_PREFIX))
}

/// The folders of the splits that were set aside before, from the dataset's own.
fn copy_folders(stage: &Stage) -> BTreeSet<&str> {
    let mut folders = BTreeSet::new();
    for name in stage.replaced_files() {
        if let Some((folder, _)) = folder_and_name(name) {
            folders.insert(folder);
        }
    }
    folders
}

/// `.reelset-replaced/test/files/a` as `.reelset-replaced/test` and `files/a`.
pub(super) fn folder_and_name(path: &str) -> Option<(&str, &str)> {
    let (second_slash, _) = path.match_indices('/').nth(1)?;
    Some((&path[..second_slash], &path[second_slash + 1..]))
}

/// A split has an earlier copy only if rows link into that. No split's name has a hyphen.
fn free_folder(stage: &Stage, split: &str) -> String {
    let taken = copy_folders(stage);
    let mut folder = format!("{REPLACED_FOLDER}/{split}");
    let mut number = 1;
    while taken.contains(folder.as_str()) {
        number += 1;
        folder = format!("{REPLACED_FOLDER}/{split}-{number}");
    }
    folder
}

/// The files of the copies that writing these splits outdates. A copy that is `linked` into stays.
pub(super) fn old_copies(
    stage: &Stage,
    written: &[&str],
    linked: &HashSet<String>,
) -> Result<Vec<String>> {
    let mut files = Vec::new();
    for folder in copy_folders(stage) {
        let name = &folder[REPLACED_FOLDER.len() + 1..];
        let split = name.split_once('-').map_or(name, |(split, _)| split);
        let prefix = format!("{folder}/");
        if !written.contains(&split) || linked.iter().any(|name| name.starts_with(&prefix)) {
            continue;
        }
        // As anywhere, only what a manifest lists is removed.
        let copy = stage.folder().subfolder(folder);
        let Some(manifest) = Manifest::read(&copy, stage.context())? else { continue };
        for name in manifest.listed_files().chain([CARD, MANIFEST]) {
            let path = format!("{prefix}{name}");
            if stage.replaced_files().contains(&path) {
                files.push(path);
            }
        }
    }
    Ok(files)
}
