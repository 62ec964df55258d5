//! What is left for one run to do.
//!
//! A task is done if the stage holds its receipt and its data. Ids follow from a task's inputs, so
//! after a change of source or options only the tasks that it touches are pending again.

use std::ops::Range;
use std::path::Path;

use super::options::{BuildOptions, BuildStep};
use super::plan::Plan;
use super::progress::Workload;
use super::task::{FileReceipt, RECEIPT_SUFFIX, Receipt, ShardReceipt, id_of};
use crate::base::{Result, platform, try_map};
use crate::blob::Listing;
use crate::storage::AtomicFile;
use crate::write::Stage;

/// How many receipts are read at a time. Each may cost a round trip.
pub(super) const RECEIPT_THREADS: usize = 8;

#[derive(Default)]
pub(super) struct PendingWork {
    /// The external files that are still to be stored. Shards need them, so they go first.
    pub(super) files: Vec<usize>,
    /// The indices of the plan's shards that belong to this run.
    pub(super) share: Range<usize>,
    /// Those of `share` that are still to be written.
    pub(super) shards: Vec<usize>,
    pub(super) workload: Workload,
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
        let mut staged = StagedWork::new(stage.staged_files()?);

        let shards = &plan.shards[share.clone()];
        let done = try_map(shards, RECEIPT_THREADS, |shard| {
            Ok(staged.has_begun(&shard.id)
                && ShardReceipt::load(stage, &shard.id, options.skip_bad)?.is_some())
        })?;
        for (index, is_done) in share.zip(done) {
            if !is_done {
                pending.shards.push(index);
                pending.workload += plan.shards[index].workload;
            }
        }

        for shard in &plan.shards {
            staged.mark_wanted(&shard.id);
        }
        for file in plan.external_files(shards) {
            options.context.cancel().check()?;
            let task = plan.file_task(file)?;
            let id = id_of(&task)?;
            if !staged.has_begun(&id) || FileReceipt::load(stage, &id, options.skip_bad)?.is_none()
            {
                pending.files.push(file);
                pending.workload += Workload::of_file(task.input.size);
            }
            staged.mark_wanted(&id);
        }

        // Parts may be writing at the same time, so only a whole build clears the stage.
        if options.step == BuildStep::Whole
            && let Some(root) = stage.folder().local_path()
        {
            let is_short_of_room = free_bytes(root) < pending.workload.bytes.saturating_mul(2);
            // Work for another plan may be a day's, and this command a typing mistake. So it stays
            // until this one is published, unless its room is needed.
            stage.discard(|name| {
                AtomicFile::is_partial(name) || (is_short_of_room && staged.is_stale(name))
            })?;
            if staged.has_stale_receipt() {
                let note = "the source or the options changed since an unfinished run; \
                            the shards that this affects are written anew";
                notes.push(note.into());
            }
        }
        Ok(pending)
    }
}

/// The files that earlier runs left in the stage.
struct StagedWork {
    files: Listing,
    /// Whether each is the data or the receipt of a task that this plan has.
    is_wanted: Vec<bool>,
}

impl StagedWork {
    fn new(files: Listing) -> Self {
        Self { is_wanted: vec![false; files.len()], files }
    }

    fn data_and_receipt(&self, id: &str) -> [Option<usize>; 2] {
        [self.files.find(id), self.files.find(&format!("{id}{RECEIPT_SUFFIX}"))]
    }

    fn has_begun(&self, id: &str) -> bool {
        self.data_and_receipt(id).iter().any(Option::is_some)
    }

    fn mark_wanted(&mut self, id: &str) {
        for file in self.data_and_receipt(id).into_iter().flatten() {
            self.is_wanted[file] = true;
        }
    }

    fn is_stale(&self, name: &str) -> bool {
        matches!(self.files.find(name), Some(file) if !self.is_wanted[file])
    }

    fn has_stale_receipt(&self) -> bool {
        let mut files = self.files.names().zip(&self.is_wanted);
        files.any(|(name, is_wanted)| !is_wanted && name.ends_with(RECEIPT_SUFFIX))
    }
}

/// The room on the disk that holds `path`. A disk that does not tell counts as full.
fn free_bytes(path: &Path) -> u64 {
    platform::free_bytes(path).unwrap_or(0)
}
