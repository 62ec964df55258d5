//! Writing the zips that NPZ files and Zarr stores are.

use std::io::{self, Seek, SeekFrom, Write};

use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipWriter};

use crate::base::{Cancel, Error, ErrorKind, Result};

/// Deflate can grow its input a little, so the 64-bit sizes start somewhat below 4 GiB.
const LARGE_FROM: u64 = 0xF000_0000;

/// One type for every stream, so that the writers are compiled once.
pub(super) trait WriteSeek: Write + Seek + Send {}

impl<T: Write + Seek + Send> WriteSeek for T {}

/// A zip that is completed only by [`finish`](Self::finish).
///
/// The crate's writer completes itself when it is dropped, which would make a part look whole, and
/// prints to stderr if that fails. So its stream is cut off first.
pub(super) struct ZipBuilder<W: Write + Seek> {
    /// Declared before the writer, so that it is dropped before it.
    cutter: Cutter,
    writer: ZipWriter<Stream<W>>,
}

impl<W: Write + Seek> ZipBuilder<W> {
    pub(super) fn new(out: W) -> Self {
        let cut = Cancel::new();
        let stream = Stream { out, cut: cut.clone(), position: 0, end: 0 };
        Self { cutter: Cutter(cut), writer: ZipWriter::new(stream) }
    }

    /// Adds one member. No time is stamped on it, so the same arrays give the same bytes.
    pub(super) fn add(&mut self, name: &str, parts: &[&[u8]], deflate: bool) -> Result<()> {
        self.check()?;
        if name.len() > usize::from(u16::MAX) || name.contains('\0') {
            return Err(Error::invalid("a zip cannot hold this name"));
        }
        let size: usize = parts.iter().map(|part| part.len()).sum();
        let method = if deflate { CompressionMethod::DEFLATE } else { CompressionMethod::STORE };
        let options = SimpleFileOptions::default()
            .compression_method(method)
            .last_modified_time(DateTime::default())
            .large_file(size as u64 >= LARGE_FROM);
        self.writer.start_file(name, options).map_err(failure)?;
        parts.iter().try_for_each(|part| self.writer.write_all(part))?;
        self.check()
    }

    pub(super) fn finish(self) -> Result<W> {
        let stream = self.writer.finish().map_err(failure)?;
        if stream.cut.is_cancelled() { Err(broken()) } else { Ok(stream.out) }
    }

    fn check(&self) -> Result<()> {
        if self.cutter.0.is_cancelled() { Err(broken()) } else { Ok(()) }
    }
}

fn broken() -> Error {
    Error::new(ErrorKind::Io, "an earlier write to the zip failed")
}

fn failure(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => error.into(),
        other => Error::invalid(other),
    }
}

struct Cutter(Cancel);

impl Drop for Cutter {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// Once it has been cut off, or has failed, it only pretends to write.
struct Stream<W> {
    out: W,
    cut: Cancel,
    position: u64,
    end: u64,
}

impl<W> Stream<W> {
    fn attempt<T>(
        &mut self,
        pretence: T,
        act: impl FnOnce(&mut W) -> io::Result<T>,
    ) -> io::Result<T> {
        if self.cut.is_cancelled() {
            return Ok(pretence);
        }
        act(&mut self.out).inspect_err(|_| self.cut.cancel())
    }
}

impl<W: Write> Write for Stream<W> {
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

impl<W: Seek> Seek for Stream<W> {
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
