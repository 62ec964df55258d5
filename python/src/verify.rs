//! The native half of `reelset.verify`: one report for each split.

use pyo3::prelude::*;
use reelset::{Dataset, VerifyOptions};

use crate::common::{
    AccessArguments, CallLibrary, SplitChoice, exception, interruptible, location, open_options,
};
use crate::dataset::PyDataset;

/// A split's name, its counts of rows, of files and of undecoded files, its errors and its gaps.
type SplitReport = (Option<String>, usize, usize, usize, Vec<PyErr>, Vec<String>);

#[pyfunction]
fn verify_splits(
    source: &Bound<'_, PyAny>,
    opening: (SplitChoice, AccessArguments),
    threads: Option<usize>,
    tolerance: Option<f64>,
) -> PyResult<Vec<SplitReport>> {
    let mut options = VerifyOptions::new();
    if let Some(threads) = threads {
        options = options.with_threads(threads);
    }
    if let Some(seconds) = tolerance {
        options = options.with_tolerance(seconds);
    }
    let mut reports = Vec::new();
    for (split, dataset) in splits_of(source, opening)? {
        let report = interruptible(source.py(), |cancel| {
            reelset::verify(&dataset, &options.clone().with_cancel(cancel))
        })?;
        let errors = report.bad.iter().map(exception).collect();
        reports.push((
            split,
            report.rows,
            report.cells,
            report.undecoded,
            errors,
            report.unchecked,
        ));
    }
    Ok(reports)
}

/// The splits at a path or URL. A dataset that is open already is one split with no name.
fn splits_of(
    source: &Bound<'_, PyAny>,
    (choice, access): (SplitChoice, AccessArguments),
) -> PyResult<Vec<(Option<String>, Dataset)>> {
    if let Ok(dataset) = source.cast::<PyDataset>() {
        return Ok(vec![(None, dataset.get().inner.clone())]);
    }
    let location = location(source)?;
    let options = open_options(choice, access)?;
    let splits = source.py().call_library(|| Dataset::open_splits(&location, &options))?;
    Ok(splits.into_iter().map(|(split, dataset)| (Some(split), dataset)).collect())
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(verify_splits, module)?)
}
