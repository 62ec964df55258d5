//! Writing the zips that NPZ files and Zarr stores are.
//!
//! The `zip` crate's writer completes its archive when it is dropped. That would make a part look
//! whole, and the writer prints to stderr if it fails. So it writes through a [`DetachableStream`],
//! which is detached from the real output after any failure, and before the writer is dropped.

use std::io::{self, Seek, SeekFrom, Write};

use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipWriter};

use super::stoppable::BLOCK_LEN;
use crate::base::{Cancel, Error, ErrorKind, Result, check_thread};

/// Deflate can grow its input a little, so the 64-bit sizes start somewhat below 4 GiB.
const MIN_ZIP64_SIZE: u64 = 0xF000_0000;

/// One type for every stream, so that the writers are compiled once.
pub(super) trait WriteSeek: Write + Seek + Send {}

impl<T: Write + Seek + Send> WriteSeek for T {}

/// A zip that is completed only by [`finish`](Self::finish).
pub(super) struct ZipBuilder<W: Write + Seek> {
    /// Declared before the writer, so that it is dropped before it.
    guard: DetachOnDrop,
    writer: ZipWriter<DetachableStream<W>>,
}

impl<W: Write + Seek> ZipBuilder<W> {
    pub(super) fn new(out: W) -> Self {
        let detached = Cancel::new();
        let stream = DetachableStream { out, detached: detached.clone(), position: 0, end: 0 };
        Self { guard: DetachOnDrop(detached), writer: ZipWriter::new(stream) }
    }

    /// Adds one member, which is `parts` joined. No time is stamped on it, so the same arrays give
    /// the same bytes. An interrupt leaves the zip without this member, and fit to be finished.
    pub(super) fn add(
        &mut self,
        name: &str,
        parts: &[&[u8]],
        method: CompressionMethod,
    ) -> Result<()> {
        self.check_attached()?;
        if name.len() > usize::from(u16::MAX) || name.contains('\0') {
            return Err(Error::invalid("a zip cannot hold this name"));
        }
        let size: usize = parts.iter().map(|part| part.len()).sum();
        let options = SimpleFileOptions::default()
            .compression_method(method)
            .last_modified_time(DateTime::default())
            .large_file(size as u64 >= MIN_ZIP64_SIZE);
        self.writer.start_file(name, options).map_err(from_zip_error)?;
        for block in parts.iter().flat_map(|part| part.chunks(BLOCK_LEN)) {
            if let Err(interrupt) = check_thread() {
                self.writer.abort_file().map_err(from_zip_error)?;
                return Err(interrupt);
            }
            self.writer.write_all(block)?;
        }
        self.check_attached()
    }

    pub(super) fn finish(self) -> Result<W> {
        let stream = self.writer.finish().map_err(from_zip_error)?;
        if stream.detached.is_cancelled() { Err(earlier_failure()) } else { Ok(stream.out) }
    }

    fn check_attached(&self) -> Result<()> {
        if self.guard.0.is_cancelled() { Err(earlier_failure()) } else { Ok(()) }
    }
}

fn earlier_failure() -> Error {
    Error::new(ErrorKind::Io, "an earlier write to the zip failed")
}

fn from_zip_error(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => error.into(),
        other => Error::invalid(other),
    }
}

struct DetachOnDrop(Cancel);

impl Drop for DetachOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// A stream that, once detached, only pretends to write and seek. It tracks its position and its
/// end, so that the pretence stays consistent.
struct DetachableStream<W> {
    out: W,
    detached: Cancel,
    position: u64,
    end: u64,
}

impl<W> DetachableStream<W> {
    /// Acts on the output, and detaches if that fails. Once detached, it returns `pretence`
    /// instead.
    fn attempt<T>(
        &mut self,
        pretence: T,
        act: impl FnOnce(&mut W) -> io::Result<T>,
    ) -> io::Result<T> {
        if self.detached.is_cancelled() {
            return Ok(pretence);
        }
        let result = act(&mut self.out);
        if result.is_err() {
            self.detached.cancel();
        }
        result
    }
}

impl<W: Write> Write for DetachableStream<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt((), |out| out.write_all(bytes))?;
        self.position += bytes.len() as u64;
        self.end = self.end.max(self.position);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt((), W::flush)
    }
}

impl<W: Seek> Seek for DetachableStream<W> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let expected = match to {
            SeekFrom::Start(offset) => offset,
            SeekFrom::Current(step) => self.position.saturating_add_signed(step),
            SeekFrom::End(step) => self.end.saturating_add_signed(step),
        };
        self.position = self.attempt(expected, |out| out.seek(to))?;
        Ok(self.position)
    }
}
