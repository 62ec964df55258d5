//! Python objects as a dataset's values.

use std::sync::Arc;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyList, PyMapping, PyString, PyTuple};
use reelset::arrow::array::{ArrayData, ArrayRef, ListArray, make_array};
use reelset::arrow::buffer::{Buffer, OffsetBuffer};
use reelset::arrow::datatypes::{DataType, Field};
use reelset::{Error, FeatureType, Limit, Limits, Value};

use super::helpers;
use crate::common::{self, OrRaise, invalid};
use crate::feature::encode_cell;

/// `feature` is the type that is declared for the value, if any.
pub(super) fn value(object: &Bound<'_, PyAny>, feature: Option<&FeatureType>) -> PyResult<Value> {
    nested(object, feature, Limits::default().get(Limit::NestingDepth))
}

fn nested(object: &Bound<'_, PyAny>, feature: Option<&FeatureType>, depth: u64) -> PyResult<Value> {
    let depth = depth.checked_sub(1).ok_or_else(|| invalid("the value is nested too deeply"))?;
    if object.is_none() {
        return Ok(Value::Null);
    }
    if let Some(file) = feature.and_then(FeatureType::as_file) {
        return encode_cell(file, object).map(Value::Cell);
    }
    if let Some(value) = scalar(object)? {
        return Ok(value);
    }
    if let Ok(mapping) = object.cast::<PyMapping>() {
        let fields = mapping.items()?.into_iter().map(|item| {
            let (name, object): (String, Bound<PyAny>) = item.extract()?;
            let field = if let Some(FeatureType::Struct(fields)) = feature {
                fields.get(&name)
            } else {
                None
            };
            nested(&object, field, depth).map(|value| (name, value))
        });
        return fields.collect::<PyResult<_>>().map(Value::Struct);
    }
    let is_list = object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>();
    if is_list || feature.is_some_and(FeatureType::has_cells) {
        let item =
            if let Some(FeatureType::List(list)) = feature { Some(list.item()) } else { None };
        return object
            .try_iter()?
            .map(|object| nested(&object?, item, depth))
            .collect::<PyResult<_>>()
            .map(Value::List);
    }
    let simpler = helpers(object.py())?.call_method1("simplify", (object,))?;
    match simpler.extract::<(String, Bound<PyAny>, Vec<usize>)>() {
        Ok((kind, plain, _)) if kind.is_empty() => nested(&plain, feature, depth),
        Ok((data_type, content, shape)) => {
            let content = common::bytes(&content)?.unwrap_or_default();
            array(&data_type, &content, &shape).map(Value::Arrow).or_raise()
        }
        Err(_) => {
            let given = object.get_type().name()?;
            Err(PyTypeError::new_err(format!(
                "a {given} cannot be stored unless features= declares its column"
            )))
        }
    }
}

fn scalar(object: &Bound<'_, PyAny>) -> PyResult<Option<Value>> {
    Ok(Some(if object.is_instance_of::<PyBool>() {
        Value::Bool(object.extract()?)
    } else if object.is_instance_of::<PyInt>() {
        let number =
            object.extract().map(Value::Int).or_else(|_| object.extract().map(Value::UInt));
        number.map_err(|_| invalid(format!("{object} does not fit 64 bits")))?
    } else if object.is_instance_of::<PyFloat>() {
        Value::Float(object.extract()?)
    } else if object.is_instance_of::<PyString>() {
        Value::Text(object.extract()?)
    } else {
        return Ok(common::bytes(object)?.map(Value::Bytes));
    }))
}

/// One row of lists nested as `shape` says, over the fixed-width numbers in `content`.
fn array(data_type: &str, content: &[u8], shape: &[usize]) -> Result<ArrayRef, Error> {
    let numbers = ArrayData::builder(data_type.parse::<DataType>()?).len(shape.iter().product());
    let mut array = make_array(numbers.add_buffer(Buffer::from_slice_ref(content)).build()?);
    for (axis, len) in shape.iter().enumerate().rev() {
        let offsets = OffsetBuffer::from_repeated_length(*len, shape[..axis].iter().product());
        let item = Field::new_list_field(array.data_type().clone(), true);
        array = Arc::new(ListArray::try_new(item.into(), offsets, array, None)?);
    }
    Ok(array)
}
