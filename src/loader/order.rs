//! Which item comes where in an epoch.
//!
//! The items are the epoch's clips, numbered row by row. All ranks compute the same order of them,
//! in which an item has a *global index*. Each rank takes its own part of that order, and counts
//! through it by a *local index*. A [`SeedHash`] gives the shuffled value at any one index, so no
//! order is stored, and any thread can start anywhere.
//!
//! Saved states rely on every bit of this: a change needs a new state version.

use std::ops::Range;

use super::plan::LoaderPlan;
use super::settings::{Remainder, Settings, Shuffle};
use crate::base::mix;

/// What a random number is drawn for, so that no two uses share one.
///
/// These numbers go into the hash, so saved states depend on them. Add to them, but change none.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Order = 1,
    ShardOrder = 2,
    Mixing = 3,
    Window = 4,
    Crop = 5,
    Replacement = 6,
}

/// A random number that depends only on the values that were hashed into it.
#[derive(Clone, Copy)]
pub(super) struct SeedHash(u64);

impl SeedHash {
    pub(super) fn new(seed: u64, epoch: u64, purpose: Purpose) -> Self {
        Self(mix(mix(mix(seed) ^ epoch) ^ purpose as u64))
    }

    /// The hash with one more value in it.
    pub(super) fn and(self, value: usize) -> Self {
        Self(mix(self.0 ^ value as u64))
    }

    /// The hash as a number in `0..bound`.
    pub(super) fn below(self, bound: usize) -> usize {
        ((u128::from(self.0) * bound as u128) >> 64) as usize
    }

    /// The value at `index` in this hash's shuffle of `0..len`.
    ///
    /// An eight-round Feistel network permutes the next power of four; results past `len` go round
    /// again.
    pub(super) fn shuffled(self, index: usize, len: usize) -> usize {
        // Narrower halves would leave most orders of a tiny dataset unreachable.
        let half_bits = (usize::BITS - len.leading_zeros()).div_ceil(2).max(4);
        let mask = (1 << half_bits) - 1;
        let mut value = index;
        loop {
            let (mut left, mut right) = (value >> half_bits, value & mask);
            for round in 0..8 {
                (left, right) = (right, left ^ (self.and(round).and(right).0 as usize & mask));
            }
            value = left << half_bits | right;
            if value < len {
                return value;
            }
        }
    }
}

/// One rank's part of an epoch.
pub(super) struct EpochOrder {
    shuffle: Shuffle,
    /// The number of items in the whole epoch.
    item_count: usize,
    part: RankPart,
    batch_size: usize,
    /// Shuffles all items, for [`Shuffle::Rows`].
    order_hash: SeedHash,
    /// Shuffles each block of `shuffle_window` local indices, for [`Shuffle::Shards`].
    mixing_hash: SeedHash,
    shuffle_window: usize,
    /// The shards in this epoch's order, for [`Shuffle::Shards`].
    shards: Vec<ShardStart>,
}

/// The global indices of one rank: `len` of them, `step` apart.
struct RankPart {
    first: usize,
    step: usize,
    len: usize,
}

/// Where a shard begins in the epoch's order, and which item is its first.
struct ShardStart {
    global_index: usize,
    item: usize,
}

impl EpochOrder {
    pub(super) fn new(plan: &LoaderPlan, epoch: u64) -> Self {
        let settings = plan.settings();
        let hash = |purpose| SeedHash::new(settings.seed, epoch, purpose);
        Self {
            shuffle: settings.shuffle,
            item_count: plan.item_count(),
            part: RankPart::new(settings, plan.item_count()),
            batch_size: settings.batch_size,
            order_hash: hash(Purpose::Order),
            mixing_hash: hash(Purpose::Mixing).and(settings.rank),
            shuffle_window: settings.shuffle_window,
            shards: shuffle_shards(&plan.shard_items, hash(Purpose::ShardOrder)),
        }
    }

