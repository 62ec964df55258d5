//! Arrow arrays out of values. A value that its type would change is refused.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::concat;
use arrow::datatypes::{DataType, FieldRef, Fields};

use super::{Value, check_fields, is_binary, is_cell, list_item};
use crate::base::{Error, ErrorKind, Result, format_size, zeroed};
use crate::blob::Blob;
use crate::feature::Cell;

const NULL: &Value = &Value::Null;

/// An array of `data_type` with a row for each value. The bytes of cells are read into it.
pub(crate) fn to_array(values: &[&Value], data_type: &DataType) -> Result<ArrayRef> {
    let is_arrow = |value: &&Value| matches!(value, Value::Arrow(_));
    if values.iter().any(is_arrow) {
        let runs = values.chunk_by(|a, b| !is_arrow(a) && !is_arrow(b)).map(|run| match run {
            [Value::Arrow(array)] => adapt(array, data_type),
            _ => to_array(run, data_type),
        });
        let runs = runs.collect::<Result<Vec<_>>>()?;
        return Ok(concat(&runs.iter().map(AsRef::as_ref).collect::<Vec<_>>())?);
    }
    if values.iter().all(|value| value.is_null()) {
        return Ok(new_null_array(data_type, values.len()));
    }
    let natural = match data_type {
        DataType::Struct(fields) if is_cell(data_type) => cells(values, fields)?,
        DataType::Struct(fields) => structs(values, fields)?,
        DataType::Dictionary(_, inner) => to_array(values, inner)?,
        _ if let Some(item) = list_item(data_type) => lists(values, item, data_type)?,
        _ => scalars(values, data_type)?,
    };
    cast(&natural, data_type)
}

fn cast(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    if array.data_type() == data_type {
        return Ok(array.clone());
    }
    crate::feature::strict_cast(array, data_type)
}

fn adapt(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    if array.len() != 1 {
        return Err(Error::invalid(format!("an Arrow value has one row, not {}", array.len())));
    }
    if array.data_type() == data_type {
        return Ok(array.clone());
    }
    match Value::from_arrow(array, 0)? {
        Value::Arrow(_) => cast(array, data_type),
        value => to_array(&[&value], data_type),
    }
}

