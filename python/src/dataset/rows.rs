//! `reelset.Dataset`

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict, PyList, PyRange, PyRangeMethods, PySlice, PyString};
use pyo3_arrow::ffi::to_schema_pycapsule;
use pyo3_arrow::input::AnyArray;
use reelset::arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use reelset::arrow::datatypes::{Field, FieldRef};
use reelset::arrow::ffi_stream::FFI_ArrowArrayStream;
use reelset::{Dataset, Error, ErrorKind, Value};

use super::file::NativeFile;
use super::pickle::Recipe;
use super::to_python::Place;
use super::{Access, from_python, helpers};
use crate::common::{self, OrRaise, exception, invalid};
use crate::feature::{feature_from_py, feature_to_py, features_to_py};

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
    recipe: Recipe,
}

/// `fingerprint` is that of a pickled dataset, which must not have changed since.
#[pyfunction]
pub(super) fn open_dataset(
    source: &Bound<'_, PyAny>,
    choice: common::Choice,
    access: Access,
    fingerprint: Option<String>,
) -> PyResult<PyDataset> {
    let (py, source) = (source.py(), common::location(source)?);
    let (name, options) = (choice.1.clone(), common::open_options(choice, access.clone())?);
    let inner = py.detach(|| Dataset::open_with(&source, &options)).or_raise()?;
    if fingerprint.is_some_and(|pickled| pickled != inner.fingerprint()) {
        return Err(invalid("the dataset's files have changed since it was pickled"));
    }
    let (location, split) = inner.origin().ok_or_else(|| invalid("the dataset has no location"))?;
    let arguments = (location, (split, name, py.None()), access, inner.fingerprint());
    Ok(PyDataset { recipe: Recipe::function(py, "open_dataset", arguments)?, inner })
}

#[pyfunction]
pub(super) fn concat_datasets(py: Python<'_>, parts: Vec<Py<PyDataset>>) -> PyResult<PyDataset> {
    let inner = Dataset::concat(parts.iter().map(|part| &part.get().inner)).or_raise()?;
    Ok(PyDataset { inner, recipe: Recipe::function(py, "concat_datasets", (parts,))? })
}

/// The chunks of any Arrow array, or of a sequence of Python values.
fn column(name: &str, values: &Bound<'_, PyAny>) -> PyResult<(FieldRef, Vec<ArrayRef>)> {
    if values.hasattr("__arrow_c_array__")? || values.hasattr("__arrow_c_stream__")? {
        let (chunks, field) = values.extract::<AnyArray>()?.into_chunked_array()?.into_inner();
        return Ok((Field::clone(&field).with_name(name).with_nullable(true).into(), chunks));
    }
    let array = match from_python::value(
        &helpers(values.py())?.call_method1("as_sequence", (values,))?,
        None,
    )? {
        Value::List(items) => Value::to_arrow(&items).or_raise()?,
        Value::Arrow(row) if row.as_list_opt::<i32>().is_some() => row.as_list::<i32>().value(0),
        _ => return Err(invalid("a column is a sequence with a value for each row")),
    };
    Ok((Field::new(name, array.data_type().clone(), true).into(), vec![array]))
}

impl PyDataset {
    pub(super) fn with_chunks(
        parent: Bound<'_, Self>,
        field: FieldRef,
        chunks: Vec<ArrayRef>,
    ) -> PyResult<Self> {
        let inner = parent.get().inner.with_chunks(&field, &chunks).or_raise()?;
        Ok(Self { inner, recipe: Recipe::Column(parent.unbind(), field, chunks) })
    }

    /// A negative number counts from the end.
    fn row_number(&self, row: i64) -> PyResult<usize> {
        let len = self.inner.len() as i64;
        if (-len..len).contains(&row) {
            return Ok(row.rem_euclid(len) as usize);
        }
        let why = format!("row {row} is out of range: the dataset has {len} rows");
        Err(exception(&Error::new(ErrorKind::OutOfRange, why)))
    }

    fn row_numbers(&self, rows: &Bound<'_, PyAny>) -> PyResult<Vec<usize>> {
        let rows = helpers(rows.py())?.call_method1("as_rows", (rows,))?;
        rows.extract::<PyReadonlyArray1<i64>>()?
            .as_array()
            .iter()
            .map(|row| self.row_number(*row))
            .collect()
    }

    fn row<'py>(&self, py: Python<'py>, row: usize) -> PyResult<Bound<'py, PyAny>> {
        let (dataset, dict) = (&self.inner, PyDict::new(py));
        let values = py.detach(|| dataset.stored_row(row)).or_raise()?;
        for (value, (column, feature)) in values.into_iter().zip(dataset.features().iter()) {
            dict.set_item(
                column,
                Place { dataset, row, column }.convert(py, value, Some(feature))?,
            )?;
        }
        Ok(dict.into_any())
    }

    fn values<'py>(
        &self,
        py: Python<'py>,
        column: &str,
        rows: &[usize],
    ) -> PyResult<Bound<'py, PyAny>> {
        let (dataset, list) = (&self.inner, PyList::empty(py));
        // At least once, so that an unknown column is an error even with no rows.
        for rows in rows.chunks(4096).chain(rows.is_empty().then_some(rows)) {
            py.check_signals()?;
            for (value, &row) in
                py.detach(|| dataset.values(column, rows)).or_raise()?.into_iter().zip(rows)
            {
                list.append(Place { dataset, row, column }.convert(
                    py,
                    value,
                    dataset.features().get(column),
                )?)?;
            }
        }
        Ok(list.into_any())
    }

    /// A slice of this dataset as a range; anything else as it is.
    fn without_slice<'py>(&self, rows: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        match rows.is_instance_of::<PySlice>() {
            true => PyRange::new(rows.py(), 0, self.inner.len() as isize)?.get_item(rows),
            false => Ok(rows.clone()),
        }
    }
}

