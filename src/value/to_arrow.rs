//! Arrow arrays out of values. A value that its type would change is refused.
//!
//! Values first become the widest array of their kind, such as `Int64` or `LargeUtf8`. An exact cast
//! then narrows that to the type that was asked for, so Arrow's kernels do the range checks and
//! parse dates and decimals.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, FixedSizeListArray, Float64Array, Int64Array, LargeBinaryArray,
    LargeListArray, LargeStringArray, StringArray, StructArray, UInt64Array, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::concat;
use arrow::datatypes::{DataType, FieldRef, Fields};

use super::conform::FieldIndexes;
use super::{Value, is_binary, is_cell, list_item};
use crate::base::{Error, ErrorKind, Result, format_size, zeroed};
use crate::blob::Blob;
use crate::feature::{Cell, exact_cast};

const NULL: &Value = &Value::Null;
/// Just under 2^53, from where a float no longer holds every integer.
const MAX_WHOLE_FLOAT: f64 = 9e15;

/// An array of `data_type` with a row for each value. The bytes of cells are read into it.
///
/// An error names no row, since the values may be one row of many or the items of a list.
pub(crate) fn to_array(values: &[&Value], data_type: &DataType) -> Result<ArrayRef> {
    if values.iter().any(|value| is_arrow(value)) {
        return concat_with_arrow_rows(values, data_type);
    }
    if values.iter().all(|value| value.is_null()) {
        return Ok(new_null_array(data_type, values.len()));
    }
    let widest = match data_type {
        DataType::Struct(fields) if is_cell(data_type) => cell_array(values, fields)?,
        DataType::Struct(fields) => struct_array(values, fields)?,
        DataType::Dictionary(_, inner) => to_array(values, inner)?,
        other => match list_item(other) {
            Some(item) => list_array(values, item, data_type)?,
            None => scalar_array(values, data_type)?,
        },
    };
    cast(&widest, data_type)
}

fn is_arrow(value: &Value) -> bool {
    matches!(value, Value::Arrow(_))
}

