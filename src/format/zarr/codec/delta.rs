//! `delta`: the first value, then the differences.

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
            let differences = scan(&buffer.reinterpret(cast.values)?, Direction::Subtract)?;
            let stored = differences.cast(cast.stored)?;
            let fits = stored.cast(cast.values)? == differences;
            return if fits { Ok(stored) } else { Err(cast.does_not_fit()) };
        }
        let values = cast.input(buffer)?;
        let stored = cast.store(&scan(&values, Direction::Subtract)?)?;
        let (before, after) = (values.cast(&DType::F64)?, self.decode(stored.clone(), usize::MAX)?);
        let after = after.cast(&DType::F64)?;
        // Floats may round, but one NaN would spread, and integers would drift without bound.
        let is_kept = |(before, after): (&f64, &f64)| {
            before == after
                || before.is_nan() && after.is_nan()
                || cast.stored.is_float() && before.is_finite() && after.is_finite()
        };
        match before.values()?.iter().zip(after.values()?.iter()).all(is_kept) {
            true => Ok(stored),
            false => Err(Error::invalid("the values would not come back from their differences")),
        }
    }

    fn decode(&self, buffer: Tensor, max_size: usize) -> Result<Tensor> {
        let cast = self.types.cast();
        // NumPy sums floats in the wider of the two types.
        let is_wider = cast.values.is_float()
            && cast.stored.is_float()
            && cast.stored.size() > cast.values.size();
        let sums = if is_wider { cast.stored } else { cast.values };
        scan(&cast.stored_values(&buffer, max_size)?.cast(sums)?, Direction::Add)?.cast(cast.values)
    }

    fn max_encoded_size(&self, size: usize) -> usize {
        self.types.cast().max_encoded_size(size)
    }
}

#[derive(Clone, Copy)]
enum Direction {
    Subtract,
    Add,
}

/// Differences or running sums, in the tensor's own arithmetic.
fn scan(tensor: &Tensor, step: Direction) -> Result<Tensor> {
    let dtype = tensor.dtype();
    let standard = tensor.to_standard()?;
    let scanned = match (dtype.kind(), dtype.size()) {
        (DTypeKind::Float(_), _) => {
            let (add, subtract) = (|a, b| round_to(dtype, a + b), |a, b| round_to(dtype, a - b));
            return scan_as::<f64>(&tensor.cast(&DType::F64)?, step, add, subtract)?.cast(dtype);
        }
        _ if !dtype.is_integer() && !dtype.is_time() => {
            return Err(Error::unsupported(format!("its dtype must be a number, not {dtype}")));
        }
        (_, 1) => scan_as(&standard, step, u8::wrapping_add, u8::wrapping_sub),
        (_, 2) => scan_as(&standard, step, u16::wrapping_add, u16::wrapping_sub),
        (_, 4) => scan_as(&standard, step, u32::wrapping_add, u32::wrapping_sub),
        _ => scan_as(&standard, step, u64::wrapping_add, u64::wrapping_sub),
    };
    scanned?.reinterpret(standard.dtype())?.cast(dtype)
}

fn scan_as<T: Element>(
    tensor: &Tensor,
    step: Direction,
    add: impl Fn(T, T) -> T,
    subtract: impl Fn(T, T) -> T,
) -> Result<Tensor> {
    let mut values: Vec<T> = tensor.reinterpret(&T::DTYPE)?.to_vec()?;
    if let Some((first, rest)) = values.split_first_mut() {
        let mut last = *first;
        for value in rest {
            (*value, last) = match step {
                Direction::Subtract => (subtract(*value, last), *value),
                Direction::Add => [add(last, *value); 2].into(),
            };
        }
    }
    Tensor::from_vec([values.len()], values)
}
