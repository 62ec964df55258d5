//! Which sample comes where in an epoch.
//!
//! An epoch's *sources* are its rows, its given pairs, or rows that were drawn by [`weights`]. Each
//! source has `clips_per_video` clips, which are the *items*. All ranks compute the same order of
//! the items, in which each has a *global index*. [`ranks`] deals that order out, and a rank counts
//! through its samples by a *local index*. An item is one sample, or three with three crops. A
//! [`SeedHash`] gives the shuffled value at any one index, so no order is stored, and any thread
//! can start anywhere. A loader with buckets deals out [`bucket_batches`] in place of samples.
//!
//! Saved states rely on every bit of this: a change needs a new state version.

mod bucket_batches;
mod ranks;
mod weights;

use std::ops::Range;
use std::sync::Arc;

pub(super) use ranks::EarlierRun;
pub(super) use weights::Weights;

use super::plan::LoaderPlan;
use super::seed_hash::{Purpose, SeedHash};
use super::settings::Shuffle;
use bucket_batches::BucketBatches;
use ranks::{RankPart, Stretch};
use weights::Draws;

/// One rank's samples in an epoch.
pub(super) struct EpochOrder {
    items: ItemOrder,
    dealt: Dealt,
}

/// What one rank gives.
enum Dealt {
    /// Its own part, or pieces of other parts if the world size has changed.
    Samples {
        stretches: Vec<Stretch>,
        len: usize,
    },
    Batches(BucketBatches),
}

/// The sample at a local index.
#[derive(Clone, Copy)]
pub(super) struct SamplePlace {
    pub(super) source: usize,
    /// Which of the source's clips it shows.
    pub(super) clip: usize,
    /// Which of the clip's crops it is.
    pub(super) view: usize,
    /// The bucket whose shape it has. With no buckets, there is one shape.
    pub(super) bucket: usize,
    /// With padding, this may lie past the last item.
    pub(super) global_index: usize,
    /// For [`Shuffle::Videos`], the first global index of the block that it was mixed in.
    pub(super) block: Option<usize>,
}

/// The order of all items, which every rank knows.
struct ItemOrder {
    plan: Arc<LoaderPlan>,
    epoch: u64,
    /// The row of each source, if rows are drawn by weight.
    draws: Option<Draws>,
    /// The shuffled shards, or the shuffled videos of given pairs.
    groups: Vec<GroupStart>,
}

/// Where a shard or a video begins in the epoch's order, and which item is its first.
struct GroupStart {
    global_index: usize,
    item: usize,
}

/// The number of batches that the plan's rank gets in a whole epoch.
pub(super) fn batches_per_epoch(plan: &Arc<LoaderPlan>, epoch: u64) -> usize {
    let settings = plan.settings();
    let Some(buckets) = &plan.buckets else {
        let samples = RankPart::new(plan, settings.rank, settings.world_size).samples;
        return samples.div_ceil(settings.batch_size);
    };
    let Some(draws) = ItemOrder::new(plan, epoch).draws else {
        return bucket_batches::count(plan, &buckets.row_counts);
    };
    let mut row_counts = vec![0; settings.buckets.len()];
    for source in 0..plan.source_count() {
        row_counts[buckets.of_row(draws.row(source))] += 1;
    }
    bucket_batches::count(plan, &row_counts)
}

impl EpochOrder {
    pub(super) fn new(plan: &Arc<LoaderPlan>, epoch: u64, earlier: &[EarlierRun]) -> Self {
        let items = ItemOrder::new(plan, epoch);
        let dealt = match &plan.buckets {
            Some(buckets) => Dealt::Batches(BucketBatches::new(&items, buckets, earlier)),
            None => {
                let stretches = ranks::deal(&items, earlier);
                Dealt::Samples { len: ranks::len(&stretches), stretches }
            }
        };
        Self { items, dealt }
    }

    pub(super) fn batch_count(&self) -> usize {
        match &self.dealt {
            Dealt::Samples { len, .. } => len.div_ceil(self.items.plan.settings().batch_size),
            Dealt::Batches(batches) => batches.starts.len() - 1,
        }
    }

    /// The local indices that make up a batch.
    pub(super) fn local_indices(&self, batch: usize) -> Range<usize> {
        let batch_size = self.items.plan.settings().batch_size;
        match &self.dealt {
            Dealt::Samples { len, .. } => batch * batch_size..(*len).min((batch + 1) * batch_size),
            Dealt::Batches(batches) => batches.starts[batch]..batches.starts[batch + 1],
        }
    }

    pub(super) fn place(&self, local_index: usize) -> SamplePlace {
        let plan = &*self.items.plan;
        let settings = plan.settings();
        let (part, sample) = match &self.dealt {
            Dealt::Samples { stretches, .. } => ranks::find(stretches, local_index),
            Dealt::Batches(batches) => (RankPart::whole(plan), batches.indices[local_index]),
        };
        let index = sample / settings.views();
        let item = self.items.item(&part, index);
        let block = self.items.block(&part, index);
        let source = item / settings.clips_per_video;
        SamplePlace {
            source,
            bucket: self.bucket(source),
            clip: item % settings.clips_per_video,
            view: sample % settings.views(),
            global_index: part.global_index(index),
            block: (settings.shuffle == Shuffle::Videos).then(|| part.global_index(block.start)),
        }
    }

    /// A source's row, and its frames if it is a given pair.
    pub(super) fn row_and_frames(&self, source: usize) -> (usize, Option<&[usize]>) {
        let pairs = self.items.plan.options.pairs.as_ref();
        (self.items.row(source), pairs.map(|pairs| pairs[source].1.as_slice()))
    }

