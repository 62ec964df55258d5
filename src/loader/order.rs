//! Which clip comes where in an epoch. It is computed for each place, so nothing is stored.
//!
//! Saved states rely on every bit of this: a change needs a new state version.

use std::ops::Range;

use super::options::{Remainder, Shuffle};
use super::plan::LoaderPlan;
use crate::base::mix;

/// What a number is drawn for, so that no two uses share one.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Order = 1,
    ShardOrder = 2,
    Mixing = 3,
    Window = 4,
    Crop = 5,
    Replacement = 6,
}

/// A random number that depends only on the values that were folded into it.
#[derive(Clone, Copy)]
pub(super) struct SeedHash(u64);

impl SeedHash {
    pub(super) fn new(seed: u64, epoch: u64, purpose: Purpose) -> Self {
        Self(mix(mix(mix(seed) ^ epoch) ^ purpose as u64))
    }

    pub(super) fn and(self, value: usize) -> Self {
        Self(mix(self.0 ^ value as u64))
    }

    pub(super) fn below(self, bound: usize) -> usize {
        ((u128::from(self.0) * bound as u128) >> 64) as usize
    }

    /// The value at `place` in this key's shuffle of `0..len`.
    ///
    /// An eight-round Feistel network permutes the next power of four; results past `len` go round again.
    pub(super) fn shuffled(self, place: usize, len: usize) -> usize {
        // Narrower halves would leave most orders of a tiny dataset unreachable.
        let half = (usize::BITS - len.leading_zeros()).div_ceil(2).max(4);
        let mask = (1 << half) - 1;
        let mut value = place;
        loop {
            let (mut left, mut right) = (value >> half, value & mask);
            for round in 0..8 {
                (left, right) = (right, left ^ (self.and(round).and(right).0 as usize & mask));
            }
            value = left << half | right;
            if value < len {
                return value;
            }
        }
    }
}

/// One rank's part of an epoch. Items are the clips, numbered row by row.
pub(super) struct Epoch {
    shuffle: Shuffle,
    items: usize,
    order: SeedHash,
    mixing: SeedHash,
    window: usize,
    /// This rank's places in the whole order: the first, the step and the count.
    first: usize,
    step: usize,
    len: usize,
    batch_size: usize,
    /// In shuffled order: where each shard begins in the whole order, and its first item.
    shards: Vec<(usize, usize)>,
}

impl Epoch {
    pub(super) fn new(recipe: &LoaderPlan, epoch: u64) -> Self {
        let (settings, items) = (&recipe.options.settings, recipe.items());
        let (rank, ranks) = (settings.rank, settings.world_size);
        let key = |purpose| SeedHash::new(settings.seed, epoch, purpose);
        let len = match settings.remainder {
            Remainder::Pad => items.div_ceil(ranks),
            Remainder::Drop => items / ranks,
            Remainder::Keep => items / ranks + usize::from(rank < items % ranks),
        };
        let (first, step) = match (settings.shuffle, settings.remainder) {
            (Shuffle::Shards, Remainder::Keep) => {
                (rank * (items / ranks) + rank.min(items % ranks), 1)
            }
            (Shuffle::Shards, _) => (rank * len, 1),
            _ => (rank, ranks),
        };
        let mut begins = 0;
        let place_shard = |place| {
            let shard =
                &recipe.shards[key(Purpose::ShardOrder).shuffled(place, recipe.shards.len())];
            begins += shard.len();
            (begins - shard.len(), shard.start)
        };
        Self {
            shuffle: settings.shuffle,
            items,
            order: key(Purpose::Order),
            mixing: key(Purpose::Mixing).and(rank),
            window: settings.shuffle_window,
            first,
            step,
            len: if settings.drop_last { len - len % settings.batch_size } else { len },
            batch_size: settings.batch_size,
            shards: (0..recipe.shards.len()).map(place_shard).collect(),
        }
    }

    pub(super) fn batches(&self) -> usize {
        self.len.div_ceil(self.batch_size)
    }

    /// The rank's places that make up a batch.
    pub(super) fn places(&self, batch: usize) -> Range<usize> {
        batch * self.batch_size..self.len.min((batch + 1) * self.batch_size)
    }

    /// A rank's place as a place in the whole epoch.
    pub(super) fn position(&self, place: usize) -> usize {
        self.first + place * self.step
    }

    pub(super) fn item(&self, place: usize) -> usize {
        match self.shuffle {
            Shuffle::Off => self.position(place) % self.items,
            Shuffle::Rows => self.order.shuffled(self.position(place) % self.items, self.items),
            Shuffle::Shards => {
                let block = place - place % self.window;
                let mixed = self
                    .mixing
                    .and(block)
                    .shuffled(place - block, self.window.min(self.len - block));
                let position = self.position(block + mixed) % self.items;
                let (begins, start) =
                    self.shards[self.shards.partition_point(|(begins, _)| *begins <= position) - 1];
                start + position - begins
            }
        }
    }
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
    fn a_shuffle_is_a_permutation_with_no_favourite_place() {
        for len in (1..70).chain([255, 256, 257, 5000]) {
            let key = SeedHash::new(7, len as u64, Purpose::Order);
            let mut order: Vec<_> = (0..len).map(|place| key.shuffled(place, len)).collect();
            order.sort_unstable();
            assert!(order.into_iter().eq(0..len), "{len}");
        }
        let mut firsts = [0; 5];
        (0..5000)
            .for_each(|epoch| firsts[SeedHash::new(0, epoch, Purpose::Order).shuffled(0, 5)] += 1);
        assert!(firsts.iter().all(|count| (900..1100).contains(count)), "{firsts:?}");
    }
}
