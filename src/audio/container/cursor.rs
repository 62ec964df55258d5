//! Looking at a file's bytes here and there, through one buffer.

use bytes::Bytes;

use crate::base::Result;
use crate::blob::Blob;

pub(super) struct Cursor<'a> {
    file: &'a Blob,
    /// Nothing from this offset on is read.
    end: u64,
    /// The least that one read takes.
    chunk: u64,
    /// The whole file, if it is in memory.
    lent: Option<Bytes>,
    buffer: Vec<u8>,
    /// The offset of the buffer's first byte.
    start: u64,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(file: &'a Blob, end: u64, chunk: u64) -> Self {
        Self { file, end, chunk, lent: file.in_memory(), buffer: Vec::new(), start: 0 }
    }

    /// The `len` bytes at an offset, or as many of them as come before the end.
    pub(super) fn at(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        let offset = offset.min(self.end);
        let end = self.end.min(offset + len as u64);
        if let Some(lent) = &self.lent {
            return Ok(&lent[offset as usize..end as usize]);
        }
        let held = self.start..self.start + self.buffer.len() as u64;
        if offset < held.start || end > held.end {
            let mut kept = 0;
            if held.contains(&offset) {
                self.buffer.copy_within((offset - held.start) as usize.., 0);
                kept = (held.end - offset) as usize;
            }
            let filled = end.max(self.end.min(offset + self.chunk));
            self.buffer.resize((filled - offset) as usize, 0);
            self.start = offset;
            self.file.read_into(offset + kept as u64, &mut self.buffer[kept..])?;
        }
        Ok(&self.buffer[(offset - self.start) as usize..(end - self.start) as usize])
    }
}
