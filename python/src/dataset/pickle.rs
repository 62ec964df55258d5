//! A dataset is pickled as the steps that made it, so no row is copied.
//!
//! Each dataset keeps the call that made it, whose arguments hold the datasets before it. The names
//! and arguments of those calls are in users' pickles, so they cannot change.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};
use reelset::Error;
use reelset::arrow::array::RecordBatch;
use reelset::arrow::datatypes::Schema;
use reelset::arrow::error::ArrowError;
use reelset::arrow::ipc::reader::StreamReader;
use reelset::arrow::ipc::writer::StreamWriter;

use super::PyDataset;
use super::from_python::ChunkedColumn;
use crate::common::OrRaise;

/// The last step in the making of a dataset.
pub(super) enum PickleStep {
    Call {
        function: Py<PyAny>,
        arguments: Py<PyTuple>,
    },
    /// `with_column`, whose values are not turned into bytes until they are needed.
    AddColumn {
        parent: Py<PyDataset>,
        column: ChunkedColumn,
    },
}

impl PickleStep {
    /// A call of a function of the extension module.
    pub(super) fn function<'py>(
        py: Python<'py>,
        name: &str,
        arguments: impl IntoPyObject<'py, Output = Bound<'py, PyTuple>, Error = PyErr>,
    ) -> PyResult<Self> {
        let function = py.import("reelset._reelset")?.getattr(name)?.unbind();
        Ok(Self::Call { function, arguments: arguments.into_pyobject(py)?.unbind() })
    }

    /// A call of a method of `Dataset`. The first argument is the dataset that it is called on.
    pub(super) fn method<'py>(
        py: Python<'py>,
        name: &str,
        arguments: impl IntoPyObject<'py, Output = Bound<'py, PyTuple>, Error = PyErr>,
    ) -> PyResult<Self> {
        let function = py.get_type::<PyDataset>().getattr(name)?.unbind();
        Ok(Self::Call { function, arguments: arguments.into_pyobject(py)?.unbind() })
    }

    /// What `__reduce__` returns.
    pub(super) fn reduce(&self, py: Python<'_>) -> PyResult<(Py<PyAny>, Py<PyTuple>)> {
        match self {
            Self::Call { function, arguments } => {
                Ok((function.clone_ref(py), arguments.clone_ref(py)))
            }
            Self::AddColumn { parent, column } => {
                let stream = py.detach(|| to_ipc_stream(column)).map_err(Error::from).or_raise()?;
                let arguments = (parent, PyBytes::new(py, &stream));
                Self::function(py, "restore_column", arguments)?.reduce(py)
            }
        }
    }
}

#[pyfunction]
pub(super) fn restore_column(parent: Bound<'_, PyDataset>, stream: &[u8]) -> PyResult<PyDataset> {
    let column = from_ipc_stream(stream).map_err(Error::from).or_raise()?;
    PyDataset::with_chunked_column(parent, column)
}

fn to_ipc_stream(column: &ChunkedColumn) -> Result<Vec<u8>, ArrowError> {
    let schema = Arc::new(Schema::new([column.field.clone()]));
    let mut writer = StreamWriter::try_new(Vec::new(), &schema)?;
    for chunk in &column.chunks {
        writer.write(&RecordBatch::try_new(schema.clone(), vec![chunk.clone()])?)?;
    }
    writer.into_inner()
}

fn from_ipc_stream(stream: &[u8]) -> Result<ChunkedColumn, ArrowError> {
    let reader = StreamReader::try_new(stream, None)?;
    let field = reader.schema().fields()[0].clone();
    let mut chunks = Vec::new();
    for batch in reader {
        chunks.push(batch?.column(0).clone());
    }
    Ok(ChunkedColumn { field, chunks })
}
