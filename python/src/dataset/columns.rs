//! `reelset.add_columns`, `remove_columns` and `rename_column`.
//!
//! The data is whatever `write` takes for a split, or a dict of columns. In a dict, a column of files
//! is converted value by value, so that a generator of arrays is never held whole. Any other column
//! is converted at once, and so gets a type that holds all its values.

use std::collections::HashMap;

use pyo3::prelude::*;
use pyo3::types::{PyIterator, PyMapping};
use reelset::arrow::array::Array;
use reelset::internal::{ColumnTarget, ColumnWriter};
use reelset::{ColumnOptions, Context, FeatureType, Features, Value};

use super::from_python::{ChunkedColumn, is_arrow, to_column, to_declared_column, to_value};
use super::helpers;
use super::rows::column_names;
use super::write::{SplitInput, for_each_batch};
use crate::common::{self, AccessArguments, CallLibrary, OrRaise, interruptible, invalid};
use crate::feature::features_from_py;

/// The values of one column of a dict.
enum ColumnInput<'py> {
    Converted(ChunkedColumn),
    Objects(Bound<'py, PyIterator>),
}

/// Gives each value of a column in turn, in the type that it is stored as.
type ValueIterator<'py> = Box<dyn Iterator<Item = PyResult<Value>> + 'py>;

#[pyfunction]
pub(super) fn add_stored_columns<'py>(
    path: &Bound<'py, PyAny>,
    data: &Bound<'py, PyAny>,
    features: Option<&Bound<'py, PyAny>>,
    options: (Option<String>, Option<String>, bool),
    access: AccessArguments,
) -> PyResult<()> {
    let py = path.py();
    let path = common::location(path)?;
    let (split, key, replace) = options;
    let context = common::access_context(access)?;
    let declared = features.map(features_from_py).transpose()?.unwrap_or_default();
    let mut options = ColumnOptions::new()
        .with_features(declared.clone())
        .with_replace(replace)
        .with_context(context.clone());
    if let Some(split) = split {
        options = options.with_split(split);
    }
    if let Some(key) = key {
        options = options.with_key(key);
    }

    let target = py.call_library(|| ColumnTarget::take(&path, &context))?;
    let known = target.known_features(&options).or_raise()?;
    let create = |found: &Features| py.call_library(|| ColumnWriter::new(target, found, &options));
    let writer = match data.cast::<PyMapping>() {
        Ok(columns) => write_dict(columns, &known, create)?,
        Err(_) => write_rows(data, &known, &declared, create)?,
    };
    interruptible(py, |_| writer.finish().map(drop))
}

fn write_rows(
    data: &Bound<'_, PyAny>,
    known: &Features,
    declared: &Features,
    create: impl FnOnce(&Features) -> PyResult<ColumnWriter>,
) -> PyResult<ColumnWriter> {
    let py = data.py();
    match SplitInput::new(data)? {
        SplitInput::Dataset(dataset) => {
            let mut writer = create(dataset.features())?;
            interruptible(py, |_| writer.write_dataset(&dataset))?;
            Ok(writer)
        }
        SplitInput::Arrow(reader) => {
            let mut writer = create(&Features::from_arrow_schema(&reader.schema()).or_raise()?)?;
            for_each_batch(py, reader, |batch| writer.write_batch(batch, None))?;
            Ok(writer)
        }
        SplitInput::Rows(mut reader) => {
            let mut sample = reader.sample(known, false)?;
            sample.drop_absent_columns();
            let mut found = reader.finish_sample(sample)?;
            for (name, feature) in declared.iter() {
                found.insert(name, feature.clone());
            }
            let mut writer = create(&found)?;
            let features = writer.features().clone();
            reader.for_each(&features, |row| writer.write_row(row))?;
            Ok(writer)
        }
    }
}

fn write_dict(
    columns: &Bound<'_, PyMapping>,
    known: &Features,
    create: impl FnOnce(&Features) -> PyResult<ColumnWriter>,
) -> PyResult<ColumnWriter> {
    let py = columns.py();
    let mut found = Features::new();
    let mut inputs = HashMap::new();
    for item in columns.items()? {
        let (name, values): (String, Bound<PyAny>) = item.extract()?;
        let (input, feature) = ColumnInput::new(&name, &values, known.get(&name))?;
        found.insert(&name, feature);
        inputs.insert(name, input);
    }
    let mut writer = create(&found)?;
    let mut iterators = Vec::new();
    for (name, feature) in writer.features().iter() {
        if let Some(input) = inputs.remove(name) {
            iterators.push((name.to_owned(), input.into_values(name, feature)?));
        }
    }
    for row in 0.. {
        py.check_signals()?;
        let mut values = Vec::with_capacity(iterators.len());
        let mut ended = None;
        for (name, iterator) in &mut iterators {
            match iterator.next() {
                Some(value) => values.push(value?),
                None => ended = Some(&*name),
            }
        }
        match ended {
            None => py.call_library(|| writer.write_values(values, None))?,
            Some(_) if values.is_empty() => break,
            Some(name) => {
                return Err(invalid(format!(
                    "the column {name:?} has {row} values, and another has more"
                )));
            }
        }
    }
    Ok(writer)
}

impl<'py> ColumnInput<'py> {
    /// The column, and the type that it has or is `known` to have.
    fn new(
        name: &str,
        values: &Bound<'py, PyAny>,
        known: Option<&FeatureType>,
    ) -> PyResult<(Self, FeatureType)> {
        match known {
            Some(feature) if !is_arrow(values)? && feature.has_cells() => {
                helpers(values.py())?.call_method1("check_iterable", (values,))?;
                Ok((Self::Objects(values.try_iter()?), feature.clone()))
            }
            Some(feature) if !is_arrow(values)? => {
                Ok((Self::Converted(to_declared_column(name, values, feature)?), feature.clone()))
            }
            _ => {
                let column = to_column(name, values)?;
                let feature = FeatureType::infer(&column.field);
                Ok((Self::Converted(column), feature))
            }
        }
    }

    fn into_values(self, name: &str, feature: &FeatureType) -> PyResult<ValueIterator<'py>> {
        match self {
            Self::Converted(column) => {
                let chunks = feature.cast_chunks(&column.field, &column.chunks).or_raise()?;
                let rows = chunks.into_iter().flat_map(|chunk| {
                    (0..chunk.len()).map(move |row| Ok(Value::Arrow(chunk.slice(row, 1))))
                });
                Ok(Box::new(rows))
            }
            Self::Objects(objects) => {
                let (py, name, feature) = (objects.py(), name.to_owned(), feature.clone());
                Ok(Box::new(objects.enumerate().map(move |(row, object)| {
                    let value = to_value(&object?, Some(&feature))
                        .and_then(|value| value.encoded(&feature).or_raise());
                    if let Err(error) = &value {
                        helpers(py)?.call_method1("locate_error", (error.value(py), row, &name))?;
                    }
                    value
                })))
            }
        }
    }
}

#[pyfunction]
pub(super) fn remove_stored_columns(
    path: &Bound<'_, PyAny>,
    names: &Bound<'_, PyAny>,
) -> PyResult<()> {
    let (location, names) = (common::location(path)?, column_names(names)?);
    interruptible(path.py(), |cancel| {
        reelset::remove_columns(location, names, &Context::new().with_cancel(cancel))
    })
}

#[pyfunction]
pub(super) fn rename_stored_column(path: &Bound<'_, PyAny>, old: &str, new: &str) -> PyResult<()> {
    let location = common::location(path)?;
    interruptible(path.py(), |cancel| {
        reelset::rename_column(location, old, new, &Context::new().with_cancel(cancel))
    })
}
