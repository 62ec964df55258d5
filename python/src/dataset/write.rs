//! `reelset.write`

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyIterator, PyMapping};
use pyo3_arrow::input::AnyRecordBatch;
use reelset::arrow::array::RecordBatchReader;
use reelset::arrow::datatypes::DataType;
use reelset::{
    Dataset, DatasetWriter, Error, ErrorKind, FeatureType, Features, Value, WriteOptions,
};

use super::{Access, PyDataset, from_python};
use crate::common::{self, OrRaise, interruptible, invalid};
use crate::feature::features_from_py;

/// How far rows are read ahead to learn the types of undeclared columns.
const SAMPLED_ROWS: usize = 1000;
const SAMPLED_BYTES: u64 = 32 << 20;

type Row = Vec<(String, Value)>;

enum Input<'py> {
    Dataset(Dataset),
    Arrow(Box<dyn RecordBatchReader + Send>),
    Rows(Rows<'py>),
}

struct Rows<'py> {
    iterator: Bound<'py, PyIterator>,
    sampled: Vec<Row>,
    taken: usize,
}

impl<'py> Input<'py> {
    fn new(data: &Bound<'py, PyAny>) -> PyResult<Self> {
        Ok(if let Ok(dataset) = data.cast::<PyDataset>() {
            Self::Dataset(dataset.get().inner.clone())
        } else if data.hasattr("__arrow_c_stream__")? || data.hasattr("__arrow_c_array__")? {
            Self::Arrow(data.extract::<AnyRecordBatch>()?.into_reader()?)
        } else {
            Self::Rows(Rows { iterator: data.try_iter()?, sampled: Vec::new(), taken: 0 })
        })
    }

    /// The declared features, and those that the data has or implies for its other columns.
    fn features(
        &mut self,
        py: Python<'_>,
        declared: &Features,
        keeps_links: bool,
    ) -> PyResult<Features> {
        let own = match self {
            Self::Dataset(dataset) => dataset.features().clone(),
            Self::Arrow(reader) => Features::from_arrow_schema(&reader.schema()).or_raise()?,
            Self::Rows(rows) => rows.sample(declared, keeps_links)?,
        };
        let is_all_declared = own.iter().all(|(name, _)| declared.get(name).is_some());
        let absent = declared.iter().find(|(name, _)| own.get(name).is_none());
        // Most likely a misspelt name, which would leave the real column's files out.
        if let Some((name, _)) = absent
            && !is_all_declared
            && !matches!(self, Self::Dataset(_))
        {
            let columns: Vec<_> = own.iter().map(|(name, _)| name).collect();
            let why = format!(
                "features= declares the column {name:?}, but the data starts with only {columns:?}; rows that lack it hold null"
            );
            py.import("warnings")?.call_method1("warn", (why, py.None(), 2))?;
        }
        let first = if is_all_declared { Features::new() } else { own };
        Ok(declared.iter().fold(first, |all, (name, feature)| all.with(name, feature.clone())))
    }

    fn write(
        self,
        py: Python<'_>,
        writer: &mut DatasetWriter,
        split: &str,
        features: &Features,
    ) -> PyResult<()> {
        match self {
            Self::Dataset(dataset) => interruptible(py, |cancel| {
                let interrupted = || Err(Error::new(ErrorKind::Cancelled, "interrupted"));
                writer.write_dataset_with(split, &dataset, &|| {
                    if cancel.is_cancelled() { interrupted() } else { Ok(()) }
                })
            }),
            Self::Arrow(mut reader) => {
                while let Some(batch) = py.detach(|| reader.next()) {
                    let batch = batch.map_err(Error::from).or_raise()?;
                    for start in (0..batch.num_rows()).step_by(256) {
                        py.check_signals()?;
                        let part = batch.slice(start, (batch.num_rows() - start).min(256));
                        py.detach(|| writer.write_batch(split, &part)).or_raise()?;
                    }
                }
                Ok(())
            }
            Self::Rows(mut rows) => {
                let mut sampled = std::mem::take(&mut rows.sampled).into_iter();
                while let Some(row) =
                    sampled.next().map_or_else(|| rows.next(features), |row| Ok(Some(row)))?
                {
                    py.detach(|| writer.write_row(split, row)).or_raise()?;
                }
                Ok(())
            }
        }
    }
}

