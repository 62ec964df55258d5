//! The Arrow type of values that nobody has declared one for.
//!
//! The type starts as `Null` and is widened by each value in turn: integers give way to floats, times
//! to a finer unit, a struct gains the fields that it meets, and a list widens its item. A mix of
//! text, lists and structs makes `Json`. A value that
//! the final type would change is refused when it is converted.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};

use super::conform::FieldIndexes;
use super::to_arrow::to_array;
use super::{Value, has_cells, list_item};
use crate::base::{Error, Result};
use crate::feature::{FeatureType, storage};

impl Value {
    /// The narrowest field that holds this value and those of `known`, whose type may be `Null`.
    pub(crate) fn widen(&self, known: Field) -> Result<Field> {
        if self.is_null() || holds_json(&known) {
            return Ok(known);
        }
        let known_type = known.data_type();
        if self.mixes_with(known_type) {
            return Ok(FeatureType::json().field(known.name()));
        }
        let widened = match (self, known_type) {
            (Self::List(items), DataType::Null) => Some(list_type(items, None)?),
            (Self::List(items), _) if let Some(item) = list_item(known_type) => {
                Some(list_type(items, Some(item))?)
            }
            (Self::Struct(values), DataType::Null) => Some(struct_type(values, &Fields::empty())?),
            (Self::Struct(values), DataType::Struct(fields)) => Some(struct_type(values, fields)?),
            _ => self.leaf_type().and_then(|own| common_type(known_type, &own)),
        };
        let widened = widened.ok_or_else(|| {
            Error::invalid(format!("{} follows values of the type {known_type}", self.kind()))
        })?;
        Ok(known.with_data_type(widened))
    }

    /// Whether this value and those of `known` are two of text, lists and structs. Beside a file,
    /// a text is more likely its path.
    fn mixes_with(&self, known: &DataType) -> bool {
        let is_list = list_item(known).is_some();
        let is_struct = matches!(known, DataType::Struct(_));
        let differs = match self {
            Self::Text(_) => is_list || is_struct,
            Self::List(_) => known.is_string() || is_struct,
            Self::Struct(_) => known.is_string() || is_list,
            _ => false,
        };
        differs && !has_cells(known) && self.cells().is_empty()
    }

    /// The type of a value that has no other values in it.
    fn leaf_type(&self) -> Option<DataType> {
        Some(match self {
            Self::Null => DataType::Null,
            Self::Bool(_) => DataType::Boolean,
            Self::Int(_) => DataType::Int64,
            Self::UInt(_) => DataType::UInt64,
            Self::Float(_) => DataType::Float64,
            Self::Text(_) => DataType::Utf8,
            Self::Bytes(_) => DataType::Binary,
            Self::Cell(_) => storage::data_type(),
            Self::Arrow(array) => array.data_type().clone(),
            Self::List(_) | Self::Struct(_) => return None,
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
pub(super) fn locate_misfit(error: Error, values: &[&Value], data_type: &DataType) -> Error {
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
        field = value.widen(field).map_err(|error| error.at_row(row as u64))?;
    }
    Ok(field)
}

/// The type of lists that hold these items and those of `known`.
fn list_type(items: &[Value], known: Option<&FieldRef>) -> Result<DataType> {
    let mut field = match known {
        Some(item) => Field::clone(item).with_name("item").with_nullable(true),
        None => Field::new_list_field(DataType::Null, true),
    };
    for item in items {
        field = item.widen(field)?;
    }
    Ok(DataType::List(field.into()))
}

/// The `known` fields, widened by these values, followed by those that only the values have.
fn struct_type(values: &[(String, Value)], known: &Fields) -> Result<DataType> {
    let indexes = FieldIndexes::new(known);
    let mut fields = known.to_vec();
    for (name, value) in values {
        match indexes.get(name) {
            Some(index) => {
                let field = Field::clone(&fields[index]).with_nullable(true);
                fields[index] = value.widen(field)?.into();
            }
            None => fields.push(value.widen(Field::new(name, DataType::Null, true))?.into()),
        }
    }
    Ok(DataType::Struct(fields.into()))
}

fn holds_json(field: &Field) -> bool {
    !field.metadata().is_empty() && FeatureType::infer(field).is_json()
}

/// A type that holds the values of both, if there is one.
pub(crate) fn common_type(one: &DataType, other: &DataType) -> Option<DataType> {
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
            let item = common_field(list_item(one)?, list_item(other)?)?;
            Some(DataType::List(item.with_name("item").into()))
        }
    }
}

fn common_field(one: &Field, other: &Field) -> Option<Field> {
    if holds_json(one) {
        return Some(one.clone());
    }
    Some(Field::new(one.name(), common_type(one.data_type(), other.data_type())?, true))
}

/// The fields of `one`, followed by those that only `other` has.
fn common_fields(one: &Fields, other: &Fields) -> Option<Fields> {
    let indexes = FieldIndexes::new(one);
    let mut fields = one.to_vec();
    for field in other {
        match indexes.get(field.name()) {
            Some(index) => {
                let common = common_field(&fields[index], field)?;
                fields[index] = Arc::new(common);
            }
            None => fields.push(field.clone()),
        }
    }
    Some(fields.into())
}
