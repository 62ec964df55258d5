//! The bytes of cells, by the cheapest way that a page allows.
//!
//! 1. The index alone places the only value of an uncompressed, PLAIN page.
//! 2. A few large values in such a page are found by reading their lengths.
//! 3. Any other page is read, inflated and decoded whole.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::Page;

use super::chunk::{Chunk, SMALL_BYTES, bad_page, read_header};
use super::encodings::{self, Decoded};
use super::leaves::BlobLeaf;
use super::thrift::{PLAIN, PageKind, RLE};
use super::{damaged, levels};
use crate::base::{Limit, Result};
use crate::blob::Blob;
use crate::shard::cache::Kind;
use crate::shard::column_slice::part_of;

/// What a page holds besides its one value: a header without statistics, levels and a length.
const LONE_VALUE_OVERHEAD: Range<u64> = 17..72;
/// Values that average less than this are not worth a read each.
const WALKED_VALUE_BYTES: u64 = 32 << 10;

enum Stored {
    /// A range of the chunk.
    Range(Range<u64>),
    Inflated(Bytes),
}

/// The cells of one span of a chunk. A null cell has no entry, and a link has `None`.
struct Cells {
    cells: Vec<Option<Stored>>,
    /// Where each row's cells start, then their number.
    row_starts: Vec<u32>,
    weight: usize,
}

