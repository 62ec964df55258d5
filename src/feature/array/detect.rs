//! Telling a file of one array from a file of named tensors.
//!
//! `Array` and `Parameters` read the same formats, so a signature does not say which of them a file
//! belongs to. The names inside it do: an array that was saved without a name is called `arr_0`.

use crate::base::{ErrorKind, Result};
use crate::blob::Blob;
use crate::format::{ArrayFile, Format};
use crate::storage::Context;

/// What a file in one of the array formats holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::feature) enum ArrayContent {
    /// One array with no name of its own.
    One,
    /// Tensors with names, as in a checkpoint.
    Named,
}

/// What the file holds, or `None` if it is in no array format.
pub(in crate::feature) fn content_of(
    file: &Blob,
    context: &Context,
) -> Result<Option<ArrayContent>> {
    let format = match Format::detect(file, context) {
        Ok(Some(format)) => format,
        Err(error) if error.kind() != ErrorKind::Corrupt => return Err(error),
        _ => return Ok(None),
    };
    if format == Format::Npy {
        return Ok(Some(ArrayContent::One));
    }
    // A damaged file counts as what its format usually holds, so that decoding it says what is
    // wrong. The other formats have no magic number, so only a file with arrays in it counts.
    let if_damaged = match format {
        Format::Npz | Format::Zarr => Some(ArrayContent::One),
        Format::Safetensors | Format::Paddle => Some(ArrayContent::Named),
        _ => None,
    };
    let Ok(arrays) = ArrayFile::from_blob(file.clone(), context) else { return Ok(if_damaged) };
    let has_magic_number = if_damaged.is_some();
    if arrays.is_empty() && !has_magic_number {
        return Ok(None);
    }
    Ok(Some(if arrays.names().eq(["arr_0"]) { ArrayContent::One } else { ArrayContent::Named }))
}
