//! The Rust half of every feature class in `reelset._feature`.
//!
//! One class serves all types, a whole schema too, which is a struct. Options cross as JSON text.
//! A method that suits only one kind of type raises an error for the others.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCapsule};
use pyo3_arrow::ffi::to_schema_pycapsule;
use pyo3_arrow::{PyField, PySchema};
use reelset::feature::FileFeature;
use reelset::{ClassLabel, FeatureType, Features};

use super::column::InputColumn;
use super::decode::{decode_example, pair_to_py};
use super::encode::encode_cell;
use crate::common::{CallLibrary, OrRaise, RepoTokens, context, interruptible, invalid};

#[pyclass(frozen, eq, module = "reelset._reelset")]
#[derive(PartialEq)]
pub(super) struct NativeFeature(pub(super) FeatureType);

#[pymethods]
impl NativeFeature {
    /// From the state that `__getnewargs__` gives.
    #[new]
    fn new(state: &[u8]) -> PyResult<Self> {
        FeatureType::from_ipc(state).map(Self).or_raise()
    }

    /// The state that a pickle holds.
    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyBytes>,)> {
        Ok((PyBytes::new(py, &self.0.to_ipc().or_raise()?),))
    }

    #[staticmethod]
    fn from_json(text: &str) -> PyResult<Self> {
        let json = serde_json::from_str(text).map_err(|why| invalid(why.to_string()))?;
        FeatureType::from_json(&json).map(Self).or_raise()
    }

    #[staticmethod]
    fn from_yaml(text: &str) -> PyResult<Self> {
        Ok(Self(Features::from_yaml(text).or_raise()?.into()))
    }

    #[staticmethod]
    fn from_arrow_type(field: PyField) -> Self {
        Self(FeatureType::infer(field.as_ref()))
    }

    #[staticmethod]
    fn from_arrow_schema(schema: PySchema) -> PyResult<Self> {
        Ok(Self(Features::from_arrow_schema(schema.as_ref()).or_raise()?.into()))
    }

    #[staticmethod]
    fn from_fields(fields: Vec<(String, Bound<'_, Self>)>) -> Self {
        let fields = fields.into_iter().map(|(name, field)| (name, field.get().0.clone()));
        Self(FeatureType::Struct(fields.collect()))
    }

    /// The name of the class that wraps this.
    #[getter]
    fn kind(&self) -> &str {
        match &self.0 {
            FeatureType::Value(_) => "Value",
            FeatureType::ClassLabel(_) => "ClassLabel",
            FeatureType::List(_) => "List",
            FeatureType::Struct(_) => "Struct",
            FeatureType::File(_) => "FileFeature",
            other if other.is_json() => "Json",
            _ => "Foreign",
        }
    }

    /// A file feature's name and its options as JSON.
    fn file_options(&self) -> PyResult<(&str, String)> {
        let file = self.file()?;
        Ok((file.name(), serde_json::Value::Object(file.options().clone()).to_string()))
    }

    /// A struct's fields, or a list's item.
    fn parts(&self) -> Vec<(&str, Self)> {
        match &self.0 {
            FeatureType::Struct(fields) => {
                fields.iter().map(|(name, field)| (name, Self(field.clone()))).collect()
            }
            FeatureType::List(list) => vec![("item", Self(list.item().clone()))],
            _ => Vec::new(),
        }
    }

    fn to_json(&self) -> PyResult<String> {
        serde_json::to_string(&self.0).map_err(|why| invalid(why.to_string()))
    }

    fn to_yaml(&self) -> PyResult<String> {
        self.columns()?.to_yaml().or_raise()
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let capsule = match &self.0 {
            FeatureType::Struct(features) => {
                to_schema_pycapsule(py, features.arrow_schema().as_ref())?
            }
            other => to_schema_pycapsule(py, other.field(""))?,
        };
        Ok(capsule)
    }

    fn flatten(&self) -> Self {
        Self(match &self.0 {
            FeatureType::Struct(features) => features.flatten().into(),
            other => other.flatten(),
        })
    }

    fn class_index(&self, name: &str) -> PyResult<i64> {
        self.label()?.index(name).or_raise()
    }

    fn check_class(&self, index: i64) -> PyResult<i64> {
        self.label()?.check(index).or_raise()
    }

    fn class_name(&self, index: i64) -> PyResult<&str> {
        self.label()?.require_name(index).or_raise()
    }

    fn encode<'py>(&self, value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let py = value.py();
        let cell = encode_cell(self.file()?, value)?;
        let cell = py.call_library(|| cell.without_duplicate())?;
        pair_to_py(py, &cell)
    }

    fn decode<'py>(
        &self,
        value: &Bound<'py, PyAny>,
        tokens: Option<RepoTokens>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let file = self.file()?;
        file.require_decoding().or_raise()?;
        decode_example(file, value, &context(None, tokens, None)?)
    }

    fn cast<'py>(&self, column: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let input = InputColumn::extract(column)?;
        let cast = column.py().detach(|| self.0.cast_chunks(&input.field, &input.chunks));
        input.export(column, cast.or_raise()?, &self.0)
    }

    fn embed<'py>(
        &self,
        column: &Bound<'py, PyAny>,
        tokens: Option<RepoTokens>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let input = InputColumn::extract(column)?;
        let context = context(None, tokens, None)?;
        let embedded = interruptible(column.py(), |cancel| {
            self.0.embed_chunks(&input.field, &input.chunks, &context.with_cancel(cancel))
        })?;
        input.export(column, embedded, &self.0)
    }
}

impl NativeFeature {
    fn file(&self) -> PyResult<&FileFeature> {
        self.0.as_file().ok_or_else(|| invalid(format!("{} does not hold files", self.0)))
    }

    fn label(&self) -> PyResult<&ClassLabel> {
        match &self.0 {
            FeatureType::ClassLabel(label) => Ok(label),
            other => Err(invalid(format!("{other} has no classes"))),
        }
    }

    fn columns(&self) -> PyResult<&Features> {
        match &self.0 {
            FeatureType::Struct(features) => Ok(features),
            other => Err(invalid(format!("{other} has no columns"))),
        }
    }
}
