//! The archives that a process remembers, since a dataset's links open them row after row.
//!
//! Indexes are kept by the memory that they take, and inflated tars in the `spool`, which has
//! bounds of its own. Of the threads that miss an archive together, one reads it while the others
//! wait. A forked child starts with nothing, and so waits for no thread of its parent.

use std::collections::HashSet;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::compression::{inflate_into, inflate_whole};
use super::spool::{SpoolRange, SpoolWriter};
use super::{ArchiveContents, ArchiveIndex};
use crate::base::{Cancel, PerProcess, Result, WeightedCache, lock};
use crate::blob::{Access, Blob};

const MAX_KEPT_BYTES: u64 = 1 << 30;
/// What an entry of the cache takes besides its index.
const BYTES_PER_ENTRY: u64 = 200;
/// How many archives the threads of one reader may be in at a time.
const ARCHIVES_IN_USE: usize = 8;
const CANCEL_POLL: Duration = Duration::from_millis(25);

static KEPT: WeightedCache<u128, KeptArchive> = WeightedCache::new(MAX_KEPT_BYTES);

#[derive(Clone)]
enum KeptArchive {
    /// A zip, a plain tar, or a tar that was inflated when the spool had no room.
    Whole(ArchiveContents),
    Spooled(Arc<ArchiveIndex>, SpoolRange),
}

/// The contents of the archive `blob`, which has this [`memory_key`](Blob::memory_key).
pub(super) fn contents(blob: &Blob, key: u128, access: &Access) -> Result<ArchiveContents> {
    if let Some(contents) = find(key) {
        return Ok(contents);
    }
    let _turn = Turn::take(key, &access.cancel)?;
    match find(key) {
        Some(contents) => Ok(contents),
        None => read_and_keep(blob, key, access),
    }
}

/// For a reader that goes through archives one after another: forgets those that it has left behind,
/// unless they would have to be inflated again.
pub(crate) fn forget_passed_archives() {
    let is_plain = |kept: &KeptArchive| matches!(kept, KeptArchive::Whole(contents) if contents.inflated.is_none());
    KEPT.keep_latest(ARCHIVES_IN_USE, is_plain);
}

fn find(key: u128) -> Option<ArchiveContents> {
    match KEPT.get(&key)? {
        KeptArchive::Whole(contents) => Some(contents),
        KeptArchive::Spooled(index, spooled) => {
            Some(ArchiveContents { index, inflated: Some(spooled.open()?) })
        }
    }
}

fn read_and_keep(blob: &Blob, key: u128, access: &Access) -> Result<ArchiveContents> {
    let mut writer = None;
    let contents = ArchiveContents::read(blob, access, |decoder, max_len| {
        writer = SpoolWriter::new(blob);
        let Some(writer) = &mut writer else {
            return inflate_whole(decoder, max_len, &access.cancel);
        };
        inflate_into(writer, decoder, max_len, &access.cancel)?;
        Ok(writer.blob())
    })?;

    let mut weight = BYTES_PER_ENTRY + contents.index.memory();
    let kept = match writer {
        Some(writer) => KeptArchive::Spooled(contents.index.clone(), writer.keep()),
        None => {
            weight += contents.inflated.as_ref().map_or(0, Blob::len);
            KeptArchive::Whole(contents.clone())
        }
    };
    KEPT.insert(key, kept, weight);
    Ok(contents)
}

/// The archives that threads are reading now.
#[derive(Default)]
struct Turns {
    taken: Mutex<HashSet<u128>>,
    ended: Condvar,
}

/// One thread's right to read one archive.
struct Turn {
    turns: &'static Turns,
    key: u128,
}

impl Turn {
    fn take(key: u128, cancel: &Cancel) -> Result<Self> {
        static TURNS: PerProcess<Turns> = PerProcess::new();
        let turns = TURNS.get(Turns::default);
        loop {
            let mut taken = lock(&turns.taken);
            if taken.insert(key) {
                return Ok(Self { turns, key });
            }
            let waited = turns.ended.wait_timeout(taken, CANCEL_POLL);
            // The check may wait for Python, so the lock is freed first.
            drop(waited.unwrap_or_else(PoisonError::into_inner));
            cancel.check()?;
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        lock(&self.turns.taken).remove(&self.key);
        self.turns.ended.notify_all();
    }
}
