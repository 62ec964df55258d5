//! `delta`: the first value, then the differences.
//!
//! Integers wrap around, so they always come back, unless `astype` is too narrow for a difference.
//! Floats may not, so their encoding is decoded again and compared before it is accepted.

use serde::{Deserialize, Serialize};

use super::Codec;
use super::typed::FilterTypes;
use crate::base::{Error, Result};
use crate::tensor::{DType, DTypeKind, Element, Tensor, round_to};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Delta {
    #[serde(flatten)]
    types: FilterTypes,
}

impl Codec for Delta {
    described_as!("delta");

    fn encode(&self, buffer: Tensor) -> Result<Tensor> {
        let cast = self.types.cast();
        if !cast.values.is_float() {
            let differences = scan(&buffer.reinterpret(cast.values)?, Direction::Encode)?;
            let stored = differences.cast(cast.stored)?;
            let fits = stored.cast(cast.values)? == differences;
            return if fits { Ok(stored) } else { Err(cast.does_not_fit()) };
        }
        let values = cast.input(buffer)?;
        let stored = cast.store(&scan(&values, Direction::Encode)?)?;
        let before = values.cast(&DType::F64)?;
        let after = self.decode(stored.clone(), usize::MAX)?.cast(&DType::F64)?;
        // Floats may round, but one NaN would spread, and integers would drift without bound.
        let may_round = cast.stored.is_float();
        for (before, after) in before.values::<f64>()?.iter().zip(after.values::<f64>()?.iter()) {
            let is_kept = before == after
                || (before.is_nan() && after.is_nan())
                || (may_round && before.is_finite() && after.is_finite());
            if !is_kept {
                return Err(Error::invalid(
                    "the values would not come back from their differences",
                ));
            }
        }
        Ok(stored)
    }

    fn decode(&self, buffer: Tensor, max_size: usize) -> Result<Tensor> {
        let cast = self.types.cast();
        // NumPy sums floats in the wider of the two types.
        let is_wider = cast.values.is_float()
            && cast.stored.is_float()
            && cast.stored.size() > cast.values.size();
        let sums = if is_wider { cast.stored } else { cast.values };
        scan(&cast.stored_values(&buffer, max_size)?.cast(sums)?, Direction::Decode)?
            .cast(cast.values)
    }

    fn max_encoded_size(&self, size: usize) -> usize {
        self.types.cast().max_encoded_size(size)
    }
}

#[derive(Clone, Copy)]
enum Direction {
    /// Takes differences.
    Encode,
    /// Takes running sums.
    Decode,
}

/// Differences or running sums, in the tensor's own arithmetic.
fn scan(tensor: &Tensor, direction: Direction) -> Result<Tensor> {
    let dtype = tensor.dtype();
    let standard = tensor.to_standard()?;
    if let DTypeKind::Float(_) = dtype.kind() {
        let add = |a, b| round_to(dtype, a + b);
        let subtract = |a, b| round_to(dtype, a - b);
        return scan_as::<f64>(&tensor.cast(&DType::F64)?, direction, add, subtract)?.cast(dtype);
    }
    if !dtype.is_integer() && !dtype.is_time() {
        return Err(Error::unsupported(format!("its dtype must be a number, not {dtype}")));
    }
    // Wrapping arithmetic gives the same bits for signed and unsigned integers.
    let scanned = match dtype.size() {
        1 => scan_as(&standard, direction, u8::wrapping_add, u8::wrapping_sub),
        2 => scan_as(&standard, direction, u16::wrapping_add, u16::wrapping_sub),
        4 => scan_as(&standard, direction, u32::wrapping_add, u32::wrapping_sub),
        _ => scan_as(&standard, direction, u64::wrapping_add, u64::wrapping_sub),
    };
    scanned?.reinterpret(standard.dtype())?.cast(dtype)
}

fn scan_as<T: Element>(
    tensor: &Tensor,
    direction: Direction,
    add: impl Fn(T, T) -> T,
    subtract: impl Fn(T, T) -> T,
) -> Result<Tensor> {
    let mut values: Vec<T> = tensor.reinterpret(&T::DTYPE)?.to_vec()?;
    if let Some((first, rest)) = values.split_first_mut() {
        let mut previous = *first;
        for value in rest {
            match direction {
                Direction::Encode => {
                    let current = *value;
                    *value = subtract(current, previous);
                    previous = current;
                }
                Direction::Decode => {
                    *value = add(previous, *value);
                    previous = *value;
                }
            }
        }
    }
    Tensor::from_vec([values.len()], values)
}
