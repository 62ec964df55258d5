//! One column chunk, and where its pages lie.

use std::io::BufReader;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::index_reader::decode_offset_index;
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::footer::within;
use super::reader::ParquetReader;
use super::thrift::{PageHeader, PageKind};
use super::{MAGIC, damaged, external};
use crate::base::{Error, Limit, Limits, Result};
use crate::blob::{Blob, BlobReader};
use crate::shard::cache::Kind;
use crate::shard::column_slice::starts;

/// A chunk or page up to this size is read whole, since finding its parts would cost more.
pub(super) const SMALL_BYTES: u64 = 128 << 10;
/// Holds a page header without statistics, with its levels and the first value's length.
const HEADER_GUESS: u64 = 256;

/// The pages of a chunk. Offsets count from the chunk's start.
#[derive(Debug, Default)]
pub(super) struct Pages {
    /// Data pages that start on rows. If those cannot be told, one span that is the whole chunk.
    pub(super) spans: Vec<Range<u64>>,
    /// The first row of each span, then the number of rows.
    pub(super) row_starts: Vec<usize>,
    /// Whether each span is one data page, after a dictionary page or nothing.
    pub(super) is_exact: bool,
    /// For each span, the total length of its values, where the index has it.
    pub(super) value_bytes: Vec<i64>,
}

pub(super) struct Chunk<'a> {
    pub(super) reader: &'a ParquetReader<'a>,
    pub(super) group: usize,
    pub(super) leaf: usize,
    pub(super) metadata: &'a ColumnChunkMetaData,
    pub(super) pages: Arc<Pages>,
    /// Why a read failed, which Arrow's reader would only pass on as text.
    pub(super) failure: Arc<OnceLock<Error>>,
    range: Range<u64>,
}

pub(super) fn bad_page() -> Error {
    Error::corrupt("the file is damaged: a page does not match its header")
}

/// A page's header, and the first bytes of the page.
pub(super) fn read_header(page: &Blob) -> Result<(PageHeader, Bytes)> {
    let mut head = page.head(HEADER_GUESS)?;
    loop {
        match PageHeader::parse(&head) {
            Some(header) if header.len + header.stored_size <= page.len() => {
                return Ok((header, head));
            }
            // Statistics make a header as long as two of its values.
            None if (head.len() as u64) < page.len() => {
                let more = page.read(head.len() as u64..page.len().min(head.len() as u64 * 16))?;
                head = [head, more].concat().into();
            }
            _ => return Err(Error::corrupt("the file is damaged: a page header cannot be read")),
        }
    }
}

impl<'a> Chunk<'a> {
    pub(super) fn open(reader: &'a ParquetReader<'a>, group: usize, leaf: usize) -> Result<Self> {
        let metadata = reader.footer.metadata.row_group(group).columns().get(leaf);
        let found = metadata.and_then(|chunk| Some((chunk, range_of(chunk, reader.file.len())?)));
        let (metadata, range) =
            found.ok_or_else(|| Error::corrupt("the file is damaged: a column lies outside it"))?;
        let mut chunk = Self {
            reader,
            group,
            leaf,
            metadata,
            pages: Arc::default(),
            failure: Arc::default(),
            range,
        };
        chunk.pages =
            reader.caches.indexes.get(reader.key(Kind::Pages { leaf }, group, 0), || {
                let pages = chunk.indexed_pages()?.map_or_else(|| chunk.walked_pages(), Ok)?;
                let weight = 256 + 32 * pages.spans.len();
                Ok((pages, weight))
            })?;
        Ok(chunk)
    }

    pub(super) fn rows(&self) -> usize {
        self.reader.footer.metadata.row_group(self.group).num_rows() as usize
    }

    pub(super) fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// A part of the chunk as a range of the file, so that reading it takes the least.
    pub(super) fn slice(&self, range: Range<u64>) -> Result<Blob> {
        self.reader.file.slice(self.range.start + range.start..self.range.start + range.end)
    }

    /// The chunk's bytes, from memory if there are few.
    pub(super) fn bytes(&self) -> Result<Blob> {
        let whole = self.slice(0..self.len())?;
        if whole.len() > SMALL_BYTES {
            return Ok(whole);
        }
        let key = self.reader.key(Kind::Chunk { leaf: self.leaf }, self.group, 0);
        let held = self
            .reader
            .caches
            .rows
            .get(key, || Ok((whole.read_all()?, 256 + whole.len() as usize)))?;
        Ok(Bytes::clone(&held).into())
    }

    /// About how large a part of the chunk is once inflated, if the limit allows that.
    pub(super) fn inflated(&self, stored: u64) -> Result<u64> {
        let ratio = self.metadata.uncompressed_size() as f64 / self.len().max(1) as f64;
        let size = (stored as f64 * ratio) as u64;
        self.reader.limits.check(Limit::InflatedBytes, size, "the size of a page").map(|()| size)
    }

