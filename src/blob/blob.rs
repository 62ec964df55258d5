//! [`Blob`]: a window on a source of bytes.
//!
//! A blob checks each range against its own length, shifts it by its own start, and hands it to its
//! [`Source`]. So a source may trust its ranges, and a slice of a slice costs no more than the
//! file. On the way back, the blob adds its name to any error.

use std::fmt::Debug;
use std::io::{Read, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use sha2::{Digest, Sha256};

use super::local::{ClosedFile, LocalFile, MemorySource};
use super::reader::BlobReader;
use super::stored_index::StoredIndex;
use crate::base::{Cancel, Error, ErrorKind, Result};

/// How much [`Blob::stream`] reads at a time. A local chunk stays in the processor's cache, and a
/// remote one is worth its round trip.
const LOCAL_CHUNK: u64 = 256 << 10;
const REMOTE_CHUNK: u64 = 8 << 20;

/// Where a blob's bytes come from.
pub trait Source: Debug + Send + Sync {
    /// Exactly the bytes asked for, in that order, or an error.
    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>>;

    /// Fills `buffer` from `offset`.
    fn read_into(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let range = offset..offset + buffer.len() as u64;
        buffer.copy_from_slice(&self.read_ranges(&[range])?[0]);
        Ok(())
    }

    /// Whether a read may cost a round trip, so that reads are worth planning.
    fn is_remote(&self) -> bool {
        false
    }

    /// Starts to fetch ranges that will be read soon.
    fn prefetch(&self, _ranges: &[Range<u64>]) {}

    /// All the bytes, if they are already in memory.
    fn in_memory(&self) -> Option<&Bytes> {
        None
    }

    /// Equal for two sources only if their content is.
    fn identity(&self) -> Option<u128> {
        None
    }

    /// As [`identity`](Self::identity), but only if it is the same whenever the source is opened,
    /// also on another machine that mounts the same disk.
    fn version(&self) -> Option<u128> {
        self.identity()
    }
}

/// A file as a range of bytes: in memory, on disk, behind a URL, or inside another blob.
///
/// Cloning and slicing read nothing.
#[derive(Clone, Debug)]
pub struct Blob {
    source: Arc<dyn Source>,
    start: u64,
    len: u64,
    name: Option<Arc<str>>,
    /// It describes just these bytes, so a slice has none.
    index: Option<Arc<dyn StoredIndex>>,
    /// Whether a [`BlobReader`] should expect its runs to end soon.
    pub(super) is_read_sparsely: bool,
}

impl Blob {
    #[doc(hidden)]
    pub fn from_source(source: impl Source + 'static, len: u64) -> Self {
        let source = Arc::new(source);
        Self { source, start: 0, len, name: None, index: None, is_read_sparsely: false }
    }

    /// A local file. [`Context::open`](crate::Context::open) takes URLs as well.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_opened(path, LocalFile::open(path))
    }

    /// A local file that holds no descriptor between reads, and fails them once it has changed.
    pub(crate) fn from_closed_file(path: &Path) -> Result<Self> {
        Self::from_opened(path, ClosedFile::new(path))
    }

    fn from_opened(path: &Path, opened: Result<(impl Source + 'static, u64)>) -> Result<Self> {
        let (file, len) = opened.map_err(|error| error.in_file(path.display()))?;
        Ok(Self::from_source(file, len).with_name(path.to_string_lossy()))
    }

    /// The same bytes under the name that errors should give them.
    #[must_use]
    pub fn with_name(mut self, name: impl AsRef<str>) -> Self {
        self.name = Some(name.as_ref().into());
        self
    }

    /// The name that errors give this blob.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The same bytes, with the place where a dataset keeps their index, or with none.
    pub(crate) fn with_stored_index(self, index: Option<Arc<dyn StoredIndex>>) -> Self {
        Self { index, ..self }
    }

    #[cfg(feature = "video")]
    pub(crate) fn stored_index(&self) -> Option<&dyn StoredIndex> {
        self.index.as_deref()
    }

    /// The same bytes, for a [`reader`](Self::reader) that will want a short stretch here and there.
    #[cfg(feature = "video")]
    pub(crate) fn read_sparsely(&self) -> Self {
        Self { is_read_sparsely: true, ..self.clone() }
    }

    /// The length in bytes.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether the length is 0.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// A part of this blob.
    pub fn slice(&self, range: Range<u64>) -> Result<Self> {
        let Range { start, end } = self.source_range(&range)?;
        Ok(Self { start, len: end - start, index: None, ..self.clone() })
    }

    /// Reads many ranges in one call, so that a remote source can merge and overlap its requests.
    pub fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let shifted: Result<Vec<_>> = ranges.iter().map(|range| self.source_range(range)).collect();
        self.source.read_ranges(&shifted?).map_err(|error| self.locate_error(error))
    }

    /// Reads one range.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.read_ranges(&[range])?.swap_remove(0))
    }

    /// Reads everything.
    pub fn read_all(&self) -> Result<Bytes> {
        self.read(0..self.len)
    }

    /// Starts to fetch these ranges of a remote blob into the cache, and returns at once.
    ///
    /// It is only a hint: a failure shows when the bytes are read.
    pub(crate) fn prefetch(&self, ranges: &[Range<u64>]) {
        let clipped = ranges.iter().map(|range| range.start..range.end.min(self.len));
        let shifted: Vec<_> = clipped.filter_map(|range| self.source_range(&range).ok()).collect();
        self.source.prefetch(&shifted);
    }

    /// The same for all that follows an offset.
    #[cfg(feature = "video")]
    pub(crate) fn prefetch_from(&self, offset: u64) {
        let rest = offset..self.len;
        self.prefetch(&[rest]);
    }

    /// A [`Read`](std::io::Read) and [`Seek`](std::io::Seek) over this blob, with read-ahead.
    pub fn reader(&self) -> BlobReader {
        BlobReader::new(self.clone())
    }

    /// Hands every byte to `take`, in chunks that fit `buffer`, which grows to suit the source.
    pub(crate) fn stream(
        &self,
        buffer: &mut Vec<u8>,
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let max_chunk = if self.is_remote() { REMOTE_CHUNK } else { LOCAL_CHUNK };
        let chunk_len = self.len.clamp(1, max_chunk);
        buffer.resize(buffer.len().max(chunk_len as usize), 0);
        let identity = self.identity();
        let mut reader = self.reader();
        for offset in (0..self.len).step_by(chunk_len as usize) {
            let chunk = &mut buffer[..chunk_len.min(self.len - offset) as usize];
            reader.read_exact(chunk)?;
            take(chunk)?;
        }
        // A local file that is written in place meanwhile would give a copy of two versions.
        if self.identity() != identity {
            let changed = Error::new(ErrorKind::Io, "the file changed while it was being read");
            return Err(self.locate_error(changed));
        }
        Ok(())
    }

    /// Writes every byte to `out`, in bounded memory.
    pub(crate) fn copy_to(&self, out: &mut dyn Write, cancel: &Cancel) -> Result<()> {
        self.stream(&mut Vec::new(), |chunk| {
            cancel.check()?;
            Ok(out.write_all(chunk)?)
        })
    }

    /// The first `max_len` bytes, or all of a shorter blob.
    pub(crate) fn head(&self, max_len: u64) -> Result<Bytes> {
        self.read(0..max_len.min(self.len))
    }

    /// Fills `buffer` from `offset`, with no copy in between where the source allows.
    pub(crate) fn read_into(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let range = self.source_range(&(offset..offset.saturating_add(buffer.len() as u64)))?;
        self.source.read_into(range.start, buffer).map_err(|error| self.locate_error(error))
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.source.is_remote()
    }

    /// The bytes, if they can be lent without a read.
    pub(crate) fn in_memory(&self) -> Option<Bytes> {
        Some(self.source.in_memory()?.slice(self.start as usize..(self.start + self.len) as usize))
    }

    /// Equal for two blobs only if their content is. A build's tasks store it.
    pub(crate) fn identity(&self) -> Option<u128> {
        Some(digest(&format!("({}, {}, {})", self.source.identity()?, self.start, self.len)))
    }

    /// Names this content for as long as it does not change. A cache of videos stores it.
    pub(crate) fn version(&self) -> Option<u128> {
        Some(digest(&format!("({}, {}, {})", self.source.version()?, self.start, self.len)))
    }

    /// The key for what a process remembers of a file that it has let go. The identity alone would
    /// not do: a file that is unpacked or copied with its time may get a deleted one's inode.
    pub(crate) fn memory_key(&self) -> Option<u128> {
        Some(digest(&format!("({}, {:?})", self.identity()?, self.version())))
    }

    /// Adds this blob's name to an error.
    pub(crate) fn locate_error(&self, error: Error) -> Error {
        match &self.name {
            Some(name) => error.in_file(name),
            None => error,
        }
    }

    /// A range of this blob as a range of its source.
    fn source_range(&self, range: &Range<u64>) -> Result<Range<u64>> {
        if range.start > range.end || range.end > self.len {
            let why = format!("bytes {range:?} lie outside a file of {}", self.len);
            return Err(self.locate_error(Error::out_of_range(why)));
        }
        Ok(self.start + range.start..self.start + range.end)
    }
}

/// The first half of the SHA-256 of `text`. Nobody can make another text share it, and it does not
/// give away a secret in the text.
pub(crate) fn digest(text: &str) -> u128 {
    let mut first_half = [0; 16];
    first_half.copy_from_slice(&Sha256::digest(text)[..16]);
    u128::from_be_bytes(first_half)
}

/// A [`digest`] of `value` for use within this process. It changes with the names of types, so it
/// must never be stored.
#[cfg(feature = "remote")]
pub(crate) fn fingerprint(value: impl Debug) -> u128 {
    digest(&format!("{value:?}"))
}

impl From<Bytes> for Blob {
    fn from(bytes: Bytes) -> Self {
        let len = bytes.len() as u64;
        Self::from_source(MemorySource(bytes), len)
    }
}

impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        Bytes::from(bytes).into()
    }
}
