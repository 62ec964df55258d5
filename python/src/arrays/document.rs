//! Nested Python values to and from msgpack documents.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{
    PyBool, PyBytes, PyComplex, PyDict, PyFloat, PyInt, PyList, PyMapping, PyString, PyTuple,
};
use reelset::format::msgpack::Value;
use reelset::{Limit, Limits};

use super::tensor::{Exporter, helpers, tensor_from_py};
use crate::common::{self, invalid};

pub(super) fn to_py<'py>(
    value: Value,
    arrays: &mut Exporter<'_, 'py>,
) -> PyResult<Bound<'py, PyAny>> {
    use pyo3::IntoPyObjectExt;
    let py = arrays.py;
    match value {
        Value::Nil => py.None().into_bound_py_any(py),
        Value::Bool(value) => value.into_bound_py_any(py),
        Value::Int(value) => value.into_bound_py_any(py),
        Value::UInt(value) => value.into_bound_py_any(py),
        Value::F32(value) => value.into_bound_py_any(py),
        Value::F64(value) => value.into_bound_py_any(py),
        Value::Text(text) => text.into_bound_py_any(py),
        Value::Bytes(bytes) => Ok(PyBytes::new(py, &bytes).into_any()),
        Value::List(items) => {
            let items = items.into_iter().map(|item| to_py(item, arrays));
            items.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
        Value::Map(entries) => {
            let dict = PyDict::new(py);
            for (key, value) in entries {
                let key = to_py(key, arrays)?;
                let key =
                    key.cast::<PyList>().map_or(key.clone(), |list| list.to_tuple().into_any());
                key.hash().map_err(|_| invalid(format!("a dict cannot have the key {key}")))?;
                dict.set_item(key, to_py(value, arrays)?)?;
            }
            Ok(dict.into_any())
        }
        Value::Extension(code, data) => {
            helpers(py)?.call_method1("Extension", (code, PyBytes::new(py, &data)))
        }
        Value::Array(tensor) => arrays.export(tensor),
        Value::Scalar(tensor) => arrays.export(tensor)?.get_item(()),
        Value::Complex(re, im) => Ok(PyComplex::from_doubles(py, re, im).into_any()),
        _ => Err(invalid("the document holds a value that Python has no type for")),
    }
}

/// With `as_arrays`, all that is not a mapping, or a list of mappings, becomes an array.
pub(super) fn from_py(value: &Bound<'_, PyAny>, as_arrays: bool, depth: u64) -> PyResult<Value> {
    if depth > Limits::default().get(Limit::NestingDepth) {
        return Err(invalid("the value is nested too deeply, or holds itself"));
    }
    let nested = |item: &Bound<'_, PyAny>| from_py(item, as_arrays, depth + 1);
    if let Ok(mapping) = value.cast::<PyMapping>() {
        let entry = |pair: Bound<'_, PyAny>| {
            Ok((from_py(&pair.get_item(0)?, false, depth + 1)?, nested(&pair.get_item(1)?)?))
        };
        return mapping.items()?.iter().map(entry).collect::<PyResult<_>>().map(Value::Map);
    }
    if !as_arrays && let Some(plain) = plain_value(value)? {
        return Ok(plain);
    }
    let is_list = value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>();
    let holds_mappings = || value.get_item(0).is_ok_and(|first| first.cast::<PyMapping>().is_ok());
    if is_list && (!as_arrays || holds_mappings()) {
        return value
            .try_iter()?
            .map(|item| nested(&item?))
            .collect::<PyResult<_>>()
            .map(Value::List);
    }
    let is_scalar = value.is_instance(&value.py().import("numpy")?.getattr("generic")?)?;
    tensor_from_py(value).map(if is_scalar { Value::Scalar } else { Value::Array })
}

fn plain_value(value: &Bound<'_, PyAny>) -> PyResult<Option<Value>> {
    Ok(Some(if value.is_none() {
        Value::Nil
    } else if value.is_instance_of::<PyBool>() {
        Value::Bool(value.extract()?)
    } else if value.is_instance_of::<PyInt>() {
        let fitted = value.extract().map(Value::Int).or_else(|_| value.extract().map(Value::UInt));
        fitted.map_err(|_| invalid(format!("{value} does not fit in 64 bits")))?
    } else if value.is_instance_of::<PyFloat>() {
        Value::F64(value.extract()?)
    } else if value.is_instance_of::<PyString>() {
        Value::Text(value.extract()?)
    } else if let Ok(number) = value.cast_exact::<PyComplex>() {
        Value::Complex(number.real(), number.imag())
    } else if let Some(bytes) = common::bytes(value)? {
        Value::Bytes(bytes)
    } else if value.is_instance_of::<PyTuple>()
        && value.hasattr("code")?
        && value.hasattr("data")?
    {
        let data = common::bytes(&value.getattr("data")?)?;
        let data = data.ok_or_else(|| PyTypeError::new_err("an extension's data must be bytes"))?;
        Value::Extension(value.getattr("code")?.extract()?, data)
    } else {
        return Ok(None);
    }))
}
