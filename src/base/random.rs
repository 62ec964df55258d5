//! SplitMix64. Seeded results must outlast every release, and no crate promises its stream.

const STEP: u64 = 0x9E37_79B9_7F4A_7C15;

/// The generator's output for a state.
pub(crate) fn mix(state: u64) -> u64 {
    let z = state.wrapping_add(STEP);
    let z = (z ^ z >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let z = (z ^ z >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ z >> 31
}

/// The generator's stream from a seed.
pub(crate) struct SplitMix64(pub(crate) u64);

impl SplitMix64 {
    fn word(&mut self) -> u64 {
        let word = mix(self.0);
        self.0 = self.0.wrapping_add(STEP);
        word
    }

    /// The next number, from 0 up to but not including 1.
    pub(crate) fn fraction(&mut self) -> f64 {
        (self.word() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// The numbers below `len` in a random order, by Fisher and Yates.
    pub(crate) fn permutation(&mut self, len: usize) -> Vec<usize> {
        let mut order: Vec<usize> = (0..len).collect();
        for last in (1..len).rev() {
            let other = (u128::from(self.word()) * (last as u128 + 1)) >> 64;
            order.swap(last, other as usize);
        }
        order
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stream_is_that_of_splitmix64() {
        let mut stream = SplitMix64(1_234_567);
        for word in [6_457_827_717_110_365_317u64, 3_203_168_211_198_807_973] {
            assert_eq!(stream.fraction(), (word >> 11) as f64 / 2f64.powi(53));
        }
    }
}
