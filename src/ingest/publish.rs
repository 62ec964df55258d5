//! The last step: names the staged shards, lists them, and makes them the dataset.
//!
//! Tasks leave their files under their ids, because a shard's name tells how many there are, and a
//! shard whose rows were all skipped does not count. Here each file gets its final name and its line
//! in the manifest, and the stage then moves them all into place. A build that names its split
//! replaces only that one.

use std::collections::HashSet;

use super::options::BuildOptions;
use super::pending::RECEIPT_THREADS;
use super::plan::{Plan, PlannedShard};
use super::report::{BuildReport, SkippedFile};
use super::task::{ExternalFiles, FileReceipt, Receipt, ShardReceipt};
use crate::base::{Error, Result, try_map};
use crate::layout::splits;
use crate::shard::{Manifest, ShardEntry, ShardSummary, shard_name};
use crate::storage::FileCheck;
use crate::write::{Move, NewSplits, Scope, Stage, publish_splits};

/// Lists what was left out, a JSON object a line.
const SKIPPED: &str = "skipped.jsonl";

/// A shard that has rows.
struct WrittenShard<'a> {
    planned: &'a PlannedShard,
    summary: ShardSummary,
}

/// `receipts` has one for each of the plan's shards.
pub(super) fn publish(
    plan: &Plan,
    receipts: Vec<ShardReceipt>,
    stage: &Stage,
    options: &BuildOptions,
) -> Result<BuildReport> {
    let mut skipped: Vec<_> = plan.source.findings.faults.iter().map(SkippedFile::of).collect();
    let mut written = Vec::new();
    let mut external = ExternalFiles::new();
    for (planned, receipt) in plan.shards.iter().zip(receipts) {
        skipped.extend(receipt.skipped);
        external.extend(receipt.external);
        if let Some(summary) = receipt.shard {
            written.push(WrittenShard { planned, summary });
        }
    }
    if written.is_empty() {
        stage.discard(|_| true)?;
        return Err(nothing_left(skipped.first()));
    }
    skipped.extend(plan.source.strays.iter().cloned());

    let extended = if options.append { stage.previous() } else { None };
    let mut manifest = extended.cloned().unwrap_or_else(|| Manifest::new(Vec::new()));
    let mut moves = add_shards(&mut manifest, &written, plan)?;
    let checks = try_map(external.values(), RECEIPT_THREADS, |(staged, _)| {
        file_check(staged, stage, options)
    })?;
    for ((target, (staged, size)), check) in external.into_iter().zip(checks) {
        manifest.file_checks.insert(target.clone(), check);
        manifest.files.push(target.clone());
        moves.push(Move { staged, target, size });
    }
    let mut notes = Vec::new();
    if !skipped.is_empty() {
        let list = stage_skipped_list(&skipped, stage, options)?;
        notes.push(format!("{} lists what was left out ({}), and why", list.target, skipped.len()));
        manifest.files.retain(|name| *name != list.target);
        manifest.files.push(list.target.clone());
        moves.push(list);
    }
    if extended.is_some() {
        manifest = stage.publish(moves, plan.features(), manifest)?;
    } else {
        let scope = if options.split.is_some() { Scope::Splits } else { Scope::Dataset };
        if scope == Scope::Dataset {
            notes.extend(dropped_splits_note(stage, &manifest));
        }
        let links = plan.links_into_output(stage, options)?;
        let new =
            NewSplits { moves, manifest, features: plan.features(), links, keeps_old_files: false };
        manifest = publish_splits(stage, new, scope)?;
    }
    Ok(BuildReport { skipped, notes, ..BuildReport::of(&manifest) })
}

