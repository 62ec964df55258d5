//! `bitround`, `packbits` and `shuffle`: filters that only move or drop bits.

use serde::{Deserialize, Serialize};

use super::{Codec, build_bytes, check_bound, check_range, check_size};
use crate::base::{Error, Result, little_endian};
use crate::tensor::{DType, DTypeKind, Tensor};

/// Rounds floats to `keepbits` bits of mantissa, with ties to even.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct BitRound {
    keepbits: u32,
}

impl Codec for BitRound {
    described_as!("bitround");

    fn encode(&self, buffer: Tensor) -> Result<Tensor> {
        let mantissa = mantissa_bits(buffer.dtype())?;
        let size = buffer.dtype().size();
        let dropped = mantissa - check_range("keepbits", self.keepbits, 0..=mantissa)?;
        if dropped == 0 {
            return Ok(buffer);
        }
        // The mask of all bits but the sign, and the bits of infinity, above which the NaNs lie.
        let magnitude = u64::MAX >> (65 - 8 * size);
        let infinity = magnitude >> mantissa << mantissa;
        let rounded = build_bytes(buffer.data().len(), |out| {
            for (out, value) in out.chunks_exact_mut(size).zip(buffer.data().chunks_exact(size)) {
                let mut bits = little_endian(value.iter());
                // Rounding could turn a NaN into a number.
                if bits & magnitude <= infinity {
                    // Just under half a step, and one more if the last bit that stays is odd.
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

fn mantissa_bits(dtype: &DType) -> Result<u32> {
    if *dtype == DType::F16 {
        Ok(10)
    } else if *dtype == DType::F32 {
        Ok(23)
    } else if *dtype == DType::F64 {
        Ok(52)
    } else {
        Err(Error::invalid(format!("it rounds floats, not the type {dtype}")))
    }
}

/// Eight bools to a byte, highest bit first, after one byte that counts the bits of padding.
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
                let mut bits = 0;
                for flag in flags {
                    bits = bits << 1 | u8::from(*flag != 0);
                }
                *byte = bits << (8 - flags.len());
            }
            Ok(())
        })
    }

    fn decode(&self, buffer: Tensor, max_size: usize) -> Result<Tensor> {
        let too_short = || Error::corrupt("the data is cut short");
        let (padding, packed) = buffer.data().split_first().ok_or_else(too_short)?;
        let count = (packed.len() * 8).checked_sub(usize::from(*padding)).ok_or_else(too_short)?;
        check_bound(count, max_size)?;
        let unpacked = build_bytes(count, |out| {
            for (flags, byte) in out.chunks_mut(8).zip(packed) {
                for (bit, flag) in flags.iter_mut().enumerate() {
                    *flag = byte >> (7 - bit) & 1;
                }
            }
            Ok(())
        })?;
        unpacked.reinterpret(&DType::BOOL)
    }

    fn max_encoded_size(&self, size: usize) -> usize {
        size.div_ceil(8) + 1
    }
}

/// Stores the first byte of every element, then the second byte of every element, and so on.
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
            for (offset, plane) in out.chunks_exact_mut(count).enumerate() {
                for (byte, element) in plane.iter_mut().zip(data.chunks_exact(size)) {
                    *byte = element[offset];
                }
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
        for (offset, plane) in buffer.data().chunks_exact(count).enumerate() {
            for (element, byte) in out.chunks_exact_mut(size).zip(plane) {
                element[offset] = *byte;
            }
        }
        Ok(())
    }

    fn max_encoded_size(&self, size: usize) -> usize {
        size
    }
}