    pub(super) fn batch_count(&self) -> usize {
        self.part.len.div_ceil(self.batch_size)
    }

    /// The local indices that make up a batch.
    pub(super) fn local_indices(&self, batch: usize) -> Range<usize> {
        batch * self.batch_size..self.part.len.min((batch + 1) * self.batch_size)
    }

    /// With [`Remainder::Pad`], this may lie past the last item.
    pub(super) fn global_index(&self, local_index: usize) -> usize {
        self.part.first + local_index * self.part.step
    }

    /// The item that this rank gets at an index.
    pub(super) fn item(&self, local_index: usize) -> usize {
        // Padding wraps around to the start of the order.
        let wrapped = |local_index| self.global_index(local_index) % self.item_count;
        match self.shuffle {
            Shuffle::Off => wrapped(local_index),
            Shuffle::Rows => self.order_hash.shuffled(wrapped(local_index), self.item_count),
            Shuffle::Shards => self.item_in_shards(wrapped(self.mix_within_block(local_index))),
        }
    }

    /// Another local index of the same block of `shuffle_window`.
    fn mix_within_block(&self, local_index: usize) -> usize {
        let start = local_index - local_index % self.shuffle_window;
        let len = self.shuffle_window.min(self.part.len - start);
        start + self.mixing_hash.and(start).shuffled(local_index - start, len)
    }

    /// The item at an index of the shuffled shards, laid end to end.
    fn item_in_shards(&self, global_index: usize) -> usize {
        let next = self.shards.partition_point(|shard| shard.global_index <= global_index);
        let shard = &self.shards[next - 1];
        shard.item + global_index - shard.global_index
    }
}

impl RankPart {
    fn new(settings: &Settings, item_count: usize) -> Self {
        let Settings { rank, world_size, .. } = *settings;
        let per_rank = item_count / world_size;
        let left_over = item_count % world_size;
        let len = match settings.remainder {
            Remainder::Pad => item_count.div_ceil(world_size),
            Remainder::Drop => per_rank,
            Remainder::Keep => per_rank + usize::from(rank < left_over),
        };
        // By shards, a rank takes one range, so that it reads few shards. Otherwise ranks take
        // turns.
        let mut part = match (settings.shuffle, settings.remainder) {
            (Shuffle::Shards, Remainder::Keep) => {
                Self { first: rank * per_rank + rank.min(left_over), step: 1, len }
            }
            (Shuffle::Shards, _) => Self { first: rank * len, step: 1, len },
            _ => Self { first: rank, step: world_size, len },
        };
        if settings.drop_last {
            part.len -= len % settings.batch_size;
        }
        part
    }
}

fn shuffle_shards(shard_items: &[Range<usize>], hash: SeedHash) -> Vec<ShardStart> {
    let mut starts = Vec::with_capacity(shard_items.len());
    let mut global_index = 0;
    for index in 0..shard_items.len() {
        let items = &shard_items[hash.shuffled(index, shard_items.len())];
        starts.push(ShardStart { global_index, item: items.start });
        global_index += items.len();
    }
    starts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_generator_is_splitmix64() {
        // The first output of its published reference, from state 1234567.
        assert_eq!(mix(1_234_567), 6_457_827_717_110_365_317);
    }

    #[test]
    fn a_shuffle_is_a_permutation_with_no_favourite_index() {
        for len in (1..70).chain([255, 256, 257, 5000]) {
            let hash = SeedHash::new(7, len as u64, Purpose::Order);
            let mut order: Vec<_> = (0..len).map(|index| hash.shuffled(index, len)).collect();
            order.sort_unstable();
            assert!(order.into_iter().eq(0..len), "{len}");
        }
        let mut firsts = [0; 5];
        for epoch in 0..5000 {
            firsts[SeedHash::new(0, epoch, Purpose::Order).shuffled(0, 5)] += 1;
        }
        assert!(firsts.iter().all(|count| (900..1100).contains(count)), "{firsts:?}");
    }
}
