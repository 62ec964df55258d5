//! Reading sound.

mod reader;

use pyo3::prelude::*;

pub(crate) use reader::{AudioArguments, PyAudioReader};

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyAudioReader>()
}
