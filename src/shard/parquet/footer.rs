//! A shard's footer, fetched together with its offset indexes.
//!
//! A Parquet file ends with its page indexes, the footer, the footer's length and the magic. One
//! read of the file's tail usually holds them all, and the indexes are kept from it, so that a
//! remote shard opens with one request.

use std::ops::Range;

use arrow::datatypes::{Schema, SchemaRef};
use bytes::Bytes;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataOptions,
    ParquetMetaDataReader, ParquetStatisticsPolicy,
};
use xxhash_rust::xxh3::xxh3_64;

use super::footer_key::{self, Checksums, IndexTables};
use super::leaves::{self, ColumnLeaves};
use super::{MAGIC, damaged};
use crate::base::{Error, Limit, Limits, Result, catch_decoder_panic};
use crate::blob::Blob;
use crate::shard::row_ranges::row_starts;

/// The footer's length and the magic.
const TRAILER_BYTES: u64 = 8;
/// How much of a file's end is read in the hope that it holds the footer and the page indexes.
const GUESSED_TAIL_BYTES: u64 = 64 << 10;
/// A shorter tail than this cannot be true.
const MIN_TAIL_BYTES: u64 = 12;
/// Past this, a known tail is mostly indexes of row groups that may never be read.
const MAX_TAIL_BYTES: u64 = 256 << 10;

pub(crate) struct ParquetFooter {
    pub(super) metadata: ParquetMetaData,
    pub(crate) schema: SchemaRef,
    pub(super) columns: Vec<ColumnLeaves>,
    /// The first row of each row group, then the number of rows.
    pub(super) row_group_starts: Vec<usize>,
    pub(super) index_tables: IndexTables,
    /// A hash of the encoded footer.
    pub(in crate::shard) hash: u64,
    /// Where the footer lies in the file.
    range: Range<u64>,
    /// The offset indexes that came with the footer. They end where it starts.
    offset_indexes: Bytes,
}

/// The end of a file, as it was read.
struct FileTail {
    /// What was read from before the footer.
    before_footer: Bytes,
    footer: Bytes,
    footer_start: u64,
}

impl ParquetFooter {
    /// `tail_size` is the size of the indexes and the footer, or 0 if that is not known.
    pub(crate) fn read(file: &Blob, tail_size: u64, limits: &Limits) -> Result<Self> {
        let tail = FileTail::read(file, tail_size, limits)?;
        let metadata = decode(&tail.footer)?;
        let file_metadata = metadata.file_metadata();
        footer_key::check(file_metadata)?;

        let schema = arrow_schema(file_metadata)?;
        let columns = leaves::of_schema(&schema);
        let leaf_count: usize = columns.iter().map(|column| column.all.len()).sum();
        if leaf_count != file_metadata.schema_descr().num_columns() {
            return Err(Error::unsupported("its columns are nested in a way that cannot be read"));
        }
        let row_group_starts =
            row_starts(metadata.row_groups().iter().map(|group| group.num_rows() as usize))?;
        if row_group_starts.last() != Some(&(file_metadata.num_rows() as usize)) {
            let why = "the file is damaged: its row groups do not add up to its rows";
            return Err(Error::corrupt(why));
        }
        Ok(Self {
            offset_indexes: tail.offset_indexes(&metadata),
            index_tables: footer_key::index_tables(file_metadata),
            // The checksums can be most of a footer, and few readers want them.
            metadata: metadata.into_builder().set_key_value_metadata(None).build(),
            schema: schema.into(),
            columns,
            row_group_starts,
            hash: xxh3_64(&tail.footer),
            range: tail.footer_start..tail.footer_start + tail.footer.len() as u64,
        })
    }

    /// Reads the footer again for the checksums of its cells.
    pub(super) fn read_checksums(&self, file: &Blob) -> Result<Checksums> {
        footer_key::checksums(decode(&self.read_again(file)?)?.file_metadata())
    }

    /// Reads the footer again, with all that a reader leaves out.
    pub(super) fn read_whole(&self, file: &Blob) -> Result<ParquetMetaData> {
        let encoded = self.read_again(file)?;
        let options = ParquetMetaDataOptions::new().with_encoding_stats_as_mask(false);
        catch_decoder_panic(|| {
            ParquetMetaDataReader::decode_metadata_with_options(&encoded, Some(&options))
                .map_err(damaged)
        })
    }

    fn read_again(&self, file: &Blob) -> Result<Bytes> {
        let encoded = file.read(self.range.clone())?;
        if xxh3_64(&encoded) != self.hash {
            return Err(Error::corrupt("the file changed while it was being read"));
        }
        Ok(encoded)
    }

    pub(crate) fn rows(&self) -> usize {
        self.row_group_starts[self.row_group_starts.len() - 1]
    }

    /// A lower bound on the memory that all rows take.
    pub(crate) fn inflated_size(&self) -> u64 {
        let mut size = 0u64;
        for row_group in self.metadata.row_groups() {
            size = size.saturating_add(row_group.total_byte_size() as u64);
        }
        size.max((self.rows() as u64).saturating_mul(8))
    }

    /// What the footer weighs in a cache.
    pub(in crate::shard) fn weight(&self) -> usize {
        self.metadata.memory_size() + self.offset_indexes.len()
    }

