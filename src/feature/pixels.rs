//! Columns of numbers, read as the pixels of images and videos.
//!
//! A row is either nested lists, whose lengths give its shape, or one flat list of Arrow's
//! fixed-shape tensor type, whose shape is in the field's metadata.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Field, UInt8Type, UInt16Type};
use ndarray::{ArrayD, IxDyn};
use serde::Deserialize;
use serde_json::Value as Json;

use super::exact_cast::strict_cast;
use super::foreign::{Extension, FIXED_SHAPE_TENSOR};
use super::lists::{NestedValues, innermost, nested_values};
use crate::base::{Error, Result};
use crate::format::pixels::Pixels;

/// Whether each row is an array of integers with one of these numbers of axes.
pub(super) fn holds_pixels(field: &Field, axis_counts: [usize; 2]) -> bool {
    let (depth, values) = innermost(field.data_type());
    let axes = match tensor_shape(field) {
        Some(shape) => shape.len(),
        None => depth,
    };
    axis_counts.contains(&axes) && values.is_integer()
}

/// One row of a column that [`holds_pixels`]. Only `uint16` values make 16-bit pixels.
pub(super) fn read(field: &Field, column: &dyn Array, row: usize) -> Result<Pixels<IxDyn>> {
    let NestedValues { shape, values } = nested_values(column, row)?;
    let shape = tensor_shape(field).unwrap_or(shape);
    if let Some(samples) = values.as_primitive_opt::<UInt16Type>() {
        let pixels = ArrayD::from_shape_vec(shape, samples.values().to_vec());
        return pixels.map(Pixels::U16).map_err(Error::invalid);
    }
    let bytes = strict_cast(&values, &DataType::UInt8)
        .map_err(|_| Error::invalid("pixels lie between 0 and 255, unless their type is uint16"))?;
    let pixels = ArrayD::from_shape_vec(shape, bytes.as_primitive::<UInt8Type>().values().to_vec());
    pixels.map(Pixels::U8).map_err(Error::invalid)
}

/// The shape of Arrow's fixed-shape tensor type, if its values lie in C order.
fn tensor_shape(field: &Field) -> Option<Vec<usize>> {
    let extension = Extension::of(field.metadata());
    if extension.name != FIXED_SHAPE_TENSOR {
        return None;
    }
    let parameters: Json = serde_json::from_str(extension.parameters).ok()?;
    if let Ok(permutation) = Vec::<usize>::deserialize(&parameters["permutation"])
        && !permutation.is_sorted()
    {
        return None;
    }
    Vec::deserialize(&parameters["shape"]).ok()
}
