//! [`ColumnWriter`]: values in, new columns of a stored dataset out.
//!
//! Each row of the data is cast, and its files are embedded. It then goes to the next row of the
//! chosen split, or waits in a [`Join`]. A row of the dataset that is given nothing keeps the values
//! that it has, and is null in a new column.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use arrow::datatypes::DataType;

use super::join::Join;
use super::old_values::{REPLACE_ADVICE, check_may_write, grow_split};
use super::split_grower::SplitGrower;
use super::{ColumnOptions, ColumnTarget, ColumnsReport};
use crate::base::{Error, ErrorKind, Result};
use crate::dataset::{Dataset, keeps_class_numbers};
use crate::feature::{FeatureType, Features};
use crate::shard::ColumnChange;
use crate::storage::Context;
use crate::value::{Value, has_cells, to_array};
use crate::write::rewrite::COPIED_ROWS;

/// Adds columns to a stored dataset. After an error it can only be dropped, which changes nothing.
pub struct ColumnWriter {
    /// The columns of the data: the written ones, and then the key.
    given: Features,
    written: Features,
    /// The Arrow type of each written column.
    data_types: Vec<DataType>,
    /// The dataset's columns once this is done.
    result: Features,
    order: RowOrder,
    /// How many rows of the data have come.
    rows: usize,
    options: ColumnOptions,
    /// It comes last, so that open files are gone before it tidies up.
    target: ColumnTarget,
}

enum RowOrder {
    Same(Box<SplitGrower>),
    Joined(Box<Join>),
}

impl std::fmt::Debug for ColumnWriter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "ColumnWriter({})", self.target.stage.folder())
    }
}

impl ColumnTarget {
    /// The types that are settled before the data is seen: those of the dataset's columns, those
    /// that are declared, and that of the key.
    pub fn known_features(&self, options: &ColumnOptions) -> Result<Features> {
        let typed = self.features().iter().filter(|(_, feature)| !feature.data_type().is_null());
        let known = typed.chain(options.features.iter());
        let mut known: Features = known.map(|(name, feature)| (name, feature.clone())).collect();
        if let Some(key) = &options.key {
            known.insert(key, Join::new(key, &self.splits[0].dataset)?.key_feature);
        }
        Ok(known)
    }

    /// The written columns of data that has these. Those of the dataset come first, in its order.
    fn written_features(&self, found: &Features, options: &ColumnOptions) -> Result<Features> {
        let known = self.known_features(options)?;
        let old_names = self.features().iter().filter(|(name, _)| found.get(name).is_some());
        let mut written = Features::new();
        for (name, _) in old_names.chain(found.iter()) {
            let (_, own) = found.find(name)?;
            let feature = match known.get(name) {
                Some(known) if keeps_class_numbers(own, known) => known,
                // The data's numbers would stand for other classes.
                Some(_) => {
                    return Err(Error::invalid(
                        "its classes are not those of the column; give their names as text",
                    )
                    .in_column(name));
                }
                None => own,
            };
            if options.key.as_deref() != Some(name) {
                written.insert(name, feature.clone());
            }
        }
        Ok(written)
    }
}

