//! A dataset's rows as Arrow record batches.
//!
//! A row may be ten bytes or a gigabyte, so batches are cut by size. The size of some rows is known
//! before their cells are read, and it decides how many rows the next batch tries.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, RecordBatchReader};
use arrow::datatypes::{Field, SchemaRef};
use arrow::error::ArrowError;

use super::rows::Dataset;
use crate::base::Result;
use crate::shard::{ColumnSlice, join};
use crate::value::{has_cells, is_cell};

const FIRST_BATCH_ROWS: usize = 8;
const MAX_BATCH_ROWS: usize = 1 << 16;
/// Later rows may be larger, so a batch has at most this many times the rows of the last one.
const MAX_GROWTH: usize = 8;
/// A batch aims for this size, and is never twice as large unless it is one row.
const BATCH_BYTES: u64 = 32 << 20;

impl Dataset {
    /// Some rows of some columns as one batch. Cells are read into it, and links are made absolute.
    pub fn take(&self, rows: &[usize], columns: &[&str]) -> Result<RecordBatch> {
        let chosen = self.select_columns(columns)?;
        chosen.to_batch(rows, chosen.read_columns(rows)?, chosen.features.arrow_schema())
    }

    /// Every row, in batches of bounded size. The schema carries the features.
    pub fn batches(&self) -> Batches {
        Batches {
            dataset: self.clone(),
            schema: self.features.arrow_schema(),
            next_row: 0,
            batch_rows: FIRST_BATCH_ROWS,
        }
    }

    fn read_columns(&self, rows: &[usize]) -> Result<Vec<Vec<ColumnSlice>>> {
        self.features.iter().map(|(name, _)| self.read_slices(name, rows)).collect()
    }

    fn to_batch(
        &self,
        rows: &[usize],
        columns: Vec<Vec<ColumnSlice>>,
        schema: SchemaRef,
    ) -> Result<RecordBatch> {
        let cancel = self.context().cancel();
        let mut arrays = Vec::with_capacity(columns.len());
        for (slices, field) in columns.into_iter().zip(schema.fields()) {
            cancel.check()?;
            arrays.push(self.to_array(rows, slices, field)?);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        Ok(RecordBatch::try_new_with_options(schema, arrays, &options)?)
    }

    /// Joins the slices that were read for `rows`, and makes their links absolute.
    fn to_array(
        &self,
        rows: &[usize],
        mut slices: Vec<ColumnSlice>,
        field: &Field,
    ) -> Result<ArrayRef> {
        if has_cells(field.data_type()) && slices.iter().any(may_have_links) {
            let mut values = Vec::with_capacity(rows.len());
            for slice in slices {
                let rows_left = &rows[values.len()..];
                for (value, row) in slice.into_values()?.into_iter().zip(rows_left) {
                    values.push(self.resolve_links(value, *row, field.name())?);
                }
            }
            slices = vec![ColumnSlice::Values(values)];
        }
        join(slices, field.data_type()).map_err(|error| error.in_column(field.name()))
    }
}

/// False for an array of cells that all have their bytes, which can be passed on as it is.
fn may_have_links(slice: &ColumnSlice) -> bool {
    if let ColumnSlice::Arrow(cells) = slice
        && is_cell(cells.data_type())
        && let Some(bytes) = cells.as_struct().column_by_name("bytes")
    {
        return bytes.null_count() > 0;
    }
    true
}

/// The batches of a [`Dataset`], from [`Dataset::batches`]. It ends after an error.
#[derive(Clone, Debug)]
pub struct Batches {
    dataset: Dataset,
    schema: SchemaRef,
    next_row: usize,
    /// How many rows to try next, judging by the size of the last ones.
    batch_rows: usize,
}

impl Batches {
    /// Tries fewer rows until they are small enough.
    fn read_batch(&mut self) -> Result<RecordBatch> {
        loop {
            let end = self.dataset.len.min(self.next_row + self.batch_rows);
            let rows: Vec<_> = (self.next_row..end).collect();
            let columns = self.dataset.read_columns(&rows)?;
            let size: u64 = columns.iter().flatten().map(ColumnSlice::size).sum();
            let fitting_rows = BATCH_BYTES * rows.len() as u64 / size.max(1);
            let max_rows = MAX_BATCH_ROWS.min(MAX_GROWTH * rows.len());
            self.batch_rows = (fitting_rows as usize).clamp(1, max_rows);
            if size < 2 * BATCH_BYTES || rows.len() == 1 {
                self.next_row = end;
                return self.dataset.to_batch(&rows, columns, self.schema.clone());
            }
        }
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.next_row >= self.dataset.len {
            return None;
        }
        let batch = self.read_batch();
        if batch.is_err() {
            self.next_row = self.dataset.len;
        }
        Some(batch.map_err(ArrowError::from))
    }
}

impl RecordBatchReader for Batches {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
