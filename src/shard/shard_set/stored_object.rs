//! A shard in an object store, which may grow while it is read.
//!
//! A store cannot append, so a shard that gains a column is a new object that starts with the old
//! one, and reads of the old version fail. They then move on to the new object, once that has shown
//! that it starts with the shard which the manifest described. The versions are a chain that only
//! grows, so no lock guards them.

use std::ops::Range;
use std::sync::OnceLock;

use bytes::Bytes;

use super::ShardFile;
use crate::base::{ErrorKind, Result};
use crate::blob::{Blob, Location, Source};
use crate::shard::ShardEntry;
use crate::storage::Context;

#[derive(Debug)]
struct GrowingObject {
    location: String,
    listed: ShardEntry,
    context: Context,
    first: ObjectVersion,
}

#[derive(Debug)]
struct ObjectVersion {
    /// The part of it that is the listed shard.
    shard: Blob,
    next: OnceLock<Box<ObjectVersion>>,
}

/// `blob`, which is the shard `file`, in a form that outlasts the shard's growth in a store.
pub(super) fn outlasting_growth(blob: Blob, file: &ShardFile, context: &Context) -> Result<Blob> {
    let Some(listed) = file.listed.clone().filter(|_| blob.is_remote()) else { return Ok(blob) };
    let location = file.folder.location_of(&file.name)?;
    if !matches!(Location::parse(&location), Ok(Location::Store { .. })) {
        return Ok(blob);
    }
    let len = blob.len();
    let first = ObjectVersion { shard: blob, next: OnceLock::new() };
    Ok(Blob::from_source(
        GrowingObject { location, listed, context: context.unrooted(), first },
        len,
    ))
}

impl GrowingObject {
    fn latest(&self) -> &ObjectVersion {
        let mut version = &self.first;
        while let Some(next) = version.next.get() {
            version = next;
        }
        version
    }

    /// The listed shard within the object that is there now.
    fn find_again(&self) -> Result<Option<Blob>> {
        let object = self.context.open(&self.location)?;
        self.listed.find_in(&object, self.context.limits(), self.context.cancel())
    }
}

impl Source for GrowingObject {
    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        loop {
            let version = self.latest();
            let changed = match version.shard.read_ranges(ranges) {
                Err(error) if error.kind() == ErrorKind::Corrupt => error,
                outcome => return outcome,
            };
            match self.find_again()? {
                Some(shard) if shard.identity() != version.shard.identity() => {
                    let next = ObjectVersion { shard, next: OnceLock::new() };
                    version.next.get_or_init(|| Box::new(next));
                }
                _ => return Err(changed),
            }
        }
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn prefetch(&self, ranges: &[Range<u64>]) {
        self.latest().shard.prefetch(ranges);
    }

    fn identity(&self) -> Option<u128> {
        self.first.shard.identity()
    }

    fn version(&self) -> Option<u128> {
        self.first.shard.version()
    }
}
