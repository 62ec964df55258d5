//! A zip member's bytes: inflated as they are read, and checked when they all have been.

use std::fmt;
use std::io::{self, BufReader, Read, Write};
use std::ops::Range;
use std::sync::Mutex;

use bytes::Bytes;
use crc32fast::Hasher;

use crate::base::{Cancel, Error, Result, lock};
use crate::blob::{Blob, LocalFile, Source, digest, read_each};

/// An inflated file that is larger than this goes to a temporary file.
const MAX_IN_MEMORY: u64 = 16 << 20;
/// Going back costs less than keeping everything, until this much has been inflated.
const CHEAP_TO_REDO: u64 = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub(super) enum Compression {
    Deflate,
    Gzip,
    Bzip2,
    Xz,
    Zstd,
}

impl Compression {
    /// Part of a member's identity, which a build's tasks store.
    fn name(self) -> &'static str {
        match self {
            Self::Deflate => "Deflate",
            Self::Gzip => "Gzip",
            Self::Bzip2 => "Bzip2",
            Self::Xz => "Xz",
            Self::Zstd => "Zstd",
        }
    }

    pub(super) fn of_stream(head: &[u8]) -> Option<Self> {
        match head {
            [0x1F, 0x8B, ..] => Some(Self::Gzip),
            [b'B', b'Z', b'h', ..] => Some(Self::Bzip2),
            [0xFD, b'7', b'z', b'X', b'Z', ..] => Some(Self::Xz),
            [0x28, 0xB5, 0x2F, 0xFD, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    pub(super) fn decoder(self, stored: &Blob) -> Result<Box<dyn Read + Send>> {
        let input =
            BufReader::with_capacity(stored.len().clamp(1, 128 << 10) as usize, stored.reader());
        Ok(match self {
            Self::Deflate => Box::new(flate2::bufread::DeflateDecoder::new(input)),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
            Self::Xz => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(input)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
        })
    }
}

/// A decoder's own errors mean damage; those of the blob under it pass through.
fn damage(error: io::Error) -> Error {
    Error::from_decoder(error, "the compressed data fails its checksum, or is damaged or cut short")
}

fn wrong_checksum() -> Error {
    Error::corrupt("the member is damaged: its CRC-32 checksum does not match")
}

/// All that a decoder gives, but no more than one byte past `most`.
pub(super) fn spool(decoder: impl Read, most: u64, cancel: &Cancel) -> Result<Blob> {
    let mut decoder = decoder.take(most.saturating_add(1));
    let mut next = |buffer: &mut Vec<u8>, most| {
        buffer.clear();
        cancel.check()?;
        decoder.by_ref().take(most).read_to_end(buffer).map_err(damage)
    };
    let mut buffer = Vec::new();
    if (next(&mut buffer, MAX_IN_MEMORY)? as u64) < MAX_IN_MEMORY {
        return Ok(buffer.into());
    }
    let no_room = |error| Error::from(error).during("cannot inflate into the temporary folder");
    let (mut file, mut len) = (tempfile::tempfile().map_err(no_room)?, 0);
    while !buffer.is_empty() {
        file.write_all(&buffer).map_err(no_room)?;
        len += buffer.len() as u64;
        next(&mut buffer, 1 << 20)?;
    }
    Ok(Blob::from_source(LocalFile(file), len))
}

/// A stored member. Reads that carry on from its start are summed on the way.
#[derive(Debug)]
pub(super) struct Checked {
    stored: Blob,
    crc: u32,
    summed: Mutex<(u64, Hasher)>,
}

impl Checked {
    pub(super) fn new(stored: Blob, crc: u32) -> Self {
        Self { stored, crc, summed: Mutex::default() }
    }

    fn sum(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let (count, hasher) = &mut *lock(&self.summed);
        if let Some(new) = count.checked_sub(offset).and_then(|seen| bytes.get(seen as usize..)) {
            hasher.update(new);
            *count += new.len() as u64;
        }
        let is_damaged = *count == self.stored.len() && hasher.clone().finalize() != self.crc;
        if is_damaged { Err(wrong_checksum()) } else { Ok(()) }
    }
}

impl Source for Checked {
    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let parts = self.stored.read_ranges(ranges)?;
        ranges.iter().zip(&parts).try_for_each(|(range, part)| self.sum(range.start, part))?;
        Ok(parts)
    }

    fn read_into(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.stored.read_into(offset, buffer)?;
        self.sum(offset, buffer)
    }

    fn is_remote(&self) -> bool {
        self.stored.is_remote()
    }

    fn prefetch(&self, ranges: &[Range<u64>]) {
        self.stored.prefetch(ranges);
    }

    fn identity(&self) -> Option<u128> {
        self.stored.identity()
    }
}

/// A compressed member. Reading forwards holds nothing; a long jump inflates and keeps it whole.
pub(super) struct Inflating {
    stored: Blob,
    compression: Compression,
    size: u64,
    crc: u32,
    state: Mutex<State>,
}

enum State {
    Unread,
    /// A pass has ended or failed, so another read is likely one of many.
    Passed,
    Streaming(Stream),
    Whole(Blob),
}

/// Gives exactly the declared bytes. The read that reaches their end fails if they were wrong.
struct Stream {
    decoder: Box<dyn Read + Send>,
    position: u64,
    size: u64,
    hasher: Hasher,
    crc: u32,
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = (self.size - self.position).min(buffer.len() as u64).min(1 << 20) as usize;
        self.decoder.read_exact(&mut buffer[..wanted])?;
        self.hasher.update(&buffer[..wanted]);
        self.position += wanted as u64;
        if self.position == self.size {
            if self.decoder.read(&mut [0])? > 0 {
                return Err(Error::corrupt("the member inflates past its declared size").into());
            }
            if self.hasher.clone().finalize() != self.crc {
                return Err(wrong_checksum().into());
            }
        }
        Ok(wanted)
    }
}

