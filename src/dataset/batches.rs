//! A dataset's rows as Arrow record batches.

use arrow::array::{Array, AsArray, RecordBatch, RecordBatchOptions, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;

use super::rows::Dataset;
use crate::base::Result;
use crate::shard::{ColumnSlice, join};
use crate::value::{has_cells, is_cell};

const MAX_ROWS: usize = 1 << 16;
/// A batch aims for this size, and is never twice as large unless it is one row.
const BATCH_BYTES: u64 = 32 << 20;

impl Dataset {
    /// Some rows of some columns as one batch. Cells are read into it, and links are made absolute.
    pub fn take(&self, rows: &[usize], columns: &[&str]) -> Result<RecordBatch> {
        let chosen = self.select_columns(columns)?;
        chosen.to_batch(rows, chosen.columns(rows)?, chosen.features.arrow_schema())
    }

    /// Every row, in batches of bounded size. The schema carries the features.
    pub fn batches(&self) -> Batches {
        Batches { dataset: self.clone(), schema: self.features.arrow_schema(), next: 0, step: 8 }
    }

    fn columns(&self, rows: &[usize]) -> Result<Vec<Vec<ColumnSlice>>> {
        self.features.iter().map(|(name, _)| self.pieces(name, rows)).collect()
    }

    fn to_batch(
        &self,
        rows: &[usize],
        columns: Vec<Vec<ColumnSlice>>,
        schema: SchemaRef,
    ) -> Result<RecordBatch> {
        let arrays = columns.into_iter().zip(schema.fields()).map(|(mut pieces, field)| {
            if has_cells(field.data_type()) && pieces.iter().any(may_have_links) {
                let mut values = Vec::with_capacity(rows.len());
                for piece in pieces {
                    for (value, row) in piece.into_values()?.into_iter().zip(&rows[values.len()..])
                    {
                        values.push(self.resolved(value, *row, field.name())?);
                    }
                }
                pieces = vec![ColumnSlice::Values(values)];
            }
            join(pieces, field.data_type()).map_err(|error| error.in_column(field.name()))
        });
        let arrays = arrays.collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        Ok(RecordBatch::try_new_with_options(schema, arrays, &options)?)
    }
}

fn may_have_links(piece: &ColumnSlice) -> bool {
    match piece {
        ColumnSlice::Arrow(cells) if is_cell(cells.data_type()) => {
            cells.as_struct().column_by_name("bytes").is_some_and(|bytes| bytes.null_count() > 0)
        }
        _ => true,
    }
}

/// The batches of a [`Dataset`], from [`Dataset::batches`]. It ends after an error.
#[derive(Clone, Debug)]
pub struct Batches {
    dataset: Dataset,
    schema: SchemaRef,
    next: usize,
    /// How many rows to try next, judging by the size of the last ones.
    step: usize,
}

impl Batches {
    fn read(&mut self) -> Result<RecordBatch> {
        loop {
            let rows: Vec<_> = (self.next..self.dataset.len.min(self.next + self.step)).collect();
            let columns = self.dataset.columns(&rows)?;
            let size: u64 = columns.iter().flatten().map(ColumnSlice::size).sum();
            let fitting = BATCH_BYTES * rows.len() as u64 / size.max(1);
            self.step = (fitting as usize).clamp(1, MAX_ROWS.min(8 * rows.len()));
            if size < 2 * BATCH_BYTES || rows.len() == 1 {
                self.next += rows.len();
                return self.dataset.to_batch(&rows, columns, self.schema.clone());
            }
        }
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = (self.next < self.dataset.len).then(|| self.read())?;
        Some(batch.inspect_err(|_| self.next = self.dataset.len).map_err(ArrowError::from))
    }
}

impl RecordBatchReader for Batches {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
