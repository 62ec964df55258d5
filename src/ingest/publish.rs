//! The last step: names the staged shards, lists them, and makes them the dataset.

use std::collections::BTreeMap;

use super::options::BuildOptions;
use super::plan::Plan;
use super::report::{BuildReport, SkippedFile};
use super::task::ShardReceipt;
use crate::base::{Error, Result};
use crate::layout::splits;
use crate::shard::{Manifest, ShardEntry, shard_name};
use crate::write::{Move, Stage};

/// Lists what was left out, a JSON object a line.
const SKIPPED: &str = "skipped.jsonl";

/// `receipts` has one for each of the plan's shards.
pub(super) fn publish(
    plan: &Plan,
    receipts: Vec<ShardReceipt>,
    stage: &Stage,
    options: &BuildOptions,
) -> Result<BuildReport> {
    let kept = stage.previous().filter(|_| options.append);
    let mut manifest = kept.cloned().unwrap_or_else(|| Manifest::new(Vec::new()));
    let mut skipped: Vec<SkippedFile> =
        plan.source.findings.faults.iter().map(SkippedFile::of).collect();
    let (mut written, mut beside) = (Vec::new(), BTreeMap::new());
    for (planned, receipt) in plan.shards.iter().zip(receipts) {
        skipped.extend(receipt.skipped);
        beside.extend(receipt.beside);
        written.extend(receipt.shard.map(|summary| (planned, summary)));
    }
    if written.is_empty() {
        stage.discard(|_| true)?;
        return Err(nothing_left(&skipped));
    }
    skipped.extend(plan.source.strays.iter().cloned());

    let mut moves = Vec::new();
    for shards in written.chunk_by(|a, b| a.0.split == b.0.split) {
        let split = plan.split_name(shards[0].0);
        let first = manifest.shards.iter().filter(|shard| shard.split == split).count();
        // The old shards keep their names, so those that join them cannot tell the count.
        let count = (first == 0).then_some(shards.len());
        for (index, (planned, summary)) in (first..).zip(shards) {
            let target = shard_name(split, index, count);
            if manifest
                .shards
                .iter()
                .take(kept.map_or(0, |kept| kept.shards.len()))
                .any(|shard| shard.path == target)
            {
                return Err(Error::invalid(format!(
                    "cannot append: the dataset's shards are misnumbered at {target}"
                )));
            }
            moves.push(Move {
                staged: planned.id.clone(),
                target: target.clone(),
                size: summary.size,
            });
            manifest.shards.push(ShardEntry::new(target, split, summary.clone()));
        }
    }
    manifest.shards.sort_by(|a, b| splits::rank(&a.split).cmp(&splits::rank(&b.split)));
    for (target, (staged, size)) in beside {
        manifest.files.push(target.clone());
        moves.push(Move { staged, target, size });
    }
    // A dataset that is rewritten in place may still link to its own old files.
    manifest
        .files
        .extend(plan.links_within(stage, options)?.into_iter().filter(|_| kept.is_none()));
    let mut notes = Vec::new();
    if !skipped.is_empty() {
        let list = list_skipped(&skipped, stage, &manifest)?;
        notes.push(format!("{} lists what was left out ({}), and why", list.target, skipped.len()));
        manifest.files.retain(|name| *name != list.target);
        manifest.files.push(list.target.clone());
        moves.push(list);
    }
    stage.publish(moves, plan.features(), &manifest)?;
    Ok(BuildReport { skipped, notes, ..BuildReport::of(&manifest) })
}

/// Stages the list, after the lines of the one that `manifest` has, under a name that is ours to use.
fn list_skipped(skipped: &[SkippedFile], stage: &Stage, manifest: &Manifest) -> Result<Move> {
    let ours = stage.previous_files();
    let is_free = |name: &String| ours.contains(name.as_str()) || !stage.present().contains(name);
    let names = [SKIPPED.to_owned()]
        .into_iter()
        .chain((2..).map(|number| format!("skipped-{number}.jsonl")));
    let name = { names }.find(is_free).unwrap_or_default();
    let old = manifest.files.contains(&name).then(|| stage.read_published(&name)).transpose()?;
    let mut content = old.flatten().map(Vec::from).unwrap_or_default();
    for line in skipped {
        content.extend(format!("{}\n", serde_json::json!(line)).bytes());
    }
    stage.put(&name, &content)
}

pub(super) fn nothing_left(skipped: &[SkippedFile]) -> Error {
    match skipped.first() {
        Some(SkippedFile { file, reason }) => {
            Error::invalid(format!("every row was left out, the first for {file}: {reason}"))
        }
        None => Error::not_found("it gives no rows: it has no videos, or metadata that lists none"),
    }
}
