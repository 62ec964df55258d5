//! The bytes of cells, found in the cheapest way that their page allows.
//!
//! 1. The offset index alone locates the only value of an uncompressed, `PLAIN` page.
//! 2. A few large values in such a page are found by reading their lengths.
//! 3. Any other page is read, inflated and decoded whole.

use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parquet::basic::{Compression, Encoding};
use parquet::column::page::Page;

use super::chunk::{ColumnChunk, SMALL_BYTES};
use super::encodings::{self, DecodedPage};
use super::leaves::BlobLeaf;
use super::page_header::{PLAIN, PageHeader, PageType, RLE};
use super::{LENGTH_BYTES, bad_page, damaged, levels};
use crate::base::{Limit, Result, catch_decoder_panic};
use crate::blob::Blob;
use crate::shard::cache::{ENTRY_WEIGHT, EntryKind};
use crate::shard::row_ranges::part_of;

/// What a page holds besides its one value: a header without statistics, levels and a length.
const LONE_VALUE_OVERHEAD: Range<u64> = 17..72;
/// Values that average less than this are not worth a read each.
const MIN_WALKED_VALUE_BYTES: u64 = 32 << 10;
/// Some writers end a page with a few zeros.
const MAX_PAGE_PADDING: u64 = 8;

enum CellBytes {
    /// A range of the chunk.
    Range(Range<u64>),
    /// A slice of an inflated page.
    Inflated(Bytes),
}

/// The cells of one page.
struct PageCells {
    /// A null cell has no entry, and a link has `None`.
    cells: Vec<Option<CellBytes>>,
    /// The index of each row's first cell, then the number of cells.
    row_starts: Vec<u32>,
}

impl PageCells {
    fn of_row(&self, row: usize) -> &[Option<CellBytes>] {
        &self.cells[self.row_starts[row] as usize..self.row_starts[row + 1] as usize]
    }

    /// Its weight in a cache, without the inflated page that it may keep alive.
    fn weight(&self) -> usize {
        ENTRY_WEIGHT + size_of_val(&self.cells[..]) + size_of_val(&self.row_starts[..])
    }
}

