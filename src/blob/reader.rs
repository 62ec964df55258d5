//! A blob as a seekable stream.
//!
//! The reader has no buffer. For a remote blob it watches for a sequential run of reads, and
//! prefetches as many bytes as that run has covered, so the requests grow while the pass goes on.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use super::blob::Blob;

/// A run shorter than this is more likely a header than a pass over the file.
const MIN_SEQUENTIAL: u64 = 128 << 10;
const MAX_READ_AHEAD: u64 = 16 << 20;
/// Of a blob that is read sparsely, only one byte is fetched ahead for this many that were read.
const SPARSE_RATIO: u64 = 4;
/// A step forward of no more than this does not end a run.
const MAX_SKIP: u64 = 64 << 10;

/// A cursor over a [`Blob`], for libraries that want a file.
///
/// On a remote blob it fetches as far ahead as it has read in one run, up to 16 MiB.
#[derive(Clone, Debug)]
pub struct BlobReader {
    blob: Blob,
    position: u64,
    /// What has been read since the last jump.
    sequential: Range<u64>,
    /// The end of what has been prefetched for that run.
    prefetched_to: u64,
}

impl BlobReader {
    pub(super) fn new(blob: Blob) -> Self {
        Self { blob, position: 0, sequential: 0..0, prefetched_to: 0 }
    }

    /// Notes a read of `count` bytes at the position, and prefetches if it continues a long run.
    fn read_ahead(&mut self, count: u64) {
        if !(self.sequential.start..=self.sequential.end + MAX_SKIP).contains(&self.position) {
            self.sequential = self.position..self.position;
            self.prefetched_to = 0;
        }
        let run_len = self.sequential.end - self.sequential.start;
        self.sequential.end = self.sequential.end.max(self.position + count);
        let ratio = if self.blob.is_read_sparsely { SPARSE_RATIO } else { 1 };
        let ahead = (run_len / ratio).min(MAX_READ_AHEAD);
        // Topping up by halves keeps the requests large.
        if run_len >= MIN_SEQUENTIAL && self.prefetched_to < self.sequential.end + ahead / 2 {
            let range = self.prefetched_to.max(self.position)..self.sequential.end + ahead;
            self.prefetched_to = range.end;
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
