//! An epoch's batches, if each must have one bucket's shape.
//!
//! Every rank goes through the whole order of the items, and adds each to the open batch of its
//! bucket. A batch stands in the epoch where its first item does. Whole batches are then dealt out,
//! so the ranks get equal numbers of them, and no batch depends on the number of ranks. Unlike the
//! other orders this one is stored, at about 8 bytes for each clip.

use std::mem;

use super::ItemOrder;
use super::ranks::{EarlierRun, RankPart, share, takes_turns};
use crate::loader::buckets::RowBuckets;
use crate::loader::plan::LoaderPlan;
use crate::loader::settings::Settings;

/// One rank's batches.
pub(super) struct BucketBatches {
    /// For each sample, its index in the order of a single rank.
    pub(super) indices: Vec<usize>,
    /// The local index at which each batch begins, and then their number.
    pub(super) starts: Vec<usize>,
}

impl BucketBatches {
    pub(super) fn new(order: &ItemOrder, buckets: &RowBuckets, earlier: &[EarlierRun]) -> Self {
        let settings = order.plan.settings();
        let mut batches = fill(order, buckets);
        for run in earlier {
            batches = left_after(batches, run, settings);
        }
        let mut own = Self { indices: Vec::new(), starts: vec![0] };
        for batch in dealt(batches.len(), settings.rank, settings.world_size, settings) {
            // Padding wraps around to the first batches.
            own.indices.extend(&batches[batch % batches.len()]);
            own.starts.push(own.indices.len());
        }
        own
    }
}

/// The number of a rank's batches in an epoch that has so many rows in each bucket.
pub(super) fn count(plan: &LoaderPlan, row_counts: &[usize]) -> usize {
    let settings = plan.settings();
    let mut batches = 0;
    for (bucket, rows) in row_counts.iter().enumerate() {
        let (clips, batch_size) = (rows * settings.clips_per_video, plan.shape(bucket).batch_size);
        batches += if settings.drop_last { clips / batch_size } else { clips.div_ceil(batch_size) };
    }
    share(batches, settings.rank, settings.world_size, settings.remainder).len()
}

/// The batches of all ranks.
fn fill(order: &ItemOrder, buckets: &RowBuckets) -> Vec<Vec<usize>> {
    let plan = &*order.plan;
    let whole = RankPart::whole(plan);
    let mut batches: Vec<Vec<usize>> = Vec::new();
    let mut open_batches = vec![None; buckets.row_counts.len()];
    for index in 0..whole.items {
        let source = order.item(&whole, index) / plan.settings().clips_per_video;
        let bucket = buckets.of_row(order.row(source));
        let batch = *open_batches[bucket].get_or_insert_with(|| {
            batches.push(Vec::new());
            batches.len() - 1
        });
        batches[batch].push(index);
        if batches[batch].len() == plan.shape(bucket).batch_size {
            open_batches[bucket] = None;
        }
    }
    if plan.settings().drop_last {
        for short in open_batches.into_iter().flatten() {
            batches[short].clear();
        }
        batches.retain(|batch| !batch.is_empty());
    }
    batches
}

/// Which of `count` batches a rank gets. With padding, some lie past the last.
fn dealt(
    count: usize,
    rank: usize,
    world_size: usize,
    settings: &Settings,
) -> impl Iterator<Item = usize> {
    let range = share(count, rank, world_size, settings.remainder);
    let (first, step) = if takes_turns(settings) { (rank, world_size) } else { (range.start, 1) };
    (first..).step_by(step).take(range.len())
}

/// The batches that an earlier run had yet to hand out, in their order and without its padding.
fn left_after(
    mut batches: Vec<Vec<usize>>,
    run: &EarlierRun,
    settings: &Settings,
) -> Vec<Vec<usize>> {
    let mut left = Vec::new();
    for rank in 0..run.world_size {
        let unseen = dealt(batches.len(), rank, run.world_size, settings).skip(run.batches);
        left.extend(unseen.filter(|batch| *batch < batches.len()));
    }
    left.sort_unstable();
    left.into_iter().map(|batch| mem::take(&mut batches[batch])).collect()
}
