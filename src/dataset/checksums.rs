//! The size and checksum of each cell, from what was stored where that is possible.
//!
//! A footer has the CRC-32 of each embedded file, and the manifest the XXH3 of each file under
//! `files/`. Any other file is read for its CRC-32. So is one under `files/` that has the size of a
//! file with a CRC-32, since the two may be equal and their checksums must then compare.

use std::collections::{HashMap, HashSet};

use super::row_source::RowSource;
use super::rows::Dataset;
use crate::base::{Error, Result};
use crate::blob::Blob;
use crate::feature::{Cell, FeatureType};
use crate::value::is_cell;

/// What [`Dataset::checksums`] gives for a cell.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct CellChecksum {
    /// The size of the file in bytes.
    pub size: u64,
    /// `crc32:` or `xxh3:`, followed by hexadecimal digits.
    pub checksum: String,
}

/// The linked files that have been read, by their absolute links.
type ReadLinks = HashMap<String, CellChecksum>;

impl CellChecksum {
    fn of_crc32(file: &Blob, crc32: u32) -> Self {
        Self { size: file.len(), checksum: format!("crc32:{crc32:08x}") }
    }
}

impl Dataset {
    /// The size and checksum of each file in a column; `None` for a null.
    ///
    /// A file whose checksum reelset has stored is not read. Within one result, equal files have
    /// equal entries. So may others: compare their bytes before you delete one.
    pub fn checksums(&self, column: &str) -> Result<Vec<Option<CellChecksum>>> {
        let (_, feature) = self.features.find(column)?;
        if !is_cell(&feature.data_type()) {
            let why = format!("it holds {feature}, and only a column of files has checksums");
            return Err(Error::invalid(why).in_column(column));
        }
        let mut checksums = Vec::with_capacity(self.len);
        let mut recorded_links = Vec::new();
        let mut crc32_sizes = HashSet::new();
        let mut read_links = ReadLinks::new();
        for row in 0..self.len {
            self.context().cancel().check()?;
            let Some(cell) = self.cell(row, column, None)? else {
                checksums.push(None);
                continue;
            };
            if let Some(record) = self.recorded_checksum(row, &cell) {
                recorded_links.push((row, record.size, cell));
                checksums.push(Some(record));
                continue;
            }
            let checksum = self.crc32_checksum(row, column, &cell, &mut read_links)?;
            crc32_sizes.insert(checksum.size);
            checksums.push(Some(checksum));
        }
        for (row, size, cell) in recorded_links {
            if crc32_sizes.contains(&size) {
                checksums[row] = Some(self.crc32_checksum(row, column, &cell, &mut read_links)?);
            }
        }
        Ok(checksums)
    }

    /// What the manifest says of the file that a cell links to.
    fn recorded_checksum(&self, row: usize, cell: &Cell) -> Option<CellChecksum> {
        let (None, Some(link)) = (cell.bytes(), cell.path()) else { return None };
        let (_, record) = self.shard_set_at(row)?.stored.record_of(link)?;
        Some(CellChecksum { size: record.size, checksum: format!("xxh3:{}", record.checksum) })
    }

    fn crc32_checksum(
        &self,
        row: usize,
        column: &str,
        cell: &Cell,
        read_links: &mut ReadLinks,
    ) -> Result<CellChecksum> {
        if let Some(file) = cell.bytes() {
            return Ok(CellChecksum::of_crc32(file, self.embedded_crc32(row, column, file)?));
        }
        let locate = |error| self.locate_error(error, row, column);
        let context = self.context_at(row);
        let link = context.resolve_link(cell.path().unwrap_or_default()).map_err(locate)?;
        if let Some(known) = read_links.get(&link) {
            return Ok(known.clone());
        }
        let file = cell.open(context).map_err(locate)?;
        let checksum = CellChecksum::of_crc32(&file, self.read_crc32(&file).map_err(locate)?);
        read_links.insert(link, checksum.clone());
        Ok(checksum)
    }

    /// The CRC-32 of `file`, which a row embeds.
    pub(super) fn embedded_crc32(&self, row: usize, column: &str, file: &Blob) -> Result<u32> {
        let locate = |error| self.locate_error(error, row, column);
        let origin = self.source.value_origin(row, column);
        // A cast may have made the cell out of something else that is stored.
        if let RowSource::Stored(shards) = origin.source
            && let Some(stored) = shards.features.get(origin.column).map(FeatureType::data_type)
            && is_cell(&stored)
            && let Some(crc32) =
                shards.stored_checksum(origin.column, origin.row).map_err(locate)?
        {
            return Ok(crc32);
        }
        self.read_crc32(file).map_err(locate)
    }

    fn read_crc32(&self, file: &Blob) -> Result<u32> {
        let mut hasher = crc32fast::Hasher::new();
        file.stream(&mut Vec::new(), |bytes| {
            hasher.update(bytes);
            self.context().cancel().check()
        })?;
        Ok(hasher.finalize())
    }
}
