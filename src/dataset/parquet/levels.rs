//! Repetition and definition levels, in Parquet's hybrid of runs and packed bits.

use super::thrift::{put_varint, take_varint};

fn bit_width(max_level: i16) -> usize {
    (i16::BITS - max_level.leading_zeros()) as usize
}

/// Appends levels as a page of version 1 holds them: their size, then runs.
pub(super) fn encode(out: &mut Vec<u8>, levels: &[i16], max_level: i16) {
    if max_level == 0 {
        return;
    }
    let mut runs = Vec::new();
    for run in levels.chunk_by(PartialEq::eq) {
        put_varint(&mut runs, (run.len() as u64) << 1);
        runs.extend(&run[0].to_le_bytes()[..bit_width(max_level).div_ceil(8)]);
    }
    out.extend((runs.len() as u32).to_le_bytes());
    out.extend(runs);
}

/// The first `count` levels of `input`, or `None` if it does not hold that many sound ones.
pub(super) fn decode(mut input: &[u8], count: usize, max_level: i16) -> Option<Vec<i16>> {
    if max_level == 0 {
        return Some(vec![0; count]);
    }
    let width = bit_width(max_level);
    let mut levels = Vec::new();
    while levels.len() < count {
        let header = take_varint(&mut input)?;
        let (len, wanted) = ((header >> 1) as usize, count - levels.len());
        if header & 1 == 0 {
            let bytes = input.split_off(..width.div_ceil(8))?;
            let level = bytes.iter().rev().fold(0, |level, byte| level << 8 | i16::from(*byte));
            levels.extend(std::iter::repeat_n(level, len.min(wanted)));
        } else {
            // Some writers leave out the padding of the last group of eight.
            let len = len.saturating_mul(8).min(wanted);
            let packed = input.split_off(..(len * width).div_ceil(8))?;
            let bit = |place: usize| i16::from(packed[place / 8] >> (place % 8) & 1);
            levels
                .extend((0..len).map(|i| (0..width).map(|b| bit(i * width + b) << b).sum::<i16>()));
        }
    }
    levels.iter().all(|level| (0..=max_level).contains(level)).then_some(levels)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packed_bits_read_as_in_the_specification() {
        let packed = [3, 0b1000_1000, 0b1100_0110, 0b1111_1010];
        assert_eq!(decode(&packed, 8, 7).unwrap(), [0, 1, 2, 3, 4, 5, 6, 7]);
        assert_eq!(decode(&packed, 9, 7), None);
        assert_eq!(decode(&packed, 8, 6), None);
    }

    #[test]
    fn levels_round_trip() {
        let mut random = fastrand::Rng::with_seed(1);
        for max_level in [1, 2, 5, 300] {
            let levels: Vec<i16> = (0..500).map(|_| random.i16(0..=max_level)).collect();
            let mut encoded = Vec::new();
            encode(&mut encoded, &levels, max_level);
            assert_eq!(decode(&encoded[4..], levels.len(), max_level).unwrap(), levels);
        }
    }
}
