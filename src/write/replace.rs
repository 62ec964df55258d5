//! Publishing new splits in a folder that may hold others.
//!
//! A command removes only what it names. So the splits that it does not write stay if they have the
//! new columns, and are set aside if they do not. Only the replacement of a whole dataset drops
//! them. An old file stays for as long as a row links to it.

use std::collections::HashSet;

use super::old_splits::{OldSplit, OldSplits};
use super::set_aside::{AsidePlan, discard_plan, old_copies};
use super::stage::{Changes, Move, Stage};
use crate::base::{Error, ErrorKind, Result};
use crate::feature::Features;
use crate::layout::{is_shard_name, splits};
use crate::shard::{Manifest, REPLACED_FOLDER, path_in};

/// What a command was told to replace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    /// The splits that it writes.
    Splits,
    /// The whole dataset.
    Dataset,
}

/// Splits that wait on a stage.
pub(crate) struct NewSplits<'a> {
    pub(crate) moves: Vec<Move>,
    /// It lists the new shards and files only.
    pub(crate) manifest: Manifest,
    pub(crate) features: &'a Features,
    /// The new rows' links to files that are in the folder already.
    pub(crate) links: HashSet<String>,
    /// Whether the old files that no row links to stay too.
    pub(crate) keeps_old_files: bool,
}

/// The old files that splits other than `named` link to. No new file may take such a name.
pub(crate) fn files_of_other_splits(stage: &Stage, named: &[&str]) -> Result<HashSet<String>> {
    let mut files = HashSet::new();
    // Reading the links costs a pass over the rows, which is spared if there is no file to keep.
    let has_files = stage.previous().is_some_and(|old| !old.files.is_empty());
    if has_files || !stage.replaced_files().is_empty() {
        for split in other_splits(stage, named) {
            files.extend(OldSplit::read(stage, split)?.linked_names);
        }
    }
    Ok(files)
}

/// Publishes `new` with what stays of the old dataset, and returns the manifest of both.
pub(crate) fn publish_splits(stage: &Stage, new: NewSplits<'_>, scope: Scope) -> Result<Manifest> {
    let published = try_publish(stage, new, scope);
    if published.is_err() {
        // The first error is the one to tell, and the next publish clears what remains.
        let _ = discard_plan(stage);
    }
    published
}

fn try_publish(stage: &Stage, new: NewSplits<'_>, scope: Scope) -> Result<Manifest> {
    let NewSplits { moves, mut manifest, features, links, keeps_old_files } = new;
    let written: Vec<String> = manifest.splits().into_iter().map(Into::into).collect();
    let written: Vec<&str> = written.iter().map(String::as_str).collect();
    let others = other_splits(stage, &written);
    check_no_unlisted_shards(stage, &written)?;
    let mut linked: HashSet<_> = links.iter().filter_map(|link| stage.name_of_link(link)).collect();
    let mut changes = Changes { moves, ..Changes::default() };
    let mut features = features.clone();
    let mut keeps_others = false;
    let mut warning = None;

    if !others.is_empty() && scope == Scope::Dataset {
        warning = Some(dropped_warning(stage, &others));
    } else if !others.is_empty() {
        let old = OldSplits::read(stage)?;
        keeps_others = old.disagreement(&features).is_none();
        if keeps_others {
            features = old.fit(&features, |split| written.contains(&split))?;
            let old_shards = stage.previous().into_iter().flat_map(|old| &old.shards);
            let kept = old_shards.filter(|shard| others.contains(&shard.split.as_str()));
            manifest.shards.splice(0..0, kept.cloned());
            manifest.pushed_to = stage.previous().and_then(|old| old.pushed_to.clone());
            let theirs = files_of_other_splits(stage, &written)?;
            check_names_are_free(&changes.moves, &theirs)?;
            linked.extend(theirs);
        } else {
            check_no_unlisted_shards(stage, &others)?;
            let mut plan = AsidePlan::default();
            for split in &others {
                plan.add(stage, OldSplit::read(stage, split)?, &old, &linked)?;
            }
            check_names_are_free(&changes.moves, &plan.linked_names)?;
            warning = Some(set_aside_warning(stage, &others, &plan.folders));
            changes.moves.extend(plan.moves);
            changes.relocations = plan.relocations;
            // What they link to and do not take along must stay.
            linked.extend(plan.linked_names);
        }
    }

    if let Some(old) = stage.previous() {
        let mut settled: HashSet<String> = manifest.files.iter().cloned().collect();
        settled.extend(changes.relocations.iter().map(|file| file.source.clone()));
        for name in &old.files {
            // Such as the list of what a build skipped, which tells of the kept splits too.
            let is_record = keeps_others && !name.starts_with("files/");
            if (keeps_old_files || is_record || linked.contains(name)) && !settled.contains(name) {
                manifest.files.push(name.clone());
            }
        }
    }
    changes.removals = old_copies(stage, &written, &linked)?;
    manifest.shards.sort_by_key(|shard| splits::rank(&shard.split).0);
    let manifest = stage.publish_changes(changes, &features, manifest)?;
    if let Some(warning) = warning {
        tracing::warn!("{warning}");
    }
    Ok(manifest)
}

fn other_splits<'a>(stage: &'a Stage, named: &[&str]) -> Vec<&'a str> {
    let mut splits = stage.previous().map(Manifest::splits).unwrap_or_default();
    splits.retain(|split| !named.contains(split));
    splits
}

/// Refuses to replace or move a split that has shards which reelset did not write. They are not ours
/// to remove, and would be read together with the new rows.
fn check_no_unlisted_shards(stage: &Stage, splits: &[&str]) -> Result<()> {
    let ours = stage.previous_files();
    for split in splits {
        let prefix = format!("data/{split}-");
        let is_unlisted_shard =
            |name: &&str| name.starts_with(&prefix) && is_shard_name(name) && !ours.contains(name);
        if let Some(name) = stage.present().find(is_unlisted_shard) {
            let why = format!(
                "the split {split:?} has a shard that reelset did not write ({name}) and will not \
                 delete; move it away, or choose another folder"
            );
            return Err(Error::new(ErrorKind::AlreadyExists, why).in_file(stage.folder()));
        }
    }
    Ok(())
}

fn check_names_are_free(moves: &[Move], taken: &HashSet<String>) -> Result<()> {
    // A damaged split is taken to link to every old file, but no row links to a build's records.
    let mut targets = moves.iter().map(|file| &file.target);
    match targets.find(|name| name.starts_with("files/") && taken.contains(*name)) {
        Some(name) => {
            let why = format!("{name} is in the way, and another split links to it");
            Err(Error::new(ErrorKind::AlreadyExists, why))
        }
        None => Ok(()),
    }
}

fn dropped_warning(stage: &Stage, splits: &[&str]) -> String {
    format!(
        "the whole dataset in {} was replaced, so its splits {splits:?}, which the new data lacks, \
         were removed; to replace one split and keep the others, give only its rows and add --split",
        stage.folder()
    )
}

fn set_aside_warning(stage: &Stage, splits: &[&str], folders: &[String]) -> String {
    let folder = stage.folder();
    let calls: Vec<_> =
        folders.iter().map(|name| format!("reelset.open({:?})", path_in(&folder, name))).collect();
    format!(
        "the splits {splits:?} have other columns than the new data, so they were moved to {}. To \
         get one back, open it with {}, give it the new columns, and write it to {folder} under \
         its name. Writing a split removes its old copy",
        path_in(&folder, REPLACED_FOLDER),
        calls.join(" or "),
    )
}
