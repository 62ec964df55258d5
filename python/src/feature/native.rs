//! The Rust half of every feature class in `reelset._feature`.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCapsule};
use pyo3_arrow::ffi::to_schema_pycapsule;
use pyo3_arrow::input::AnyArray;
use pyo3_arrow::{PyArray, PyChunkedArray, PyField, PySchema};
use reelset::arrow::array::{Array, ArrayRef, new_empty_array};
use reelset::arrow::datatypes::Field;
use reelset::arrow::ipc::reader::StreamReader;
use reelset::arrow::ipc::writer::StreamWriter;
use reelset::feature::FileFeature;
use reelset::{ClassLabel, Error, FeatureType, Features};

use super::cells;
use crate::common::{OrRaise, RepoTokens, context, interruptible, invalid};

#[pyclass(frozen, eq, module = "reelset._reelset")]
#[derive(PartialEq)]
pub(super) struct NativeFeature(pub(super) FeatureType);

#[pymethods]
impl NativeFeature {
    /// From the state that `__getnewargs__` gives.
    #[new]
    fn new(state: &[u8]) -> PyResult<Self> {
        let schema = StreamReader::try_new(state, None).map_err(Error::from).or_raise()?.schema();
        let features = Features::from_arrow_schema(&schema).or_raise()?;
        features.get("").cloned().map(Self).ok_or_else(|| invalid("this is no pickled feature"))
    }

    /// An Arrow schema, since JSON cannot spell an extension type.
    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyBytes>,)> {
        let schema = Features::new().with("", self.0.clone()).arrow_schema();
        let state = StreamWriter::try_new(Vec::new(), &schema).and_then(StreamWriter::into_inner);
        Ok((PyBytes::new(py, &state.map_err(Error::from).or_raise()?),))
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
            FeatureType::Struct(all) => {
                all.iter().map(|(name, f)| (name, Self(f.clone()))).collect()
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
        Ok(match &self.0 {
            FeatureType::Struct(features) => {
                to_schema_pycapsule(py, features.arrow_schema().as_ref())
            }
            other => to_schema_pycapsule(py, other.field("")),
        }?)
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
        let label = self.label()?;
        label.name(label.check(index).or_raise()?).ok_or_else(|| invalid("-1 stands for no class"))
    }

    fn encode<'py>(&self, value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let cell = cells::encode_cell(self.file()?, value)?;
        cells::pair(value.py(), &value.py().detach(|| cell.without_duplicate()).or_raise()?)
    }

    fn decode<'py>(
        &self,
        value: &Bound<'py, PyAny>,
        tokens: Option<RepoTokens>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let file = self.file()?;
        file.require_decoding().or_raise()?;
        cells::decode_now(file, value, &context(None, tokens, None)?)
    }

    fn cast<'py>(&self, column: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let input = Column::extract(column)?;
        let cast = column.py().detach(|| input.map(|field, chunk| self.0.cast(field, chunk)));
        input.export(column, cast.or_raise()?, &self.0)
    }

    fn embed<'py>(
        &self,
        column: &Bound<'py, PyAny>,
        tokens: Option<RepoTokens>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (input, context) = (Column::extract(column)?, context(None, tokens, None)?);
        let embedded = interruptible(column.py(), |cancel| {
            let context = context.with_cancel(cancel);
            input.map(|field, chunk| self.0.embed(field, chunk, &context))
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

/// An array, or the chunks of one, taken through the PyCapsule interface.
struct Column {
    field: Arc<Field>,
    chunks: Vec<ArrayRef>,
    is_chunked: bool,
}

impl Column {
    fn extract(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        if !value.hasattr("__arrow_c_array__")? && !value.hasattr("__arrow_c_stream__")? {
            let why = format!("expected an Arrow array, not {}", value.get_type().name()?);
            return Err(pyo3::exceptions::PyTypeError::new_err(why));
        }
        let any: AnyArray = value.extract()?;
        let is_chunked = matches!(any, AnyArray::Stream(_));
        let (mut chunks, field) = any.into_chunked_array()?.into_inner();
        if chunks.is_empty() {
            chunks.push(new_empty_array(field.data_type()));
        }
        Ok(Self { field, chunks, is_chunked })
    }

    fn map(
        &self,
        convert: impl Fn(&Field, &dyn Array) -> reelset::Result<Vec<ArrayRef>>,
    ) -> reelset::Result<Vec<ArrayRef>> {
        let (mut converted, mut first_row) = (Vec::new(), 0);
        for chunk in &self.chunks {
            let parts = convert(&self.field, chunk);
            converted.extend(parts.map_err(|error| error.renumbered(|row| first_row + row))?);
            first_row += chunk.len() as u64;
        }
        Ok(converted)
    }

    /// pyarrow's classes for those who came with them. An array stays one unless it had to be cut.
    fn export<'py>(
        &self,
        given: &Bound<'py, PyAny>,
        chunks: Vec<ArrayRef>,
        feature: &FeatureType,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, field) = (given.py(), Arc::new(feature.field(self.field.name())));
        let (result, constructor) = match &chunks[..] {
            [one] if !self.is_chunked => {
                (Bound::new(py, PyArray::new(one.clone(), field))?.into_any(), "array")
            }
            _ => (
                Bound::new(py, PyChunkedArray::try_new(chunks, field)?)?.into_any(),
                "chunked_array",
            ),
        };
        let module = given.get_type().module()?;
        match module.to_cow()?.split('.').next() {
            Some("pyarrow" | "datasets") => {
                py.import("pyarrow")?.call_method1(constructor, (result,))
            }
            _ => Ok(result),
        }
    }
}
