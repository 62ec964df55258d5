//! Dealing an epoch out to the ranks, and dealing it anew when their number changes.
//!
//! The ranks with which an epoch began each have a [`RankPart`] of the order. If the job resumes on
//! another number of ranks, what is left of all those parts is laid end to end, without its padding,
//! and cut into one range for each new rank. That may happen several times, so a rank's samples are
//! a list of [`Stretch`]es of the first parts. No sample changes by being dealt anew.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::ItemOrder;
use crate::loader::plan::LoaderPlan;
use crate::loader::settings::{Remainder, Settings, Shuffle};

/// A part of the epoch that ran on another number of ranks. Saved states hold these field names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::loader) struct EarlierRun {
    pub(in crate::loader) world_size: usize,
    /// The batches that each of its ranks handed out.
    pub(in crate::loader) batches: usize,
}

/// The global indices of one rank: `items` of them, `step` apart.
#[derive(Clone, Copy)]
pub(super) struct RankPart {
    pub(super) rank: usize,
    first: usize,
    step: usize,
    pub(super) items: usize,
    /// The samples that the items give.
    pub(super) samples: usize,
}

/// Consecutive samples of a part.
#[derive(Clone)]
pub(super) struct Stretch {
    part: RankPart,
    samples: Range<usize>,
}

impl RankPart {
    pub(super) fn new(plan: &LoaderPlan, rank: usize, world_size: usize) -> Self {
        let settings = plan.settings();
        let range = share(plan.item_count(), rank, world_size, settings.remainder);
        let (first, step) =
            if takes_turns(settings) { (rank, world_size) } else { (range.start, 1) };
        let samples = kept_samples(range.len() * settings.views(), settings);
        Self { rank, first, step, items: samples.div_ceil(settings.views()), samples }
    }

    /// All items, each as one sample.
    pub(super) fn whole(plan: &LoaderPlan) -> Self {
        Self { rank: 0, first: 0, step: 1, items: plan.item_count(), samples: plan.item_count() }
    }

    pub(super) fn global_index(&self, index: usize) -> usize {
        self.first + index * self.step
    }
}

/// A rank takes one range where that keeps shards or videos together. Otherwise ranks take turns.
pub(super) fn takes_turns(settings: &Settings) -> bool {
    matches!(settings.shuffle, Shuffle::Off | Shuffle::Rows)
}

/// One rank's range of `count` things. With padding it may reach past them.
pub(super) fn share(
    count: usize,
    rank: usize,
    world_size: usize,
    remainder: Remainder,
) -> Range<usize> {
    let start = |rank: usize| match remainder {
        Remainder::Pad => rank * count.div_ceil(world_size),
        Remainder::Drop => rank * (count / world_size),
        Remainder::Keep => rank * (count / world_size) + rank.min(count % world_size),
    };
    start(rank)..start(rank + 1)
}

fn kept_samples(samples: usize, settings: &Settings) -> usize {
    if settings.drop_last { samples - samples % settings.batch_size } else { samples }
}

/// The samples of the plan's rank, after the earlier runs have had theirs.
pub(super) fn deal(order: &ItemOrder, earlier: &[EarlierRun]) -> Vec<Stretch> {
    let settings = order.plan.settings();
    let Some((first_run, later_runs)) = earlier.split_first() else {
        let part = RankPart::new(&order.plan, settings.rank, settings.world_size);
        return vec![Stretch { part, samples: 0..part.samples }];
    };
    let handed_out = |run: &EarlierRun| run.batches.saturating_mul(settings.batch_size);

    let mut left = Vec::new();
    for rank in 0..first_run.world_size {
        let part = RankPart::new(&order.plan, rank, first_run.world_size);
        push_unpadded(order, part, handed_out(first_run), &mut left);
    }
    for run in later_runs {
        let count = len(&left);
        let mut still_left = Vec::new();
        for rank in 0..run.world_size {
            let range = share_anew(count, rank, run.world_size, settings);
            let unseen = range.start.saturating_add(handed_out(run))..range.end.min(count);
            still_left.extend(cut(&left, unseen));
        }
        left = still_left;
    }
    cut(&left, share_anew(len(&left), settings.rank, settings.world_size, settings))
}

/// One rank's range of the samples that are left. A clip's crops stay together if they can.
fn share_anew(samples: usize, rank: usize, world_size: usize, settings: &Settings) -> Range<usize> {
    let unit = if samples.is_multiple_of(settings.views()) { settings.views() } else { 1 };
    let range = share(samples / unit, rank, world_size, settings.remainder);
    range.start * unit..range.start * unit + kept_samples(range.len() * unit, settings)
}

/// Adds a part's samples from `start` on, but for those that only pad it.
fn push_unpadded(order: &ItemOrder, part: RankPart, mut start: usize, into: &mut Vec<Stretch>) {
    let views = order.plan.settings().views();
    let item_count = order.plan.item_count();
    let unpadded = item_count.saturating_sub(part.first).div_ceil(part.step);
    if unpadded < part.items {
        // Mixing may have moved the padding anywhere in its block.
        for index in order.block(&part, unpadded).start..part.items {
            if order.mixed_global_index(&part, index) >= item_count {
                if start < index * views {
                    into.push(Stretch { part, samples: start..index * views });
                }
                start = start.max((index + 1) * views);
            }
        }
    }
    if start < part.samples {
        into.push(Stretch { part, samples: start..part.samples });
    }
}

/// The number of samples in some stretches.
pub(super) fn len(stretches: &[Stretch]) -> usize {
    stretches.iter().map(|stretch| stretch.samples.len()).sum()
}

/// A range of the samples in some stretches. Past their end, it goes on from their start.
fn cut(stretches: &[Stretch], range: Range<usize>) -> Vec<Stretch> {
    let mut pieces = Vec::new();
    if range.is_empty() {
        return pieces;
    }
    let mut offset = 0;
    for Stretch { part, samples } in stretches.iter().cycle() {
        if offset >= range.end {
            break;
        }
        let start = range.start.saturating_sub(offset);
        let end = samples.len().min(range.end - offset);
        if start < end {
            pieces
                .push(Stretch { part: *part, samples: samples.start + start..samples.start + end });
        }
        offset += samples.len();
    }
    pieces
}

/// The part that holds the sample at an index of some stretches, and its index in that part.
pub(super) fn find(stretches: &[Stretch], mut index: usize) -> (RankPart, usize) {
    for Stretch { part, samples } in stretches {
        if index < samples.len() {
            return (*part, samples.start + index);
        }
        index -= samples.len();
    }
    unreachable!("the index is one of the rank's")
}
