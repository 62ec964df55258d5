//! Nested lists of numbers, read as arrays and as pixels.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field, UInt8Type, UInt16Type};
use ndarray::{ArrayD, IxDyn};
use serde_json::Value as Json;

use super::cast::as_large_list;
use super::kind::{EXTENSION_METADATA, EXTENSION_NAME, list_parts};
use super::layout::strict_cast;
use crate::base::{Error, Result};
use crate::format::pixels::Pixels;

/// The shape of one row of nested lists, and its values in C order. Ragged lists are an error.
pub(crate) fn nested_values(column: &dyn Array, row: usize) -> Result<(Vec<usize>, ArrayRef)> {
    let (mut shape, mut values) = (Vec::new(), column.slice(row, 1));
    loop {
        if values.logical_null_count() > 0 {
            return Err(Error::invalid("the nested lists hold a null"));
        }
        let Some((item, _)) = list_parts(values.data_type()) else { return Ok((shape, values)) };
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

/// Whether this is lists of integers, nested to one of these depths or with a tensor's shape.
pub(super) fn holds_pixels(field: &Field, depths: [usize; 2]) -> bool {
    let (mut depth, mut inner) = (0, field.data_type());
    while let Some((item, _)) = list_parts(inner) {
        (depth, inner) = (depth + 1, item.data_type());
    }
    let depth = tensor_shape(field).map_or(depth, |shape| shape.len());
    depths.contains(&depth) && inner.is_integer()
}

/// One row of a column that [`holds_pixels`]. Only `uint16` values make 16-bit pixels.
pub(super) fn read(field: &Field, column: &dyn Array, row: usize) -> Result<Pixels<IxDyn>> {
    let (shape, values) = nested_values(column, row)?;
    let shape = tensor_shape(field).unwrap_or(shape);
    if let Some(deep) = values.as_primitive_opt::<UInt16Type>() {
        let pixels = ArrayD::from_shape_vec(shape, deep.values().to_vec());
        return pixels.map(Pixels::U16).map_err(Error::invalid);
    }
    let bytes = strict_cast(&values, &DataType::UInt8)
        .map_err(|_| Error::invalid("pixels lie between 0 and 255, unless their type is uint16"))?;
    let pixels = ArrayD::from_shape_vec(shape, bytes.as_primitive::<UInt8Type>().values().to_vec());
    pixels.map(Pixels::U8).map_err(Error::invalid)
}

/// The shape of Arrow's fixed-shape tensor type, if its values lie in C order.
fn tensor_shape(field: &Field) -> Option<Vec<usize>> {
    field.metadata().get(EXTENSION_NAME).filter(|name| *name == "arrow.fixed_shape_tensor")?;
    let parameters: Json = serde_json::from_str(field.metadata().get(EXTENSION_METADATA)?).ok()?;
    let list = |key| serde_json::from_value::<Vec<usize>>(parameters[key].clone()).ok();
    list("shape").filter(|_| list("permutation").is_none_or(|order| order.is_sorted()))
}
