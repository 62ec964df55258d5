//! The three kinds of input: loose rows, record batches and datasets.
//!
//! Each is cast to the writer's features and handed on as one [`Value`] for each column. An error
//! names the row of the split, or for a dataset the shard and row that it came from.

use arrow::array::RecordBatch;

use super::DatasetWriter;
use crate::base::Result;
use crate::dataset::Dataset;
use crate::value::{Value, has_cells};
use crate::write::rewrite::COPIED_ROWS;

impl DatasetWriter {
    /// Adds a row. A column that it lacks is null; a class may be given by its name, and a cell by
    /// its path or bytes. A row that does not fit is refused, and the writer can go on.
    pub fn write_row(
        &mut self,
        split: &str,
        row: impl IntoIterator<Item = (impl AsRef<str>, Value)>,
    ) -> Result<()> {
        self.prepare_split(split)?;
        let row_index = self.splits[split].rows;
        let mut values = vec![Value::Null; self.fields.len()];
        for (name, value) in row {
            let name = name.as_ref();
            let (column, feature) =
                self.features.find(name).map_err(|error| error.at_row(row_index))?;
            values[column] = value.encoded(feature).map_err(|error| {
                error.renumbered(|_| row_index).at_row(row_index).in_column(name)
            })?;
        }
        self.push_row(split, values, None).map_err(|error| error.at_row(row_index))
    }

    /// Adds the rows of a batch, whose columns are cast to the features by name.
    pub fn write_batch(&mut self, split: &str, batch: &RecordBatch) -> Result<()> {
        self.prepare_split(split)?;
        let first_row = self.splits[split].rows;
        let batches = self.features.cast_batch(batch);
        for batch in batches.map_err(|error| error.renumbered(|row| first_row + row))? {
            for row in 0..batch.num_rows() {
                let row_index = self.splits[split].rows;
                let columns = batch.columns().iter();
                let values = columns.map(|column| Value::Arrow(column.slice(row, 1))).collect();
                self.push_row(split, values, None).map_err(|error| error.at_row(row_index))?;
            }
        }
        Ok(())
    }

    /// Adds the rows of a dataset, whose columns are cast to the features by name.
    ///
    /// Its shards and files are checked against their checksums, and its links are somebody else's word: one
    /// that leads out of that dataset needs [`Context::allow`](crate::storage::Context::allow).
    pub fn write_dataset(&mut self, split: &str, dataset: &Dataset) -> Result<()> {
        self.write_dataset_with(split, dataset, &|| Ok(()))
    }

    /// As [`write_dataset`](Self::write_dataset), with a call before each row, which can stop it.
    #[doc(hidden)]
    pub fn write_dataset_with(
        &mut self,
        split: &str,
        dataset: &Dataset,
        before_row: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        dataset.check_can_rewrite(&self.stage.folder())?;
        self.prepare_split(split)?;
        let dataset = self.cast_dataset(dataset)?;
        dataset.check_shards(self.options.context.cancel())?;
        let with_cells = self.fields.iter().filter(|field| has_cells(field.data_type()));
        let checked_columns: Vec<_> = with_cells.map(|field| field.name().clone()).collect();
        for start in (0..dataset.len).step_by(COPIED_ROWS) {
            let rows = start..dataset.len.min(start + COPIED_ROWS);
            for (row, values) in rows.clone().zip(dataset.rows(rows)?) {
                before_row()?;
                for column in &checked_columns {
                    dataset.verify_checksum(row, column)?;
                }
                if let Err(error) = self.push_row(split, values, Some(dataset.context_at(row))) {
                    // An error with no column is about the output, and not about the row.
                    let Some(column) = error.column() else { return Err(error) };
                    return Err(dataset.locate_error(error.clone(), row, column));
                }
            }
        }
        Ok(())
    }

    /// The dataset with this writer's order and types of columns. It may have no others.
    fn cast_dataset(&self, dataset: &Dataset) -> Result<Dataset> {
        for (name, _) in dataset.features.iter() {
            self.features.find(name)?;
        }
        if self.options.append {
            for (name, feature) in dataset.features.iter() {
                super::append::check_same_files(feature, self.features.find(name)?.1)
                    .map_err(|error| error.in_column(name))?;
            }
            return dataset.fit_to(&self.features);
        }
        let with_records = self.features.clone().with_segments_of(&dataset.features);
        with_records.check_segments_match(&self.features)?;
        let names = self.features.iter().map(|(name, _)| name);
        dataset.select_columns(names)?.cast_columns(&self.features)
    }
}
