//! The native half of `reelset.push`.

use pyo3::prelude::*;
use reelset::PushOptions;
use reelset::internal::push_with_bar;

use crate::common::{TokenArgument, context, interruptible, location};
use crate::dataset::PyDataset;

/// The fields of `reelset.PushReport`, in order.
type Report = (String, String, Vec<String>, Vec<String>, u64);

#[pyfunction]
fn push_folder(
    folder: &Bound<'_, PyAny>,
    repo_id: &str,
    private: bool,
    revision: Option<String>,
    token: Option<TokenArgument>,
    is_lone_split: bool,
) -> PyResult<Report> {
    let py = folder.py();
    let folder = location(folder)?;
    let context = context(token, None, None)?;
    let mut options = PushOptions::new().with_private(private).with_lone_split(is_lone_split);
    if let Some(revision) = revision {
        options = options.with_revision(revision);
    }
    let report = interruptible(py, |cancel| {
        push_with_bar(&folder, repo_id, options.with_context(context.with_cancel(cancel)))
    })?;
    Ok((report.url, report.commit, report.changed, report.deleted, report.sent_bytes))
}

/// The split that a dataset was opened as. A view has none.
#[pyfunction]
fn opened_split(dataset: &Bound<'_, PyDataset>) -> Option<String> {
    dataset.get().inner.origin().map(|(_, split)| split.to_owned())
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(push_folder, module)?)?;
    module.add_function(wrap_pyfunction!(opened_split, module)?)
}
