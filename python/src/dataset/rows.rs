//! `reelset.Dataset`.
//!
//! It wraps the library's `Dataset`, together with the recipe that makes it again from a pickle. Rows
//! are read without the GIL, and then converted with it.

use numpy::{PyArray1, PyReadonlyArray1};
use std::collections::BTreeMap;

use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict, PyList, PyRange, PyRangeMethods, PySlice, PyString, PyTuple};
use pyo3_arrow::ffi::to_schema_pycapsule;
use reelset::arrow::array::{Array, AsArray, BooleanArray};
use reelset::{Blob, CellChecksum, Dataset, Error, ErrorKind, TestSplit};

use super::file::NativeFile;
use super::from_python::{ChunkedColumn, to_column, to_declared_column};
use super::helpers;
use super::pickle::Recipe;
use super::stream::arrow_stream;
use super::to_python::ValueLocation;
use crate::build::TableArguments;
use crate::common::{self, AccessArguments, CallLibrary, OrRaise, exception, invalid};
use crate::feature::{feature_from_py, feature_to_py, features_to_py};

/// How many values of a column are read at a time.
const ROWS_PER_READ: usize = 4096;

/// The rows of one split. `reelset.open` makes one.
///
/// `ds[7]` is a dict, in which a video is a `VideoReader` that opens on first use and a null is
/// `None`. `ds["label"]` is a list, and a slice or a list of rows gives a dict of lists. Arrow
/// libraries take it as a stream: `pyarrow.table(ds)`.
///
/// Methods that give a new dataset read nothing. Threads may share one, and it pickles as its
/// location and the steps since, so it can go to `DataLoader` workers.
#[pyclass(name = "Dataset", module = "reelset", frozen)]
pub(crate) struct PyDataset {
    pub(crate) inner: Dataset,
    pub(super) recipe: Recipe,
}

/// `fingerprint` and `files` are those of a pickled dataset, which must not have changed since.
/// `reading` has the arguments about tables, and `webdataset`.
#[pyfunction]
#[pyo3(signature = (source, choice, access, fingerprint, files=None, reading=None))]
pub(super) fn open_dataset(
    source: &Bound<'_, PyAny>,
    choice: common::SplitChoice,
    access: AccessArguments,
    fingerprint: Option<String>,
    files: Option<BTreeMap<String, String>>,
    reading: Option<Bound<'_, PyTuple>>,
) -> PyResult<PyDataset> {
    let py = source.py();
    let source = common::location(source)?;
    let (_, name, _) = choice.clone();
    let mut options = common::open_options(choice, access.clone())?;
    if let Some(reading) = &reading {
        let (tables, webdataset): (TableArguments, bool) = reading.extract()?;
        options = options.with_metadata(tables.options()?).with_webdataset(webdataset);
    }
    if fingerprint.is_some() {
        options = options.quiet();
    }
    let mut inner = py.call_library(|| Dataset::open_with(&source, &options))?;
    if let Some(pickled) = fingerprint
        && pickled != inner.fingerprint()
    {
        let earlier = py.call_library(|| inner.as_it_was(&pickled))?;
        inner = earlier
            .ok_or_else(|| invalid("the dataset's files have changed since it was pickled"))?;
    }
    if let Some(files) = files {
        py.call_library(|| inner.check_same_files(&files))?;
    }
    // The location is pinned to a commit, so a pickle needs no revision.
    let (location, split) = inner.origin().ok_or_else(|| invalid("the dataset has no location"))?;
    let arguments =
        (location, (split, name, py.None()), access, inner.fingerprint(), inner.file_checksums());
    let arguments = arguments.into_pyobject(py)?;
    let arguments = Vec::from_iter(arguments.iter().chain(reading.map(Bound::into_any)));
    Ok(PyDataset { recipe: Recipe::Open(PyTuple::new(py, arguments)?.unbind()), inner })
}

#[pyfunction]
#[pyo3(signature = (parts, unify=false))]
pub(super) fn concat_datasets(
    parts: Vec<Bound<'_, PyDataset>>,
    unify: bool,
) -> PyResult<PyDataset> {
    let datasets = parts.iter().map(|part| &part.get().inner);
    let inner = if unify { Dataset::concat_unified(datasets) } else { Dataset::concat(datasets) };
    Ok(PyDataset { inner: inner.or_raise()?, recipe: Recipe::concat(&parts, unify) })
}

/// One name, or a sequence of them.
pub(super) fn column_names(names: &Bound<'_, PyAny>) -> PyResult<Vec<String>> {
    match names.extract::<String>() {
        Ok(name) => Ok(vec![name]),
        Err(_) => names.extract(),
    }
}

