//! The part of a row group that `parquet` encodes in memory: all but the bytes of its cells.
//!
//! Rows come one by one, and Arrow's writer is slow for so few, so they are gathered into batches.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat;
use arrow::datatypes::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::refused;
use crate::base::Result;

/// Reading one row of a plain column decodes a page and its dictionary, so both are small.
const PLAIN_PAGE_BYTES: usize = 128 << 10;
const BATCH_ROWS: usize = 1024;
const BATCH_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub(super) struct RowGroupEncoder {
    /// The rows that are not yet encoded, each as an array for each column.
    pending: Vec<Vec<ArrayRef>>,
    pending_bytes: u64,
    /// It writes a Parquet file of one row group, and is made for the first batch.
    writer: Option<ArrowWriter<Vec<u8>>>,
    pub(super) rows: u64,
    /// The size of the rows with their cells.
    pub(super) bytes: u64,
    /// The size of the rows without their cells.
    pub(super) plain_bytes: u64,
}

impl RowGroupEncoder {
    /// Adds a row of `bytes` in all, of which its arrays take `plain_bytes`.
    pub(super) fn push(
        &mut self,
        arrays: Vec<ArrayRef>,
        plain_bytes: u64,
        bytes: u64,
        schema: &SchemaRef,
    ) -> Result<()> {
        self.pending.push(arrays);
        self.pending_bytes += plain_bytes;
        self.plain_bytes += plain_bytes;
        self.bytes += bytes;
        self.rows += 1;
        if self.pending.len() >= BATCH_ROWS || self.pending_bytes >= BATCH_BYTES {
            self.encode_pending(schema)?;
        }
        Ok(())
    }

    /// The writer that has been given every row, or `None` if there was no row.
    pub(super) fn into_writer(
        mut self,
        schema: &SchemaRef,
    ) -> Result<Option<ArrowWriter<Vec<u8>>>> {
        self.encode_pending(schema)?;
        Ok(self.writer)
    }

    fn encode_pending(&mut self, schema: &SchemaRef) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let mut columns = Vec::with_capacity(schema.fields().len());
        for column in 0..schema.fields().len() {
            let arrays: Vec<_> = self.pending.iter().map(|row| row[column].as_ref()).collect();
            columns.push(concat(&arrays)?);
        }
        let batch = RecordBatch::try_new(schema.clone(), columns)?;
        self.pending.clear();
        self.pending_bytes = 0;
        let writer = match &mut self.writer {
            Some(writer) => writer,
            None => self.writer.insert(new_writer(schema)?),
        };
        writer.write(&batch).map_err(refused)
    }
}

fn new_writer(schema: &SchemaRef) -> Result<ArrowWriter<Vec<u8>>> {
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_data_page_size_limit(PLAIN_PAGE_BYTES)
        .set_dictionary_page_size_limit(PLAIN_PAGE_BYTES)
        .set_max_row_group_row_count(None)
        .build();
    ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties)).map_err(refused)
}
