//! A zip member's bytes: inflated as they are read, and checked when they all have been.
//!
//! A CRC-32 covers a whole member, so only a pass from its start to its end can check it. A
//! [`StoredMember`] sums the reads that form such a pass. A [`CompressedMember`] streams them, and
//! serves any other read from a copy that it inflates whole. A forked child starts a pass of its own,
//! since a thread of its parent may have held the lock.

use std::fmt;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::Mutex;

use bytes::Bytes;
use crc32fast::Hasher;

use super::compression::{Compression, decoder_error, inflate_whole};
use crate::base::{Cancel, Error, PerProcess, Result, lock};
use crate::blob::{Blob, Source, digest, read_each};

/// Inflating this many bytes, to skip them or to start again, costs less than keeping a whole copy.
const CHEAP_TO_INFLATE: u64 = 1 << 20;

fn wrong_checksum() -> Error {
    Error::corrupt("the member is damaged: its CRC-32 checksum does not match")
}

/// A member that is not compressed.
pub(super) struct StoredMember {
    stored: Blob,
    crc: u32,
    summed: PerProcess<Mutex<PrefixChecksum>>,
}

/// The checksum of a member's first `len` bytes.
#[derive(Default)]
struct PrefixChecksum {
    len: u64,
    hasher: Hasher,
}

impl StoredMember {
    pub(super) fn new(stored: Blob, crc: u32) -> Self {
        Self { stored, crc, summed: PerProcess::new() }
    }

    /// Adds what `bytes` hold past the summed prefix, and checks the sum once it is complete.
    fn sum(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let mut summed = lock(self.summed.get(Mutex::default));
        if let Some(overlap) = summed.len.checked_sub(offset)
            && let Some(new) = bytes.get(overlap as usize..)
        {
            summed.hasher.update(new);
            summed.len += new.len() as u64;
        }
        if summed.len == self.stored.len() && summed.hasher.clone().finalize() != self.crc {
            return Err(wrong_checksum());
        }
        Ok(())
    }
}

impl Source for StoredMember {
    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let parts = self.stored.read_ranges(ranges)?;
        for (range, part) in ranges.iter().zip(&parts) {
            self.sum(range.start, part)?;
        }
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

    fn version(&self) -> Option<u128> {
        self.stored.version()
    }
}

impl fmt::Debug for StoredMember {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "StoredMember({:?})", self.stored)
    }
}

/// A compressed member. Reading forwards keeps no bytes; a long jump inflates and keeps it whole.
pub(super) struct CompressedMember {
    stored: Blob,
    compression: Compression,
    size: u64,
    crc: u32,
    cancel: Cancel,
    state: PerProcess<Mutex<ReadState>>,
}

enum ReadState {
    Unread,
    /// A pass has ended or failed, so another read is likely one of many.
    PassEnded,
    Streaming(MemberStream),
    Whole(Blob),
}

/// Gives exactly the declared bytes. The read that reaches their end fails if they were wrong.
struct MemberStream {
    decoder: Box<dyn Read + Send>,
    position: u64,
    size: u64,
    hasher: Hasher,
    crc: u32,
}

impl Read for MemberStream {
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

impl CompressedMember {
    pub(super) fn new(
        stored: Blob,
        compression: Compression,
        size: u64,
        crc: u32,
        cancel: Cancel,
    ) -> Self {
        Self { stored, compression, size, crc, cancel, state: PerProcess::new() }
    }

    fn start_stream(&self) -> Result<MemberStream> {
        let decoder = self.compression.decoder(&self.stored)?;
        Ok(MemberStream {
            decoder,
            position: 0,
            size: self.size,
            hasher: Hasher::new(),
            crc: self.crc,
        })
    }

    /// Whether a read looks like the start of a pass. A small member is rather kept whole, unless
    /// one read takes all of it.
    fn starts_pass(&self, offset: u64, len: usize) -> bool {
        len as u64 == self.size || (is_just_ahead(0, offset) && self.size > CHEAP_TO_INFLATE)
    }
}

/// Whether a stream at `position` reaches `offset` by a short skip.
fn is_just_ahead(position: u64, offset: u64) -> bool {
    offset >= position && offset - position < CHEAP_TO_INFLATE
}

impl Source for CompressedMember {
    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        read_each(self, ranges)
    }

    fn read_into(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let mut state = lock(self.state.get(|| Mutex::new(ReadState::Unread)));
        // Until this read puts a stream back, the pass counts as ended, so a failure ends it.
        let mut stream = match std::mem::replace(&mut *state, ReadState::PassEnded) {
            ReadState::Streaming(stream) if is_just_ahead(stream.position, offset) => stream,
            ReadState::Streaming(stream)
                if stream.position < CHEAP_TO_INFLATE && self.starts_pass(offset, buffer.len()) =>
            {
                self.start_stream()?
            }
            ReadState::Unread if self.starts_pass(offset, buffer.len()) => self.start_stream()?,
            other => {
                let whole = match other {
                    ReadState::Whole(whole) => whole,
                    _ => inflate_whole(self.start_stream()?, self.size, &self.cancel)?,
                };
                *state = ReadState::Whole(whole.clone());
                drop(state);
                return whole.read_into(offset, buffer);
            }
        };
        let step = offset - stream.position;
        io::copy(&mut stream.by_ref().take(step), &mut io::sink()).map_err(decoder_error)?;
        stream.read_exact(buffer).map_err(decoder_error)?;
        if stream.position < self.size {
            *state = ReadState::Streaming(stream);
        }
        Ok(())
    }

    fn identity(&self) -> Option<u128> {
        Some(digest(&format!("({}, {})", self.stored.identity()?, self.compression.name())))
    }

    fn version(&self) -> Option<u128> {
        Some(digest(&format!("({}, {})", self.stored.version()?, self.compression.name())))
    }
}

impl fmt::Debug for CompressedMember {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CompressedMember({:?})", self.stored)
    }
}
