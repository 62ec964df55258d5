//! A dataset's values as Python objects.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList};
use reelset::arrow::array::{Array, ArrayRef, AsArray};
use reelset::arrow::compute::cast;
use reelset::arrow::datatypes::{DataType, Int64Type, TimeUnit};
use reelset::arrow::util::display::array_value_to_string;
use reelset::{Dataset, Error, FeatureType, Value, Video};

use super::helpers;
use crate::common::{OrRaise, invalid};
use crate::feature::decode_cell;

/// Where a value lies.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub(crate) dataset: &'a Dataset,
    pub(crate) row: usize,
    pub(crate) column: &'a str,
}

impl Place<'_> {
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
            Value::Text(text) => text.into_bound_py_any(py),
            Value::Bytes(bytes) => Ok(PyBytes::new(py, &bytes).into_any()),
            Value::Cell(cell) => {
                // A struct with no feature reads as a feature that does not decode.
                let file = feature.and_then(FeatureType::as_file).cloned();
                let file = file.or_else(|| {
                    FeatureType::of(Video::new().with_decode(false)).as_file().cloned()
                });
                let file = file.ok_or_else(|| invalid("a cell has no feature"))?;
                let (dataset, row, column) =
                    (self.dataset.clone(), self.row, self.column.to_owned());
                decode_cell(py, &file, cell, self.dataset.context_at(row), move |error| {
                    dataset.locate_error(error, row, &column)
                })
            }
            Value::List(items) => {
                let item = if let Some(FeatureType::List(list)) = feature {
                    Some(list.item())
                } else {
                    None
                };
                let items = items.into_iter().map(|value| self.convert(py, value, item));
                Ok(PyList::new(py, items.collect::<PyResult<Vec<_>>>()?)?.into_any())
            }
            Value::Struct(values) => {
                let dict = PyDict::new(py);
                for (name, value) in values {
                    let field = if let Some(FeatureType::Struct(fields)) = feature {
                        fields.get(&name)
                    } else {
                        None
                    };
                    dict.set_item(name, self.convert(py, value, field)?)?;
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

    /// Times, decimals and maps, as pyarrow gives them.
    fn convert_arrow<'py>(self, py: Python<'py>, array: &ArrayRef) -> PyResult<Bound<'py, PyAny>> {
        let (kind, unit, zone) = match array.data_type() {
            DataType::Map(..) => {
                let entries = array.as_map().value(0);
                let part = |side, entry| {
                    self.convert(py, Value::Arrow(entries.column(side).slice(entry, 1)), None)
                };
                let pairs = (0..entries.len()).map(|entry| Ok((part(0, entry)?, part(1, entry)?)));
                return pairs.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py);
            }
            DataType::Timestamp(unit, zone) => ("datetime", nanoseconds(unit), zone.as_deref()),
            DataType::Date32 => ("date", 86_400 * nanoseconds(&TimeUnit::Second), None),
            DataType::Date64 => ("date", nanoseconds(&TimeUnit::Millisecond), None),
            DataType::Time32(unit) | DataType::Time64(unit) => ("time", nanoseconds(unit), None),
            DataType::Duration(unit) => ("timedelta", nanoseconds(unit), None),
            other => {
                let text = array_value_to_string(array, 0).map_err(Error::from).or_raise()?;
                return match other.is_numeric() {
                    true => py.import("decimal")?.call_method1("Decimal", (text,)),
                    false => text.into_bound_py_any(py),
                };
            }
        };
        let count = cast(array, &DataType::Int64)
            .map_err(Error::from)
            .or_raise()?
            .as_primitive::<Int64Type>()
            .value(0);
        helpers(py)?.call_method1("from_ticks", (kind, count, unit, zone)).map_err(|error| {
            let error = Error::new(
                reelset::ErrorKind::Invalid,
                format!("Python cannot hold this time: {error}"),
            );
            crate::common::exception(&self.dataset.locate_error(error, self.row, self.column))
        })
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
