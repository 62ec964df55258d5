//! One row of one column, with its cells still unread.
//!
//! A [`Value`] is how a row travels between a caller and a shard, because an Arrow array cannot hold
//! a file that has not been read. `from_arrow` and `to_arrow` convert in both directions, and `json`
//! prints. `json_text` spells the values of the `Json` feature. For writing, `infer` finds a type for values that have none declared, and `conform` fits
//! a value to its type. `encode` turns what stands for a value into it.
//! `data_type` says where a type has cells. A [`Row`] is a value for each column.

mod conform;
mod data_type;
mod encode;
mod from_arrow;
mod infer;
mod json;
mod json_text;
mod row;
mod to_arrow;

use arrow::array::ArrayRef;
use bytes::Bytes;

pub(crate) use data_type::{has_cells, is_binary, is_cell, list_item};
pub(crate) use from_arrow::used_bytes;
pub(crate) use infer::common_type;
pub use row::Row;
pub(crate) use to_arrow::to_array;

use crate::base::Result;
use crate::blob::Blob;
use crate::feature::{Cell, ClassLabel, FeatureType};

/// What one column holds in one row.
///
/// ```
/// use reelset::Value;
///
/// assert_eq!(Value::from(7).as_i64(), Some(7));
/// assert!(Value::from(None::<&str>).is_null());
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Value {
    /// No value.
    #[default]
    Null,
    /// A boolean.
    Bool(bool),
    /// An integer, or a class label's number.
    Int(i64),
    /// An integer too large for [`Int`](Self::Int).
    UInt(u64),
    /// A floating-point number of any width.
    Float(f64),
    /// A string.
    Text(String),
    /// Plain binary data.
    Bytes(Bytes),
    /// A file, embedded or linked. Its bytes are read only when it is opened.
    Cell(Cell),
    /// The items of a list.
    List(Vec<Value>),
    /// The fields of a struct.
    Struct(Vec<(String, Value)>),
    /// An Arrow array of one row. Dates, decimals and maps are read as this; any type can be
    /// written as this.
    Arrow(ArrayRef),
}

impl Value {
    /// Whether this is [`Null`](Self::Null).
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The integer, if this is one that fits.
    pub fn as_i64(&self) -> Option<i64> {
        match *self {
            Self::Int(number) => Some(number),
            Self::UInt(number) => number.try_into().ok(),
            _ => None,
        }
    }

    /// The number, whole or not.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Int(number) => Some(number as f64),
            Self::UInt(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        }
    }

    /// The string, if this is one.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The cell, if this is one.
    pub fn as_cell(&self) -> Option<&Cell> {
        if let Self::Cell(cell) = self { Some(cell) } else { None }
    }

    /// Every cell in this value, at any depth, in order.
    pub fn cells(&self) -> Vec<&Cell> {
        match self {
            Self::Cell(cell) => vec![cell],
            Self::List(items) => items.iter().flat_map(Self::cells).collect(),
            Self::Struct(fields) => fields.iter().flat_map(|(_, value)| value.cells()).collect(),
            _ => Vec::new(),
        }
    }

    /// About how many bytes the value holds, those of embedded files among them.
    pub(crate) fn size(&self) -> u64 {
        match self {
            Self::Text(text) => text.len() as u64,
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Cell(cell) => cell.bytes().map_or(0, Blob::len),
            Self::List(items) => items.iter().map(Self::size).sum(),
            Self::Struct(fields) => fields.iter().map(|(_, value)| value.size()).sum(),
            Self::Arrow(array) => used_bytes(array) as u64,
            _ => 8,
        }
    }

    /// This value with each of its cells replaced, in order.
    pub(crate) fn try_map_cells(
        mut self,
        mut change: impl FnMut(Cell) -> Result<Cell>,
    ) -> Result<Self> {
        self.replace_cells(&mut change)?;
        Ok(self)
    }

    fn replace_cells(&mut self, change: &mut dyn FnMut(Cell) -> Result<Cell>) -> Result<()> {
        match self {
            Self::Cell(cell) => *cell = change(cell.clone())?,
            Self::List(items) => {
                for item in items {
                    item.replace_cells(change)?;
                }
            }
            Self::Struct(fields) => {
                for (_, value) in fields {
                    value.replace_cells(change)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// This value of `feature` with each of its class labels replaced.
    pub(crate) fn map_classes(
        self,
        feature: &FeatureType,
        change: &dyn Fn(Self, &ClassLabel) -> Result<Self>,
    ) -> Result<Self> {
        match (self, feature) {
            (value, FeatureType::ClassLabel(classes)) => change(value.expanded()?, classes),
            (Self::List(mut items), FeatureType::List(list)) => {
                for item in &mut items {
                    *item = std::mem::take(item).map_classes(list.item(), change)?;
                }
                Ok(Self::List(items))
            }
            (Self::Struct(mut values), FeatureType::Struct(fields)) => {
                for (name, value) in &mut values {
                    if let Some(field) = fields.get(name) {
                        *value = std::mem::take(value).map_classes(field, change)?;
                    }
                }
                Ok(Self::Struct(values))
            }
            (value, _) => Ok(value),
        }
    }

    /// What this is, for messages.
    pub(crate) fn kind(&self) -> String {
        let kind = match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Int(_) | Self::UInt(_) => "an integer",
            Self::Float(number) => return format!("the number {number}"),
            Self::Text(_) => "a string",
            Self::Bytes(_) => "bytes",
            Self::Cell(_) => "a file",
            Self::List(items) => return format!("a list of {}", items.len()),
            Self::Struct(_) => "a struct",
            Self::Arrow(array) => return format!("a value of type {}", array.data_type()),
        };
        kind.to_owned()
    }
}

macro_rules! conversions {
    ($($from:ty => $variant:ident),* $(,)?) => {$(
        impl From<$from> for Value {
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

conversions! {
    bool => Bool, i32 => Int, u32 => Int, i64 => Int, f32 => Float, f64 => Float,
    &str => Text, String => Text, Bytes => Bytes, Cell => Cell, Blob => Cell,
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        match i64::try_from(number) {
            Ok(number) => Self::Int(number),
            Err(_) => Self::UInt(number),
        }
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        match value {
            Some(value) => value.into(),
            None => Self::Null,
        }
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}
