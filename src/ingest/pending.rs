//! What is left for one run to do.
//!
//! A task is done if the stage holds its receipt and its data. Ids follow from a task's inputs, so
//! after a change of source or options only the tasks that it touches are pending again.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::Path;

use indexmap::IndexSet;

use super::options::{BuildOptions, BuildStep};
use super::plan::Plan;
use super::progress::Workload;
use super::task::{FileReceipt, FileTask, RECEIPT_SUFFIX, Receipt, ShardReceipt, id_of};
use crate::base::{Result, try_map};
use crate::storage::AtomicFile;
use crate::write::Stage;

/// How many receipts are read at a time. Each may cost a round trip.
pub(super) const RECEIPT_THREADS: usize = 8;

#[derive(Default)]
pub(super) struct PendingWork {
    /// The external files that are still to be stored. Shards need them, so they go first.
    pub(super) files: Vec<FileTask>,
    /// The indices of the plan's shards that belong to this run.
    pub(super) share: Range<usize>,
    /// Those of `share` that are still to be written.
    pub(super) shards: Vec<usize>,
}

impl PendingWork {
    /// Compares the plan with the stage, and clears away what earlier runs left in the way.
    pub(super) fn find(
        plan: &Plan,
        stage: &Stage,
        options: &BuildOptions,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let share = options.step.share(plan.shards.len());
        let mut pending = Self { share: share.clone(), ..Self::default() };
        // One listing saves asking for the receipt of each task that has left nothing.
        let staged = stage.staged_sizes()?;
        let is_begun = |id: &str| {
            staged.contains_key(id) || staged.contains_key(&format!("{id}{RECEIPT_SUFFIX}"))
        };

        let shards = &plan.shards[share.clone()];
        let done = try_map(shards, RECEIPT_THREADS, |shard| {
            Ok(is_begun(&shard.id)
                && ShardReceipt::load(stage, &shard.id, options.skip_bad)?.is_some())
        })?;
        for (index, is_done) in share.zip(done) {
            if !is_done {
                pending.shards.push(index);
            }
        }

        let mut task_ids: HashSet<String> =
            plan.shards.iter().map(|shard| shard.id.clone()).collect();
        let external: IndexSet<_> = shards.iter().flat_map(|shard| &shard.external_files).collect();
        for file in external {
            let Some(task) = plan.file_task(*file, stage, options)? else { continue };
            let id = id_of(&task)?;
            if !is_begun(&id) || FileReceipt::load(stage, &id, options.skip_bad)?.is_none() {
                pending.files.push(task);
            }
            task_ids.insert(id);
        }

        // Parts may be writing at the same time, so only a whole build clears the stage.
        if options.step == BuildStep::Whole
            && let Some(root) = stage.folder().local_path()
        {
            let is_short_of_room =
                free_bytes(root) < pending.workload(plan).bytes.saturating_mul(2);
            // Work for another plan may be a day's, and this command a typing mistake. So it stays
            // until this one is published, unless its room is needed.
            stage.discard(|name| {
                AtomicFile::is_partial(name) || (is_short_of_room && is_stale(name, &task_ids))
            })?;
            note_stale_receipts(&staged, &task_ids, notes);
        }
        Ok(pending)
    }

    pub(super) fn workload(&self, plan: &Plan) -> Workload {
        let shards = self.shards.iter().map(|index| plan.shards[*index].workload);
        let files = self.files.iter().map(|task| Workload::of_file(task.input.size));
        shards.chain(files).sum()
    }
}

/// Whether a staged file is the data or the receipt of a task that this plan does not have.
fn is_stale(name: &str, task_ids: &HashSet<String>) -> bool {
    !task_ids.contains(name.strip_suffix(RECEIPT_SUFFIX).unwrap_or(name))
}

fn note_stale_receipts(
    staged: &HashMap<String, u64>,
    task_ids: &HashSet<String>,
    notes: &mut Vec<String>,
) {
    if staged.keys().any(|name| name.ends_with(RECEIPT_SUFFIX) && is_stale(name, task_ids)) {
        let note = "the source or the options changed since an unfinished run; \
                    the shards that this affects are written anew";
        notes.push(note.into());
    }
}

/// The room on the disk that holds `path`. A disk that does not tell counts as full.
fn free_bytes(path: &Path) -> u64 {
    match rustix::fs::statvfs(path) {
        Ok(disk) => disk.f_bavail.saturating_mul(disk.f_frsize),
        Err(_) => 0,
    }
}
