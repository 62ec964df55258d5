//! [`ChunkCoding`]: how the elements of a chunk become its stored bytes.

use bytes::Bytes;

use super::pipeline::Pipeline;
use crate::base::{Limits, Result};
use crate::tensor::{Order, Tensor, TensorInfo};

/// The order of a chunk's elements, and the codecs that they then go through.
#[derive(Clone, Debug)]
pub(super) struct ChunkCoding {
    /// Its type and shape, with the axes of its array.
    pub(super) chunk: TensorInfo,
    pub(super) order: Order,
    /// The chunk's axes as they are stored, if that is neither C nor Fortran order. `order` is then
    /// C, which decoding restores. It is never written.
    pub(super) axes: Option<Vec<usize>>,
    pub(super) pipeline: Pipeline,
}

impl ChunkCoding {
    /// The coding of a chunk whose stored axis `i` is its own axis `axes[i]`.
    pub(super) fn transposed(chunk: TensorInfo, axes: Vec<usize>, pipeline: Pipeline) -> Self {
        let (order, axes) = if axes.is_sorted() {
            (Order::C, None)
        } else if axes.iter().rev().is_sorted() {
            (Order::Fortran, None)
        } else {
            (Order::C, Some(axes))
        };
        Self { chunk, order, axes, pipeline }
    }

    /// A tensor whose memory holds the chunk's elements in `order`.
    pub(super) fn decode(&self, stored: Bytes, limits: &Limits) -> Result<Tensor> {
        let elements = self.pipeline.decode(stored, &self.chunk, limits)?;
        let Some(axes) = &self.axes else { return Ok(elements) };
        let mut stored_shape = Vec::new();
        let mut inverse = vec![0; axes.len()];
        for (position, &axis) in axes.iter().enumerate() {
            stored_shape.push(self.chunk.shape()[axis]);
            inverse[axis] = position;
        }
        elements.reshape(stored_shape)?.transpose(&inverse)
    }
}
