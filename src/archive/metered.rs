//! A bound on what the zip and tar crates read, since they hold an archive's names whole.

use std::io::{self, Read, Seek, SeekFrom};

use crate::base::{Limit, Limits};
use crate::blob::{Blob, BlobReader};

/// Fails once the bytes that were read since the last seek pass the limit for a header.
pub(super) struct MeteredReader {
    reader: BlobReader,
    read_since_seek: u64,
    limits: Limits,
    /// What the refusal calls these bytes.
    what: &'static str,
}

impl MeteredReader {
    pub(super) fn new(blob: &Blob, limits: &Limits, what: &'static str) -> Self {
        Self { reader: blob.reader(), read_since_seek: 0, limits: *limits, what }
    }
}

impl Read for MeteredReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.read_since_seek += count as u64;
        self.limits.check(Limit::HeaderBytes, self.read_since_seek, self.what)?;
        Ok(count)
    }
}

impl Seek for MeteredReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        // A seek by 0 only asks for the position.
        if to != SeekFrom::Current(0) {
            self.read_since_seek = 0;
        }
        self.reader.seek(to)
    }
}
