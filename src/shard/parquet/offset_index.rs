//! Encodes the `OffsetIndex` of parquet.thrift, which says where each page of a chunk lies.

use parquet::file::page_index::offset_index::OffsetIndexMetaData;

use super::thrift::{FieldId, StructWriter};

// The fields of `OffsetIndex`.
const PAGE_LOCATIONS: FieldId = 1;
const UNENCODED_BYTE_ARRAY_DATA_BYTES: FieldId = 2;

// The fields of `PageLocation`.
const OFFSET: FieldId = 1;
const COMPRESSED_PAGE_SIZE: FieldId = 2;
const FIRST_ROW_INDEX: FieldId = 3;

/// Appends an index to `out`.
pub(super) fn encode(out: &mut Vec<u8>, index: &OffsetIndexMetaData) {
    let mut writer = StructWriter::new(out);
    writer.put_struct_list(PAGE_LOCATIONS, &index.page_locations, |writer, page| {
        writer.put_i64(OFFSET, page.offset as u64);
        writer.put_i32(COMPRESSED_PAGE_SIZE, page.compressed_page_size as u64);
        writer.put_i64(FIRST_ROW_INDEX, page.first_row_index as u64);
    });
    if let Some(sizes) = &index.unencoded_byte_array_data_bytes {
        writer.put_i64_list(UNENCODED_BYTE_ARRAY_DATA_BYTES, sizes);
    }
    writer.finish();
}
