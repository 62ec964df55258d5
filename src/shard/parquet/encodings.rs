//! Decodes the `BYTE_ARRAY` values of an inflated page, as slices of it.
//!
//! `parquet` has decoders for these encodings, but they panic on damaged pages. Here `None` means
//! damage. The layouts are those of Encodings.md in the Parquet format.

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::Page;
use parquet::schema::types::ColumnDescriptor;

use super::thrift::{take_varint, take_zigzag};
use super::{LENGTH_BYTES, levels};

/// A pair of levels for each entry of a page, and a value for each entry that is not null.
pub(super) struct DecodedPage<T> {
    pub(super) repetition_levels: Vec<i16>,
    pub(super) definition_levels: Vec<i16>,
    pub(super) values: Vec<T>,
}

/// The three sections of a data page, still encoded.
struct PageSections {
    repetition_levels: Bytes,
    definition_levels: Bytes,
    values: Bytes,
}

pub(super) fn uses_dictionary(page: &Page) -> bool {
    page.is_data_page()
        && matches!(page.encoding(), Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY)
}

pub(super) fn decode_dictionary(page: &Page) -> Option<Vec<Bytes>> {
    let Page::DictionaryPage { buf, num_values, .. } = page else { return None };
    decode_plain(buf.clone(), *num_values as usize)
}

/// `max_bytes` limits how far values that share their prefixes may expand.
pub(super) fn decode_data_page(
    page: &Page,
    column: &ColumnDescriptor,
    dictionary: &[Bytes],
    max_bytes: u64,
) -> Option<DecodedPage<Bytes>> {
    let sections = split_page(page, column)?;
    let num_values = page.num_values() as usize;
    let repetition_levels =
        levels::decode(&sections.repetition_levels, num_values, column.max_rep_level())?;
    let definition_levels =
        levels::decode(&sections.definition_levels, num_values, column.max_def_level())?;
    let count = definition_levels.iter().filter(|level| **level == column.max_def_level()).count();
    if count == 0 {
        return Some(DecodedPage { repetition_levels, definition_levels, values: Vec::new() });
    }
    let values = match page.encoding() {
        Encoding::PLAIN => decode_plain(sections.values, count)?,
        Encoding::DELTA_LENGTH_BYTE_ARRAY => decode_delta_length(sections.values, count)?,
        Encoding::DELTA_BYTE_ARRAY => decode_delta_byte_array(sections.values, count, max_bytes)?,
        Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY => {
            look_up(&sections.values, count, dictionary)?
        }
        _ => return None,
    };
    Some(DecodedPage { repetition_levels, definition_levels, values })
}

/// Whether the counts that `parquet` allocates for, on the page's word, can be true.
pub(super) fn has_sound_counts(page: &Page, column: &ColumnDescriptor) -> bool {
    if page.is_dictionary_page() {
        return page.num_values() as usize <= page.buffer().len();
    }
    let length_lists = match page.encoding() {
        Encoding::DELTA_LENGTH_BYTE_ARRAY => 1,
        // It has the lengths of the prefixes, and then those of the suffixes.
        Encoding::DELTA_BYTE_ARRAY => 2,
        _ => return true,
    };
    let Some(PageSections { mut values, .. }) = split_page(page, column) else { return false };
    for _ in 0..length_lists {
        let Some(header) = DeltaHeader::take(&mut &values[..]) else {
            // A page of nulls may have no values at all.
            return values.is_empty();
        };
        if header.total_value_count > page.num_values().into()
            || take_delta_binary_packed(&mut values, header.total_value_count as usize).is_none()
        {
            return false;
        }
    }
    true
}

fn split_page(page: &Page, column: &ColumnDescriptor) -> Option<PageSections> {
    let mut rest = page.buffer().clone();
    match *page {
        Page::DataPage { rep_level_encoding, def_level_encoding, .. } => Some(PageSections {
            repetition_levels: take_v1_levels(
                &mut rest,
                rep_level_encoding,
                column.max_rep_level(),
            )?,
            definition_levels: take_v1_levels(
                &mut rest,
                def_level_encoding,
                column.max_def_level(),
            )?,
            values: rest,
        }),
        Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => Some(PageSections {
            repetition_levels: take(&mut rest, rep_levels_byte_len as usize)?,
            definition_levels: take(&mut rest, def_levels_byte_len as usize)?,
            values: rest,
        }),
        Page::DictionaryPage { .. } => None,
    }
}

