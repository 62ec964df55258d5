//! Python objects as a dataset's values.
//!
//! Built-in types are converted here, and a declared feature of files encodes its own cells. Any
//! other object, such as a date or a NumPy array, goes through `_values.simplify` first.

use std::sync::Arc;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyList, PyMapping, PyString, PyTuple};
use pyo3_arrow::input::AnyArray;
use reelset::arrow::array::{Array, ArrayData, ArrayRef, AsArray, ListArray, make_array};
use reelset::arrow::buffer::{Buffer, OffsetBuffer};
use reelset::arrow::datatypes::{DataType, Field, FieldRef};
use reelset::{Context, Error, FeatureType, Limit, Limits, Value};

use super::{field_feature, helpers, item_feature};
use crate::common::{self, CallLibrary, OrRaise, invalid};
use crate::feature::encode_cell;

/// A column in memory.
pub(super) struct ChunkedColumn {
    pub(super) field: FieldRef,
    pub(super) chunks: Vec<ArrayRef>,
}

/// Converts any Arrow array, or a sequence of Python values.
pub(super) fn to_column(name: &str, values: &Bound<'_, PyAny>) -> PyResult<ChunkedColumn> {
    if is_arrow(values)? {
        let (chunks, field) = values.extract::<AnyArray>()?.into_chunked_array()?.into_inner();
        let field = Field::clone(&field).with_name(name).with_nullable(true);
        return Ok(ChunkedColumn { field: field.into(), chunks });
    }
    let py = values.py();
    let sequence = helpers(py)?.call_method1("as_column", (values,))?;
    let rows = match sequence.cast::<PyList>() {
        Ok(list) => Value::List(convert_rows(name, list, None)?),
        Err(_) => to_value(&sequence, None)?,
    };
    let (field, array) = match &rows {
        Value::List(items) => py
            .detach(|| Value::to_column(name, items))
            .map_err(|error| error.in_column(name))
            .or_raise()?,
        // A NumPy array arrives as one row that is a list.
        Value::Arrow(row) if let Some(list) = row.as_list_opt::<i32>() => {
            (Field::new(name, list.value_type(), true), list.value(0))
        }
        _ => return Err(invalid("a column is a sequence with a value for each row")),
    };
    Ok(ChunkedColumn { field: field.into(), chunks: vec![array] })
}

/// As [`to_column`], with each value encoded by `feature`. The files that paths name are read.
pub(super) fn to_declared_column(
    name: &str,
    values: &Bound<'_, PyAny>,
    feature: &FeatureType,
) -> PyResult<ChunkedColumn> {
    let py = values.py();
    let chunks = if is_arrow(values)? || (values.hasattr("__array__")? && !feature.has_cells()) {
        let ChunkedColumn { field, chunks } = to_column(name, values)?;
        py.call_library(|| feature.embed_chunks(&field, &chunks, &Context::new()))?
    } else {
        let rows = py
            .get_type::<PyList>()
            .call1((helpers(py)?.call_method1("as_sequence", (values,))?,))?;
        let rows = convert_rows(name, rows.cast()?, Some(feature))?;
        py.call_library(|| {
            Value::encode_column(rows, feature).map_err(|error| error.in_column(name))
        })?
    };
    Ok(ChunkedColumn { field: feature.field(name).into(), chunks })
}

pub(super) fn is_arrow(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    Ok(object.hasattr("__arrow_c_array__")? || object.hasattr("__arrow_c_stream__")?)
}

fn convert_rows(
    column: &str,
    rows: &Bound<'_, PyList>,
    feature: Option<&FeatureType>,
) -> PyResult<Vec<Value>> {
    let py = rows.py();
    let mut values = Vec::with_capacity(rows.len());
    for (row, object) in rows.iter().enumerate() {
        py.check_signals()?;
        match to_value(&object, feature) {
            Ok(value) => values.push(value),
            Err(error) => {
                helpers(py)?.call_method1("locate_error", (error.value(py), row, column))?;
                return Err(error);
            }
        }
    }
    Ok(values)
}

/// `feature` is the type that is declared for the value, if any.
pub(super) fn to_value(
    object: &Bound<'_, PyAny>,
    feature: Option<&FeatureType>,
) -> PyResult<Value> {
    convert(object, feature, Limits::default().get(Limit::NestingDepth))
}

