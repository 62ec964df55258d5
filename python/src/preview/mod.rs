//! Previews, and checking a dataset.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use reelset::{Dataset, OpenOptions, Preview, PreviewOptions, VerifyOptions};

use crate::common::{OrRaise, TokenArgument, context, exception, interruptible, location};
use crate::dataset::PyDataset;
use crate::video::PyVideoReader;

/// Thumbnails, values and errors of some rows, or frames of one video. It draws itself in a notebook.
#[pyclass(frozen, name = "Preview", module = "reelset")]
struct PyPreview(Preview);

#[pymethods]
impl PyPreview {
    /// Write a contact sheet or a web page, as the name ends in `.png` or `.html`.
    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.save(path)).or_raise()
    }

    /// A contact sheet, as a PNG file.
    fn to_png<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &py.detach(|| self.0.to_png()).or_raise()?))
    }

    /// One web page, with no scripts and no outside resources.
    fn to_html(&self, py: Python<'_>) -> PyResult<String> {
        py.detach(|| self.0.to_html()).or_raise()
    }

    /// The errors of the cells that could not be shown.
    #[getter]
    fn errors(&self) -> Vec<PyErr> {
        self.0.errors().map(exception).collect()
    }

    fn _repr_html_(&self, py: Python<'_>) -> PyResult<String> {
        py.detach(|| self.0.to_html_fragment()).or_raise()
    }

    fn __repr__(&self) -> String {
        format!("<reelset.Preview with {} errors>", self.0.errors().count())
    }
}

/// `split`, `name`, `revision` and `token`, as `reelset.open` takes them.
type Opening = (Option<String>, Option<String>, Option<String>, Option<TokenArgument>);

fn open_options((split, name, revision, token): Opening) -> PyResult<OpenOptions> {
    let options = OpenOptions::new().with_context(context(token, None, None)?);
    let options = split.into_iter().fold(options, OpenOptions::with_split);
    let options = name.into_iter().fold(options, OpenOptions::with_name);
    Ok(revision.into_iter().fold(options, OpenOptions::with_revision))
}

#[pyfunction]
fn make_preview(
    source: &Bound<'_, PyAny>,
    opening: Opening,
    rows: usize,
    spread: bool,
    frames: Option<usize>,
    height: u32,
) -> PyResult<PyPreview> {
    let options = PreviewOptions::new().with_rows(rows).with_spread(spread).with_height(height);
    let options = frames.into_iter().fold(options, PreviewOptions::with_frames);
    let py = source.py();
    if let Ok(dataset) = source.cast::<PyDataset>() {
        let dataset = &dataset.get().inner;
        interruptible(py, |cancel| Preview::of_dataset(dataset, &options.with_cancel(cancel)))
    } else if let Ok(reader) = source.cast::<PyVideoReader>() {
        reader.get().with(py, |reader| Preview::of_video(reader, &options))
    } else {
        let (source, open) = (location(source)?, open_options(opening)?);
        interruptible(py, |cancel| Preview::open(&source, &open, &options.with_cancel(cancel)))
    }
    .map(PyPreview)
}

/// For each split: its name, its rows, its files, those not decoded, and the errors.
type Findings = Vec<(Option<String>, usize, usize, usize, Vec<PyErr>)>;

#[pyfunction]
fn verify_splits(
    source: &Bound<'_, PyAny>,
    opening: Opening,
    threads: Option<usize>,
) -> PyResult<Findings> {
    let py = source.py();
    let splits: Vec<(Option<String>, Dataset)> = match source.cast::<PyDataset>() {
        Ok(dataset) => vec![(None, dataset.get().inner.clone())],
        Err(_) => {
            let (source, open) = (location(source)?, open_options(opening)?);
            let splits = py.detach(|| Dataset::open_splits(&source, &open)).or_raise()?;
            splits.into_iter().map(|(split, dataset)| (Some(split), dataset)).collect()
        }
    };
    let options = threads.into_iter().fold(VerifyOptions::new(), VerifyOptions::with_threads);
    let check = |(split, dataset): (_, Dataset)| {
        let report = interruptible(py, |cancel| {
            reelset::verify(&dataset, &options.clone().with_cancel(cancel))
        })?;
        let errors = report.errors.iter().map(exception).collect();
        Ok((split, dataset.len(), report.cells, report.undecoded, errors))
    };
    splits.into_iter().map(check).collect()
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyPreview>()?;
    module.add_function(wrap_pyfunction!(make_preview, module)?)?;
    module.add_function(wrap_pyfunction!(verify_splits, module)?)
}
