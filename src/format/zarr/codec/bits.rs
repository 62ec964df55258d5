//! `bitround`, `packbits` and `shuffle`: filters that only move or drop bits.

use serde::{Deserialize, Serialize};

use super::{Codec, build_bytes, check_bound, check_range, check_size};
use crate::base::{Error, Result};
use crate::tensor::{DType, DTypeKind, Tensor};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct BitRound {
    keepbits: u32,
}

impl Codec for BitRound {
    described_as!("bitround");

    fn encode(&self, buffer: Tensor) -> Result<Tensor> {
        let (size, mantissa) = match buffer.dtype() {
            dtype if *dtype == DType::F16 => (2, 10),
            dtype if *dtype == DType::F32 => (4, 23),
            dtype if *dtype == DType::F64 => (8, 52),
            other => return Err(Error::invalid(format!("it rounds floats, not the type {other}"))),
        };
        let dropped = mantissa - check_range("keepbits", self.keepbits, 0..=mantissa)?;
        if dropped == 0 {
            return Ok(buffer);
        }
        let magnitude = u64::MAX >> (65 - 8 * size);
        let infinity = magnitude >> mantissa << mantissa;
        let rounded = build_bytes(buffer.data().len(), |out| {
            for (out, value) in out.chunks_exact_mut(size).zip(buffer.data().chunks_exact(size)) {
                let mut bits = value.iter().rfold(0, |bits, byte| bits << 8 | u64::from(*byte));
                // Rounding could turn a NaN into a number.
                if bits & magnitude <= infinity {
                    bits += (bits >> dropped & 1) + (1 << (dropped - 1)) - 1;
                    bits = bits >> dropped << dropped;
                }
                out.copy_from_slice(&bits.to_le_bytes()[..size]);
            }
            Ok(())
        })?;
        // As in numcodecs, the next filter sees integers.
        rounded.reinterpret(&DType::of(DTypeKind::Int(size)))
    }

    fn decode(&self, buffer: Tensor, _: usize) -> Result<Tensor> {
        Ok(buffer)
    }

    fn max_encoded_size(&self, size: usize) -> usize {
        size
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct PackBits {}

impl Codec for PackBits {
    described_as!("packbits");

    fn encode(&self, buffer: Tensor) -> Result<Tensor> {
        let flags = buffer.data();
        if *buffer.dtype() != DType::BOOL && flags.iter().any(|byte| *byte > 1) {
            return Err(Error::invalid(format!("it packs bools, not the type {}", buffer.dtype())));
        }
        build_bytes(self.max_encoded_size(flags.len()), |out| {
            out[0] = (flags.len().next_multiple_of(8) - flags.len()) as u8;
            for (byte, flags) in out[1..].iter_mut().zip(flags.chunks(8)) {
                let bits = flags.iter().fold(0, |bits, flag| bits << 1 | u8::from(*flag != 0));
                *byte = bits << (8 - flags.len());
            }
            Ok(())
        })
    }

    fn decode(&self, buffer: Tensor, max_size: usize) -> Result<Tensor> {
        let parts = buffer.data().split_first();
        let counted =
            |(padding, bits): (&u8, &'_ [u8])| (bits.len() * 8).checked_sub((*padding).into());
        let count =
            parts.and_then(counted).ok_or_else(|| Error::corrupt("the data is cut short"))?;
        check_bound(count, max_size)?;
        let unpacked = build_bytes(count, |out| {
            for (flags, byte) in out.chunks_mut(8).zip(&buffer.data()[1..]) {
                flags.iter_mut().enumerate().for_each(|(bit, flag)| *flag = byte >> (7 - bit) & 1);
            }
            Ok(())
        });
        unpacked?.reinterpret(&DType::BOOL)
    }

    fn max_encoded_size(&self, size: usize) -> usize {
        size.div_ceil(8) + 1
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Shuffle {
    elementsize: usize,
}

impl Default for Shuffle {
    fn default() -> Self {
        Self { elementsize: 4 }
    }
}

impl Shuffle {
    /// The size of an element, and how many of them `len` bytes hold.
    fn sizes(&self, len: usize) -> Result<(usize, usize)> {
        let size = self.elementsize.max(1);
        if !len.is_multiple_of(size) {
            let why = format!("a size of {len} bytes is no multiple of its elementsize, {size}");
            return Err(Error::invalid(why));
        }
        Ok((size, (len / size).max(1)))
    }
}

impl Codec for Shuffle {
    described_as!("shuffle");

    fn encode(&self, buffer: Tensor) -> Result<Tensor> {
        let data = buffer.data();
        let (size, count) = self.sizes(data.len())?;
        build_bytes(data.len(), |out| {
            for (place, plane) in out.chunks_exact_mut(count).enumerate() {
                let pairs = plane.iter_mut().zip(data.chunks_exact(size));
                pairs.for_each(|(byte, element)| *byte = element[place]);
            }
            Ok(())
        })
    }

    fn decode(&self, buffer: Tensor, _: usize) -> Result<Tensor> {
        build_bytes(buffer.data().len(), |out| self.decode_into(buffer.clone(), out))
    }

    fn decode_into(&self, buffer: Tensor, out: &mut [u8]) -> Result<()> {
        check_size(buffer.data().len(), out.len())?;
        let (size, count) = self.sizes(out.len())?;
        for (place, plane) in buffer.data().chunks_exact(count).enumerate() {
            let pairs = out.chunks_exact_mut(size).zip(plane);
            pairs.for_each(|(element, byte)| element[place] = *byte);
        }
        Ok(())
    }

    fn max_encoded_size(&self, size: usize) -> usize {
        size
    }
}
