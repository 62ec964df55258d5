//! Writes to the disk cache that wait for another process's lock, away from the reads.
//!
//! A reader writes its entry itself if the lock is free. If it is not, the entry joins a queue, and
//! a thread writes that queue in order once it gets the lock. The thread ends when the queue is
//! empty. What does not fit in the queue, or is still in it when the process ends, is not cached.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::cache::NewEntry;
use super::runtime::ProcessMemo;
use crate::base::lock;
use crate::blob::fingerprint;

const MAX_QUEUED_BYTES: u64 = 64 << 20;
const LOCK_POLL: Duration = Duration::from_millis(5);

/// One for each cache folder that this process writes to.
static BACKLOGS: ProcessMemo<Arc<Mutex<Backlog>>> = ProcessMemo::new(16);

#[derive(Default)]
struct Backlog {
    /// The first stays here until it is written, so no later entry overtakes it.
    entries: VecDeque<Arc<NewEntry>>,
    bytes: u64,
}

/// Writes an entry now or later, and never waits for another process.
pub(super) fn write_soon(entry: NewEntry) {
    let shared = BACKLOGS.get_or_insert(fingerprint(&entry.root), Arc::default);
    let mut backlog = lock(&shared);
    if backlog.bytes > MAX_QUEUED_BYTES {
        return;
    }
    if backlog.entries.is_empty() {
        if try_write(&entry) {
            return;
        }
        tracing::debug!("another process has locked the cache, so entries are written later");
        let shared = shared.clone();
        let thread = std::thread::Builder::new().name("reelset-cache".into());
        if thread.spawn(move || drain(&shared)).is_err() {
            return;
        }
    }
    backlog.bytes += entry.size();
    backlog.entries.push_back(Arc::new(entry));
}

/// False if the cache is locked. Any other failure ends the matter, since reads need no cache.
fn try_write(entry: &NewEntry) -> bool {
    match entry.write() {
        Err(error) => error.kind() != io::ErrorKind::WouldBlock,
        Ok(()) => true,
    }
}

fn drain(shared: &Mutex<Backlog>) {
    let mut next = lock(shared).entries.front().cloned();
    while let Some(entry) = next {
        while !try_write(&entry) {
            std::thread::sleep(LOCK_POLL);
        }
        let mut backlog = lock(shared);
        backlog.entries.pop_front();
        backlog.bytes -= entry.size();
        next = backlog.entries.front().cloned();
    }
}
