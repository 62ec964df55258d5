//! A shard: many inner chunks in one file, with an index at its start or its end.
//!
//! The index is an array of `u64` with a pair of offset and length for each inner chunk. It has
//! codecs of its own, which must give it a fixed size. A missing chunk has the largest `u64` twice.
//! The chunks may lie in any order, with gaps between them.

use std::ops::Range;

use bytes::Bytes;

use super::coding::ChunkCoding;
use super::pipeline::Pipeline;
use crate::base::{Error, Limit, Limits, Result, try_with_capacity};
use crate::blob::Blob;
use crate::format::stored::cut_short;
use crate::tensor::{Order, Tensor, TensorInfo};

const MISSING: u64 = u64::MAX;

/// One level of shards.
#[derive(Debug)]
pub(super) struct Sharding {
    /// The type and shape of a shard.
    pub(super) info: TensorInfo,
    /// Along each of the array's axes, the number of inner chunks.
    pub(super) counts: Vec<usize>,
    /// Along each of the array's axes, how many pairs apart neighbours lie in the index.
    pub(super) strides: Vec<usize>,
    pub(super) index: ChunkCoding,
    pub(super) is_index_first: bool,
    /// The codecs that the whole shard has gone through, if any.
    pub(super) outer: Option<Pipeline>,
}

/// The index of one shard.
pub(super) struct ShardIndex<'a> {
    sharding: &'a Sharding,
    pairs: Tensor,
    /// The part of the shard in which chunks may lie.
    data: Range<u64>,
}

impl Sharding {
    /// Refuses an index that is too large to hold.
    pub(super) fn check(&self, limits: &Limits) -> Result<()> {
        limits.check(Limit::HeaderBytes, self.index_len(), "the size of a shard's index")
    }

    /// The number of inner chunks in a shard.
    pub(super) fn chunk_count(&self) -> usize {
        self.index.chunk.count() / 2
    }

    pub(super) fn index_len(&self) -> u64 {
        self.index.pipeline.max_encoded_size(self.index.chunk.byte_len()) as u64
    }

    /// Which pair of the index belongs to a chunk, given its index in the whole array's grid.
    pub(super) fn position(&self, chunk: &[usize]) -> usize {
        let axes = chunk.iter().zip(&self.counts).zip(&self.strides);
        axes.map(|((index, count), stride)| index % count * stride).sum()
    }

    pub(super) fn read_index(&self, shard: &Blob, limits: &Limits) -> Result<ShardIndex<'_>> {
        let index_len = self.index_len();
        let Some(data_len) = shard.len().checked_sub(index_len) else {
            return Err(cut_short("the shard's index", index_len, shard.len()));
        };
        let (index, data) = if self.is_index_first {
            (0..index_len, index_len..shard.len())
        } else {
            (data_len..shard.len(), 0..data_len)
        };
        let decoded = self.index.decode(shard.read(index)?, limits);
        let mut pairs = decoded.map_err(|error| error.during("the shard's index"))?;
        if self.index.order == Order::Fortran {
            pairs = Tensor::from_bytes(self.index.chunk.clone(), Order::Fortran, pairs.bytes())?;
        }
        Ok(ShardIndex { sharding: self, pairs: pairs.to_order(Order::C)?, data })
    }

    /// A shard of these chunks, each with its position, and then a plain index.
    pub(super) fn assemble(&self, chunks: Vec<(usize, Bytes)>) -> Result<Bytes> {
        let mut pairs = vec![MISSING; self.index.chunk.count()];
        let data_len: usize = chunks.iter().map(|(_, chunk)| chunk.len()).sum();
        let mut shard = try_with_capacity(data_len + self.index_len() as usize)?;
        for (position, chunk) in chunks {
            pairs[2 * position] = shard.len() as u64;
            pairs[2 * position + 1] = chunk.len() as u64;
            shard.extend_from_slice(&chunk);
        }
        let index = Tensor::from_vec([pairs.len()], pairs)?;
        shard.extend_from_slice(&self.index.pipeline.encode(&index)?);
        Ok(shard.into())
    }
}

impl ShardIndex<'_> {
    /// Where a chunk lies in the shard, or `None` if it is missing.
    pub(super) fn find(&self, chunk: &[usize]) -> Result<Option<Range<u64>>> {
        let (numbers, _) = self.pairs.data().as_chunks();
        let position = self.sharding.position(chunk);
        let start = u64::from_le_bytes(numbers[2 * position]);
        let len = u64::from_le_bytes(numbers[2 * position + 1]);
        if start == MISSING && len == MISSING {
            return Ok(None);
        }
        let end = start.saturating_add(len);
        if start < self.data.start || end > self.data.end {
            return Err(Error::corrupt(format!(
                "the shard is damaged or cut short: its index puts {len} bytes at offset {start}, \
                 outside its data at {:?}",
                self.data
            )));
        }
        Ok(Some(start..end))
    }
}
