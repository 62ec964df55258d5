//! The rows of one Parquet shard.
//!
//! Arrow's reader decodes the plain leaves of a column, a block of rows at a time, and the blocks
//! are cached. That leaves each cell as a `struct<path>`, into which its bytes are then put as a
//! range of the file.

use std::ops::Range;
use std::vec;

use arrow::array::{Array, ArrayRef};

use super::bad_page;
use super::chunk::{ColumnChunk, SMALL_BYTES, chunk_range};
use super::decode::decode_rows;
use super::footer::ParquetFooter;
use super::index_table::IndexTable;
use super::int96::overflowing_rows;
use crate::base::{Error, Limits, Result};
use crate::blob::Blob;
use crate::feature::Cell;
use crate::shard::cache::{CacheKey, ENTRY_WEIGHT, EntryKind, ShardCaches};
use crate::shard::column_slice::{ColumnSlice, FileNames};
use crate::shard::row_ranges::{part_of, split_rows};
use crate::value::{Value, is_cell};

/// A page of repeated values can hold far more rows than are worth decoding for one of them.
const MAX_BLOCK_ROWS: usize = 1 << 15;
/// A large page is costly to inflate again, so its blocks may have a row for each this many bytes.
const PAGE_BYTES_PER_BLOCK_ROW: usize = 32;

/// Neighbouring rows of a column without its blob leaves.
struct DecodedBlock {
    array: ArrayRef,
    /// The rows of the row group, in order, that `array` has wrong because a time overflows.
    overflowing: Vec<usize>,
}

/// One shard, for the length of a call.
pub(crate) struct ParquetReader<'a> {
    pub(crate) file: &'a Blob,
    pub(crate) footer: &'a ParquetFooter,
    pub(crate) limits: &'a Limits,
    pub(crate) caches: &'a ShardCaches,
    /// The shard's index in the keys of `caches`.
    pub(crate) shard: usize,
}

