//! NumPy's `.npy`: one array after a short text header. Versions 1.0, 2.0 and 3.0 are read.
//!
//! The NPY crates read into a Rust type that is known when compiling; here the file decides.
//!
//! ```
//! use reelset::format::npy;
//! use reelset::{Limits, Tensor};
//!
//! let tensor = Tensor::from_vec([2, 2], vec![1f32, 2.0, 3.0, 4.0])?;
//! let file = npy::to_bytes(&tensor)?;
//! assert_eq!(npy::read(&file.into(), &Limits::default())?, tensor);
//! # Ok::<(), reelset::Error>(())
//! ```

mod literal;

use std::io::{Read, Write};

use bytes::Bytes;
use serde_json::Value;

use super::stored::{StoredArray, read_exactly};
use crate::base::{Error, Limit, Limits, Result};
use crate::blob::Blob;
use crate::tensor::{DType, Order, Tensor, TensorInfo, shape_text, sizes_from_json};

pub(crate) const MAGIC: &[u8; 6] = b"\x93NUMPY";
const ALIGNMENT: usize = 64;
/// Enough for nearly every header, so that it takes one read.
const FIRST_READ: u64 = 512;

/// Reads an array. A blob in memory is borrowed, not copied.
pub fn read(file: &Blob, limits: &Limits) -> Result<Tensor> {
    open(file, limits)
        .and_then(|stored| stored.read(None, limits))
        .map_err(|e| file.locate_error(e))
}

/// Writes an array with the byte order and memory order that it has.
///
/// NPY has no type for bf16 or for variable strings, so those are errors.
pub fn write(mut out: impl Write, tensor: &Tensor) -> Result<()> {
    out.write_all(&header(tensor.info(), tensor.order())?)?;
    Ok(out.write_all(tensor.data())?)
}

/// [`write()`], into memory.
pub fn to_bytes(tensor: &Tensor) -> Result<Bytes> {
    Ok([&header(tensor.info(), tensor.order())?, tensor.data()].concat().into())
}

/// All that comes before the data, for writers that stream it.
pub(crate) fn header(info: &TensorInfo, order: Order) -> Result<Vec<u8>> {
    let descr = literal::descr_text(&info.dtype().to_descr()?);
    let fortran = if order == Order::Fortran { "True" } else { "False" };
    let shape = shape_text(info.shape());
    let text = format!("{{'descr': {descr}, 'fortran_order': {fortran}, 'shape': {shape}, }}");
    let (version, width) = if text.len() + ALIGNMENT < 1 << 16 { (1, 2) } else { (2, 4) };
    let start = MAGIC.len() + 2 + width;
    let end = (start + text.len() + 1).next_multiple_of(ALIGNMENT);
    let length = ((end - start) as u32).to_le_bytes();
    let mut header = [MAGIC, &[version, 0][..], &length[..width], text.as_bytes()].concat();
    header.resize(end - 1, b' ');
    header.push(b'\n');
    Ok(header)
}

/// Reads the header alone.
pub(super) fn open(file: &Blob, limits: &Limits) -> Result<StoredArray> {
    let head = file.head(FIRST_READ)?;
    let rest = file.slice(head.len() as u64..file.len())?.reader();
    let Header { info, order, len } = Header::read(&mut head.chain(rest), file.len(), limits)?;
    StoredArray::new(info, order, file.slice(len..file.len())?)
}

pub(crate) struct Header {
    pub(crate) info: TensorInfo,
    pub(crate) order: Order,
    /// Where the data starts.
    pub(crate) len: u64,
}

impl Header {
    /// Leaves `file` at the data, whose length is checked against the shape.
    pub(crate) fn read(file: &mut dyn Read, file_len: u64, limits: &Limits) -> Result<Self> {
        let mut left = file_len;
        let mut take = |len: u64| read_exactly(file, len, &mut left, "the NPY header");
        let start = take(MAGIC.len() as u64 + 2)?;
        let (major, width) = match *start.strip_prefix(MAGIC).unwrap_or_default() {
            [1, 0] => (1, 2),
            [major @ (2 | 3), 0] => (major, 4),
            [major, minor] => {
                return Err(Error::unsupported(format!("NPY version {major}.{minor} is unknown")));
            }
            _ => return Err(Error::corrupt("this is not an NPY file")),
        };
        let text_len = take(width)?.iter().rfold(0, |len, byte| len << 8 | u64::from(*byte));
        if text_len <= file_len {
            limits.check(Limit::HeaderBytes, text_len, "the NPY header's size")?;
        }
        let text = take(text_len)?;
        let text = match major == 3 || text.is_ascii() {
            true => {
                String::from_utf8(text).map_err(|_| Error::corrupt("the header is not UTF-8"))?
            }
            false => text.into_iter().map(char::from).collect(),
        };
        let entries = literal::parse_dict(&text, limits)?;
        let entry = |key: &str| {
            let found = entries.iter().rfind(|(name, _)| name == key).map(|(_, value)| value);
            found.ok_or_else(|| Error::corrupt(format!("the NPY header lacks {key:?}")))
        };
        let order = match entry("fortran_order")? {
            Value::Bool(true) => Order::Fortran,
            Value::Bool(false) => Order::C,
            _ => return Err(Error::corrupt("the header's fortran_order is not True or False")),
        };
        let dtype = DType::from_descr(entry("descr")?, limits)?;
        let info = TensorInfo::new(dtype, sizes_from_json(entry("shape")?)?)?;
        info.check_data(left)?;
        Ok(Self { info, order, len: file_len - left })
    }
}
