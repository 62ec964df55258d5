//! [`Pipeline`]: the codecs of one array, in order.
//!
//! A chunk's decoded size is known from the metadata, and each codec can bound what it makes of a
//! given size. So every decoder is told beforehand how much it may produce, and a small stored
//! chunk cannot inflate without bound.

use std::sync::Arc;

use bytes::Bytes;

use super::codec::{Codec, wrong_size};
use crate::base::{Error, Limit, Limits, Result};
use crate::tensor::{DType, Order, Tensor, TensorInfo};

/// Filters and a compressor, each optional. Encoding runs the filters in order and then the
/// compressor; decoding runs them backwards.
///
/// ```
/// use reelset::format::zarr::{Pipeline, codec_from_config};
/// use reelset::{Limits, Tensor};
///
/// let pipeline = Pipeline::new()
///     .with_filter(codec_from_config(r#"{"id": "delta", "dtype": "<i4", "astype": "|i1"}"#)?)
///     .with_compressor(codec_from_config(r#"{"id": "zlib"}"#)?);
/// let chunk = Tensor::from_vec([1000], (0..1000).collect())?;
/// let stored = pipeline.encode(&chunk)?;
/// assert!(stored.len() < 100);
/// assert_eq!(pipeline.decode(stored, chunk.info(), &Limits::default())?, chunk);
/// # Ok::<(), reelset::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Pipeline {
    pub(super) filters: Vec<Arc<dyn Codec>>,
    pub(super) compressor: Option<Arc<dyn Codec>>,
}

impl Pipeline {
    /// A pipeline that stores chunks as they are.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a filter, which encodes after those added before it.
    #[must_use]
    pub fn with_filter(mut self, filter: Arc<dyn Codec>) -> Self {
        self.filters.push(filter);
        self
    }

    /// Sets the compressor.
    #[must_use]
    pub fn with_compressor(self, compressor: Arc<dyn Codec>) -> Self {
        Self { compressor: Some(compressor), ..self }
    }

    fn codecs(&self) -> impl DoubleEndedIterator<Item = &Arc<dyn Codec>> {
        self.filters.iter().chain(&self.compressor)
    }

    /// Variable strings need their object codec first, and no other type can have one.
    pub(super) fn check(&self, dtype: &DType) -> Result<()> {
        let mut codecs = self.codecs();
        if dtype.is_variable() {
            let object_type = codecs.next().and_then(|first| first.object_type());
            if object_type.as_ref() != Some(dtype) {
                return Err(needs_object_codec());
            }
        }
        if let Some(codec) = codecs.find(|codec| codec.object_type().is_some()) {
            return Err(Error::invalid(format!(
                "the object codec {} must be the first filter of an object dtype; this is {dtype}",
                codec.id()
            )));
        }
        Ok(())
    }

    /// The bytes to store for a chunk. Codecs see it flat, in C order.
    pub fn encode(&self, chunk: &Tensor) -> Result<Bytes> {
        self.check(chunk.dtype())?;
        let mut buffer = chunk.reshape([chunk.len()])?;
        for codec in self.codecs() {
            buffer = codec.encode(buffer).map_err(|error| error.during(codec.id()))?;
        }
        Ok(buffer.bytes())
    }

    /// The chunk that `stored` holds, which must have exactly this type and shape.
    pub fn decode(&self, stored: Bytes, chunk: &TensorInfo, limits: &Limits) -> Result<Tensor> {
        self.check(chunk.dtype())?;
        chunk.check(limits)?;
        if !chunk.dtype().is_variable() {
            return Tensor::build(chunk.clone(), Order::C, |out| {
                self.decode_into(stored, out, limits)
            });
        }
        let max_size = limits.get(Limit::InflatedBytes) as usize;
        let strings = self.decode_down_to(0, stored, max_size, limits)?;
        if strings.dtype() != chunk.dtype() || strings.len() != chunk.count() {
            let why = format!("the chunk holds {}, but its shape is {chunk}", strings.info());
            return Err(Error::corrupt(why));
        }
        strings.reshape(chunk.shape())
    }

    /// The most bytes that `size` can encode to.
    pub(super) fn max_encoded_size(&self, size: usize) -> usize {
        self.codecs().fold(size, |size, codec| codec.max_encoded_size(size))
    }

    /// A size that no stored chunk comes near, however wasteful its writer.
    pub(super) fn max_stored_size(&self, chunk: &TensorInfo) -> u64 {
        (self.max_encoded_size(chunk.byte_len()) as u64).saturating_mul(2).saturating_add(1 << 20)
    }

    /// Decodes plain bytes, whose number is not known beforehand.
    pub(super) fn decode_bytes(
        &self,
        stored: Bytes,
        max_size: usize,
        limits: &Limits,
    ) -> Result<Bytes> {
        Ok(self.decode_down_to(0, stored, max_size, limits)?.bytes())
    }

    /// Decodes a chunk of fixed-size elements straight into `out`, which it must fill.
    pub(super) fn decode_into(&self, stored: Bytes, out: &mut [u8], limits: &Limits) -> Result<()> {
        let buffer = self.decode_down_to(1, stored, out.len(), limits)?;
        match self.codecs().next() {
            Some(first) => first.decode_into(buffer, out).map_err(|e| e.during(first.id())),
            None if buffer.len() == out.len() => {
                out.copy_from_slice(buffer.data());
                Ok(())
            }
            None => Err(wrong_size(buffer.len(), out.len())),
        }
    }

    /// Runs the decoders from the last one down to the one at index `first`.
    fn decode_down_to(
        &self,
        first: usize,
        stored: Bytes,
        chunk_size: usize,
        limits: &Limits,
    ) -> Result<Tensor> {
        // A codec may decode to as much as the codecs before it can make of the chunk.
        let limit = limits.get(Limit::InflatedBytes) as usize;
        let mut bounded = Vec::new();
        let mut max_size = chunk_size;
        for codec in self.codecs() {
            bounded.push((codec, max_size));
            max_size = codec.max_encoded_size(max_size).min(limit);
        }

        let mut buffer = Tensor::from(stored);
        for (codec, max_size) in bounded.into_iter().skip(first).rev() {
            buffer = codec.decode(buffer, max_size).map_err(|error| error.during(codec.id()))?;
        }
        Ok(buffer)
    }
}

pub(super) fn needs_object_codec() -> Error {
    Error::invalid(
        "an object dtype needs an object codec as its first filter: vlen-utf8 for text, \
         vlen-bytes for bytes",
    )
}