    /// Whether a file of `len` bytes holds any that no reader sees, such as a removed column's.
    #[cfg(feature = "remote")]
    pub(crate) fn leaves_bytes_unused(&self, len: u64, tail_size: u64) -> bool {
        let chunks = self.metadata.row_groups().iter().flat_map(|group| group.columns());
        let tables = self.index_tables.values().map(|(_, size)| *size);
        let sizes = chunks.map(|chunk| chunk.compressed_size() as u64).chain(tables);
        let used = sizes.fold(tail_size, u64::saturating_add);
        used.saturating_add(MAGIC.len() as u64) < len
    }

    /// The encoded offset index of a chunk, if it has one that lies inside the file.
    pub(super) fn offset_index(
        &self,
        chunk: &ColumnChunkMetaData,
        file: &Blob,
    ) -> Result<Option<Bytes>> {
        let (Some(offset), Some(len)) = (chunk.offset_index_offset(), chunk.offset_index_length())
        else {
            return Ok(None);
        };
        let Some(range) = declared_range(offset, len.into(), file.len()) else { return Ok(None) };
        let kept_start = self.range.start - self.offset_indexes.len() as u64;
        if range.start < kept_start || range.end > self.range.start {
            return file.read(range).map(Some);
        }
        let start = (range.start - kept_start) as usize;
        Ok(Some(self.offset_indexes.slice(start..start + len as usize)))
    }
}

impl FileTail {
    fn read(file: &Blob, tail_size: u64, limits: &Limits) -> Result<Self> {
        let is_usable = (MIN_TAIL_BYTES..=MAX_TAIL_BYTES).contains(&tail_size);
        let tail_size = if is_usable { tail_size } else { GUESSED_TAIL_BYTES };
        let tail_start = file.len().saturating_sub(tail_size);
        let mut tail = file.read(tail_start..file.len())?;
        let Some(footer_len) = footer_len(&tail) else { return Err(not_parquet(file, &tail)) };
        if MAGIC.len() as u64 + footer_len + TRAILER_BYTES > file.len() {
            return Err(Error::corrupt("the file is damaged: its footer is longer than it is"));
        }
        limits.check(Limit::HeaderBytes, footer_len, "the footer's size")?;

        tail.truncate(tail.len() - TRAILER_BYTES as usize);
        let footer_start = file.len() - TRAILER_BYTES - footer_len;
        if footer_start < tail_start {
            let footer = [file.read(footer_start..tail_start)?, tail].concat().into();
            return Ok(Self { before_footer: Bytes::new(), footer, footer_start });
        }
        let footer = tail.split_off((footer_start - tail_start) as usize);
        Ok(Self { before_footer: tail, footer, footer_start })
    }

    /// What was read from the first offset index up to the footer. It is a copy, so that the rest of
    /// the tail can be freed.
    fn offset_indexes(&self, metadata: &ParquetMetaData) -> Bytes {
        let chunks = metadata.row_groups().iter().flat_map(|group| group.columns());
        let Some(first) = chunks.filter_map(|chunk| chunk.offset_index_offset()).min() else {
            return Bytes::new();
        };
        let len = self.footer_start.saturating_sub(first as u64) as usize;
        Bytes::copy_from_slice(&self.before_footer[self.before_footer.len().saturating_sub(len)..])
    }
}

/// `None` unless `tail` ends as a Parquet file does.
fn footer_len(tail: &[u8]) -> Option<u64> {
    let len = tail.strip_suffix(MAGIC)?.last_chunk()?;
    Some(u32::from_le_bytes(*len).into())
}

fn decode(encoded: &[u8]) -> Result<ParquetMetaData> {
    // Some writers keep whole videos as a column's minimum and maximum.
    let options =
        ParquetMetaDataOptions::new().with_column_stats_policy(ParquetStatisticsPolicy::SkipAll);
    catch_decoder_panic(|| {
        ParquetMetaDataReader::decode_metadata_with_options(encoded, Some(&options))
            .map_err(damaged)
    })
}

/// The file's schema, without reelset's own key among its metadata.
fn arrow_schema(file: &FileMetaData) -> Result<Schema> {
    let schema = catch_decoder_panic(|| {
        parquet_to_arrow_schema(file.schema_descr(), file.key_value_metadata()).map_err(damaged)
    })?;
    let mut metadata = schema.metadata().clone();
    metadata.remove(footer_key::KEY);
    Ok(Schema::new_with_metadata(schema.fields().clone(), metadata))
}

/// An offset and a length from a file as a range, if that lies within `0..limit`.
pub(super) fn declared_range(offset: i64, len: i64, limit: u64) -> Option<Range<u64>> {
    let start = u64::try_from(offset).ok()?;
    let end = start + u64::try_from(len).ok()?;
    if end <= limit { Some(start..end) } else { None }
}

/// Says what a file that does not end as Parquet is instead.
fn not_parquet(file: &Blob, tail: &[u8]) -> Error {
    if tail.ends_with(b"PARE") {
        return Error::unsupported("encrypted Parquet cannot be read");
    }
    let head = match file.head(64) {
        Ok(head) => head,
        Err(error) => return error,
    };
    if head.is_empty() {
        Error::corrupt("the file is empty")
    } else if head.starts_with(MAGIC) {
        Error::corrupt("the file is cut short: its Parquet footer is missing")
    } else if let Some(error) = Error::if_lfs_pointer(&head) {
        error
    } else if head.trim_ascii_start().starts_with(b"<") {
        Error::corrupt("the file is a web page, not Parquet")
    } else {
        Error::corrupt("this is not a Parquet file")
    }
}