/// A page of version 1 leaves out levels that can only be 0.
fn take_v1_levels(input: &mut Bytes, encoding: Encoding, max_level: i16) -> Option<Bytes> {
    if max_level == 0 {
        return Some(Bytes::new());
    }
    if encoding != Encoding::RLE {
        return None;
    }
    take_with_length(input)
}

fn take(input: &mut Bytes, len: usize) -> Option<Bytes> {
    if len > input.len() {
        return None;
    }
    Some(input.split_to(len))
}

/// Takes a length, and then that many bytes.
fn take_with_length(input: &mut Bytes) -> Option<Bytes> {
    let len = u32::from_le_bytes(*take(input, LENGTH_BYTES as usize)?.first_chunk()?);
    take(input, len as usize)
}

/// `PLAIN`: each value follows its length.
fn decode_plain(mut input: Bytes, count: usize) -> Option<Vec<Bytes>> {
    let mut values = Vec::new();
    for _ in 0..count {
        values.push(take_with_length(&mut input)?);
    }
    Some(values)
}

/// `RLE_DICTIONARY`: a bit width, and then each value's index in the dictionary.
fn look_up(input: &[u8], count: usize, dictionary: &[Bytes]) -> Option<Vec<Bytes>> {
    let (bit_width, encoded) = input.split_first()?;
    let indexes = levels::decode_hybrid(encoded, count, (*bit_width).into())?;
    indexes.into_iter().map(|index| dictionary.get(index as usize).cloned()).collect()
}

/// `DELTA_LENGTH_BYTE_ARRAY`: all lengths, and then all values.
fn decode_delta_length(mut input: Bytes, count: usize) -> Option<Vec<Bytes>> {
    let mut values = Vec::new();
    for len in take_delta_binary_packed(&mut input, count)? {
        values.push(take(&mut input, len as usize)?);
    }
    Some(values)
}

/// `DELTA_BYTE_ARRAY`: each value is a prefix of the one before it, and a suffix of its own.
fn decode_delta_byte_array(
    mut input: Bytes,
    count: usize,
    mut max_bytes: u64,
) -> Option<Vec<Bytes>> {
    let prefix_lengths = take_delta_binary_packed(&mut input, count)?;
    let suffixes = decode_delta_length(input, count)?;
    let mut values: Vec<Bytes> = Vec::new();
    for (prefix_length, suffix) in prefix_lengths.into_iter().zip(suffixes) {
        max_bytes = max_bytes.checked_sub(prefix_length.into())?;
        if prefix_length == 0 {
            values.push(suffix);
        } else {
            let prefix = values.last()?.get(..prefix_length as usize)?;
            values.push([prefix, &suffix].concat().into());
        }
    }
    Some(values)
}

/// What comes before the first value in the encoding `DELTA_BINARY_PACKED`.
struct DeltaHeader {
    block_size: usize,
    miniblocks_per_block: usize,
    total_value_count: u64,
}

impl DeltaHeader {
    fn take(input: &mut &[u8]) -> Option<Self> {
        Some(Self {
            block_size: take_varint(input)? as usize,
            miniblocks_per_block: take_varint(input)? as usize,
            total_value_count: take_varint(input)?,
        })
    }
}

/// `DELTA_BINARY_PACKED`: a header, the first value, and blocks of deltas. A block has its minimum
/// delta, the bit width of each miniblock, and then the miniblocks.
fn take_delta_binary_packed(input: &mut Bytes, count: usize) -> Option<Vec<u32>> {
    let mut rest = &input[..];
    let header = DeltaHeader::take(&mut rest)?;
    let miniblock_size = header.block_size.checked_div(header.miniblocks_per_block)?;
    if miniblock_size == 0 || header.total_value_count != count as u64 {
        return None;
    }
    let mut value = take_zigzag(&mut rest)? as u32;
    let mut values = vec![value];
    while values.len() < count {
        let min_delta = take_zigzag(&mut rest)? as u32;
        for bit_width in rest.split_off(..header.miniblocks_per_block)? {
            let bit_width = usize::from(*bit_width);
            let wanted = miniblock_size.min(count - values.len());
            // The last block has a bit width, but no bytes, for each miniblock that it does not need.
            if wanted == 0 {
                break;
            }
            let packed = rest.split_off(..miniblock_size.checked_mul(bit_width)?.div_ceil(8))?;
            for delta in levels::unpack(packed, wanted, bit_width)? {
                value = value.wrapping_add(min_delta).wrapping_add(delta);
                values.push(value);
            }
        }
    }
    *input = input.slice(input.len() - rest.len()..);
    Some(values)
}
