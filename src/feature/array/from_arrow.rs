//! Rows of nested lists and of Arrow's tensor types, as tensors.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Int32Type, TimeUnit};
use bytes::Bytes;
use serde_json::Value as Json;

use crate::base::{Error, Result};
use crate::feature::kind::{EXTENSION_METADATA, EXTENSION_NAME, list_parts};
use crate::feature::pixels::nested_values;
use crate::tensor::{DType, DTypeKind, Order, Tensor, TensorInfo, sizes_from_json};

const FIXED_SHAPE: &str = "arrow.fixed_shape_tensor";
const VARIABLE_SHAPE: &str = "arrow.variable_shape_tensor";

fn extension(field: &Field) -> (&str, Json) {
    let get = |key| field.metadata().get(key).map_or("", String::as_str);
    (get(EXTENSION_NAME), serde_json::from_str(get(EXTENSION_METADATA)).unwrap_or_default())
}

/// The lists around the values, outermost first, and then the type of the values.
fn levels(data_type: &DataType) -> impl Iterator<Item = &DataType> {
    std::iter::successors(Some(data_type), |outer| {
        list_parts(outer).map(|(item, _)| item.data_type())
    })
}

pub(super) fn holds_arrays(field: &Field) -> bool {
    let lists = match field.data_type() {
        DataType::Struct(parts) if extension(field).0 == VARIABLE_SHAPE => {
            parts.find("data").map(|(_, data)| data.data_type())
        }
        other => Some(other),
    };
    lists.and_then(|lists| levels(lists).skip(1).last()).and_then(dtype_of).is_some()
}

fn dtype_of(values: &DataType) -> Option<DType> {
    use DataType as T;
    let time = |name: &str, unit: &TimeUnit| {
        let unit = match unit {
            TimeUnit::Second => "s",
            TimeUnit::Millisecond => "ms",
            TimeUnit::Microsecond => "us",
            TimeUnit::Nanosecond => "ns",
        };
        format!("{name}[{unit}]").parse().ok()
    };
    let sized = |kind: fn(usize) -> DTypeKind| Some(DType::of(kind(values.primitive_width()?)));
    match values {
        T::Boolean => Some(DType::BOOL),
        // Lists that are all empty, which NumPy also takes for floats.
        T::Null => Some(DType::F64),
        _ if values.is_signed_integer() => sized(DTypeKind::Int),
        _ if values.is_unsigned_integer() => sized(DTypeKind::UInt),
        _ if values.is_floating() => sized(DTypeKind::Float),
        T::Utf8 | T::LargeUtf8 | T::Utf8View => Some(DType::TEXT),
        T::Binary | T::LargeBinary | T::BinaryView | T::FixedSizeBinary(_) => Some(DType::BYTES),
        T::Timestamp(unit, _) => time("datetime64", unit),
        T::Duration(unit) => time("timedelta64", unit),
        T::Date64 => time("datetime64", &TimeUnit::Millisecond),
        T::Date32 => "datetime64[D]".parse().ok(),
        T::Dictionary(_, values) => dtype_of(values),
        _ => None,
    }
}

/// One row of a column that [`holds_arrays`]. `declared` gives the axes that an empty row hides.
pub(super) fn read(
    field: &Field,
    column: &dyn Array,
    row: usize,
    declared: &[Option<usize>],
) -> Result<Tensor> {
    let (name, parameters) = extension(field);
    let (shape, values) = match name {
        FIXED_SHAPE => (sizes_from_json(&parameters["shape"])?, nested_values(column, row)?.1),
        VARIABLE_SHAPE => {
            let part = |name| {
                let part = column.as_struct_opt().and_then(|parts| parts.column_by_name(name));
                let part =
                    part.ok_or_else(|| Error::invalid(format!("the tensor has no {name}")))?;
                Ok::<_, Error>(nested_values(part, row)?.1)
            };
            let shape = cast(&part("shape")?, &DataType::Int32)?;
            (
                sizes_from_json(&shape.as_primitive::<Int32Type>().values()[..].into())?,
                part("data")?,
            )
        }
        _ => {
            let (mut shape, values) = nested_values(column, row)?;
            let first_hidden =
                shape.iter().position(|len| *len == 0).map_or(usize::MAX, |at| at + 1);
            for (axis, list) in
                levels(field.data_type()).enumerate().take(shape.len()).skip(first_hidden)
            {
                // `Array2D` to `Array5D` keep their shape as the first of their parameters.
                let known = match (list, parameters[0][axis].as_u64()) {
                    (DataType::FixedSizeList(_, len), _) => Some(*len as usize),
                    (_, Some(len)) => Some(len as usize),
                    _ => declared.get(axis).copied().flatten(),
                };
                shape[axis] = known.unwrap_or(0);
            }
            (shape, values)
        }
    };
    let tensor = flat_tensor(&values)?.reshape(shape)?;
    match &parameters["permutation"] {
        Json::Null => Ok(tensor),
        axes => tensor.transpose(&sizes_from_json(axes)?),
    }
}

fn flat_tensor(values: &ArrayRef) -> Result<Tensor> {
    let dtype = dtype_of(values.data_type());
    let dtype =
        dtype.ok_or_else(|| Error::invalid(format!("no array holds {}", values.data_type())))?;
    let info = TensorInfo::new(dtype, [values.len()])?;
    let plain = match values.data_type() {
        DataType::Null => return Tensor::zeros(info),
        DataType::Dictionary(_, plain) => return flat_tensor(&cast(values, plain)?),
        _ if info.dtype().is_variable() => {
            let strings = cast(values, &DataType::LargeBinary)?;
            let strings = strings.as_binary::<i64>().iter().flatten();
            return Ok(Tensor::from_items(
                info,
                Order::C,
                strings.map(Bytes::copy_from_slice).collect(),
            ));
        }
        DataType::Boolean => cast(values, &DataType::UInt8)?,
        DataType::Date32 => cast(&cast(values, &DataType::Int32)?, &DataType::Int64)?,
        _ => values.clone(),
    };
    let data = plain.to_data();
    let start = data.offset() * info.dtype().size();
    let bytes = data.buffers()[0].slice_with_length(start, info.byte_len());
    Tensor::from_bytes(info, Order::C, bytes)
}
