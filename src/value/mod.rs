//! One row of one column, with its cells still unread.

mod from_arrow;
mod infer;
mod json;
mod row;
mod to_arrow;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, FieldRef};
use bytes::Bytes;

pub(crate) use from_arrow::used_bytes;
pub use row::Row;
pub(crate) use to_arrow::to_array;

use crate::base::{Error, Result};
use crate::blob::{Blob, is_url};
use crate::feature::{Cell, ClassLabel, FeatureType};
use crate::storage::Context;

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
    #[doc(hidden)]
    pub fn size(&self) -> u64 {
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

    /// This value with its linked local files embedded, so that it no longer depends on them. Up to
    /// `room` bytes are read now. A link that cannot be opened stays, and fails when it is written.
    #[doc(hidden)]
    pub fn with_files_held(self, mut room: u64) -> Self {
        let mut hold = |cell: &Cell| {
            let link = cell.path().filter(|link| cell.bytes().is_none() && !is_url(link))?;
            let file = Cell::link(link).embedded(&Context::new()).ok()?;
            let Some(left) = room.checked_sub(file.bytes()?.len()) else { return Some(file) };
            room = left;
            let content = file.bytes()?.read_all().ok()?;
            Some(Cell::from_parts(Some(content.into()), file.path().map(str::to_owned)))
        };
        self.try_map_cells(|cell| Ok(hold(&cell).unwrap_or(cell))).unwrap_or_default()
    }

    /// This value with each of its cells replaced, in order.
    pub(crate) fn try_map_cells(
        mut self,
        mut change: impl FnMut(Cell) -> Result<Cell>,
    ) -> Result<Self> {
        self.replace_cells(&mut change).map(|()| self)
    }

    fn replace_cells(&mut self, change: &mut dyn FnMut(Cell) -> Result<Cell>) -> Result<()> {
        match self {
            Self::Cell(cell) => change(cell.clone()).map(|changed| *cell = changed),
            Self::List(items) => items.iter_mut().try_for_each(|item| item.replace_cells(change)),
            Self::Struct(fields) => {
                fields.iter_mut().try_for_each(|(_, value)| value.replace_cells(change))
            }
            _ => Ok(()),
        }
    }

    /// This value of `feature` with each of its class labels replaced.
    pub(crate) fn map_classes(
        self,
        feature: &FeatureType,
        change: &dyn Fn(Self, &ClassLabel) -> Result<Self>,
    ) -> Result<Self> {
        Ok(match (self, feature) {
            (value, FeatureType::ClassLabel(classes)) => change(value.expanded()?, classes)?,
            (Self::List(items), FeatureType::List(list)) => {
                let items = items.into_iter().map(|item| item.map_classes(list.item(), change));
                Self::List(items.collect::<Result<_>>()?)
            }
            (Self::Struct(values), FeatureType::Struct(fields)) => {
                let values = values.into_iter().map(|(name, value)| match fields.get(&name) {
                    Some(field) => value.map_classes(field, change).map(|value| (name, value)),
                    None => Ok((name, value)),
                });
                Self::Struct(values.collect::<Result<_>>()?)
            }
            (value, _) => value,
        })
    }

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
                items.collect::<Result<_>>().map(Self::List)
            }
            (Self::Struct(mut given), DataType::Struct(fields)) => {
                check_fields(&given, data_type)?;
                let conformed = fields.iter().map(|field| {
                    let found = given.iter_mut().find(|(name, _)| name == field.name());
                    let value = found.map(|(_, value)| std::mem::take(value)).unwrap_or_default();
                    Ok((field.name().clone(), value.conform(field.data_type())?))
                });
                conformed.collect::<Result<_>>().map(Self::Struct)
            }
            (other, _) => Err(other.misfit(data_type)),
        }
    }

    pub(crate) fn into_cell(self) -> Result<Cell> {
        let refusal = |value: &Self| {
            let kind = value.kind();
            Error::invalid(format!("a cell is a path, bytes or a {{bytes, path}} pair, not {kind}"))
        };
        match self {
            Self::Cell(cell) => Ok(cell),
            Self::Text(path) => Ok(Cell::link(path)),
            Self::Bytes(bytes) => Ok(Cell::from(bytes)),
            Self::Struct(fields)
                if fields.iter().any(|(name, _)| name == "bytes" || name == "path") =>
            {
                let (mut bytes, mut path) = (None, None);
                for (name, value) in fields {
                    match (name.as_str(), value.expanded()?) {
                        ("bytes", Self::Bytes(content)) => bytes = Some(Blob::from(content)),
                        ("path", Self::Text(text)) => path = Some(text),
                        ("bytes" | "path", other) if !other.is_null() => {
                            return Err(refusal(&other));
                        }
                        _ => {}
                    }
                }
                Ok(Cell::from_parts(bytes, path))
            }
            other => Err(refusal(&other)),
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

    fn misfit(&self, data_type: &DataType) -> Error {
        Error::invalid(format!("{} does not fit the type {data_type}", self.kind()))
    }
}

fn check_fields(given: &[(String, Value)], data_type: &DataType) -> Result<()> {
    let DataType::Struct(fields) = data_type else { return Ok(()) };
    match given.iter().find(|(name, _)| fields.find(name).is_none()) {
        Some((name, _)) => {
            Err(Error::invalid(format!("the type {data_type} has no field {name:?}")))
        }
        None => Ok(()),
    }
}

pub(crate) fn is_binary(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Binary | DataType::LargeBinary | DataType::BinaryView)
}

/// Whether this is `struct<bytes, path>`, in either order and of any width.
pub(crate) fn is_cell(data_type: &DataType) -> bool {
    let DataType::Struct(fields) = data_type else { return false };
    let is = |name, kind: fn(&DataType) -> bool| {
        fields.find(name).is_some_and(|(_, field)| kind(field.data_type()))
    };
    fields.len() == 2
        && is("bytes", is_binary)
        && is("path", |path| path.is_string() || path.is_null())
}

/// Whether lists and structs lead to a cell.
pub(crate) fn has_cells(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(fields) => {
            is_cell(data_type) || fields.iter().any(|field| has_cells(field.data_type()))
        }
        other => list_item(other).is_some_and(|item| has_cells(item.data_type())),
    }
}

pub(crate) fn list_item(data_type: &DataType) -> Option<&FieldRef> {
    match data_type {
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::FixedSizeList(item, _)
        | DataType::ListView(item)
        | DataType::LargeListView(item) => Some(item),
        _ => None,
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
        i64::try_from(number).map_or(Self::UInt(number), Self::Int)
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}
