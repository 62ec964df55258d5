//! A blob as a seekable stream.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use super::blob::Blob;

/// A run shorter than this is more likely a header than a pass over the file.
const SHORTEST_RUN: u64 = 128 << 10;
const FURTHEST_AHEAD: u64 = 16 << 20;
/// A step forward of no more than this does not end a run.
const LONGEST_STEP: u64 = 64 << 10;

/// A cursor over a [`Blob`], for libraries that want a file.
///
/// On a remote blob it fetches as far ahead as it has read in one run, up to 16 MiB.
#[derive(Clone, Debug)]
pub struct BlobReader {
    blob: Blob,
    position: u64,
    /// What has been read since the last jump.
    run: Range<u64>,
    fetched_to: u64,
}

impl BlobReader {
    pub(super) fn new(blob: Blob) -> Self {
        Self { blob, position: 0, run: 0..0, fetched_to: 0 }
    }

    fn read_ahead(&mut self, count: u64) {
        if !(self.run.start..=self.run.end + LONGEST_STEP).contains(&self.position) {
            (self.run, self.fetched_to) = (self.position..self.position, 0);
        }
        let behind = self.run.end - self.run.start;
        self.run.end = self.run.end.max(self.position + count);
        let ahead = behind.min(FURTHEST_AHEAD);
        // Topping up by halves keeps the requests large.
        if behind >= SHORTEST_RUN && self.fetched_to < self.run.end + ahead / 2 {
            let range = self.fetched_to.max(self.position)..self.run.end + ahead;
            self.fetched_to = range.end;
            self.blob.prefetch(&[range]);
        }
    }
}

impl Read for BlobReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.blob.len().saturating_sub(self.position).min(buffer.len() as u64) as usize;
        if count > 0 {
            if self.blob.is_remote() {
                self.read_ahead(count as u64);
            }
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