impl ParquetReader<'_> {
    pub(super) fn cache_key(&self, kind: EntryKind, row_group: usize, part: usize) -> CacheKey {
        CacheKey { kind, shard: self.shard, row_group, part }
    }

    /// Appends rows of a column to `out`.
    pub(crate) fn read(
        &self,
        column: usize,
        rows: Range<usize>,
        names: FileNames,
        out: &mut Vec<ColumnSlice>,
    ) -> Result<()> {
        let has_blobs = !self.footer.columns[column].blobs.is_empty();
        for (row_group, rows) in split_rows(&self.footer.row_group_starts, rows) {
            if has_blobs {
                let first_row = self.footer.row_group_starts[row_group] + rows.start;
                let mut values = self.read_values(column, row_group, rows, names)?;
                if let Some(table) = IndexTable::of(self.file, self.footer, column) {
                    values = table.attach(values, first_row)?;
                }
                out.push(ColumnSlice::Values(values));
            } else {
                self.read_plain(column, row_group, rows, &mut |array| {
                    out.push(ColumnSlice::Arrow(array));
                    Ok(())
                })?;
            }
        }
        Ok(())
    }

    /// Reads rows of a column that has cells.
    fn read_values(
        &self,
        column: usize,
        row_group: usize,
        rows: Range<usize>,
        names: FileNames,
    ) -> Result<Vec<Value>> {
        let leaves = &self.footer.columns[column].blobs;
        // One embedded file whose name is not needed takes no read of the `path` leaf.
        if names == FileNames::Optional
            && rows.len() == 1
            && is_cell(self.footer.schema.field(column).data_type())
        {
            let chunk = ColumnChunk::open(self, row_group, leaves[0].index)?;
            let Some(bytes) = chunk.cells(&leaves[0], rows.start)?.pop() else {
                return Ok(vec![Value::Null]);
            };
            if let Some(blob) = bytes {
                return Ok(vec![blob.into()]);
            }
        }

        let mut values = Vec::with_capacity(rows.len());
        self.read_plain(column, row_group, rows.clone(), &mut |array| {
            for row in 0..array.len() {
                values.push(Value::from_arrow(&array, row)?);
            }
            Ok(())
        })?;
        for leaf in leaves {
            let chunk = ColumnChunk::open(self, row_group, leaf.index)?;
            for (value, row) in values.iter_mut().zip(rows.clone()) {
                let mut blobs = chunk.cells(leaf, row)?.into_iter();
                fill_cells(value, &leaf.field_path, &mut blobs)?;
                if blobs.next().is_some() {
                    return Err(bad_page());
                }
            }
        }
        Ok(values)
    }

    /// Gives `take` these rows of a column without its blob leaves, in one array for each block.
    fn read_plain(
        &self,
        column: usize,
        row_group: usize,
        rows: Range<usize>,
        take: &mut dyn FnMut(ArrayRef) -> Result<()>,
    ) -> Result<()> {
        let mut chunks = Vec::new();
        for leaf in self.footer.columns[column].plain() {
            chunks.push(ColumnChunk::open(self, row_group, leaf)?);
        }
        // Blocks follow the pages of the largest leaf, so that a pass decodes each of those once.
        let Some(largest) = chunks.iter().max_by_key(|chunk| chunk.len()) else {
            return Err(Error::unsupported("a struct with no fields cannot be read"));
        };
        let mut row = rows.start;
        while row < rows.end {
            let page = part_of(&largest.pages.row_starts, row);
            let page_size = largest.estimate_inflated_page(page)?;
            let block = block_around(row, largest.pages.rows_of(page), page_size);
            let key = self.cache_key(EntryKind::Rows { column }, row_group, block.start);
            let decoded = self.caches.for_size(page_size).get(key, || {
                let array = decode_rows(self.footer, column, &chunks, block.clone())?;
                let overflowing = overflowing_rows(self.footer, column, &chunks, block.clone())?;
                let weight = array.get_array_memory_size() + size_of_val(&overflowing[..]);
                Ok((DecodedBlock { array, overflowing }, weight))
            })?;
            let end = block.end.min(rows.end);
            let next = decoded.overflowing.partition_point(|bad| *bad < row);
            if decoded.overflowing.get(next).is_some_and(|bad| *bad < end) {
                return Err(Error::unsupported(
                    "an INT96 time overflows 64 bits; in nanoseconds they hold the years 1678 to 2261",
                ));
            }
            take(decoded.array.slice(row - block.start, end - row))?;
            row = end;
        }
        Ok(())
    }

    /// Fetches the small chunks that a row of these columns needs, side by side.
    pub(in crate::shard) fn prefetch(&self, columns: impl Iterator<Item = usize>, row: usize) {
        let row_group = part_of(&self.footer.row_group_starts, row);
        let chunks = self.footer.metadata.row_group(row_group).columns();
        let mut ranges = Vec::new();
        for leaf in columns.flat_map(|column| self.footer.columns[column].plain()) {
            if let Some(chunk) = chunks.get(leaf)
                && let Some(range) = chunk_range(chunk, self.file.len())
                && range.end - range.start <= SMALL_BYTES
            {
                ranges.push(range);
            }
        }
        self.file.prefetch(&ranges);
    }

    /// Compares a row's embedded bytes with the checksum in the footer, if there is one.
    pub(in crate::shard) fn verify(&self, column: usize, row: usize) -> Result<()> {
        let Some(stored) = self.stored_checksum(column, row)? else { return Ok(()) };
        let found = self.compute_checksum(column, row)?;
        if found != stored {
            return Err(Error::corrupt(format!(
                "the bytes are damaged: their checksum is {found:08x}, and {stored:08x} was stored"
            )));
        }
        Ok(())
    }

    pub(in crate::shard) fn stored_checksum(
        &self,
        column: usize,
        row: usize,
    ) -> Result<Option<u32>> {
        let key = CacheKey::of_shard(EntryKind::Checksums, self.shard);
        let checksums = self.caches.indexes.get(key, || {
            let checksums = self.footer.read_checksums(self.file)?;
            let size: usize = checksums.values().map(|sums| size_of_val(&sums[..])).sum();
            Ok((checksums, ENTRY_WEIGHT + size))
        })?;
        Ok(checksums.get(self.footer.schema.field(column).name()).map(|sums| sums[row]))
    }

    fn compute_checksum(&self, column: usize, row: usize) -> Result<u32> {
        let row_group = part_of(&self.footer.row_group_starts, row);
        let row = row - self.footer.row_group_starts[row_group];
        let mut hasher = crc32fast::Hasher::new();
        let mut buffer = Vec::new();
        for leaf in &self.footer.columns[column].blobs {
            let blobs = ColumnChunk::open(self, row_group, leaf.index)?.cells(leaf, row)?;
            for blob in blobs.iter().flatten() {
                blob.stream(&mut buffer, |bytes| {
                    hasher.update(bytes);
                    Ok(())
                })?;
            }
        }
        Ok(hasher.finalize())
    }
}

/// The rows that are decoded together with `row`, out of a page of this inflated size.
fn block_around(row: usize, page_rows: Range<usize>, page_size: u64) -> Range<usize> {
    let max_rows = MAX_BLOCK_ROWS.max(page_size as usize / PAGE_BYTES_PER_BLOCK_ROW);
    let start = row - (row - page_rows.start) % max_rows;
    start..page_rows.end.min(start + max_rows)
}

/// Turns each `struct<path>` at the end of `field_path` into a cell with the next of `blobs`.
fn fill_cells(
    value: &mut Value,
    field_path: &[String],
    blobs: &mut vec::IntoIter<Option<Blob>>,
) -> Result<()> {
    match (&mut *value, field_path) {
        (Value::List(items), _) => {
            for item in items {
                fill_cells(item, field_path, blobs)?;
            }
        }
        (Value::Struct(fields), [next, rest @ ..]) => {
            let (_, field) =
                fields.iter_mut().find(|(name, _)| name == next).ok_or_else(bad_page)?;
            fill_cells(field, rest, blobs)?;
        }
        (Value::Struct(fields), []) => {
            let path = match fields.pop() {
                Some((_, Value::Text(path))) => Some(path),
                _ => None,
            };
            *value = Value::Cell(Cell::from_parts(blobs.next().ok_or_else(bad_page)?, path));
        }
        _ => {}
    }
    Ok(())
}
