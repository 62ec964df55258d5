//! Reading and writing videos.

mod frames;
mod reader;
mod writer;

use pyo3::prelude::*;

pub(crate) use frames::{Output, size_from_py};
pub(crate) use reader::PyVideoReader;

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyVideoReader>()?;
    module.add_class::<writer::PyVideoWriter>()?;
    module.add_function(wrap_pyfunction!(reader::restore_reader, module)?)
}
