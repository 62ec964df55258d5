//! A blob as a seekable stream.

use std::io::{self, Read, Seek, SeekFrom};

use super::window::Blob;

/// A cursor over a [`Blob`], for libraries that want a file.
#[derive(Clone, Debug)]
pub struct BlobReader {
    blob: Blob,
    position: u64,
}

impl BlobReader {
    pub(super) fn new(blob: Blob) -> Self {
        Self { blob, position: 0 }
    }
}

impl Read for BlobReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.blob.len().saturating_sub(self.position).min(buffer.len() as u64) as usize;
        if count > 0 {
            self.blob.read_into(self.position, &mut buffer[..count])?;
            self.position += count as u64;
        }
        Ok(count)
    }
}

impl Seek for BlobReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let target = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
            SeekFrom::End(step) => self.blob.len().checked_add_signed(step),
        };
        let refusal = || io::Error::new(io::ErrorKind::InvalidInput, "seek to before the start");
        self.position = target.ok_or_else(refusal)?;
        Ok(self.position)
    }
}