fn convert(
    object: &Bound<'_, PyAny>,
    feature: Option<&FeatureType>,
    max_depth: u64,
) -> PyResult<Value> {
    if max_depth == 0 {
        return Err(invalid("the value is nested too deeply"));
    }
    if object.is_none() {
        return Ok(Value::Null);
    }
    if let Some(file) = feature.and_then(FeatureType::as_file) {
        return encode_cell(file, object).map(Value::Cell);
    }
    if feature.is_some_and(FeatureType::decodes_json) {
        return convert(object, None, max_depth)?.to_json_text().map(Value::Text).or_raise();
    }
    if let Some(value) = convert_scalar(object)? {
        return Ok(value);
    }
    if let Ok(mapping) = object.cast::<PyMapping>()
        && !crate::arrays::is_parameter_set(object)?
    {
        let mut fields = Vec::new();
        for item in mapping.items()? {
            let (name, object): (String, Bound<PyAny>) = item.extract()?;
            let value = convert(&object, field_feature(feature, &name), max_depth - 1)?;
            fields.push((name, value));
        }
        return Ok(Value::Struct(fields));
    }
    // Where a list of files is declared, any iterable will do.
    let is_list = object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>();
    if is_list || feature.is_some_and(FeatureType::has_cells) {
        let mut items = Vec::new();
        for item in object.try_iter()? {
            object.py().check_signals()?;
            items.push(convert(&item?, item_feature(feature), max_depth - 1)?);
        }
        return Ok(Value::List(items));
    }
    convert_simplified(object, feature, max_depth)
}

/// `None` if the object is no scalar.
fn convert_scalar(object: &Bound<'_, PyAny>) -> PyResult<Option<Value>> {
    let value = if object.is_instance_of::<PyBool>() {
        Value::Bool(object.extract()?)
    } else if object.is_instance_of::<PyInt>() {
        convert_integer(object)?
    } else if object.is_instance_of::<PyFloat>() {
        Value::Float(object.extract()?)
    } else if object.is_instance_of::<PyString>() {
        Value::Text(object.extract()?)
    } else if let Some(bytes) = common::bytes(object)? {
        Value::Bytes(bytes)
    } else {
        return Ok(None);
    };
    Ok(Some(value))
}

fn convert_integer(object: &Bound<'_, PyAny>) -> PyResult<Value> {
    if let Ok(number) = object.extract() {
        Ok(Value::Int(number))
    } else if let Ok(number) = object.extract() {
        Ok(Value::UInt(number))
    } else {
        Err(invalid(format!("{object} does not fit 64 bits")))
    }
}

fn convert_simplified(
    object: &Bound<'_, PyAny>,
    feature: Option<&FeatureType>,
    max_depth: u64,
) -> PyResult<Value> {
    let arguments = (object, feature.and_then(FeatureType::tensor_parameters));
    let simplified = helpers(object.py())?.call_method1("simplify", arguments)?;
    let Ok((data_type, content, shape)) =
        simplified.extract::<(Option<String>, Bound<PyAny>, Vec<usize>)>()
    else {
        let given = object.get_type().name()?;
        return Err(PyTypeError::new_err(format!(
            "a {given} cannot be stored unless features= declares its column"
        )));
    };
    let Some(data_type) = data_type else { return convert(&content, feature, max_depth - 1) };
    let content = common::bytes(&content)?.unwrap_or_default();
    nested_lists(&data_type, &content, &shape).map(Value::Arrow).or_raise()
}

/// One row of lists nested as `shape` says, over the fixed-width numbers in `content`.
fn nested_lists(data_type: &str, content: &[u8], shape: &[usize]) -> Result<ArrayRef, Error> {
    let numbers = ArrayData::builder(data_type.parse::<DataType>()?).len(shape.iter().product());
    let mut array = make_array(numbers.add_buffer(Buffer::from_slice_ref(content)).build()?);
    for (axis, len) in shape.iter().enumerate().rev() {
        let offsets = OffsetBuffer::from_repeated_length(*len, shape[..axis].iter().product());
        let item = Field::new_list_field(array.data_type().clone(), true);
        array = Arc::new(ListArray::try_new(item.into(), offsets, array, None)?);
    }
    Ok(array)
}
