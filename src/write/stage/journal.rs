//! The last step of a write, recorded first so that whoever comes next can complete it.
//!
//! A journal lists renames and removals only, so it needs no free space. It is never updated: a file
//! that is no longer staged has been moved. From that, [`Journal::remaining_steps`] works out what is
//! left to do, so a journal can be replayed any number of times, and after a kill at any point.
//! Its field names are part of the stored format. The one step that does need space is a [`Growth`],
//! which comes first and is undone if it fails.

use std::collections::HashSet;
use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::{Growth, JOURNAL, STAGE_FOLDER, Stage, staged_path};
use crate::base::{Error, ErrorKind, Result, try_map};
use crate::blob::Listing;
use crate::shard::{CARD, MANIFEST, REPLACED_FOLDER, UNFINISHED, check_version};

/// A store renames by copying, which takes a while, so it is given several files at once.
pub(super) const PARALLEL_COPIES: usize = 16;
/// S3 copies no larger object by itself.
const MAX_STORE_COPY_BYTES: u64 = 5_000_000_000;
/// The version of a journal that has a [`Growth`]. An older release would pass over that, and must
/// refuse the journal instead.
pub(super) const GROWTH_VERSION: u32 = 2;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Journal {
    pub(super) version: u32,
    /// Names the command, so that a rerun can tell that its work is done.
    pub(super) job: Option<String>,
    /// The card comes first, and the manifest last.
    pub(super) moves: Vec<Move>,
    /// Files of the old dataset that the new one has no use for.
    pub(super) removals: Vec<String>,
    /// Files of the old dataset that go to the folder of replaced splits.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) relocations: Vec<Relocation>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) growth: Option<Growth>,
}

/// A file of the old dataset and its new name. No move has `source` as its target.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::write) struct Relocation {
    pub(in crate::write) source: String,
    pub(in crate::write) target: String,
    pub(in crate::write) size: u64,
}

/// A staged file and the name that it takes in the dataset.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Move {
    pub(crate) staged: String,
    pub(crate) target: String,
    pub(crate) size: u64,
}

