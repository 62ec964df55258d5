//! The values of a column and those of a card, in forms that can be compared.
//!
//! Flags and times become integers, and text becomes bytes. A card's value is read as the type of
//! the column that it meets, so an unquoted `no` or `010` is a name to a column of text.

use std::cmp::Ordering;

use arrow::array::timezone::Tz;
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type, TimeUnit};
use serde_json::Value as Json;

use crate::base::{Error, Result};
use crate::feature::{FeatureType, Plain, strict_cast};
use crate::layout::card::as_flag;
use crate::value::is_binary;

const NANOSECONDS: i128 = 1_000_000_000;

#[derive(Clone, Copy)]
pub(super) enum Scalar<'a> {
    Integer(i128),
    Float(f64),
    Bytes(&'a [u8]),
}

impl Scalar<'_> {
    /// `None` if either is NaN.
    pub(super) fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => Some(a.cmp(&b)),
            (Self::Bytes(a), Self::Bytes(b)) => Some(a.cmp(b)),
            (Self::Float(a), Self::Float(b)) => a.partial_cmp(&b),
            // The integers decide a tie, since a large one rounds as a float.
            (Self::Integer(a), Self::Float(b)) => {
                Some((a as f64).partial_cmp(&b)?.then(a.cmp(&(b as i128))))
            }
            (Self::Float(_), Self::Integer(_)) => other.compare(self).map(Ordering::reverse),
            _ => None,
        }
    }

    /// An order in which a null and NaN have places of their own.
    pub(super) fn sort_order(a: Option<Self>, b: Option<Self>) -> Ordering {
        let (Some(a), Some(b)) = (a, b) else { return a.is_some().cmp(&b.is_some()) };
        let is_nan = |scalar| matches!(scalar, Self::Float(float) if float.is_nan());
        a.compare(b).unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)))
    }
}

#[derive(Clone, Copy)]
enum Kind {
    /// A column with no type, whose values are all null.
    Null,
    Flag,
    Integer,
    Float,
    Bytes,
    /// With the nanoseconds of its unit.
    Time(i128),
}

/// A column, cast to the widest type of its kind.
pub(super) struct Comparable {
    kind: Kind,
    values: ArrayRef,
    stored_as: DataType,
}

impl Comparable {
    pub(super) fn new(column: &ArrayRef) -> Result<Self> {
        let stored_as = column.data_type().clone();
        let (kind, widest) = match &stored_as {
            DataType::Dictionary(_, item) => return Self::new(&strict_cast(column, item)?),
            DataType::Date32 | DataType::Date64 => {
                let time = DataType::Timestamp(TimeUnit::Millisecond, None);
                return Ok(Self { stored_as, ..Self::new(&strict_cast(column, &time)?)? });
            }
            DataType::Null => (Kind::Null, DataType::Null),
            DataType::Boolean => (Kind::Flag, DataType::Int64),
            DataType::Timestamp(unit, _) => (Kind::Time(nanoseconds_of(*unit)), DataType::Int64),
            other if other.is_integer() => (Kind::Integer, DataType::Decimal128(38, 0)),
            other if other.is_numeric() => (Kind::Float, DataType::Float64),
            other if other.is_string() || is_binary(other) => (Kind::Bytes, DataType::LargeBinary),
            _ => {
                let why =
                    format!("a column of {} cannot be compared", FeatureType::from(stored_as));
                return Err(Error::invalid(why));
            }
        };
        Ok(Self { kind, values: strict_cast(column, &widest)?, stored_as })
    }

    /// `None` for a null.
    pub(super) fn get(&self, row: usize) -> Option<Scalar<'_>> {
        let values = &self.values;
        let int64 = || i128::from(values.as_primitive::<Int64Type>().value(row));
        Some(match self.kind {
            Kind::Null => return None,
            _ if values.is_null(row) => return None,
            Kind::Flag => Scalar::Integer(int64()),
            Kind::Time(unit) => Scalar::Integer(int64() * unit),
            Kind::Integer => Scalar::Integer(values.as_primitive::<Decimal128Type>().value(row)),
            Kind::Float => Scalar::Float(values.as_primitive::<Float64Type>().value(row)),
            Kind::Bytes => Scalar::Bytes(values.as_binary::<i64>().value(row)),
        })
    }

    /// A card's value as one of this column's kind. `None` for a null.
    pub(super) fn scalar_of<'a>(&self, value: &'a Json) -> Result<Option<Scalar<'a>>> {
        let text = value.as_str().or(Plain::of(value).map(Plain::text));
        let scalar = match self.kind {
            _ if value.is_null() => return Ok(None),
            // Any value that is no null would do.
            Kind::Null => Some(Scalar::Integer(0)),
            Kind::Flag => as_flag(value).map(|flag| Scalar::Integer(flag.into())),
            Kind::Integer | Kind::Float => as_number(value),
            Kind::Bytes => text.map(|text| Scalar::Bytes(text.as_bytes())),
            Kind::Time(_) => text.and_then(as_time),
        };
        if scalar.is_some() {
            return Ok(scalar);
        }
        let shown = text.map_or_else(|| value.to_string(), |text| format!("{text:?}"));
        let stored_as = FeatureType::from(self.stored_as.clone());
        Err(Error::invalid(format!("{shown} cannot be compared with its values of {stored_as}")))
    }

    /// As [`scalar_of`](Self::scalar_of), for a member of a set. pyarrow rounds those to the
    /// column's floats, though not the value of a comparison.
    pub(super) fn member_of<'a>(&self, value: &'a Json) -> Result<Option<Scalar<'a>>> {
        Ok(match self.scalar_of(value)? {
            Some(Scalar::Float(float)) if self.stored_as == DataType::Float32 => {
                Some(Scalar::Float((float as f32).into()))
            }
            scalar => scalar,
        })
    }
}

fn as_number(value: &Json) -> Option<Scalar<'static>> {
    let (integer, float) = match value {
        Json::Number(number) => (number.as_i128(), number.as_f64()),
        Json::String(text) => (text.parse().ok(), text.parse().ok()),
        _ => Plain::of(value).map(|plain| (plain.integer(), plain.float()))?,
    };
    integer.map(Scalar::Integer).or(float.map(Scalar::Float))
}

/// A date or a time, which is in UTC unless it has an offset.
fn as_time(text: &str) -> Option<Scalar<'static>> {
    let utc: Tz = "+00:00".parse().ok()?;
    let time = string_to_datetime(&utc, text).ok()?;
    let fraction = i128::from(time.timestamp_subsec_nanos());
    Some(Scalar::Integer(i128::from(time.timestamp()) * NANOSECONDS + fraction))
}

fn nanoseconds_of(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => NANOSECONDS,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}
