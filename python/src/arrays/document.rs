//! Nested Python values to and from msgpack documents.
//!
//! A document carries what `load` returns and what `save` takes, in every format. Only msgpack can
//! store values that are not arrays, so for the others each leaf is made an array.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{
    PyBool, PyBytes, PyComplex, PyDict, PyFloat, PyInt, PyList, PyMapping, PyString, PyTuple,
};
use reelset::format::msgpack::Value;
use reelset::{Limit, Limits};

use super::tensor::{Exporter, helpers, tensor_from_py};
use crate::common::{self, invalid};

/// What becomes of the Python values that are not arrays.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Leaves {
    /// Numbers, strings and lists stay what they are.
    Plain,
    /// All that is not a mapping, or a list of mappings, becomes an array.
    Arrays,
}

pub(super) fn to_py<'py>(
    value: Value,
    arrays: &mut Exporter<'_, 'py>,
) -> PyResult<Bound<'py, PyAny>> {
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
            let list = PyList::empty(py);
            for item in items {
                list.append(to_py(item, arrays)?)?;
            }
            Ok(list.into_any())
        }
        Value::Map(entries) => {
            let dict = PyDict::new(py);
            for (key, value) in entries {
                let key = to_dict_key(to_py(key, arrays)?)?;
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

/// A list becomes the tuple that it was before msgpack stored it. Other keys must be hashable.
fn to_dict_key(key: Bound<'_, PyAny>) -> PyResult<Bound<'_, PyAny>> {
    let key = match key.cast::<PyList>() {
        Ok(list) => list.to_tuple().into_any(),
        Err(_) => key,
    };
    key.hash().map_err(|_| invalid(format!("a dict cannot have the key {key}")))?;
    Ok(key)
}

/// The document for a value that lies `depth` levels within another.
pub(super) fn from_py(value: &Bound<'_, PyAny>, leaves: Leaves, depth: u64) -> PyResult<Value> {
    if depth > Limits::default().get(Limit::NestingDepth) {
        return Err(invalid("the value is nested too deeply, or holds itself"));
    }
    if let Ok(mapping) = value.cast::<PyMapping>() {
        let mut entries = Vec::new();
        for pair in mapping.items()?.iter() {
            let key = from_py(&pair.get_item(0)?, Leaves::Plain, depth + 1)?;
            entries.push((key, from_py(&pair.get_item(1)?, leaves, depth + 1)?));
        }
        return Ok(Value::Map(entries));
    }
    if leaves == Leaves::Plain
        && let Some(plain) = plain_value(value)?
    {
        return Ok(plain);
    }
    let is_list = value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>();
    if is_list && (leaves == Leaves::Plain || starts_with_mapping(value)) {
        let mut items = Vec::new();
        for item in value.try_iter()? {
            items.push(from_py(&item?, leaves, depth + 1)?);
        }
        return Ok(Value::List(items));
    }
    let is_scalar = value.is_instance(&value.py().import("numpy")?.getattr("generic")?)?;
    let tensor = tensor_from_py(value)?;
    Ok(if is_scalar { Value::Scalar(tensor) } else { Value::Array(tensor) })
}

fn starts_with_mapping(list: &Bound<'_, PyAny>) -> bool {
    let Ok(first) = list.get_item(0) else { return false };
    first.cast::<PyMapping>().is_ok()
}

/// The value of a type that msgpack has itself, or `None` for any other.
fn plain_value(value: &Bound<'_, PyAny>) -> PyResult<Option<Value>> {
    Ok(Some(if value.is_none() {
        Value::Nil
    } else if value.is_instance_of::<PyBool>() {
        Value::Bool(value.extract()?)
    } else if value.is_instance_of::<PyInt>() {
        integer_value(value)?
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

fn integer_value(value: &Bound<'_, PyAny>) -> PyResult<Value> {
    if let Ok(signed) = value.extract() {
        Ok(Value::Int(signed))
    } else if let Ok(unsigned) = value.extract() {
        Ok(Value::UInt(unsigned))
    } else {
        Err(invalid(format!("{value} does not fit in 64 bits")))
    }
}
