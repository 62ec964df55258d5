//! One pass over an epoch, as the caller sees it.
//!
//! [`ClipBatches`] takes each batch from its pipeline, and records it in the [`LoaderProgress`]
//! that it shares with the loader. Batches that are decoded but not handed out leave no trace
//! there, so a saved state does not depend on how far the threads have come.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::batch::Batch;
use super::epoch::ConsecutiveBadRows;
use super::pending_batch::FinishedBatch;
use super::pipeline::{DecoderTimings, Pipeline};
use super::plan::LoaderPlan;
use super::skipped::SkippedRows;
use super::state::{EpochPosition, WorkerShare};
use crate::base::{Error, Result, lock};

/// What a loader has handed out.
#[derive(Debug, Default)]
pub(super) struct LoaderProgress {
    pub(super) position: EpochPosition,
    /// Whether the next pass goes on from `position`. Otherwise it starts the epoch again.
    pub(super) is_resuming: bool,
    /// The error of each row that was replaced.
    pub(super) skipped: BTreeMap<usize, Error>,
    /// It rises whenever `position` is set, so that an older pass no longer moves it.
    generation: u64,
}

impl LoaderProgress {
    pub(super) fn move_to(&mut self, position: EpochPosition) {
        self.position = position;
        self.is_resuming = false;
        self.generation += 1;
    }

    pub(super) fn resume_from(&mut self, position: EpochPosition) {
        self.move_to(position);
        self.is_resuming = true;
    }
}

/// One pass over an epoch. It ends after an error, and dropping it stops its threads.
pub struct ClipBatches {
    state: PassState,
    progress: Arc<Mutex<LoaderProgress>>,
    /// The generation of `progress` in which this pass began.
    generation: u64,
    epoch: u64,
    consecutive_bad_rows: ConsecutiveBadRows,
    skipped: SkippedRows,
}

enum PassState {
    Running(Pipeline),
    /// The pass could not start, and its only item is this error.
    Failed(Error),
    Ended,
}

impl fmt::Debug for ClipBatches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClipBatches").finish_non_exhaustive()
    }
}

impl ClipBatches {
    /// Starts the threads, at a state that was just loaded or else at the start of the epoch.
    pub(super) fn start(
        plan: &Arc<LoaderPlan>,
        shared_progress: &Arc<Mutex<LoaderProgress>>,
        share: WorkerShare,
    ) -> Self {
        let mut progress = lock(shared_progress);
        let from = if progress.is_resuming {
            progress.position.clone()
        } else {
            EpochPosition::start_of(progress.position.epoch)
        };
        let epoch = from.epoch;
        progress.move_to(from.clone());
        let state = match from.for_share(share) {
            Ok(position) => {
                progress.position = position;
                match Pipeline::start(plan, &progress.position) {
                    Ok(pipeline) => PassState::Running(pipeline),
                    Err(error) => PassState::Failed(error),
                }
            }
            Err(error) => PassState::Failed(error),
        };
        Self {
            state,
            progress: shared_progress.clone(),
            generation: progress.generation,
            epoch,
            consecutive_bad_rows: ConsecutiveBadRows::default(),
            skipped: SkippedRows::default(),
        }
    }

    /// Waits at most this long for a batch, and says whether `next` would now return at once.
    #[doc(hidden)]
    pub fn wait(&self, timeout: Duration) -> bool {
        match &self.state {
            PassState::Running(pipeline) => pipeline.wait(timeout),
            PassState::Failed(_) | PassState::Ended => true,
        }
    }

    /// The timings so far. They are zero once the pass has ended.
    pub(crate) fn timings(&self) -> DecoderTimings {
        match &self.state {
            PassState::Running(pipeline) => pipeline.timings(),
            PassState::Failed(_) | PassState::Ended => DecoderTimings::default(),
        }
    }

    fn next_batch(&mut self) -> Result<Option<Batch>> {
        let finished = match &self.state {
            PassState::Running(pipeline) => pipeline.next_batch()?,
            PassState::Failed(error) => return Err(error.clone()),
            PassState::Ended => None,
        };
        let Some(FinishedBatch { batch, bad_rows }) = finished else { return Ok(None) };
        for replaced in &bad_rows {
            self.consecutive_bad_rows.count(replaced)?;
        }

        for replaced in &bad_rows {
            self.skipped.count(replaced);
        }
        let mut progress = lock(&self.progress);
        for bad in bad_rows.into_iter().flatten() {
            progress.skipped.insert(bad.row, bad.error);
        }
        if progress.generation == self.generation {
            progress.position.next_batch += progress.position.share.count;
        }
        Ok(Some(batch))
    }

    /// Stops the threads, and warns of what was skipped. A forked child leaves that to its parent.
    fn end(&mut self) {
        if let PassState::Running(pipeline) = std::mem::replace(&mut self.state, PassState::Ended)
            && !pipeline.is_inherited()
        {
            std::mem::take(&mut self.skipped).warn(self.epoch);
        }
    }
}

impl Drop for ClipBatches {
    fn drop(&mut self) {
        self.end();
    }
}

impl Iterator for ClipBatches {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Result<Batch>> {
        let item = self.next_batch().transpose();
        if !matches!(item, Some(Ok(_))) {
            self.end();
        }
        item
    }
}
