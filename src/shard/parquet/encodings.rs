//! Binary values out of an inflated page, as slices of it.
//!
//! `parquet` has decoders for these, but they panic on damaged pages. Here `None` means damage.

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::Page;
use parquet::schema::types::ColumnDescriptor;

use super::levels;
use super::thrift::{take_signed, take_varint};

/// Repetition levels, definition levels and values.
pub(super) type Decoded<T> = (Vec<i16>, Vec<i16>, Vec<T>);

pub(super) fn uses_dictionary(page: &Page) -> bool {
    page.is_data_page()
        && matches!(page.encoding(), Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY)
}

pub(super) fn dictionary(page: &Page) -> Option<Vec<Bytes>> {
    page.is_dictionary_page().then(|| plain(page.buffer().clone(), page.num_values() as usize))?
}

/// `most_bytes` bounds the values of a page whose values repeat each other's starts.
pub(super) fn data_page(
    page: &Page,
    column: &ColumnDescriptor,
    dictionary: &[Bytes],
    most_bytes: u64,
) -> Option<Decoded<Bytes>> {
    let ([repetitions, definitions], rest) = split_levels(page, column)?;
    let entries = page.num_values() as usize;
    let repetitions = levels::decode(&repetitions, entries, column.max_rep_level())?;
    let definitions = levels::decode(&definitions, entries, column.max_def_level())?;
    let count = definitions.iter().filter(|level| **level == column.max_def_level()).count();
    let values = match page.encoding() {
        _ if count == 0 => Vec::new(),
        Encoding::PLAIN => plain(rest, count)?,
        Encoding::DELTA_LENGTH_BYTE_ARRAY => lengths_first(rest, count)?,
        Encoding::DELTA_BYTE_ARRAY => shared_starts(rest, count, most_bytes)?,
        _ if uses_dictionary(page) => {
            let (width, keys) = rest.split_first()?;
            let keys = levels::hybrid(keys, count, (*width).into())?;
            keys.into_iter()
                .map(|key| dictionary.get(key as usize).cloned())
                .collect::<Option<_>>()?
        }
        _ => return None,
    };
    Some((repetitions, definitions, values))
}

/// Whether the counts that `parquet` allocates for, on the page's word, can be true.
pub(super) fn has_sound_counts(page: &Page, column: &ColumnDescriptor) -> bool {
    let lists = match page.encoding() {
        _ if page.is_dictionary_page() => return page.num_values() as usize <= page.buffer().len(),
        Encoding::DELTA_LENGTH_BYTE_ARRAY => 1,
        Encoding::DELTA_BYTE_ARRAY => 2,
        _ => return true,
    };
    let Some((_, mut rest)) = split_levels(page, column) else { return false };
    (0..lists).all(|_| {
        let mut header = &rest[..];
        match [(); 3].map(|()| take_varint(&mut header)) {
            [.., Some(count)] => {
                count <= page.num_values().into() && deltas(&mut rest, count as usize).is_some()
            }
            // A page of nulls may have no values at all.
            _ => rest.is_empty(),
        }
    })
}

/// A data page's encoded repetition and definition levels, and the values after them.
fn split_levels(page: &Page, column: &ColumnDescriptor) -> Option<([Bytes; 2], Bytes)> {
    let mut rest = page.buffer().clone();
    let levels = match *page {
        Page::DataPage { rep_level_encoding, def_level_encoding, .. } => {
            let mut next = |encoding, max_level| match max_level {
                0 => Some(Bytes::new()),
                _ => take_sized(&mut rest).filter(|_| encoding == Encoding::RLE),
            };
            [
                next(rep_level_encoding, column.max_rep_level())?,
                next(def_level_encoding, column.max_def_level())?,
            ]
        }
        Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => [
            take(&mut rest, rep_levels_byte_len as usize)?,
            take(&mut rest, def_levels_byte_len as usize)?,
        ],
        Page::DictionaryPage { .. } => return None,
    };
    Some((levels, rest))
}

fn take(input: &mut Bytes, len: usize) -> Option<Bytes> {
    (len <= input.len()).then(|| input.split_to(len))
}

fn take_sized(input: &mut Bytes) -> Option<Bytes> {
    let len = u32::from_le_bytes(*take(input, 4)?.first_chunk()?);
    take(input, len as usize)
}

fn plain(mut input: Bytes, count: usize) -> Option<Vec<Bytes>> {
    (0..count).map(|_| take_sized(&mut input)).collect()
}

fn lengths_first(mut input: Bytes, count: usize) -> Option<Vec<Bytes>> {
    deltas(&mut input, count)?.into_iter().map(|len| take(&mut input, len as usize)).collect()
}

fn shared_starts(mut input: Bytes, count: usize, mut most_bytes: u64) -> Option<Vec<Bytes>> {
    let shared = deltas(&mut input, count)?;
    let mut last = Bytes::new();
    let values = shared.into_iter().zip(lengths_first(input, count)?).map(|(shared, end)| {
        most_bytes = most_bytes.checked_sub(shared.into())?;
        last = if shared == 0 { end } else { [last.get(..shared as usize)?, &end].concat().into() };
        Some(last.clone())
    });
    values.collect()
}

/// Takes `count` numbers in the encoding `DELTA_BINARY_PACKED`.
fn deltas(input: &mut Bytes, count: usize) -> Option<Vec<u32>> {
    let mut rest = &input[..];
    let (block_len, parts) = (take_varint(&mut rest)? as usize, take_varint(&mut rest)? as usize);
    let part_len = block_len.checked_div(parts).filter(|len| *len > 0)?;
    take_varint(&mut rest).filter(|total| *total == count as u64)?;
    let mut numbers = vec![take_signed(&mut rest)? as u32];
    while numbers.len() < count {
        let least = take_signed(&mut rest)? as u32;
        for width in rest.split_off(..parts)?.iter().map(|width| usize::from(*width)) {
            let wanted = part_len.min(count - numbers.len());
            if wanted > 0 {
                let packed = rest.split_off(..part_len.checked_mul(width)?.div_ceil(8))?;
                for delta in levels::unpack(packed, wanted, width)? {
                    numbers
                        .push(numbers[numbers.len() - 1].wrapping_add(least).wrapping_add(delta));
                }
            }
        }
    }
    *input = input.slice(input.len() - rest.len()..);
    Some(numbers)
}
