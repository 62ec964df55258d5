//! Checking that all of a dataset is as it was written, and can be read and decoded.
//!
//! Threads take the shards, and the rows in blocks. A shard is compared with its checksums just as
//! its rows come up, so that the two share the bytes of a remote one. `rows` checks the values of a
//! block, and `gaps` words what nothing could be compared with. An error that the data causes becomes
//! a finding, and the check goes on. Any other error ends it. `steps` checks what a LeRobot dataset
//! has besides.

mod gaps;
mod rows;
mod steps;

use std::collections::HashSet;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use self::gaps::Gaps;
use self::rows::{BlockReport, RowChecker};
use crate::base::{Cancel, Error, ErrorKind, Result, cancellable, cores, try_map};
use crate::dataset::{Dataset, Footprint, UsedShard};
use crate::shard::{CheckDepth, ShardVerdict};

/// The most rows that a thread takes at once. Neighbours share pages of plain values.
const MAX_BLOCK_ROWS: usize = 256;
/// With several blocks each, the threads finish at about the same time.
const BLOCKS_PER_THREAD: usize = 16;

/// How [`verify`] runs.
#[derive(Clone, Default)]
pub struct VerifyOptions {
    threads: Option<usize>,
    tolerance: Option<f64>,
    cancel: Cancel,
    progress: Option<Arc<dyn Fn(VerifyProgress) + Send + Sync>>,
}

impl fmt::Debug for VerifyOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VerifyOptions").field("threads", &self.threads).finish_non_exhaustive()
    }
}

impl VerifyOptions {
    /// One thread a core.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many rows are checked at once. 0 means one for each core.
    #[must_use]
    pub fn with_threads(self, threads: usize) -> Self {
        Self { threads: if threads == 0 { None } else { Some(threads) }, ..self }
    }

    /// How many seconds a frame of a LeRobot dataset may lie from its step. The default is 0.0001.
    #[must_use]
    pub fn with_tolerance(self, seconds: f64) -> Self {
        Self { tolerance: Some(seconds), ..self }
    }

    /// The flag that stops the check.
    #[must_use]
    pub fn with_cancel(self, cancel: Cancel) -> Self {
        Self { cancel, ..self }
    }

    /// Called, from any thread, after each row.
    #[must_use]
    pub fn with_progress(self, progress: impl Fn(VerifyProgress) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(progress)), ..self }
    }
}

/// How far [`verify`] has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct VerifyProgress {
    /// The rows that have been checked.
    pub rows: usize,
    /// The rows of the dataset.
    pub total_rows: usize,
}

/// What [`verify`] found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct VerifyReport {
    /// The rows that were checked.
    pub rows: usize,
    /// The files that were met, bad ones included.
    pub cells: usize,
    /// The files that could be read, but that this library has no decoder for.
    pub undecoded: usize,
    /// One error for each bad value, in the order of the rows. Each knows its row and column.
    /// After them comes one for each damaged shard or manifest, which has neither.
    pub bad: Vec<Error>,
    /// What could not be compared with a checksum, or lies outside the view, a sentence for each kind.
    pub unchecked: Vec<String>,
}

/// What one thread does at a time.
enum Task<'a> {
    Shard(&'a UsedShard<'a>),
    Rows(Range<usize>),
}

enum TaskResult {
    Shard { name: String, verdict: Result<ShardVerdict> },
    Rows(BlockReport),
}

/// Compares every stored byte with its checksum, reads every value, and decodes every frame, image
/// and array. The frames of a LeRobot dataset are only looked up by their times.
///
/// Bad data goes into the report. The call itself fails only if the network does, if it is
/// cancelled, or if reelset has a bug, since none of these says anything about the data.
pub fn verify(dataset: &Dataset, options: &VerifyOptions) -> Result<VerifyReport> {
    match dataset.step_view() {
        Ok(view) => steps::verify_steps(dataset, &view, options),
        Err(_) => verify_rows(dataset, options),
    }
}