impl Rows<'_> {
    fn next(&mut self, features: &Features) -> PyResult<Option<Row>> {
        let (py, number) = (self.iterator.py(), self.taken);
        py.check_signals()?;
        let Some(row) = self.iterator.next().transpose()? else { return Ok(None) };
        let Ok(row) = row.cast::<PyMapping>() else {
            let given = row.get_type().name()?;
            return Err(PyTypeError::new_err(format!(
                "row {number} must map column names to values, not be a {given}"
            )));
        };
        self.taken += 1;
        let values = row.items()?.into_iter().map(|item| {
            let (name, object): (String, Bound<PyAny>) = item.extract()?;
            let value = from_python::value(&object, features.get(&name))
                .map_err(|error| placed(py, error, number, &name))?;
            Ok((name, value))
        });
        values.collect::<PyResult<_>>().map(Some)
    }

    fn sample(&mut self, declared: &Features, keeps_links: bool) -> PyResult<Features> {
        let (mut types, mut size) = (Features::new(), 0);
        while self.sampled.len() < SAMPLED_ROWS && size < SAMPLED_BYTES {
            let Some(mut row) = self.next(declared)? else { break };
            for (name, value) in &row {
                let known = types.get(name).map_or(DataType::Null, FeatureType::data_type);
                let wider =
                    if declared.get(name).is_some() { Ok(known) } else { value.widen(&known) };
                let wider = wider
                    .or_raise()
                    .map_err(|error| placed(self.iterator.py(), error, self.taken - 1, name))?;
                types.insert(name, wider);
            }
            for (_, value) in &mut row {
                // A generator may write its next file over this one.
                if !keeps_links {
                    let room = SAMPLED_BYTES.saturating_sub(size);
                    *value = self.iterator.py().detach(|| value.clone().with_files_held(room));
                }
                size += value.size();
            }
            self.sampled.push(row);
        }
        Ok(types)
    }
}

/// Puts a row and a column before the message of an exception from converting a value.
fn placed(py: Python<'_>, error: PyErr, row: usize, column: &str) -> PyErr {
    let placed = super::helpers(py)
        .and_then(|helpers| helpers.call_method1("place", (error.value(py), row, column)));
    placed.err().unwrap_or(error)
}

#[pyfunction]
pub(super) fn write_splits<'py>(
    out: &Bound<'py, PyAny>,
    splits: Vec<(String, Bound<'py, PyAny>)>,
    features: Option<&Bound<'py, PyAny>>,
    options: (String, bool, bool),
    access: Access,
) -> PyResult<()> {
    let (shard_size, link, overwrite) = options;
    let (py, out) = (out.py(), common::location(out)?);
    let options = WriteOptions::new()
        .with_shard_size(reelset::internal::parse_size(&shard_size).or_raise()?)
        .with_link(link)
        .with_overwrite(overwrite)
        .with_context(common::access_context(access)?);
    let mut inputs =
        splits.iter().map(|(_, data)| Input::new(data)).collect::<PyResult<Vec<_>>>()?;
    let declared = features.map(features_from_py).transpose()?.unwrap_or_default();
    let features = inputs
        .first_mut()
        .ok_or_else(|| invalid("there is no split to write"))?
        .features(py, &declared, link)?;
    let mut writer = py.detach(|| DatasetWriter::create(&out, &features, &options)).or_raise()?;
    splits.iter().try_for_each(|(split, _)| writer.add_split(split)).or_raise()?;
    for (input, (split, _)) in inputs.into_iter().zip(&splits) {
        input.write(py, &mut writer, split, &features)?;
    }
    py.detach(|| writer.finish()).or_raise()
}
