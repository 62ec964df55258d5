//! Datasets: opening, reading, deriving and writing.

mod file;
mod from_python;
mod pickle;
mod rows;
mod to_python;
mod write;

use pyo3::prelude::*;

pub(crate) use rows::PyDataset;
pub(crate) use to_python::Place;

use crate::common::Access;

fn helpers(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("reelset._values")
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyDataset>()?;
    module.add_class::<file::NativeFile>()?;
    module.add_function(wrap_pyfunction!(rows::open_dataset, module)?)?;
    module.add_function(wrap_pyfunction!(rows::concat_datasets, module)?)?;
    module.add_function(wrap_pyfunction!(pickle::restore_column, module)?)?;
    module.add_function(wrap_pyfunction!(write::write_splits, module)?)
}
