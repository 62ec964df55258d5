//! The loader's randomness.
//!
//! There is no generator whose state would have to be saved, or shared among threads. Each choice
//! is a hash of the seed, the epoch, its [`Purpose`] and the thing that it is made for.
//!
//! Saved states rely on every bit of this: a change needs a new state version.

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
    Spread = 7,
    ShortSide = 8,
    ResizedCrop = 9,
    Flip = 10,
    Draw = 11,
    VideoOrder = 12,
    PartOrder = 13,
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

    /// The hash as a number from 0 up to but not including 1.
    pub(super) fn fraction(self) -> f64 {
        (self.0 >> 11) as f64 / (1u64 << 53) as f64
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
