//! Files of arrays: opening, loading and saving.
//!
//! All reading and writing happens without the GIL. Saving, and loading what may be large, also run
//! on a thread of their own, so that Ctrl-C can stop them.

use std::io::Cursor;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use reelset::format::{ArrayFile, Format, SaveOptions, msgpack};
use reelset::{Blob, Cancel, Context, ParameterSet, Result};

use super::cells::parameters_module;
use super::document::{self, Leaves};
use super::from_json;
use super::parameters::NativeParameterSet;
use super::tensor::Exporter;
use crate::common::{self, CallLibrary, OrRaise, TokenArgument, interruptible};

/// What a caller gave to read from. A location may be a folder, so it is not opened as a file.
enum ArraySource {
    Location(String),
    File(Blob),
}

impl ArraySource {
    fn of(source: &Bound<'_, PyAny>, context: &Context) -> PyResult<Self> {
        if common::bytes(source)?.is_none() && source.extract::<PathBuf>().is_ok() {
            return common::location(source).map(Self::Location);
        }
        common::source(source, context).map(Self::File)
    }

    fn open(self, context: &Context, flax: bool) -> Result<ArrayFile> {
        let file = match self {
            Self::Location(location) => ArrayFile::open(&location, context)?,
            Self::File(blob) => ArrayFile::from_blob(blob, context)?,
        };
        if flax { file.decode_flax() } else { Ok(file) }
    }

    /// Whether reading may take long enough for Ctrl-C to be worth a thread.
    fn may_be_slow(&self) -> bool {
        const MAX_QUICK_LEN: u64 = 1 << 20;
        match self {
            Self::File(blob) => blob.len() > MAX_QUICK_LEN,
            // An index is small, however large its shards are.
            Self::Location(path) if path.ends_with(".json") => true,
            Self::Location(path) => match std::fs::metadata(path) {
                Ok(metadata) => !metadata.is_file() || metadata.len() > MAX_QUICK_LEN,
                // It may be a URL.
                Err(_) => true,
            },
        }
    }
}

/// Reads everything, and closes the file first, so that each array's memory can be handed over.
#[pyfunction]
pub(super) fn load_arrays<'py>(
    source: &Bound<'py, PyAny>,
    library: &str,
    token: Option<TokenArgument>,
    flax: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let py = source.py();
    let context = common::context(token, None, None)?;
    let origin = ArraySource::of(source, &context)?;
    let is_slow = origin.may_be_slow();
    let load = |cancel: Cancel| -> Result<Loaded> {
        let file = origin.open(&context.with_cancel(cancel), flax)?;
        if file.holds_nested_state() {
            return file.to_parameters().map(Loaded::State);
        }
        file.to_document().map(Loaded::Document)
    };
    let loaded =
        if is_slow { interruptible(py, load) } else { py.call_library(|| load(Cancel::new())) };
    match loaded? {
        Loaded::Document(value) => document::to_py(value, &mut Exporter::new(py, Some(library))),
        Loaded::State(set) => {
            let arguments = (NativeParameterSet::from(set), library);
            parameters_module(py)?.call_method1("read_state", arguments)
        }
    }
}

enum Loaded {
    Document(msgpack::Value),
    /// Python reads its arrays, as it puts them in their places.
    State(ParameterSet),
}

#[pyclass(frozen, module = "reelset._reelset")]
pub(super) struct NativeArrayFile(pub(super) ArrayFile);

#[pymethods]
impl NativeArrayFile {
    #[new]
    fn new(source: &Bound<'_, PyAny>, token: Option<TokenArgument>, flax: bool) -> PyResult<Self> {
        let context = common::context(token, None, None)?;
        let origin = ArraySource::of(source, &context)?;
        source.py().call_library(|| origin.open(&context, flax)).map(Self)
    }

    #[staticmethod]
    fn from_value(value: &Bound<'_, PyAny>, as_arrays: bool) -> PyResult<Self> {
        let leaves = if as_arrays { Leaves::Arrays } else { Leaves::Plain };
        ArrayFile::from_document(&document::from_py(value, leaves, 0)?).map(Self).or_raise()
    }

    /// The format that a file of this name is written in.
    #[staticmethod]
    fn format_of(path: &str) -> Option<String> {
        Format::from_path(path).map(String::from)
    }

    /// A path or URL as it opens the same file from any folder.
    #[staticmethod]
    fn absolute(source: &Bound<'_, PyAny>) -> PyResult<String> {
        Ok(common::absolute(common::location(source)?))
    }

    fn format(&self) -> Option<String> {
        self.0.format().map(String::from)
    }

    fn names(&self) -> Vec<&str> {
        self.0.names().collect()
    }

    fn only_name(&self) -> PyResult<&str> {
        self.0.only_name().or_raise()
    }

    fn info(&self, py: Python<'_>, name: &str) -> PyResult<(String, Vec<usize>)> {
        let info = py.call_library(|| self.0.info(name))?;
        Ok((info.dtype().to_string(), info.shape().to_vec()))
    }

    fn dimension_names(&self, py: Python<'_>, name: &str) -> PyResult<Vec<Option<String>>> {
        py.call_library(|| self.0.dimension_names(name))
    }

    fn get<'py>(
        &self,
        py: Python<'py>,
        name: &str,
        rows: Option<(usize, usize)>,
        library: &str,
    ) -> PyResult<Bound<'py, PyAny>> {
        let tensor = py.detach(|| match rows {
            Some((start, end)) => self.0.get_rows(name, start..end),
            None => self.0.get(name),
        });
        Exporter::new(py, Some(library)).export(tensor.or_raise()?)
    }

    fn metadata(&self, py: Python<'_>) -> PyResult<String> {
        py.call_library(|| self.0.metadata())
    }

    fn to_parameters(&self, py: Python<'_>) -> PyResult<NativeParameterSet> {
        py.call_library(|| self.0.to_parameters()).map(NativeParameterSet::from)
    }

    /// Writes to a path or URL, and returns the notes on what was changed.
    fn save(
        &self,
        py: Python<'_>,
        location: &str,
        options: SaveArguments,
    ) -> PyResult<Vec<String>> {
        let options = options.parse()?;
        let report = interruptible(py, |cancel| {
            self.0.clone().with_cancel(cancel).save(location, &options)
        })?;
        Ok(report.notes)
    }

    /// The bytes for a file object of this name, and the notes on what was changed.
    fn to_bytes<'py>(
        &self,
        py: Python<'py>,
        name: PathBuf,
        options: SaveArguments,
    ) -> PyResult<(Bound<'py, PyBytes>, Vec<String>)> {
        let options = options.parse()?;
        let mut bytes = Cursor::new(Vec::new());
        let report = interruptible(py, |cancel| {
            let file = self.0.clone().with_cancel(cancel);
            file.write_named(&mut bytes, &name.to_string_lossy(), &options)
        })?;
        Ok((PyBytes::new(py, bytes.get_ref()), report.notes))
    }
}

/// The options of `reelset.save`, as a dict.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct SaveArguments {
    format: Option<String>,
    /// Zarr's options as JSON.
    zarr: String,
    compress: bool,
    overwrite: bool,
}

impl SaveArguments {
    fn parse(self) -> PyResult<SaveOptions> {
        let mut options = SaveOptions::new()
            .with_zarr(from_json(&self.zarr)?)
            .with_compress(self.compress)
            .with_overwrite(self.overwrite);
        if let Some(format) = self.format {
            options = options.with_format(format.parse().or_raise()?);
        }
        Ok(options)
    }
}
