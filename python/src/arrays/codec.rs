//! Zarr codecs that are written in Python, in the shape of numcodecs.
//!
//! The class is registered as a factory, and each config makes one instance of it. The threads that
//! code chunks take the GIL for each call.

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
    let own_id = id.clone();
    let make = move |config: &str| {
        let codec = Python::attach(|py| PythonCodec::new(&own_id, codec_class.bind(py), config));
        Ok(Arc::new(codec.map_err(from_callback)?) as Arc<dyn Codec>)
    };
    reelset::internal::register_zarr_codec(&id, make).or_raise()
}

impl PythonCodec {
    fn new(id: &str, codec_class: &Bound<'_, PyAny>, config: &str) -> PyResult<Self> {
        let made = helpers(codec_class.py())?.call_method1("make_codec", (codec_class, config))?;
        let (object, config) = made.extract()?;
        Ok(Self { id: id.to_owned(), config, object })
    }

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
