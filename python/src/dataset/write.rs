//! `reelset.write`.
//!
//! Each split's data is a dataset, an Arrow stream or an iterable of dicts. The library infers the
//! features from the first split. Rows are converted with the GIL, and written without it.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyIterator, PyMapping};
use pyo3_arrow::input::AnyRecordBatch;
use reelset::arrow::array::{RecordBatch, RecordBatchReader};
use reelset::internal::{RowSample, features_for_dataset, features_for_schema, parse_size};
use reelset::{Dataset, DatasetWriter, Error, ErrorKind, Features, Value, WriteOptions};

use super::{PyDataset, from_python, helpers};
use crate::common::{self, AccessArguments, CallLibrary, OrRaise, interruptible, invalid};
use crate::feature::features_from_py;
use crate::log::deliver_logs;

/// How many rows of a record batch are written between two looks for Ctrl-C.
const ROWS_PER_SIGNAL_CHECK: usize = 256;

type Row = Vec<(String, Value)>;

/// The data of one split.
pub(super) enum SplitInput<'py> {
    Dataset(Dataset),
    Arrow(Box<dyn RecordBatchReader + Send>),
    Rows(RowReader<'py>),
}

/// Converts the dicts of a Python iterable.
pub(super) struct RowReader<'py> {
    iterator: Bound<'py, PyIterator>,
    /// Rows that were read ahead to infer the features.
    sampled: Vec<Row>,
    next_index: usize,
}

impl<'py> SplitInput<'py> {
    pub(super) fn new(data: &Bound<'py, PyAny>) -> PyResult<Self> {
        if let Ok(dataset) = data.cast::<PyDataset>() {
            return Ok(Self::Dataset(dataset.get().inner.clone()));
        }
        if from_python::is_arrow(data)? {
            return Ok(Self::Arrow(data.extract::<AnyRecordBatch>()?.into_reader()?));
        }
        Ok(Self::Rows(RowReader { iterator: data.try_iter()?, sampled: Vec::new(), next_index: 0 }))
    }

    /// The declared features, and those that the data has or implies for its other columns.
    fn features(&mut self, declared: &Features, keeps_links: bool) -> PyResult<Features> {
        match self {
            Self::Dataset(dataset) => Ok(features_for_dataset(dataset, declared)),
            Self::Arrow(reader) => features_for_schema(&reader.schema(), declared).or_raise(),
            Self::Rows(reader) => {
                let sample = reader.sample(declared, keeps_links)?;
                reader.finish_sample(sample)
            }
        }
    }

    fn write(
        self,
        py: Python<'_>,
        writer: &mut DatasetWriter,
        split: &str,
        features: &Features,
    ) -> PyResult<()> {
        match self {
            Self::Dataset(dataset) => write_dataset(py, writer, split, &dataset),
            Self::Arrow(reader) => {
                for_each_batch(py, reader, |batch| writer.write_batch(split, batch))
            }
            Self::Rows(reader) => reader.for_each(features, |row| writer.write_row(split, row)),
        }
    }
}

fn write_dataset(
    py: Python<'_>,
    writer: &mut DatasetWriter,
    split: &str,
    dataset: &Dataset,
) -> PyResult<()> {
    interruptible(py, |cancel| {
        writer.write_dataset_with(split, dataset, &|| {
            if cancel.is_cancelled() {
                return Err(Error::new(ErrorKind::Cancelled, "interrupted"));
            }
            Ok(())
        })
    })
}

/// Calls `write` without the GIL, on parts of the batches.
pub(super) fn for_each_batch(
    py: Python<'_>,
    mut reader: Box<dyn RecordBatchReader + Send>,
    mut write: impl FnMut(&RecordBatch) -> reelset::Result<()> + Send,
) -> PyResult<()> {
    while let Some(batch) = py.detach(|| reader.next()) {
        let batch = batch.map_err(Error::from).or_raise()?;
        for start in (0..batch.num_rows()).step_by(ROWS_PER_SIGNAL_CHECK) {
            py.check_signals()?;
            let rows = batch.slice(start, (batch.num_rows() - start).min(ROWS_PER_SIGNAL_CHECK));
            py.call_library(|| write(&rows))?;
        }
    }
    Ok(())
}

