//! Casts of plain Arrow values that fail rather than change a value.
//!
//! Arrow's default cast makes a null of what does not fit, and even its strict cast drops fractions,
//! digits and times of day in silence. Where that can happen, the result is cast back and compared
//! with the column that it came from. Text cannot be compared so, and its digits are counted.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeStringArray};
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Float32Type, Float64Type, Int64Type, TimeUnit};
use arrow::util::display::{ArrayFormatter, FormatOptions};

use super::dtype;
use crate::base::{Error, Result};

const SECONDS_PER_DAY: i64 = 86_400;

/// A cast that fails where a value does not fit, instead of making it null.
pub(crate) fn strict_cast(column: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(column, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// A strict cast that also fails where a value would lose precision, and names its row. Only a
/// number with a fraction may round, to the nearest float.
pub(crate) fn exact_cast(column: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    let from = column.data_type();
    if from == to {
        return Ok(column.slice(0, column.len()));
    }
    if let Some(plainer) = plainer_form(column, to)? {
        return exact_cast(&plainer, to);
    }
    let cast = strict_cast(column, to).map_err(|error| locate_misfit(error, column, to))?;
    let Some(row) = first_change(column, &cast)? else { return Ok(cast) };
    let value = describe_value(column, row);
    let why = if from.is_floating() && to.is_integer() {
        format!("{value} is not a whole number")
    } else {
        format!("{value} would change as {}", dtype::describe(to))
    };
    Err(Error::invalid(why).at_row(row as u64))
}

/// The same values in a type from which their cast to `to` can be checked, if theirs is not one.
fn plainer_form(column: &dyn Array, to: &DataType) -> Result<Option<ArrayRef>> {
    use DataType::{Dictionary, Duration, Float32, Float64, Int64, RunEndEncoded, Timestamp};
    let plainer = match (column.data_type(), to) {
        (Dictionary(_, values), _) => strict_cast(column, values)?,
        (RunEndEncoded(_, values), _) => strict_cast(column, values.data_type())?,
        (from, Timestamp(..) | Duration(_)) if from.is_numeric() && !from.is_integer() => {
            exact_cast(column, &Int64)?
        }
        (Timestamp(..) | Duration(_), _) if to.is_floating() => strict_cast(column, &Int64)?,
        // A float stands for its shortest spelling, so 0.1 is a decimal with one place.
        (from, _) if from.is_floating() && scale(to).is_some_and(|scale| scale >= 0) => {
            let texts: LargeStringArray = if *from == Float64 {
                let floats = column.as_primitive::<Float64Type>();
                floats.iter().map(|float| float.map(|float| float.to_string())).collect()
            } else {
                let floats = strict_cast(column, &Float32)?;
                let floats = floats.as_primitive::<Float32Type>();
                floats.iter().map(|float| float.map(|float| float.to_string())).collect()
            };
            Arc::new(texts)
        }
        _ => return Ok(None),
    };
    Ok(Some(plainer))
}

/// Adds the row to the error of a strict cast. It is the first that a lenient cast makes null.
fn locate_misfit(error: Error, column: &dyn Array, to: &DataType) -> Error {
    let Ok(lenient) = arrow::compute::cast(column, to) else { return error };
    let is_misfit = |row: &usize| column.is_valid(*row) && lenient.is_null(*row);
    let Some(row) = (0..column.len()).find(is_misfit) else { return error };
    if !column.data_type().is_temporal() {
        return error.at_row(row as u64);
    }
    let why = format!("{} does not fit {}", describe_value(column, row), dtype::describe(to));
    Error::invalid(why).at_row(row as u64)
}

/// The first row of `cast` that does not hold the value that `column` has there.
fn first_change(column: &dyn Array, cast: &dyn Array) -> Result<Option<usize>> {
    use DataType::{Date32, Date64, Map, Time32, Time64, Timestamp};
    match (column.data_type(), cast.data_type()) {
        (Timestamp(_, from_zone), Timestamp(unit, to_zone)) if from_zone != to_zone => {
            // A change of zone loses nothing, but cannot always be undone. Check the unit alone.
            first_to_differ(column, &strict_cast(column, &Timestamp(*unit, from_zone.clone()))?)
        }
        (Timestamp(..), Date64) => first_to_differ(column, &strict_cast(column, &Date32)?),
        (Timestamp(..), Time32(_) | Time64(_)) => {
            Ok((0..column.len()).find(|row| column.is_valid(*row)))
        }
        (Date32 | Date64, Timestamp(unit, Some(_))) => {
            first_to_differ(column, &strict_cast(column, &Timestamp(*unit, None))?)
        }
        (from, Time32(unit) | Time64(unit)) if from.is_integer() => {
            let day = 0..SECONDS_PER_DAY * 10_i64.pow(places_of(*unit));
            let ticks = strict_cast(column, &DataType::Int64)?;
            let mut ticks = ticks.as_primitive::<Int64Type>().iter();
            Ok(ticks.position(|ticks| ticks.is_some_and(|ticks| !day.contains(&ticks))))
        }
        (Map(..), Map(..)) => first_changed_map(column, cast),
        (from, _) if from.is_string() => first_cut_text(column, cast),
        (from, to) if may_lose_precision(from, to) => first_to_differ(column, cast),
        (from, to) if from.is_numeric() && to.is_floating() => first_infinite(column, cast),
        _ => Ok(None),
    }
}

fn may_lose_precision(from: &DataType, to: &DataType) -> bool {
    let is_interval = |data_type: &DataType| matches!(data_type, DataType::Interval(_));
    if from.is_temporal() && to.is_temporal() {
        return !is_interval(from) && !is_interval(to);
    }
    if to.is_floating() {
        return from.is_integer() || scale(from) == Some(0);
    }
    from.is_numeric() && !from.is_integer() && to.is_numeric()
}

/// The first row of `cast` that does not come back as the value in `column`.
fn first_to_differ(column: &dyn Array, cast: &dyn Array) -> Result<Option<usize>> {
    let original: ArrayRef = if column.data_type().is_floating() {
        // Adding 0 makes -0.0 equal to the 0 that it comes back as.
        let doubles = strict_cast(column, &DataType::Float64)?;
        Arc::new(doubles.as_primitive::<Float64Type>().unary::<_, Float64Type>(|value| value + 0.0))
    } else {
        column.slice(0, column.len())
    };
    let restored = arrow::compute::cast(cast, original.data_type())?;
    Ok(distinct(&original, &restored)?.values().set_indices().next())
}

/// The first number that is too large for the floats of `cast`.
fn first_infinite(column: &dyn Array, cast: &dyn Array) -> Result<Option<usize>> {
    let before = strict_cast(column, &DataType::Float64)?;
    let after = strict_cast(cast, &DataType::Float64)?;
    let mut pairs =
        before.as_primitive::<Float64Type>().iter().zip(after.as_primitive::<Float64Type>());
    Ok(pairs.position(|(before, after)| before.map(f64::is_finite) != after.map(f64::is_finite)))
}

fn first_changed_map(column: &dyn Array, cast: &dyn Array) -> Result<Option<usize>> {
    for row in (0..column.len()).filter(|row| column.is_valid(*row)) {
        let (before, after) = (column.as_map().value(row), cast.as_map().value(row));
        for (before, after) in before.columns().iter().zip(after.columns()) {
            if exact_cast(before, after.data_type()).is_err() {
                return Ok(Some(row));
            }
        }
    }
    Ok(None)
}

/// The first text that says more than the number or time that was parsed from it.
fn first_cut_text(column: &dyn Array, cast: &dyn Array) -> Result<Option<usize>> {
    let to = cast.data_type();
    if !to.is_temporal() && !to.is_floating() && scale(to).is_none() {
        return Ok(None);
    }
    let texts = strict_cast(column, &DataType::Utf8View)?;
    let mut texts = texts.as_string_view().iter();
    if !to.is_floating() {
        return Ok(texts.position(|text| text.is_some_and(|text| !fits_places(text.trim(), to))));
    }
    let floats = strict_cast(cast, &DataType::Float64)?;
    Ok(texts.zip(floats.as_primitive::<Float64Type>()).position(|pair| {
        let (Some(text), Some(float)) = pair else { return false };
        match text.trim().parse::<i128>() {
            Ok(integer) => float as i128 != integer,
            Err(_) => float.is_infinite() && has_digit_above_zero(text),
        }
    }))
}

/// Whether a type of decimals or times has a place for each digit of `text` that is not zero.
fn fits_places(text: &str, to: &DataType) -> bool {
    use DataType::{Date32, Date64, Time32, Time64, Timestamp};
    match to {
        Date32 | Date64 => {
            let Some((_, time)) = text.split_once(['T', 't', ' ']) else { return true };
            !time.split(['+', '-']).next().is_some_and(has_digit_above_zero)
        }
        Timestamp(unit, _) | Time32(unit) | Time64(unit) => {
            let Some((_, fraction)) = text.split_once('.') else { return true };
            let digits = fraction.chars().take_while(char::is_ascii_digit);
            digits.skip(places_of(*unit) as usize).all(|digit| digit == '0')
        }
        _ => {
            let Some(scale) = scale(to) else { return true };
            let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
            let Ok(exponent) = exponent.parse::<i32>() else { return false };
            let places = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len());
            let extra = places as i64 - i64::from(exponent) - i64::from(scale);
            let digits = mantissa.chars().filter(char::is_ascii_digit);
            digits.rev().take(extra.max(0) as usize).all(|digit| digit == '0')
        }
    }
}

fn has_digit_above_zero(text: &str) -> bool {
    text.bytes().any(|byte| matches!(byte, b'1'..=b'9'))
}

/// How many decimal places of a second a unit has.
fn places_of(unit: TimeUnit) -> u32 {
    match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    }
}

/// The decimal places of a type of decimals.
fn scale(data_type: &DataType) -> Option<i8> {
    use DataType::{Decimal32, Decimal64, Decimal128, Decimal256};
    match data_type {
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale) => {
            Some(*scale)
        }
        _ => None,
    }
}

/// A value as text. A time that no calendar reaches is an error, which Arrow would spell out as if
/// it were the value.
pub(crate) fn value_to_string(column: &dyn Array, row: usize) -> Result<String> {
    let options = FormatOptions::new().with_display_error(false);
    let text = ArrayFormatter::try_new(column, &options)?.value(row).try_to_string()?;
    if matches!(column.data_type(), DataType::Duration(_)) && text == "<invalid>" {
        return Err(Error::invalid("the duration is too long to be written as text"));
    }
    Ok(text)
}

fn describe_value(column: &dyn Array, row: usize) -> String {
    value_to_string(column, row).unwrap_or_else(|_| "the value".into())
}
