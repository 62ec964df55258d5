//! Rows of nested lists and of Arrow's tensor types, as tensors.
//!
//! Each row gives a shape and a flat run of values. The shape comes from the field's metadata for a
//! fixed-shape tensor, from the row's own `shape` for a variable-shape one, and from the lengths of
//! the lists otherwise. Numbers keep sharing the column's memory.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Int32Type};
use bytes::Bytes;
use serde_json::Value as Json;

use crate::base::{Error, Result};
use crate::feature::dtype::unit_name;
use crate::feature::foreign::{Extension, FIXED_SHAPE_TENSOR, VARIABLE_SHAPE_TENSOR};
use crate::feature::lists::{NestedValues, innermost, list_parts, nested_values};
use crate::tensor::{DType, DTypeKind, Order, Tensor, TensorInfo, sizes_from_json};

/// Whether each row is lists, nested to any depth, of values that a tensor can hold.
pub(in crate::feature) fn holds_arrays(field: &Field) -> bool {
    let mut lists = field.data_type();
    if let DataType::Struct(parts) = lists
        && Extension::of(field.metadata()).name == VARIABLE_SHAPE_TENSOR
        && let Some((_, data)) = parts.find("data")
    {
        lists = data.data_type();
    }
    let (depth, values) = innermost(lists);
    depth > 0 && dtype_of(values).is_some()
}

/// The tensor type for Arrow values of this type.
pub(super) fn dtype_of(values: &DataType) -> Option<DType> {
    use DataType as T;
    let kind = match values {
        T::Boolean => DTypeKind::Bool,
        // The lists are all empty, and NumPy also takes such lists for floats.
        T::Null => DTypeKind::Float(8),
        T::Int8 | T::Int16 | T::Int32 | T::Int64 => DTypeKind::Int(values.primitive_width()?),
        T::UInt8 | T::UInt16 | T::UInt32 | T::UInt64 => DTypeKind::UInt(values.primitive_width()?),
        T::Float16 | T::Float32 | T::Float64 => DTypeKind::Float(values.primitive_width()?),
        T::Utf8 | T::LargeUtf8 | T::Utf8View => DTypeKind::Text,
        T::Binary | T::LargeBinary | T::BinaryView | T::FixedSizeBinary(_) => DTypeKind::Bytes,
        T::Timestamp(unit, _) => return format!("datetime64[{}]", unit_name(unit)).parse().ok(),
        T::Duration(unit) => return format!("timedelta64[{}]", unit_name(unit)).parse().ok(),
        T::Date64 => return "datetime64[ms]".parse().ok(),
        T::Date32 => return "datetime64[D]".parse().ok(),
        T::Dictionary(_, values) => return dtype_of(values),
        _ => return None,
    };
    Some(DType::of(kind))
}

/// One row of a column that [`holds_arrays`]. `declared` gives the axes that an empty row hides.
pub(in crate::feature) fn read(
    field: &Field,
    column: &dyn Array,
    row: usize,
    declared: &[Option<usize>],
) -> Result<Tensor> {
    let extension = Extension::of(field.metadata());
    let parameters: Json = serde_json::from_str(extension.parameters).unwrap_or_default();
    let NestedValues { shape, values } = match extension.name {
        FIXED_SHAPE_TENSOR => NestedValues {
            shape: sizes_from_json(&parameters["shape"])?,
            values: nested_values(column, row)?.values,
        },
        VARIABLE_SHAPE_TENSOR => read_variable_shape(column, row)?,
        _ => {
            let mut nested = nested_values(column, row)?;
            // `Array2D` to `Array5D` keep their shape as the first of their parameters.
            fill_hidden_axes(&mut nested.shape, field.data_type(), &parameters[0], declared);
            nested
        }
    };
    let tensor = flat_tensor(&values)?.reshape(shape)?;
    match &parameters["permutation"] {
        Json::Null => Ok(tensor),
        axes => tensor.transpose(&sizes_from_json(axes)?),
    }
}

/// One row of Arrow's variable-shape tensor type, which is a struct of `shape` and `data`.
fn read_variable_shape(column: &dyn Array, row: usize) -> Result<NestedValues> {
    let shape = cast(&tensor_part(column, "shape", row)?, &DataType::Int32)?;
    let shape = sizes_from_json(&shape.as_primitive::<Int32Type>().values()[..].into())?;
    Ok(NestedValues { shape, values: tensor_part(column, "data", row)? })
}

fn tensor_part(column: &dyn Array, name: &str, row: usize) -> Result<ArrayRef> {
    if let Some(parts) = column.as_struct_opt()
        && let Some(part) = parts.column_by_name(name)
    {
        return Ok(nested_values(part, row)?.values);
    }
    Err(Error::invalid(format!("the tensor has no {name}")))
}

/// Fills in the axes below an empty one, which have no lists to measure. Their lengths come from
/// the Arrow type, else from the shape of the extension type, else from the declared shape.
fn fill_hidden_axes(
    shape: &mut [usize],
    mut lists: &DataType,
    extension_shape: &Json,
    declared: &[Option<usize>],
) {
    let Some(empty_axis) = shape.iter().position(|len| *len == 0) else { return };
    for (axis, len) in shape.iter_mut().enumerate() {
        if axis > empty_axis {
            *len = match (lists, extension_shape[axis].as_u64(), declared.get(axis)) {
                (DataType::FixedSizeList(_, len), _, _) => *len as usize,
                (_, Some(len), _) => len as usize,
                (_, _, Some(Some(len))) => *len,
                _ => 0,
            };
        }
        let Some((item, _)) = list_parts(lists) else { return };
        lists = item.data_type();
    }
}

/// Arrow values without nulls, as a tensor of one axis.
fn flat_tensor(values: &ArrayRef) -> Result<Tensor> {
    let Some(dtype) = dtype_of(values.data_type()) else {
        return Err(Error::invalid(format!("no array holds {}", values.data_type())));
    };
    let info = TensorInfo::new(dtype, [values.len()])?;
    let plain = match values.data_type() {
        DataType::Null => return Tensor::zeros(info),
        DataType::Dictionary(_, plain) => return flat_tensor(&cast(values, plain)?),
        _ if info.dtype().is_variable() => {
            let strings = cast(values, &DataType::LargeBinary)?;
            let strings = strings.as_binary::<i64>().iter().flatten();
            let items = strings.map(Bytes::copy_from_slice).collect();
            return Ok(Tensor::from_items(info, Order::C, items));
        }
        // Arrow keeps a flag in one bit and a date in 32, where NumPy takes 8 and 64.
        DataType::Boolean => cast(values, &DataType::UInt8)?,
        DataType::Date32 => cast(&cast(values, &DataType::Int32)?, &DataType::Int64)?,
        _ => values.clone(),
    };
    let data = plain.to_data();
    let start = data.offset() * info.dtype().size();
    let bytes = data.buffers()[0].slice_with_length(start, info.byte_len());
    Tensor::from_bytes(info, Order::C, bytes)
}
