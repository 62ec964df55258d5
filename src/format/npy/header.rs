//! The header of an NPY file, as `numpy.lib.format` specifies it.
//!
//! After the magic string come a major and a minor version, `HEADER_LEN`, and that many bytes of
//! text: a Python dict with the keys `descr`, `fortran_order` and `shape`. `HEADER_LEN` has two
//! bytes in version 1.0 and four in 2.0 and 3.0. The text is Latin-1, but UTF-8 in version 3.0.

use std::io::Read;

use bytes::Buf;
use serde_json::Value;

use super::literal;
use crate::base::{Error, Limit, Limits, Result};
use crate::format::stored::read_exactly;
use crate::tensor::{DType, Order, TensorInfo, shape_text, sizes_from_json};

pub(crate) const MAGIC: &[u8; 6] = b"\x93NUMPY";
/// The bytes of the major and the minor version.
const VERSION_LEN: usize = 2;
/// The text is padded so that the data starts at a multiple of this.
const ARRAY_ALIGN: usize = 64;

pub(super) struct Header {
    pub(super) info: TensorInfo,
    pub(super) order: Order,
    pub(super) data_offset: u64,
}

impl Header {
    /// Reads up to the data, whose length is checked against the shape.
    pub(super) fn read(file: &mut dyn Read, file_len: u64, limits: &Limits) -> Result<Self> {
        let mut left = file_len;
        let mut take = |len: u64| read_exactly(file, len, &mut left, "the NPY header");
        let major_version = parse_version(&take((MAGIC.len() + VERSION_LEN) as u64)?)?;
        let width = header_len_width(major_version);
        let header_len = take(width as u64)?.as_slice().get_uint_le(width);
        // A length past the file's end is reported below, as a cut file and not as a limit.
        if header_len <= file_len {
            limits.check(Limit::HeaderBytes, header_len, "the NPY header's size")?;
        }
        let text = decode_text(take(header_len)?, major_version)?;

        let entries = literal::parse_dict(&text, limits)?;
        let order = match entry(&entries, "fortran_order")? {
            Value::Bool(true) => Order::Fortran,
            Value::Bool(false) => Order::C,
            _ => return Err(Error::corrupt("the header's fortran_order is not True or False")),
        };
        let dtype = DType::from_descr(entry(&entries, "descr")?, limits)?;
        let info = TensorInfo::new(dtype, sizes_from_json(entry(&entries, "shape")?)?)?;
        info.check_data(left)?;
        Ok(Self { info, order, data_offset: file_len - left })
    }
}

/// Checks the magic string, and returns the major version that follows it.
fn parse_version(start: &[u8]) -> Result<u8> {
    let Some(&[major, minor]) = start.strip_prefix(MAGIC) else {
        return Err(Error::corrupt("this is not an NPY file"));
    };
    if !(1..=3).contains(&major) || minor != 0 {
        return Err(Error::unsupported(format!("NPY version {major}.{minor} is unknown")));
    }
    Ok(major)
}

/// The bytes of `HEADER_LEN`.
fn header_len_width(major_version: u8) -> usize {
    if major_version == 1 { 2 } else { 4 }
}

fn decode_text(text: Vec<u8>, major_version: u8) -> Result<String> {
    if major_version == 3 || text.is_ascii() {
        return String::from_utf8(text).map_err(|_| Error::corrupt("the header is not UTF-8"));
    }
    Ok(text.into_iter().map(char::from).collect())
}

/// The value for a key. As in Python, the last of a repeated key counts.
fn entry<'a>(entries: &'a [(String, Value)], key: &str) -> Result<&'a Value> {
    match entries.iter().rfind(|(name, _)| name == key) {
        Some((_, value)) => Ok(value),
        None => Err(Error::corrupt(format!("the NPY header lacks {key:?}"))),
    }
}

/// All that comes before the data, in the lowest version that can hold it.
pub(in crate::format) fn encode_header(info: &TensorInfo, order: Order) -> Result<Vec<u8>> {
    let descr = literal::descr_text(&info.dtype().to_descr()?);
    let fortran_order = if order == Order::Fortran { "True" } else { "False" };
    let shape = shape_text(info.shape());
    let text =
        format!("{{'descr': {descr}, 'fortran_order': {fortran_order}, 'shape': {shape}, }}");

    let major_version = if text.len() + ARRAY_ALIGN < 1 << 16 { 1 } else { 2 };
    let width = header_len_width(major_version);
    let text_offset = MAGIC.len() + VERSION_LEN + width;
    let data_offset = (text_offset + text.len() + "\n".len()).next_multiple_of(ARRAY_ALIGN);
    let header_len = ((data_offset - text_offset) as u32).to_le_bytes();

    let mut header =
        [MAGIC, &[major_version, 0][..], &header_len[..width], text.as_bytes()].concat();
    header.resize(data_offset - 1, b' ');
    header.push(b'\n');
    Ok(header)
}
