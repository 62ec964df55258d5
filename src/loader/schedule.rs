//! Which samples of a pass are decoded together.
//!
//! The samples of one row form a group if they follow each other, or lie in one mixed block. Groups
//! come in the order of their first samples, so whatever the next batch needs is started first.
//! Grouping only saves work: a sample is the same whether it is decoded alone or with others.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use super::order::EpochOrder;
use super::state::EpochPosition;

/// A batch of this pass, and a sample's index in it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ClipSlot {
    pub(super) batch: usize,
    pub(super) clip: usize,
}

/// The batches of the epoch that one pass gives. It counts them from its own start.
pub(super) struct PassBatches {
    first: usize,
    step: usize,
    pub(super) count: usize,
}

impl PassBatches {
    pub(super) fn new(order: &EpochOrder, start: &EpochPosition) -> Self {
        let (first, step) = (start.next_batch, start.share.count);
        Self { first, step, count: order.batch_count().saturating_sub(first).div_ceil(step) }
    }

    /// The indices in the epoch's order that make up a batch.
    pub(super) fn local_indices(&self, order: &EpochOrder, batch: usize) -> Range<usize> {
        order.local_indices(self.first + batch * self.step)
    }
}

/// The groups that no fetcher has claimed yet.
pub(super) struct Schedule {
    /// It is empty only when the pass has no more.
    upcoming: VecDeque<Vec<ClipSlot>>,
    /// The first slot that is in no group yet.
    next_slot: ClipSlot,
    max_group_len: usize,
}

impl Schedule {
    pub(super) fn new(order: &EpochOrder, batches: &PassBatches, max_group_len: usize) -> Self {
        let next_slot = ClipSlot { batch: 0, clip: 0 };
        let mut schedule = Self { upcoming: VecDeque::new(), next_slot, max_group_len };
        schedule.refill(order, batches);
        schedule
    }

    /// The batch in which the next group begins.
    pub(super) fn next_batch(&self) -> Option<usize> {
        Some(self.upcoming.front()?[0].batch)
    }

    /// The slots of the next group, in order.
    pub(super) fn claim(
        &mut self,
        order: &EpochOrder,
        batches: &PassBatches,
    ) -> Option<Vec<ClipSlot>> {
        let group = self.upcoming.pop_front()?;
        if self.upcoming.is_empty() {
            self.refill(order, batches);
        }
        Some(group)
    }

    /// Groups the next block, or if there are no blocks, makes one group.
    fn refill(&mut self, order: &EpochOrder, batches: &PassBatches) {
        let mut group_of_row = HashMap::new();
        let mut block = None;
        while self.next_slot.batch < batches.count {
            let slot = self.next_slot;
            let indices = batches.local_indices(order, slot.batch);
            let place = order.place(indices.start + slot.clip);
            if *block.get_or_insert(place.block) != place.block {
                return;
            }
            let (row, _) = order.row_and_frames(place.source);
            match group_of_row.get(&row).and_then(|index| self.upcoming.get_mut(*index)) {
                Some(group) if group.len() < self.max_group_len => group.push(slot),
                _ => {
                    if place.block.is_none() && !group_of_row.is_empty() {
                        return;
                    }
                    group_of_row.insert(row, self.upcoming.len());
                    self.upcoming.push_back(vec![slot]);
                }
            }
            self.next_slot = if slot.clip + 1 < indices.len() {
                ClipSlot { clip: slot.clip + 1, ..slot }
            } else {
                ClipSlot { batch: slot.batch + 1, clip: 0 }
            };
        }
    }
}
