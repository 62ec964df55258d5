//! Hands the library's log records to Python.
//!
//! Worker threads never take the GIL for a record. Records wait in the library's queue until a call
//! returns to Python, or looks for Ctrl-C while it waits.

use pyo3::prelude::*;
use reelset::internal::{collect_logs, log_level, take_log_records};

use crate::common::OrRaise;

/// Passes on the records that are waiting. It fails if a warning is set to raise.
pub(crate) fn deliver_logs() -> PyResult<()> {
    let records = take_log_records();
    if records.is_empty() {
        return Ok(());
    }
    let records: Vec<_> =
        records.into_iter().map(|record| (record.level, record.layer, record.message)).collect();
    Python::attach(|py| py.import("reelset._logging")?.call_method1("emit", (records,)).map(drop))
}

/// The level that `REELSET_LOG` names, if it is set.
#[pyfunction]
fn requested_log_level() -> PyResult<Option<String>> {
    log_level().or_raise()
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    collect_logs();
    module.add_function(wrap_pyfunction!(requested_log_level, module)?)
}
