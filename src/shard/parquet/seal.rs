//! The checksums of a whole shard, and the seal that holds them.
//!
//! The *plain* checksum is the XXH3 of the plain chunks and of all that follows the last chunk: the
//! indexes of videos, the offset indexes and the footer. It is the manifest's `checksum`. The *whole*
//! checksum is the XXH3 of every byte but the seal's own.
//!
//! The seal lies between the offset indexes and the footer, where nothing points. So other readers
//! pass over it, a tool that rewrites the shard drops it, and it changes neither the footer nor a
//! dataset's fingerprint. Shards of the first release have none.
//!
//! A shard that has grown starts with its [`Base`], a whole shard with a seal of its own. The new
//! checksums cover only what follows that, so growing reads no old byte. They include the base's
//! size and plain checksum, which lie right before the seal, and so each seal vouches for the last.

use std::ops::Range;

use xxhash_rust::xxh3::Xxh3;

use super::MAGIC;
use super::chunk::chunk_range;
use super::footer::ParquetFooter;
use crate::base::{Cancel, Error, Result};
use crate::blob::Blob;

const MARK: [u8; 8] = *b"reelset1";
const GROWN_MARK: [u8; 8] = *b"reelset+";
const SEAL_BYTES: u64 = 24;
const BASE_BYTES: u64 = 16;
/// The footer's length and the magic.
const TRAILER_BYTES: u64 = 8;

pub(in crate::shard) struct Seal {
    pub(in crate::shard) plain: u64,
    pub(in crate::shard) whole: u64,
}

impl Seal {
    pub(super) fn encode(&self, has_base: bool) -> Vec<u8> {
        let mark = if has_base { GROWN_MARK } else { MARK };
        [self.plain.to_le_bytes(), self.whole.to_le_bytes(), mark].concat()
    }
}

/// The shard that a grown one starts with.
#[derive(Clone, Copy)]
pub(in crate::shard) struct Base {
    pub(in crate::shard) size: u64,
    pub(in crate::shard) plain: u64,
}

impl Base {
    pub(super) fn encode(&self) -> Vec<u8> {
        [self.size.to_le_bytes(), self.plain.to_le_bytes()].concat()
    }

    fn read(file: &Blob, seal_start: u64) -> Result<Self> {
        let start = seal_start.saturating_sub(BASE_BYTES);
        if let ([size, plain], _) = file.read(start..seal_start)?.as_chunks::<8>()
            && u64::from_le_bytes(*size) <= start
        {
            return Ok(Self { size: u64::from_le_bytes(*size), plain: u64::from_le_bytes(*plain) });
        }
        Err(Error::corrupt("the file is damaged: it is shorter than the shard that it grew from"))
    }
}

/// A Parquet file, parted around its seal.
pub(in crate::shard) struct SealedFile<'a> {
    file: &'a Blob,
    pub(in crate::shard) seal: Option<Seal>,
    pub(in crate::shard) base: Option<Base>,
    /// Where the seal lies. It is empty, and at the file's end, if there is none.
    range: Range<u64>,
}

impl<'a> SealedFile<'a> {
    /// This does not decode the footer, so it is cheap for a file of another writer.
    pub(in crate::shard) fn read(file: &'a Blob) -> Result<Self> {
        let unsealed = Self { file, seal: None, base: None, range: file.len()..file.len() };
        let Some(trailer) = file.len().checked_sub(TRAILER_BYTES) else { return Ok(unsealed) };
        let mut footer_len = [0; 4];
        file.read_into(trailer, &mut footer_len)?;
        let footer_len = u64::from(u32::from_le_bytes(footer_len));
        let Some(start) = trailer.checked_sub(footer_len + SEAL_BYTES) else { return Ok(unsealed) };
        let range = start..start + SEAL_BYTES;
        let bytes = file.read(range.clone())?;
        let (plain, whole, base) = match bytes.as_chunks::<8>() {
            ([plain, whole, MARK], _) => (plain, whole, None),
            ([plain, whole, GROWN_MARK], _) => (plain, whole, Some(Base::read(file, start)?)),
            _ => return Ok(unsealed),
        };
        let seal = Seal { plain: u64::from_le_bytes(*plain), whole: u64::from_le_bytes(*whole) };
        Ok(Self { file, seal: Some(seal), base, range })
    }

    /// Where the bytes start that this seal covers.
    fn start(&self) -> u64 {
        self.base.map_or(0, |base| base.size)
    }

    pub(in crate::shard) fn whole_checksum(&self, cancel: &Cancel) -> Result<u64> {
        self.checksum_of(&[self.start()..self.range.start, self.range.end..self.file.len()], cancel)
    }

    /// It reads no cell.
    pub(in crate::shard) fn plain_checksum(
        &self,
        footer: &ParquetFooter,
        cancel: &Cancel,
    ) -> Result<u64> {
        let outside = || Error::corrupt("the file is damaged: a column lies outside it");
        let mut ranges: Vec<Range<u64>> = Vec::new();
        let mut chunks_end = self.start().max(MAGIC.len() as u64);
        for row_group in footer.metadata.row_groups() {
            let mut chunks = Vec::new();
            for chunk in row_group.columns() {
                let range = chunk_range(chunk, self.range.start).ok_or_else(outside)?;
                if self.base.is_some() && range.end <= self.start() {
                    chunks.push(None);
                    continue;
                }
                // Chunks that overlap could make a small file take hours.
                if range.start < chunks_end {
                    return Err(Error::corrupt("the file is damaged: its columns overlap"));
                }
                chunks_end = range.end;
                chunks.push(Some(range));
            }
            for leaf in footer.columns.iter().flat_map(|column| column.plain()) {
                let Some(range) = chunks.get(leaf).ok_or_else(outside)? else { continue };
                match ranges.last_mut() {
                    Some(last) if last.end == range.start => last.end = range.end,
                    _ => ranges.push(range.clone()),
                }
            }
        }
        ranges.push(chunks_end.min(self.range.start)..self.range.start);
        ranges.push(self.range.end..self.file.len());
        self.checksum_of(&ranges, cancel)
    }

    fn checksum_of(&self, ranges: &[Range<u64>], cancel: &Cancel) -> Result<u64> {
        let mut hasher = Xxh3::new();
        let mut buffer = Vec::new();
        for range in ranges {
            self.file.slice(range.clone())?.stream(&mut buffer, |bytes| {
                hasher.update(bytes);
                cancel.check()
            })?;
        }
        Ok(hasher.digest())
    }
}

impl ParquetFooter {
    /// Whether the shard has pages of cells, which the plain checksum leaves out.
    pub(in crate::shard) fn has_cells(&self) -> bool {
        self.columns.iter().any(|column| !column.blobs.is_empty())
    }
}
