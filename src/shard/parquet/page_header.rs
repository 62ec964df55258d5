//! The `PageHeader` of parquet.thrift, which comes before each page.
//!
//! It holds one of three further structs, by the page's type. [`PageHeader`] flattens the fields of
//! all four that reelset needs, under their names in parquet.thrift.

use bytes::Bytes;

use super::thrift::{FieldId, StructWriter, visit_struct};
use crate::base::{Error, Result};
use crate::blob::Blob;

// The fields of `PageHeader`.
const TYPE: FieldId = 1;
const UNCOMPRESSED_PAGE_SIZE: FieldId = 2;
const COMPRESSED_PAGE_SIZE: FieldId = 3;
const DATA_PAGE_HEADER: FieldId = 5;
const DICTIONARY_PAGE_HEADER: FieldId = 7;
const DATA_PAGE_HEADER_V2: FieldId = 8;

/// The fields of `DataPageHeader`.
mod v1 {
    use super::FieldId;

    pub(super) const NUM_VALUES: FieldId = 1;
    pub(super) const ENCODING: FieldId = 2;
    pub(super) const DEFINITION_LEVEL_ENCODING: FieldId = 3;
    pub(super) const REPETITION_LEVEL_ENCODING: FieldId = 4;
}

/// The fields of `DictionaryPageHeader`.
mod dictionary {
    use super::FieldId;

    pub(super) const NUM_VALUES: FieldId = 1;
    pub(super) const ENCODING: FieldId = 2;
}

/// The fields of `DataPageHeaderV2`.
mod v2 {
    use super::FieldId;

    pub(super) const NUM_VALUES: FieldId = 1;
    pub(super) const ENCODING: FieldId = 4;
    pub(super) const DEFINITION_LEVELS_BYTE_LENGTH: FieldId = 5;
    pub(super) const REPETITION_LEVELS_BYTE_LENGTH: FieldId = 6;
    pub(super) const IS_COMPRESSED: FieldId = 7;
}

// The values of `PageType`.
const DATA_PAGE: u32 = 0;
const DICTIONARY_PAGE: u32 = 2;
const DATA_PAGE_V2: u32 = 3;

// The values of `Encoding`.
pub(super) const PLAIN: u32 = 0;
pub(super) const RLE: u32 = 3;

/// Holds a page header without statistics, with its levels and the first value's length.
pub(super) const GUESSED_HEADER_BYTES: u64 = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum PageType {
    DataV1,
    Dictionary,
    DataV2,
    #[default]
    Other,
}

impl PageType {
    fn from_thrift(value: u32) -> Self {
        match value {
            DATA_PAGE => Self::DataV1,
            DICTIONARY_PAGE => Self::Dictionary,
            DATA_PAGE_V2 => Self::DataV2,
            _ => Self::Other,
        }
    }
}

/// What a page says of itself.
#[derive(Clone, Debug, Default)]
pub(super) struct PageHeader {
    /// The header's own length, which neither of the page's sizes includes.
    pub(super) len: u64,
    pub(super) page_type: PageType,
    pub(super) uncompressed_page_size: u64,
    pub(super) compressed_page_size: u64,
    /// It counts nulls too.
    pub(super) num_values: usize,
    pub(super) encoding: u32,
    // Only data pages of version 1 have these.
    pub(super) definition_level_encoding: u32,
    pub(super) repetition_level_encoding: u32,
    // Only data pages of version 2 have these.
    pub(super) definition_levels_byte_length: u64,
    pub(super) repetition_levels_byte_length: u64,
    /// False if the chunk's codec was left out for this page.
    pub(super) is_compressed: bool,
}

impl PageHeader {
    /// Reads the header at the start of `page`, and also gives the bytes that were read for it.
    pub(super) fn read(page: &Blob) -> Result<(Self, Bytes)> {
        let mut head = page.head(GUESSED_HEADER_BYTES)?;
        loop {
            let head_len = head.len() as u64;
            match Self::parse(&head) {
                Some(header) if header.stored_size() <= page.len() => return Ok((header, head)),
                // Statistics make a header as long as two of its values.
                None if head_len < page.len() => {
                    let more = page.read(head_len..page.len().min(head_len * 16))?;
                    head = [head, more].concat().into();
                }
                _ => {
                    let why = "the file is damaged: a page header cannot be read";
                    return Err(Error::corrupt(why));
                }
            }
        }
    }

    /// `None` if `bytes` do not start with a whole header.
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let mut header = Self { is_compressed: true, ..Self::default() };
        let mut rest = bytes;
        visit_struct(&mut rest, &mut |path, value| header.set_field(path, value))?;
        header.len = (bytes.len() - rest.len()) as u64;
        Some(header)
    }

    /// `None` if the value is out of range for a field that is kept.
    fn set_field(&mut self, path: &[FieldId], value: i64) -> Option<()> {
        let number = u32::try_from(value).ok();
        match *path {
            [TYPE] => self.page_type = PageType::from_thrift(number?),
            [UNCOMPRESSED_PAGE_SIZE] => self.uncompressed_page_size = number?.into(),
            [COMPRESSED_PAGE_SIZE] => self.compressed_page_size = number?.into(),
            [DATA_PAGE_HEADER, v1::NUM_VALUES]
            | [DICTIONARY_PAGE_HEADER, dictionary::NUM_VALUES]
            | [DATA_PAGE_HEADER_V2, v2::NUM_VALUES] => self.num_values = number? as usize,
            [DATA_PAGE_HEADER, v1::ENCODING]
            | [DICTIONARY_PAGE_HEADER, dictionary::ENCODING]
            | [DATA_PAGE_HEADER_V2, v2::ENCODING] => self.encoding = number?,
            [DATA_PAGE_HEADER, v1::DEFINITION_LEVEL_ENCODING] => {
                self.definition_level_encoding = number?;
            }
            [DATA_PAGE_HEADER, v1::REPETITION_LEVEL_ENCODING] => {
                self.repetition_level_encoding = number?;
            }
            [DATA_PAGE_HEADER_V2, v2::DEFINITION_LEVELS_BYTE_LENGTH] => {
                self.definition_levels_byte_length = number?.into();
            }
            [DATA_PAGE_HEADER_V2, v2::REPETITION_LEVELS_BYTE_LENGTH] => {
                self.repetition_levels_byte_length = number?.into();
            }
            [DATA_PAGE_HEADER_V2, v2::IS_COMPRESSED] => self.is_compressed = value != 0,
            _ => {}
        }
        Some(())
    }

    /// The bytes that the header and its page take in the file.
    pub(super) fn stored_size(&self) -> u64 {
        self.len + self.compressed_page_size
    }
}

/// The header of an uncompressed, `PLAIN` data page of version 1.
pub(super) fn encode(page_size: u64, num_values: usize) -> Vec<u8> {
    let mut out = Vec::new();
    let mut header = StructWriter::new(&mut out);
    header.put_i32(TYPE, DATA_PAGE.into());
    header.put_i32(UNCOMPRESSED_PAGE_SIZE, page_size);
    header.put_i32(COMPRESSED_PAGE_SIZE, page_size);

    let mut data_header = header.start_struct(DATA_PAGE_HEADER);
    data_header.put_i32(v1::NUM_VALUES, num_values as u64);
    data_header.put_i32(v1::ENCODING, PLAIN.into());
    data_header.put_i32(v1::DEFINITION_LEVEL_ENCODING, RLE.into());
    data_header.put_i32(v1::REPETITION_LEVEL_ENCODING, RLE.into());
    data_header.finish();

    header.finish();
    out
}
