//! Reading and writing videos.
//!
//! `reader` and `writer` are the two classes. `frames` lends decoded frames to NumPy and the other
//! frameworks, for the reader and for the loader.

mod frames;
mod reader;
mod writer;

use pyo3::prelude::*;

pub(crate) use frames::{Output, size_from_py};
pub(crate) use reader::{PyVideoReader, pixel_budget};

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyVideoReader>()?;
    module.add_class::<writer::PyVideoWriter>()?;
    module.add_function(wrap_pyfunction!(reader::container_clock, module)?)?;
    module.add_function(wrap_pyfunction!(reader::stream_header, module)?)?;
    module.add_function(wrap_pyfunction!(reader::restore_reader, module)?)
}
