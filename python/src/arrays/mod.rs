//! Arrays and parameters: tensors, files, the two features and user codecs.
//!
//! Everything here passes through `tensor`, which converts between Python's arrays and `Tensor`. It
//! leaves the dealings with NumPy, torch and the others to `reelset._tensors`, and `memory` hands
//! Rust's memory to NumPy. On top of that, `file` and `npz` read and write files, `document`
//! converts nested values, `cells` serves the `Array` and `Parameters` features, `parameters` wraps
//! a `ParameterSet`, and `codec` lets a Python class act as a Zarr codec.

mod cells;
mod codec;
mod document;
mod file;
mod memory;
mod npz;
mod parameters;
mod tensor;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use reelset::serde::de::DeserializeOwned;
use reelset::{Error, ErrorKind};

pub(crate) use cells::{check_cell, decode, is_checkpoint, is_parameter_set, to_file};
pub(crate) use tensor::{tensor_from_py, tensor_to_py};

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<file::NativeArrayFile>()?;
    module.add_class::<npz::NativeNpzWriter>()?;
    module.add_class::<parameters::NativeParameterSet>()?;
    module.add_function(wrap_pyfunction!(cells::decode_array_column, module)?)?;
    module.add_function(wrap_pyfunction!(cells::open_array_cell, module)?)?;
    module.add_function(wrap_pyfunction!(codec::register_codec_class, module)?)?;
    module.add_function(wrap_pyfunction!(file::load_arrays, module)?)
}

/// Parses the JSON that our own Python code wrote from a caller's options.
fn from_json<T: DeserializeOwned>(text: &str) -> PyResult<T> {
    let value: serde_json::Value = serde_json::from_str(text).map_err(as_invalid)?;
    serde_json::from_value(value).map_err(as_invalid)
}

fn as_invalid(why: impl ToString) -> PyErr {
    crate::common::invalid(why.to_string())
}

/// An exception from a user's codec or model, on its way through the library. What is no
/// `Exception`, such as `KeyboardInterrupt`, is kept and raised again as it is.
fn from_callback(error: PyErr) -> Error {
    let message = error.to_string();
    if Python::attach(|py| error.is_instance_of::<PyException>(py)) {
        return Error::new(ErrorKind::Invalid, message);
    }
    crate::common::keep_interrupt(error);
    Error::new(ErrorKind::Cancelled, message)
}
