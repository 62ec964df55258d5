//! The pages of one blob leaf, written by hand so that no cell is ever held whole.

use std::io::Write;

use arrow::datatypes::{DataType, Field};
use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::offset_index::{OffsetIndexMetaData, PageLocation};
use parquet::schema::types::ColumnDescPtr;

use super::{SHARED_PAGE_BYTES, damaged, levels, thrift};
use crate::base::{Cancel, Result};
use crate::blob::Blob;
use crate::value::{Value, list_item};

/// What one or more rows put into a leaf: a pair of levels an entry, and the values among them.
#[derive(Debug, Default)]
pub(super) struct Entries {
    repetitions: Vec<i16>,
    definitions: Vec<i16>,
    blobs: Vec<Blob>,
}

#[derive(Clone, Copy, Default)]
struct Position {
    definition: i16,
    repetition: i16,
    lists: i16,
}

impl Entries {
    /// The entries of one conformed value for the leaf at the end of `route`.
    pub(super) fn of(value: &Value, field: &Field, route: &[String]) -> Self {
        let mut entries = Self::default();
        entries.shred(value, field, route, Position::default());
        entries
    }

    fn shred(&mut self, value: &Value, field: &Field, route: &[String], mut at: Position) {
        at.definition += i16::from(field.is_nullable() && !value.is_null());
        match (value, field.data_type(), route) {
            (Value::List(items), list, _)
                if !items.is_empty()
                    && let Some(field) = list_item(list) =>
            {
                at = Position { definition: at.definition + 1, lists: at.lists + 1, ..at };
                for item in items {
                    self.shred(item, field, route, at);
                    at.repetition = at.lists;
                }
                return;
            }
            (Value::Struct(values), DataType::Struct(fields), [step, rest @ ..])
                if let Some((place, field)) = fields.find(step) =>
            {
                return self.shred(&values[place].1, field, rest, at);
            }
            (Value::Cell(cell), DataType::Struct(fields), _) if let Some(blob) = cell.bytes() => {
                let is_nullable =
                    fields.find("bytes").is_some_and(|(_, field)| field.is_nullable());
                at.definition += i16::from(is_nullable);
                self.blobs.push(blob.clone());
            }
            _ => {}
        }
        self.repetitions.push(at.repetition);
        self.definitions.push(at.definition);
    }

    /// The size of the values, each with its length before it.
    pub(super) fn size(&self) -> u64 {
        self.blobs.iter().map(|blob| blob.len() + 4).sum()
    }
}

/// What copying a blob needs.
#[derive(Debug)]
pub(super) struct Copier {
    pub(super) buffer: Vec<u8>,
    pub(super) checksum: crc32fast::Hasher,
    pub(super) cancel: Cancel,
}

impl Copier {
    fn copy(&mut self, blobs: &[Blob], out: &mut dyn Write) -> Result<()> {
        blobs.iter().try_for_each(|blob| {
            out.write_all(&(blob.len() as u32).to_le_bytes())?;
            blob.stream(&mut self.buffer, |piece| {
                self.cancel.check()?;
                self.checksum.update(piece);
                Ok(out.write_all(piece)?)
            })
        })
    }
}

/// One column chunk in the making. Its offsets count from the chunk's start.
#[derive(Debug)]
pub(super) struct PageWriter {
    descriptor: ColumnDescPtr,
    pages: Vec<PageLocation>,
    value_bytes: Vec<i64>,
    size: u64,
    entries: usize,
    rows: usize,
    shared: SharedPage,
}

/// Small rows that wait for their page to fill.
#[derive(Debug, Default)]
struct SharedPage {
    levels: Entries,
    values: Vec<u8>,
    value_count: usize,
    rows: usize,
}

impl PageWriter {
    pub(super) fn new(descriptor: ColumnDescPtr) -> Self {
        let shared = SharedPage::default();
        Self {
            descriptor,
            pages: Vec::new(),
            value_bytes: Vec::new(),
            size: 0,
            entries: 0,
            rows: 0,
            shared,
        }
    }

    /// Adds one row. A large one gets a page of its own, and goes to `out` at once.
    pub(super) fn push(
        &mut self,
        row: Entries,
        copier: &mut Copier,
        out: &mut dyn Write,
    ) -> Result<()> {
        let size = row.size();
        let waiting = self.shared.values.len() + self.shared.levels.definitions.len() / 4;
        if waiting as u64 + size >= SHARED_PAGE_BYTES {
            self.flush(out)?;
        }
        if size >= SHARED_PAGE_BYTES {
            self.start_page(&row, 1, size, row.blobs.len(), out)?;
            return copier.copy(&row.blobs, out);
        }
        let shared = &mut self.shared;
        shared.levels.repetitions.extend(row.repetitions);
        shared.levels.definitions.extend(row.definitions);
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

    /// Writes all of a page but its values.
    fn start_page(
        &mut self,
        entries: &Entries,
        rows: usize,
        values_size: u64,
        value_count: usize,
        out: &mut dyn Write,
    ) -> Result<()> {
        let mut encoded = Vec::new();
        levels::encode(&mut encoded, &entries.repetitions, self.descriptor.max_rep_level());
        levels::encode(&mut encoded, &entries.definitions, self.descriptor.max_def_level());
        let body_size = encoded.len() as u64 + values_size;
        let header = thrift::data_page_header(body_size, entries.definitions.len());
        let page_size = header.len() as u64 + body_size;
        self.pages.push(PageLocation {
            offset: self.size as i64,
            compressed_page_size: page_size.try_into().map_err(|_| super::too_large(page_size))?,
            first_row_index: self.rows as i64,
        });
        self.value_bytes.push(values_size as i64 - 4 * value_count as i64);
        self.size += page_size;
        self.entries += entries.definitions.len();
        self.rows += rows;
        Ok(out.write_all(&[header, encoded].concat())?)
    }

    /// Describes the flushed chunk, and starts the next one.
    pub(super) fn take_chunk(&mut self) -> Result<(ColumnChunkMetaData, OffsetIndexMetaData)> {
        let chunk = std::mem::replace(self, Self::new(self.descriptor.clone()));
        let metadata = ColumnChunkMetaData::builder(chunk.descriptor)
            .set_compression(Compression::UNCOMPRESSED)
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE])
            .set_num_values(chunk.entries as i64)
            .set_data_page_offset(0)
            .set_total_compressed_size(chunk.size as i64)
            .set_total_uncompressed_size(chunk.size as i64)
            .set_unencoded_byte_array_data_bytes(Some(chunk.value_bytes.iter().sum()))
            .build()
            .map_err(damaged)?;
        let sizes = Some(chunk.value_bytes);
        Ok((
            metadata,
            OffsetIndexMetaData {
                page_locations: chunk.pages,
                unencoded_byte_array_data_bytes: sizes,
            },
        ))
    }
}