/// One change to the folder. They are made in the order of these variants.
#[derive(Debug)]
pub(super) enum ReplayStep<'a> {
    /// Marks the folder as unfinished in its own way.
    Grow(&'a Growth),
    MarkUnfinished,
    Relocate(&'a [Relocation]),
    /// Takes an old file out of sight. `index` tells it from the others that are set aside.
    SetAside {
        name: &'a str,
        index: usize,
    },
    /// Moves files that may arrive in any order.
    Move(Vec<&'a Move>),
    MarkFinished,
    DiscardStagedFiles,
    RemoveJournal,
}

impl Journal {
    /// A journal may be somebody else's work, so one with a name that leads out is refused.
    pub(super) fn parse(content: &[u8]) -> Result<Self> {
        let path = staged_path(JOURNAL);
        let parsed = serde_json::from_slice::<Self>(content);
        if !matches!(parsed, Ok(Self { version: GROWTH_VERSION, growth: Some(_), .. })) {
            check_version(content).map_err(|error| error.in_file(&path))?;
        }
        if let Ok(journal) = parsed
            && journal.has_plain_names()
        {
            return Ok(journal);
        }
        Err(Error::corrupt(format!("{path} is damaged; remove {STAGE_FOLDER} and build again")))
    }

    fn has_plain_names(&self) -> bool {
        let is_sound =
            |file: &Relocation| is_plain_name(&file.source) && is_replaced_name(&file.target);
        self.moves.iter().all(|file| is_plain_name(&file.staged) && is_our_name(&file.target))
            && self.removals.iter().all(|name| is_our_name(name))
            && self.relocations.iter().all(is_sound)
            && self.growth.as_ref().is_none_or(Growth::has_plain_names)
    }

    /// Fails unless every file to be moved is staged and whole, and has a name of its own.
    pub(super) fn check(&self, staged_files: &Listing) -> Result<()> {
        if let Some(file) = self.relocations.iter().find(|file| !is_replaced_name(&file.target)) {
            return Err(Error::invalid(format!("{:?} cannot name a file", file.target)));
        }
        let mut targets = HashSet::new();
        let tails =
            self.growth.iter().flat_map(|growth| &growth.appends).map(|append| &append.tail);
        for Move { staged, target, size } in self.moves.iter().chain(tails) {
            if !is_our_name(target) || !targets.insert(target) {
                let why = format!("{target:?} cannot name a file of the dataset");
                return Err(Error::invalid(why));
            }
            if staged_files.find(staged).map(|file| staged_files.size(file)) != Some(*size) {
                return Err(Error::not_found(format!(
                    "the data for {target} is gone from {STAGE_FOLDER}; run the command again"
                )));
            }
        }
        Ok(())
    }

    pub(super) fn replay(&self, stage: &Stage) -> Result<()> {
        for step in self.remaining_steps(stage)? {
            step.perform(stage)?;
        }
        Ok(())
    }

    /// What is left to do, judging by the files that are still staged.
    pub(super) fn remaining_steps(&self, stage: &Stage) -> Result<Vec<ReplayStep<'_>>> {
        let staged = stage.staged_files()?;
        let mut waiting = Vec::new();
        for file in &self.moves {
            // A target may be an old file or half a copy, so it counts only once its source is gone.
            if staged.find(&file.staged).is_some() || stage.staged_size(&file.staged)?.is_some() {
                waiting.push(file);
            } else {
                check_arrived(stage, &file.target, file.size)?;
            }
        }

        drop(staged);

        let mut steps = Vec::new();
        if !waiting.is_empty() {
            match &self.growth {
                None => steps.push(ReplayStep::MarkUnfinished),
                // No file moves until every shard has grown.
                Some(growth) if waiting.len() == self.moves.len() => {
                    steps.push(ReplayStep::Grow(growth))
                }
                Some(_) => {}
            }
            if !self.relocations.is_empty() {
                steps.push(ReplayStep::Relocate(&self.relocations));
            }
            for (index, name) in self.old_files(&waiting, stage).into_iter().enumerate() {
                steps.push(ReplayStep::SetAside { name, index });
            }
            match waiting[..] {
                // The card must arrive before the other files, and the manifest after them.
                [first, ref between @ .., last] if stage.folder().is_remote() => {
                    steps.extend([vec![first], between.to_vec(), vec![last]].map(ReplayStep::Move));
                }
                _ => steps.extend(waiting.iter().map(|file| ReplayStep::Move(vec![file]))),
            }
        }
        steps.push(ReplayStep::MarkFinished);
        steps.push(ReplayStep::DiscardStagedFiles);
        steps.push(ReplayStep::RemoveJournal);
        Ok(steps)
    }

    /// The files that go before any new one comes, so that no reader finds old and new shards.
    fn old_files<'a>(&'a self, waiting: &[&'a Move], stage: &Stage) -> Vec<&'a str> {
        let mut names = Vec::new();
        // With no lock, a file that will be replaced has to stay until then: another process may be
        // replaying too, and it could be its new shard.
        if stage.is_locked() {
            let targets = waiting.iter().map(|file| file.target.as_str());
            names.extend(targets.filter(|name| ![CARD, MANIFEST].contains(name)));
        }
        names.extend(self.removals.iter().map(String::as_str));
        names
    }
}

impl ReplayStep<'_> {
    pub(super) fn perform(&self, stage: &Stage) -> Result<()> {
        match self {
            Self::Grow(growth) => growth.perform(stage),
            Self::MarkUnfinished => stage.mark_unfinished(),
            Self::Relocate(files) => {
                let threads = if stage.folder().is_remote() { PARALLEL_COPIES } else { 1 };
                try_map(*files, threads, |file| file.perform(stage)).map(drop)
            }
            Self::SetAside { name, index } => set_aside(stage, name, *index),
            Self::Move(files) => {
                try_map(files, PARALLEL_COPIES, |file| file.perform(stage)).map(drop)
            }
            Self::MarkFinished => stage.destination.remove(UNFINISHED),
            Self::DiscardStagedFiles => stage.discard(|name| name != JOURNAL),
            Self::RemoveJournal => stage.destination.remove(&staged_path(JOURNAL)),
        }
    }
}

impl Move {
    fn perform(&self, stage: &Stage) -> Result<()> {
        rename(stage, &staged_path(&self.staged), &self.target, self.size)
    }
}

impl Relocation {
    fn perform(&self, stage: &Stage) -> Result<()> {
        let Self { source, target, size } = self;
        let Some(root) = stage.destination.local_path() else {
            return rename(stage, source, target, *size);
        };
        let path = root.join(source);
        if lies_inside(&path, root) {
            rename(stage, source, target, *size)?;
        } else {
            check_arrived(stage, target, *size)?;
        }
        remove_empty_folders(&path, root);
        Ok(())
    }
}

/// Renames a file, unless that has been done.
fn rename(stage: &Stage, from: &str, target: &str, size: u64) -> Result<()> {
    let moved = if stage.folder().is_remote() && size > MAX_STORE_COPY_BYTES {
        download_and_upload(stage, from, target, size)
    } else {
        stage.destination.rename(from, target)
    };
    // Another process that replays the journal may have come first.
    if let Err(error) = &moved
        && error.kind() != ErrorKind::Cancelled
        && matches!(stage.folder().try_open(from), Ok(None))
    {
        return check_arrived(stage, target, size);
    }
    moved
}

fn download_and_upload(stage: &Stage, from: &str, target: &str, size: u64) -> Result<()> {
    let source = stage.folder().open(from)?;
    let mut copy = stage.destination.create(target)?;
    source.copy_to(&mut copy, stage.context.cancel())?;
    copy.commit()?;
    if stage.folder().open(target)?.len() != size {
        let why = format!("the store's copy of {target} is not whole; run the command again");
        return Err(Error::new(ErrorKind::Network, why));
    }
    stage.destination.remove(from)
}

fn check_arrived(stage: &Stage, target: &str, size: u64) -> Result<()> {
    match stage.folder().try_open(target)? {
        Some(file) if file.len() == size => Ok(()),
        _ => Err(Error::corrupt(format!(
            "{target} was lost before it was published; remove {STAGE_FOLDER} and build again"
        ))),
    }
}

/// Whether a name is that of a file in the folder of replaced splits.
pub(super) fn is_replaced_name(name: &str) -> bool {
    name.split_once('/').is_some_and(|(top, rest)| top == REPLACED_FOLDER && is_plain_name(rest))
}

fn is_our_name(name: &str) -> bool {
    is_plain_name(name) || is_replaced_name(name)
}

/// Whether a name from a file on disk stays inside its folder, and out of hidden ones.
pub(super) fn is_plain_name(name: &str) -> bool {
    !name.starts_with('.') && name.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

/// Freeing a large file is slow, so on a disk it is moved to the hidden folder and removed later.
fn set_aside(stage: &Stage, name: &str, index: usize) -> Result<()> {
    let Some(root) = stage.destination.local_path() else {
        return stage.destination.remove(name);
    };
    let path = root.join(name);
    // A manifest may be somebody else's work, and a folder of the dataset a link to elsewhere.
    if lies_inside(&path, root)
        && !path.is_dir()
        && let Err(error) = fs::rename(&path, root.join(staged_path(&format!("old-{index}"))))
        && error.kind() != io::ErrorKind::NotFound
    {
        return Err(error.into());
    }
    remove_empty_folders(&path, root);
    Ok(())
}

/// Removes the empty folders around a file that is gone. A killed writer may have begun to.
fn remove_empty_folders(file: &Path, root: &Path) {
    for folder in file.ancestors().skip(1).take_while(|folder| *folder != root) {
        if folder.exists() && (!lies_inside(folder, root) || fs::remove_dir(folder).is_err()) {
            break;
        }
    }
}

/// Whether the folder of `path` exists, and is inside `root` once links are followed.
pub(super) fn lies_inside(path: &Path, root: &Path) -> bool {
    let Some(folder) = path.parent() else { return false };
    match (folder.canonicalize(), root.canonicalize()) {
        (Ok(folder), Ok(root)) => folder.starts_with(root),
        _ => false,
    }
}
