//! Changing the type of elements, with NumPy's results.
//!
//! A cast first brings the elements to little-endian order. Real numbers are then widened, a block
//! at a time, to `i64`, `u64` or `f64`, and narrowed from there to the new type. Dates, durations
//! and complex numbers take the same path as the real numbers that they are made of.

use half::{bf16, f16};

use super::array::Tensor;
use super::dtype::{DType, DTypeKind};
use super::info::TensorInfo;
use crate::base::{Error, Result};

/// Elements widened at a time: few enough to stay in the first-level cache.
const BLOCK_LEN: usize = 1024;

impl Tensor {
    /// The elements as another type, as NumPy's `astype` gives them: floats round to the nearest
    /// or, towards integers, to zero, and integers wrap. A number that is too large for an 8-bit
    /// float with no infinity becomes NaN.
    ///
    /// Strings change only their width, and only where they fit. Dates and durations cast to and
    /// from integers. Complex numbers do not cast to real ones.
    pub fn cast(&self, dtype: &DType) -> Result<Self> {
        use DTypeKind as K;
        let from = self.dtype().to_standard();
        let to = dtype.to_standard();
        if from == to {
            return self.repack(dtype);
        }
        let info = TensorInfo::new(to.clone(), self.shape())?;
        let source = self.repack(&from)?;
        if let Some((from, to)) = as_real_types(&from, &to) {
            let converted = Self::build(info, self.order, |out| {
                cast_reals(&from, source.data(), &to, out);
                Ok(())
            })?;
            return converted.repack(dtype);
        }
        let converted = match (from.kind(), to.kind()) {
            (_, K::Complex(size)) if from.is_real() => source.to_complex(info, *size)?,
            (K::Text | K::FixedText(_), K::Text | K::FixedText(_))
            | (K::Bytes | K::FixedBytes(_), K::Bytes | K::FixedBytes(_)) => {
                source.cast_strings(info)?
            }
            _ => {
                let why = format!("the type {} cannot be cast to {dtype}", self.dtype());
                return Err(Error::invalid(why));
            }
        };
        converted.repack(dtype)
    }

    /// Real numbers as complex ones of `size` bytes, whose imaginary parts are zero.
    fn to_complex(&self, info: TensorInfo, size: usize) -> Result<Self> {
        let real = self.cast(&complex_part(size))?;
        Self::build(info, self.order, |out| {
            let pairs = out.chunks_exact_mut(size).zip(real.data().chunks_exact(size / 2));
            pairs.for_each(|(pair, value)| pair[..size / 2].copy_from_slice(value));
            Ok(())
        })
    }

    /// The cast of real numbers, or `None` if it would wrap an integer or make a number infinite.
    pub(crate) fn cast_in_range(&self, dtype: &DType) -> Result<Option<Self>> {
        let cast = self.cast(dtype)?;
        if !self.dtype().is_real() || !dtype.is_real() {
            return Ok(Some(cast));
        }
        let (before, after) = (self.cast(&DType::F64)?, cast.cast(&DType::F64)?);
        let (before, after) = (before.values::<f64>()?, after.values::<f64>()?);
        let may_round = dtype.is_float();
        for (before, after) in before.iter().zip(after.iter()) {
            let is_in_range = if may_round {
                after.is_finite() || !before.is_finite()
            } else {
                before.trunc() == *after
            };
            if !is_in_range {
                return Ok(None);
            }
        }
        Ok(Some(cast))
    }
}

/// The two real types whose cast has the same effect on the bytes as this one, if there are any.
fn as_real_types(from: &DType, to: &DType) -> Option<(DType, DType)> {
    if from.is_real() && to.is_real() {
        Some((from.clone(), to.clone()))
    } else if from.is_time() && to.is_integer() {
        Some((DType::I64, to.clone()))
    } else if from.is_integer() && to.is_time() {
        Some((from.clone(), DType::I64))
    } else if let (DTypeKind::Complex(from), DTypeKind::Complex(to)) = (from.kind(), to.kind()) {
        Some((complex_part(*from), complex_part(*to)))
    } else {
        None
    }
}

/// The type of each half of a complex number of `size` bytes.
fn complex_part(size: usize) -> DType {
    DType::of(DTypeKind::Float(size / 2))
}

/// The nearest value that a float type holds. Other types leave `value` as it is.
pub(crate) fn round_to(dtype: &DType, value: f64) -> f64 {
    match dtype.kind() {
        DTypeKind::Float(2) => f16::from_f32(round_to_odd(value)).to_f64(),
        DTypeKind::Float(4) => f64::from(value as f32),
        _ => value,
    }
}

