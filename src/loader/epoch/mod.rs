//! Which row fills each index of an epoch, and with what randomness.
//!
//! The order names an index's own row. If that is bad and such rows are skipped, the sample starts
//! again from the next candidate for its index ([`bad_rows`]). Every random choice is a hash of the
//! clip's [`seeds`], so a sample is the same whichever thread makes it, and whenever.

mod bad_rows;
mod seeds;

use std::sync::Arc;

pub(super) use bad_rows::{BadRow, ConsecutiveBadRows};
pub(super) use seeds::ClipSeeds;

use super::order::{EpochOrder, SamplePlace};
use super::plan::LoaderPlan;
use super::seed_hash::{Purpose, SeedHash};
use super::state::EpochPosition;
use crate::base::{Error, Result};

pub(super) struct Epoch {
    pub(super) plan: Arc<LoaderPlan>,
    pub(super) order: EpochOrder,
    number: u64,
}

/// The row that is tried for an index.
#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub(super) row: usize,
    pub(super) local_index: usize,
    pub(super) place: SamplePlace,
    pub(super) seeds: ClipSeeds,
}

impl Epoch {
    pub(super) fn new(plan: &Arc<LoaderPlan>, start: &EpochPosition) -> Self {
        let order = EpochOrder::new(plan, start.epoch, &start.earlier);
        Self { plan: plan.clone(), order, number: start.epoch }
    }

    /// What `sample` makes of the first good candidate for an index. It goes on after `bad_rows`,
    /// and adds to them.
    pub(super) fn first_good<T>(
        &self,
        local_index: usize,
        bad_rows: &mut Vec<BadRow>,
        sample: impl Fn(Choice) -> Result<T>,
    ) -> Result<T> {
        let place = self.order.place(local_index);
        let (seed, epoch) = (self.plan.settings().seed, self.number);
        let hash = SeedHash::new(seed, epoch, Purpose::Replacement).and(place.global_index);
        let fits = |source: usize| self.order.bucket(source) == place.bucket;
        let candidates = bad_rows::candidates(place.source, self.plan.source_count(), hash, fits);
        for source in candidates.skip(bad_rows.len()) {
            // A replacement gets a new window and crop, so that it does not repeat its row's own
            // clip.
            let salt = if bad_rows.is_empty() { 0 } else { place.global_index + 1 };
            let seeds = ClipSeeds { seed, epoch, source, clip: place.clip, salt };
            let (row, _) = self.order.row_and_frames(source);
            match sample(Choice { row, local_index, place, seeds }) {
                Ok(sample) => return Ok(sample),
                Err(error) => bad_rows.push(self.skip_or_raise(row, error)?),
            }
        }
        Err(bad_rows::no_candidate_left(bad_rows))
    }

    /// Counts an error as a bad row only if the data is at fault. A failure of the disk or the
    /// network, or a bug in reelset, ends the pass even when bad rows are skipped.
    pub(super) fn skip_or_raise(&self, row: usize, error: Error) -> Result<BadRow> {
        if self.plan.options.skips_bad_rows && error.is_about_the_data() {
            Ok(BadRow { row: self.plan.data.reported_row(row), error })
        } else {
            Err(error)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::{ErrorKind, OnError, catch_bug};
    use crate::dataset::Dataset;
    use crate::loader::{ClipLoader, LoaderOptions};

    #[test]
    fn a_bug_is_never_skipped_as_a_bad_row() {
        let dataset = Dataset::open("data/clips").unwrap();
        let options = LoaderOptions::new().with_on_error(OnError::Skip);
        let loader = ClipLoader::new(&dataset, &options).unwrap();
        let epoch = Epoch::new(&loader.plan, &EpochPosition::default());
        assert!(epoch.skip_or_raise(3, Error::corrupt("cut short")).is_ok());

        let bug = catch_bug::<()>(|| panic!("off by one")).unwrap_err();
        let raised = epoch.skip_or_raise(3, dataset.locate_error(bug, 3, "video"));
        assert_eq!(raised.err().map(|error| error.kind()), Some(ErrorKind::Internal));
    }
}
