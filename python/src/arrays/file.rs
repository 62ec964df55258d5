//! Files of arrays: opening, loading and saving.

use std::fs::File;
use std::io::{BufWriter, Cursor};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use reelset::format::{ArrayFile, Format, SaveOptions, npz};
use reelset::{Blob, Cancel, Context, Error, Result};

use super::document;
use super::from_json;
use super::parameters::NativeParameterSet;
use super::tensor::{Exporter, tensor_from_py};
use crate::common::{self, OrRaise, TokenArgument, interruptible, invalid};

/// What a caller gave to read from. A location may be a folder, so it is not opened as a file.
enum Origin {
    Location(String),
    File(Blob),
}

impl Origin {
    fn of(source: &Bound<'_, PyAny>, context: &Context) -> PyResult<Self> {
        if common::bytes(source)?.is_none() && source.extract::<PathBuf>().is_ok() {
            return common::location(source).map(Self::Location);
        }
        common::source(source, context).map(Self::File)
    }

    fn open(self, context: &Context) -> Result<ArrayFile> {
        match self {
            Self::Location(location) => ArrayFile::open(&location, context),
            Self::File(blob) => ArrayFile::from_blob(blob, context),
        }
    }

    /// Whether reading may take long enough for Ctrl-C to be worth a thread.
    fn may_be_slow(&self) -> bool {
        const LARGE: u64 = 1 << 20;
        match self {
            Self::File(blob) => blob.len() > LARGE,
            Self::Location(path) => {
                !std::fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() <= LARGE)
            }
        }
    }
}

/// Reads everything, and closes the file first, so that each array's memory can be handed over.
#[pyfunction]
pub(super) fn load_arrays<'py>(
    source: &Bound<'py, PyAny>,
    library: &str,
    token: Option<TokenArgument>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, context) = (source.py(), common::context(token, None, None)?);
    let origin = Origin::of(source, &context)?;
    let is_slow = origin.may_be_slow();
    let load = |cancel: Cancel| origin.open(&context.with_cancel(cancel))?.to_document();
    let loaded = if is_slow {
        interruptible(py, load)
    } else {
        py.detach(|| load(Cancel::new())).or_raise()
    };
    document::to_py(loaded?, &mut Exporter::new(py, Some(library)))
}

#[pyclass(frozen, module = "reelset._reelset")]
pub(super) struct NativeArrayFile(pub(super) ArrayFile);

#[pymethods]
impl NativeArrayFile {
    #[new]
    fn new(source: &Bound<'_, PyAny>, token: Option<TokenArgument>) -> PyResult<Self> {
        let context = common::context(token, None, None)?;
        let origin = Origin::of(source, &context)?;
        source.py().detach(|| origin.open(&context)).map(Self).or_raise()
    }

    #[staticmethod]
    fn from_value(value: &Bound<'_, PyAny>, as_arrays: bool) -> PyResult<Self> {
        ArrayFile::from_document(&document::from_py(value, as_arrays, 0)?).map(Self).or_raise()
    }

    /// The format that a file of this name is written in.
    #[staticmethod]
    fn format_of(path: &str) -> Option<String> {
        Format::from_path(path).map(String::from)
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
        let info = py.detach(|| self.0.info(name)).or_raise()?;
        Ok((info.dtype().to_string(), info.shape().to_vec()))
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

    fn metadata(&self) -> PyResult<String> {
        self.0.metadata().or_raise()
    }

    fn to_parameters(&self, py: Python<'_>) -> PyResult<NativeParameterSet> {
        py.detach(|| self.0.to_parameters()).map(NativeParameterSet::from).or_raise()
    }

    /// Writes to a location, or else gives the bytes; with the notes on what was changed.
    fn save<'py>(
        &self,
        py: Python<'py>,
        location: Option<String>,
        format: Option<&str>,
        zarr: &str,
        compress: bool,
        overwrite: bool,
    ) -> PyResult<(Bound<'py, PyBytes>, Vec<String>)> {
        let options = SaveOptions::new().with_zarr(from_json(zarr)?);
        let options = options.with_compress(compress).with_overwrite(overwrite);
        let format: Option<Format> = format.map(str::parse).transpose().or_raise()?;
        let options = format.into_iter().fold(options, SaveOptions::with_format);
        let mut bytes = Cursor::new(Vec::new());
        let report = interruptible(py, |cancel| {
            let file = self.0.clone().with_cancel(cancel);
            match &location {
                Some(location) => file.save(location, &options),
                None => file.write(&mut bytes, options.format_for("")?, &options),
            }
        })?;
        Ok((PyBytes::new(py, bytes.get_ref()), report.notes))
    }
}

/// Writes to a scratch file, which the Python class moves or copies to its target.
#[pyclass(frozen, module = "reelset._reelset")]
pub(super) struct NativeNpzWriter(Mutex<Option<npz::Writer<BufWriter<File>>>>);

#[pymethods]
impl NativeNpzWriter {
    #[new]
    fn new(scratch: PathBuf, compress: bool) -> PyResult<Self> {
        let file = File::create_new(scratch).map_err(Error::from).or_raise()?;
        Ok(Self(Mutex::new(Some(npz::Writer::new(BufWriter::new(file)).with_compress(compress)))))
    }

    fn add(&self, value: &Bound<'_, PyAny>, name: Option<&str>) -> PyResult<()> {
        let tensor = tensor_from_py(value)?;
        let added = value.py().detach(|| {
            let mut writer = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            writer.as_mut().map(|writer| match name {
                Some(name) => writer.insert(name, &tensor),
                None => writer.append(&tensor),
            })
        });
        added.ok_or_else(|| invalid("the writer is closed"))?.or_raise()
    }

    /// Whether it was still open.
    fn finish(&self, py: Python<'_>) -> PyResult<bool> {
        let finish = || -> Result<bool> {
            let writer = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
            let Some(writer) = writer else { return Ok(false) };
            writer.finish()?.into_inner().map_err(std::io::Error::from)?.sync_all()?;
            Ok(true)
        };
        py.detach(finish).or_raise()
    }
}
