//! Taking an output folder.
//!
//! A writer locks the folder and replays any journal that it finds, so that it always starts from a
//! whole dataset or from none. It then notes what is there, and refuses a folder whose content it
//! has no right to replace.

use std::collections::HashSet;
use std::fs;
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;

use regex::Regex;

use super::files::files_in;
use super::journal::{Journal, is_replaced_name};
use super::lock::{FolderLock, WriterRole};
use super::{JOURNAL, LOCK, Stage, staged_path};
use crate::base::{Error, ErrorKind, Result};
use crate::blob::Listing;
use crate::layout::card;
use crate::shard::{MANIFEST, Manifest};
use crate::storage::{Context, Destination};

/// The names that show a dataset: its shards, and the files of `save_to_disk`.
static DATASET_FILE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(data/[\w.]+-\d{5}[^/]*\.parquet|state\.json|dataset_dict\.json)$")
        .expect("the pattern is valid")
});

/// What to do about a dataset that is already in the output folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum IfExists {
    #[default]
    Refuse,
    Replace,
    /// Keep its files. The caller lists them in the new manifest.
    Extend,
}

impl Stage {
    /// Whether the folder holds a dataset of reelset's, or will once its journal is replayed.
    pub(in crate::write) fn has_dataset(location: &str, context: &Context) -> Result<bool> {
        let folder = Destination::new(location, context)?;
        Ok(folder.read(MANIFEST)?.is_some() || folder.read(&staged_path(JOURNAL))?.is_some())
    }

    /// Completes the last step of a killed writer, so that the folder can be read. It tells whether
    /// there was one, and that writer had this `job`.
    pub(crate) fn recover(location: &str, job: Option<String>, context: &Context) -> Result<bool> {
        if Self::attach(location, context)?.read(JOURNAL)?.is_none() {
            return Ok(false);
        }
        Ok(Self::enter(location, IfExists::Replace, job, true, context)?.is_published())
    }

    /// Takes the folder for a `job` that may have run before. Writers that are not sole share the
    /// folder with each other, and leave publishing to one that is.
    pub(crate) fn enter(
        location: &str,
        if_exists: IfExists,
        job: Option<String>,
        is_sole: bool,
        context: &Context,
    ) -> Result<Self> {
        let role = if is_sole { WriterRole::Sole } else { WriterRole::Shared };
        let mut stage = Self::attach(location, context)?;
        stage.job = job;
        stage.take_folder(if_exists, role).map_err(|error| error.in_file(location))?;
        Ok(stage)
    }

    /// A stage for a worker of a writer that holds the folder. It locks and reads nothing.
    pub(crate) fn attach(location: &str, context: &Context) -> Result<Self> {
        let is_missing = fs::symlink_metadata(location).is_err();
        Ok(Self {
            location: location.to_owned(),
            destination: Destination::new(location, context)?,
            context: context.clone(),
            role: WriterRole::Shared,
            lock: None,
            made_folder: is_missing,
            job: None,
            completed_job: None,
            has_marked_unfinished: AtomicBool::new(false),
            may_have_journal: AtomicBool::new(false),
            previous: None,
            replaced: HashSet::new(),
            found: Listing::default(),
        })
    }

    fn take_folder(&mut self, if_exists: IfExists, role: WriterRole) -> Result<()> {
        if let Some(root) = self.destination.local_path() {
            self.lock = Some(FolderLock::take(&root.join(staged_path(LOCK)), role)?);
        }
        // A sole writer tidies up when it is dropped, which it must not do without the lock.
        self.role = role;
        self.complete_interrupted_publish()?;

        self.found = files_in(&self.folder())?;
        let replaced = self.found.names().filter(|name| is_replaced_name(name));
        self.replaced = replaced.map(str::to_owned).collect();
        self.previous = Manifest::read(&self.folder(), &self.context)?;
        if !self.is_published()
            && let Some(why) = self.reason_to_refuse(if_exists)
        {
            return Err(Error::new(ErrorKind::AlreadyExists, why));
        }
        if !self.is_published() && !self.found.is_empty() {
            card::check_writable(&self.folder(), self.previous.is_some(), &self.context)?;
        }
        if self.previous.is_none() {
            self.mark_unfinished()?;
        }
        Ok(())
    }

    fn complete_interrupted_publish(&mut self) -> Result<()> {
        let Some(content) = self.read(JOURNAL)? else { return Ok(()) };
        if self.role == WriterRole::Shared {
            let why = "a build was interrupted as it finished; run its last step again";
            return Err(Error::invalid(why));
        }
        let journal = Journal::parse(&content)?;
        journal.replay(self)?;
        self.completed_job = journal.job;
        Ok(())
    }

    /// Of several files, the reason names the first, so that it is the same on every run.
    fn reason_to_refuse(&self, if_exists: IfExists) -> Option<String> {
        let ours = self.previous_files();
        let mut foreign = self.present().filter(|name| !ours.contains(name));
        if let Some(name) = foreign.find(|name| DATASET_FILE.is_match(name)) {
            return Some(format!(
                "it holds a dataset that reelset did not write ({name}) and will not delete; \
                 remove it, or choose another folder"
            ));
        }
        if if_exists != IfExists::Refuse {
            return None;
        }
        if self.previous.is_some() {
            return Some("it holds a dataset already; add --overwrite to replace it".to_owned());
        }
        let name = self.present().next()?;
        Some(format!(
            "it is not empty ({name}); add --overwrite to write beside the files that are there"
        ))
    }
}
