//! Fits a value that a caller gave to the type of its column.
//!
//! A caller may give a cell as a path, as bytes or as a pair, and a struct's fields in any order or
//! not at all. A writer needs one form, so that it can find the cells by the type alone.

use std::collections::HashMap;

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

fn conform_struct(given: Vec<(String, Value)>, fields: &Fields) -> Result<Value> {
    let indexes = FieldIndexes::new(fields);
    let mut conformed: Vec<_> =
        fields.iter().map(|field| (field.name().clone(), Value::Null)).collect();
    // Of two values with one name, the first counts.
    for (name, value) in given.into_iter().rev() {
        let index = indexes.find(&name)?;
        conformed[index].1 = value.conform(fields[index].data_type())?;
    }
    Ok(Value::Struct(conformed))
}

/// The fields of a struct by name, since a struct may have thousands.
pub(super) struct FieldIndexes<'a> {
    fields: &'a Fields,
    indexes: HashMap<&'a str, usize>,
}

impl<'a> FieldIndexes<'a> {
    pub(super) fn new(fields: &'a Fields) -> Self {
        let names = fields.iter().map(|field| field.name().as_str());
        Self { fields, indexes: names.zip(0..).collect() }
    }

    pub(super) fn get(&self, name: &str) -> Option<usize> {
        self.indexes.get(name).copied()
    }

    /// Refuses a field that the type lacks, since its value would be lost.
    pub(super) fn find(&self, name: &str) -> Result<usize> {
        self.get(name).ok_or_else(|| {
            let data_type = DataType::Struct(self.fields.clone());
            Error::invalid(format!("the type {data_type} has no field {name:?}"))
        })
    }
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
