//! A dataset is pickled as the steps that made it, so no row is copied.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};
use reelset::Error;
use reelset::arrow::array::ArrayRef;
use reelset::arrow::datatypes::FieldRef;
use reelset::arrow::ipc::reader::StreamReader;
use reelset::arrow::ipc::writer::StreamWriter;
use reelset::arrow::{array::RecordBatch, datatypes::Schema, error::ArrowError};

use super::PyDataset;
use crate::common::OrRaise;

pub(super) enum Recipe {
    /// A function and its arguments.
    Call(Py<PyAny>, Py<PyTuple>),
    /// `with_column`, whose values are not turned into bytes until they are needed.
    Column(Py<PyDataset>, FieldRef, Vec<ArrayRef>),
}

fn native<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import("reelset._reelset")?.getattr(name)
}

impl Recipe {
    pub(super) fn function<'py>(
        py: Python<'py>,
        name: &str,
        arguments: impl IntoPyObject<'py, Output = Bound<'py, PyTuple>, Error = PyErr>,
    ) -> PyResult<Self> {
        Ok(Self::Call(native(py, name)?.unbind(), arguments.into_pyobject(py)?.unbind()))
    }

    /// A method of `Dataset`. The first argument is the dataset that it is called on.
    pub(super) fn method<'py>(
        py: Python<'py>,
        name: &str,
        arguments: impl IntoPyObject<'py, Output = Bound<'py, PyTuple>, Error = PyErr>,
    ) -> PyResult<Self> {
        Ok(Self::Call(
            py.get_type::<PyDataset>().getattr(name)?.unbind(),
            arguments.into_pyobject(py)?.unbind(),
        ))
    }

    pub(super) fn reduce(&self, py: Python<'_>) -> PyResult<(Py<PyAny>, Py<PyTuple>)> {
        match self {
            Self::Call(function, arguments) => {
                Ok((function.clone_ref(py), arguments.clone_ref(py)))
            }
            Self::Column(parent, field, chunks) => {
                let stream =
                    py.detach(|| to_stream(field, chunks)).map_err(Error::from).or_raise()?;
                Self::function(py, "restore_column", (parent, PyBytes::new(py, &stream)))?
                    .reduce(py)
            }
        }
    }
}

fn to_stream(field: &FieldRef, chunks: &[ArrayRef]) -> Result<Vec<u8>, ArrowError> {
    let schema = std::sync::Arc::new(Schema::new([field.clone()]));
    let mut writer = StreamWriter::try_new(Vec::new(), &schema)?;
    for chunk in chunks {
        writer.write(&RecordBatch::try_new(schema.clone(), vec![chunk.clone()])?)?;
    }
    writer.into_inner()
}

#[pyfunction]
pub(super) fn restore_column(parent: Bound<'_, PyDataset>, stream: &[u8]) -> PyResult<PyDataset> {
    let read = || -> Result<_, ArrowError> {
        let reader = StreamReader::try_new(stream, None)?;
        let field = reader.schema().fields()[0].clone();
        Ok((
            field,
            reader.map(|batch| Ok(batch?.column(0).clone())).collect::<Result<_, ArrowError>>()?,
        ))
    };
    let (field, chunks) = read().map_err(Error::from).or_raise()?;
    PyDataset::with_chunks(parent, field, chunks)
}
