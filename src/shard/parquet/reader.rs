//! Rows of a shard. Arrow's reader decodes all of a column but its blob leaves, a block of rows at
//! a time; the cells are then put in as byte ranges.

use std::ops::Range;

use arrow::array::{Array, ArrayRef};
use parquet::arrow::arrow_reader::{
    ParquetRecordBatchReader, RowGroups, RowSelection, RowSelector,
};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};

use super::checked::Checked;
use super::chunk::{Chunk, SMALL_BYTES, bad_page, range_of};
use super::damaged;
use super::footer::ParquetFooter;
use crate::base::{Error, Limits, Result};
use crate::blob::Blob;
use crate::feature::Cell;
use crate::shard::cache::{Key, Kind, ShardCaches};
use crate::shard::column_slice::{ColumnSlice, Names, part_of, spans};
use crate::value::{Value, is_cell};

/// A page of repeated values can hold far more rows than are worth decoding for one of them.
const MAX_BLOCK_ROWS: usize = 1 << 15;

/// One shard, for the length of a call.
pub(crate) struct ParquetReader<'a> {
    pub(crate) file: &'a Blob,
    pub(crate) footer: &'a ParquetFooter,
    pub(crate) limits: &'a Limits,
    pub(crate) caches: &'a ShardCaches,
    pub(crate) shard: usize,
}

impl ParquetReader<'_> {
    pub(super) fn key(&self, kind: Kind, group: usize, part: usize) -> Key {
        Key { kind, shard: self.shard, group, part }
    }

    pub(crate) fn read(
        &self,
        column: usize,
        rows: Range<usize>,
        names: Names,
        out: &mut Vec<ColumnSlice>,
    ) -> Result<()> {
        let leaves = &self.footer.columns[column].blobs;
        for (group, rows) in spans(&self.footer.group_starts, rows) {
            if leaves.is_empty() {
                self.plain(column, group, rows, &mut |array| {
                    out.push(ColumnSlice::Arrow(array));
                    Ok(())
                })?;
            } else {
                out.push(ColumnSlice::Values(self.with_cells(column, group, rows, names)?));
            }
        }
        Ok(())
    }

    fn with_cells(
        &self,
        column: usize,
        group: usize,
        rows: Range<usize>,
        names: Names,
    ) -> Result<Vec<Value>> {
        let leaves = &self.footer.columns[column].blobs;
        if names == Names::Optional
            && rows.len() == 1
            && is_cell(self.footer.schema.field(column).data_type())
        {
            match Chunk::open(self, group, leaves[0].index)?.cells(&leaves[0], rows.start)?.pop() {
                None => return Ok(vec![Value::Null]),
                Some(Some(blob)) => return Ok(vec![blob.into()]),
                Some(None) => {}
            }
        }
        let mut values = Vec::with_capacity(rows.len());
        self.plain(column, group, rows.clone(), &mut |array| {
            (0..array.len())
                .try_for_each(|row| Value::from_arrow(&array, row).map(|value| values.push(value)))
        })?;
        for leaf in leaves {
            let chunk = Chunk::open(self, group, leaf.index)?;
            for (value, row) in values.iter_mut().zip(rows.clone()) {
                let mut blobs = chunk.cells(leaf, row)?.into_iter();
                graft(value, &leaf.route, &mut blobs)
                    .filter(|()| blobs.len() == 0)
                    .ok_or_else(bad_page)?;
            }
        }
        Ok(values)
    }

    /// Gives `take` these rows of a column without its blob leaves.
    fn plain(
        &self,
        column: usize,
        group: usize,
        rows: Range<usize>,
        take: &mut dyn FnMut(ArrayRef) -> Result<()>,
    ) -> Result<()> {
        let chunks = self
            .plain_leaves(column)
            .map(|leaf| Chunk::open(self, group, leaf))
            .collect::<Result<Vec<_>>>()?;
        // Blocks follow the pages of the largest leaf, so that a pass decodes each of those once.
        let largest = chunks.iter().max_by_key(|chunk| chunk.len());
        let largest =
            largest.ok_or_else(|| Error::unsupported("a struct with no fields cannot be read"))?;
        let mut row = rows.start;
        while row < rows.end {
            let page = part_of(&largest.pages.row_starts, row);
            let (span, page_rows) = (&largest.pages.spans[page], &largest.pages.row_starts[page..]);
            let size = largest.inflated(largest.pages.spans[0].start + span.end - span.start)?;
            let most = MAX_BLOCK_ROWS.max(size as usize / 32);
            let start = row - (row - page_rows[0]) % most;
            let block = start..page_rows[1].min(start + most);
            let array = self.caches.for_size(size).get(
                self.key(Kind::Rows { column }, group, start),
                || {
                    let array = self.decode(&chunks, block.clone())?;
                    let weight = array.get_array_memory_size();
                    Ok((array, weight))
                },
            )?;
            let end = block.end.min(rows.end);
            take(array.slice(row - start, end - row))?;
            row = end;
        }
        Ok(())
    }

    fn plain_leaves(&self, column: usize) -> impl Iterator<Item = usize> {
        let leaves = &self.footer.columns[column];
        leaves.all.clone().filter(|leaf| leaves.blobs.iter().all(|blob| blob.index != *leaf))
    }

    fn decode(&self, chunks: &[Chunk], rows: Range<usize>) -> Result<ArrayRef> {
        let descriptor = self.footer.metadata.file_metadata().schema_descr();
        let mask = ProjectionMask::leaves(descriptor, chunks.iter().map(|chunk| chunk.leaf));
        let levels =
            parquet_to_arrow_field_levels(descriptor, mask, Some(self.footer.schema.fields()))
                .map_err(damaged)?;
        let selection = RowSelection::from(vec![
            RowSelector::skip(rows.start),
            RowSelector::select(rows.len()),
        ]);
        let mut reader = ParquetRecordBatchReader::try_new_with_row_groups(
            &levels,
            &Chunks(chunks),
            rows.len(),
            Some(selection),
        )
        .map_err(damaged)?;
        match reader.next() {
            Some(Ok(batch)) if batch.num_rows() == rows.len() && batch.num_columns() == 1 => {
                Ok(batch.column(0).clone())
            }
            Some(Err(error)) => {
                let failure = chunks.iter().find_map(|chunk| chunk.failure.get().cloned());
                Err(failure
                    .unwrap_or_else(|| Error::corrupt(format!("the file is damaged: {error}"))))
            }
            _ => Err(bad_page()),
        }
    }

    /// Fetches the small chunks that a row of these columns needs, side by side.
    pub(crate) fn prefetch(&self, columns: impl Iterator<Item = usize>, row: usize) {
        let group = self.footer.metadata.row_group(part_of(&self.footer.group_starts, row));
        let chunks = columns
            .flat_map(|column| self.plain_leaves(column))
            .filter_map(|leaf| group.columns().get(leaf));
        let ranges = chunks.filter_map(|chunk| range_of(chunk, self.file.len()));
        self.file.prefetch(
            &ranges.filter(|range| range.end - range.start <= SMALL_BYTES).collect::<Vec<_>>(),
        );
    }

    /// Compares a row's embedded bytes with the checksum in the footer, if there is one.
    pub(crate) fn verify(&self, column: usize, row: usize) -> Result<()> {
        let checksums = self.caches.indexes.get(self.key(Kind::Checksums, 0, 0), || {
            let checksums = self.footer.checksums(self.file)?;
            let weight = checksums.values().map(|sums| size_of_val(&sums[..])).sum::<usize>() + 256;
            Ok((checksums, weight))
        })?;
        let Some(stored) =
            checksums.get(self.footer.schema.field(column).name()).map(|sums| sums[row])
        else {
            return Ok(());
        };
        let group = part_of(&self.footer.group_starts, row);
        let (mut hasher, mut buffer) = (crc32fast::Hasher::new(), Vec::new());
        for leaf in &self.footer.columns[column].blobs {
            let blobs = Chunk::open(self, group, leaf.index)?
                .cells(leaf, row - self.footer.group_starts[group])?;
            for blob in blobs.iter().flatten() {
                blob.stream(&mut buffer, |piece| {
                    hasher.update(piece);
                    Ok(())
                })?;
            }
        }
        match hasher.finalize() {
            found if found == stored => Ok(()),
            found => Err(Error::corrupt(format!(
                "the bytes are damaged: their checksum is {found:08x}, and {stored:08x} was stored"
            ))),
        }
    }
}

