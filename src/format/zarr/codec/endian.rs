//! The `bytes` codec of version 3 with `"endian": "big"`. Little-endian elements need no codec.

use serde::{Deserialize, Serialize};

use super::Codec;
use crate::base::Result;
use crate::tensor::{DType, DTypeKind, Tensor};

/// Reverses the byte order of each element.
#[derive(Debug, Serialize, Deserialize)]
pub(in crate::format::zarr) struct ByteSwap {
    /// The little-endian type of the elements.
    dtype: DType,
}

impl ByteSwap {
    pub(in crate::format::zarr) fn new(dtype: DType) -> Self {
        Self { dtype }
    }
}

impl Codec for ByteSwap {
    described_as!("bytes");

    fn encode(&self, buffer: Tensor) -> Result<Tensor> {
        buffer.reinterpret(&big_endian(&self.dtype))?.cast(&self.dtype)
    }

    fn decode(&self, buffer: Tensor, _: usize) -> Result<Tensor> {
        self.encode(buffer)
    }

    fn max_encoded_size(&self, size: usize) -> usize {
        size
    }
}

fn big_endian(dtype: &DType) -> DType {
    let DTypeKind::Record(record) = dtype.kind() else {
        return dtype.clone().with_big_endian(true);
    };
    let mut record = record.as_ref().clone();
    for field in &mut record.fields {
        field.dtype = big_endian(&field.dtype);
    }
    DType::of(DTypeKind::Record(record.into()))
}
