//! Picture order counts, from which H.264 and HEVC know the display order.
//!
//! A slice header holds only the low bits of its picture's count. The high bits follow from an
//! earlier picture, since the count moves by at most half the range of the low bits (H.264 8.2.1.1,
//! HEVC 8.3.1). The count starts over with each coded video sequence, so the number of the sequence
//! is put above it, which gives one key that sorts a whole stream.

/// A count has 32 bits and a sign, so the keys of two sequences never meet.
const SEQUENCE_SHIFT: u32 = 34;

#[derive(Default)]
pub(super) struct OrderCounter {
    sequence: i64,
    /// The count from which the next picture's high bits are derived.
    previous: i64,
}

impl OrderCounter {
    /// Begins a coded video sequence, whose first picture has no high bits.
    pub(super) fn restart(&mut self, first_count: u32) {
        self.sequence += 1;
        self.previous = first_count.into();
    }

    /// The whole count of a picture whose header holds the `lsb_bits` low bits `lsb`.
    pub(super) fn extend(&self, lsb: u32, lsb_bits: u32) -> i64 {
        let range = 1i64 << lsb_bits;
        let step = (i64::from(lsb) - self.previous).rem_euclid(range);
        self.previous + if step > range / 2 { step - range } else { step }
    }

    /// Derives later counts from this one.
    pub(super) fn set_previous(&mut self, count: i64) {
        self.previous = count;
    }

    /// The sort key of a picture of the current sequence.
    pub(super) fn key(&self, count: i64) -> i64 {
        (self.sequence << SEQUENCE_SHIFT).wrapping_add(count)
    }
}

#[cfg(test)]
mod tests {
    use super::OrderCounter;

    #[test]
    fn the_high_bits_step_when_the_low_bits_wrap() {
        // The standards step up at a fall of half the range or more, and down at a rise of more.
        for (previous, lsb, count) in [(14, 2, 18), (8, 0, 16), (7, 0, 0), (0, 8, 8), (0, 9, -7)] {
            let mut counter = OrderCounter::default();
            counter.set_previous(previous);
            assert_eq!(counter.extend(lsb, 4), count, "{lsb} after {previous}");
        }
    }

    #[test]
    fn a_later_sequence_sorts_after_every_count_of_an_earlier_one() {
        let mut counter = OrderCounter::default();
        let latest = counter.key(i32::MAX.into());
        counter.restart(0);
        assert!(counter.key(i32::MIN.into()) > latest);
    }
}
