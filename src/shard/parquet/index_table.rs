//! The table in which a shard keeps the indexes of one column's videos.
//!
//! It lies after the last chunk, where only reelset's key in the footer points. It begins with an
//! [`Entry`] for each row, and the rest is its body. If a row has one cell, its entry leads to that
//! cell's index. If it has more, the entry leads to a list with an entry for each. So finding an index
//! takes two or three small reads, however many rows the shard has.

use std::sync::Arc;

use bytes::Bytes;

use super::footer::ParquetFooter;
use crate::base::{Error, Result};
use crate::blob::{Blob, StoredIndex};
use crate::value::Value;

const ENTRY_BYTES: u64 = 12;

/// A range of a table's body. It is empty where there is no index.
#[derive(Clone, Copy, Default)]
pub(super) struct Entry {
    pub(super) offset: u64,
    pub(super) len: u32,
}

impl Entry {
    pub(super) fn encode(self, out: &mut Vec<u8>) {
        out.extend(self.offset.to_le_bytes());
        out.extend(self.len.to_le_bytes());
    }
}

#[derive(Clone, Debug)]
pub(super) struct IndexTable {
    entries: Blob,
    body: Blob,
}

impl IndexTable {
    /// `None` if the column has no table, or one that does not lie in the file. Nothing is read.
    pub(super) fn of(file: &Blob, footer: &ParquetFooter, column: usize) -> Option<Self> {
        let &(start, size) = footer.index_tables.get(footer.schema.field(column).name())?;
        let body_start = start.checked_add((footer.rows() as u64).checked_mul(ENTRY_BYTES)?)?;
        Some(Self {
            entries: file.slice(start..body_start).ok()?,
            body: file.slice(body_start..start.checked_add(size)?).ok()?,
        })
    }

    /// Tells each cell of some consecutive rows where its index would be.
    pub(super) fn attach(&self, values: Vec<Value>, first_row: usize) -> Result<Vec<Value>> {
        let mut attached = Vec::with_capacity(values.len());
        for (row, value) in (first_row..).zip(values) {
            let has_list = value.cells().len() > 1;
            let mut items = 0..;
            attached.push(value.try_map_cells(|cell| {
                let item = items.next().filter(|_| has_list);
                Ok(cell.with_stored_index(Arc::new(CellEntry { table: self.clone(), row, item })))
            })?);
        }
        Ok(attached)
    }

    /// The part of the body that one of `entries` leads to.
    fn follow(&self, entries: &Blob, number: usize) -> Result<Option<Blob>> {
        let outside = |_| Error::corrupt("it lies outside the shard's table of indexes");
        let start = number as u64 * ENTRY_BYTES;
        let mut entry = [0; ENTRY_BYTES as usize];
        entries.slice(start..start + ENTRY_BYTES).map_err(outside)?.read_into(0, &mut entry)?;
        let [offset @ .., a, b, c, d] = entry;
        let (offset, len) = (u64::from_le_bytes(offset), u32::from_le_bytes([a, b, c, d]));
        if len == 0 {
            return Ok(None);
        }
        self.body.slice(offset..offset.saturating_add(len.into())).map(Some).map_err(outside)
    }
}

/// The place of one cell in a table.
#[derive(Debug)]
struct CellEntry {
    table: IndexTable,
    row: usize,
    /// Its number among the row's cells, if there are several.
    item: Option<usize>,
}

impl StoredIndex for CellEntry {
    fn read(&self, max_len: u64) -> Result<Option<Bytes>> {
        let mut found = self.table.follow(&self.table.entries, self.row)?;
        if let (Some(list), Some(item)) = (&found, self.item) {
            found = self.table.follow(list, item)?;
        }
        match found {
            Some(index) if index.len() > max_len => Err(Error::corrupt("it is too large")),
            found => found.map(|index| index.read_all()).transpose(),
        }
    }
}
