//! The Rust half of `reelset.ParameterSet`.
//!
//! Configs cross the border as JSON, and a pickle holds each config with its value as an array
//! file. A Python model is wrapped as a [`Model`], whose methods take the GIL.

use std::sync::{Arc, Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};
use reelset::feature::Array;
use reelset::format::{ArrayFile, paddle};
use reelset::{Context, Feature, Limits, Model, ParameterConfig, ParameterSet, Result, Tensor};

use super::cells::parameters_module;
use super::file::NativeArrayFile;
use super::tensor::{Exporter, tensor_from_py};
use super::{as_invalid, from_callback, from_json};
use crate::common::{self, CallLibrary, OrRaise};

/// The lock is taken only without the GIL, since a model's methods need the GIL under it.
#[pyclass(frozen, module = "reelset._reelset")]
pub(super) struct NativeParameterSet(Mutex<ParameterSet>);

impl From<ParameterSet> for NativeParameterSet {
    fn from(set: ParameterSet) -> Self {
        Self(Mutex::new(set))
    }
}

impl NativeParameterSet {
    /// Runs `work` on the set, under its lock and without the GIL.
    pub(super) fn with_set<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut ParameterSet) -> Result<T> + Send,
    ) -> PyResult<T> {
        py.call_library(|| work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

#[pymethods]
impl NativeParameterSet {
    /// From what `__getnewargs__` gives: each config with its value as a file, and the layout of
    /// nested state if there is one.
    #[new]
    #[pyo3(signature = (state, layout=None))]
    fn new(
        py: Python<'_>,
        state: Vec<(String, Bound<'_, PyBytes>)>,
        layout: Option<String>,
    ) -> PyResult<Self> {
        let mut set = ParameterSet::new();
        if let Some(layout) = layout {
            set.set_state_layout(&layout);
        }
        for (config, file) in state {
            let config = from_json(&config)?;
            let file = common::source(&file, &Context::new())?;
            py.call_library(|| set.insert(config, Array::new().open_file(file, &Context::new())?))?;
        }
        Ok(set.into())
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let set = self.with_set(py, |set| Ok(set.clone()))?;
        let mut state = Vec::new();
        for config in set.configs() {
            let file = py.call_library(|| Array::new().to_file(set.get(config.name())?))?;
            state.push((
                serde_json::to_string(config).map_err(as_invalid)?,
                PyBytes::new(py, &file),
            ));
        }
        match set.state_layout() {
            Some(layout) => (state, layout).into_pyobject(py),
            None => (state,).into_pyobject(py),
        }
    }

    #[staticmethod]
    fn from_configs(py: Python<'_>, configs: &str, seed: u64) -> PyResult<Self> {
        let configs: Vec<ParameterConfig> = from_json(configs)?;
        py.call_library(|| ParameterSet::from_configs(configs, seed)).map(Self::from)
    }

    #[staticmethod]
    fn from_model_config(py: Python<'_>, message: &[u8], seed: u64) -> PyResult<Self> {
        py.call_library(|| ParameterSet::from_model_config(message, seed)).map(Self::from)
    }

    #[staticmethod]
    fn from_arrays(py: Python<'_>, arrays: Vec<(String, Bound<'_, PyAny>)>) -> PyResult<Self> {
        let mut tensors = Vec::new();
        for (name, value) in arrays {
            match tensor_from_py(&value) {
                Ok(tensor) => tensors.push((name, tensor)),
                Err(error) => {
                    parameters_module(py)?.call_method1("name_array", (error.value(py), name))?;
                    return Err(error);
                }
            }
        }
        py.call_library(|| ParameterSet::from_tensors(tensors)).map(Self::from)
    }

    /// The JSON of one of Paddle's `ParameterConfig` messages.
    #[staticmethod]
    fn parse_config(message: &[u8]) -> PyResult<String> {
        let config = ParameterConfig::from_protobuf(message).or_raise()?;
        serde_json::to_string(&config).map_err(as_invalid)
    }

    fn names(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        self.with_set(py, |set| Ok(set.names().map(str::to_owned).collect()))
    }

    fn state_layout(&self, py: Python<'_>) -> PyResult<Option<String>> {
        self.with_set(py, |set| Ok(set.state_layout().map(str::to_owned)))
    }

    fn set_state_layout(&self, py: Python<'_>, layout: &str) -> PyResult<()> {
        self.with_set(py, |set| {
            set.set_state_layout(layout);
            Ok(())
        })
    }

    fn contains(&self, py: Python<'_>, name: &str) -> PyResult<bool> {
        self.with_set(py, |set| Ok(set.contains(name)))
    }

    fn config(&self, py: Python<'_>, name: &str) -> PyResult<String> {
        serde_json::to_string(&self.with_set(py, |set| set.config(name).cloned())?)
            .map_err(as_invalid)
    }

    fn shape(&self, py: Python<'_>, name: &str) -> PyResult<Vec<usize>> {
        self.with_set(py, |set| set.shape(name).map(Vec::from))
    }

    fn get<'py>(&self, py: Python<'py>, name: &str, library: &str) -> PyResult<Bound<'py, PyAny>> {
        Exporter::new(py, Some(library)).export(self.with_set(py, |set| set.get(name))?)
    }

    fn set(&self, name: &str, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let tensor = tensor_from_py(value)?;
        self.with_set(value.py(), |set| set.set(name, tensor))
    }

    fn attach(&self, model: Bound<'_, PyAny>) -> PyResult<Vec<String>> {
        let py = model.py();
        let model = Arc::new(PythonModel(model.unbind()));
        self.with_set(py, |set| set.attach(model))
    }

    fn equals(&self, py: Python<'_>, other: &Self) -> PyResult<bool> {
        let other = other.with_set(py, |set| Ok(set.clone()))?;
        self.with_set(py, |set| {
            if !set.configs().eq(other.configs()) || set.nested_layout() != other.nested_layout() {
                return Ok(false);
            }
            for name in set.names() {
                if set.get(name)? != other.get(name)? {
                    return Ok(false);
                }
            }
            Ok(true)
        })
    }

    fn to_file(&self, py: Python<'_>) -> PyResult<NativeArrayFile> {
        self.with_set(py, |set| ArrayFile::from_parameters(set)).map(NativeArrayFile)
    }

    fn serialize<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyBytes>> {
        let mut file = Vec::new();
        self.with_set(py, |set| paddle::write_parameter(&mut file, &set.get(name)?))?;
        Ok(PyBytes::new(py, &file))
    }

    fn deserialize(&self, name: &str, source: &Bound<'_, PyAny>) -> PyResult<()> {
        let file = common::source(source, &Context::new())?;
        self.with_set(source.py(), |set| {
            let value =
                paddle::read_parameter(&file, &Limits::default())?.reshape(set.shape(name)?)?;
            set.set(name, value)
        })
    }
}

/// An object with `shape`, `read` and `write`, and the name of the library whose arrays it takes.
struct PythonModel(Py<PyAny>);

impl Model for PythonModel {
    fn shape(&self, name: &str) -> Result<Option<Vec<usize>>> {
        Python::attach(|py| self.0.bind(py).call_method1("shape", (name,))?.extract())
            .map_err(from_callback)
    }

    fn read(&self, name: &str) -> Result<Tensor> {
        Python::attach(|py| tensor_from_py(&self.0.bind(py).call_method1("read", (name,))?))
            .map_err(from_callback)
    }

    fn write(&self, name: &str, value: &Tensor) -> Result<()> {
        Python::attach(|py| write_to_model(self.0.bind(py), name, value)).map_err(from_callback)
    }
}

fn write_to_model(model: &Bound<'_, PyAny>, name: &str, value: &Tensor) -> PyResult<()> {
    let library: Option<String> = match model.getattr_opt("library")? {
        Some(library) => Some(library.extract()?),
        None => None,
    };
    let value = Exporter::new(model.py(), library.as_deref()).export(value.clone())?;
    model.call_method1("write", (name, value))?;
    Ok(())
}
