//! Repetition and definition levels, in Parquet's encoding `RLE`.
//!
//! That encoding is a hybrid of two kinds of run, each behind a varint whose lowest bit tells them
//! apart: one number repeated, or groups of eight bit-packed numbers. Both are read, and only the
//! first is written.

use super::thrift::{put_varint, take_varint};
use crate::base::little_endian;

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
    let numbers = decode_hybrid(input, count, bit_width(max_level))?;
    let mut levels = Vec::with_capacity(numbers.len());
    for number in numbers {
        if number > max_level as u32 {
            return None;
        }
        levels.push(number as i16);
    }
    Some(levels)
}

/// The first `count` numbers of `width` bits. Indexes into a dictionary are stored this way too.
pub(super) fn decode_hybrid(mut input: &[u8], count: usize, width: usize) -> Option<Vec<u32>> {
    let mut numbers = Vec::new();
    while numbers.len() < count {
        let run_header = take_varint(&mut input)?;
        let is_bit_packed = run_header & 1 == 1;
        let run_len = (run_header >> 1) as usize;
        let wanted = count - numbers.len();
        if is_bit_packed {
            // Some writers leave out the padding of the last group of eight.
            let len = run_len.saturating_mul(8).min(wanted);
            let packed = input.split_off(..(len * width).div_ceil(8))?;
            numbers.extend(unpack(packed, len, width)?);
        } else {
            let packed = input.split_off(..width.div_ceil(8))?;
            let repeated = unpack(packed, 1, width)?.next()?;
            numbers.extend(std::iter::repeat_n(repeated, run_len.min(wanted)));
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
    if width > 32 || count * width > packed.len() * 8 {
        return None;
    }
    Some((0..count).map(move |index| read_bits(packed, index * width, width)))
}

fn read_bits(packed: &[u8], bit_offset: usize, width: usize) -> u32 {
    // Up to 32 bits that start within a byte touch five bytes.
    let bits = little_endian(packed.iter().skip(bit_offset / 8).take(5));
    ((bits >> (bit_offset % 8)) & ((1 << width) - 1)) as u32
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