impl Chunk<'_> {
    /// The bytes of each cell in `row` that is not null.
    pub(super) fn cells(&self, leaf: &BlobLeaf, row: usize) -> Result<Vec<Option<Blob>>> {
        let page = part_of(&self.pages.row_starts, row);
        if let Some(range) = self.lone_value(page) {
            return Ok(vec![Some(self.slice(range)?)]);
        }
        let span = &self.pages.spans[page];
        let size = self.inflated(self.pages.spans[0].start + span.end - span.start)?;
        let key = self.reader.key(Kind::Cells { leaf: self.leaf }, self.group, page);
        let held = self.reader.caches.for_size(size).get(key, || {
            let cells = self.read_cells(leaf, page, size)?;
            let weight = cells.weight;
            Ok((cells, weight))
        })?;
        let row = row - self.pages.row_starts[page];
        let cells = &held.cells[held.row_starts[row] as usize..held.row_starts[row + 1] as usize];
        let open = |stored: &Stored| match stored {
            Stored::Range(range) => self.slice(range.clone()),
            // An open video must not keep a far larger page alive.
            Stored::Inflated(value) if size > (4 * value.len() as u64).max(1 << 20) => {
                Ok(Bytes::copy_from_slice(value).into())
            }
            Stored::Inflated(value) => Ok(value.clone().into()),
        };
        cells.iter().map(|cell| cell.as_ref().map(open).transpose()).collect()
    }

    fn is_uncompressed(&self) -> bool {
        self.metadata.compression() == Compression::UNCOMPRESSED
    }

    fn lone_value(&self, page: usize) -> Option<Range<u64>> {
        let (span, len) =
            (&self.pages.spans[page], u64::try_from(*self.pages.value_bytes.get(page)?).ok()?);
        let is_alone = self.is_uncompressed()
            && self
                .metadata
                .encodings()
                .all(|encoding| matches!(encoding, Encoding::PLAIN | Encoding::RLE))
            && self.metadata.column_descr().max_rep_level() == 0
            && self.pages.row_starts[page + 1] - self.pages.row_starts[page] == 1
            && len > 0
            && LONE_VALUE_OVERHEAD.contains(&(span.end - span.start).checked_sub(len)?);
        is_alone.then(|| span.end - len..span.end)
    }

    fn read_cells(&self, leaf: &BlobLeaf, page: usize, size: u64) -> Result<Cells> {
        let rows = self.pages.row_starts[page + 1] - self.pages.row_starts[page];
        let (size, (repetitions, definitions, values)) = match self.walk(page, rows)? {
            Some(walked) => (0, walked),
            None => (size, self.decode(page)?),
        };
        let with_bytes = self.metadata.column_descr().max_def_level();
        let not_null = with_bytes - i16::from(leaf.is_nullable);
        let (mut cells, mut row_starts, mut values) = (Vec::new(), Vec::new(), values.into_iter());
        for (repetition, definition) in repetitions.into_iter().zip(definitions) {
            if repetition == 0 {
                row_starts.push(cells.len() as u32);
            }
            if definition == with_bytes {
                cells.push(Some(values.next().ok_or_else(bad_page)?));
            } else if definition >= not_null {
                cells.push(None);
            }
        }
        if row_starts.len() != rows {
            return Err(bad_page());
        }
        row_starts.push(cells.len() as u32);
        let weight = 256 + size as usize + size_of_val(&cells[..]) + size_of_val(&row_starts[..]);
        Ok(Cells { cells, row_starts, weight })
    }

    /// Finds values by their lengths, if they are stored as they are and large enough.
    fn walk(&self, page: usize, rows: usize) -> Result<Option<Decoded<Stored>>> {
        let span = &self.pages.spans[page];
        let (bytes, descriptor) = (self.slice(span.clone())?, self.metadata.column_descr());
        let is_worth = |count: usize| bytes.len() / count.max(1) as u64 >= WALKED_VALUE_BYTES;
        if !self.pages.is_exact || bytes.len() <= SMALL_BYTES || !is_worth(rows) {
            return Ok(None);
        }
        let (header, head) = read_header(&bytes)?;
        let is_v1 = header.kind == PageKind::DataV1;
        let has_runs = |max_level, encoding| !is_v1 || max_level == 0 || encoding == RLE;
        if !(self.is_uncompressed() || header.is_raw)
            || header.encoding != PLAIN
            || !is_worth(header.entries)
            || !has_runs(descriptor.max_def_level(), header.level_encodings[0])
            || !has_runs(descriptor.max_rep_level(), header.level_encodings[1])
        {
            return Ok(None);
        }
        let mut cursor = Cursor { page: &bytes, head, offset: header.len };
        let mut read_levels = |max_level, v2_size| {
            let size = match (is_v1, max_level) {
                (false, _) => v2_size,
                (true, 0) => 0,
                (true, _) => cursor.length()?,
            };
            levels::decode(&cursor.take(size)?, header.entries, max_level).ok_or_else(bad_page)
        };
        let repetitions = read_levels(descriptor.max_rep_level(), header.level_sizes[1])?;
        let definitions = read_levels(descriptor.max_def_level(), header.level_sizes[0])?;
        let mut values = Vec::new();
        for _ in definitions.iter().filter(|level| **level == descriptor.max_def_level()) {
            let len = cursor.length()?;
            values
                .push(Stored::Range(span.start + cursor.offset..span.start + cursor.offset + len));
            cursor.offset += len;
        }
        // Some writers pad a page with a few zeros.
        match bytes.len().checked_sub(cursor.offset) {
            Some(0..=8) => Ok(Some((repetitions, definitions, values))),
            _ => Err(bad_page()),
        }
    }

    fn inflate(&self, span: Range<u64>) -> Result<Vec<Page>> {
        self.page_reader(self.bytes()?.slice(span)?, None)?
            .collect::<Result<_, _>>()
            .map_err(damaged)
    }

    fn decode(&self, page: usize) -> Result<Decoded<Stored>> {
        let (limits, mut pages) =
            (self.reader.limits, self.inflate(self.pages.spans[page].clone())?);
        let entries: u64 = pages
            .iter()
            .filter(|page| page.is_data_page())
            .map(|page| u64::from(page.num_values()))
            .sum();
        if entries > self.metadata.num_values() as u64 {
            return Err(bad_page());
        }
        limits.check(
            Limit::InflatedBytes,
            entries * size_of::<Stored>() as u64,
            "the size of a decoded page",
        )?;
        let values_of =
            |page: Option<&Page>| page.and_then(encodings::dictionary).ok_or_else(bad_page);
        let dictionary = if pages.first().is_some_and(Page::is_dictionary_page) {
            values_of(Some(&pages.remove(0)))?.into()
        } else if pages.iter().any(encodings::uses_dictionary) {
            let end = self.pages.spans[0].start;
            let size = self.inflated(end)?;
            let key = self.reader.key(Kind::Dictionary { leaf: self.leaf }, self.group, 0);
            self.reader
                .caches
                .for_size(size)
                .get(key, || Ok((values_of(self.inflate(0..end)?.first())?, size as usize)))?
        } else {
            Arc::default()
        };
        let mut all = Decoded::default();
        for page in &pages {
            let decoded = encodings::data_page(
                page,
                self.metadata.column_descr(),
                &dictionary,
                limits.get(Limit::InflatedBytes),
            );
            let (repetitions, definitions, values) = decoded.ok_or_else(bad_page)?;
            all.0.extend(repetitions);
            all.1.extend(definitions);
            all.2.extend(values.into_iter().map(Stored::Inflated));
        }
        Ok(all)
    }
}

/// Reads on through a page, from the bytes at hand where they reach.
struct Cursor<'a> {
    page: &'a Blob,
    head: Bytes,
    offset: u64,
}

impl Cursor<'_> {
    fn take(&mut self, len: u64) -> Result<Bytes> {
        let range = self.offset..self.offset + len;
        self.offset = range.end;
        match range.end {
            end if end <= self.head.len() as u64 => {
                Ok(self.head.slice(range.start as usize..end as usize))
            }
            end if end <= self.page.len() => self.page.read(range),
            _ => Err(bad_page()),
        }
    }

    fn length(&mut self) -> Result<u64> {
        Ok(bytes::Buf::get_u32_le(&mut self.take(4)?).into())
    }
}
