//! Batches of clips for training.
//!
//! What a batch holds is a pure function of the data, the options and the epoch ([`order`],
//! [`sampling`]). Threads only decide when it is ready ([`pipeline`]).

mod batch;
mod columns;
mod options;
mod order;
mod pending_batch;
mod pipeline;
mod plan;
mod sample;
mod sampling;
mod state;

use std::collections::btree_map::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use batch::{Batch, BatchColumn, Clips};

pub use options::{Camera, LoaderOptions, Placement, Remainder, Shuffle};
pub(crate) use pipeline::Timings;

pub use state::LoaderState;

use crate::base::{Error, Result, lock};
use crate::dataset::Dataset;
use order::Epoch;
use pipeline::Pipeline;
use plan::LoaderPlan;
use sample::MAX_BAD_ROWS;
use state::{Position, Share};

/// Decodes batches of clips from a dataset on a pool of threads.
///
/// The batches depend on the data, the options and the epoch alone, never on threads or timing.
///
/// ```
/// use reelset::{ClipLoader, Dataset, LoaderOptions, Size};
///
/// let dataset = Dataset::open("data/clips")?;
/// let options = LoaderOptions::new().with_size(Some(Size { width: 64, height: 48 })).with_batch_size(3);
/// let loader = ClipLoader::new(&dataset, &options)?;
/// for batch in loader.iter() {
///     assert_eq!(batch?.clips().stacked::<u8>()?.shape(), [3, 8, 48, 64, 3]);
/// }
/// # Ok::<(), reelset::Error>(())
/// ```
#[derive(Debug)]
pub struct ClipLoader {
    recipe: Arc<LoaderPlan>,
    progress: Arc<Mutex<Progress>>,
}

#[derive(Debug, Default)]
struct Progress {
    position: Position,
    /// Whether the next iteration goes on from `position`, in place of starting the epoch.
    resumes: bool,
    /// Counts iterations, so that an abandoned one no longer moves `position`.
    iteration: u64,
    skipped: BTreeMap<usize, Error>,
}

impl Progress {
    fn move_to(&mut self, position: Position, resumes: bool) {
        (self.position, self.resumes) = (position, resumes);
        self.iteration += 1;
    }
}

impl ClipLoader {
    /// Checks the options against the dataset. No video is opened yet.
    pub fn new(dataset: &Dataset, options: &LoaderOptions) -> Result<Self> {
        Ok(Self { recipe: Arc::new(LoaderPlan::new(dataset, options)?), progress: Arc::default() })
    }

    /// The number of batches that this rank gets in an epoch.
    pub fn len(&self) -> usize {
        Epoch::new(&self.recipe, self.epoch()).batches()
    }

    /// Whether this rank gets no batch.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The epoch, which changes only by [`set_epoch`](Self::set_epoch) and [`load_state`](Self::load_state).
    pub fn epoch(&self) -> u64 {
        lock(&self.progress).position.epoch
    }

    /// Chooses the order and the windows. Setting the epoch of a loaded state keeps its position.
    pub fn set_epoch(&self, epoch: u64) {
        let mut progress = lock(&self.progress);
        if epoch != progress.position.epoch || !progress.resumes {
            progress.move_to(Position { epoch, ..Position::default() }, false);
        }
    }

    /// The batches of the epoch: all of them, or those that remain of a state that was just loaded.
    pub fn iter(&self) -> ClipBatches {
        self.iter_share(0, 1)
    }

    /// Every `count`-th batch from `index`, for one of several processes that serve the same rank.
    #[doc(hidden)]
    pub fn iter_share(&self, index: usize, count: usize) -> ClipBatches {
        let mut progress = lock(&self.progress);
        let from = if progress.resumes {
            progress.position
        } else {
            Position { epoch: progress.position.epoch, ..Position::default() }
        };
        let position = from.for_share(Share { index, count: count.max(1) });
        progress.move_to(*position.as_ref().unwrap_or(&from), false);
        let pipeline = position.and_then(|position| Pipeline::start(&self.recipe, position));
        ClipBatches {
            pipeline: Some(pipeline),
            progress: self.progress.clone(),
            iteration: progress.iteration,
            bad_run: Vec::new(),
        }
    }

    /// Where the loader stands, counting the batches that were handed out and none that are ready.
    pub fn state(&self) -> LoaderState {
        LoaderState::new(&self.recipe, lock(&self.progress).position)
    }

    /// Makes the next iteration give exactly the batches that remained. Other data or options are refused.
    pub fn load_state(&self, state: &LoaderState) -> Result<()> {
        let position = state.position_in(&self.recipe)?;
        lock(&self.progress).move_to(position, true);
        Ok(())
    }

    /// Whether the next iteration resumes a loaded state.
    #[doc(hidden)]
    pub fn is_resuming(&self) -> bool {
        lock(&self.progress).resumes
    }

    /// The error of each row that was replaced in the batches handed out so far.
    pub fn skipped(&self) -> Vec<Error> {
        let with_row =
            |(row, error): (&usize, &Error)| error.clone().at_row(0).renumbered(|_| *row as u64);
        lock(&self.progress).skipped.iter().map(with_row).collect()
    }
}

impl IntoIterator for &ClipLoader {
    type Item = Result<Batch>;
    type IntoIter = ClipBatches;

    fn into_iter(self) -> ClipBatches {
        self.iter()
    }
}

/// One pass over an epoch. It ends after an error, and dropping it stops its threads.
pub struct ClipBatches {
    pipeline: Option<Result<Pipeline>>,
    progress: Arc<Mutex<Progress>>,
    iteration: u64,
    /// The rows that were bad since the last one that was not.
    bad_run: Vec<usize>,
}

impl std::fmt::Debug for ClipBatches {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ClipBatches").finish_non_exhaustive()
    }
}

impl ClipBatches {
    /// Whether `next` would now return without waiting.
    #[doc(hidden)]
    pub fn wait(&self, most: Duration) -> bool {
        self.pipeline.iter().flatten().all(|pipeline| pipeline.wait(most))
    }

    pub(crate) fn timings(&self) -> Timings {
        self.pipeline.iter().flatten().next().map(Pipeline::timings).unwrap_or_default()
    }

    fn advance(&mut self) -> Result<Option<Batch>> {
        let Some(pipeline) = &self.pipeline else { return Ok(None) };
        let Some((batch, replaced)) = pipeline.as_ref().map_err(Error::clone)?.next()? else {
            return Ok(None);
        };
        for failures in &replaced {
            match failures.first() {
                None => self.bad_run.clear(),
                Some((row, _)) if self.bad_run.contains(row) => {}
                Some((_, error)) if self.bad_run.len() + 1 == MAX_BAD_ROWS => {
                    return Err(sample::too_many_bad_rows(error));
                }
                Some((row, _)) => self.bad_run.push(*row),
            }
        }
        let mut progress = lock(&self.progress);
        progress.skipped.extend(replaced.into_iter().flatten());
        if progress.iteration == self.iteration {
            progress.position.next_batch += progress.position.share.count;
        }
        Ok(Some(batch))
    }
}

impl Iterator for ClipBatches {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Result<Batch>> {
        let item = self.advance().transpose();
        if !matches!(item, Some(Ok(_))) {
            self.pipeline = None;
        }
        item
    }
}
