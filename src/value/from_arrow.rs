//! Values out of Arrow arrays.
//!
//! Numbers are widened to 64 bits, dictionaries are looked up, and binary data is lent where its
//! array allows that. A type that has no variant of its own stays an Arrow array of one row.

use arrow::array::{Array, ArrayRef, AsArray, GenericBinaryArray, OffsetSizeTrait};
use arrow::datatypes::*;
use bytes::Bytes;

use super::{Value, is_cell, list_item};
use crate::base::{Error, Result};

impl Value {
    /// One row of an Arrow array. A `struct<bytes, path>` becomes a [`Cell`](Self::Cell).
    pub fn from_arrow(array: &dyn Array, row: usize) -> Result<Self> {
        if row >= array.len() {
            let why = format!("row {row} lies outside an array of {}", array.len());
            return Err(Error::out_of_range(why));
        }
        if array.is_null(row) {
            return Ok(Self::Null);
        }
        macro_rules! number {
            ($type:ty, $wide:ty) => {
                <$wide>::from(array.as_primitive::<$type>().value(row)).into()
            };
        }
        Ok(match array.data_type() {
            DataType::Null => Self::Null,
            DataType::Boolean => array.as_boolean().value(row).into(),
            DataType::Int8 => number!(Int8Type, i64),
            DataType::Int16 => number!(Int16Type, i64),
            DataType::Int32 => number!(Int32Type, i64),
            DataType::Int64 => number!(Int64Type, i64),
            DataType::UInt8 => number!(UInt8Type, i64),
            DataType::UInt16 => number!(UInt16Type, i64),
            DataType::UInt32 => number!(UInt32Type, i64),
            DataType::UInt64 => number!(UInt64Type, u64),
            DataType::Float16 => number!(Float16Type, f64),
            DataType::Float32 => number!(Float32Type, f64),
            DataType::Float64 => number!(Float64Type, f64),
            DataType::Utf8 => array.as_string::<i32>().value(row).into(),
            DataType::LargeUtf8 => array.as_string::<i64>().value(row).into(),
            DataType::Utf8View => array.as_string_view().value(row).into(),
            DataType::Binary => lend(array.as_binary::<i32>(), row).into(),
            DataType::LargeBinary => lend(array.as_binary::<i64>(), row).into(),
            DataType::BinaryView => {
                Bytes::copy_from_slice(array.as_binary_view().value(row)).into()
            }
            DataType::FixedSizeBinary(_) => {
                Bytes::copy_from_slice(array.as_fixed_size_binary().value(row)).into()
            }
            DataType::Dictionary(..) => {
                let dictionary = array.as_any_dictionary();
                // A key that is no index lies outside the values, and is reported as that.
                let key = Self::from_arrow(dictionary.keys(), row)?.as_i64().unwrap_or(-1);
                Self::from_arrow(dictionary.values(), key as usize)?
            }
            DataType::Struct(fields) => {
                let mut values = Vec::with_capacity(fields.len());
                for (field, child) in fields.iter().zip(array.as_struct().columns()) {
                    values.push((field.name().clone(), Self::from_arrow(child, row)?));
                }
                let value = Self::Struct(values);
                if is_cell(array.data_type()) { Self::Cell(value.into_cell()?) } else { value }
            }
            _ => match list_items(array, row) {
                Some(items) => {
                    let items = (0..items.len()).map(|item| Self::from_arrow(&items, item));
                    Self::List(items.collect::<Result<_>>()?)
                }
                None => Self::Arrow(array.slice(row, 1)),
            },
        })
    }

    /// An [`Arrow`](Self::Arrow) value as one of the other variants, where there is one for it.
    pub(crate) fn expanded(self) -> Result<Self> {
        match self {
            Self::Arrow(array) => Self::from_arrow(&array, 0),
            other => Ok(other),
        }
    }
}

fn list_items(array: &dyn Array, row: usize) -> Option<ArrayRef> {
    Some(match array.data_type() {
        DataType::List(_) => array.as_list::<i32>().value(row),
        DataType::LargeList(_) => array.as_list::<i64>().value(row),
        DataType::FixedSizeList(..) => array.as_fixed_size_list().value(row),
        DataType::ListView(_) => array.as_list_view::<i32>().value(row),
        DataType::LargeListView(_) => array.as_list_view::<i64>().value(row),
        _ => return None,
    })
}

fn lend<O: OffsetSizeTrait>(array: &GenericBinaryArray<O>, row: usize) -> Bytes {
    let start = array.value_offsets()[row].as_usize();
    let len = array.value_length(row).as_usize();
    array.values().slice_with_length(start, len).into()
}

/// About how many bytes the rows of this array take, not counting what a slice leaves out.
pub(crate) fn used_bytes(array: &dyn Array) -> usize {
    fn bytes_with_offsets<O: OffsetSizeTrait>(offsets: &[O]) -> usize {
        (offsets[offsets.len() - 1] - offsets[0]).as_usize() + size_of_val(offsets)
    }

    let rows = 0..array.len();
    match array.data_type() {
        DataType::Utf8 => bytes_with_offsets(array.as_string::<i32>().value_offsets()),
        DataType::LargeUtf8 => bytes_with_offsets(array.as_string::<i64>().value_offsets()),
        DataType::Binary => bytes_with_offsets(array.as_binary::<i32>().value_offsets()),
        DataType::LargeBinary => bytes_with_offsets(array.as_binary::<i64>().value_offsets()),
        DataType::Utf8View => array.as_string_view().lengths().map(|len| len as usize).sum(),
        DataType::BinaryView => array.as_binary_view().lengths().map(|len| len as usize).sum(),
        DataType::FixedSizeBinary(width) => rows.len() * *width as usize,
        DataType::Struct(_) => {
            array.as_struct().columns().iter().map(|child| used_bytes(child)).sum()
        }
        other if list_item(other).is_some() => {
            rows.filter_map(|row| list_items(array, row)).map(|items| used_bytes(&items) + 4).sum()
        }
        other => rows.len() * other.primitive_width().unwrap_or(8),
    }
}
