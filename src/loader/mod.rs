//! Batches of clips for training.
//!
//! What a batch holds is a pure function of the data, the options and the epoch. Threads decide
//! only when it is ready. The parts meet in this order:
//!
//! 1. A loader checks its [`options`] against its [`data`], which is a dataset's [`clips`] or a robot's
//!    [`steps`]. The result is the [`plan`], which never changes and which every thread shares. If there
//!    are [`buckets`], it also knows each row's.
//! 2. An epoch is a list of *items*: each row, or each given pair, times `clips_per_video`. The
//!    epoch's [`order`] shuffles the items and deals them out to the ranks. It stores no list, but
//!    computes the item at any index by a [`seed_hash`]. A batch is a range of indices.
//! 3. Each iteration over the loader is a [`pass`], with a [`pipeline`] of threads of its own. The
//!    [`schedule`] groups nearby indices of one row, as far as the [`budget`] of memory allows. A
//!    fetcher thread takes the next group and makes each sample: it opens the row's videos, or
//!    their copies in the [`cache`], chooses the frames, reads the other [`columns`] and fetches the
//!    packets. A decoder thread then decodes the group in one pass, each sample directly into its
//!    part of a [`pending_batch`].
//! 4. Samples finish in any order. The caller's thread waits until the next pending batch is whole,
//!    and turns it into the [`batch`] that it hands out. The threads stay a few batches ahead.
//! 5. Only handing out a batch moves the loader's position. A saved [`state`] is that position, the
//!    [`settings`] and a fingerprint of the data. That is enough to resume, since every later batch
//!    can be computed again.
//!
//! A bad row ends the pass with its error. With `on_error = skip` the [`epoch`] gives its index to another
//! row, so that all batches keep their size, and the pass ends with one warning that counts the [`skipped`].
//! A failure of the disk or the network, or a bug, ends the pass even then.

mod batch;
mod buckets;
mod budget;
mod cache;
mod clips;
mod columns;
mod data;
mod epoch;
mod options;
mod order;
mod pass;
mod pending_batch;
mod pipeline;
mod pixels;
mod plan;
mod schedule;
mod seed_hash;
mod settings;
mod skipped;
mod sound;
mod state;
mod steps;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

pub use batch::{Batch, BatchColumn, Clips};
pub use options::LoaderOptions;
pub use pass::ClipBatches;
pub use settings::{Camera, ClipBucket, Placement, RandomResizedCrop, Remainder, Shuffle, Spread};
pub use sound::BatchAudio;
pub use state::LoaderState;
pub use steps::{StepLoader, StepOptions};

use crate::base::{Error, Result, lock, riding_out};
use crate::dataset::Dataset;
use crate::media::PoolReservation;
use pass::LoaderProgress;
use plan::LoaderPlan;
use state::{EpochPosition, WorkerShare};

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
    plan: Arc<LoaderPlan>,
    progress: Arc<Mutex<LoaderProgress>>,
    /// It lets the memory of batches be used again, however large they are.
    _reservation: PoolReservation,
}

impl ClipLoader {
    /// Checks the options against the dataset. No video is opened yet, unless buckets need its shape.
    pub fn new(dataset: &Dataset, options: &LoaderOptions) -> Result<Self> {
        Ok(Self::of_plan(riding_out(options.max_outage, || clips::plan(dataset, options))?))
    }

    fn of_plan(plan: LoaderPlan) -> Self {
        let plan = Arc::new(plan);
        let bytes = plan.budget.bytes_in_use(&plan.options, plan.samples_per_rank());
        Self { plan, progress: Arc::default(), _reservation: PoolReservation::new(bytes) }
    }

    /// The number of batches that this rank gets in an epoch.
    ///
    /// It differs from epoch to epoch only if weights draw rows from several buckets.
    pub fn len(&self) -> usize {
        order::batches_per_epoch(&self.plan, self.epoch())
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
        if epoch != progress.position.epoch || !progress.is_resuming {
            progress.move_to(EpochPosition::start_of(epoch));
        }
    }

    /// The batches of the epoch: all of them, or those that remain of a state that was just loaded.
    pub fn iter(&self) -> ClipBatches {
        self.iter_share(0, 1)
    }

    /// Every `count`-th batch from `index`, for one of several processes that serve the same rank.
    #[doc(hidden)]
    pub fn iter_share(&self, index: usize, count: usize) -> ClipBatches {
        ClipBatches::start(&self.plan, &self.progress, WorkerShare { index, count: count.max(1) })
    }

    /// Where the loader stands, counting the batches that were handed out and none that are ready.
    pub fn state(&self) -> LoaderState {
        let position = lock(&self.progress).position.clone();
        LoaderState::new(&self.plan, position)
    }

    /// Makes the next iteration give exactly the batches that remained. Other data or options are refused.
    ///
    /// The state of rank 0 resumes every rank. On another world size, the clips that remained on all
    /// ranks are dealt out anew.
    pub fn load_state(&self, state: &LoaderState) -> Result<()> {
        let position = state.position_in(&self.plan)?;
        lock(&self.progress).resume_from(position);
        Ok(())
    }

    /// Whether the next iteration resumes a loaded state.
    #[doc(hidden)]
    pub fn is_resuming(&self) -> bool {
        lock(&self.progress).is_resuming
    }

    /// The error of each row that was replaced in the batches handed out so far.
    pub fn skipped(&self) -> Vec<Error> {
        let mut errors = Vec::new();
        for (&row, error) in &lock(&self.progress).skipped {
            // `at_row` alone would keep a row that a lower layer has named.
            errors.push(error.clone().at_row(row as u64).renumbered(|_| row as u64));
        }
        errors
    }

    /// The share of these rows' frames that lie in some window which starts at a key frame.
    ///
    /// It is `None` unless this loader takes such windows.
    pub(crate) fn reach_from_key_frames(
        &self,
        dataset: &Dataset,
        rows: BTreeSet<usize>,
    ) -> Result<Option<f64>> {
        if self.plan.settings().window != Placement::Keyframe {
            return Ok(None);
        }
        clips::reach_from_key_frames(dataset, &self.plan.options, rows).map(Some)
    }
}

impl IntoIterator for &ClipLoader {
    type Item = Result<Batch>;
    type IntoIter = ClipBatches;

    fn into_iter(self) -> ClipBatches {
        self.iter()
    }
}