    /// `None` if there is no offset index, or none that can be true.
    fn indexed_pages(&self) -> Result<Option<Pages>> {
        let encoded = self.reader.footer.offset_index(self.metadata, self.reader.file)?;
        let Some(index) = encoded.and_then(|encoded| decode_offset_index(&encoded).ok()) else {
            return Ok(None);
        };
        let locations = &index.page_locations;
        let span = |page: &PageLocation| {
            within(
                page.offset.checked_sub(self.range.start as i64)?,
                page.compressed_page_size.into(),
                self.len(),
            )
        };
        let Some(spans) = locations.iter().map(span).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let row_starts: Vec<_> = locations
            .iter()
            .map(|page| page.first_row_index as usize)
            .chain([self.rows()])
            .collect();
        let is_sound = row_starts[0] == 0
            && row_starts.is_sorted()
            && spans.windows(2).all(|pair| pair[0].end == pair[1].start)
            && spans.last().is_some_and(|last| last.end == self.len());
        let value_bytes = index.unencoded_byte_array_data_bytes.unwrap_or_default();
        Ok(is_sound.then_some(Pages { spans, row_starts, is_exact: true, value_bytes }))
    }

    /// Goes from header to header. In a list a page may end within a row, so there it is no use.
    fn walked_pages(&self) -> Result<Pages> {
        let whole = Pages {
            spans: vec![0..self.len(); 1],
            row_starts: vec![0, self.rows()],
            ..Pages::default()
        };
        if self.metadata.column_descr().max_rep_level() > 0 || self.len() <= SMALL_BYTES {
            return Ok(whole);
        }
        let (mut spans, mut counts, mut offset) = (Vec::new(), Vec::new(), 0);
        while offset < self.len() {
            let (header, _) = read_header(&self.slice(offset..self.len())?)?;
            let span = offset..offset + header.len + header.stored_size;
            offset = span.end;
            match header.kind {
                PageKind::DataV1 | PageKind::DataV2 => {
                    spans.push(span);
                    counts.push(header.entries);
                }
                PageKind::Dictionary if span.start == 0 => {}
                _ => return Ok(whole),
            }
        }
        let row_starts = starts(counts)?;
        if row_starts.last() != Some(&self.rows()) {
            return Err(bad_page());
        }
        Ok(Pages { spans, row_starts, is_exact: true, value_bytes: Vec::new() })
    }

    /// Inflates the pages in `bytes`, which are this chunk or a run of its pages.
    pub(super) fn page_reader(
        &self,
        bytes: Blob,
        locations: Option<Vec<PageLocation>>,
    ) -> Result<SerializedPageReader<Pageable>> {
        let limits = *self.reader.limits;
        let bytes = match locations {
            Some(_) => bytes,
            None => check_inflated(bytes.read_all()?, &limits)?.into(),
        };
        let moved = self
            .metadata
            .clone()
            .into_builder()
            .set_dictionary_page_offset(None)
            .set_data_page_offset(0);
        let moved = moved.set_total_compressed_size(bytes.len() as i64).build().map_err(damaged)?;
        SerializedPageReader::new(
            Arc::new(Pageable {
                bytes,
                failure: self.failure.clone(),
                limits: locations.is_some().then_some(limits),
            }),
            &moved,
            self.rows(),
            locations,
        )
        .map_err(damaged)
    }

    pub(super) fn locations(&self) -> Option<Vec<PageLocation>> {
        let pages =
            self.pages.spans.iter().zip(&self.pages.row_starts).map(|(span, row)| PageLocation {
                offset: span.start as i64,
                compressed_page_size: (span.end - span.start) as i32,
                first_row_index: *row as i64,
            });
        self.pages.is_exact.then(|| pages.collect())
    }
}

pub(super) fn range_of(chunk: &ColumnChunkMetaData, file_len: u64) -> Option<Range<u64>> {
    // Some writers put 0 for a dictionary that is not there.
    let dictionary = chunk.dictionary_page_offset().filter(|offset| *offset >= MAGIC.len() as i64);
    within(dictionary.unwrap_or(chunk.data_page_offset()), chunk.compressed_size(), file_len)
}

/// Refuses pages that claim more than the limit, which `parquet` would allocate on their word.
fn check_inflated(pages: Bytes, limits: &Limits) -> Result<Bytes> {
    let (mut offset, mut total) = (0, 0u64);
    while let Some(header) = pages.get(offset..).and_then(PageHeader::parse) {
        total = total.saturating_add(header.inflated_size);
        offset += (header.len + header.stored_size) as usize;
    }
    limits.check(Limit::InflatedBytes, total, "the size of a page").map(|()| pages)
}

/// A blob as `parquet` reads it.
pub(super) struct Pageable {
    bytes: Blob,
    failure: Arc<OnceLock<Error>>,
    /// Set if each read is one page with its header, which has not been checked yet.
    limits: Option<Limits>,
}

impl Length for Pageable {
    fn len(&self) -> u64 {
        self.bytes.len()
    }
}

impl ChunkReader for Pageable {
    type T = BufReader<BlobReader>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        let rest = self.bytes.slice(start..self.bytes.len()).map_err(|_| external(bad_page()))?;
        Ok(BufReader::with_capacity(HEADER_GUESS as usize, rest.reader()))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let part =
            self.bytes.slice(start..start.saturating_add(length as u64)).map_err(|_| bad_page());
        let read =
            part.and_then(|part| self.limits.iter().try_fold(part.read_all()?, check_inflated));
        read.map_err(|error| external(self.failure.get_or_init(|| error).clone()))
    }
}
