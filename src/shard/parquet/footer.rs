//! A shard's footer, fetched together with its page indexes.

use std::ops::Range;

use arrow::datatypes::{Schema, SchemaRef};
use bytes::Bytes;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
    ParquetStatisticsPolicy,
};

use super::leaves::{self, ColumnLeaves};
use super::{MAGIC, damaged, footer_key};
use crate::base::{Error, Limit, Limits, Result};
use crate::blob::Blob;
use crate::shard::column_slice::starts;

/// How much of a file's end is read in the hope that it holds the footer and the page indexes.
const GUESSED_TAIL: u64 = 64 << 10;
/// Past this, a known tail is mostly indexes of row groups that may never be read.
const LONGEST_TAIL: u64 = 256 << 10;

pub(crate) struct ParquetFooter {
    pub(super) metadata: ParquetMetaData,
    pub(crate) schema: SchemaRef,
    pub(super) columns: Vec<ColumnLeaves>,
    pub(super) group_starts: Vec<usize>,
    pub(crate) hash: u64,
    span: Range<u64>,
    /// What came with the footer from before it, and where that lies.
    before: (u64, Bytes),
}

impl ParquetFooter {
    /// `tail` is the size of the indexes and the footer, or 0 if that is not known.
    pub(crate) fn read(file: &Blob, tail: u64, limits: &Limits) -> Result<Self> {
        let tail = if (12..=LONGEST_TAIL).contains(&tail) { tail } else { GUESSED_TAIL };
        let tail_start = file.len().saturating_sub(tail);
        let tail = file.read(tail_start..file.len())?;
        let Some((rest, [len @ .., _, _, _, _])) =
            tail.split_last_chunk::<8>().filter(|_| tail.ends_with(MAGIC))
        else {
            return Err(not_parquet(file, &tail));
        };
        let len = u64::from(u32::from_le_bytes(*len));
        let start = file.len().checked_sub(len + 8).filter(|start| *start >= MAGIC.len() as u64);
        let start = start.ok_or_else(|| {
            Error::corrupt("the file is damaged: its footer is longer than it is")
        })?;
        limits.check(Limit::HeaderBytes, len, "the footer's size")?;
        let (before, encoded) = match start.checked_sub(tail_start) {
            Some(at) => (&rest[..at as usize], rest[at as usize..].to_vec()),
            None => (&[][..], [&file.read(start..tail_start)?[..], rest].concat()),
        };
        let metadata = decode(&encoded)?;
        let about = metadata.file_metadata();
        footer_key::check(about)?;
        let schema = parquet_to_arrow_schema(about.schema_descr(), about.key_value_metadata())
            .map_err(damaged)?;
        let mut keys = schema.metadata().clone();
        keys.remove(footer_key::KEY);
        let schema = Schema::new_with_metadata(schema.fields().clone(), keys);
        let columns = leaves::of_schema(&schema);
        if columns.last().map_or(0, |column| column.all.end) != about.schema_descr().num_columns() {
            return Err(Error::unsupported("its columns are nested in a way that cannot be read"));
        }
        let group_starts =
            starts(metadata.row_groups().iter().map(|group| group.num_rows() as usize))?;
        if group_starts.last() != Some(&(about.num_rows() as usize)) {
            return Err(Error::corrupt(
                "the file is damaged: its row groups do not add up to its rows",
            ));
        }
        let indexes = metadata
            .row_groups()
            .iter()
            .flat_map(|group| group.columns())
            .filter_map(|chunk| chunk.offset_index_offset());
        let kept = indexes
            .min()
            .map_or(0, |first| start.saturating_sub(first as u64))
            .min(before.len() as u64);
        let before =
            (start - kept, Bytes::copy_from_slice(&before[before.len() - kept as usize..]));
        let hash = xxhash_rust::xxh3::xxh3_64(&encoded);
        // The checksums can be most of a footer, and few readers want them.
        let metadata = metadata.into_builder().set_key_value_metadata(None).build();
        let span = start..start + len;
        Ok(Self { metadata, schema: schema.into(), columns, group_starts, hash, span, before })
    }

    pub(super) fn checksums(&self, file: &Blob) -> Result<footer_key::Checksums> {
        let encoded = file.read(self.span.clone())?;
        if xxhash_rust::xxh3::xxh3_64(&encoded) != self.hash {
            return Err(Error::corrupt("the file changed while it was being read"));
        }
        footer_key::checksums(decode(&encoded)?.file_metadata())
    }

    pub(crate) fn rows(&self) -> usize {
        self.group_starts[self.group_starts.len() - 1]
    }

    /// The least that all rows take in memory.
    pub(crate) fn inflated_size(&self) -> u64 {
        let sizes = self.metadata.row_groups().iter().map(|group| group.total_byte_size() as u64);
        sizes.fold(0, u64::saturating_add).max((self.rows() as u64).saturating_mul(8))
    }

    pub(crate) fn weight(&self) -> usize {
        self.metadata.memory_size() + self.before.1.len()
    }

    /// The encoded offset index of a chunk, if it has one that lies inside the file.
    pub(super) fn offset_index(
        &self,
        chunk: &ColumnChunkMetaData,
        file: &Blob,
    ) -> Result<Option<Bytes>> {
        let declared = chunk.offset_index_offset().zip(chunk.offset_index_length());
        let Some(range) = declared.and_then(|(start, len)| within(start, len.into(), file.len()))
        else {
            return Ok(None);
        };
        let (start, held) = &self.before;
        if range.start >= *start && range.end <= start + held.len() as u64 {
            return Ok(Some(
                held.slice((range.start - start) as usize..(range.end - start) as usize),
            ));
        }
        file.read(range).map(Some)
    }
}

fn decode(encoded: &[u8]) -> Result<ParquetMetaData> {
    // Some writers keep whole videos as a column's least and greatest value.
    let options =
        ParquetMetaDataOptions::new().with_column_stats_policy(ParquetStatisticsPolicy::SkipAll);
    ParquetMetaDataReader::decode_metadata_with_options(encoded, Some(&options)).map_err(damaged)
}

/// A declared offset and length as a range, if it ends by `end`.
pub(super) fn within(start: i64, len: i64, end: u64) -> Option<Range<u64>> {
    let (start, len) = (u64::try_from(start).ok()?, u64::try_from(len).ok()?);
    (start + len <= end).then_some(start..start + len)
}

fn not_parquet(file: &Blob, tail: &[u8]) -> Error {
    if tail.ends_with(b"PARE") {
        return Error::unsupported("encrypted Parquet cannot be read");
    }
    Error::corrupt(match file.head(64) {
        Err(error) => return error,
        Ok(head) if head.is_empty() => "the file is empty",
        Ok(head) if head.starts_with(MAGIC) => {
            "the file is cut short: its Parquet footer is missing"
        }
        Ok(head) if let Some(pointer) = Error::if_lfs_pointer(&head) => return pointer,
        Ok(head) if head.trim_ascii_start().starts_with(b"<") => {
            "the file is a web page, not Parquet"
        }
        Ok(_) => "this is not a Parquet file",
    })
}