impl ColumnWriter {
    /// `found` are the columns of the data, with the types that it has or implies.
    pub fn new(
        mut target: ColumnTarget,
        found: &Features,
        options: &ColumnOptions,
    ) -> Result<Self> {
        let mut options = options.clone();
        for name in options.features.iter().map(|(name, _)| name).chain(options.key.as_deref()) {
            found.find(name).map_err(|error| error.during("in the data"))?;
        }
        let written = target.written_features(found, &options)?;
        if written.is_empty() {
            return Err(Error::invalid("there is no column to add"));
        }
        let mut names: Vec<_> = written.iter().map(|(name, _)| name).collect();
        names.sort_unstable();
        target
            .stage
            .set_job(&format!("add columns {names:?} {:?} {:?}", options.split, options.key));
        // The data may have changed since this command was killed, so its values are written again.
        options.replace |= target.stage.is_published();
        for (name, feature) in written.iter() {
            if let Some(old) = target.features().get(name)
                && !(options.replace || old == feature || old.data_type().is_null())
            {
                let why =
                    format!("it is {old} in the dataset; {REPLACE_ADVICE} to make it {feature}");
                return Err(Error::new(ErrorKind::AlreadyExists, why).in_column(name));
            }
        }

        let change = ColumnChange::Write(written.clone());
        let result = target.features_after(&change)?;
        let mut given = written.clone();
        let order = match &options.key {
            None => {
                let split = target.find_split(options.split.as_deref())?;
                RowOrder::Same(SplitGrower::new(split, &change).into())
            }
            Some(key) => {
                if options.split.is_some() {
                    target.find_split(options.split.as_deref())?;
                }
                let join = Join::new(key, &target.splits[0].dataset)?;
                given.insert(key, join.key_feature.clone());
                RowOrder::Joined(join.into())
            }
        };
        let data_types = written.iter().map(|(_, feature)| feature.data_type()).collect();
        Ok(Self { given, written, data_types, result, order, rows: 0, options, target })
    }

    /// The columns that the data is cast to.
    pub fn features(&self) -> &Features {
        &self.given
    }

    /// Adds a row. A column that it lacks is null.
    pub fn write_row(&mut self, row: Vec<(String, Value)>) -> Result<()> {
        let index = self.rows as u64;
        let mut values = vec![Value::Null; self.given.len()];
        for (name, value) in row {
            let (column, feature) = self.given.find(&name).map_err(|error| error.at_row(index))?;
            values[column] = value
                .encoded(feature)
                .map_err(|error| error.without_row().at_row(index).in_column(&name))?;
        }
        self.write_values(values, None)
    }

    /// Adds the rows of a batch. `source` is as for [`write_values`](Self::write_values).
    pub fn write_batch(&mut self, batch: &RecordBatch, source: Option<&Context>) -> Result<()> {
        let first_row = self.rows as u64;
        let batches = self.given.cast_batch(batch);
        for batch in batches.map_err(|error| error.renumbered(|row| first_row + row))? {
            for row in 0..batch.num_rows() {
                let values =
                    batch.columns().iter().map(|column| Value::Arrow(column.slice(row, 1)));
                self.write_values(values.collect(), source)?;
            }
        }
        Ok(())
    }

    /// Adds the rows of a dataset, which is checked against its checksums.
    pub fn write_dataset(&mut self, dataset: &Dataset) -> Result<()> {
        let mut dataset = dataset.clone();
        // A join on a column of files takes their paths.
        if let Some(key) = &self.options.key
            && dataset.features().get(key).is_some_and(FeatureType::has_cells)
        {
            let mut paths = Vec::with_capacity(dataset.len());
            for row in 0..dataset.len() {
                paths.push(
                    dataset.cell(row, key, None)?.and_then(|cell| cell.path().map(str::to_owned)),
                );
            }
            dataset = dataset.with_column(key, Arc::new(StringArray::from(paths)))?;
        }
        let dataset = dataset.fit_to(&self.given)?;
        dataset.check_stored(self.options.context.cancel())?;
        for start in (0..dataset.len()).step_by(COPIED_ROWS) {
            let rows = start..dataset.len().min(start + COPIED_ROWS);
            for (row, values) in rows.clone().zip(dataset.rows(rows)?) {
                self.verify_cells(&dataset, row)?;
                self.write_values(values, Some(dataset.context_at(row)))?;
            }
        }
        Ok(())
    }

    /// Adds a row that has a value of each of the [`features`](Self::features), in their order and
    /// types. `source` is the context that its links come from; without one they are the caller's.
    pub fn write_values(&mut self, mut values: Vec<Value>, source: Option<&Context>) -> Result<()> {
        let row = self.rows;
        self.rows += 1;
        self.options.context.cancel().check()?;
        let key = values.split_off(self.written.len()).pop().unwrap_or_default();
        let values = self.embedded(values, source).map_err(|error| error.at_row(row as u64))?;
        let Self { order, target, written, options, .. } = self;
        match order {
            RowOrder::Joined(join) => {
                join.push(&key, values, &target.stage).map_err(|error| error.at_row(row as u64))
            }
            RowOrder::Same(grower) => {
                let split = &target.splits[grower.split];
                if row == split.dataset.len() {
                    return Err(wrong_length(&format!("more than {row}"), &split.name, row));
                }
                check_may_write(&split.dataset, row, written, options)?;
                grower.push(&values, target).map_err(|error| error.at_row(row as u64))
            }
        }
    }

