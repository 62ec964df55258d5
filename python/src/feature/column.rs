//! Arrow columns from Python and back, through the PyCapsule interface.
//!
//! A result takes the form of the input: an array for an array unless it had to be cut into chunks,
//! and pyarrow's classes for an input that came from pyarrow or `datasets`.

use std::sync::Arc;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3_arrow::input::AnyArray;
use pyo3_arrow::{PyArray, PyChunkedArray};
use reelset::FeatureType;
use reelset::arrow::array::{ArrayRef, new_empty_array};
use reelset::arrow::datatypes::Field;

/// An array, or the chunks of one.
pub(super) struct InputColumn {
    pub(super) field: Arc<Field>,
    /// There is at least one, so that even an empty column has its type checked.
    pub(super) chunks: Vec<ArrayRef>,
    is_chunked: bool,
}

impl InputColumn {
    pub(super) fn extract(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        if !value.hasattr("__arrow_c_array__")? && !value.hasattr("__arrow_c_stream__")? {
            let why = format!("expected an Arrow array, not {}", value.get_type().name()?);
            return Err(PyTypeError::new_err(why));
        }
        let any: AnyArray = value.extract()?;
        let is_chunked = matches!(any, AnyArray::Stream(_));
        let (mut chunks, field) = any.into_chunked_array()?.into_inner();
        if chunks.is_empty() {
            chunks.push(new_empty_array(field.data_type()));
        }
        Ok(Self { field, chunks, is_chunked })
    }

    /// Gives Python the chunks that this column was cast to. `given` is the input object.
    pub(super) fn export<'py>(
        &self,
        given: &Bound<'py, PyAny>,
        chunks: Vec<ArrayRef>,
        feature: &FeatureType,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = given.py();
        let field = Arc::new(feature.field(self.field.name()));
        let (result, pyarrow_constructor) = if let [array] = &chunks[..]
            && !self.is_chunked
        {
            (Bound::new(py, PyArray::new(array.clone(), field))?.into_any(), "array")
        } else {
            (Bound::new(py, PyChunkedArray::try_new(chunks, field)?)?.into_any(), "chunked_array")
        };
        if is_from_pyarrow(given)? {
            return py.import("pyarrow")?.call_method1(pyarrow_constructor, (result,));
        }
        Ok(result)
    }
}

/// Whether the value's class is pyarrow's, or one that `datasets` builds on it.
fn is_from_pyarrow(value: &Bound<'_, PyAny>) -> PyResult<bool> {
    let module = value.get_type().module()?;
    Ok(matches!(module.to_cow()?.split('.').next(), Some("pyarrow" | "datasets")))
}
