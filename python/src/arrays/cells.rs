//! The cells of `Array` and `Parameters` columns.

use pyo3::prelude::*;
use pyo3::types::PyList;
use pyo3_arrow::input::AnyArray;
use reelset::bytes::Bytes;
use reelset::feature::{Array, FileFeature};
use reelset::{Cell, Context, Error, ErrorKind, Feature, Parameters, Tensor};

use super::file::NativeArrayFile;
use super::from_json;
use super::parameters::NativeParameterSet;
use super::tensor::{Exporter, helpers, tensor_from_py, tensor_to_py};
use crate::common::{self, OrRaise, RepoTokens};

/// The file for a value, if the feature is one of ours.
pub(crate) fn to_file(feature: &FileFeature, value: &Bound<'_, PyAny>) -> PyResult<Option<Bytes>> {
    let py = value.py();
    let file = if let Some(array) = feature.downcast::<Array>() {
        let is_untyped = helpers(py)?.call_method1("is_untyped", (value,))?.is_truthy()?;
        let tensor = tensor_from_py(value)?;
        py.detach(|| array.to_file(if is_untyped { array.adopt(tensor)? } else { tensor }))
    } else if let Some(parameters) = feature.downcast::<Parameters>() {
        let native = wrappers(py)?.call_method1("to_native", (value,))?;
        let set = native.cast::<NativeParameterSet>()?.get().with(py, |set| Ok(set.clone()))?;
        py.detach(|| parameters.to_file(set))
    } else {
        return Ok(None);
    };
    file.map(Some).or_raise()
}

/// Checks a file that exists already against an `Array`'s declared type and shape.
pub(crate) fn check_cell(py: Python<'_>, feature: &FileFeature, cell: &Cell) -> PyResult<()> {
    let Some(array) = feature.downcast::<Array>() else { return Ok(()) };
    py.detach(|| array.check_cell(cell)).or_raise()
}

/// The value of a cell, if the feature is one of ours.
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
    wrappers(py)?
        .call_method1("from_native", (NativeParameterSet::from(set.or_raise()?),))
        .map(Some)
}

fn wrappers(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("reelset._parameters")
}

/// A cell's file, unread and checked against the `Array` with these options.
#[pyfunction]
pub(super) fn open_array_cell(
    options: &str,
    source: &Bound<'_, PyAny>,
    tokens: Option<RepoTokens>,
) -> PyResult<NativeArrayFile> {
    let (array, context): (Array, _) = (from_json(options)?, common::context(None, tokens, None)?);
    let file = common::source(source, &context)?;
    source.py().detach(|| array.open_checked(file, &context)).map(NativeArrayFile).or_raise()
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
    let (array, context): (Array, _) = (from_json(options)?, common::context(None, tokens, None)?);
    let (chunks, _) = column.into_chunked_array()?.into_inner();
    let decode = || {
        chunks.iter().try_fold(Vec::new(), |mut tensors, chunk| {
            let first = tensors.len() as u64;
            let mut more = array
                .decode_column(chunk, &context)
                .map_err(|e| e.renumbered(|row| first + row))?;
            if tensors.is_empty() {
                return Ok(more);
            }
            tensors.append(&mut more);
            Ok(tensors)
        })
    };
    let mut arrays = Exporter::new(py, Some(library));
    if stack {
        return arrays.export(py.detach(|| stacked(decode()?)).or_raise()?);
    }
    let tensors = py.detach(decode).or_raise()?;
    let items = tensors.into_iter().map(|tensor| tensor.map(|t| arrays.export(t)).transpose());
    Ok(PyList::new(py, items.collect::<PyResult<Vec<_>>>()?)?.into_any())
}

fn stacked(tensors: Vec<Option<Tensor>>) -> reelset::Result<Tensor> {
    let null = || Error::new(ErrorKind::Invalid, "a column with a null cannot be stacked");
    Tensor::stack(&tensors.into_iter().collect::<Option<Vec<_>>>().ok_or_else(null)?)
}
