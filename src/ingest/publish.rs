//! The last step: names the staged shards, lists them, and makes them the dataset.
//!
//! Tasks leave their files under their ids, because a shard's name tells how many there are, and a
//! shard whose rows were all skipped does not count. Here each file gets its final name and its line
//! in the manifest, and the stage then moves them all into place.

use super::options::BuildOptions;
use super::pending::RECEIPT_THREADS;
use super::plan::{Plan, PlannedShard};
use super::report::{BuildReport, SkippedFile};
use super::task::{ExternalFiles, FileReceipt, Receipt, ShardReceipt};
use crate::base::{Error, Result, try_map};
use crate::layout::splits;
use crate::shard::{FileCheck, Manifest, ShardEntry, ShardSummary, shard_name};
use crate::write::{Move, Stage};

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
    // A dataset that is rewritten in place may still link to its own old files.
    if extended.is_none() {
        for name in plan.linked_old_files(stage, options)? {
            keep_file(name, &mut manifest, stage);
        }
    }
    let mut notes = Vec::new();
    if !skipped.is_empty() {
        let list = stage_skipped_list(&skipped, stage, &manifest)?;
        notes.push(format!("{} lists what was left out ({}), and why", list.target, skipped.len()));
        manifest.files.retain(|name| *name != list.target);
        manifest.files.push(list.target.clone());
        moves.push(list);
    }
    stage.publish(moves, plan.features(), &manifest)?;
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
    let file = stage.folder().open(&format!(".reelset-build/{id}"))?;
    FileCheck::of_copy(&file, &mut std::io::sink(), options.context.cancel())
}

/// Lists a file of the old dataset in the new manifest, with what the old one recorded of it.
fn keep_file(name: String, manifest: &mut Manifest, stage: &Stage) {
    if let Some(check) = stage.previous().and_then(|old| old.file_checks.get(&name)) {
        manifest.file_checks.insert(name.clone(), check.clone());
    }
    manifest.files.push(name);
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

/// Stages the list of what was left out, after the lines of the one that `manifest` has.
fn stage_skipped_list(skipped: &[SkippedFile], stage: &Stage, manifest: &Manifest) -> Result<Move> {
    let name = skipped_list_name(stage);
    let mut content = Vec::new();
    if manifest.files.contains(&name)
        && let Some(old) = stage.read_published(&name)?
    {
        content = old.into();
    }
    for line in skipped {
        content.extend(format!("{}\n", serde_json::json!(line)).bytes());
    }
    stage.put(&name, &content)
}

/// The first name for the list that does not belong to a file of the user's.
fn skipped_list_name(stage: &Stage) -> String {
    let old_files = stage.previous_files();
    let mut name = SKIPPED.to_owned();
    let mut number = 1;
    while stage.present().contains(&name) && !old_files.contains(name.as_str()) {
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