impl Inflating {
    pub(super) fn new(stored: Blob, compression: Compression, size: u64, crc: u32) -> Self {
        Self { stored, compression, size, crc, state: Mutex::new(State::Unread) }
    }

    fn stream(&self) -> Result<Stream> {
        let decoder = self.compression.decoder(&self.stored)?;
        Ok(Stream { decoder, position: 0, size: self.size, hasher: Hasher::new(), crc: self.crc })
    }
}

impl Source for Inflating {
    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        read_each(self, ranges)
    }

    fn read_into(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let mut state = lock(&self.state);
        let is_all = buffer.len() as u64 == self.size;
        let is_near =
            |position: u64| offset.checked_sub(position).is_some_and(|step| step < CHEAP_TO_REDO);
        let may_start = is_all || is_near(0) && self.size > CHEAP_TO_REDO;
        let mut stream = match std::mem::replace(&mut *state, State::Passed) {
            State::Streaming(stream) if is_near(stream.position) => stream,
            State::Streaming(stream) if may_start && stream.position < CHEAP_TO_REDO => {
                self.stream()?
            }
            State::Unread if may_start => self.stream()?,
            other => {
                let whole = match other {
                    State::Whole(whole) => whole,
                    _ => spool(self.stream()?, self.size, &Cancel::new())?,
                };
                *state = State::Whole(whole.clone());
                drop(state);
                return whole.read_into(offset, buffer);
            }
        };
        let step = offset - stream.position;
        io::copy(&mut stream.by_ref().take(step), &mut io::sink()).map_err(damage)?;
        stream.read_exact(buffer).map_err(damage)?;
        if stream.position < self.size {
            *state = State::Streaming(stream);
        }
        Ok(())
    }

    fn identity(&self) -> Option<u128> {
        Some(digest(&format!("({}, {})", self.stored.identity()?, self.compression.name())))
    }
}

impl fmt::Debug for Inflating {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Inflating({:?})", self.stored)
    }
}
