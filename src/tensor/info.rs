//! A tensor's type and shape, and the sizes that follow from them.

use std::fmt;
use std::ops::Range;

use serde::Serialize;
use serde_json::Value;

use super::dtype::DType;
use crate::base::{Error, ErrorKind, Limit, Limits, Result};

/// NumPy's own bound.
const MAX_AXES: usize = 64;

/// The type and shape of a tensor, without its values.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TensorInfo {
    dtype: DType,
    shape: Vec<usize>,
}

impl TensorInfo {
    /// Fails if a tensor of this shape could not be addressed.
    pub fn new(dtype: DType, shape: impl Into<Vec<usize>>) -> Result<Self> {
        let shape = shape.into();
        addressable(&shape, dtype.size())?;
        Ok(Self { dtype, shape })
    }

    /// The type of the elements.
    pub fn dtype(&self) -> &DType {
        &self.dtype
    }

    /// The length of each axis; empty for a scalar.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub(crate) fn count(&self) -> usize {
        self.shape.iter().product()
    }

    pub(crate) fn byte_len(&self) -> usize {
        self.count() * self.dtype.size()
    }

    pub(crate) fn check(&self, limits: &Limits) -> Result<()> {
        // Elements of no size still cost time.
        let cost = self.byte_len().max(self.count());
        limits.check(Limit::InflatedBytes, cost as u64, "the array's size in bytes")
    }

    /// Refuses data of another length than the shape needs.
    pub(crate) fn check_data(&self, len: u64) -> Result<()> {
        let needed = self.byte_len() as u64;
        let why = match needed.cmp(&len) {
            std::cmp::Ordering::Equal => return Ok(()),
            std::cmp::Ordering::Greater => "the data is cut short: the size of",
            std::cmp::Ordering::Less => "the data is too long: the size of",
        };
        let relation = if needed > len { "exceeds" } else { "is less than" };
        Err(Error::corrupt(format!(
            "{why} {self}, {needed} bytes, {relation} the {len} that are there"
        )))
    }

    /// What is left when the first axis is cut down to `rows`.
    pub(crate) fn rows(&self, rows: &Range<usize>) -> Result<Self> {
        let Some(&len) = self.shape.first() else {
            return Err(Error::invalid("a scalar has no first axis to slice"));
        };
        if rows.start > rows.end || rows.end > len {
            return Err(Error::out_of_range(format!("rows {rows:?} lie outside an axis of {len}")));
        }
        let mut part = self.clone();
        part.shape[0] = rows.len();
        Ok(part)
    }
}

impl fmt::Display for TensorInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.dtype, shape_text(&self.shape))
    }
}

/// A shape as Python writes it: `()`, `(3,)`, `(3, 4)`.
pub(crate) fn shape_text<T: fmt::Display>(shape: &[T]) -> String {
    let lengths: Vec<String> = shape.iter().map(T::to_string).collect();
    format!("({}{})", lengths.join(", "), if shape.len() == 1 { "," } else { "" })
}

pub(super) fn element_count(shape: &[usize]) -> Result<usize> {
    addressable(shape, 1).map(|()| shape.iter().product())
}

/// An empty axis does not excuse the others, whose strides must still fit.
fn addressable(shape: &[usize], item_size: usize) -> Result<()> {
    if shape.len() > MAX_AXES {
        let why = format!("a shape of {} axes exceeds the limit of {MAX_AXES}", shape.len());
        return Err(Error::new(ErrorKind::Limit, why));
    }
    let size = shape.iter().try_fold(item_size.max(1), |size, len| size.checked_mul(*len.max(&1)));
    match size {
        Some(size) if isize::try_from(size).is_ok() => Ok(()),
        _ => Err(overflow(shape_text(shape))),
    }
}

fn overflow(shape: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Limit, format!("the size of the shape {shape} overflows"))
}

/// A shape from a file's list of numbers.
pub(crate) fn sizes_from_json(list: &Value) -> Result<Vec<usize>> {
    let malformed = || Error::corrupt(format!("the shape {list} is not a list of sizes"));
    let size = |item: &Value| match item.as_u64().map(usize::try_from) {
        Some(Ok(size)) => Ok(size),
        _ if item.as_f64().is_some_and(|size| size >= usize::MAX as f64) => Err(overflow(list)),
        _ => Err(malformed()),
    };
    list.as_array().ok_or_else(malformed)?.iter().map(size).collect()
}
