//! Fits a value that a caller gave to the type of its column.
//!
//! A caller may give a cell as a path, as bytes or as a pair, and a struct's fields in any order or
//! not at all. A writer needs one form, so that it can find the cells by the type alone.

use arrow::datatypes::{DataType, Fields};

use super::{Value, has_cells, is_cell, list_item};
use crate::base::{Error, Result};
use crate::blob::Blob;
use crate::feature::Cell;

impl Value {
    /// Gives a value the shape of `data_type` wherever that type has cells: a path, bytes or a
    /// pair becomes a [`Cell`], and structs get the type's fields in the type's order.
    pub(crate) fn conform(self, data_type: &DataType) -> Result<Self> {
        if !has_cells(data_type) {
            return Ok(self);
        }
        match (self.expanded()?, data_type) {
            (Self::Null, _) => Ok(Self::Null),
            (value, _) if is_cell(data_type) => value.into_cell().map(Self::Cell),
            (Self::List(items), _) if let Some(item) = list_item(data_type) => {
                let items = items.into_iter().map(|value| value.conform(item.data_type()));
                Ok(Self::List(items.collect::<Result<_>>()?))
            }
            (Self::Struct(given), DataType::Struct(fields)) => conform_struct(given, fields),
            (other, _) => Err(other.type_mismatch(data_type)),
        }
    }

    /// The cell that this value is or stands for.
    pub(crate) fn into_cell(self) -> Result<Cell> {
        match self {
            Self::Cell(cell) => Ok(cell),
            Self::Text(path) => Ok(Cell::link(path)),
            Self::Bytes(bytes) => Ok(Cell::from(bytes)),
            Self::Struct(fields)
                if fields.iter().any(|(name, _)| name == "bytes" || name == "path") =>
            {
                cell_from_pair(fields)
            }
            other => Err(not_a_cell(&other)),
        }
    }

    pub(super) fn type_mismatch(&self, data_type: &DataType) -> Error {
        Error::invalid(format!("{} does not fit the type {data_type}", self.kind()))
    }
}

fn conform_struct(mut given: Vec<(String, Value)>, fields: &Fields) -> Result<Value> {
    check_field_names(&given, fields)?;
    let mut conformed = Vec::with_capacity(fields.len());
    for field in fields {
        let value = match given.iter_mut().find(|(name, _)| name == field.name()) {
            Some((_, value)) => std::mem::take(value),
            None => Value::Null,
        };
        conformed.push((field.name().clone(), value.conform(field.data_type())?));
    }
    Ok(Value::Struct(conformed))
}

/// Refuses a field that the type lacks, since its value would be lost.
pub(super) fn check_field_names(given: &[(String, Value)], fields: &Fields) -> Result<()> {
    for (name, _) in given {
        if fields.find(name).is_none() {
            let data_type = DataType::Struct(fields.clone());
            return Err(Error::invalid(format!("the type {data_type} has no field {name:?}")));
        }
    }
    Ok(())
}

fn cell_from_pair(fields: Vec<(String, Value)>) -> Result<Cell> {
    let mut bytes = None;
    let mut path = None;
    for (name, value) in fields {
        match (name.as_str(), value.expanded()?) {
            ("bytes", Value::Bytes(content)) => bytes = Some(Blob::from(content)),
            ("path", Value::Text(text)) => path = Some(text),
            ("bytes" | "path", other) if !other.is_null() => return Err(not_a_cell(&other)),
            _ => {}
        }
    }
    Ok(Cell::from_parts(bytes, path))
}

fn not_a_cell(value: &Value) -> Error {
    let kind = value.kind();
    Error::invalid(format!("a cell is a path, bytes or a {{bytes, path}} pair, not {kind}"))
}
