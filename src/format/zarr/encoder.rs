//! Cutting an array into chunks, and encoding them.
//!
//! Every stored chunk has the full chunk shape, so one at the array's edge is padded. A chunk that
//! holds nothing but the fill value is left out, since a reader takes a missing chunk for that.

use std::ops::Range;

use bytes::Bytes;

use super::coding::ChunkCoding;
use super::fill::fill_elements;
use super::grid::ChunkOverlap;
use super::pipeline::Pipeline;
use crate::base::{ErrorKind, Limits, Result};
use crate::tensor::{Order, Tensor, TensorInfo, repeat_item};

/// Encodes the chunks of one array.
pub(super) struct ChunkEncoder {
    /// The whole array, in the store's memory order.
    pub(super) tensor: Tensor,
    chunk: TensorInfo,
    pub(super) pipeline: Pipeline,
    /// One element, whose trailing zeros may be left off.
    fill: Bytes,
    pub(super) keeps_every_chunk: bool,
}

/// What a chunk holds past the array's edge.
#[derive(Clone, Copy, PartialEq)]
enum Padding {
    FillValue,
    LastElement,
}

impl ChunkEncoder {
    pub(super) fn new(tensor: Tensor, coding: &ChunkCoding, fill: Bytes) -> Self {
        let (chunk, pipeline) = (coding.chunk.clone(), coding.pipeline.clone());
        Self { tensor, chunk, pipeline, fill, keeps_every_chunk: false }
    }

    /// The bytes to store, or `None` for a chunk that can be left out.
    pub(super) fn encode(&self, overlap: &ChunkOverlap<'_>) -> Result<Option<Bytes>> {
        let chunk = self.cut(overlap, Padding::FillValue)?;
        if !self.keeps_every_chunk
            && self.is_all_fill(&chunk)
            && !self.is_changed_by_filters(&chunk)
        {
            return Ok(None);
        }
        let encoded = match self.pipeline.encode(&chunk) {
            // A filter may object to the fill value, which is no fault of the array's.
            Err(error) if error.kind() == ErrorKind::Invalid && !overlap.is_whole_chunk() => {
                self.pipeline.encode(&self.cut(overlap, Padding::LastElement)?)?
            }
            encoded => encoded?,
        };
        Ok(Some(encoded))
    }

    /// A lossy filter applies to the fill value as it does to any other, so such a chunk is stored.
    fn is_changed_by_filters(&self, chunk: &Tensor) -> bool {
        if self.pipeline.filters.is_empty() {
            return false;
        }
        let Ok(encoded) = self.pipeline.encode(chunk) else { return false };
        match self.pipeline.decode(encoded, chunk.info(), &Limits::default()) {
            Ok(decoded) => decoded.data() != chunk.data(),
            Err(_) => false,
        }
    }

    /// Compares bits, since -0.0 is not 0.
    fn is_all_fill(&self, chunk: &Tensor) -> bool {
        // Python fills a missing chunk of variable strings with other values than we do.
        if chunk.dtype().is_variable() {
            return false;
        }
        let data = chunk.data();
        let item_size = chunk.dtype().size();
        let first_is_fill = data.starts_with(&self.fill)
            && data[self.fill.len()..item_size].iter().all(|byte| *byte == 0);
        // The elements are all equal if shifting them by one changes nothing.
        first_is_fill && data[item_size..] == data[..data.len() - item_size]
    }

    /// One chunk of the array, flat.
    fn cut(&self, overlap: &ChunkOverlap<'_>, padding: Padding) -> Result<Tensor> {
        let flat = TensorInfo::new(self.chunk.dtype().clone(), [self.chunk.count()])?;
        if flat.dtype().is_variable() {
            let mut items = repeat_item(self.fill.clone(), flat.count())?;
            gather(&self.tensor.items()[overlap.region_offset..], overlap, 1, padding, &mut items);
            return Ok(Tensor::from_items(flat, Order::C, items));
        }
        let item_size = flat.dtype().size();
        let source = self.tensor.bytes().slice(overlap.region_offset * item_size..);
        if overlap.is_one_run() {
            let data = source.slice(..flat.byte_len());
            return Tensor::from_bytes(flat, Order::C, data);
        }
        Tensor::build(flat, Order::C, |out| {
            fill_elements(out, &self.fill, item_size);
            gather(&source, overlap, item_size, padding, out);
            Ok(())
        })
    }
}

/// Copies the overlap from `source`, which starts at its first element, into `chunk`, which holds
/// the fill value so far. Both have `width` units for each element.
fn gather<T: Clone>(
    source: &[T],
    overlap: &ChunkOverlap<'_>,
    width: usize,
    padding: Padding,
    chunk: &mut [T],
) {
    let pad = |chunk: &mut [T], gap: Range<usize>| {
        if padding == Padding::LastElement {
            for offset in gap {
                chunk[offset] = chunk[offset - width].clone();
            }
        }
    };
    let mut end = 0;
    overlap.for_each_run(width, |in_chunk, in_source| {
        pad(chunk, end..in_chunk.start);
        end = in_chunk.end;
        chunk[in_chunk].clone_from_slice(&source[in_source]);
    });
    pad(chunk, end..chunk.len());
}
