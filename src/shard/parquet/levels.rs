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
pub(super) fn decode(input: &[u8], count: usize, max_level: i16) -> Option<Vec<i16>> {
    if max_level == 0 {
        return Some(vec![0; count]);
    }
    let levels = hybrid(input, count, bit_width(max_level))?.into_iter();
    levels.map(|level| (level <= max_level as u32).then_some(level as i16)).collect()
}

/// The first `count` numbers of `width` bits. A dictionary's keys are stored this way too.
pub(super) fn hybrid(mut input: &[u8], count: usize, width: usize) -> Option<Vec<u32>> {
    let mut numbers = Vec::new();
    while numbers.len() < count {
        let header = take_varint(&mut input)?;
        let (len, wanted) = ((header >> 1) as usize, count - numbers.len());
        if header & 1 == 0 {
            let number = unpack(input.split_off(..width.div_ceil(8))?, 1, width)?.next()?;
            numbers.extend(std::iter::repeat_n(number, len.min(wanted)));
        } else {
            // Some writers leave out the padding of the last group of eight.
            let len = len.saturating_mul(8).min(wanted);
            numbers.extend(unpack(input.split_off(..(len * width).div_ceil(8))?, len, width)?);
        }
    }
    Some(numbers)
}

/// `count` numbers of `width` bits each, lowest bits first.
pub(super) fn unpack(
    packed: &[u8],
    count: usize,
    width: usize,
) -> Option<impl Iterator<Item = u32>> {
    let number = move |place: usize| {
        let bytes = packed.iter().skip(place * width / 8).take(5).rev();
        let bits =
            bytes.fold(0u64, |bits, byte| bits << 8 | u64::from(*byte)) >> (place * width % 8);
        (bits & ((1 << width) - 1)) as u32
    };
    (width <= 32 && count * width <= packed.len() * 8).then(|| (0..count).map(number))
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
