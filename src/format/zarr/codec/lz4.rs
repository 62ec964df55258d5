//! `lz4`: the decoded size as a `u32`, then one block.

use lz4_flex::block::{self, DecompressError};
use serde::{Deserialize, Serialize};

use super::{
    Codec, build_bytes, check_bound, check_range, check_size, compressed_bound, damaged,
    from_byte_vec, too_large,
};
use crate::base::Result;
use crate::tensor::Tensor;

/// LZ4's own bound on a block.
const LZ4_MAX_INPUT_SIZE: usize = 0x7E00_0000;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Lz4 {
    /// Kept for other writers; this compressor has one speed.
    #[serde(default = "default_acceleration")]
    acceleration: i32,
}

fn default_acceleration() -> i32 {
    1
}

impl Codec for Lz4 {
    described_as!("lz4");

    fn encode(&self, buffer: Tensor) -> Result<Tensor> {
        check_range("a chunk's size", buffer.data().len(), 0..=LZ4_MAX_INPUT_SIZE)?;
        Ok(from_byte_vec(block::compress_prepend_size(buffer.data())))
    }

    fn decode(&self, buffer: Tensor, max_size: usize) -> Result<Tensor> {
        let (size, _) = block::uncompressed_size(buffer.data()).map_err(damaged)?;
        check_bound(size, max_size)?;
        build_bytes(size, |out| self.decode_into(buffer, out))
    }

    fn decode_into(&self, buffer: Tensor, out: &mut [u8]) -> Result<()> {
        let (size, data) = block::uncompressed_size(buffer.data()).map_err(damaged)?;
        check_size(size, out.len())?;
        match block::decompress_into(data, out) {
            Ok(len) => check_size(len, size),
            Err(DecompressError::OutputTooSmall { .. }) => Err(too_large(size)),
            Err(error) => Err(damaged(error)),
        }
    }

    fn max_encoded_size(&self, size: usize) -> usize {
        compressed_bound(size)
    }
}
