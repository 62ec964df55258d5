//! The offset indexes and the footer of a shard, made chunk by chunk.
//!
//! A chunk may have been written for another schema, as the new and the old chunks of a shard that
//! grows were. Each is described again as the next leaf of this one.

use arrow::datatypes::SchemaRef;
use parquet::arrow::{ARROW_SCHEMA_META_KEY, encode_arrow_schema};
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, KeyValue, ParquetMetaData, RowGroupMetaData,
};
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor, SchemaDescPtr};

use super::footer_key::{self, Checksums, IndexTables};
use super::page_writer::WrittenChunk;
use super::{offset_index, refused};
use crate::base::{Error, Result};

/// The `version` of `FileMetaData`.
const PARQUET_VERSION: i32 = 1;

pub(super) struct FooterBuilder {
    schema: SchemaRef,
    descriptor: SchemaDescPtr,
    /// Where the offset indexes will lie in the file.
    start: u64,
    indexes: Vec<u8>,
    /// Those of the open row group.
    chunks: Vec<ColumnChunkMetaData>,
    row_groups: Vec<RowGroupMetaData>,
}

impl FooterBuilder {
    pub(super) fn new(schema: SchemaRef, descriptor: SchemaDescPtr, start: u64) -> Self {
        Self {
            schema,
            descriptor,
            start,
            indexes: Vec::new(),
            chunks: Vec::new(),
            row_groups: Vec::new(),
        }
    }

    pub(super) fn add_new_chunk(&mut self, chunk: &WrittenChunk) -> Result<()> {
        let mut index = Vec::new();
        offset_index::encode(&mut index, &chunk.offset_index);
        self.add_chunk(&chunk.metadata, &index)
    }

    /// `index` is the chunk's encoded offset index.
    pub(super) fn add_chunk(&mut self, chunk: &ColumnChunkMetaData, index: &[u8]) -> Result<()> {
        let leaf = self.descriptor.column(self.chunks.len());
        let chunk =
            if *chunk.column_descr() == *leaf { chunk.clone() } else { moved(chunk, leaf)? };
        let chunk = chunk
            .into_builder()
            .set_offset_index_offset(Some(self.start as i64 + self.indexes.len() as i64))
            .set_offset_index_length(Some(index.len() as i32))
            .set_column_index_offset(None)
            .set_column_index_length(None);
        self.chunks.push(chunk.build().map_err(refused)?);
        self.indexes.extend(index);
        Ok(())
    }

    pub(super) fn end_row_group(&mut self, rows: u64) -> Result<()> {
        let chunks = std::mem::take(&mut self.chunks);
        let start = chunks.first().map_or(0, |chunk| chunk.byte_range().0);
        let row_group = RowGroupMetaData::builder(self.descriptor.clone())
            .set_num_rows(rows as i64)
            .set_ordinal(self.row_groups.len() as i32)
            .set_file_offset(start as i64)
            .set_total_byte_size(chunks.iter().map(ColumnChunkMetaData::uncompressed_size).sum())
            .set_column_metadata(chunks);
        self.row_groups.push(row_group.build().map_err(refused)?);
        Ok(())
    }

    /// The encoded offset indexes, and the footer.
    pub(super) fn finish(
        self,
        checksums: &Checksums,
        tables: &IndexTables,
    ) -> (Vec<u8>, ParquetMetaData) {
        let key_value_metadata = vec![
            KeyValue::new(ARROW_SCHEMA_META_KEY.to_owned(), encode_arrow_schema(&self.schema)),
            footer_key::encode(checksums, tables),
        ];
        let created_by = format!("{} version {}", footer_key::KEY, env!("CARGO_PKG_VERSION"));
        let file = FileMetaData::new(
            PARQUET_VERSION,
            self.row_groups.iter().map(RowGroupMetaData::num_rows).sum(),
            Some(created_by),
            Some(key_value_metadata),
            self.descriptor,
            None,
        );
        (self.indexes, ParquetMetaData::new(file, self.row_groups))
    }
}

/// A chunk as that of a leaf with another name.
fn moved(chunk: &ColumnChunkMetaData, leaf: ColumnDescPtr) -> Result<ColumnChunkMetaData> {
    let layout = |leaf: &ColumnDescriptor| {
        let levels = (leaf.max_def_level(), leaf.max_rep_level());
        (leaf.physical_type(), leaf.logical_type_ref().cloned(), leaf.type_length(), levels)
    };
    if layout(chunk.column_descr()) != layout(&leaf) {
        let why = format!(
            "{} is stored in a way that cannot be kept; run reelset cast first",
            leaf.path()
        );
        return Err(Error::unsupported(why));
    }
    let mut builder = ColumnChunkMetaData::builder(leaf)
        .set_encodings_mask(*chunk.encodings_mask())
        .set_compression_codec(chunk.compression_codec())
        .set_num_values(chunk.num_values())
        .set_total_compressed_size(chunk.compressed_size())
        .set_total_uncompressed_size(chunk.uncompressed_size())
        .set_data_page_offset(chunk.data_page_offset())
        .set_dictionary_page_offset(chunk.dictionary_page_offset())
        .set_unencoded_byte_array_data_bytes(chunk.unencoded_byte_array_data_bytes())
        .set_repetition_level_histogram(chunk.repetition_level_histogram().cloned())
        .set_definition_level_histogram(chunk.definition_level_histogram().cloned());
    if let Some(statistics) = chunk.statistics() {
        builder = builder.set_statistics(statistics.clone());
    }
    if let Some(pages) = chunk.page_encoding_stats() {
        builder = builder.set_page_encoding_stats(pages.clone());
    }
    builder.build().map_err(refused)
}
