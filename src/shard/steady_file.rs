//! A local shard that stays the same file for its reader while a writer appends to it.
//!
//! A long read compares a file's identity before and after, and a cache of videos keeps them under
//! its version. Both would change with the file's size, although none of the bytes that were opened
//! does. So once the file is longer than it was, they stay as they were.

use std::ops::Range;
use std::path::Path;

use bytes::Bytes;

use super::shard_set::ShardFile;
use crate::base::Result;
use crate::blob::{Blob, LocalFile, Source};

#[derive(Debug)]
struct SteadyFile {
    file: LocalFile,
    /// These three are as they were on opening.
    len: u64,
    identity: Option<u128>,
    version: Option<u128>,
}

/// Only a shard that the manifest lists is one that reelset appends to.
pub(super) fn open(shard: &ShardFile) -> Result<Blob> {
    if shard.listed.is_none() || shard.folder.local_path().is_none() {
        return shard.folder.open(&shard.name);
    }
    let path = shard.folder.location_of(&shard.name)?;
    let (file, len) = LocalFile::open(Path::new(&path)).map_err(|error| error.in_file(&path))?;
    let steady = SteadyFile { len, identity: file.identity(), version: file.version(), file };
    Ok(Blob::from_source(steady, len).with_name(path))
}

impl SteadyFile {
    /// `now` is read before the size, so it cannot be of a growth that the size does not show.
    fn steady(&self, now: Option<u128>, on_opening: Option<u128>) -> Option<u128> {
        let has_grown = self.file.0.metadata().is_ok_and(|file| file.len() > self.len);
        if has_grown { on_opening } else { now }
    }
}

impl Source for SteadyFile {
    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.file.read_ranges(ranges)
    }

    fn read_into(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.file.read_into(offset, buffer)
    }

    fn identity(&self) -> Option<u128> {
        self.steady(self.file.identity(), self.identity)
    }

    fn version(&self) -> Option<u128> {
        self.steady(self.file.version(), self.version)
    }
}
