//! Writes one shard of the stored format.
//!
//! `parquet` encodes each row group in memory with its cells left empty, while the cells' bytes are
//! streamed by a [`LeafWriter`] for each blob leaf. When the row group ends, the plain chunks are
//! copied into the file between those of the blob leaves, and their offsets are shifted to match.
//! The indexes of videos, the offset indexes, the [`Seal`] and the footer come last.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{Field, SchemaRef};
use bytes::Bytes;
use parquet::arrow::ArrowSchemaConverter;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataWriter};
use parquet::schema::types::SchemaDescPtr;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::footer_builder::FooterBuilder;
use super::footer_key::{Checksums, IndexTables};
use super::index_writer::{IndexWriter, holds_videos};
use super::leaf_writer::LeafWriter;
use super::page_writer::{BlobCopier, WrittenChunk};
use super::row_group_encoder::RowGroupEncoder;
use super::seal::{Base, Seal};
use super::shred::LeafEntries;
use super::{LENGTH_BYTES, MAGIC, MAX_CELL_BYTES, damaged, leaves, refused, too_large};
use crate::base::{Error, Result};
use crate::blob::Blob;
use crate::feature::{Cell, Features};
use crate::storage::Context;
use crate::value::{Value, to_array, used_bytes};

/// `datasets` loads a row group whole, and aims for this size itself.
const ROW_GROUP_BYTES: u64 = 100_000_000;
/// The limit on the part of a row group that is held in memory.
const ROW_GROUP_PLAIN_BYTES: u64 = 32_000_000;

/// What a finished shard holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ShardSummary {
    pub(crate) rows: u64,
    pub(crate) size: u64,
    /// A hash of the plain columns and the footer, and so of the cells' checksums.
    pub(crate) checksum: String,
    /// The size of the page indexes, the seal and the footer.
    pub(crate) tail: u64,
}

/// Writes rows as one Parquet file. The same rows always give the same bytes.
pub(crate) struct ShardWriter<W: Write> {
    out: CountingWriter<W>,
    schema: SchemaRef,
    descriptor: SchemaDescPtr,
    blob_leaves: Vec<LeafWriter>,
    /// One for each column with videos.
    video_indexes: Vec<IndexWriter>,
    copier: BlobCopier,
    /// Stands in for each cell's bytes in what `parquet` encodes.
    empty_blob: Blob,
    row_group: RowGroupEncoder,
    /// Where the open row group starts. The output is past it if the first leaf is streamed.
    row_group_start: u64,
    pub(super) written: Vec<WrittenRowGroup>,
    pub(super) checksums: Checksums,
    /// The shard that the output is appended to. Its row groups then decide where these end.
    base: Option<Base>,
    plain_hasher: Xxh3,
    rows: u64,
    size: u64,
    /// Set if a write failed midway, so that the file can never be whole.
    failure: Option<Error>,
}

pub(super) struct WrittenRowGroup {
    rows: u64,
    pub(super) chunks: Vec<WrittenChunk>,
}

/// Counts and hashes all that goes into the file.
struct CountingWriter<W> {
    inner: W,
    offset: u64,
    hasher: Box<Xxh3>,
}