    /// The values as a shard holds them. One that does not fit its type is refused here.
    fn embedded(&self, values: Vec<Value>, source: Option<&Context>) -> Result<Vec<Value>> {
        let own = &self.options.context;
        let mut embedded = Vec::with_capacity(values.len());
        for ((value, data_type), (name, _)) in
            values.into_iter().zip(&self.data_types).zip(self.written.iter())
        {
            let stored = if has_cells(data_type) {
                let context = source.unwrap_or(own).allowing_as(own);
                value
                    .conform(data_type)
                    .and_then(|value| value.try_map_cells(|cell| cell.embedded(&context)))
            } else {
                to_array(&[&value], data_type).map(Value::Arrow)
            };
            embedded.push(stored.map_err(|error| error.without_row().in_column(name))?);
        }
        Ok(embedded)
    }

    /// A copy gets checksums of its own, so copying damage would make it pass for whole.
    fn verify_cells(&self, dataset: &Dataset, row: usize) -> Result<()> {
        for (name, _) in self.written.iter().filter(|(_, feature)| feature.has_cells()) {
            dataset.verify_checksum(row, name)?;
        }
        Ok(())
    }

    /// Appends the columns to the shards, and makes them appear.
    pub fn finish(self) -> Result<ColumnsReport> {
        let Self { order, written, result, options, mut target, .. } = self;
        let mut is_given = vec![false; target.splits.len()];
        let mut rows = 0;
        match order {
            RowOrder::Same(grower) => {
                let split = &target.splits[grower.split];
                if grower.rows != split.dataset.len() {
                    return Err(wrong_length(
                        &grower.rows.to_string(),
                        &split.name,
                        split.dataset.len(),
                    ));
                }
                (is_given[grower.split], rows) = (true, grower.rows);
                grower.finish(&mut target)?;
            }
            RowOrder::Joined(mut join) => {
                let mut lacking = 0;
                for split in joined_splits(&target, &options)? {
                    let matches = join.match_rows(&target.splits[split].dataset)?;
                    let matched = matches.iter().flatten().count();
                    (rows, lacking) = (rows + matched, lacking + matches.len() - matched);
                    is_given[split] = matched > 0;
                    if is_given[split] {
                        let given = |row: usize| matches[row].map(|given| join.row(given));
                        grow_split(&mut target, split, &written, &options, &given)?;
                    }
                }
                join.check_matches(lacking)?;
            }
        }
        // A split that is given nothing can stay as it is, if the columns do.
        if result != *target.features() {
            for split in (0..is_given.len()).filter(|split| !is_given[*split]) {
                grow_split(&mut target, split, &written, &options, &|_| None)?;
            }
        }
        let added_bytes = target.publish(&result)?;
        for (name, feature) in written.iter() {
            let old_record = target.features().get(name).and_then(FeatureType::time_columns);
            if old_record.is_some() && feature.time_columns().is_none() {
                tracing::warn!(
                    "the column {name:?} no longer records segments, so its rows are whole files; \
                     to keep a record, leave the column's type as it is"
                );
            }
        }
        Ok(ColumnsReport { added_bytes, features: written, rows })
    }
}

fn joined_splits(target: &ColumnTarget, options: &ColumnOptions) -> Result<Range<usize>> {
    if options.split.is_none() {
        return Ok(0..target.splits.len());
    }
    let split = target.find_split(options.split.as_deref())?;
    Ok(split..split + 1)
}

fn wrong_length(given: &str, split: &str, len: usize) -> Error {
    Error::invalid(format!(
        "{given} rows were given, and the split {split:?} has {len}; to match rows by a key, add --on \
         or on="
    ))
}