impl PyDataset {
    pub(super) fn with_chunked_column(
        parent: Bound<'_, Self>,
        column: ChunkedColumn,
    ) -> PyResult<Self> {
        let inner = parent.get().inner.with_chunks(&column.field, &column.chunks).or_raise()?;
        Ok(Self { inner, recipe: Recipe::with_column(&parent, column) })
    }

    fn filtered(this: &Bound<'_, Self>, flags: Vec<bool>) -> PyResult<Self> {
        let py = this.py();
        let dataset = &this.get().inner;
        let inner = py.call_library(|| dataset.filter(&BooleanArray::from(flags.clone())))?;
        let recipe = Recipe::method(this, "filter", (PyArray1::from_vec(py, flags),))?;
        Ok(Self { inner, recipe })
    }

    /// A negative index counts from the end.
    fn row_index(&self, row: i64) -> PyResult<usize> {
        let len = self.inner.len() as i64;
        if (-len..len).contains(&row) {
            return Ok(row.rem_euclid(len) as usize);
        }
        let why = format!("row {row} is out of range: the dataset has {len} rows");
        Err(exception(&Error::new(ErrorKind::OutOfRange, why)))
    }

    fn row_indexes(&self, rows: &Bound<'_, PyAny>) -> PyResult<Vec<usize>> {
        let rows = helpers(rows.py())?.call_method1("as_rows", (rows,))?;
        let rows = rows.extract::<PyReadonlyArray1<i64>>()?;
        rows.as_array().iter().map(|row| self.row_index(*row)).collect()
    }

    /// Turns a slice of this dataset into a range, and leaves anything else as it is.
    fn slice_to_range<'py>(&self, rows: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        if !rows.is_instance_of::<PySlice>() {
            return Ok(rows.clone());
        }
        PyRange::new(rows.py(), 0, self.inner.len() as isize)?.get_item(rows)
    }

    fn row_as_dict<'py>(&self, py: Python<'py>, row: usize) -> PyResult<Bound<'py, PyAny>> {
        // `list(dataset)` runs no Python code between its rows.
        py.check_signals()?;
        let dataset = &self.inner;
        let values = py.call_library(|| dataset.stored_row(row))?;
        let dict = PyDict::new(py);
        for (value, (column, feature)) in values.into_iter().zip(dataset.features().iter()) {
            let object =
                ValueLocation { dataset, row, column }.convert(py, value, Some(feature))?;
            dict.set_item(column, object)?;
        }
        Ok(dict.into_any())
    }

    fn column_as_list<'py>(
        &self,
        py: Python<'py>,
        column: &str,
        rows: &[usize],
    ) -> PyResult<Bound<'py, PyAny>> {
        let dataset = &self.inner;
        if rows.is_empty() {
            // An unknown column is an error even with no rows.
            dataset.values(column, rows).or_raise()?;
        }
        let feature = dataset.features().get(column);
        let list = PyList::empty(py);
        for rows in rows.chunks(ROWS_PER_READ) {
            let values = py.call_library(|| dataset.values(column, rows))?;
            for (value, &row) in values.into_iter().zip(rows) {
                py.check_signals()?;
                list.append(ValueLocation { dataset, row, column }.convert(py, value, feature)?)?;
            }
        }
        Ok(list.into_any())
    }

    /// The file in a cell of `column`, or of the only column of videos.
    fn open_blob(
        &self,
        row: usize,
        column: Option<String>,
        item: Option<usize>,
    ) -> Result<Blob, Error> {
        let column = match column {
            Some(column) => column,
            None => self.inner.only_column("Video")?,
        };
        let Some(blob) = self.inner.blob(row, &column, item)? else {
            let error = Error::new(ErrorKind::Invalid, "the cell is null");
            return Err(self.inner.locate_error(error, row, &column));
        };
        Ok(blob)
    }
}

#[pymethods]
impl PyDataset {
    fn __len__(&self) -> usize {
        self.inner.len()
    }