impl<W: Write> Write for CountingWriter<W> {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        let count = self.inner.write(buffer)?;
        self.offset += count as u64;
        self.hasher.update(&buffer[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

/// Gives a second hasher what goes into the file.
struct HashedOutput<'a>(&'a mut dyn Write, &'a mut Xxh3);

impl Write for HashedOutput<'_> {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        let count = self.0.write(buffer)?;
        self.1.update(&buffer[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl<W: Write> ShardWriter<W> {
    pub(crate) fn new(out: W, features: &Features, context: &Context) -> Result<Self> {
        if features.is_empty() {
            return Err(Error::invalid("a dataset needs at least one column"));
        }
        let mut writer = Self::after(None, out, features, context)?;
        writer.out.write_all(MAGIC)?;
        writer.row_group_start = writer.out.offset;
        Ok(writer)
    }

    /// A writer of the bytes that follow `base`.
    pub(super) fn after(
        base: Option<Base>,
        out: W,
        features: &Features,
        context: &Context,
    ) -> Result<Self> {
        let schema = features.arrow_schema();
        let descriptor = Arc::new(ArrowSchemaConverter::new().convert(&schema).map_err(refused)?);
        let mut blob_leaves = Vec::new();
        let mut checksums = Checksums::new();
        for (column, column_leaves) in leaves::of_schema(&schema).into_iter().enumerate() {
            for leaf in column_leaves.blobs {
                checksums.insert(schema.field(column).name().clone(), Vec::new());
                let leaf_descriptor = descriptor.column(leaf.index);
                blob_leaves.push(LeafWriter::new(column, leaf, leaf_descriptor));
            }
        }
        let mut video_indexes = Vec::new();
        for (column, (_, feature)) in features.iter().enumerate() {
            if holds_videos(feature) {
                video_indexes.push(IndexWriter::new(column, feature, context));
            }
        }
        let offset = base.map_or(0, |base| base.size);
        Ok(Self {
            out: CountingWriter { inner: out, offset, hasher: Box::new(Xxh3::new()) },
            base,
            row_group_start: offset,
            schema,
            descriptor,
            blob_leaves,
            video_indexes,
            copier: BlobCopier::new(context.cancel().clone()),
            empty_blob: Bytes::new().into(),
            row_group: RowGroupEncoder::default(),
            written: Vec::new(),
            checksums,
            plain_hasher: Xxh3::new(),
            rows: 0,
            size: 0,
            failure: None,
        })
    }

    /// Sets where unnamed scratch files go, in place of the system's folder, which may be in memory.
    pub(crate) fn with_scratch(mut self, folder: &Path) -> Self {
        for writer in &mut self.blob_leaves {
            writer.set_scratch_folder(folder);
        }
        for writer in &mut self.video_indexes {
            writer.set_scratch_folder(folder);
        }
        self
    }

    pub(crate) fn rows(&self) -> u64 {
        self.rows
    }

    /// About how many bytes the rows so far take before compression.
    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    /// Adds a row, given as a value for each feature. Its blobs are copied before this returns.
    ///
    /// A row that does not fit the features is refused whole, and the shard stays sound.
    pub(crate) fn push(&mut self, row: &[Value]) -> Result<()> {
        if let Some(error) = &self.failure {
            return Err(error.clone());
        }
        self.copier.cancel.check()?;
        let fields = self.schema.fields();
        if row.len() != fields.len() {
            let why = format!("a row has {} values for {} columns", row.len(), fields.len());
            return Err(Error::invalid(why));
        }
        let mut arrays = Vec::with_capacity(row.len());
        let mut entries = Vec::new();
        for (column, (value, field)) in row.iter().zip(fields).enumerate() {
            let array = self.separate_blobs(value, column, field, &mut entries);
            arrays.push(array.map_err(|error| error.in_column(field.name()))?);
        }
        let written = self.write_row(arrays, entries).and_then(|()| self.index_videos(row));
        if let Err(error) = &written {
            self.failure = Some(error.clone());
        }
        written
    }

    fn index_videos(&mut self, row: &[Value]) -> Result<()> {
        for writer in &mut self.video_indexes {
            let field = self.schema.field(writer.column);
            let value = row[writer.column].clone().conform(field.data_type())?;
            writer.push(&value).map_err(|error| error.in_column(field.name()))?;
        }
        Ok(())
    }

    /// Writes the table of each column whose videos have indexes. No chunk may follow.
    pub(super) fn write_index_tables(&mut self) -> Result<IndexTables> {
        let mut tables = IndexTables::new();
        for writer in std::mem::take(&mut self.video_indexes) {
            let name = self.schema.field(writer.column).name();
            let start = self.out.offset;
            writer.finish(&mut HashedOutput(&mut self.out, &mut self.plain_hasher))?;
            if self.out.offset > start {
                tables.insert(name.clone(), (start, self.out.offset - start));
            }
        }
        Ok(tables)
    }

    /// Appends a value's entries for each of its blob leaves, and gives all the rest as an array.
    fn separate_blobs(
        &self,
        value: &Value,
        column: usize,
        field: &Field,
        entries: &mut Vec<LeafEntries>,
    ) -> Result<ArrayRef> {
        let mut writers = self.blob_leaves.iter().filter(|leaf| leaf.column == column).peekable();
        if writers.peek().is_none() {
            return to_array(&[value], field.data_type());
        }
        let value = value.clone().conform(field.data_type())?;
        for writer in writers {
            let leaf_entries = LeafEntries::of(&value, field, &writer.leaf.field_path);
            let size = leaf_entries.size();
            if size > LENGTH_BYTES + MAX_CELL_BYTES {
                return Err(too_large(size));
            }
            entries.push(leaf_entries);
        }
        let without_bytes = value.try_map_cells(|cell| {
            let bytes = cell.bytes().map(|_| self.empty_blob.clone());
            Ok(Cell::from_parts(bytes, cell.path().map(str::to_owned)))
        })?;
        to_array(&[&without_bytes], field.data_type())
    }

    /// A row has an array for each column, and entries for each blob leaf.
    fn write_row(&mut self, arrays: Vec<ArrayRef>, entries: Vec<LeafEntries>) -> Result<()> {
        let plain_bytes = arrays.iter().map(|array| used_bytes(array) as u64).sum::<u64>();
        let bytes = plain_bytes + entries.iter().map(LeafEntries::size).sum::<u64>();
        let is_full = self.row_group.bytes + bytes > ROW_GROUP_BYTES
            || self.row_group.plain_bytes + plain_bytes > ROW_GROUP_PLAIN_BYTES;
        if is_full && self.base.is_none() {
            self.finish_row_group()?;
        }
        // One checksum covers all blob leaves of a column.
        let mut entries = entries.into_iter();
        let columns = self.blob_leaves.chunk_by_mut(|a, b| a.column == b.column);
        for (writers, (name, checksums)) in columns.zip(&mut self.checksums) {
            for (writer, entries) in writers.iter_mut().zip(&mut entries) {
                writer.push(entries, name, &mut self.copier, &mut self.out)?;
            }
            checksums.push(self.copier.take_checksum());
        }
        self.size += bytes;
        self.rows += 1;
        self.row_group.push(arrays, plain_bytes, bytes, &self.schema)
    }

    pub(super) fn finish_row_group(&mut self) -> Result<()> {
        let row_group = std::mem::take(&mut self.row_group);
        let rows = row_group.rows;
        let Some(mut encoder) = row_group.into_writer(&self.schema)? else { return Ok(()) };
        let encoded = encoder.finish().map_err(refused)?;
        let mut chunks = Vec::new();
        for leaf in 0..encoded.row_group(0).num_columns() {
            let chunk = match self.blob_leaves.iter_mut().find(|writer| writer.leaf.index == leaf) {
                Some(writer) => writer.finish_chunk(&mut self.out)?,
                None => self.copy_plain_chunk(encoder.inner(), &encoded, leaf)?,
            };
            chunks.push(shift_chunk(chunk, self.row_group_start)?);
            self.row_group_start = self.out.offset;
        }
        self.written.push(WrittenRowGroup { rows, chunks });
        Ok(())
    }

    /// Copies a leaf's chunk out of the file of one row group that `parquet` has encoded.
    fn copy_plain_chunk(
        &mut self,
        file: &[u8],
        footer: &ParquetMetaData,
        leaf: usize,
    ) -> Result<WrittenChunk> {
        let metadata = footer.row_group(0).column(leaf).clone();
        let (start, len) = metadata.byte_range();
        let bytes = &file[start as usize..(start + len) as usize];
        self.plain_hasher.update(bytes);
        self.out.write_all(bytes)?;
        let Some(offset_index) = footer.page_index_for_row_group(0).offset_index(leaf).cloned()
        else {
            return Err(Error::invalid("a column got no offset index"));
        };
        Ok(WrittenChunk { metadata, offset_index })
    }

    /// Writes the indexes, the seal and the footer, and hands the output back flushed.
    pub(crate) fn finish(mut self) -> Result<(W, ShardSummary)> {
        if let Some(error) = self.failure {
            return Err(error);
        }
        self.finish_row_group()?;
        let tables = self.write_index_tables()?;
        let mut builder =
            FooterBuilder::new(self.schema.clone(), self.descriptor.clone(), self.offset());
        for WrittenRowGroup { rows, chunks } in std::mem::take(&mut self.written) {
            for chunk in chunks {
                builder.add_new_chunk(&chunk)?;
            }
            builder.end_row_group(rows)?;
        }
        let (indexes, footer) = builder.finish(&self.checksums, &tables);
        self.seal(indexes, &footer)
    }

    /// Where the next byte goes.
    pub(super) fn offset(&self) -> u64 {
        self.out.offset
    }

    /// Writes the offset indexes, which `tail` holds, then the seal and the footer.
    pub(super) fn seal(
        mut self,
        mut tail: Vec<u8>,
        footer: &ParquetMetaData,
    ) -> Result<(W, ShardSummary)> {
        if let Some(base) = self.base {
            tail.extend(base.encode());
        }
        let footer_start = tail.len();
        ParquetMetaDataWriter::new(&mut tail, footer).finish().map_err(refused)?;
        self.plain_hasher.update(&tail);
        self.out.hasher.update(&tail);
        let seal = Seal { plain: self.plain_hasher.digest(), whole: self.out.hasher.digest() };
        tail.splice(footer_start..footer_start, seal.encode(self.base.is_some()));
        self.out.write_all(&tail)?;
        self.out.flush()?;
        let summary = ShardSummary {
            rows: footer.file_metadata().num_rows() as u64,
            size: self.out.offset,
            checksum: format!("{:016x}", seal.plain),
            tail: tail.len() as u64,
        };
        Ok((self.out.inner, summary))
    }
}

/// Shifts all offsets of a chunk so that it starts at `start`.
fn shift_chunk(chunk: WrittenChunk, start: u64) -> Result<WrittenChunk> {
    let WrittenChunk { metadata, mut offset_index } = chunk;
    let (old_start, _) = metadata.byte_range();
    let shift = start as i64 - old_start as i64;
    for page in &mut offset_index.page_locations {
        page.offset += shift;
    }
    let data_page_offset = metadata.data_page_offset() + shift;
    let dictionary_page_offset = metadata.dictionary_page_offset().map(|offset| offset + shift);
    let metadata = metadata
        .into_builder()
        .set_data_page_offset(data_page_offset)
        .set_dictionary_page_offset(dictionary_page_offset)
        .build()
        .map_err(damaged)?;
    Ok(WrittenChunk { metadata, offset_index })
}
