//! A bound on what the zip and tar crates read, since they hold an archive's names whole.

use std::io::{self, Read, Seek, SeekFrom};

use crate::base::{Limit, Limits};
use crate::blob::{Blob, BlobReader};

/// Fails once the bytes that were read since the last seek pass the limit for a header.
pub(super) struct Metered {
    reader: BlobReader,
    run: u64,
    limits: Limits,
    what: &'static str,
}

impl Metered {
    pub(super) fn new(blob: &Blob, limits: &Limits, what: &'static str) -> Self {
        Self { reader: blob.reader(), run: 0, limits: *limits, what }
    }
}

impl Read for Metered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.run += count as u64;
        self.limits.check(Limit::HeaderBytes, self.run, self.what)?;
        Ok(count)
    }
}

impl Seek for Metered {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        if to != SeekFrom::Current(0) {
            self.run = 0;
        }
        self.reader.seek(to)
    }
}
