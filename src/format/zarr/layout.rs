//! [`Layout`]: what either version's metadata says of where an array's elements lie.
//!
//! Reading and writing see nothing else of a version. A file holds one chunk, or a shard of them,
//! or a shard of shards. Each is a whole number of the next, so the chunks of all shards together
//! form one regular grid over the array.

use std::fmt::Debug;
use std::ops::Range;

use bytes::Bytes;
use serde_json::Value;

use super::coding::ChunkCoding;
use super::grid::ChunkGrid;
use super::keys::ChunkKeys;
use super::shard::Sharding;
use crate::base::{Limits, Result};
use crate::format::contents::DimensionNames;
use crate::tensor::TensorInfo;

/// What one metadata file says of its array or group.
pub(super) struct Described {
    pub(super) array: Option<Result<Box<dyn ArrayMetadata>>>,
    pub(super) attributes: Option<Bytes>,
}

/// The metadata of an array, of either version.
///
/// Codecs and the fill value stay as JSON until the array is read, so that a store can be described
/// even if one of them is unknown or wrong.
pub(super) trait ArrayMetadata: Debug + Send + Sync {
    fn array(&self) -> &TensorInfo;

    /// Looks up the codecs, and checks that they fit the type.
    fn layout(&self) -> Result<Layout>;

    /// The bytes of one element, whose trailing zeros may be left off; or one variable string.
    fn fill(&self) -> Result<Bytes>;

    fn dimension_names(&self) -> Option<&DimensionNames> {
        None
    }

    /// The `fill_value` of version 2, which may be `null` for none.
    fn v2_fill_value(&self) -> Option<&Value> {
        None
    }
}

pub(super) struct Layout {
    pub(super) keys: ChunkKeys,
    /// The levels of shards, from the file inwards.
    pub(super) shards: Vec<Sharding>,
    pub(super) coding: ChunkCoding,
}

impl Layout {
    /// Refuses chunks and indexes that are too large to hold. A shard need not fit in memory.
    pub(super) fn check(&self, limits: &Limits) -> Result<()> {
        self.coding.chunk.check(limits).map_err(|error| error.during("one chunk"))?;
        self.shards.iter().try_for_each(|shard| shard.check(limits))
    }

    /// The grid of each level of shards, and last that of the chunks, over some rows of an array
    /// that is not empty or over all of it. So the first one is the grid of the files.
    pub(super) fn grids(&self, array: &TensorInfo, rows: Option<Range<usize>>) -> Vec<ChunkGrid> {
        let shapes = self.shards.iter().map(|shard| shard.info.shape());
        shapes
            .chain([self.coding.chunk.shape()])
            .map(|shape| ChunkGrid::new(array.shape(), shape, self.coding.order, rows.clone()))
            .collect()
    }
}
