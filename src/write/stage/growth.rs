//! The step of a journal that appends to shards.
//!
//! It first puts a marker in place that holds the old card and manifest. Until the journal removes
//! that, reelset reads each shard up to its old size, and so sees the old dataset. Each staged tail is
//! then written at that size, which can be done again over a part of it. A shard that is not this
//! dataset's alone, or that lies in a store, is replaced by a copy with the tail.
//!
//! If that fails on a disk, the shards are cut back and the journal is withdrawn. So a full disk
//! leaves a dataset that every reader opens, and that other writers can take.

use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::sync::atomic::Ordering;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::journal::{Move, PARALLEL_COPIES, is_plain_name, lies_inside};
use super::{JOURNAL, STAGE_FOLDER, Stage, staged_path};
use crate::base::platform::{self, FileStatus};
use crate::base::{Error, Result, format_size, try_map};
use crate::blob::Blob;
use crate::shard::UNFINISHED;

/// How much of a shard's end is hashed, to know it again.
const HASHED_BYTES: u64 = 64 << 10;

#[derive(Debug, Serialize, Deserialize)]
pub(in crate::write) struct Growth {
    /// The staged file that holds the old card and manifest.
    pub(in crate::write) marker: String,
    pub(in crate::write) appends: Vec<Append>,
}

/// A staged file that is to follow a shard.
#[derive(Debug, Serialize, Deserialize)]
pub(in crate::write) struct Append {
    pub(super) tail: Move,
    old_size: u64,
    old_end_hash: u64,
    /// An open reader would take a shard that was cut back for another, if its time were new.
    old_time: Option<SystemTime>,
}

impl Growth {
    pub(super) fn has_plain_names(&self) -> bool {
        let is_sound = |Append { tail, .. }: &Append| {
            is_plain_name(&tail.staged) && is_plain_name(&tail.target)
        };
        is_plain_name(&self.marker) && self.appends.iter().all(is_sound)
    }

    pub(super) fn perform(&self, stage: &Stage) -> Result<()> {
        let Err(error) = self.grow(stage) else { return Ok(()) };
        if stage.is_locked() && self.undo(stage).is_ok() {
            return Err(error.followed_by("; the dataset's columns are as they were"));
        }
        Err(error.followed_by("; run the command again to finish the change of columns"))
    }

    fn grow(&self, stage: &Stage) -> Result<()> {
        if stage.staged_size(&self.marker)?.is_some() {
            stage.destination.rename(&staged_path(&self.marker), UNFINISHED)?;
        }
        self.warn_of_copies(stage);
        let threads = if stage.folder().is_remote() { PARALLEL_COPIES } else { 1 };
        try_map(&self.appends, threads, |append| append.perform(stage)).map(drop)
    }

    fn warn_of_copies(&self, stage: &Stage) {
        let copied: Vec<_> =
            self.appends.iter().filter(|append| append.open_own(stage).is_none()).collect();
        if copied.is_empty() {
            return;
        }
        let why = match stage.folder().is_remote() {
            true => "an object store cannot append",
            false => "they are links, have other hard links, or are read-only",
        };
        let size = format_size(copied.iter().map(|append| append.old_size).sum());
        tracing::warn!(
            "{} of the shards ({size}) are copied to change their columns, since {why}",
            copied.len()
        );
    }

    /// If this is itself cut short, the journal is still there, and can be replayed from its start.
    fn undo(&self, stage: &Stage) -> Result<()> {
        for append in &self.appends {
            append.undo(stage)?;
        }
        if stage.folder().try_open(UNFINISHED)?.is_some() {
            stage.destination.rename(UNFINISHED, &staged_path(&self.marker))?;
        }
        stage.destination.remove(&staged_path(JOURNAL))?;
        stage.may_have_journal.store(false, Ordering::Relaxed);
        stage.discard(|_| true)
    }
}

impl Append {
    /// `shard` is the file that the staged `tail` was made for.
    pub(in crate::write) fn new(tail: Move, shard: &Blob, stage: &Stage) -> Result<Self> {
        let path = stage.destination.local_path().map(|root| root.join(&tail.target));
        let old_time = path.and_then(|path| path.metadata().ok()?.modified().ok());
        Ok(Self {
            tail,
            old_size: shard.len(),
            old_end_hash: hash_end(shard, shard.len())?,
            old_time: old_time.filter(|time| *time >= UNIX_EPOCH),
        })
    }

    /// The shard, which must be the old one with at most a tail after it.
    fn open_checked(&self, stage: &Stage) -> Result<Blob> {
        let Move { target, size, .. } = &self.tail;
        let root = stage.destination.local_path();
        let shard = stage.folder().open(target)?;
        if root.is_none_or(|root| lies_inside(&root.join(target), root))
            && shard.len().checked_sub(self.old_size).is_some_and(|added| added <= *size)
            && hash_end(&shard, self.old_size)? == self.old_end_hash
        {
            return Ok(shard);
        }
        Err(Error::corrupt(format!(
            "{target} is no longer the shard whose columns were to change; restore it, or remove \
             {STAGE_FOLDER} and {UNFINISHED}"
        )))
    }

    /// The shard for writing, unless that would change a file which has another name too.
    fn open_own(&self, stage: &Stage) -> Option<File> {
        let path = stage.destination.local_path()?.join(&self.tail.target);
        let file = platform::open_to_write_unless_link(&path).ok()?;
        let FileStatus { metadata, hard_links, .. } = FileStatus::of_file(&file).ok()?;
        (metadata.is_file() && hard_links == 1 && !metadata.permissions().readonly())
            .then_some(file)
    }

    fn perform(&self, stage: &Stage) -> Result<()> {
        let Move { staged, target, size } = &self.tail;
        let cancel = stage.context.cancel();
        let shard = self.open_checked(stage)?;
        // A store shows a copy only once it is whole.
        if shard.is_remote() && shard.len() - self.old_size == *size {
            return Ok(());
        }
        let tail = stage.open(staged)?;
        if tail.len() != *size {
            return Err(Error::corrupt(format!("the new columns of {target} were lost")));
        }
        let Some(mut file) = self.open_own(stage) else {
            let mut copy = stage.destination.create(target)?;
            shard.slice(0..self.old_size)?.copy_to(&mut copy, cancel)?;
            tail.copy_to(&mut copy, cancel)?;
            return copy.commit();
        };
        let mut append = || -> Result<()> {
            file.seek(SeekFrom::Start(self.old_size))?;
            tail.copy_to(&mut file, cancel)?;
            Ok(file.sync_all()?)
        };
        append().map_err(|error| shard.locate_error(error))
    }

    fn undo(&self, stage: &Stage) -> Result<()> {
        if self.open_checked(stage)?.len() == self.old_size {
            return Ok(());
        }
        let file =
            self.open_own(stage).ok_or_else(|| Error::denied("a shard cannot be cut back"))?;
        file.set_len(self.old_size)?;
        if let Some(time) = self.old_time {
            // Only the file's owner may.
            let _ = file.set_modified(time);
        }
        Ok(file.sync_all()?)
    }
}

/// A hash of the bytes before `end`, which hold a shard's footer or a good part of it.
fn hash_end(shard: &Blob, end: u64) -> Result<u64> {
    Ok(xxh3_64(&shard.read(end.saturating_sub(HASHED_BYTES)..end)?))
}