/// Converts each Arrow value alone, and the values between them together.
fn concat_with_arrow_rows(values: &[&Value], data_type: &DataType) -> Result<ArrayRef> {
    let mut arrays = Vec::new();
    for group in values.chunk_by(|a, b| !is_arrow(a) && !is_arrow(b)) {
        arrays.push(match group {
            [Value::Arrow(row)] => convert_arrow_row(row, data_type)?,
            _ => to_array(group, data_type)?,
        });
    }
    Ok(concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
}

fn convert_arrow_row(row: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    if row.len() != 1 {
        return Err(Error::invalid(format!("an Arrow value has one row, not {}", row.len())));
    }
    if row.data_type() == data_type {
        return Ok(row.clone());
    }
    match Value::from_arrow(row, 0)? {
        Value::Arrow(_) => cast(row, data_type),
        value => to_array(&[&value], data_type),
    }
}

fn cast(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    if array.data_type() == data_type {
        return Ok(array.clone());
    }
    exact_cast(array, data_type).map_err(Error::without_row)
}

/// What `convert` makes of each value, and `None` for a null. A value for which `convert` has no
/// result does not fit `data_type`.
fn convert_each<'a, T>(
    values: &[&'a Value],
    data_type: &DataType,
    convert: impl Fn(&'a Value) -> Option<T>,
) -> Result<Vec<Option<T>>> {
    let mut rows = Vec::with_capacity(values.len());
    for value in values {
        if value.is_null() {
            rows.push(None);
        } else {
            rows.push(Some(convert(value).ok_or_else(|| value.type_mismatch(data_type))?));
        }
    }
    Ok(rows)
}

fn null_buffer<T>(rows: &[Option<T>]) -> Option<NullBuffer> {
    if rows.iter().all(Option::is_some) {
        return None;
    }
    Some(rows.iter().map(Option::is_some).collect())
}

fn scalar_array(values: &[&Value], data_type: &DataType) -> Result<ArrayRef> {
    let is_decimal = data_type.is_numeric() && !data_type.is_integer() && !data_type.is_floating();
    let is_parsed = data_type.is_temporal() && values.iter().any(|value| value.as_str().is_some());
    let array: ArrayRef = if *data_type == DataType::Boolean {
        Arc::new(BooleanArray::from(convert_each(values, data_type, as_bool)?))
    } else if *data_type == DataType::UInt64 {
        Arc::new(UInt64Array::from(convert_each(values, data_type, as_unsigned)?))
    } else if data_type.is_string() || is_parsed {
        Arc::new(LargeStringArray::from(convert_each(values, data_type, Value::as_str)?))
    } else if data_type.is_integer() || data_type.is_temporal() {
        Arc::new(Int64Array::from(convert_each(values, data_type, as_signed)?))
    } else if is_decimal {
        Arc::new(LargeStringArray::from(convert_each(values, data_type, as_digits)?))
    } else if data_type.is_floating() {
        check_integers_fit(values, data_type)?;
        Arc::new(Float64Array::from(convert_each(values, data_type, Value::as_f64)?))
    } else if is_binary(data_type) || matches!(data_type, DataType::FixedSizeBinary(_)) {
        binary_array(&convert_each(values, data_type, as_blob)?, data_type)?
    } else if let Some(value) = values.iter().find(|value| !value.is_null()) {
        return Err(value.type_mismatch(data_type));
    } else {
        new_null_array(data_type, values.len())
    };
    Ok(array)
}

/// Refuses an integer that a type of floats would round.
fn check_integers_fit(values: &[&Value], data_type: &DataType) -> Result<()> {
    for value in values {
        let integer = match **value {
            Value::Int(number) => i128::from(number),
            Value::UInt(number) => i128::from(number),
            _ => continue,
        };
        let (stored, name) = match data_type {
            DataType::Float16 => (half::f16::from_f64(integer as f64).to_f64(), "float16"),
            DataType::Float32 => (f64::from(integer as f32), "float32"),
            _ => (integer as f64, "float64"),
        };
        if stored as i128 != integer {
            return Err(Error::invalid(format!("{integer} would change as {name}")));
        }
    }
    Ok(())
}

/// A number as text, which is the one form that holds every integer, float and decimal.
fn as_digits(value: &Value) -> Option<String> {
    match value {
        Value::Int(number) => Some(number.to_string()),
        Value::UInt(number) => Some(number.to_string()),
        Value::Float(number) => Some(number.to_string()),
        Value::Text(text) => Some(text.clone()),
        _ => None,
    }
}

fn as_bool(value: &Value) -> Option<bool> {
    if let Value::Bool(flag) = value { Some(*flag) } else { None }
}

/// An integer, or a float that is exactly one.
fn as_signed(value: &Value) -> Option<i64> {
    match *value {
        Value::Float(number) if number.fract() == 0.0 && number.abs() < MAX_WHOLE_FLOAT => {
            Some(number as i64)
        }
        _ => value.as_i64(),
    }
}

fn as_unsigned(value: &Value) -> Option<u64> {
    match value {
        Value::UInt(number) => Some(*number),
        _ => as_signed(value)?.try_into().ok(),
    }
}

fn as_blob(value: &Value) -> Option<Blob> {
    match value {
        Value::Bytes(bytes) => Some(Blob::from(bytes.clone())),
        Value::Cell(cell) => cell.bytes().cloned(),
        _ => None,
    }
}

/// Reads each blob straight into the array's buffer.
fn binary_array(blobs: &[Option<Blob>], data_type: &DataType) -> Result<ArrayRef> {
    let lengths = blobs.iter().map(|blob| blob.as_ref().map_or(0, Blob::len) as usize);
    let total: usize = lengths.clone().sum();
    if *data_type == DataType::Binary && total > i32::MAX as usize {
        let size = format_size(total as u64);
        let why = format!("{size} of cells do not fit one Arrow array; take fewer rows at a time");
        return Err(Error::new(ErrorKind::Limit, why));
    }
    let mut content = zeroed::<u8>(total)?;
    let offsets = OffsetBuffer::<i64>::from_lengths(lengths);
    for (row, blob) in blobs.iter().enumerate() {
        if let Some(blob) = blob
            && !blob.is_empty()
        {
            blob.read_into(0, &mut content[offsets[row] as usize..offsets[row + 1] as usize])?;
        }
    }
    Ok(Arc::new(LargeBinaryArray::try_new(offsets, content.into(), null_buffer(blobs))?))
}

fn cell_array(values: &[&Value], fields: &Fields) -> Result<ArrayRef> {
    let mut cells: Vec<Option<Cell>> = Vec::with_capacity(values.len());
    for &value in values {
        cells.push(if value.is_null() { None } else { Some(value.clone().into_cell()?) });
    }
    let mut children = Vec::with_capacity(fields.len());
    for field in fields {
        let rows = cells.iter().map(Option::as_ref);
        let widest = if field.name() == "bytes" {
            let blobs: Vec<_> = rows.map(|cell| cell?.bytes().cloned()).collect();
            binary_array(&blobs, field.data_type())?
        } else if field.data_type().is_null() {
            new_null_array(field.data_type(), values.len())
        } else {
            Arc::new(rows.map(|cell| cell?.path()).collect::<StringArray>())
        };
        children.push(cast(&widest, field.data_type())?);
    }
    Ok(Arc::new(StructArray::try_new(fields.clone(), children, null_buffer(&cells))?))
}

fn struct_array(values: &[&Value], fields: &Fields) -> Result<ArrayRef> {
    let rows = convert_each(values, &DataType::Struct(fields.clone()), |value| match value {
        Value::Struct(given) => Some(given.as_slice()),
        _ => None,
    })?;
    // A field that is left out is null. Of two values with one name, the first counts.
    let indexes = FieldIndexes::new(fields);
    let mut columns = vec![vec![NULL; rows.len()]; fields.len()];
    for (row, given) in rows.iter().enumerate() {
        for (name, value) in given.unwrap_or_default().iter().rev() {
            columns[indexes.find(name)?][row] = value;
        }
    }
    let mut children = Vec::with_capacity(fields.len());
    for field in fields {
        children.push(to_array(&columns[indexes.find(field.name())?], field.data_type())?);
    }
    let nulls = null_buffer(&rows);
    Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), children, nulls, rows.len())?))
}

