//! Bindings for checking a dataset.

use pyo3::prelude::*;
use reelset::{Dataset, VerifyOptions};

use crate::common::{Access, Choice, OrRaise, exception, interruptible, location, open_options};
use crate::dataset::PyDataset;

/// For each split: its name, its rows, its files, those not decoded, and the errors.
type Findings = Vec<(Option<String>, usize, usize, usize, Vec<PyErr>)>;

#[pyfunction]
fn verify_splits(
    source: &Bound<'_, PyAny>,
    opening: (Choice, Access),
    threads: Option<usize>,
) -> PyResult<Findings> {
    let py = source.py();
    let splits: Vec<(Option<String>, Dataset)> = match source.cast::<PyDataset>() {
        Ok(dataset) => vec![(None, dataset.get().inner.clone())],
        Err(_) => {
            let (source, open) = (location(source)?, open_options(opening.0, opening.1)?);
            let splits = py.detach(|| Dataset::open_splits(&source, &open)).or_raise()?;
            splits.into_iter().map(|(split, dataset)| (Some(split), dataset)).collect()
        }
    };
    let options = threads.into_iter().fold(VerifyOptions::new(), VerifyOptions::with_threads);
    let check = |(split, dataset): (_, Dataset)| {
        let report = interruptible(py, |cancel| {
            reelset::verify(&dataset, &options.clone().with_cancel(cancel))
        })?;
        let errors = report.bad.iter().map(exception).collect();
        Ok((split, report.rows, report.cells, report.undecoded, errors))
    };
    splits.into_iter().map(check).collect()
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(verify_splits, module)?)
}
