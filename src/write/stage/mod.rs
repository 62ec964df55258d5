//! The folder where a dataset is written: files wait in a hidden folder, and appear together.
//!
//! A writer goes through three phases. In `enter` it takes the `lock`, completes the last step of a
//! killed writer, and decides whether it may write there. Then it stages its `files`. In `publish`
//! it records the renames that remain in a `journal`, and replays that. `leave` tidies up.
//!
//! Only what the old manifest lists is ever replaced or removed. A local folder is locked. An object
//! store has no locks, so there each writer picks names that others use only for the same bytes,
//! and creating the journal decides who publishes.

mod enter;
mod files;
mod journal;
mod leave;
mod lock;
mod publish;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, io};

use bytes::Bytes;

pub(crate) use self::enter::IfExists;
pub(crate) use self::journal::Move;
use self::journal::is_plain_name;
use self::lock::{FolderLock, WriterRole};
use crate::base::Result;
use crate::shard::{Manifest, UNFINISHED, read_small};
use crate::storage::{Context, Destination, Folder, sync_folder};

/// The hidden folder, and the two files in it that are not staged data.
const STAGE_FOLDER: &str = ".reelset-build";
const LOCK: &str = "lock";
const JOURNAL: &str = "journal.json";

/// One writer's hold on an output folder.
#[derive(Debug)]
pub(crate) struct Stage {
    /// The output folder as the caller named it, for messages.
    location: String,
    destination: Destination,
    context: Context,
    role: WriterRole,
    lock: Option<FolderLock>,
    /// Whether the output folder was missing before this writer came.
    made_folder: bool,
    /// Names the command, so that a rerun can tell that its work is done.
    job: Option<String>,
    is_published: bool,
    has_marked_unfinished: AtomicBool,
    previous: Option<Manifest>,
    present: HashSet<String>,
}

impl Stage {
    /// Whether this job's interrupted last step was completed on entering, so nothing is left to do.
    pub(crate) fn is_published(&self) -> bool {
        self.is_published
    }

    /// An absolute location of the output folder.
    pub(crate) fn location(&self) -> String {
        self.destination.location()
    }

    /// The output folder.
    pub(crate) fn folder(&self) -> Folder {
        self.destination.folder()
    }

    /// The manifest of the dataset that was here on entering.
    pub(crate) fn previous(&self) -> Option<&Manifest> {
        self.previous.as_ref()
    }

    /// The files that the old manifest lists, and that are therefore ours to replace or remove.
    pub(crate) fn previous_files(&self) -> HashSet<&str> {
        let Some(manifest) = &self.previous else { return HashSet::new() };
        listed_files(manifest).filter(|name| is_plain_name(name)).collect()
    }

    /// Every visible file of the output folder on entering.
    pub(crate) fn present(&self) -> &HashSet<String> {
        &self.present
    }

    /// A small file of the output folder.
    pub(crate) fn read_published(&self, name: &str) -> Result<Option<Bytes>> {
        read_small(&self.folder(), name, &self.context)
    }

    fn is_locked(&self) -> bool {
        matches!(&self.lock, Some(lock) if lock.is_held)
    }

    /// Makes readers refuse the folder, until a journal has been replayed to its end.
    fn mark_unfinished(&self) -> Result<()> {
        self.has_marked_unfinished.store(true, Ordering::Relaxed);
        let Some(root) = self.destination.local_path() else {
            return self.destination.write(UNFINISHED, b"");
        };
        // It is empty, so it needs no temporary file, which a kill would leave in the dataset.
        if let Err(error) = fs::File::create_new(root.join(UNFINISHED))
            && error.kind() != io::ErrorKind::AlreadyExists
        {
            return Err(error.into());
        }
        Ok(sync_folder(root)?)
    }
}

/// The path of a staged file, from the output folder.
fn staged_path(name: &str) -> String {
    format!("{STAGE_FOLDER}/{name}")
}

fn listed_files(manifest: &Manifest) -> impl Iterator<Item = &str> {
    let shards = manifest.shards.iter().map(|shard| &shard.path);
    shards.chain(&manifest.files).map(String::as_str)
}
