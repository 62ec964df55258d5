//! Zarr codecs that are written in Python, in the shape of numcodecs.

use std::sync::Arc;

use pyo3::prelude::*;
use reelset::format::zarr::Codec;
use reelset::{Error, ErrorKind, Result, Tensor};

use super::from_callback;
use super::tensor::{helpers, tensor_from_py, tensor_to_py};
use crate::common::OrRaise;

#[derive(Debug)]
struct PythonCodec {
    id: String,
    config: String,
    object: Py<PyAny>,
}

#[pyfunction]
pub(super) fn register_codec_class(id: String, codec_class: Py<PyAny>) -> PyResult<()> {
    let key = id.clone();
    let make = move |config: &str| {
        let made = Python::attach(|py| {
            let made = helpers(py)?.call_method1("make_codec", (&codec_class, config))?;
            let (object, config): (Py<PyAny>, String) = made.extract()?;
            Ok(PythonCodec { id: id.clone(), config, object })
        });
        made.map(|codec| Arc::new(codec) as _).map_err(from_callback)
    };
    reelset::internal::register_zarr_codec(&key, make).or_raise()
}

impl PythonCodec {
    fn call(&self, method: &str, buffer: Tensor) -> Result<Tensor> {
        let result = Python::attach(|py| {
            let result = self.object.bind(py).call_method1(method, (tensor_to_py(py, buffer)?,))?;
            tensor_from_py(&helpers(py)?.call_method1("flat_buffer", (result,))?)
        });
        result.map_err(from_callback)
    }
}

impl Codec for PythonCodec {
    fn id(&self) -> &str {
        &self.id
    }

    fn config(&self) -> String {
        self.config.clone()
    }

    fn from_config(_: &str) -> Result<Self> {
        Err(Error::new(ErrorKind::Unsupported, "a Python codec is made by its own class"))
    }

    fn encode(&self, buffer: Tensor) -> Result<Tensor> {
        self.call("encode", buffer)
    }

    /// numcodecs has no way to pass the bound on; the pipeline checks the size that comes out.
    fn decode(&self, buffer: Tensor, _: usize) -> Result<Tensor> {
        self.call("decode", buffer)
    }
}
