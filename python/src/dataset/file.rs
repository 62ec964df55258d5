//! A cell's bytes, for the file object that `Dataset.open_file` gives.

use std::io::{Read, Seek, SeekFrom};
use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use reelset::{Blob, BlobReader, Error};

use crate::common::OrRaise;

/// Reads at any offset. The Python object around it keeps the position.
#[pyclass(module = "reelset._reelset", frozen)]
pub(super) struct NativeFile {
    blob: Blob,
    /// It keeps what it has read ahead. Nobody waits for it, since a forked child would wait forever.
    reader: Mutex<BlobReader>,
    #[pyo3(get)]
    size: u64,
}

impl NativeFile {
    pub(super) fn new(blob: &Blob) -> Self {
        Self { blob: blob.clone(), reader: Mutex::new(blob.reader()), size: blob.len() }
    }
}

#[pymethods]
impl NativeFile {
    fn read_at<'py>(
        &self,
        py: Python<'py>,
        offset: u64,
        max_len: u64,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let len = max_len.min(self.size.saturating_sub(offset));
        PyBytes::new_with(py, len as usize, |buffer| {
            let read = py.detach(|| {
                let mut read_with = |reader: &mut BlobReader| {
                    reader.seek(SeekFrom::Start(offset))?;
                    reader.read_exact(buffer)
                };
                match self.reader.try_lock() {
                    Ok(mut reader) => read_with(&mut reader),
                    Err(_) => read_with(&mut self.blob.reader()),
                }
            });
            read.map_err(Error::from).or_raise()
        })
    }
}