fn verify_rows(dataset: &Dataset, options: &VerifyOptions) -> Result<VerifyReport> {
    let cancel = &options.cancel;
    let footprint = dataset.footprint(cancel)?;
    let detected = dataset.detected()?;
    let total_rows = dataset.len();
    let max_tasks = (total_rows + footprint.shards.len()).max(1);
    let threads = options.threads.unwrap_or_else(cores).min(max_tasks);
    let rows_done = AtomicUsize::new(0);
    let after_row = || {
        let rows = rows_done.fetch_add(1, Ordering::Relaxed) + 1;
        if let Some(progress) = &options.progress {
            progress(VerifyProgress { rows, total_rows });
        }
    };
    let checker = RowChecker::new(&detected, cancel);
    let results = try_map(plan(&footprint, total_rows, threads), threads, |task| match task {
        Task::Shard(shard) => verify_shard(shard, cancel),
        Task::Rows(rows) => {
            cancellable(cancel, || checker.verify_rows(rows, &after_row)).map(TaskResult::Rows)
        }
    })?;

    let mut gaps = Gaps { unrecorded_files: checker.unrecorded_files(), ..Gaps::default() };
    let mut report = join_results(results, &mut gaps);
    for files in &footprint.sources {
        if let Some(Err(damage)) = &files.manifest {
            report.bad.push(damage.clone().during("the manifest is damaged"));
        }
    }
    report.unchecked = gaps.describe(&footprint);
    Ok(report)
}

/// The blocks of rows in order, with each shard before the first block that reads it.
fn plan<'a>(
    footprint: &'a Footprint<'a>,
    total_rows: usize,
    threads: usize,
) -> impl Iterator<Item = Task<'a>> {
    let block_count = threads.saturating_mul(BLOCKS_PER_THREAD);
    let block_rows = (total_rows / block_count).clamp(1, MAX_BLOCK_ROWS);
    let mut shards = footprint.shards.iter().peekable();
    let mut next_row = 0;
    std::iter::from_fn(move || {
        let rows = next_row..total_rows.min(next_row + block_rows);
        if let Some(shard) = shards.next_if(|shard| shard.first_row < rows.end || rows.is_empty()) {
            return Some(Task::Shard(shard));
        }
        next_row = rows.end;
        if rows.is_empty() { None } else { Some(Task::Rows(rows)) }
    })
}

fn verify_shard(shard: &UsedShard, cancel: &Cancel) -> Result<TaskResult> {
    // A sample of rows should not cost a read of all the others' cells.
    let depth = if shard.is_whole { CheckDepth::Whole } else { CheckDepth::Plain };
    let verdict = match shard.check(depth, cancel) {
        Ok(verdict) => Ok(verdict),
        Err(error) => Err(finding_or_raise(error)?),
    };
    Ok(TaskResult::Shard { name: shard.name(), verdict })
}

/// Joins what the tasks found. The shards that could not be compared in full go into `gaps`.
fn join_results(results: Vec<TaskResult>, gaps: &mut Gaps) -> VerifyReport {
    let mut report = VerifyReport::default();
    let mut shards_with_damaged_cells = HashSet::new();
    let mut verdicts = Vec::new();
    for result in results {
        match result {
            TaskResult::Shard { name, verdict } => verdicts.push((name, verdict)),
            TaskResult::Rows(block) => {
                report.rows += block.rows;
                report.cells += block.cells;
                report.undecoded += block.undecoded;
                report.bad.extend(block.bad);
                shards_with_damaged_cells.extend(block.shards_with_damaged_cells);
            }
        }
    }
    for (name, verdict) in verdicts {
        match verdict {
            Ok(ShardVerdict::Sound) => {}
            Ok(ShardVerdict::Unsealed) => gaps.unsealed_shards.push(name),
            Ok(ShardVerdict::Unrecorded) => gaps.unrecorded_shards.push(name),
            // A row's finding says the same, and says where.
            Ok(ShardVerdict::DamagedCells(_)) if shards_with_damaged_cells.contains(&name) => {}
            Ok(ShardVerdict::DamagedCells(error) | ShardVerdict::OtherSize(error)) | Err(error) => {
                report.bad.push(error);
            }
        }
    }
    report
}

/// Keeps an error as a finding if the data is at fault, or a disk that fails at one file.
///
/// A failure of the network, a cancellation or a bug in reelset is raised.
pub(super) fn finding_or_raise(error: Error) -> Result<Error> {
    if error.is_about_the_data() || error.kind() == ErrorKind::Io { Ok(error) } else { Err(error) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::catch_bug;

    #[test]
    fn a_bug_is_never_a_finding() {
        assert!(finding_or_raise(Error::corrupt("cut short")).is_ok());
        let bug = catch_bug::<()>(|| panic!("off by one")).unwrap_err();
        let raised = finding_or_raise(bug.during("at [2]")).unwrap_err();
        assert_eq!(raised.kind(), ErrorKind::Internal);
    }
}
