//! The cells of `Array` and `Parameters` columns.
//!
//! The general code for features asks [`to_file`] and [`decode`] about each value, and they answer
//! `None` for any other feature. The two Python functions serve what only `Array` has: reading part
//! of a cell, and decoding a whole column at once.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use pyo3_arrow::input::AnyArray;
use reelset::arrow::array::ArrayRef;
use reelset::bytes::Bytes;
use reelset::feature::{Array, FileFeature};
use reelset::{Cell, Context, Error, ErrorKind, Feature, Parameters, Tensor};

use super::file::NativeArrayFile;
use super::from_json;
use super::parameters::NativeParameterSet;
use super::tensor::{Exporter, helpers, tensor_from_py, tensor_to_py};
use crate::common::{self, CallLibrary, OrRaise, RepoTokens};

/// The file for a value, if the feature is `Array` or `Parameters`.
pub(crate) fn to_file(feature: &FileFeature, value: &Bound<'_, PyAny>) -> PyResult<Option<Bytes>> {
    let py = value.py();
    let file = if let Some(array) = feature.downcast::<Array>() {
        let is_untyped = helpers(py)?.call_method1("is_untyped", (value,))?.is_truthy()?;
        let tensor = tensor_from_py(value)?;
        py.detach(|| array.to_file(if is_untyped { array.adopt(tensor)? } else { tensor }))
    } else if let Some(parameters) = feature.downcast::<Parameters>() {
        let native = parameters_module(py)?.call_method1("to_native", (value,))?;
        let set = native.cast::<NativeParameterSet>()?.get().with_set(py, |set| Ok(set.clone()))?;
        py.detach(|| parameters.to_file(set))
    } else {
        return Ok(None);
    };
    file.map(Some).or_raise()
}

/// Whether a value for `Parameters` is a checkpoint, even if it has the keys of a pair or none.
pub(crate) fn is_checkpoint(feature: &FileFeature, value: &Bound<'_, PyAny>) -> PyResult<bool> {
    if feature.name() != Parameters::NAME {
        return Ok(false);
    }
    parameters_module(value.py())?.call_method1("is_checkpoint", (value,))?.is_truthy()
}

/// Whether a mapping is a `ParameterSet`, which is one file and not a struct of its arrays.
pub(crate) fn is_parameter_set(mapping: &Bound<'_, PyAny>) -> PyResult<bool> {
    if mapping.is_instance_of::<PyDict>() {
        return Ok(false);
    }
    mapping.is_instance(&parameters_module(mapping.py())?.getattr("ParameterSet")?)
}

/// Checks a file that exists already: it must be readable, and have an `Array`'s type and shape.
pub(crate) fn check_cell(py: Python<'_>, feature: &FileFeature, cell: &Cell) -> PyResult<()> {
    if let Some(parameters) = feature.downcast::<Parameters>() {
        return py.call_library(|| parameters.check_cell(cell));
    }
    let Some(array) = feature.downcast::<Array>() else { return Ok(()) };
    py.call_library(|| array.check_cell(cell))
}

/// The value of a cell, if the feature is `Array` or `Parameters`.
pub(crate) fn decode<'py>(
    py: Python<'py>,
    feature: &FileFeature,
    cell: &Cell,
    context: &Context,
    locate_error: impl Fn(Error) -> Error,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    if let Some(array) = feature.downcast::<Array>() {
        let tensor = py.detach(|| array.decode_example(cell, context)).map_err(locate_error);
        return tensor_to_py(py, tensor.or_raise()?).map(Some);
    }
    let Some(parameters) = feature.downcast::<Parameters>() else { return Ok(None) };
    let set = py.detach(|| parameters.decode_example(cell, context)).map_err(locate_error);
    let native = NativeParameterSet::from(set.or_raise()?);
    parameters_module(py)?.call_method1("from_native", (native,)).map(Some)
}

pub(super) fn parameters_module(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("reelset._parameters")
}

/// A cell's file, unread and checked against the `Array` with these options.
#[pyfunction]
pub(super) fn open_array_cell(
    options: &str,
    source: &Bound<'_, PyAny>,
    tokens: Option<RepoTokens>,
) -> PyResult<NativeArrayFile> {
    let array: Array = from_json(options)?;
    let context = common::context(None, tokens, None)?;
    let file = common::source(source, &context)?;
    source.py().call_library(|| array.open_checked(file, &context)).map(NativeArrayFile)
}

#[pyfunction]
pub(super) fn decode_array_column<'py>(
    py: Python<'py>,
    options: &str,
    column: AnyArray,
    stack: bool,
    library: &str,
    tokens: Option<RepoTokens>,
) -> PyResult<Bound<'py, PyAny>> {
    let array: Array = from_json(options)?;
    let context = common::context(None, tokens, None)?;
    let (chunks, _) = column.into_chunked_array()?.into_inner();
    let decode = || decode_chunks(&array, &chunks, &context);
    let mut arrays = Exporter::new(py, Some(library));
    if stack {
        return arrays.export(py.call_library(|| stacked(decode()?))?);
    }
    let list = PyList::empty(py);
    for tensor in py.call_library(decode)? {
        match tensor {
            Some(tensor) => list.append(arrays.export(tensor)?)?,
            None => list.append(py.None())?,
        }
    }
    Ok(list.into_any())
}

/// Decodes a chunked column. An error counts its row from the start of the first chunk.
fn decode_chunks(
    array: &Array,
    chunks: &[ArrayRef],
    context: &Context,
) -> reelset::Result<Vec<Option<Tensor>>> {
    let mut tensors = Vec::new();
    for chunk in chunks {
        let first_row = tensors.len() as u64;
        let decoded = array.decode_column(chunk, context);
        let mut decoded = decoded.map_err(|error| error.renumbered(|row| first_row + row))?;
        // Most columns have one chunk, whose tensors then need not move.
        if tensors.is_empty() {
            tensors = decoded;
        } else {
            tensors.append(&mut decoded);
        }
    }
    Ok(tensors)
}

fn stacked(tensors: Vec<Option<Tensor>>) -> reelset::Result<Tensor> {
    let Some(tensors) = tensors.into_iter().collect::<Option<Vec<_>>>() else {
        return Err(Error::new(ErrorKind::Invalid, "a column with a null cannot be stacked"));
    };
    Tensor::stack(&tensors)
}
