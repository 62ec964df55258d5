//! [`ClassLabel`]: a number that stands for a name.
//!
//! The names are an ordered set, so that both a name and an index are found in one step. A column
//! of text is cast by looking up each name, and a column of numbers by checking each index.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Builder};
use arrow::datatypes::{DataType, Int64Type};
use indexmap::IndexSet;

use super::binary::is_text;
use super::exact_cast::{exact_cast, strict_cast};
use super::json::Options;
use crate::base::{Error, Limit, Limits, Result};

/// How many names a message lists.
const MAX_SHOWN_NAMES: usize = 8;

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
    /// The classes in the order of their indices. A name that comes twice is an error, and so are
    /// more names than [`Limit::ClassNames`].
    pub fn new(names: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        let limits = Limits::default();
        let mut unique = IndexSet::new();
        for name in names {
            if let Some(twice) = unique.replace(name.into()) {
                return Err(Error::invalid(format!("the class name {twice:?} comes twice")));
            }
            limits.check(Limit::ClassNames, unique.len() as u64, "the count of classes so far")?;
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

    /// [`name`](Self::name), with an error for `-1` and for an index that is no class.
    #[doc(hidden)]
    pub fn require_name(&self, index: i64) -> Result<&str> {
        self.check(index)?;
        self.name(index).ok_or_else(|| Error::invalid("-1 stands for no class"))
    }

    /// The index of a class, from its name or, failing that, from its index as text.
    pub fn index(&self, name: &str) -> Result<i64> {
        if let Some(index) = self.names.get_index_of(name) {
            return Ok(index as i64);
        }
        if let Some(index) = self.names.get_index_of(name.trim()) {
            return Ok(index as i64);
        }
        if let Ok(index) = name.trim().parse()
            && self.check(index).is_ok()
        {
            return Ok(index);
        }
        let shown: Vec<_> = self.names().take(MAX_SHOWN_NAMES).collect();
        let more = if self.names.len() > MAX_SHOWN_NAMES { " and more" } else { "" };
        Err(Error::invalid(format!("{name:?} is not a class; the classes are {shown:?}{more}")))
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

    /// Casts a column of names or of numbers to indices.
    pub(super) fn cast(&self, column: &dyn Array) -> Result<ArrayRef> {
        if is_text(column.data_type()) {
            let names = strict_cast(column, &DataType::Utf8View)?;
            to_indices(names.as_string_view().iter(), |name| self.index(name))
        } else {
            let numbers = exact_cast(column, &DataType::Int64)?;
            to_indices(numbers.as_primitive::<Int64Type>().iter(), |index| self.check(index))
        }
    }
}

/// The column of each label's index. Nulls stay null.
fn to_indices<T>(
    labels: impl ExactSizeIterator<Item = Option<T>>,
    index_of: impl Fn(T) -> Result<i64>,
) -> Result<ArrayRef> {
    let mut indices = Int64Builder::with_capacity(labels.len());
    for (row, label) in labels.enumerate() {
        match label {
            Some(label) => {
                indices.append_value(index_of(label).map_err(|error| error.at_row(row as u64))?);
            }
            None => indices.append_null(),
        }
    }
    Ok(Arc::new(indices.finish()))
}
