//! A dataset's values as Python objects.
//!
//! A cell is decoded by its feature. Times, decimals and maps come as pyarrow gives them, but
//! without pyarrow. Decoding may fail long after the row was read, so each conversion knows where
//! its value lies.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList};
use reelset::arrow::array::{Array, ArrayRef, AsArray};
use reelset::arrow::compute::cast;
use reelset::arrow::datatypes::{DataType, Int64Type, TimeUnit};
use reelset::arrow::util::display::array_value_to_string;
use reelset::feature::FileFeature;
use reelset::{Cell, Dataset, Error, ErrorKind, FeatureType, Value, Video};

use super::{field_feature, helpers, item_feature};
use crate::common::{OrRaise, exception, invalid};
use crate::feature::decode_cell;

/// Where a value lies.
#[derive(Clone, Copy)]
pub(crate) struct ValueLocation<'a> {
    pub(crate) dataset: &'a Dataset,
    pub(crate) row: usize,
    pub(crate) column: &'a str,
}

impl ValueLocation<'_> {
    pub(crate) fn convert<'py>(
        self,
        py: Python<'py>,
        value: Value,
        feature: Option<&FeatureType>,
    ) -> PyResult<Bound<'py, PyAny>> {
        match value {
            Value::Null => Ok(py.None().into_bound(py)),
            Value::Bool(flag) => flag.into_bound_py_any(py),
            Value::Int(number) => number.into_bound_py_any(py),
            Value::UInt(number) => number.into_bound_py_any(py),
            Value::Float(number) => number.into_bound_py_any(py),
            Value::Text(text) if feature.is_some_and(FeatureType::decodes_json) => {
                self.parse_json(py, text)
            }
            Value::Text(text) => text.into_bound_py_any(py),
            Value::Bytes(bytes) => Ok(PyBytes::new(py, &bytes).into_any()),
            Value::Cell(cell) => self.convert_cell(py, cell, feature),
            Value::List(values) => {
                let mut items = Vec::with_capacity(values.len());
                for value in values {
                    py.check_signals()?;
                    items.push(self.convert(py, value, item_feature(feature))?);
                }
                Ok(PyList::new(py, items)?.into_any())
            }
            Value::Struct(values) => {
                let dict = PyDict::new(py);
                for (name, value) in values {
                    let object = self.convert(py, value, field_feature(feature, &name))?;
                    dict.set_item(name, object)?;
                }
                Ok(dict.into_any())
            }
            Value::Arrow(array) => match Value::from_arrow(&array, 0).or_raise()? {
                Value::Arrow(array) => self.convert_arrow(py, &array),
                value => self.convert(py, value, feature),
            },
            _ => Err(invalid("this value has no form in Python")),
        }
    }

    /// Python's own parser keeps integers of any length.
    fn parse_json(self, py: Python<'_>, text: String) -> PyResult<Bound<'_, PyAny>> {
        let parsed = py.import("json")?.call_method1("loads", (text,));
        parsed.map_err(|error| self.locate(py, error, ErrorKind::Corrupt, "this is not valid JSON"))
    }

    /// An exception of Python's as an error of this value.
    fn locate(self, py: Python<'_>, error: PyErr, kind: ErrorKind, what: &str) -> PyErr {
        if !error.is_instance_of::<PyException>(py) {
            return error;
        }
        let error = Error::new(kind, format!("{what}: {error}"));
        exception(&self.dataset.locate_error(error, self.row, self.column))
    }

    fn convert_cell<'py>(
        self,
        py: Python<'py>,
        cell: Cell,
        feature: Option<&FeatureType>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let Some(file) = feature.and_then(FeatureType::as_file) else {
            // A bare struct reads as a feature that does not decode.
            let undecoded = FeatureType::of(Video::new().with_decode(false));
            let file = undecoded.as_file().ok_or_else(|| invalid("a cell has no feature"))?;
            return self.decode(py, cell, file);
        };
        self.decode(py, cell, file)
    }

    fn decode<'py>(
        self,
        py: Python<'py>,
        cell: Cell,
        file: &FileFeature,
    ) -> PyResult<Bound<'py, PyAny>> {
        let dataset = self.dataset.clone();
        let column = self.column.to_owned();
        let row = self.row;
        let locate_error = move |error| dataset.locate_error(error, row, &column);
        decode_cell(py, file, cell, self.dataset.context_at(row), locate_error)
    }

    /// Converts one row of a type that [`Value`] has no variant for.
    fn convert_arrow<'py>(self, py: Python<'py>, array: &ArrayRef) -> PyResult<Bound<'py, PyAny>> {
        if let Some(map) = array.as_map_opt() {
            let entries = map.value(0);
            let mut pairs = Vec::with_capacity(entries.len());
            for entry in 0..entries.len() {
                let key = Value::Arrow(entries.column(0).slice(entry, 1));
                let value = Value::Arrow(entries.column(1).slice(entry, 1));
                pairs.push((self.convert(py, key, None)?, self.convert(py, value, None)?));
            }
            return pairs.into_bound_py_any(py);
        }
        if let Some(time_type) = TimeType::of(array.data_type()) {
            return self.convert_time(py, array, time_type);
        }
        let text = array_value_to_string(array, 0).map_err(Error::from).or_raise()?;
        if array.data_type().is_numeric() {
            return py.import("decimal")?.call_method1("Decimal", (text,));
        }
        text.into_bound_py_any(py)
    }

    fn convert_time<'py>(
        self,
        py: Python<'py>,
        array: &ArrayRef,
        time_type: TimeType,
    ) -> PyResult<Bound<'py, PyAny>> {
        let ticks = cast(array, &DataType::Int64).map_err(Error::from).or_raise()?;
        let ticks = ticks.as_primitive::<Int64Type>().value(0);
        let arguments = (time_type.class, ticks, time_type.tick_nanoseconds, time_type.zone);
        let time = helpers(py)?.call_method1("from_ticks", arguments);
        time.map_err(|error| {
            self.locate(py, error, ErrorKind::Invalid, "Python cannot hold this time")
        })
    }
}

/// How one of Arrow's types of time reads in Python.
struct TimeType<'a> {
    /// The name of a class in `datetime`.
    class: &'static str,
    tick_nanoseconds: i64,
    zone: Option<&'a str>,
}

impl<'a> TimeType<'a> {
    fn of(data_type: &'a DataType) -> Option<Self> {
        let (class, tick_nanoseconds, zone) = match data_type {
            DataType::Timestamp(unit, zone) => ("datetime", nanoseconds(unit), zone.as_deref()),
            DataType::Date32 => ("date", 86_400 * nanoseconds(&TimeUnit::Second), None),
            DataType::Date64 => ("date", nanoseconds(&TimeUnit::Millisecond), None),
            DataType::Time32(unit) | DataType::Time64(unit) => ("time", nanoseconds(unit), None),
            DataType::Duration(unit) => ("timedelta", nanoseconds(unit), None),
            _ => return None,
        };
        Some(Self { class, tick_nanoseconds, zone })
    }
}

fn nanoseconds(unit: &TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1000,
        TimeUnit::Nanosecond => 1,
    }
}
