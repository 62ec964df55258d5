//! Decodes plain column chunks with Arrow's reader.
//!
//! That reader takes its pages from any [`RowGroups`]. The one here has a single row group, and
//! gives pages through our caches and checks.

use std::ops::Range;

use arrow::array::ArrayRef;
use parquet::arrow::arrow_reader::{
    ParquetRecordBatchReader, RowGroups, RowSelection, RowSelector,
};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};

use super::checked_pages::CheckedPages;
use super::chunk::ColumnChunk;
use super::footer::ParquetFooter;
use super::{bad_page, damaged, external};
use crate::base::{Error, Result};

/// Decodes rows of one row group. `chunks` are some leaves of one column, and at least one.
pub(super) fn decode_rows(
    footer: &ParquetFooter,
    chunks: &[ColumnChunk],
    rows: Range<usize>,
) -> Result<ArrayRef> {
    let descriptor = footer.metadata.file_metadata().schema_descr();
    let mask = ProjectionMask::leaves(descriptor, chunks.iter().map(|chunk| chunk.leaf));
    let levels = parquet_to_arrow_field_levels(descriptor, mask, Some(footer.schema.fields()))
        .map_err(damaged)?;
    let selection = vec![RowSelector::skip(rows.start), RowSelector::select(rows.len())];
    let mut reader = ParquetRecordBatchReader::try_new_with_row_groups(
        &levels,
        &OneRowGroup { metadata: &footer.metadata, chunks },
        rows.len(),
        Some(RowSelection::from(selection)),
    )
    .map_err(damaged)?;
    match reader.next() {
        Some(Ok(batch)) if batch.num_rows() == rows.len() && batch.num_columns() == 1 => {
            Ok(batch.column(0).clone())
        }
        Some(Err(error)) => match chunks.iter().find_map(|chunk| chunk.first_error.get()) {
            Some(ours) => Err(ours.clone()),
            None => Err(Error::corrupt(format!("the file is damaged: {error}"))),
        },
        _ => Err(bad_page()),
    }
}

struct OneRowGroup<'a> {
    metadata: &'a ParquetMetaData,
    chunks: &'a [ColumnChunk<'a>],
}

impl OneRowGroup<'_> {
    fn pages_of(&self, leaf: usize) -> Result<Box<dyn PageReader>> {
        let chunk = self.chunks.iter().find(|chunk| chunk.leaf == leaf).ok_or_else(bad_page)?;
        Ok(Box::new(CheckedPages {
            pages: chunk.page_reader()?,
            column: chunk.metadata.column_descr_ptr(),
            limits: *chunk.reader.limits,
            first_error: chunk.first_error.clone(),
        }))
    }
}

impl RowGroups for OneRowGroup<'_> {
    fn num_rows(&self) -> usize {
        self.chunks[0].rows()
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>, ParquetError> {
        let pages = self.pages_of(leaf).map_err(external)?;
        Ok(Box::new(OneChunk(Some(pages))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.metadata.row_group(self.chunks[0].row_group)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.metadata
    }
}

/// Arrow's reader iterates over a leaf's chunks, one for each row group.
struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}
