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

// `header` reads and writes all that comes before the data, and `literal` the Python syntax in it.
// The data is plain bytes, which a `StoredArray` reads.
mod header;
mod literal;

use std::io::{Read, Write};

use bytes::Bytes;

use self::header::Header;
use super::stored::StoredArray;
use crate::base::{Limits, Result};
use crate::blob::Blob;
use crate::tensor::Tensor;

pub(crate) use self::header::MAGIC;
pub(super) use self::header::encode_header;

/// Enough for nearly every header, so that it takes one read.
const FIRST_READ_LEN: u64 = 512;

/// Reads an array. A blob in memory is borrowed, not copied.
pub fn read(file: &Blob, limits: &Limits) -> Result<Tensor> {
    let array = open(file, limits).map_err(|error| file.locate_error(error))?;
    array.read(None, limits).map_err(|error| file.locate_error(error))
}

/// Writes an array with the byte order and memory order that it has.
///
/// NPY has no type for bf16 or for variable strings, so those are errors.
pub fn write(mut out: impl Write, tensor: &Tensor) -> Result<()> {
    out.write_all(&encode_header(tensor.info(), tensor.order())?)?;
    Ok(out.write_all(tensor.data())?)
}

/// [`write()`], into memory.
pub fn to_bytes(tensor: &Tensor) -> Result<Bytes> {
    Ok([&encode_header(tensor.info(), tensor.order())?, tensor.data()].concat().into())
}

/// Reads the header alone.
pub(super) fn open(file: &Blob, limits: &Limits) -> Result<StoredArray> {
    let head = file.head(FIRST_READ_LEN)?;
    let rest = file.slice(head.len() as u64..file.len())?.reader();
    let header = Header::read(&mut head.chain(rest), file.len(), limits)?;
    StoredArray::new(header.info, header.order, file.slice(header.data_offset..file.len())?)
}
