//! Page headers and offset indexes in Thrift's compact protocol, which `parquet` keeps private.

use parquet::file::page_index::offset_index::OffsetIndexMetaData;

const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
const I32: u8 = 5;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const SET: u8 = 10;
const STRUCT: u8 = 12;
const STOP: u8 = 0;

/// Values of Parquet's `Encoding` enum.
pub(super) const PLAIN: u32 = 0;
pub(super) const RLE: u32 = 3;

/// Page headers nest three deep today.
const MAX_DEPTH: usize = 16;

pub(super) fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub(super) fn take_varint(input: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *input.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// Writes the field that comes right after the last one. No number written here is negative.
fn put_next(out: &mut Vec<u8>, kind: u8, value: u64) {
    out.push(0x10 | kind);
    put_varint(out, value << 1);
}

fn put_next_list(out: &mut Vec<u8>, kind: u8, len: usize) {
    out.extend([0x10 | LIST, (len.min(15) as u8) << 4 | kind]);
    if len >= 15 {
        put_varint(out, len as u64);
    }
}

/// The header of an uncompressed, PLAIN data page of version 1.
pub(super) fn data_page_header(body_size: u64, entries: usize) -> Vec<u8> {
    let mut out = Vec::new();
    for value in [0, body_size, body_size] {
        put_next(&mut out, I32, value);
    }
    // Field 5, after the checksum that is left out.
    out.push(0x20 | STRUCT);
    for value in [entries as u64, PLAIN.into(), RLE.into(), RLE.into()] {
        put_next(&mut out, I32, value);
    }
    out.extend([STOP, STOP]);
    out
}

pub(super) fn offset_index(index: &OffsetIndexMetaData) -> Vec<u8> {
    let mut out = Vec::new();
    put_next_list(&mut out, STRUCT, index.page_locations.len());
    for page in &index.page_locations {
        put_next(&mut out, I64, page.offset as u64);
        put_next(&mut out, I32, page.compressed_page_size as u64);
        put_next(&mut out, I64, page.first_row_index as u64);
        out.push(STOP);
    }
    if let Some(sizes) = &index.unencoded_byte_array_data_bytes {
        put_next_list(&mut out, I64, sizes.len());
        sizes.iter().for_each(|size| put_varint(&mut out, (*size as u64) << 1));
    }
    out.push(STOP);
    out
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum PageKind {
    DataV1,
    Dictionary,
    DataV2,
    #[default]
    Other,
}

/// What a page says of itself.
#[derive(Clone, Debug, Default)]
pub(super) struct PageHeader {
    /// The header's own length.
    pub(super) len: u64,
    pub(super) kind: PageKind,
    pub(super) inflated_size: u64,
    pub(super) stored_size: u64,
    /// Values and nulls.
    pub(super) entries: usize,
    pub(super) encoding: u32,
    /// Version 1: how definition and repetition levels are encoded.
    pub(super) level_encodings: [u32; 2],
    /// Version 2: the sizes of definition and repetition levels.
    pub(super) level_sizes: [u64; 2],
    /// Version 2: whether the chunk's codec was left out for this page.
    pub(super) is_raw: bool,
}

impl PageHeader {
    /// `None` if `bytes` do not start with a whole header.
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let mut header = Self::default();
        let mut input = bytes;
        take_struct(&mut input, &mut Vec::new(), &mut |path, value| {
            let number = || u32::try_from(value).ok();
            match path {
                [1] => {
                    use PageKind::*;
                    let kinds = [DataV1, Other, Dictionary, DataV2];
                    header.kind = kinds.get(number()? as usize).copied().unwrap_or(Other);
                }
                [2] => header.inflated_size = number()?.into(),
                [3] => header.stored_size = number()?.into(),
                [5 | 7 | 8, 1] => header.entries = number()? as usize,
                [5 | 7, 2] | [8, 4] => header.encoding = number()?,
                [5, field @ (3 | 4)] => header.level_encodings[*field as usize - 3] = number()?,
                [8, field @ (5 | 6)] => header.level_sizes[*field as usize - 5] = number()?.into(),
                [8, 7] => header.is_raw = value == 0,
                _ => {}
            }
            Some(())
        })?;
        header.len = (bytes.len() - input.len()) as u64;
        Some(header)
    }
}

/// Sees each number and flag of a struct, with the field ids that lead to it.
type Visitor<'a> = dyn FnMut(&[i64], i64) -> Option<()> + 'a;

pub(super) fn take_signed(input: &mut &[u8]) -> Option<i64> {
    take_varint(input).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

fn take_struct(input: &mut &[u8], path: &mut Vec<i64>, visit: &mut Visitor) -> Option<()> {
    let mut id = 0i64;
    loop {
        let (delta, kind) = match *input.split_off_first()? {
            STOP => return Some(()),
            byte => (byte >> 4, byte & 15),
        };
        id = if delta == 0 { take_signed(input)? } else { id.checked_add(delta.into())? };
        take_value(input, id, kind, path, visit)?;
    }
}

fn take_value(
    input: &mut &[u8],
    id: i64,
    kind: u8,
    path: &mut Vec<i64>,
    visit: &mut Visitor,
) -> Option<()> {
    if path.len() >= MAX_DEPTH {
        return None;
    }
    path.push(id);
    match kind {
        TRUE | FALSE => visit(path, (kind == TRUE).into())?,
        I16 | I32 | I64 => visit(path, take_signed(input)?)?,
        BYTE => *input = input.get(1..)?,
        DOUBLE => *input = input.get(8..)?,
        BINARY => {
            let len = take_varint(input)?;
            *input = input.get(len as usize..)?;
        }
        LIST | SET => {
            let byte = *input.split_off_first()?;
            let len = if byte >> 4 == 15 { take_varint(input)? } else { (byte >> 4).into() };
            // In a list a flag takes a byte of its own.
            let kind = if matches!(byte & 15, TRUE | FALSE) { BYTE } else { byte & 15 };
            (0..len).try_for_each(|_| take_value(input, -1, kind, path, visit))?;
        }
        STRUCT => take_struct(input, path, visit)?,
        _ => return None,
    }
    path.pop().map(drop)
}
