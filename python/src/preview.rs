//! `reelset.Preview`, and the native half of `reelset.preview`.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use reelset::{Preview, PreviewOptions};

use crate::common::{
    AccessArguments, CallLibrary, SplitChoice, abandonable, exception, interruptible, location,
    open_options,
};
use crate::dataset::PyDataset;
use crate::video::PyVideoReader;

/// Thumbnails, values and errors of some rows, or frames of one video. It draws itself in a notebook.
#[pyclass(frozen, name = "Preview", module = "reelset")]
struct PyPreview(Arc<Preview>);

#[pymethods]
impl PyPreview {
    /// Write a contact sheet or a web page, as the name ends in `.png` or `.html`.
    ///
    /// A file of the dataset or video that it shows is replaced only with `overwrite=True`.
    #[pyo3(signature = (out, *, overwrite = false))]
    fn save(&self, py: Python<'_>, out: PathBuf, overwrite: bool) -> PyResult<()> {
        py.call_library(|| self.0.save_with_overwrite(out, overwrite))
    }

    /// A contact sheet, as a PNG file.
    fn to_png<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let preview = self.0.clone();
        Ok(PyBytes::new(py, &abandonable(py, move || preview.to_png())?))
    }

    /// One web page, with no scripts and no outside resources.
    fn to_html(&self, py: Python<'_>) -> PyResult<String> {
        py.call_library(|| self.0.to_html())
    }

    /// The errors of the cells that could not be shown.
    #[getter]
    fn errors(&self) -> Vec<PyErr> {
        self.0.errors().map(exception).collect()
    }

    fn _repr_html_(&self, py: Python<'_>) -> PyResult<String> {
        py.call_library(|| self.0.to_html_fragment())
    }

    fn __repr__(&self) -> String {
        format!("<reelset.Preview with {} errors>", self.0.errors().count())
    }
}

/// `source` is a dataset, a video reader, or the path or URL of either.
#[pyfunction]
fn make_preview(
    source: &Bound<'_, PyAny>,
    opening: (SplitChoice, AccessArguments),
    rows: usize,
    spread: bool,
    frames: Option<usize>,
    height: u32,
) -> PyResult<PyPreview> {
    let mut options = PreviewOptions::new().with_rows(rows).with_spread(spread).with_height(height);
    if let Some(frames) = frames {
        options = options.with_frames(frames);
    }
    let py = source.py();
    let preview = if let Ok(dataset) = source.cast::<PyDataset>() {
        let dataset = &dataset.get().inner;
        interruptible(py, |cancel| Preview::of_dataset(dataset, &options.with_cancel(cancel)))
    } else if let Ok(reader) = source.cast::<PyVideoReader>() {
        reader.get().with(py, |reader| Preview::of_video(reader, &options))
    } else {
        let source = location(source)?;
        let (choice, access) = opening;
        let open = open_options(choice, access)?;
        interruptible(py, |cancel| Preview::open(&source, &open, &options.with_cancel(cancel)))
    };
    Ok(PyPreview(Arc::new(preview?)))
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyPreview>()?;
    module.add_function(wrap_pyfunction!(make_preview, module)?)
}
