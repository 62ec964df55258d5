//! Decodes plain column chunks with Arrow's reader.
//!
//! That reader takes its pages from any [`RowGroups`]. The one here has a single row group, and
//! gives pages through our caches and checks. The reader walks its whole schema for each read, so it
//! is shown a schema of the one column.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::Fields;
use parquet::arrow::arrow_reader::{
    ParquetRecordBatchReader, RowGroups, RowSelection, RowSelector,
};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::schema::types::{SchemaDescriptor, Type};

use super::checked_pages::CheckedPages;
use super::chunk::ColumnChunk;
use super::footer::ParquetFooter;
use super::{bad_page, damaged, external};
use crate::base::{Error, Result, catch_decoder_panic};

/// Decodes rows of one row group. `chunks` are some leaves of `column` in order, and at least one.
pub(super) fn decode_rows(
    footer: &ParquetFooter,
    column: usize,
    chunks: &[ColumnChunk],
    rows: Range<usize>,
) -> Result<ArrayRef> {
    catch_decoder_panic(|| run_arrow_reader(footer, column, chunks, rows))
}

fn run_arrow_reader(
    footer: &ParquetFooter,
    column: usize,
    chunks: &[ColumnChunk],
    rows: Range<usize>,
) -> Result<ArrayRef> {
    let first_leaf = footer.columns[column].all.start;
    let stored = footer.metadata.file_metadata().schema_descr().get_column_root_ptr(first_leaf);
    let root = Type::group_type_builder("schema").with_fields(vec![stored]).build();
    let descriptor = SchemaDescriptor::new(Arc::new(root.map_err(damaged)?));
    let mask =
        ProjectionMask::leaves(&descriptor, chunks.iter().map(|chunk| chunk.leaf - first_leaf));
    let fields = Fields::from(vec![footer.schema.fields()[column].clone()]);
    let levels =
        parquet_to_arrow_field_levels(&descriptor, mask, Some(&fields)).map_err(damaged)?;
    let selection = vec![RowSelector::skip(rows.start), RowSelector::select(rows.len())];
    let mut reader = ParquetRecordBatchReader::try_new_with_row_groups(
        &levels,
        &OneRowGroup { metadata: &footer.metadata, chunks, first_leaf },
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
    /// The index in the file of the leaf that the reader counts as its first.
    first_leaf: usize,
}

impl OneRowGroup<'_> {
    fn pages_of(&self, leaf: usize) -> Result<Box<dyn PageReader>> {
        let found = self.chunks.binary_search_by_key(&(self.first_leaf + leaf), |chunk| chunk.leaf);
        checked_pages(&self.chunks[found.map_err(|_| bad_page())?])
    }
}

pub(super) fn checked_pages(chunk: &ColumnChunk) -> Result<Box<dyn PageReader>> {
    Ok(Box::new(CheckedPages {
        pages: chunk.page_reader()?,
        column: chunk.metadata.column_descr_ptr(),
        limits: *chunk.reader.limits,
        first_error: chunk.first_error.clone(),
    }))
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
