//! The decoders for zip members and compressed tars.
//!
//! A decoder reads only forwards. Where a reader must seek, [`inflate_whole`] makes a copy that
//! allows it: in memory if it is small, and else in a temporary file.

use std::io::{self, BufReader, Read, Write};

use crate::base::{Cancel, Error, Result};
use crate::blob::{Blob, LocalFile};

/// An inflated file of this size or more goes to a temporary file.
pub(super) const MAX_IN_MEMORY: u64 = 16 << 20;
const CHUNK_LEN: u64 = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub(super) enum Compression {
    Deflate,
    Gzip,
    Bzip2,
    Xz,
    Zstd,
}

impl Compression {
    /// It is part of a member's identity, which a build's tasks store, so it must not change.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Deflate => "Deflate",
            Self::Gzip => "Gzip",
            Self::Bzip2 => "Bzip2",
            Self::Xz => "Xz",
            Self::Zstd => "Zstd",
        }
    }

    /// The compression of a file that starts with these bytes, if it has one.
    pub(super) fn of_stream(head: &[u8]) -> Option<Self> {
        match head {
            [0x1F, 0x8B, ..] => Some(Self::Gzip),
            [b'B', b'Z', b'h', ..] => Some(Self::Bzip2),
            [0xFD, b'7', b'z', b'X', b'Z', ..] => Some(Self::Xz),
            [0x28, 0xB5, 0x2F, 0xFD, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    pub(super) fn decoder(self, stored: &Blob) -> Result<Box<dyn Read + Send>> {
        let input =
            BufReader::with_capacity(stored.len().clamp(1, 128 << 10) as usize, stored.reader());
        Ok(match self {
            Self::Deflate => Box::new(flate2::bufread::DeflateDecoder::new(input)),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
            Self::Xz => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(input)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
        })
    }
}

/// A decoder's own errors mean damage; those of the blob under it pass through.
pub(super) fn decoder_error(error: io::Error) -> Error {
    Error::from_decoder(error, "the compressed data fails its checksum, or is damaged or cut short")
}

/// All that a decoder gives. It stops one byte past `max_len`, so the caller can tell an excess.
pub(super) fn inflate_whole(decoder: impl Read, max_len: u64, cancel: &Cancel) -> Result<Blob> {
    let mut decoder = decoder.take(max_len.saturating_add(1));
    let mut buffer = Vec::new();
    refill(&mut buffer, &mut decoder, MAX_IN_MEMORY, cancel)?;
    if (buffer.len() as u64) < MAX_IN_MEMORY {
        return Ok(buffer.into());
    }

    let mut file = tempfile::tempfile().map_err(no_room)?;
    let len = inflate_into(&mut file, buffer.as_slice().chain(decoder), max_len, cancel)?;
    Ok(Blob::from_source(LocalFile(file), len))
}

/// As [`inflate_whole`], but into a temporary file of the caller's. It returns the length.
pub(super) fn inflate_into(
    file: &mut impl Write,
    decoder: impl Read,
    max_len: u64,
    cancel: &Cancel,
) -> Result<u64> {
    let mut decoder = decoder.take(max_len.saturating_add(1));
    let mut buffer = Vec::new();
    let mut len = 0;
    loop {
        refill(&mut buffer, &mut decoder, CHUNK_LEN, cancel)?;
        if buffer.is_empty() {
            return Ok(len);
        }
        file.write_all(&buffer).map_err(no_room)?;
        len += buffer.len() as u64;
    }
}

fn no_room(error: io::Error) -> Error {
    Error::from(error).during("cannot inflate into the temporary folder")
}

/// Replaces the buffer's content with the decoder's next `len` bytes, or with all that are left.
fn refill(buffer: &mut Vec<u8>, decoder: impl Read, len: u64, cancel: &Cancel) -> Result<()> {
    cancel.check()?;
    buffer.clear();
    decoder.take(len).read_to_end(buffer).map_err(decoder_error)?;
    Ok(())
}
