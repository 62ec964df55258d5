//! `crc32`, `adler32`, `crc32c` and `fletcher32`: a little-endian `u32` at one end of the data.

use serde::{Deserialize, Serialize};

use super::{Codec, from_byte_vec};
use crate::base::{Error, Result};
use crate::format::stored::cut_short;
use crate::tensor::Tensor;

const CHECKSUM_LEN: usize = size_of::<u32>();

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ChecksumLocation {
    Start,
    End,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Checksum {
    id: String,
    /// Left out unless given, since older readers reject the key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    location: Option<ChecksumLocation>,
}

impl Checksum {
    fn is_at_start(&self) -> bool {
        match self.location {
            Some(location) => location == ChecksumLocation::Start,
            None => matches!(self.id(), "crc32" | "adler32"),
        }
    }

    fn sum(&self, data: &[u8]) -> [u8; CHECKSUM_LEN] {
        let sum = match self.id() {
            "crc32" => crc32fast::hash(data),
            "crc32c" => crc32c::crc32c(data),
            "adler32" => adler2::adler32_slice(data),
            _ => fletcher32(data),
        };
        sum.to_le_bytes()
    }
}

impl Codec for Checksum {
    described_as!(id_field);

    fn encode(&self, buffer: Tensor) -> Result<Tensor> {
        let data = buffer.data();
        let sum = self.sum(data);
        let parts = if self.is_at_start() { [&sum[..], data] } else { [data, &sum[..]] };
        Ok(from_byte_vec(parts.concat()))
    }

    fn decode(&self, buffer: Tensor, _: usize) -> Result<Tensor> {
        let mut data = buffer.bytes();
        let Some(len) = data.len().checked_sub(CHECKSUM_LEN) else {
            return Err(cut_short("the checksum", CHECKSUM_LEN as u64, data.len() as u64));
        };
        let stored =
            if self.is_at_start() { data.split_to(CHECKSUM_LEN) } else { data.split_off(len) };
        if stored[..] != self.sum(&data) {
            return Err(Error::corrupt("the data is damaged: its checksum does not match"));
        }
        Ok(data.into())
    }

    fn max_encoded_size(&self, size: usize) -> usize {
        size.saturating_add(CHECKSUM_LEN)
    }
}

/// HDF5's variant: big-endian words, and sums that fold to 0xFFFF rather than to 0.
fn fletcher32(data: &[u8]) -> u32 {
    let fold = |sum: u64| if sum == 0 { 0 } else { (sum - 1) % 0xFFFF + 1 };
    let mut low = 0;
    let mut high = 0;
    // Short enough that the sums cannot overflow between folds.
    for block in data.chunks(1 << 16) {
        for word in block.chunks(2) {
            low += u64::from(word[0]) << 8 | u64::from(word.get(1).copied().unwrap_or(0));
            high += low;
        }
        low = fold(low);
        high = fold(high);
    }
    (high << 16 | low) as u32
}
