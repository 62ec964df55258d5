//! Numbers whose width a file chooses, which `from_be_bytes` and `from_le_bytes` cannot read.

/// The number in up to eight bytes, with the highest first.
pub(crate) fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

/// The number in up to eight bytes, with the lowest first.
pub(crate) fn little_endian<'a>(bytes: impl DoubleEndedIterator<Item = &'a u8>) -> u64 {
    bytes.rfold(0, |number, byte| number << 8 | u64::from(*byte))
}
