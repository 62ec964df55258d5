//! One shard of the stored format.
//!
//! `parquet` encodes each row group in memory with its cells left empty. Its chunks are then put
//! into the file between those of the blob leaves, which are streamed. A blob leaf that comes first
//! goes straight into the file; the others wait in a scratch file, because some readers take the
//! first column's offset for the start of the group.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{Field, SchemaRef};
use bytes::Bytes;
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ArrowSchemaConverter, encode_arrow_schema};
use parquet::file::metadata::*;
use parquet::file::page_index::offset_index::OffsetIndexMetaData;
use parquet::schema::types::SchemaDescPtr;

use super::footer_key::{self, Checksums};
use super::group::Group;
use super::leaves::{self, BlobLeaf};
use super::page_writer::{Copier, Entries, PageWriter};
use super::{MAGIC, MAX_CELL_BYTES, damaged, refused, thrift, too_large};
use crate::base::{Error, Result};
use crate::blob::Blob;
use crate::feature::{Cell, Features};
use crate::storage::Context;
use crate::value::{Value, to_array, used_bytes};

/// `datasets` loads a row group whole, and aims for this size itself.
const GROUP_BYTES: u64 = 100_000_000;
/// The part of a row group that is held in memory.
const GROUP_PLAIN_BYTES: u64 = 32_000_000;

/// What a finished shard holds.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct ShardSummary {
    pub(crate) rows: u64,
    pub(crate) size: u64,
    /// A hash of the plain columns and the footer, and so of the cells' checksums.
    pub(crate) checksum: String,
    /// The size of the page indexes and the footer.
    pub(crate) tail: u64,
}

/// Writes rows as one Parquet file. The same rows always give the same bytes.
pub(crate) struct ShardWriter<W: Write> {
    out: Counted<W>,
    schema: SchemaRef,
    descriptor: SchemaDescPtr,
    leaves: Vec<LeafWriter>,
    copier: Copier,
    scratch_folder: Option<PathBuf>,
    /// Stands in for each cell's bytes in what `parquet` encodes.
    empty: Blob,
    group: Group,
    finished: Vec<FinishedGroup>,
    checksums: Checksums,
    hash: xxhash_rust::xxh3::Xxh3,
    rows: u64,
    size: u64,
    /// A write failed midway, so the file can never be whole.
    failure: Option<Error>,
}

struct LeafWriter {
    column: usize,
    leaf: BlobLeaf,
    pages: PageWriter,
    scratch: Option<File>,
}

struct FinishedGroup {
    rows: u64,
    span: std::ops::Range<u64>,
    chunks: Vec<(ColumnChunkMetaData, OffsetIndexMetaData)>,
}

struct Counted<W> {
    inner: W,
    count: u64,
}