impl RowReader<'_> {
    /// Calls `write` without the GIL, on each row.
    pub(super) fn for_each(
        mut self,
        features: &Features,
        mut write: impl FnMut(Row) -> reelset::Result<()> + Send,
    ) -> PyResult<()> {
        let py = self.iterator.py();
        for row in std::mem::take(&mut self.sampled) {
            py.call_library(|| write(row))?;
        }
        while let Some(row) = self.read_row(features)? {
            py.call_library(|| write(row))?;
        }
        Ok(())
    }

    fn read_row(&mut self, features: &Features) -> PyResult<Option<Row>> {
        let py = self.iterator.py();
        py.check_signals()?;
        let Some(object) = self.iterator.next() else { return Ok(None) };
        let object = object?;
        let index = self.next_index;
        let Ok(mapping) = object.cast::<PyMapping>() else {
            let given = object.get_type().name()?;
            return Err(PyTypeError::new_err(format!(
                "row {index} must map column names to values, not be a {given}"
            )));
        };
        self.next_index += 1;
        let mut row = Row::new();
        for item in mapping.items()? {
            let (name, object): (String, Bound<PyAny>) = item.extract()?;
            match from_python::to_value(&object, features.get(&name)) {
                Ok(value) => row.push((name, value)),
                Err(error) => {
                    helpers(py)?.call_method1("locate_error", (error.value(py), index, name))?;
                    return Err(error);
                }
            }
        }
        Ok(Some(row))
    }

    pub(super) fn sample(&mut self, declared: &Features, keeps_links: bool) -> PyResult<RowSample> {
        let mut sample = RowSample::new(declared, keeps_links);
        while !sample.is_full() {
            let Some(row) = self.read_row(declared)? else { break };
            self.iterator.py().call_library(|| sample.push(row))?;
        }
        Ok(sample)
    }

    /// The features of the sampled rows, which are kept to be written first.
    pub(super) fn finish_sample(&mut self, sample: RowSample) -> PyResult<Features> {
        let (features, rows) = sample.finish().or_raise()?;
        self.sampled = rows;
        // A warning that is set to raise must do so before the output folder is touched.
        deliver_logs()?;
        Ok(features)
    }
}

#[pyfunction]
pub(super) fn write_splits<'py>(
    out: &Bound<'py, PyAny>,
    splits: Vec<(String, Bound<'py, PyAny>)>,
    features: Option<&Bound<'py, PyAny>>,
    options: (String, bool, bool, bool, bool),
    access: AccessArguments,
) -> PyResult<()> {
    let py = out.py();
    let out = common::location(out)?;
    let (shard_size, link, share, overwrite, append) = options;
    let options = WriteOptions::new()
        .with_shard_size(parse_size(&shard_size).or_raise()?)
        .with_link(link)
        .with_share(share)
        .with_overwrite(overwrite)
        .with_append(append)
        .with_context(common::access_context(access)?);

    let mut inputs = Vec::with_capacity(splits.len());
    for (_, data) in &splits {
        inputs.push(SplitInput::new(data)?);
    }
    let declared = match features {
        Some(features) => features_from_py(features)?,
        None => Features::new(),
    };
    let Some(first) = inputs.first_mut() else { return Err(invalid("there is no split to write")) };
    let is_appended = py.call_library(|| DatasetWriter::would_append(&out, &options))?;
    // Rows and datasets take the types of the dataset that they join, so they need none of their own.
    let mut features = match first {
        SplitInput::Rows(_) | SplitInput::Dataset(_) if is_appended => declared.clone(),
        first => first.features(&declared, link)?,
    };

    let mut job = if append { "append".to_owned() } else { format!("write {features}") };
    for (input, (split, _)) in inputs.iter().zip(&splits) {
        job += &format!(" {split:?}");
        if let SplitInput::Dataset(dataset) = input {
            job += &dataset.fingerprint();
        }
    }
    let options = options.with_job(job);

    let mut writer = py.call_library(|| DatasetWriter::create(&out, &features, &options))?;
    if is_appended {
        features = writer.features().clone();
        // A column of files keeps the caller's way of encoding them.
        for (name, feature) in declared.iter().filter(|(_, feature)| feature.has_cells()) {
            features.insert(name, feature.clone());
        }
        features = features.with_segments_of(writer.features());
    }
    // The writer must know before the first row which of the old splits are replaced.
    for (split, _) in &splits {
        writer.add_split(split).or_raise()?;
    }
    for (input, (split, _)) in inputs.into_iter().zip(&splits) {
        input.write(py, &mut writer, split, &features)?;
    }
    py.call_library(|| writer.finish())
}
