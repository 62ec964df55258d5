//! The Arrow type of values that nobody has declared one for.
//!
//! The type starts as `Null` and is widened by each value in turn: integers give way to floats, times
//! to a finer unit, a struct gains the fields that it meets, and a list widens its item. A value that
//! the final type would change is refused when it is converted.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Fields};

use super::conform::FieldIndexes;
use super::to_arrow::to_array;
use super::{Value, list_item};
use crate::base::{Error, Result};
use crate::feature::storage;

impl Value {
    /// The narrowest type that holds this value and those of the type `known`, which may be `Null`.
    pub(crate) fn widen(&self, known: &DataType) -> Result<DataType> {
        common_type(known, &self.own_type()?).ok_or_else(|| {
            Error::invalid(format!("{} follows values of the type {known}", self.kind()))
        })
    }

    fn own_type(&self) -> Result<DataType> {
        Ok(match self {
            Self::Null => DataType::Null,
            Self::Bool(_) => DataType::Boolean,
            Self::Int(_) => DataType::Int64,
            Self::UInt(_) => DataType::UInt64,
            Self::Float(_) => DataType::Float64,
            Self::Text(_) => DataType::Utf8,
            Self::Bytes(_) => DataType::Binary,
            Self::Cell(_) => storage::data_type(),
            Self::List(items) => {
                DataType::new_list(narrowest_type(items).map_err(Error::without_row)?, true)
            }
            Self::Struct(values) => {
                let mut fields = Vec::with_capacity(values.len());
                for (name, value) in values {
                    fields.push(Field::new(name, value.own_type()?, true));
                }
                DataType::Struct(fields.into())
            }
            Self::Arrow(array) => array.data_type().clone(),
        })
    }

    /// An array of these values, of the narrowest type that holds them. An error names the row.
    #[doc(hidden)]
    pub fn to_arrow(values: &[Self]) -> Result<ArrayRef> {
        let data_type = narrowest_type(values)?;
        let values: Vec<_> = values.iter().collect();
        to_array(&values, &data_type).map_err(|error| locate_misfit(error, &values, &data_type))
    }
}

/// Halves values that have given `error` until one is left, and gives that one's error if it has one.
fn locate_misfit(error: Error, values: &[&Value], data_type: &DataType) -> Error {
    if !error.is_about_the_data() {
        return error;
    }
    let mut rows = 0..values.len();
    while rows.len() > 1 {
        let middle = rows.start.midpoint(rows.end);
        match to_array(&values[rows.start..middle], data_type) {
            Ok(_) => rows.start = middle,
            Err(_) => rows.end = middle,
        }
    }
    match to_array(&values[rows.clone()], data_type) {
        Ok(_) => error,
        Err(own) => own.at_row(rows.start as u64),
    }
}

fn narrowest_type(values: &[Value]) -> Result<DataType> {
    let mut data_type = DataType::Null;
    for (row, value) in values.iter().enumerate() {
        data_type = value.widen(&data_type).map_err(|error| error.at_row(row as u64))?;
    }
    Ok(data_type)
}

/// A type that holds the values of both, if there is one.
fn common_type(one: &DataType, other: &DataType) -> Option<DataType> {
    if one == other || other.is_null() {
        return Some(one.clone());
    }
    if one.is_null() {
        return Some(other.clone());
    }
    if one.is_integer() && other.is_integer() {
        let is_unsigned = *one == DataType::UInt64 || *other == DataType::UInt64;
        return Some(if is_unsigned { DataType::UInt64 } else { DataType::Int64 });
    }
    if (one.is_integer() || one.is_floating()) && (other.is_integer() || other.is_floating()) {
        return Some(DataType::Float64);
    }
    match (one, other) {
        (DataType::Timestamp(one, zone), DataType::Timestamp(other, other_zone))
            if zone == other_zone =>
        {
            Some(DataType::Timestamp(*one.max(other), zone.clone()))
        }
        (DataType::Duration(one), DataType::Duration(other)) => {
            Some(DataType::Duration(*one.max(other)))
        }
        (DataType::Struct(one), DataType::Struct(other)) => {
            common_fields(one, other).map(DataType::Struct)
        }
        _ => {
            let item = common_type(list_item(one)?.data_type(), list_item(other)?.data_type())?;
            Some(DataType::new_list(item, true))
        }
    }
}

/// The fields of `one`, followed by those that only `other` has.
fn common_fields(one: &Fields, other: &Fields) -> Option<Fields> {
    let indexes = FieldIndexes::new(one);
    let mut fields = one.to_vec();
    for field in other {
        match indexes.get(field.name()) {
            Some(index) => {
                let data_type = common_type(fields[index].data_type(), field.data_type())?;
                fields[index] = Arc::new(Field::new(field.name(), data_type, true));
            }
            None => fields.push(field.clone()),
        }
    }
    Some(fields.into())
}