impl<W: Write> Write for Counted<W> {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.inner.write(buffer).inspect(|count| self.count += *count as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

impl<W: Write> ShardWriter<W> {
    pub(crate) fn new(out: W, features: &Features, context: &Context) -> Result<Self> {
        let schema = features.arrow_schema();
        if schema.fields().is_empty() {
            return Err(Error::invalid("a dataset needs at least one column"));
        }
        let descriptor = Arc::new(ArrowSchemaConverter::new().convert(&schema).map_err(refused)?);
        let mut leaves = Vec::new();
        let mut checksums = Checksums::new();
        for (column, found) in leaves::of_schema(&schema).into_iter().enumerate() {
            for leaf in found.blobs {
                checksums.insert(schema.field(column).name().clone(), Vec::new());
                let pages = PageWriter::new(descriptor.column(leaf.index));
                leaves.push(LeafWriter { column, leaf, pages, scratch: None });
            }
        }
        let mut out = Counted { inner: out, count: 0 };
        out.write_all(MAGIC)?;
        Ok(Self {
            out,
            schema,
            descriptor,
            leaves,
            copier: Copier {
                buffer: Vec::new(),
                checksum: crc32fast::Hasher::new(),
                cancel: context.cancel().clone(),
            },
            scratch_folder: None,
            empty: Bytes::new().into(),
            group: Group::default(),
            finished: Vec::new(),
            checksums,
            hash: Default::default(),
            rows: 0,
            size: 0,
            failure: None,
        })
    }

    /// Sets where unnamed scratch files go, in place of the system's folder, which may be in memory.
    pub(crate) fn with_scratch(mut self, folder: &Path) -> Self {
        self.scratch_folder = Some(folder.to_owned());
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
        self.failure.clone().map_or(Ok(()), Err)?;
        self.copier.cancel.check()?;
        let fields = self.schema.fields();
        if row.len() != fields.len() {
            return Err(Error::invalid(format!(
                "a row has {} values for {} columns",
                row.len(),
                fields.len()
            )));
        }
        let mut entries = Vec::new();
        let arrays = row.iter().zip(fields).enumerate().map(|(column, (value, field))| {
            self.split(value, column, field, &mut entries)
                .map_err(|error| error.in_column(field.name()))
        });
        let arrays = arrays.collect::<Result<_>>()?;
        self.write_row(arrays, entries).inspect_err(|error| self.failure = Some(error.clone()))
    }

    /// Parts a value into the entries of its blob leaves and an array of all the rest.
    fn split(
        &self,
        value: &Value,
        column: usize,
        field: &Field,
        entries: &mut Vec<Entries>,
    ) -> Result<ArrayRef> {
        let mut leaves = self.leaves.iter().filter(|leaf| leaf.column == column).peekable();
        if leaves.peek().is_none() {
            return to_array(&[value], field.data_type());
        }
        let value = value.clone().conform(field.data_type())?;
        let first = entries.len();
        entries.extend(leaves.map(|writer| Entries::of(&value, field, &writer.leaf.route)));
        if let Some(size) =
            entries[first..].iter().map(Entries::size).find(|size| *size > MAX_CELL_BYTES + 4)
        {
            return Err(too_large(size));
        }
        let hollow = value.try_map_cells(|cell| {
            Ok(Cell::from_parts(
                cell.bytes().map(|_| self.empty.clone()),
                cell.path().map(str::to_owned),
            ))
        })?;
        to_array(&[&hollow], field.data_type())
    }

    fn write_row(&mut self, arrays: Vec<ArrayRef>, entries: Vec<Entries>) -> Result<()> {
        let plain_bytes = arrays.iter().map(|array| used_bytes(array) as u64).sum::<u64>();
        let bytes = plain_bytes + entries.iter().map(Entries::size).sum::<u64>();
        if self.group.bytes + bytes > GROUP_BYTES
            || self.group.plain_bytes + plain_bytes > GROUP_PLAIN_BYTES
        {
            self.finish_group()?;
        }
        let mut entries = entries.into_iter();
        let columns = self.leaves.chunk_by_mut(|a, b| a.column == b.column);
        for (writers, (name, checksums)) in columns.zip(&mut self.checksums) {
            for (writer, entries) in writers.iter_mut().zip(&mut entries) {
                let (pages, sink) = writer.parts(&mut self.out, self.scratch_folder.as_deref())?;
                pages
                    .push(entries, &mut self.copier, sink)
                    .map_err(|error| error.in_column(name))?;
            }
            checksums.push(std::mem::take(&mut self.copier.checksum).finalize());
        }
        self.size += bytes;
        self.rows += 1;
        self.group.push(arrays, plain_bytes, bytes, &self.schema)
    }

    fn finish_group(&mut self) -> Result<()> {
        let mut group = std::mem::take(&mut self.group);
        group.encode_waiting(&self.schema)?;
        let Some(mut encoder) = group.encoder else { return Ok(()) };
        let encoded = encoder.finish().map_err(refused)?;
        let indexes = encoded.page_index_for_row_group(0);
        let start = self.finished.last().map_or(MAGIC.len() as u64, |group| group.span.end);
        let (mut offset, mut chunks) = (start, Vec::new());
        for (leaf, chunk) in encoded.row_group(0).columns().iter().enumerate() {
            let (chunk, index) =
                match self.leaves.iter_mut().find(|writer| writer.leaf.index == leaf) {
                    Some(writer) => {
                        writer.finish_chunk(&mut self.out, self.scratch_folder.as_deref())?
                    }
                    None => {
                        let (from, len) = chunk.byte_range();
                        let bytes = &encoder.inner()[from as usize..(from + len) as usize];
                        self.hash.update(bytes);
                        self.out.write_all(bytes)?;
                        let index = indexes.offset_index(leaf).cloned();
                        (
                            chunk.clone(),
                            index.ok_or_else(|| Error::invalid("a column got no offset index"))?,
                        )
                    }
                };
            chunks.push(moved(chunk, index, offset)?);
            offset = self.out.count;
        }
        self.finished.push(FinishedGroup { rows: group.rows, span: start..offset, chunks });
        Ok(())
    }

    /// Writes the indexes and the footer, and hands the output back flushed.
    pub(crate) fn finish(mut self) -> Result<(W, ShardSummary)> {
        self.failure.take().map_or(Ok(()), Err)?;
        self.finish_group()?;
        let mut tail = Vec::new();
        let mut groups = Vec::new();
        for (ordinal, group) in self.finished.into_iter().enumerate() {
            let chunks = group.chunks.into_iter().map(|(chunk, index)| {
                let index = thrift::offset_index(&index);
                let chunk = chunk
                    .into_builder()
                    .set_offset_index_offset(Some(self.out.count as i64 + tail.len() as i64))
                    .set_offset_index_length(Some(index.len() as i32))
                    .set_column_index_offset(None)
                    .set_column_index_length(None);
                tail.extend(index);
                chunk.build()
            });
            let chunks = chunks.collect::<Result<Vec<_>, _>>().map_err(refused)?;
            let group = RowGroupMetaData::builder(self.descriptor.clone())
                .set_num_rows(group.rows as i64)
                .set_ordinal(ordinal as i32)
                .set_file_offset(group.span.start as i64)
                .set_total_byte_size(
                    chunks.iter().map(ColumnChunkMetaData::uncompressed_size).sum(),
                )
                .set_column_metadata(chunks);
            groups.push(group.build().map_err(refused)?);
        }
        let arrow_schema =
            KeyValue::new(ARROW_SCHEMA_META_KEY.to_owned(), encode_arrow_schema(&self.schema));
        let keys = vec![arrow_schema, footer_key::write(&self.checksums)];
        let creator = format!("{} version {}", footer_key::KEY, env!("CARGO_PKG_VERSION"));
        let file = FileMetaData::new(
            1,
            self.rows as i64,
            Some(creator),
            Some(keys),
            self.descriptor,
            None,
        );
        ParquetMetaDataWriter::new(&mut tail, &ParquetMetaData::new(file, groups))
            .finish()
            .map_err(refused)?;
        self.hash.update(&tail);
        self.out.write_all(&tail)?;
        self.out.flush()?;
        let checksum = format!("{:016x}", self.hash.digest());
        Ok((
            self.out.inner,
            ShardSummary {
                rows: self.rows,
                size: self.out.count,
                checksum,
                tail: tail.len() as u64,
            },
        ))
    }
}

impl LeafWriter {
    /// The page writer, and where its pages go.
    fn parts<'a>(
        &'a mut self,
        out: &'a mut dyn Write,
        folder: Option<&Path>,
    ) -> Result<(&'a mut PageWriter, &'a mut dyn Write)> {
        let sink: &mut dyn Write = match &mut self.scratch {
            _ if self.leaf.index == 0 => out,
            Some(file) => file,
            none => {
                let file = folder.map_or_else(tempfile::tempfile, tempfile::tempfile_in);
                none.insert(
                    file.map_err(|error| Error::from(error).during("cannot make a scratch file"))?,
                )
            }
        };
        Ok((&mut self.pages, sink))
    }

    fn finish_chunk(
        &mut self,
        out: &mut dyn Write,
        folder: Option<&Path>,
    ) -> Result<(ColumnChunkMetaData, OffsetIndexMetaData)> {
        let (pages, sink) = self.parts(out, folder)?;
        pages.flush(sink)?;
        if let Some(mut file) = self.scratch.as_ref() {
            let len = file.stream_position()?;
            file.rewind()?;
            io::copy(&mut io::BufReader::with_capacity(256 << 10, file.take(len)), out)?;
            // The next group writes over this one, which is cheaper than new pages.
            file.rewind()?;
        }
        self.pages.take_chunk()
    }
}

/// A chunk's description once the chunk starts at `offset`.
fn moved(
    chunk: ColumnChunkMetaData,
    mut index: OffsetIndexMetaData,
    offset: u64,
) -> Result<(ColumnChunkMetaData, OffsetIndexMetaData)> {
    let shift = offset as i64 - chunk.byte_range().0 as i64;
    index.page_locations.iter_mut().for_each(|page| page.offset += shift);
    let (data, dictionary) = (chunk.data_page_offset(), chunk.dictionary_page_offset());
    let chunk = chunk
        .into_builder()
        .set_data_page_offset(data + shift)
        .set_dictionary_page_offset(dictionary.map(|offset| offset + shift));
    Ok((chunk.build().map_err(damaged)?, index))
}