fn list_array(values: &[&Value], item: &FieldRef, data_type: &DataType) -> Result<ArrayRef> {
    let fixed_len = match data_type {
        DataType::FixedSizeList(_, len) => Some(*len as usize),
        _ => None,
    };
    let rows = convert_each(values, data_type, |value| match value {
        Value::List(items) if fixed_len.is_none() || fixed_len == Some(items.len()) => {
            Some(items.as_slice())
        }
        _ => None,
    })?;
    let mut items = Vec::new();
    for row in &rows {
        match row {
            Some(row) => items.extend(row.iter()),
            // A null list of a fixed size takes its room all the same.
            None => items.extend(std::iter::repeat_n(NULL, fixed_len.unwrap_or(0))),
        }
    }
    let items = to_array(&items, item.data_type())?;
    let nulls = null_buffer(&rows);
    if let Some(len) = fixed_len {
        let lists = FixedSizeListArray::try_new_with_length(
            item.clone(),
            len as i32,
            items,
            nulls,
            rows.len(),
        );
        return Ok(Arc::new(lists?));
    }
    let offsets = OffsetBuffer::from_lengths(rows.iter().map(|row| row.unwrap_or_default().len()));
    Ok(Arc::new(LargeListArray::try_new(item.clone(), offsets, items, nulls)?))
}
