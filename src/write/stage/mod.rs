//! The folder where a dataset is written: files wait in a hidden folder, and appear together.
//!
//! A writer goes through three phases. In `enter` it takes the `lock`, completes the last step of a
//! killed writer, and decides whether it may write there. Then it stages its `files`. In `publish`
//! it records the renames that remain in a `journal`, and replays that. `leave` tidies up. A
//! journal may also record the `growth` of shards whose columns change.
//!
//! Only what the old manifest lists is ever replaced or removed. A local folder is locked. An object
//! store has no locks, so there each writer picks names that others use only for the same bytes,
//! and creating the journal decides who publishes.

mod enter;
mod files;
mod growth;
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
pub(super) use self::growth::{Append, Growth};
pub(crate) use self::journal::Move;
pub(super) use self::journal::Relocation;
use self::journal::{is_plain_name, lies_inside};
use self::lock::{FolderLock, WriterRole};
pub(super) use self::publish::Changes;
use crate::base::Result;
use crate::base::platform::sync_folder;
use crate::blob::{Listing, Location, digest, join_names, relative};
use crate::layout::media_folder::is_junk;
use crate::shard::{Manifest, UNFINISHED, read_small};
use crate::storage::{Context, Destination, Folder};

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
    /// The command whose interrupted last step was completed on entering.
    completed_job: Option<String>,
    has_marked_unfinished: AtomicBool,
    may_have_journal: AtomicBool,
    previous: Option<Manifest>,
    /// The files in the folder of replaced splits on entering.
    replaced: HashSet<String>,
    /// Every file on entering.
    found: Listing,
}

impl Stage {
    /// Whether this job's interrupted last step was completed on entering, so nothing is left to do.
    pub(crate) fn is_published(&self) -> bool {
        self.job.is_some() && self.completed_job == self.job
    }

    /// Names the command, for a writer that has to look at the dataset to know it.
    pub(super) fn set_job(&mut self, description: &str) {
        self.job = Some(format!("{:032x}", digest(description)));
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
        manifest.listed_files().filter(|name| is_plain_name(name)).collect()
    }

    /// Every visible file of the output folder on entering, by name.
    pub(crate) fn present(&self) -> impl Iterator<Item = &str> {
        self.found.names().filter(|name| is_visible(name))
    }

    pub(crate) fn is_present(&self, name: &str) -> bool {
        self.found.find(name).is_some() && is_visible(name)
    }

    /// The files of the splits that were set aside, as they were on entering.
    pub(super) fn replaced_files(&self) -> &HashSet<String> {
        &self.replaced
    }

    pub(super) fn context(&self) -> &Context {
        &self.context
    }

    /// Whether a journal of this writer may be there, which needs the files that it has staged.
    pub(super) fn may_have_journal(&self) -> bool {
        self.may_have_journal.load(Ordering::Relaxed)
    }

    /// The size of a file that the old manifest lists, if it is there and lies in the folder itself.
    pub(super) fn movable_size(&self, name: &str) -> Option<u64> {
        let root = self.destination.local_path();
        if !is_plain_name(name) || root.is_some_and(|root| !lies_inside(&root.join(name), root)) {
            return None;
        }
        Some(self.found.size(self.found.find(name)?))
    }

    /// The name in this folder of the file that a row's link opens, which may be an archive. It is
    /// `None` if the link leads out of the folder.
    pub(super) fn name_of_link(&self, link: &str) -> Option<String> {
        let location = Location::parse(link).ok()?;
        let Location::Local(path) = location.outer() else {
            let prefix = format!("{}/", self.location().trim_end_matches('/'));
            return join_names("", location.outer().text().strip_prefix(&prefix)?);
        };
        if path.is_relative()
            && let Some(name) = join_names("", path.to_str()?)
        {
            return Some(name);
        }
        let root = self.destination.local_path()?;
        if let Some(name) = relative(root.join(path).to_str()?, root) {
            return join_names("", &name);
        }
        // The file's folder is gone, so only the spelling can tell.
        join_names("", path.strip_prefix(root).ok()?.to_str()?)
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

fn is_visible(name: &str) -> bool {
    is_plain_name(name) && !is_junk(name)
}

/// The path of a staged file, from the output folder.
fn staged_path(name: &str) -> String {
    format!("{STAGE_FOLDER}/{name}")
}
