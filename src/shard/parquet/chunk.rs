//! One column chunk, and where its pages lie.
//!
//! The offset index tells the pages if the file has a sound one. Otherwise they are found by going
//! from header to header, and where that is of no use the whole chunk counts as one page.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::index_reader::decode_offset_index;
use parquet::file::page_index::offset_index::{OffsetIndexMetaData, PageLocation};
use parquet::file::reader::Length;
use parquet::file::serialized_reader::SerializedPageReader;

use super::footer::declared_range;
use super::page_header::{PageHeader, PageType};
use super::page_source::{FirstError, PageSource, check_page_size};
use super::reader::ParquetReader;
use super::{MAGIC, bad_page, damaged};
use crate::base::{Error, Result};
use crate::blob::Blob;
use crate::shard::cache::{ENTRY_WEIGHT, EntryKind};
use crate::shard::row_ranges::row_starts;

/// A chunk or page up to this size is read whole, since finding its parts would cost more.
pub(super) const SMALL_BYTES: u64 = 128 << 10;

/// Where the data pages of a chunk lie. Offsets count from the chunk's start.
#[derive(Debug, Default)]
pub(super) struct PageLayout {
    /// The bytes of each data page with its header. Each starts on a row.
    pub(super) ranges: Vec<Range<u64>>,
    /// The first row of each page, then the number of rows.
    pub(super) row_starts: Vec<usize>,
    /// False if the pages could not be told, so that one range is the whole chunk. If true, what
    /// lies before the first range is a dictionary page.
    pub(super) is_exact: bool,
    /// For each page, the total length of its values. It is empty if the index does not say.
    pub(super) unencoded_byte_array_data_bytes: Vec<i64>,
}

impl PageLayout {
    pub(super) fn rows_of(&self, page: usize) -> Range<usize> {
        self.row_starts[page]..self.row_starts[page + 1]
    }

    /// It is empty if there is no dictionary page, or if that lies within the only range.
    pub(super) fn dictionary_range(&self) -> Range<u64> {
        0..self.ranges[0].start
    }

    fn locations(&self) -> Vec<PageLocation> {
        let pages = self.ranges.iter().zip(&self.row_starts);
        let locations = pages.map(|(range, first_row)| PageLocation {
            offset: range.start as i64,
            compressed_page_size: (range.end - range.start) as i32,
            first_row_index: *first_row as i64,
        });
        locations.collect()
    }
}

/// The values of one leaf in one row group.
pub(super) struct ColumnChunk<'a> {
    pub(super) reader: &'a ParquetReader<'a>,
    pub(super) row_group: usize,
    pub(super) leaf: usize,
    pub(super) metadata: &'a ColumnChunkMetaData,
    pub(super) pages: Arc<PageLayout>,
    pub(super) first_error: FirstError,
    /// Where the chunk lies in the file.
    range: Range<u64>,
}

impl<'a> ColumnChunk<'a> {
    pub(super) fn open(
        reader: &'a ParquetReader<'a>,
        row_group: usize,
        leaf: usize,
    ) -> Result<Self> {
        let outside = || Error::corrupt("the file is damaged: a column lies outside it");
        let chunks = reader.footer.metadata.row_group(row_group).columns();
        let metadata = chunks.get(leaf).ok_or_else(outside)?;
        let mut chunk = Self {
            reader,
            row_group,
            leaf,
            metadata,
            pages: Arc::default(),
            first_error: FirstError::default(),
            range: chunk_range(metadata, reader.file.len()).ok_or_else(outside)?,
        };
        let key = reader.cache_key(EntryKind::PageLayout { leaf }, row_group, 0);
        chunk.pages = reader.caches.indexes.get(key, || {
            let pages = chunk.find_pages()?;
            let weight = ENTRY_WEIGHT + 32 * pages.ranges.len();
            Ok((pages, weight))
        })?;
        Ok(chunk)
    }

    pub(super) fn rows(&self) -> usize {
        self.reader.footer.metadata.row_group(self.row_group).num_rows() as usize
    }

    pub(super) fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// A part of the chunk as a range of the file, of which nothing is read yet.
    pub(super) fn slice(&self, range: Range<u64>) -> Result<Blob> {
        self.reader.file.slice(self.range.start + range.start..self.range.start + range.end)
    }

    /// The whole chunk. A small one is read now, and kept in memory.
    fn bytes(&self) -> Result<Blob> {
        let whole = self.slice(0..self.len())?;
        if whole.len() > SMALL_BYTES {
            return Ok(whole);
        }
        let key = self.reader.cache_key(EntryKind::Chunk { leaf: self.leaf }, self.row_group, 0);
        let weight = ENTRY_WEIGHT + whole.len() as usize;
        let bytes = self.reader.caches.rows.get(key, || Ok((whole.read_all()?, weight)))?;
        Ok(Bytes::clone(&bytes).into())
    }

    /// About how large `stored_size` bytes of the chunk are once inflated, if the limit allows that.
    pub(super) fn estimate_inflated(&self, stored_size: u64) -> Result<u64> {
        let ratio = self.metadata.uncompressed_size() as f64 / self.len().max(1) as f64;
        let size = (stored_size as f64 * ratio) as u64;
        check_page_size(size, self.reader.limits)?;
        Ok(size)
    }

