//! Arrays and parameters: tensors, files, the two features and user codecs.

mod cells;
mod codec;
mod document;
mod file;
mod memory;
mod parameters;
mod tensor;

use pyo3::prelude::*;

pub(crate) use cells::{check_cell, decode, to_file};
pub(crate) use tensor::tensor_to_py;

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<file::NativeArrayFile>()?;
    module.add_class::<file::NativeNpzWriter>()?;
    module.add_class::<parameters::NativeParameterSet>()?;
    module.add_function(wrap_pyfunction!(cells::decode_array_column, module)?)?;
    module.add_function(wrap_pyfunction!(cells::open_array_cell, module)?)?;
    module.add_function(wrap_pyfunction!(codec::register_codec_class, module)?)?;
    module.add_function(wrap_pyfunction!(file::load_arrays, module)?)
}

/// Parses the JSON that our own Python code wrote from a caller's options.
fn from_json<T: reelset::serde::de::DeserializeOwned>(text: &str) -> PyResult<T> {
    let value: serde_json::Value = serde_json::from_str(text).map_err(as_invalid)?;
    serde_json::from_value(value).map_err(as_invalid)
}

fn as_invalid(why: impl ToString) -> PyErr {
    crate::common::invalid(why.to_string())
}

/// An exception from a user's codec or model, on its way through the library.
fn from_callback(error: PyErr) -> reelset::Error {
    let is_interrupt =
        Python::attach(|py| error.is_instance_of::<pyo3::exceptions::PyKeyboardInterrupt>(py));
    let kind =
        if is_interrupt { reelset::ErrorKind::Cancelled } else { reelset::ErrorKind::Invalid };
    reelset::Error::new(kind, error.to_string())
}