/// Turns each `struct<path>` at the end of `route` into a cell with the next of `blobs`.
fn graft(
    value: &mut Value,
    route: &[String],
    blobs: &mut dyn Iterator<Item = Option<Blob>>,
) -> Option<()> {
    match (&mut *value, route) {
        (Value::List(items), _) => {
            items.iter_mut().try_for_each(|item| graft(item, route, blobs))?
        }
        (Value::Struct(fields), [step, rest @ ..]) => {
            graft(&mut fields.iter_mut().find(|(name, _)| name == step)?.1, rest, blobs)?;
        }
        (Value::Struct(fields), []) => {
            let path =
                if let Some((_, Value::Text(path))) = fields.pop() { Some(path) } else { None };
            *value = Value::Cell(Cell::from_parts(blobs.next()?, path));
        }
        _ => {}
    }
    Some(())
}

/// Some chunks of one row group, as Arrow's reader takes them.
struct Chunks<'a>(&'a [Chunk<'a>]);

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}

impl RowGroups for Chunks<'_> {
    fn num_rows(&self) -> usize {
        self.0[0].rows()
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>, ParquetError> {
        let chunk = self.0.iter().find(|chunk| chunk.leaf == leaf).ok_or_else(bad_page);
        let pages = chunk.and_then(|chunk| {
            Ok(Checked {
                pages: chunk.page_reader(chunk.bytes()?, chunk.locations())?,
                column: chunk.metadata.column_descr_ptr(),
                limits: *chunk.reader.limits,
                failure: chunk.failure.clone(),
            })
        });
        Ok(Box::new(OneChunk(Some(Box::new(pages.map_err(super::external)?)))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.metadata().row_group(self.0[0].group)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.0[0].reader.footer.metadata
    }
}