/// What `pick` makes of each value that is not null. It gives `None` for one that does not fit.
fn each<'a, T>(
    values: &[&'a Value],
    data_type: &DataType,
    pick: impl Fn(&'a Value) -> Option<T>,
) -> Result<Vec<Option<T>>> {
    let picked = values.iter().map(|value| match value {
        Value::Null => Ok(None),
        _ => pick(value).map(Some).ok_or_else(|| value.misfit(data_type)),
    });
    picked.collect()
}

fn nulls<T>(picked: &[Option<T>]) -> Option<NullBuffer> {
    picked.iter().any(Option::is_none).then(|| picked.iter().map(Option::is_some).collect())
}

fn scalars(values: &[&Value], data_type: &DataType) -> Result<ArrayRef> {
    let whole = |value: &Value| match *value {
        Value::Float(number) if number.fract() == 0.0 && number.abs() < 9e15 => Some(number as i64),
        _ => value.as_i64(),
    };
    let has_text = values.iter().any(|value| value.as_str().is_some());
    let is_parsed = data_type.is_temporal()
        || (data_type.is_numeric() && !data_type.is_integer() && !data_type.is_floating());
    Ok(match data_type {
        DataType::Boolean => {
            let flag =
                |value: &Value| if let Value::Bool(flag) = value { Some(*flag) } else { None };
            Arc::new(BooleanArray::from(each(values, data_type, flag)?))
        }
        DataType::UInt64 => {
            Arc::new(UInt64Array::from(each(values, data_type, |value| match value {
                Value::UInt(number) => Some(*number),
                _ => whole(value)?.try_into().ok(),
            })?))
        }
        _ if data_type.is_string() || (is_parsed && has_text) => {
            Arc::new(LargeStringArray::from(each(values, data_type, Value::as_str)?))
        }
        _ if data_type.is_integer() || data_type.is_temporal() => {
            Arc::new(Int64Array::from(each(values, data_type, whole)?))
        }
        _ if data_type.is_numeric() => {
            Arc::new(Float64Array::from(each(values, data_type, Value::as_f64)?))
        }
        _ if is_binary(data_type) || matches!(data_type, DataType::FixedSizeBinary(_)) => binary(
            &each(values, data_type, |value| match value {
                Value::Bytes(bytes) => Some(Blob::from(bytes.clone())),
                Value::Cell(cell) => cell.bytes().cloned(),
                _ => None,
            })?,
            data_type,
        )?,
        _ => {
            each(values, data_type, |_| None::<()>)?;
            new_null_array(data_type, values.len())
        }
    })
}

/// Reads each blob straight into its place.
fn binary(blobs: &[Option<Blob>], data_type: &DataType) -> Result<ArrayRef> {
    let lengths = || blobs.iter().map(|blob| blob.as_ref().map_or(0, |blob| blob.len() as usize));
    let total: usize = lengths().sum();
    if *data_type == DataType::Binary && total > i32::MAX as usize {
        let size = format_size(total as u64);
        let why = format!("{size} of cells do not fit one Arrow array; take fewer rows at a time");
        return Err(Error::new(ErrorKind::Limit, why));
    }
    let mut content = zeroed::<u8>(total)?;
    let offsets = OffsetBuffer::<i64>::from_lengths(lengths());
    for (blob, span) in blobs.iter().zip(offsets.windows(2)) {
        if let Some(blob) = blob.as_ref().filter(|blob| !blob.is_empty()) {
            blob.read_into(0, &mut content[span[0] as usize..span[1] as usize])?;
        }
    }
    Ok(Arc::new(LargeBinaryArray::try_new(offsets, content.into(), nulls(blobs))?))
}

fn cells(values: &[&Value], fields: &Fields) -> Result<ArrayRef> {
    let cell =
        |value: &&Value| (!value.is_null()).then(|| (*value).clone().into_cell()).transpose();
    let cells: Vec<Option<Cell>> = values.iter().map(cell).collect::<Result<_>>()?;
    let children = fields.iter().map(|field| {
        let cells = cells.iter().map(Option::as_ref);
        let natural = if field.name() == "bytes" {
            binary(
                &cells.map(|cell| cell?.bytes().cloned()).collect::<Vec<_>>(),
                field.data_type(),
            )?
        } else if field.data_type().is_null() {
            new_null_array(field.data_type(), values.len())
        } else {
            Arc::new(cells.map(|cell| cell?.path()).collect::<StringArray>())
        };
        cast(&natural, field.data_type())
    });
    let children = children.collect::<Result<_>>()?;
    Ok(Arc::new(StructArray::try_new(fields.clone(), children, nulls(&cells))?))
}

fn structs(values: &[&Value], fields: &Fields) -> Result<ArrayRef> {
    let data_type = DataType::Struct(fields.clone());
    let rows = each(values, &data_type, |value| match value {
        Value::Struct(given) => Some(given),
        _ => None,
    })?;
    rows.iter().flatten().try_for_each(|given| check_fields(given, &data_type))?;
    let children = fields.iter().map(|field| {
        let values = rows.iter().map(|row| {
            let found = row.and_then(|given| given.iter().find(|(name, _)| name == field.name()));
            found.map_or(NULL, |(_, value)| value)
        });
        to_array(&values.collect::<Vec<_>>(), field.data_type())
    });
    let children = children.collect::<Result<_>>()?;
    let array =
        StructArray::try_new_with_length(fields.clone(), children, nulls(&rows), rows.len());
    Ok(Arc::new(array?))
}

fn lists(values: &[&Value], item: &FieldRef, data_type: &DataType) -> Result<ArrayRef> {
    let fixed =
        if let DataType::FixedSizeList(_, len) = data_type { Some(*len as usize) } else { None };
    let rows = each(values, data_type, |value| match value {
        Value::List(items) if fixed.is_none_or(|len| len == items.len()) => Some(items),
        _ => None,
    })?;
    let mut items = Vec::new();
    for row in &rows {
        match row {
            Some(row) => items.extend(row.iter()),
            None => items.extend(std::iter::repeat_n(NULL, fixed.unwrap_or(0))),
        }
    }
    let (item, items, nulls) = (item.clone(), to_array(&items, item.data_type())?, nulls(&rows));
    Ok(match fixed {
        Some(len) => Arc::new(FixedSizeListArray::try_new_with_length(
            item,
            len as i32,
            items,
            nulls,
            rows.len(),
        )?),
        None => {
            let offsets =
                OffsetBuffer::from_lengths(rows.iter().map(|row| row.map_or(0, Vec::len)));
            Arc::new(LargeListArray::try_new(item, offsets, items, nulls)?)
        }
    })
}
