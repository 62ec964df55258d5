//! The Arrow type of values that nobody has declared one for.
//!
//! The type starts as `Null` and is widened by each value in turn: integers give way to floats, times
//! to a finer unit, a struct gains the fields that it meets, and a list widens its item. Text
//! among lists or structs makes `Json`. A value that
//! the final type would change is refused when it is converted.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Fields};

use super::conform::FieldIndexes;
use super::to_arrow::to_array;
use super::{Value, has_cells, list_item};
use crate::base::{Error, Result};
use crate::feature::{FeatureType, storage};

impl Value {
    /// The narrowest field that holds this value and those of `known`, whose type may be `Null`.
    pub(crate) fn widen(&self, known: &Field) -> Result<Field> {
        common_field(known, &self.own_type()?, false).ok_or_else(|| {
            let known = known.data_type();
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
                DataType::List(narrowest_field("item", items).map_err(Error::without_row)?.into())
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
        Ok(Self::to_column("", values)?.1)
    }

    /// As [`to_arrow`](Self::to_arrow), with a field that shows whether the array holds `Json`.
    #[doc(hidden)]
    pub fn to_column(name: &str, values: &[Self]) -> Result<(Field, ArrayRef)> {
        let field = narrowest_field(name, values)?;
        let feature = FeatureType::infer(&field);
        let mut spelled = Vec::new();
        if feature.has_json() {
            for (row, value) in (0..).zip(values) {
                let value = value.clone().with_json_text(&feature, |_| false);
                spelled.push(value.map_err(|error| error.at_row(row))?);
            }
        }
        let values: Vec<_> = if feature.has_json() { &spelled } else { values }.iter().collect();
        match to_array(&values, field.data_type()) {
            Ok(array) => Ok((field, array)),
            Err(error) => Err(locate_misfit(error, &values, field.data_type())),
        }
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

fn narrowest_field(name: &str, values: &[Value]) -> Result<Field> {
    let mut field = Field::new(name, DataType::Null, true);
    for (row, value) in values.iter().enumerate() {
        field = value.widen(&field).map_err(|error| error.at_row(row as u64))?;
    }
    Ok(field)
}

/// The field `one`, widened to hold values of the type `other`, which `is_json` or not.
fn common_field(one: &Field, other: &DataType, is_json: bool) -> Option<Field> {
    let is_mixed = |text: &DataType, nested: &DataType| {
        text.is_string() && (list_item(nested).is_some() || matches!(nested, DataType::Struct(_)))
    };
    let own = one.data_type();
    if is_json || holds_json(one) || is_mixed(own, other) || is_mixed(other, own) {
        // Beside a file, a text is more likely its path.
        let has_files = has_cells(own) || has_cells(other);
        return if has_files { None } else { Some(FeatureType::json().field(one.name())) };
    }
    Some(Field::new(one.name(), common_type(own, other)?, true))
}

fn holds_json(field: &Field) -> bool {
    !field.metadata().is_empty() && FeatureType::infer(field).is_json()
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
            let other = list_item(other)?;
            let item = common_field(list_item(one)?, other.data_type(), holds_json(other))?;
            Some(DataType::List(item.with_name("item").into()))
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
                let common = common_field(&fields[index], field.data_type(), holds_json(field))?;
                fields[index] = Arc::new(common);
            }
            None => fields.push(field.clone()),
        }
    }
    Some(fields.into())
}
