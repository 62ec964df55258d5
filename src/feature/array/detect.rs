//! Telling a file of one array from a file of named tensors.
//!
//! `Array` and `Parameters` read the same formats, so a signature does not say which of them a file
//! belongs to. The names inside it do: an array that was saved without a name is called `arr_0`.

use std::path::Path;

use crate::base::{Error, ErrorKind, Result};
use crate::blob::{Blob, has_extension, redacted};
use crate::feature::Cell;
use crate::feature::cell::file_name;
use crate::format::{ArrayFile, Format, sharded, torch};
use crate::storage::Context;

/// What a file in one of the array formats holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::feature) enum ArrayContent {
    /// One array with no name of its own.
    One,
    /// Tensors with names, as in a checkpoint.
    Named,
}

/// Refuses PyTorch's pickle, and the index of a sharded model without its shards. A link that is no
/// local file is judged by its name.
pub(in crate::feature) fn refuse_unreadable(cell: &Cell) -> Result<()> {
    let path = cell.path().unwrap_or_default();
    if sharded::is_index_name(file_name(path)) {
        let why = "this is only the index of a model's shards; give ParameterSet.load of it";
        return Err(Error::invalid(why).in_file(redacted(path)));
    }
    if let Some(file) = cell.bytes() {
        torch::refuse(file)
    } else if Path::new(path).is_file() {
        // Whoever reads the link reports a file that does not open.
        Blob::from_file(path).map_or(Ok(()), |file| torch::refuse(&file))
    } else if has_extension(file_name(path), &["pt", "pth"]) {
        Err(torch::refusal(path).in_file(redacted(path)))
    } else {
        Ok(())
    }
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