#[pymethods]
impl PyDataset {
    fn __len__(&self) -> usize {
        self.inner.len()
    }

    fn __getitem__<'py>(&self, key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let py = key.py();
        if let Ok(column) = key.cast::<PyString>() {
            return self.values(py, column.to_str()?, &(0..self.inner.len()).collect::<Vec<_>>());
        }
        let is_several = key.len().is_ok() || key.is_instance_of::<PySlice>();
        if !is_several {
            return self.row(py, self.row_number(key.extract()?)?);
        }
        let (rows, columns) = (self.row_numbers(&self.without_slice(key)?)?, PyDict::new(py));
        for (column, _) in self.inner.features().iter() {
            columns.set_item(column, self.values(py, column, &rows)?)?;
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

    fn __reduce__(&self, py: Python<'_>) -> PyResult<(Py<PyAny>, Py<pyo3::types::PyTuple>)> {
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

    /// A short text that differs for other shards or other rows of them.
    #[getter]
    fn fingerprint(&self) -> String {
        self.inner.fingerprint()
    }

    /// These rows, in this order: a range, a slice or any sequence of integers.
    fn select(this: &Bound<'_, Self>, rows: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (py, dataset) = (this.py(), this.get());
        let rows = dataset.without_slice(rows)?;
        let (inner, rows) = match rows.cast::<PyRange>() {
            Ok(range) if range.step()? == 1 && range.start()? >= 0 => {
                let numbers = range.start()? as usize..range.stop()?.max(0) as usize;
                (py.detach(|| dataset.inner.select(numbers)), rows)
            }
            _ => {
                let numbers = dataset.row_numbers(&rows)?;
                (
                    py.detach(|| dataset.inner.select(numbers.iter().copied())),
                    PyArray1::from_vec(py, numbers).into_any(),
                )
            }
        };
        Ok(Self { inner: inner.or_raise()?, recipe: Recipe::method(py, "select", (this, rows))? })
    }

    /// The rows where `mask`, a boolean for each row, is true.
    fn filter(this: &Bound<'_, Self>, mask: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (py, mut flags) = (this.py(), Vec::new());
        for chunk in column("mask", mask)?.1.iter().filter(|chunk| !chunk.is_empty()) {
            let chunk = chunk
                .as_boolean_opt()
                .ok_or_else(|| invalid("a mask is a boolean for each row"))?;
            flags.extend(chunk.iter().map(|flag| flag == Some(true)));
        }
        let inner = this.get().inner.filter(&BooleanArray::from(flags.clone())).or_raise()?;
        Ok(Self {
            inner,
            recipe: Recipe::method(py, "filter", (this, PyArray1::from_vec(py, flags)))?,
        })
    }

    /// These columns, in this order.
    fn select_columns(this: &Bound<'_, Self>, names: &Bound<'_, PyAny>) -> PyResult<Self> {
        let names: Vec<String> =
            names.extract().map(|name| vec![name]).or_else(|_| names.extract())?;
        let inner = this.get().inner.select_columns(&names).or_raise()?;
        Ok(Self { inner, recipe: Recipe::method(this.py(), "select_columns", (this, names))? })
    }

    /// With a column added or replaced. `values` is an Arrow array, a NumPy array or a list.
    fn with_column(this: Bound<'_, Self>, name: &str, values: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (field, chunks) = column(name, values)?;
        Self::with_chunks(this, field, chunks)
    }

    /// With a column as another type, such as `Video(decode=False)`. Rows are cast as they are read.
    fn cast_column(
        this: &Bound<'_, Self>,
        column: &str,
        feature: &Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        let (py, feature) = (this.py(), feature_from_py(feature)?);
        let recipe =
            Recipe::method(py, "cast_column", (this, column, feature_to_py(py, &feature)?))?;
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
        let (dataset, row) = (&self.inner, self.row_number(row)?);
        let open = || {
            let column = column.map_or_else(|| dataset.only_column("Video"), Ok)?;
            let null = || {
                dataset.locate_error(
                    Error::new(ErrorKind::Invalid, "the cell is null"),
                    row,
                    &column,
                )
            };
            dataset.blob(row, &column, item)?.ok_or_else(null)
        };
        helpers(py)?.call_method1("as_file", (NativeFile::new(&py.detach(open).or_raise()?),))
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
        PyCapsule::new_with_value(
            py,
            FFI_ArrowArrayStream::new(Box::new(self.inner.batches())),
            c"arrow_array_stream",
        )
    }
}
