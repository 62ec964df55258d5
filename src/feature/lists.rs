//! Arrow's five layouts of lists, seen as one.
//!
//! Code that reads lists first turns them into a `large_list`, which any of the others fits. Nested
//! lists stand for an n-dimensional array if the lists of each level are equally long.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeListArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};

use super::exact_cast::strict_cast;
use crate::base::{Error, Result};

/// How a column of lists is stored. A list view counts as the list with offsets of its width.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ListLayout {
    /// With 32-bit offsets.
    Plain,
    /// With 64-bit offsets.
    Large,
    /// With this many items in every row, null or not.
    Fixed(i32),
}

/// The item and the layout of any of Arrow's lists.
pub(super) fn list_parts(data_type: &DataType) -> Option<(&Field, ListLayout)> {
    match data_type {
        DataType::List(item) | DataType::ListView(item) => Some((item, ListLayout::Plain)),
        DataType::LargeList(item) | DataType::LargeListView(item) => {
            Some((item, ListLayout::Large))
        }
        DataType::FixedSizeList(item, len) => Some((item, ListLayout::Fixed(*len))),
        _ => None,
    }
}

/// How many lists deep the values of this type lie, and their own type.
pub(super) fn innermost(mut data_type: &DataType) -> (usize, &DataType) {
    let mut depth = 0;
    while let Some((item, _)) = list_parts(data_type) {
        data_type = item.data_type();
        depth += 1;
    }
    (depth, data_type)
}

/// Any of Arrow's lists in one layout. Only a list view's items are copied.
pub(super) fn as_large_list(item: &Field, column: &dyn Array) -> Result<LargeListArray> {
    let item = Arc::new(item.clone().with_nullable(true));
    let (offsets, values) = match column.data_type() {
        DataType::List(_) => {
            let lists = column.as_list::<i32>();
            let offsets = lists.offsets().iter().map(|offset| i64::from(*offset));
            (OffsetBuffer::new(offsets.collect()), lists.values())
        }
        DataType::FixedSizeList(_, len) => (
            OffsetBuffer::from_repeated_length(*len as usize, column.len()),
            column.as_fixed_size_list().values(),
        ),
        DataType::LargeList(_) => return Ok(column.as_list().clone()),
        _ => return Ok(strict_cast(column, &DataType::LargeList(item))?.as_list().clone()),
    };
    Ok(LargeListArray::try_new(item, offsets, values.clone(), column.nulls().cloned())?)
}

/// One row of nested lists, as an n-dimensional array.
pub(super) struct NestedValues {
    pub(super) shape: Vec<usize>,
    /// In C order.
    pub(super) values: ArrayRef,
}

/// Reads one row of nested lists. Ragged lists and nulls are errors.
pub(super) fn nested_values(column: &dyn Array, row: usize) -> Result<NestedValues> {
    let mut shape = Vec::new();
    let mut values = column.slice(row, 1);
    loop {
        if values.logical_null_count() > 0 {
            return Err(Error::invalid("the nested lists hold a null"));
        }
        let Some((item, _)) = list_parts(values.data_type()) else {
            return Ok(NestedValues { shape, values });
        };
        let lists = as_large_list(item, &values)?;
        let len = lists.offsets().lengths().next().unwrap_or(0);
        if let Some(other) = lists.offsets().lengths().find(|other| *other != len) {
            let axis = shape.len();
            let why =
                format!("the nested lists are ragged: axis {axis} has lengths {len} and {other}");
            return Err(Error::invalid(why));
        }
        shape.push(len);
        values = lists.values().slice(lists.offsets()[0] as usize, len * lists.len());
    }
}
