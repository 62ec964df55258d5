//! The checksums of a whole shard, and the seal that holds them.
//!
//! The *plain* checksum is the XXH3 of the plain chunks, the offset indexes and the footer. It is the
//! manifest's `checksum`. The *whole* checksum is the XXH3 of every byte but the seal's own.
//!
//! The seal lies between the offset indexes and the footer, where nothing points. So other readers
//! pass over it, a tool that rewrites the shard drops it, and it changes neither the footer nor a
//! dataset's fingerprint. Shards of the first release have none.

use std::ops::Range;

use xxhash_rust::xxh3::Xxh3;

use super::MAGIC;
use super::chunk::chunk_range;
use super::footer::ParquetFooter;
use crate::base::{Cancel, Error, Result};
use crate::blob::Blob;

const MARK: [u8; 8] = *b"reelset1";
const SEAL_BYTES: u64 = 24;
/// The footer's length and the magic.
const TRAILER_BYTES: u64 = 8;

pub(in crate::shard) struct Seal {
    pub(in crate::shard) plain: u64,
    pub(in crate::shard) whole: u64,
}

impl Seal {
    pub(super) fn encode(&self) -> Vec<u8> {
        [self.plain.to_le_bytes(), self.whole.to_le_bytes(), MARK].concat()
    }
}

/// A Parquet file, parted around its seal.
pub(in crate::shard) struct SealedFile<'a> {
    file: &'a Blob,
    pub(in crate::shard) seal: Option<Seal>,
    /// Where the seal lies. It is empty, and at the file's end, if there is none.
    range: Range<u64>,
}

impl<'a> SealedFile<'a> {
    /// This does not decode the footer, so it is cheap for a file of another writer.
    pub(in crate::shard) fn read(file: &'a Blob) -> Result<Self> {
        let unsealed = Self { file, seal: None, range: file.len()..file.len() };
        let Some(trailer) = file.len().checked_sub(TRAILER_BYTES) else { return Ok(unsealed) };
        let mut footer_len = [0; 4];
        file.read_into(trailer, &mut footer_len)?;
        let footer_len = u64::from(u32::from_le_bytes(footer_len));
        let Some(start) = trailer.checked_sub(footer_len + SEAL_BYTES) else { return Ok(unsealed) };
        let range = start..start + SEAL_BYTES;
        let bytes = file.read(range.clone())?;
        let ([plain, whole, MARK], _) = bytes.as_chunks::<8>() else { return Ok(unsealed) };
        let seal = Seal { plain: u64::from_le_bytes(*plain), whole: u64::from_le_bytes(*whole) };
        Ok(Self { file, seal: Some(seal), range })
    }

    pub(in crate::shard) fn whole_checksum(&self, cancel: &Cancel) -> Result<u64> {
        self.checksum_of(&[0..self.range.start, self.range.end..self.file.len()], cancel)
    }

    /// It reads no cell.
    pub(in crate::shard) fn plain_checksum(
        &self,
        footer: &ParquetFooter,
        cancel: &Cancel,
    ) -> Result<u64> {
        let outside = || Error::corrupt("the file is damaged: a column lies outside it");
        let mut ranges: Vec<Range<u64>> = Vec::new();
        let mut chunks_end = MAGIC.len() as u64;
        for row_group in footer.metadata.row_groups() {
            let mut chunks = Vec::new();
            for chunk in row_group.columns() {
                let range = chunk_range(chunk, self.range.start).ok_or_else(outside)?;
                // Chunks that overlap could make a small file take hours.
                if range.start < chunks_end {
                    return Err(Error::corrupt("the file is damaged: its columns overlap"));
                }
                chunks_end = range.end;
                chunks.push(range);
            }
            for leaf in footer.columns.iter().flat_map(|column| column.plain()) {
                let range = chunks.get(leaf).ok_or_else(outside)?;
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
