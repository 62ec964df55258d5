//! Writing the zips that NPZ files and Zarr stores are.

use std::io::{Seek, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipWriter};

use crate::error::{Error, Result};

/// Deflate can grow its input a little, so the 64-bit sizes start somewhat below 4 GiB.
const LARGE_FROM: u64 = 0xF000_0000;

/// Adds one member. No time is stamped on it, so the same arrays give the same bytes.
pub(super) fn add_member<W: Write + Seek>(
    zip: &mut ZipWriter<W>,
    name: &str,
    parts: &[&[u8]],
    deflate: bool,
) -> Result<()> {
    if name.len() > usize::from(u16::MAX) || name.contains('\0') {
        return Err(Error::invalid("a zip cannot hold this name"));
    }
    let size: usize = parts.iter().map(|part| part.len()).sum();
    let options = SimpleFileOptions::default()
        .compression_method(if deflate {
            CompressionMethod::DEFLATE
        } else {
            CompressionMethod::STORE
        })
        .last_modified_time(DateTime::default())
        .large_file(size as u64 >= LARGE_FROM);
    zip.start_file(name, options).map_err(failure)?;
    Ok(parts.iter().try_for_each(|part| zip.write_all(part))?)
}

pub(super) fn failure(error: zip::result::ZipError) -> Error {
    match error {
        zip::result::ZipError::Io(error) => error.into(),
        other => Error::invalid(other),
    }
}
