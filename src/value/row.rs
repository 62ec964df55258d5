//! One row of a dataset.

use std::ops::Index;

use super::Value;

/// The values of one row, by column name and in the order of the columns.
#[derive(Clone, Debug)]
pub struct Row(pub(crate) Vec<(String, Value)>);

impl Row {
    /// A column's value. Indexing by name does the same, and panics if there is no such column.
    pub fn get(&self, column: &str) -> Option<&Value> {
        self.iter().find(|(name, _)| *name == column).map(|(_, value)| value)
    }

    /// Each column's name and value.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }
}

impl Index<&str> for Row {
    type Output = Value;

    fn index(&self, column: &str) -> &Value {
        self.get(column).unwrap_or_else(|| panic!("the row has no column {column:?}"))
    }
}

impl IntoIterator for Row {
    type Item = (String, Value);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