impl ColumnChunk<'_> {
    /// The bytes of each cell in `row` that is not null. A link has `None`.
    pub(super) fn cells(&self, leaf: &BlobLeaf, row: usize) -> Result<Vec<Option<Blob>>> {
        let page = part_of(&self.pages.row_starts, row);
        if let Some(range) = self.lone_value(page) {
            return Ok(vec![Some(self.slice(range)?)]);
        }
        let page_size = self.estimate_inflated_page(page)?;
        let key = self.reader.cache_key(EntryKind::Cells { leaf: self.leaf }, self.row_group, page);
        let page_cells = self.reader.caches.for_size(page_size).get(key, || {
            let (decoded, inflated_size) = match self.walk_page(page)? {
                Some(walked) => (walked, 0),
                None => (self.decode_page(page)?, page_size),
            };
            let cells = self.cells_by_row(leaf, page, decoded)?;
            let weight = cells.weight() + inflated_size as usize;
            Ok((cells, weight))
        })?;

        let mut blobs = Vec::new();
        for cell in page_cells.of_row(row - self.pages.row_starts[page]) {
            blobs.push(match cell {
                None => None,
                Some(CellBytes::Range(range)) => Some(self.slice(range.clone())?),
                Some(CellBytes::Inflated(value)) => Some(lend_or_copy(value, page_size).into()),
            });
        }
        Ok(blobs)
    }

    fn is_uncompressed(&self) -> bool {
        self.metadata.compression() == Compression::UNCOMPRESSED
    }

    /// Where a page's only value lies, if the offset index proves that it ends the page as it is.
    fn lone_value(&self, page: usize) -> Option<Range<u64>> {
        let range = &self.pages.ranges[page];
        let len = u64::try_from(*self.pages.unencoded_byte_array_data_bytes.get(page)?).ok()?;
        let overhead = (range.end - range.start).checked_sub(len)?;
        let is_plain = |encoding| matches!(encoding, Encoding::PLAIN | Encoding::RLE);
        let is_alone = self.is_uncompressed()
            && self.metadata.encodings().all(is_plain)
            && self.metadata.column_descr().max_rep_level() == 0
            && self.pages.rows_of(page).len() == 1
            && len > 0
            && LONE_VALUE_OVERHEAD.contains(&overhead);
        if is_alone { Some(range.end - len..range.end) } else { None }
    }

    /// Sorts a page's values into rows, by their levels.
    fn cells_by_row(
        &self,
        leaf: &BlobLeaf,
        page: usize,
        decoded: DecodedPage<CellBytes>,
    ) -> Result<PageCells> {
        let level_with_bytes = self.metadata.column_descr().max_def_level();
        let level_with_cell = level_with_bytes - i16::from(leaf.is_nullable);
        let mut values = decoded.values.into_iter();
        let mut cells = Vec::new();
        let mut row_starts = Vec::new();
        for (repetition, definition) in
            decoded.repetition_levels.into_iter().zip(decoded.definition_levels)
        {
            if repetition == 0 {
                row_starts.push(cells.len() as u32);
            }
            if definition == level_with_bytes {
                cells.push(Some(values.next().ok_or_else(bad_page)?));
            } else if definition >= level_with_cell {
                cells.push(None);
            }
        }
        if row_starts.len() != self.pages.rows_of(page).len() {
            return Err(bad_page());
        }
        row_starts.push(cells.len() as u32);
        Ok(PageCells { cells, row_starts })
    }

    /// Finds values by their lengths, if they are stored as they are and large enough.
    fn walk_page(&self, page: usize) -> Result<Option<DecodedPage<CellBytes>>> {
        let range = &self.pages.ranges[page];
        let bytes = self.slice(range.clone())?;
        let are_large = |count: usize| bytes.len() / count.max(1) as u64 >= MIN_WALKED_VALUE_BYTES;
        let rows = self.pages.rows_of(page).len();
        if !self.pages.is_exact || bytes.len() <= SMALL_BYTES || !are_large(rows) {
            return Ok(None);
        }
        let (header, head) = PageHeader::read(&bytes)?;
        if !self.is_stored_plainly(&header) || !are_large(header.num_values) {
            return Ok(None);
        }

        let column = self.metadata.column_descr();
        let mut cursor = PageCursor { page: &bytes, head, offset: header.len };
        let repetition_levels = cursor.take_levels(
            &header,
            column.max_rep_level(),
            header.repetition_levels_byte_length,
        )?;
        let definition_levels = cursor.take_levels(
            &header,
            column.max_def_level(),
            header.definition_levels_byte_length,
        )?;
        let mut values = Vec::new();
        for level in &definition_levels {
            if *level == column.max_def_level() {
                let len = cursor.take_length()?;
                let start = range.start + cursor.offset;
                values.push(CellBytes::Range(start..start + len));
                cursor.offset += len;
            }
        }
        if cursor.offset > bytes.len() || bytes.len() - cursor.offset > MAX_PAGE_PADDING {
            return Err(bad_page());
        }
        Ok(Some(DecodedPage { repetition_levels, definition_levels, values }))
    }

    /// Whether a page's values lie in the file as they are, behind levels that can be read here.
    fn is_stored_plainly(&self, header: &PageHeader) -> bool {
        let column = self.metadata.column_descr();
        // Version 1 also allows the encoding `BIT_PACKED` for levels.
        let has_rle_levels = header.page_type != PageType::DataV1
            || ((column.max_def_level() == 0 || header.definition_level_encoding == RLE)
                && (column.max_rep_level() == 0 || header.repetition_level_encoding == RLE));
        (self.is_uncompressed() || !header.is_compressed)
            && header.encoding == PLAIN
            && has_rle_levels
    }

    fn inflate(&self, range: Range<u64>) -> Result<Vec<Page>> {
        let pages = self.page_reader_for(range)?;
        catch_decoder_panic(|| pages.collect::<Result<_, _>>().map_err(damaged))
    }

    /// Inflates and decodes a page. Where the layout is not exact, that is all pages of the chunk.
    fn decode_page(&self, page: usize) -> Result<DecodedPage<CellBytes>> {
        let limits = self.reader.limits;
        let mut pages = self.inflate(self.pages.ranges[page].clone())?;
        let data_pages = pages.iter().filter(|page| page.is_data_page());
        let num_values: u64 = data_pages.map(|page| u64::from(page.num_values())).sum();
        if num_values > self.metadata.num_values() as u64 {
            return Err(bad_page());
        }
        let decoded_size = num_values * size_of::<CellBytes>() as u64;
        limits.check(Limit::InflatedBytes, decoded_size, "the size of a decoded page")?;

        let dictionary = self.take_dictionary(&mut pages)?;
        let column = self.metadata.column_descr();
        let max_bytes = limits.get(Limit::InflatedBytes);
        let mut all = DecodedPage {
            repetition_levels: Vec::new(),
            definition_levels: Vec::new(),
            values: Vec::new(),
        };
        for page in &pages {
            let decoded = encodings::decode_data_page(page, column, &dictionary, max_bytes)
                .ok_or_else(bad_page)?;
            all.repetition_levels.extend(decoded.repetition_levels);
            all.definition_levels.extend(decoded.definition_levels);
            all.values.extend(decoded.values.into_iter().map(CellBytes::Inflated));
        }
        Ok(all)
    }

    /// The dictionary for `pages`: the first of them, which is then removed, or else the chunk's.
    fn take_dictionary(&self, pages: &mut Vec<Page>) -> Result<Arc<Vec<Bytes>>> {
        if let Some(Page::DictionaryPage { .. }) = pages.first() {
            let values = encodings::decode_dictionary(&pages.remove(0)).ok_or_else(bad_page)?;
            return Ok(Arc::new(values));
        }
        if !pages.iter().any(encodings::uses_dictionary) {
            return Ok(Arc::default());
        }
        let range = self.pages.dictionary_range();
        let size = self.estimate_inflated(range.end)?;
        let kind = EntryKind::Dictionary { leaf: self.leaf };
        let key = self.reader.cache_key(kind, self.row_group, 0);
        self.reader.caches.for_size(size).get(key, || {
            let pages = self.inflate(range)?;
            let values = pages.first().and_then(encodings::decode_dictionary);
            Ok((values.ok_or_else(bad_page)?, size as usize))
        })
    }
}

