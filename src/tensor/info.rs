//! A tensor's type and shape, and the sizes that follow from them.
//!
//! Shapes come from files, so [`TensorInfo::new`] refuses one whose size in bytes would overflow.
//! After that, counts, sizes and strides can be computed with plain arithmetic.

use std::cmp::Ordering;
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
        check_addressable(&shape, dtype.size())?;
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

    /// The number of elements.
    pub(crate) fn count(&self) -> usize {
        self.shape.iter().product()
    }

    pub(crate) fn byte_len(&self) -> usize {
        self.count() * self.dtype.size()
    }

    /// Refuses a tensor that is too large to hold in memory under these limits.
    pub(crate) fn check(&self, limits: &Limits) -> Result<()> {
        // Elements of no size still cost time.
        let cost = self.byte_len().max(self.count());
        limits.check(Limit::InflatedBytes, cost as u64, "the array's size in bytes")
    }

    /// Refuses data of another length than the shape needs.
    pub(crate) fn check_data(&self, len: u64) -> Result<()> {
        let needed = self.byte_len() as u64;
        let (fault, relation) = match needed.cmp(&len) {
            Ordering::Equal => return Ok(()),
            Ordering::Greater => ("cut short", "exceeds"),
            Ordering::Less => ("too long", "is less than"),
        };
        Err(Error::corrupt(format!(
            "the data is {fault}: the size of {self}, {needed} bytes, {relation} the {len} that \
             are there"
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

/// The number of elements in a shape that has not been checked yet.
pub(super) fn element_count(shape: &[usize]) -> Result<usize> {
    check_addressable(shape, 1)?;
    Ok(shape.iter().product())
}

/// Refuses a shape with too many axes, or whose size in bytes does not fit an `isize`.
fn check_addressable(shape: &[usize], item_size: usize) -> Result<()> {
    if shape.len() > MAX_AXES {
        let why = format!("a shape of {} axes exceeds the limit of {MAX_AXES}", shape.len());
        return Err(Error::new(ErrorKind::Limit, why));
    }
    // An empty axis counts as 1, since the strides of the other axes must still fit.
    let mut size = item_size.max(1);
    for &len in shape {
        size = size.saturating_mul(len.max(1));
    }
    if isize::try_from(size).is_err() {
        return Err(overflow(shape_text(shape)));
    }
    Ok(())
}

fn overflow(shape: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Limit, format!("the size of the shape {shape} overflows"))
}

/// A shape from a file's list of numbers.
pub(crate) fn sizes_from_json(list: &Value) -> Result<Vec<usize>> {
    let malformed = || Error::corrupt(format!("the shape {list} is not a list of sizes"));
    let mut sizes = Vec::new();
    for item in list.as_array().ok_or_else(malformed)? {
        if let Some(size) = item.as_u64()
            && let Ok(size) = usize::try_from(size)
        {
            sizes.push(size);
        } else if let Some(size) = item.as_f64()
            && size >= usize::MAX as f64
        {
            return Err(overflow(list));
        } else {
            return Err(malformed());
        }
    }
    Ok(sizes)
}