/// The size and checksum of a staged file. It is read only if its receipt lacks them.
fn file_check(id: &str, stage: &Stage, options: &BuildOptions) -> Result<FileCheck> {
    options.context.cancel().check()?;
    if let Some(FileReceipt::Stored { size, checksum: Some(checksum), .. }) =
        FileReceipt::load(stage, id, true)?
    {
        return Ok(FileCheck { size, checksum });
    }
    let file = stage.open(id)?;
    FileCheck::of_copy(&file, &mut std::io::sink(), options.context.cancel())
}

fn dropped_splits_note(stage: &Stage, new: &Manifest) -> Option<String> {
    let written = new.splits();
    let mut dropped = stage.previous()?.splits();
    dropped.retain(|split| !written.contains(split));
    if dropped.is_empty() {
        return None;
    }
    Some(format!("the dataset no longer has these splits: {}", dropped.join(", ")))
}

/// Numbers each split's shards after those that `manifest` has, and adds them to it.
fn add_shards(manifest: &mut Manifest, written: &[WrittenShard], plan: &Plan) -> Result<Vec<Move>> {
    let mut entries = Vec::new();
    let mut moves = Vec::new();
    for shards in written.chunk_by(|a, b| a.planned.split == b.planned.split) {
        let split = plan.split_name(shards[0].planned);
        let first = manifest.shards.iter().filter(|shard| shard.split == split).count();
        // The old shards keep their names, so those that join them cannot tell the count.
        let count = if first == 0 { Some(shards.len()) } else { None };
        for (index, WrittenShard { planned, summary }) in (first..).zip(shards) {
            let target = shard_name(split, index, count);
            if manifest.shards.iter().any(|old| old.path == target) {
                return Err(Error::invalid(format!(
                    "cannot append: the dataset's shards are misnumbered at {target}"
                )));
            }
            entries.push(ShardEntry::new(target.clone(), split, summary.clone()));
            moves.push(Move { staged: planned.id.clone(), target, size: summary.size });
        }
    }
    manifest.shards.extend(entries);
    manifest.shards.sort_by(|a, b| splits::rank(&a.split).cmp(&splits::rank(&b.split)));
    Ok(moves)
}

/// Stages the list of what was left out, after the old list's lines if any old rows stay.
fn stage_skipped_list(
    skipped: &[SkippedFile],
    stage: &Stage,
    options: &BuildOptions,
) -> Result<Move> {
    let name = skipped_list_name(stage);
    let mut content = Vec::new();
    if let Some(previous) = stage.previous()
        && previous.files.contains(&name)
        && (options.append || has_other_split(previous, options))
        && let Some(old) = stage.read_published(&name)?
    {
        content = old.into();
    }
    // A split that is built again must not list its files again.
    let old_text = String::from_utf8_lossy(&content).into_owned();
    let old_lines: HashSet<&str> = old_text.lines().collect();
    for file in skipped {
        let line = serde_json::json!(file).to_string();
        if options.append || !old_lines.contains(line.as_str()) {
            content.extend(format!("{line}\n").bytes());
        }
    }
    stage.put(&name, &content)
}

/// Whether the build names its split, and `old` has another.
fn has_other_split(old: &Manifest, options: &BuildOptions) -> bool {
    let Some(split) = &options.split else { return false };
    old.shards.iter().any(|shard| shard.split != *split)
}

/// The first name for the list that does not belong to a file of the user's.
fn skipped_list_name(stage: &Stage) -> String {
    let old_files = stage.previous_files();
    let mut name = SKIPPED.to_owned();
    let mut number = 1;
    while stage.is_present(&name) && !old_files.contains(name.as_str()) {
        number += 1;
        name = format!("skipped-{number}.jsonl");
    }
    name
}

/// The error for a build that has no rows, with the first thing that was left out.
pub(super) fn nothing_left(first_skipped: Option<&SkippedFile>) -> Error {
    match first_skipped {
        Some(SkippedFile { file, reason }) => {
            Error::invalid(format!("every row was left out, the first for {file}: {reason}"))
        }
        None => Error::not_found("it gives no rows: it has no videos, or metadata that lists none"),
    }
}