/// Copies a value out of a far larger page, which an open video would otherwise keep alive.
fn lend_or_copy(value: &Bytes, page_size: u64) -> Bytes {
    if page_size > (4 * value.len() as u64).max(1 << 20) {
        Bytes::copy_from_slice(value)
    } else {
        value.clone()
    }
}

/// Reads on through an uncompressed page.
struct PageCursor<'a> {
    page: &'a Blob,
    /// The first bytes of the page, which came with its header and need no further read.
    head: Bytes,
    offset: u64,
}

impl PageCursor<'_> {
    fn take(&mut self, len: u64) -> Result<Bytes> {
        let range = self.offset..self.offset + len;
        self.offset = range.end;
        if range.end <= self.head.len() as u64 {
            Ok(self.head.slice(range.start as usize..range.end as usize))
        } else if range.end <= self.page.len() {
            self.page.read(range)
        } else {
            Err(bad_page())
        }
    }

    fn take_length(&mut self) -> Result<u64> {
        Ok(self.take(LENGTH_BYTES)?.get_u32_le().into())
    }

    /// In version 1 levels follow their length, and in version 2 the header has it.
    fn take_levels(
        &mut self,
        header: &PageHeader,
        max_level: i16,
        v2_byte_length: u64,
    ) -> Result<Vec<i16>> {
        let len = if header.page_type != PageType::DataV1 {
            v2_byte_length
        } else if max_level == 0 {
            0
        } else {
            self.take_length()?
        };
        levels::decode(&self.take(len)?, header.num_values, max_level).ok_or_else(bad_page)
    }
}
