//! The names in a cell of a column of files, as each format writes one name or a list of them.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use serde_json::Value;

use super::header::ColumnRole;
use super::json;
use super::table::{MetadataTable, ValueFormat};
use crate::base::{Error, Result};

impl MetadataTable {
    /// The file names in one cell. It gives `None` if the cell is empty or the table lacks the
    /// column, and otherwise exactly one name unless the column holds lists.
    pub(crate) fn file_names(&self, column: &str, row: usize) -> Result<Option<Vec<String>>> {
        let Some((heading, values)) = self.columns.get(column) else { return Ok(None) };
        if values.is_null(row) {
            return Ok(None);
        }
        let is_list = heading.role == ColumnRole::Files;
        let text = || values.as_string::<i64>().value(row);
        let names = match self.format {
            ValueFormat::Json => from_json(json::stored_value(Some(text()))),
            ValueFormat::Text(_) if is_list => from_text_list(text()),
            ValueFormat::Text(_) => Some(vec![text().to_owned()]),
            ValueFormat::Arrow(_) => from_arrow(&values.slice(row, 1)),
        };
        if is_list {
            return match names {
                Some(names) => Ok(Some(names)),
                None => Err(Error::invalid("this is not a list of file names")),
            };
        }
        match names.as_deref() {
            Some([name]) if name.trim().is_empty() => Ok(None),
            Some([_]) => Ok(names),
            _ => Err(Error::invalid(
                "this is not one file name; a column of lists is called file_names",
            )),
        }
    }
}

fn from_json(value: Value) -> Option<Vec<String>> {
    let list = if value.is_array() { value } else { Value::Array(vec![value]) };
    serde_json::from_value(list).ok()
}

/// A list in one CSV value: JSON, what pandas prints for a list, or a lone name.
fn from_text_list(text: &str) -> Option<Vec<String>> {
    if !(text.starts_with('[') && text.ends_with(']')) {
        return Some(vec![text.to_owned()]);
    }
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
