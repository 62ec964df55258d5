//! The pages of one blob leaf, written by hand so that no cell is ever held whole.
//!
//! Pages are uncompressed and `PLAIN`, so a cell is a range of the file. A large row gets a page of
//! its own, which lets a reader locate it from the offset index alone. Small rows share one.

use std::io::Write;

use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::offset_index::{OffsetIndexMetaData, PageLocation};
use parquet::schema::types::ColumnDescPtr;

use super::shred::{LeafEntries, LeafLevels};
use super::{LENGTH_BYTES, damaged, levels, page_header, too_large};
use crate::base::{Cancel, Result};
use crate::blob::Blob;

/// Rows smaller than this share a page of at most this size.
const SHARED_PAGE_BYTES: u64 = 64 << 10;

/// What the footer and the page index will say of a column chunk.
pub(super) struct WrittenChunk {
    pub(super) metadata: ColumnChunkMetaData,
    pub(super) offset_index: OffsetIndexMetaData,
}

/// Streams blobs into pages, and takes their checksum on the way.
#[derive(Debug)]
pub(super) struct BlobCopier {
    buffer: Vec<u8>,
    checksum: crc32fast::Hasher,
    pub(super) cancel: Cancel,
}

impl BlobCopier {
    pub(super) fn new(cancel: Cancel) -> Self {
        Self { buffer: Vec::new(), checksum: crc32fast::Hasher::new(), cancel }
    }

    fn copy(&mut self, blobs: &[Blob], out: &mut dyn Write) -> Result<()> {
        for blob in blobs {
            out.write_all(&(blob.len() as u32).to_le_bytes())?;
            blob.stream(&mut self.buffer, |bytes| {
                self.cancel.check()?;
                self.checksum.update(bytes);
                Ok(out.write_all(bytes)?)
            })?;
        }
        Ok(())
    }

    /// The CRC-32 of the blobs that were copied since the last call.
    pub(super) fn take_checksum(&mut self) -> u32 {
        std::mem::take(&mut self.checksum).finalize()
    }
}

/// One column chunk in the making. Its offsets count from the chunk's start.
#[derive(Debug)]
pub(super) struct PageWriter {
    descriptor: ColumnDescPtr,
    page_locations: Vec<PageLocation>,
    /// For each page, the total length of its values.
    unencoded_byte_array_data_bytes: Vec<i64>,
    size: u64,
    num_values: usize,
    rows: usize,
    shared: SharedPage,
}

/// Small rows that wait for their page to fill.
#[derive(Debug, Default)]
struct SharedPage {
    levels: LeafLevels,
    /// Each value with its length before it.
    values: Vec<u8>,
    value_count: usize,
    rows: usize,
}

impl SharedPage {
    /// Levels are guessed at two bits an entry, so that a page of nulls fills too.
    fn estimated_size(&self) -> u64 {
        (self.values.len() + self.levels.definition.len() / 4) as u64
    }
}

impl PageWriter {
    pub(super) fn new(descriptor: ColumnDescPtr) -> Self {
        Self {
            descriptor,
            page_locations: Vec::new(),
            unencoded_byte_array_data_bytes: Vec::new(),
            size: 0,
            num_values: 0,
            rows: 0,
            shared: SharedPage::default(),
        }
    }

    /// Adds one row. A large one gets a page of its own, and goes to `out` at once.
    pub(super) fn push(
        &mut self,
        row: LeafEntries,
        copier: &mut BlobCopier,
        out: &mut dyn Write,
    ) -> Result<()> {
        let size = row.size();
        if self.shared.estimated_size() + size >= SHARED_PAGE_BYTES {
            self.flush(out)?;
        }
        if size >= SHARED_PAGE_BYTES {
            self.start_page(&row.levels, 1, size, row.blobs.len(), out)?;
            return copier.copy(&row.blobs, out);
        }
        let shared = &mut self.shared;
        shared.levels.repetition.extend(row.levels.repetition);
        shared.levels.definition.extend(row.levels.definition);
        shared.value_count += row.blobs.len();
        shared.rows += 1;
        copier.copy(&row.blobs, &mut shared.values)
    }

    /// Writes the rows that are waiting.
    pub(super) fn flush(&mut self, out: &mut dyn Write) -> Result<()> {
        let SharedPage { levels, values, value_count, rows } = std::mem::take(&mut self.shared);
        if rows > 0 {
            self.start_page(&levels, rows, values.len() as u64, value_count, out)?;
            out.write_all(&values)?;
        }
        Ok(())
    }

    /// Writes a page's header and levels, which `values_size` bytes of values must follow.
    fn start_page(
        &mut self,
        page_levels: &LeafLevels,
        rows: usize,
        values_size: u64,
        value_count: usize,
        out: &mut dyn Write,
    ) -> Result<()> {
        let mut encoded = Vec::new();
        levels::encode(&mut encoded, &page_levels.repetition, self.descriptor.max_rep_level());
        levels::encode(&mut encoded, &page_levels.definition, self.descriptor.max_def_level());
        let num_values = page_levels.definition.len();
        let body_size = encoded.len() as u64 + values_size;
        let header = page_header::encode(body_size, num_values);
        let page_size = header.len() as u64 + body_size;
        self.page_locations.push(PageLocation {
            offset: self.size as i64,
            compressed_page_size: page_size.try_into().map_err(|_| too_large(page_size))?,
            first_row_index: self.rows as i64,
        });
        let data_bytes = values_size - LENGTH_BYTES * value_count as u64;
        self.unencoded_byte_array_data_bytes.push(data_bytes as i64);
        self.size += page_size;
        self.num_values += num_values;
        self.rows += rows;
        Ok(out.write_all(&[header, encoded].concat())?)
    }

    /// Describes the flushed chunk, and starts the next one.
    pub(super) fn take_chunk(&mut self) -> Result<WrittenChunk> {
        let chunk = std::mem::replace(self, Self::new(self.descriptor.clone()));
        let data_bytes = chunk.unencoded_byte_array_data_bytes;
        let metadata = ColumnChunkMetaData::builder(chunk.descriptor)
            .set_compression(Compression::UNCOMPRESSED)
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE])
            .set_num_values(chunk.num_values as i64)
            .set_data_page_offset(0)
            .set_total_compressed_size(chunk.size as i64)
            .set_total_uncompressed_size(chunk.size as i64)
            .set_unencoded_byte_array_data_bytes(Some(data_bytes.iter().sum()))
            .build()
            .map_err(damaged)?;
        let offset_index = OffsetIndexMetaData {
            page_locations: chunk.page_locations,
            unencoded_byte_array_data_bytes: Some(data_bytes),
        };
        Ok(WrittenChunk { metadata, offset_index })
    }
}