    /// The bucket of a source's row.
    pub(super) fn bucket(&self, source: usize) -> usize {
        self.items.plan.buckets.as_ref().map_or(0, |buckets| buckets.of_row(self.items.row(source)))
    }
}

impl ItemOrder {
    fn new(plan: &Arc<LoaderPlan>, epoch: u64) -> Self {
        let mut order = Self { plan: plan.clone(), epoch, draws: None, groups: Vec::new() };
        if let Some(weights) = &plan.weights {
            order.draws = Some(weights.draw(order.hash(Purpose::Draw)));
        }
        order.groups = match (plan.settings().shuffle, &plan.options.pairs) {
            (Shuffle::Shards, _) => end_to_end(order.shuffled_shards()),
            (Shuffle::Videos, Some(pairs)) => {
                end_to_end(shuffle(&pairs_by_row(pairs), order.hash(Purpose::VideoOrder)))
            }
            _ => Vec::new(),
        };
        order
    }

    fn row(&self, source: usize) -> usize {
        match (&self.plan.options.pairs, &self.draws) {
            (Some(pairs), _) => pairs[source].0,
            (None, Some(draws)) => draws.row(source),
            (None, None) => source,
        }
    }

    fn hash(&self, purpose: Purpose) -> SeedHash {
        SeedHash::new(self.plan.settings().seed, self.epoch, purpose)
    }

    /// The items of each part of each shard. Both the shards and their parts are shuffled.
    fn shuffled_shards(&self) -> Vec<Range<usize>> {
        let mut shards = self.plan.data.shard_ranges();
        shards.retain(|rows| !self.items_of(rows).is_empty());
        let mut parts = Vec::new();
        for shard in shuffle(&shards, self.hash(Purpose::ShardOrder)) {
            let hash = self.hash(Purpose::PartOrder).and(shard.start);
            let rows = shuffle(&self.plan.data.shard_parts(shard), hash);
            parts.extend(rows.iter().map(|rows| self.items_of(rows)));
        }
        parts.retain(|items| !items.is_empty());
        parts
    }

    /// The items of some rows. Sources are in order of row.
    fn items_of(&self, rows: &Range<usize>) -> Range<usize> {
        let first_item_from = |row: usize| {
            let source = match (&self.plan.options.pairs, &self.draws) {
                (Some(pairs), _) => pairs.partition_point(|(own, _)| *own < row),
                (None, Some(draws)) => draws.before(row),
                (None, None) => row,
            };
            source * self.plan.settings().clips_per_video
        };
        first_item_from(rows.start)..first_item_from(rows.end)
    }

    /// The item at an index of a rank's part.
    fn item(&self, part: &RankPart, index: usize) -> usize {
        let settings = self.plan.settings();
        let item_count = self.plan.item_count();
        // Padding wraps around to the start of the order.
        let global_index = self.mixed_global_index(part, index) % item_count;
        match settings.shuffle {
            Shuffle::Off => global_index,
            Shuffle::Rows => self.hash(Purpose::Order).shuffled(global_index, item_count),
            Shuffle::Videos if self.groups.is_empty() => {
                let clips = settings.clips_per_video;
                let videos = self.hash(Purpose::VideoOrder);
                videos.shuffled(global_index / clips, self.plan.source_count()) * clips
                    + global_index % clips
            }
            Shuffle::Shards | Shuffle::Videos => {
                let next = self.groups.partition_point(|group| group.global_index <= global_index);
                let group = &self.groups[next - 1];
                group.item + global_index - group.global_index
            }
        }
    }

    /// The global index that mixing brings to an index of a rank's part.
    fn mixed_global_index(&self, part: &RankPart, index: usize) -> usize {
        let block = self.block(part, index);
        if block.len() == 1 {
            return part.global_index(index);
        }
        let hash = self.hash(Purpose::Mixing).and(part.rank).and(block.start);
        part.global_index(block.start + hash.shuffled(index - block.start, block.len()))
    }

    /// The indices of a rank's part that are mixed with this one.
    fn block(&self, part: &RankPart, index: usize) -> Range<usize> {
        let settings = self.plan.settings();
        let (len, offset) = match settings.shuffle {
            Shuffle::Off | Shuffle::Rows => (1, 0),
            Shuffle::Shards => (self.plan.shard_window, index % self.plan.shard_window),
            // These blocks count from the start of the whole order, so that they split no video.
            Shuffle::Videos => {
                let len = self.plan.budget.mixed_clips;
                (len, part.global_index(index) % len)
            }
        };
        index.saturating_sub(offset)..part.items.min(index + len - offset)
    }
}

/// The pairs of each row, which are sorted by it.
fn pairs_by_row(pairs: &[(usize, Vec<usize>)]) -> Vec<Range<usize>> {
    let mut rows = Vec::new();
    let mut start = 0;
    for same_row in pairs.chunk_by(|a, b| a.0 == b.0) {
        rows.push(start..start + same_row.len());
        start += same_row.len();
    }
    rows
}

fn shuffle(groups: &[Range<usize>], hash: SeedHash) -> Vec<Range<usize>> {
    (0..groups.len()).map(|index| groups[hash.shuffled(index, groups.len())].clone()).collect()
}

fn end_to_end(groups: Vec<Range<usize>>) -> Vec<GroupStart> {
    let mut starts = Vec::with_capacity(groups.len());
    let mut global_index = 0;
    for items in groups {
        starts.push(GroupStart { global_index, item: items.start });
        global_index += items.len();
    }
    starts
}