    /// Likewise for a data page together with the dictionary, which decoding it needs too.
    pub(super) fn estimate_inflated_page(&self, page: usize) -> Result<u64> {
        let range = &self.pages.ranges[page];
        self.estimate_inflated(self.pages.dictionary_range().end + range.end - range.start)
    }

    fn find_pages(&self) -> Result<PageLayout> {
        if let Some(encoded) = self.reader.footer.offset_index(self.metadata, self.reader.file)?
            && let Ok(index) = decode_offset_index(&encoded)
            && let Some(pages) = self.pages_from_index(index)
        {
            return Ok(pages);
        }
        self.pages_from_headers()
    }

    /// `None` if the index cannot be true.
    fn pages_from_index(&self, index: OffsetIndexMetaData) -> Option<PageLayout> {
        let mut ranges = Vec::with_capacity(index.page_locations.len());
        let mut row_starts = Vec::with_capacity(index.page_locations.len() + 1);
        for page in &index.page_locations {
            let offset = page.offset.checked_sub(self.range.start as i64)?;
            ranges.push(declared_range(offset, page.compressed_page_size.into(), self.len())?);
            row_starts.push(page.first_row_index as usize);
        }
        row_starts.push(self.rows());

        let covers_rows = row_starts[0] == 0 && row_starts.is_sorted();
        let covers_bytes = ranges.last()?.end == self.len()
            && ranges.windows(2).all(|pair| pair[0].end == pair[1].start);
        if !covers_rows || !covers_bytes {
            return None;
        }
        let unencoded_byte_array_data_bytes =
            index.unencoded_byte_array_data_bytes.unwrap_or_default();
        Some(PageLayout { ranges, row_starts, is_exact: true, unencoded_byte_array_data_bytes })
    }

    fn pages_from_headers(&self) -> Result<PageLayout> {
        // In a list a page may end within a row, and its header does not count rows.
        let is_in_list = self.metadata.column_descr().max_rep_level() > 0;
        if is_in_list || self.len() <= SMALL_BYTES {
            return Ok(self.as_one_page());
        }
        let mut ranges = Vec::new();
        let mut row_counts = Vec::new();
        let mut offset = 0;
        while offset < self.len() {
            let (header, _) = PageHeader::read(&self.slice(offset..self.len())?)?;
            match header.page_type {
                PageType::DataV1 | PageType::DataV2 => {
                    ranges.push(offset..offset + header.stored_size());
                    row_counts.push(header.num_values);
                }
                PageType::Dictionary if offset == 0 => {}
                _ => return Ok(self.as_one_page()),
            }
            offset += header.stored_size();
        }
        let row_starts = row_starts(row_counts)?;
        if row_starts.last() != Some(&self.rows()) {
            return Err(bad_page());
        }
        Ok(PageLayout { ranges, row_starts, is_exact: true, ..PageLayout::default() })
    }

    fn as_one_page(&self) -> PageLayout {
        let whole = 0..self.len();
        PageLayout {
            ranges: vec![whole],
            row_starts: vec![0, self.rows()],
            ..PageLayout::default()
        }
    }

    /// A reader of all pages. If their layout is exact, it reads only those that are not skipped.
    pub(super) fn page_reader(&self) -> Result<SerializedPageReader<PageSource>> {
        if !self.pages.is_exact {
            return self.page_reader_for(0..self.len());
        }
        let source =
            PageSource::page_by_page(self.bytes()?, self.reader.limits, self.first_error.clone());
        self.reader_of(source, Some(self.pages.locations()))
    }

    /// A reader of the consecutive pages in a range of the chunk, which is read now.
    pub(super) fn page_reader_for(
        &self,
        range: Range<u64>,
    ) -> Result<SerializedPageReader<PageSource>> {
        let pages = self.bytes()?.slice(range)?;
        let source = PageSource::whole(&pages, self.reader.limits, self.first_error.clone())?;
        self.reader_of(source, None)
    }

    fn reader_of(
        &self,
        source: PageSource,
        locations: Option<Vec<PageLocation>>,
    ) -> Result<SerializedPageReader<PageSource>> {
        // `parquet` takes the source for a file, so the chunk is described as all of that.
        let metadata = self
            .metadata
            .clone()
            .into_builder()
            .set_dictionary_page_offset(None)
            .set_data_page_offset(0)
            .set_total_compressed_size(source.len() as i64)
            .build()
            .map_err(damaged)?;
        SerializedPageReader::new(Arc::new(source), &metadata, self.rows(), locations)
            .map_err(damaged)
    }
}

/// Where a chunk lies, if that is inside the file.
pub(super) fn chunk_range(chunk: &ColumnChunkMetaData, file_len: u64) -> Option<Range<u64>> {
    let start = match chunk.dictionary_page_offset() {
        // Some writers put 0 for a dictionary that is not there.
        Some(offset) if offset >= MAGIC.len() as i64 => offset,
        _ => chunk.data_page_offset(),
    };
    declared_range(start, chunk.compressed_size(), file_len)
}
