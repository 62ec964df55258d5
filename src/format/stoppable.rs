//! A stream that fails once the work is cancelled.
//!
//! Encoders and decoders of other crates take no flag, so they are stopped through their stream. A
//! long write is cut into blocks, with a check before each.

use std::io::{self, Read, Seek, SeekFrom, Write};

use crate::base::Cancel;

/// How many bytes are moved between two checks. Even deflate takes a fraction of a second for them.
pub(super) const BLOCK_LEN: usize = 4 << 20;

pub(crate) struct Stoppable<'a, S> {
    stream: S,
    cancel: &'a Cancel,
}

impl<'a, S> Stoppable<'a, S> {
    pub(crate) fn new(stream: S, cancel: &'a Cancel) -> Self {
        Self { stream, cancel }
    }
}

impl<S: Read> Read for Stoppable<'_, S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.cancel.check()?;
        self.stream.read(buffer)
    }
}

impl<S: Write> Write for Stoppable<'_, S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.cancel.check()?;
        self.stream.write(&bytes[..bytes.len().min(BLOCK_LEN)])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}

impl<S: Seek> Seek for Stoppable<'_, S> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.stream.seek(to)
    }
}
