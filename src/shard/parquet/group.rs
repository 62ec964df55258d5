//! The part of a row group that `parquet` encodes in memory: all but the bytes of its cells.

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
pub(super) struct Group {
    /// Rows not yet encoded, as an array for each column.
    waiting: Vec<Vec<ArrayRef>>,
    waiting_bytes: u64,
    pub(super) encoder: Option<ArrowWriter<Vec<u8>>>,
    pub(super) rows: u64,
    pub(super) bytes: u64,
    pub(super) plain_bytes: u64,
}

impl Group {
    /// Adds a row of `bytes` in all, of which its arrays take `plain_bytes`.
    pub(super) fn push(
        &mut self,
        arrays: Vec<ArrayRef>,
        plain_bytes: u64,
        bytes: u64,
        schema: &SchemaRef,
    ) -> Result<()> {
        self.waiting.push(arrays);
        self.waiting_bytes += plain_bytes;
        self.plain_bytes += plain_bytes;
        self.bytes += bytes;
        self.rows += 1;
        if self.waiting.len() >= BATCH_ROWS || self.waiting_bytes >= BATCH_BYTES {
            self.encode_waiting(schema)?;
        }
        Ok(())
    }

    pub(super) fn encode_waiting(&mut self, schema: &SchemaRef) -> Result<()> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        let columns = (0..schema.fields().len()).map(|column| {
            concat(&self.waiting.iter().map(|row| row[column].as_ref()).collect::<Vec<_>>())
        });
        let batch = RecordBatch::try_new(schema.clone(), columns.collect::<Result<_, _>>()?)?;
        self.waiting.clear();
        self.waiting_bytes = 0;
        let encoder = match &mut self.encoder {
            Some(encoder) => encoder,
            none => {
                let properties = WriterProperties::builder()
                    .set_compression(Compression::SNAPPY)
                    .set_statistics_enabled(EnabledStatistics::Chunk)
                    .set_data_page_size_limit(PLAIN_PAGE_BYTES)
                    .set_dictionary_page_size_limit(PLAIN_PAGE_BYTES)
                    .set_max_row_group_row_count(None)
                    .build();
                none.insert(
                    ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties))
                        .map_err(refused)?,
                )
            }
        };
        encoder.write(&batch).map_err(refused)
    }
}
