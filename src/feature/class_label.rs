//! [`ClassLabel`]: a number that stands for a name.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{DataType, Int64Type};
use indexmap::IndexSet;

use super::cast::cast_values;
use super::json::Options;
use super::layout::{is_text, strict_cast};
use crate::base::{Error, Result};

/// How many names a message lists.
const SHOWN_NAMES: usize = 8;

/// A class out of a list of names, stored as its `int64` index. `-1` means "no label".
#[derive(Clone, Debug)]
pub struct ClassLabel {
    names: Arc<IndexSet<String>>,
    pub(super) options: Options,
}

impl PartialEq for ClassLabel {
    fn eq(&self, other: &Self) -> bool {
        self.names.as_slice() == other.names.as_slice() && self.options == other.options
    }
}

impl ClassLabel {
    /// The classes in the order of their indices. A name that comes twice is an error.
    pub fn new(names: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        let mut unique = IndexSet::new();
        for name in names {
            if let Some(twice) = unique.replace(name.into()) {
                return Err(Error::invalid(format!("the class name {twice:?} comes twice")));
            }
        }
        Ok(Self { names: Arc::new(unique), options: Options::new() })
    }

    /// The names, in the order of their indices.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    /// The name of a class.
    pub fn name(&self, index: i64) -> Option<&str> {
        self.names.get_index(usize::try_from(index).ok()?).map(String::as_str)
    }

    /// The index of a class, from its name or, failing that, from its index as text.
    pub fn index(&self, name: &str) -> Result<i64> {
        let found = self.names.get_index_of(name).or_else(|| self.names.get_index_of(name.trim()));
        let number = || name.trim().parse().ok().filter(|index| self.check(*index).is_ok());
        found.map(|index| index as i64).or_else(number).ok_or_else(|| {
            let shown: Vec<_> = self.names().take(SHOWN_NAMES).collect();
            let more = if self.names.len() > SHOWN_NAMES { " and more" } else { "" };
            Error::invalid(format!("{name:?} is not a class; the classes are {shown:?}{more}"))
        })
    }

    /// Refuses an index that is neither a class nor `-1`.
    #[doc(hidden)]
    pub fn check(&self, index: i64) -> Result<i64> {
        let count = self.names.len();
        if (-1..count as i64).contains(&index) {
            return Ok(index);
        }
        Err(Error::invalid(format!("{index} is not the index of one of the {count} classes")))
    }

    pub(super) fn cast(&self, column: &dyn Array) -> Result<ArrayRef> {
        let at = |row: usize, index: Option<Result<i64>>| {
            index.transpose().map_err(|error| error.at_row(row as u64))
        };
        let indices: Result<Int64Array> = if is_text(column.data_type()) {
            let names = strict_cast(column, &DataType::Utf8View)?;
            let names = names.as_string_view().iter().enumerate();
            names.map(|(row, name)| at(row, name.map(|name| self.index(name)))).collect()
        } else {
            let numbers = cast_values(column, &DataType::Int64)?;
            let numbers = numbers.as_primitive::<Int64Type>().iter().enumerate();
            numbers.map(|(row, index)| at(row, index.map(|index| self.check(index)))).collect()
        };
        Ok(Arc::new(indices?))
    }
}