    fn __getitem__<'py>(
        this: &Bound<'py, Self>,
        key: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let Some(output) = this.get().recipe.output() else { return this.get().read(key) };
        let arguments = (output.to_string(), this.getattr("_read")?, key);
        this.py().import("reelset._row_output")?.call_method1("read_as", arguments)
    }

    /// The same rows, with the arrays of another library. Its name is in users' pickles.
    #[pyo3(name = "_with_output")]
    fn with_output(this: &Bound<'_, Self>, output: &str) -> PyResult<Self> {
        Ok(Self { inner: this.get().inner.clone(), recipe: Recipe::with_output(this, output)? })
    }

    /// What `__getitem__` gives, with NumPy's arrays.
    #[pyo3(name = "_read")]
    fn read<'py>(&self, key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let py = key.py();
        if let Ok(column) = key.cast::<PyString>() {
            let rows: Vec<_> = (0..self.inner.len()).collect();
            return self.column_as_list(py, column.to_str()?, &rows);
        }
        let is_several = key.len().is_ok() || key.is_instance_of::<PySlice>();
        if !is_several {
            return self.row_as_dict(py, self.row_index(key.extract()?)?);
        }
        let rows = self.row_indexes(&self.slice_to_range(key)?)?;
        let columns = PyDict::new(py);
        for (column, _) in self.inner.features().iter() {
            columns.set_item(column, self.column_as_list(py, column, &rows)?)?;
        }
        Ok(columns.into_any())
    }

    fn __iter__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let rows = PyRange::new(this.py(), 0, this.get().inner.len() as isize)?;
        this.py().import("builtins")?.call_method1("map", (this.getattr("__getitem__")?, rows))
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.inner)
    }

    fn _repr_html_<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("reelset._preview")?.call_method1("notebook_html", (this,))
    }

    fn __reduce__(&self, py: Python<'_>) -> PyResult<(Py<PyAny>, Py<PyTuple>)> {
        self.recipe.reduce(py)
    }

    /// The columns and their types.
    #[getter]
    fn features<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        features_to_py(py, self.inner.features())
    }

    /// The names of the columns.
    #[getter]
    fn column_names(&self) -> Vec<&str> {
        self.inner.features().iter().map(|(name, _)| name).collect()
    }

    /// Steps a second, for the rows of a LeRobot dataset. For any other it is `None`.
    #[getter]
    fn fps(&self) -> Option<f64> {
        Some(self.inner.steps()?.fps())
    }

    /// The names of a LeRobot dataset's cameras. For any other it is `None`.
    #[getter]
    fn cameras(&self) -> Option<Vec<&str>> {
        Some(self.inner.steps()?.camera_names().collect())
    }

    /// A LeRobot dataset's list of `Episode`. It is `None` once rows have been chosen.
    #[getter]
    fn episodes<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyList>>> {
        super::steps::episodes(py, &self.inner)
    }

    /// The text of each `task_index` of a LeRobot dataset.
    #[getter]
    fn tasks(&self) -> Option<BTreeMap<usize, String>> {
        Some(self.inner.steps()?.tasks().clone())
    }

    /// The statistics of a whole LeRobot dataset, such as `stats["action"]["mean"]`, read anew.
    #[getter]
    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        self.inner.steps().map(|steps| super::steps::stats(py, steps)).transpose()
    }

    /// A short text that differs for other shards or other rows of them.
    #[getter]
    fn fingerprint(&self) -> String {
        self.inner.fingerprint()
    }

    /// These rows, in this order: a range, a slice or any sequence of integers.
    fn select(this: &Bound<'_, Self>, rows: &Bound<'_, PyAny>) -> PyResult<Self> {
        let py = this.py();
        let dataset = this.get();
        let rows = dataset.slice_to_range(rows)?;
        // A plain range is neither listed in memory nor in the pickle.
        if let Ok(range) = rows.cast::<PyRange>()
            && range.step()? == 1
            && range.start()? >= 0
        {
            let indexes = range.start()? as usize..range.stop()?.max(0) as usize;
            let inner = py.call_library(|| dataset.inner.select(indexes))?;
            return Ok(Self { inner, recipe: Recipe::method(this, "select", (range,))? });
        }
        let indexes = dataset.row_indexes(&rows)?;
        let inner = py.call_library(|| dataset.inner.select(indexes.iter().copied()))?;
        let recipe = Recipe::method(this, "select", (PyArray1::from_vec(py, indexes),))?;
        Ok(Self { inner, recipe })
    }

    /// The rows where `mask`, a boolean for each row, is true.
    fn filter(this: &Bound<'_, Self>, mask: &Bound<'_, PyAny>) -> PyResult<Self> {
        let mut flags = Vec::new();
        for chunk in to_column("mask", mask)?.chunks {
            // An empty list has no type.
            if chunk.is_empty() {
                continue;
            }
            let Some(chunk) = chunk.as_boolean_opt() else {
                return Err(invalid("a mask is a boolean for each row"));
            };
            flags.extend(chunk.iter().map(|flag| flag == Some(true)));
        }
        Self::filtered(this, flags)
    }

    /// The same rows in a random order, which depends on `seed` and their number alone.
    #[pyo3(signature = (seed=0))]
    fn shuffle(this: &Bound<'_, Self>, seed: u64) -> PyResult<Self> {
        let dataset = &this.get().inner;
        let inner = this.py().call_library(|| dataset.shuffle(seed))?;
        Ok(Self { inner, recipe: Recipe::method(this, "shuffle", (seed,))? })
    }

    /// Parts the rows at random, as `{"train": ..., "test": ...}`. Each side keeps their order.
    ///
    /// `test_size` is a fraction, or a number of rows. Rows that have the same value in the column
    /// `by` stay on one side, and the test side then comes as near to its size as they allow.
    #[pyo3(signature = (test_size, *, seed=0, by=None))]
    fn train_test_split<'py>(
        this: &Bound<'py, Self>,
        test_size: &Bound<'py, PyAny>,
        seed: u64,
        by: Option<String>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let mut split = match test_size.extract() {
            Ok(rows) => TestSplit::rows(rows),
            Err(_) => TestSplit::fraction(test_size.extract()?),
        };
        if let Some(column) = by {
            split = split.with_groups(column);
        }
        let dataset = &this.get().inner;
        let is_test = this.py().call_library(|| dataset.test_rows(&split.with_seed(seed)))?;
        let sides = PyDict::new(this.py());
        sides
            .set_item("train", Self::filtered(this, is_test.iter().map(|flag| !flag).collect())?)?;
        sides.set_item("test", Self::filtered(this, is_test)?)?;
        Ok(sides)
    }

    /// These columns, in this order.
    fn select_columns(this: &Bound<'_, Self>, names: &Bound<'_, PyAny>) -> PyResult<Self> {
        let names = column_names(names)?;
        let inner = this.get().inner.select_columns(&names).or_raise()?;
        Ok(Self { inner, recipe: Recipe::method(this, "select_columns", (names,))? })
    }

    /// Without these columns.
    fn remove_columns(this: &Bound<'_, Self>, names: &Bound<'_, PyAny>) -> PyResult<Self> {
        let names = column_names(names)?;
        let inner = this.get().inner.remove_columns(&names).or_raise()?;
        Ok(Self { inner, recipe: Recipe::method(this, "remove_columns", (names,))? })
    }

    /// With a column under another name, where it stands.
    fn rename_column(this: &Bound<'_, Self>, old: &str, new: &str) -> PyResult<Self> {
        let inner = this.get().inner.rename_column(old, new).or_raise()?;
        Ok(Self { inner, recipe: Recipe::method(this, "rename_column", (old, new))? })
    }

    /// With a column added or replaced. `values` is an Arrow array, a NumPy array or a list.
    ///
    /// With a `feature`, such as `Array()`, each value is what `write` takes for it. The column is
    /// held in memory, and so is a file that a path names.
    #[pyo3(signature = (name, values, *, feature=None))]
    fn with_column(
        this: Bound<'_, Self>,
        name: &str,
        values: &Bound<'_, PyAny>,
        feature: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let Some(feature) = feature else {
            return Self::with_chunked_column(this, to_column(name, values)?);
        };
        let column = to_declared_column(name, values, &feature_from_py(feature)?)?;
        let stored = Bound::new(this.py(), Self::with_chunked_column(this, column)?)?;
        Self::cast_column(&stored, name, feature)
    }

    /// The size and the checksum of each file in a column, or `None` for a null.
    ///
    /// A file whose checksum reelset has stored is not read. Equal files give equal pairs, but so
    /// may others: compare their bytes before you delete one.
    fn checksums(&self, py: Python<'_>, column: &str) -> PyResult<Vec<Option<(u64, String)>>> {
        let checksums = py.call_library(|| self.inner.checksums(column))?;
        let pair = |cell: CellChecksum| (cell.size, cell.checksum);
        Ok(checksums.into_iter().map(|cell| cell.map(pair)).collect())
    }

    /// With a column as another type, such as `Video(decode=False)`. Rows are cast as they are read.
    fn cast_column(
        this: &Bound<'_, Self>,
        column: &str,
        feature: &Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        let py = this.py();
        let feature = feature_from_py(feature)?;
        let arguments = (column, feature_to_py(py, &feature)?);
        let recipe = Recipe::method(this, "cast_column", arguments)?;
        Ok(Self { inner: this.get().inner.cast_column(column, feature).or_raise()?, recipe })
    }

    /// A seekable binary file over a cell, for any other decoder. Only what is read is fetched.
    ///
    /// `column` defaults to the only column of videos, and `item` picks from a list.
    #[pyo3(signature = (row, column=None, *, item=None))]
    fn open_file<'py>(
        &self,
        py: Python<'py>,
        row: i64,
        column: Option<String>,
        item: Option<usize>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let row = self.row_index(row)?;
        let blob = py.call_library(|| self.open_blob(row, column, item))?;
        helpers(py)?.call_method1("as_file", (NativeFile::new(&blob),))
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        Ok(to_schema_pycapsule(py, self.inner.features().arrow_schema().as_ref())?)
    }

    /// The protocol lets a producer keep its own schema, and the consumer cast.
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        PyCapsule::new_with_value(py, arrow_stream(&self.inner), c"arrow_array_stream")
    }
}