/// An `f32` from which a second rounding, to fewer bits, gives what a single one would have.
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    let bits = nearest.to_bits();
    if f64::from(nearest) == value || !nearest.is_finite() || bits & 1 == 1 {
        return nearest;
    }
    f32::from_bits(if f64::from(nearest).abs() > value.abs() { bits - 1 } else { bits + 1 })
}

/// One of the three types that hold every real element exactly.
trait WideNumber: Copy + Default {
    /// The low 64 bits, as an integer.
    fn low_bits(self) -> u64;
    fn to_f32(self) -> f32;
    fn to_f64(self) -> f64;
}

macro_rules! wide_numbers {
    ($($rust:ty => $bits:expr),*) => {$(
        impl WideNumber for $rust {
            fn low_bits(self) -> u64 {
                $bits(self)
            }

            fn to_f32(self) -> f32 {
                self as f32
            }

            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}

wide_numbers!(
    i64 => i64::cast_unsigned,
    u64 => std::convert::identity,
    f64 => |value: f64| if value < 0.0 { value as i64 as u64 } else { value as u64 }
);

/// Casts little-endian real numbers from `source` into `out`.
fn cast_reals(from: &DType, source: &[u8], to: &DType, out: &mut [u8]) {
    use DTypeKind as K;
    match from.kind() {
        K::Bool => convert(source, to, out, |[byte]| u64::from(byte != 0)),
        K::Int(1) => convert(source, to, out, |b| i64::from(i8::from_le_bytes(b))),
        K::Int(2) => convert(source, to, out, |b| i64::from(i16::from_le_bytes(b))),
        K::Int(4) => convert(source, to, out, |b| i64::from(i32::from_le_bytes(b))),
        K::Int(_) => convert(source, to, out, i64::from_le_bytes),
        K::UInt(1) => convert(source, to, out, |[byte]| i64::from(byte)),
        K::UInt(2) => convert(source, to, out, |b| i64::from(u16::from_le_bytes(b))),
        K::UInt(4) => convert(source, to, out, |b| i64::from(u32::from_le_bytes(b))),
        K::UInt(_) => convert(source, to, out, u64::from_le_bytes),
        K::BFloat16 => convert(source, to, out, |b| bf16::from_le_bytes(b).to_f64()),
        K::Float8(kind) => convert(source, to, out, |[byte]| kind.decode(byte)),
        K::Float(2) => convert(source, to, out, |b| f16::from_le_bytes(b).to_f64()),
        K::Float(4) => convert(source, to, out, |b| f64::from(f32::from_le_bytes(b))),
        _ => convert(source, to, out, f64::from_le_bytes),
    }
}

/// Widens each block of `source` and narrows it into `out`. Going through a wide type needs a loop
/// for each type, where direct casts would need one for each pair of types.
fn convert<const N: usize, W: WideNumber>(
    source: &[u8],
    to: &DType,
    out: &mut [u8],
    widen: impl Fn([u8; N]) -> W,
) {
    let mut wide = [W::default(); BLOCK_LEN];
    for (block, out) in
        source.as_chunks().0.chunks(BLOCK_LEN).zip(out.chunks_mut(BLOCK_LEN * to.size()))
    {
        wide.iter_mut().zip(block).for_each(|(wide, bytes)| *wide = widen(*bytes));
        narrow(&wide, to, out);
    }
}

/// Writes wide numbers as the type `to`, until `out` is full.
fn narrow<W: WideNumber>(wide: &[W], to: &DType, out: &mut [u8]) {
    use DTypeKind as K;
    fn store<const N: usize, W: WideNumber>(
        wide: &[W],
        out: &mut [u8],
        bytes: impl Fn(W) -> [u8; N],
    ) {
        out.as_chunks_mut().0.iter_mut().zip(wide).for_each(|(out, value)| *out = bytes(*value));
    }
    match (to.kind(), to.size()) {
        (K::Bool, _) => store(wide, out, |v| [u8::from(v.to_f64() != 0.0)]),
        (K::BFloat16, _) => {
            store(wide, out, |v| bf16::from_f32(round_to_odd(v.to_f64())).to_le_bytes());
        }
        (K::Float8(kind), _) => store(wide, out, |v| [kind.encode(v.to_f64())]),
        (K::Float(_), 2) => {
            store(wide, out, |v| f16::from_f32(round_to_odd(v.to_f64())).to_le_bytes());
        }
        (K::Float(_), 4) => store(wide, out, |v| v.to_f32().to_le_bytes()),
        (K::Float(_), _) => store(wide, out, |v| v.to_f64().to_le_bytes()),
        (_, 1) => store(wide, out, |v| [v.low_bits() as u8]),
        (_, 2) => store(wide, out, |v| (v.low_bits() as u16).to_le_bytes()),
        (_, 4) => store(wide, out, |v| (v.low_bits() as u32).to_le_bytes()),
        _ => store(wide, out, |v| v.low_bits().to_le_bytes()),
    }
}
