//! The names in a cell of a column of files, as each format writes one name or a list of them, or
//! as a template makes one from the row's other values.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use serde_json::Value;

use super::header::{ColumnRole, MAIN_COLUMN};
use super::numbers::{self, DecimalHint, DecimalMark, Number};
use super::table::{MetadataTable, ValueFormat};
use super::template::{NameTemplate, TemplateField};
use super::{json, seconds};
use crate::base::{Error, Result};
use crate::feature::value_to_string;

impl MetadataTable {
    /// The file names in one cell. It gives `None` if the cell is empty or the table lacks the
    /// column, and otherwise exactly one name unless the column holds lists.
    pub(crate) fn file_names(&self, column: &str, row: usize) -> Result<Option<Vec<String>>> {
        if let Some(template) = &self.template
            && column == MAIN_COLUMN
        {
            return Ok(self.made_name(template, row)?.map(|name| vec![name]));
        }
        let Some((heading, values)) = self.columns.get(column) else { return Ok(None) };
        if values.is_null(row) {
            return Ok(None);
        }
        let is_list = heading.role == ColumnRole::Files;
        let Some(mut names) = self.written_names(values, row, is_list) else {
            let wanted = if is_list { "a list of file names" } else { "a file name" };
            return Err(Error::invalid(format!("this is not {wanted}")));
        };
        if let [name] = &names[..]
            && name.trim().is_empty()
        {
            names.clear();
        }
        Ok(if is_list || !names.is_empty() { Some(names) } else { None })
    }

    /// Makes a column of lists of each column of single files in which some row lists several.
    /// Under a name such as `videos`, any list does that.
    pub(super) fn find_lists(&mut self) {
        for index in 0..self.columns.len() {
            let (heading, values) = &self.columns[index];
            let is_made = self.template.is_some() && heading.name == MAIN_COLUMN;
            if heading.role != ColumnRole::File || is_made {
                continue;
            }
            let min_len = if heading.name.ends_with('s') { 0 } else { 2 };
            let is_long = |row| self.list_len(values, row).is_some_and(|len| len >= min_len);
            if (0..self.len()).any(is_long) {
                self.columns[index].0.role = ColumnRole::Files;
            }
        }
    }

    /// The number of names in a cell, if it is written as a list.
    fn list_len(&self, values: &ArrayRef, row: usize) -> Option<usize> {
        let is_list = match self.format {
            ValueFormat::Arrow(_) => values.data_type().is_nested(),
            _ => is_in_brackets(values.as_string::<i64>().value(row)),
        };
        if values.is_null(row) || !is_list {
            return None;
        }
        Some(self.written_names(values, row, true)?.len())
    }

    fn written_names(&self, values: &ArrayRef, row: usize, is_list: bool) -> Option<Vec<String>> {
        let text = || values.as_string::<i64>().value(row);
        match self.format {
            ValueFormat::Json => from_json(json::stored_value(Some(text()))),
            ValueFormat::Text(_) if !is_in_brackets(text()) => Some(vec![text().to_owned()]),
            ValueFormat::Text(_) if is_list => from_text_list(text()),
            // A name may be in brackets and be no list.
            ValueFormat::Text(_) => from_text_list(text()).or(Some(vec![text().to_owned()])),
            ValueFormat::Arrow(_) => from_arrow(&values.slice(row, 1)),
        }
    }

    /// The name that a template makes for a row, or `None` if all its columns are empty there.
    fn made_name(&self, template: &NameTemplate, row: usize) -> Result<Option<String>> {
        let mut name = String::new();
        let mut empty = Vec::new();
        for field in &template.fields {
            name.push_str(&field.prefix);
            match self.scalar(&field.column, row)? {
                Some(value) => name.push_str(&self.formatted(value, field)?),
                None => empty.push(&field.column),
            }
        }
        match empty[..] {
            [] => Ok(Some(name + &template.tail)),
            _ if empty.len() == template.fields.len() => Ok(None),
            [first, ..] => {
                Err(Error::invalid(format!("{first:?} is empty, and the name needs it")))
            }
        }
    }

    fn formatted(&self, value: String, field: &TemplateField) -> Result<String> {
        let Some(format) = field.format else { return Ok(value) };
        let hint = self.format.decimal_hint();
        let file_mark = match hint {
            DecimalHint::Commas | DecimalHint::Semicolons => DecimalMark::Comma,
            DecimalHint::Points | DecimalHint::Unknown => DecimalMark::Point,
        };
        // Where a whole number is wanted, `1,200` and `1.200` have one reading.
        let readings = [
            numbers::parse_alone(&value, hint),
            seconds::parse(&value, hint).map(Number::Float),
            numbers::parse(&value, file_mark),
        ];
        readings.into_iter().flatten().find_map(|number| format.apply(number)).ok_or_else(|| {
            let column = &field.column;
            Error::invalid(format!("{column:?} is {value:.60?}, which does not fit its format"))
        })
    }

    /// One value of a template's column, as it is written.
    fn scalar(&self, column: &str, row: usize) -> Result<Option<String>> {
        let Some(values) = self.template_column(column) else { return Ok(None) };
        if values.is_null(row) {
            return Ok(None);
        }
        let text = match self.format {
            ValueFormat::Json => {
                let value = json::stored_value(Some(values.as_string::<i64>().value(row)));
                if value.is_array() || value.is_object() { None } else { json::as_text(&value) }
            }
            _ if values.data_type().is_nested() => None,
            ValueFormat::Text(_) => Some(values.as_string::<i64>().value(row).to_owned()),
            ValueFormat::Arrow(_) => Some(value_to_string(values, row)?),
        };
        match text.as_deref().map(str::trim) {
            Some("") => Ok(None),
            Some(text) => Ok(Some(text.to_owned())),
            None => Err(Error::invalid(format!("{column:?} is not one value"))),
        }
    }

    /// A template's `file_name` has become the column of files.
    fn template_column(&self, name: &str) -> Option<&ArrayRef> {
        self.column(if name == "file_name" { MAIN_COLUMN } else { name })
    }
}

fn is_in_brackets(text: &str) -> bool {
    text.starts_with('[') && text.ends_with(']')
}

/// A whole number is an id.
fn from_json(value: Value) -> Option<Vec<String>> {
    let name = |value| match value {
        Value::String(name) if json::as_not_finite(&name).is_none() => Some(name),
        Value::Number(id) if !id.is_f64() => Some(id.to_string()),
        _ => None,
    };
    match value {
        Value::Array(items) => items.into_iter().map(name).collect(),
        // pandas writes NaN for a missing value.
        Value::String(text) if json::as_not_finite(&text).is_some() => Some(Vec::new()),
        other => Some(vec![name(other)?]),
    }
}

/// A list in one CSV value: JSON, or what pandas prints for a list.
fn from_text_list(text: &str) -> Option<Vec<String>> {
    if let Ok(names) = serde_json::from_str(text) {
        return Some(names);
    }
    let inner = text.strip_prefix("['")?.strip_suffix("']")?;
    Some(inner.split("', '").map(str::to_owned).collect())
}

fn from_arrow(one_row: &ArrayRef) -> Option<Vec<String>> {
    let list = cast(one_row, &DataType::new_list(DataType::Utf8, true)).ok()?;
    let names = list.as_list::<i32>().value(0);
    names.as_string::<i32>().iter().map(|name| name.map(str::to_owned)).collect()
}
