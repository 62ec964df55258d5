//! Casting any column to `Json`, whose rows are JSON text.
//!
//! As in `datasets`, a text that is JSON already is taken for that, and any other text becomes a
//! string. Within a list or a struct, text is always a string.

use arrow::array::{Array, AsArray, LargeStringArray, LargeStringBuilder};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Float64Type};
use serde_json::Value as Json;

use super::dtype;
use super::exact_cast::value_to_string;
use super::foreign::{Extension, JSON_EXTENSION};
use super::lists::list_parts;
use crate::base::{Error, Result};
use crate::format::json::{float_text, is_json};

pub(super) fn holds_json(field: &Field) -> bool {
    Extension::of(field.metadata()).name == JSON_EXTENSION
}

/// The JSON text of each row.
pub(super) fn to_json_text(field: &Field, column: &dyn Array) -> Result<LargeStringArray> {
    spell(field, column, is_json)
}

/// `is_spelled` picks the texts of `column` that are JSON already.
fn spell(
    field: &Field,
    column: &dyn Array,
    is_spelled: fn(&str) -> bool,
) -> Result<LargeStringArray> {
    let data_type = column.data_type();
    if let DataType::Dictionary(_, values) = data_type {
        return spell(field, &cast(column, values)?, is_spelled);
    }
    if data_type.is_null() {
        return Ok(LargeStringArray::new_null(column.len()));
    }
    if let Some(rows) = column.as_struct_opt() {
        let mut members = Vec::new();
        for (field, child) in rows.fields().iter().zip(rows.columns()) {
            members.push((Json::from(field.name().as_str()), spell(field, child, |_| false)?));
        }
        return each_row(column, |row| {
            let pairs =
                members.iter().map(|(key, values)| format!("{key}:{}", text_at(values, row)));
            Ok(format!("{{{}}}", pairs.collect::<Vec<_>>().join(",")))
        });
    }
    if let Some((item, _)) = list_parts(data_type) {
        let lists = cast(column, &DataType::LargeList(item.clone().into()))?;
        return each_row(column, |row| {
            let items = spell(item, &lists.as_list::<i64>().value(row), |_| false)?;
            let texts: Vec<&str> = (0..items.len()).map(|index| text_at(&items, index)).collect();
            Ok(format!("[{}]", texts.join(",")))
        });
    }
    if data_type.is_floating() {
        let floats = cast(column, &DataType::Float64)?;
        return each_row(column, |row| {
            Ok(float_text(floats.as_primitive::<Float64Type>().value(row)))
        });
    }
    if data_type.is_numeric() || *data_type == DataType::Boolean {
        return each_row(column, |row| value_to_string(column, row));
    }
    if data_type.is_nested() {
        return Err(Error::invalid(format!("cannot cast {} to Json", dtype::describe(data_type))));
    }
    let texts = super::strict_cast(column, &DataType::LargeUtf8)?;
    each_row(column, |row| {
        let text = texts.as_string::<i64>().value(row);
        Ok(if holds_json(field) || is_spelled(text) {
            text.into()
        } else {
            Json::from(text).to_string()
        })
    })
}

fn each_row(
    column: &dyn Array,
    text: impl Fn(usize) -> Result<String>,
) -> Result<LargeStringArray> {
    let mut texts = LargeStringBuilder::with_capacity(column.len(), 0);
    for row in 0..column.len() {
        if column.is_null(row) {
            texts.append_null();
        } else {
            texts.append_value(text(row)?);
        }
    }
    Ok(texts.finish())
}

fn text_at(texts: &LargeStringArray, row: usize) -> &str {
    if texts.is_null(row) { "null" } else { texts.value(row) }
}
