//! Casts of plain Arrow values that fail rather than change a value.
//!
//! Arrow's default cast makes a null of what does not fit, and even its strict cast drops fractions
//! and digits in silence. Where that can happen, the result is cast back and compared with the
//! column that it came from.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Float64Type};
use arrow::util::display::array_value_to_string;

use super::dtype;
use crate::base::{Error, Result};

/// A cast that fails where a value does not fit, instead of making it null.
pub(crate) fn strict_cast(column: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(column, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// A strict cast that also fails where a value would lose precision. Only floats may round, to
/// another type of float.
pub(super) fn exact_cast(column: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    let from = column.data_type();
    let cast = strict_cast(column, to)?;
    if let (DataType::Timestamp(_, from_zone), DataType::Timestamp(unit, to_zone)) = (from, to)
        && from_zone != to_zone
    {
        // A change of zone loses nothing, but cannot always be undone. Check the unit alone.
        exact_cast(column, &DataType::Timestamp(*unit, from_zone.clone()))?;
    } else if may_lose_precision(from, to) {
        check_round_trip(column, &cast, to)?;
    }
    Ok(cast)
}

fn may_lose_precision(from: &DataType, to: &DataType) -> bool {
    use DataType::{Duration, Time32, Time64, Timestamp};
    match (from, to) {
        (Timestamp(..), Timestamp(..))
        | (Duration(_), Duration(_))
        | (Time32(_) | Time64(_), Time32(_) | Time64(_)) => true,
        _ => (from.is_floating() && to.is_integer()) || (from.is_integer() && to.is_floating()),
    }
}

/// Fails at the first row of `cast` that does not come back as the value in `column`.
fn check_round_trip(column: &dyn Array, cast: &dyn Array, to: &DataType) -> Result<()> {
    let is_float = column.data_type().is_floating();
    let original: ArrayRef = if is_float {
        // Adding 0 makes -0.0 equal to the 0 that it comes back as.
        let doubles = strict_cast(column, &DataType::Float64)?;
        Arc::new(doubles.as_primitive::<Float64Type>().unary::<_, Float64Type>(|value| value + 0.0))
    } else {
        column.slice(0, column.len())
    };
    let restored = arrow::compute::cast(cast, original.data_type())?;
    let Some(row) = distinct(&original, &restored)?.values().set_indices().next() else {
        return Ok(());
    };
    let value = array_value_to_string(&original, row).unwrap_or_else(|_| "the value".into());
    let why = if is_float {
        format!("{value} is not a whole number")
    } else {
        format!("{value} would change as {}", dtype::describe(to))
    };
    Err(Error::invalid(why).at_row(row as u64))
}
