//! The Rust half of `reelset.NpzWriter`.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use reelset::internal::NpzFileWriter;

use super::tensor::tensor_from_py;
use crate::common::{CallLibrary, OrRaise, invalid};

/// It holds `None` once it has been committed or discarded.
#[pyclass(frozen, module = "reelset._reelset")]
pub(super) struct NativeNpzWriter(Mutex<Option<NpzFileWriter>>);

impl NativeNpzWriter {
    fn writer(&self) -> MutexGuard<'_, Option<NpzFileWriter>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl NativeNpzWriter {
    #[new]
    fn new(path: PathBuf, compress: bool) -> PyResult<Self> {
        let writer = NpzFileWriter::create(&path, compress).or_raise()?;
        Ok(Self(Mutex::new(Some(writer))))
    }

    fn add(&self, value: &Bound<'_, PyAny>, name: Option<&str>) -> PyResult<()> {
        let tensor = tensor_from_py(value)?;
        match value.py().detach(|| Some(self.writer().as_mut()?.add(name, &tensor))) {
            Some(added) => added.or_raise(),
            None => Err(invalid("the writer is closed")),
        }
    }

    /// Makes the file appear. Returns whether the writer was still open.
    fn commit(&self, py: Python<'_>) -> PyResult<bool> {
        let Some(writer) = py.detach(|| self.writer().take()) else { return Ok(false) };
        py.call_library(|| writer.commit())?;
        Ok(true)
    }

    /// Closes the writer, and removes what it has written.
    fn discard(&self, py: Python<'_>) {
        py.detach(|| *self.writer() = None);
    }
}
