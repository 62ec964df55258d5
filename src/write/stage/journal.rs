//! The last step of a write, recorded first so that whoever comes next can complete it.
//!
//! A journal lists renames and removals only, so it needs no free space. It is never updated: a file
//! that is no longer staged has been moved. From that, [`Journal::remaining_steps`] works out what is
//! left to do, so a journal can be replayed any number of times, and after a kill at any point.
//! Its field names are part of the stored format.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::{JOURNAL, STAGE_FOLDER, Stage, staged_path};
use crate::base::{Cancel, Error, Result, try_map};
use crate::shard::{CARD, MANIFEST, UNFINISHED, check_version};

/// A store renames by copying, which takes a while, so it is given several files at once.
const PARALLEL_COPIES: usize = 16;
/// S3 copies no larger object by itself.
const MAX_STORE_COPY_BYTES: u64 = 5_000_000_000;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Journal {
    pub(super) version: u32,
    /// Names the command, so that a rerun can tell that its work is done.
    pub(super) job: Option<String>,
    /// The card comes first, and the manifest last.
    pub(super) moves: Vec<Move>,
    /// Files of the old dataset that the new one has no use for.
    pub(super) removals: Vec<String>,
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
    MarkUnfinished,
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
        check_version(content).map_err(|error| error.in_file(&path))?;
        if let Ok(journal) = serde_json::from_slice::<Self>(content)
            && journal.has_plain_names()
        {
            return Ok(journal);
        }
        Err(Error::corrupt(format!("{path} is damaged; remove {STAGE_FOLDER} and build again")))
    }

    fn has_plain_names(&self) -> bool {
        self.moves.iter().all(|file| is_plain_name(&file.staged) && is_plain_name(&file.target))
            && self.removals.iter().all(|name| is_plain_name(name))
    }

    /// Fails unless every file to be moved is staged and whole, and has a name of its own.
    pub(super) fn check(&self, staged_sizes: &HashMap<String, u64>) -> Result<()> {
        let mut targets = HashSet::new();
        for Move { staged, target, size } in &self.moves {
            if !is_plain_name(target) || !targets.insert(target) {
                let why = format!("{target:?} cannot name a file of the dataset");
                return Err(Error::invalid(why));
            }
            if staged_sizes.get(staged) != Some(size) {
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
        let staged_sizes = stage.staged_sizes()?;
        let mut waiting = Vec::new();
        for file in &self.moves {
            if staged_sizes.contains_key(&file.staged) {
                waiting.push(file);
            } else {
                file.check_arrived(stage)?;
            }
        }

        let mut steps = Vec::new();
        if !waiting.is_empty() {
            steps.push(ReplayStep::MarkUnfinished);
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
            Self::MarkUnfinished => stage.mark_unfinished(),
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
        let from = staged_path(&self.staged);
        let moved = if stage.folder().is_remote() && self.size > MAX_STORE_COPY_BYTES {
            self.download_and_upload(&from, stage)
        } else {
            stage.destination.rename(&from, &self.target)
        };
        // Another process that replays the journal may have come first.
        if moved.is_err() && matches!(stage.staged_size(&self.staged), Ok(None)) {
            return self.check_arrived(stage);
        }
        moved
    }

    fn download_and_upload(&self, from: &str, stage: &Stage) -> Result<()> {
        let mut copy = stage.destination.create(&self.target)?;
        // Once the journal is written, the step is seen through and cannot be cancelled.
        stage.folder().open(from)?.copy_to(&mut copy, &Cancel::new())?;
        copy.commit()?;
        stage.destination.remove(from)
    }

    fn check_arrived(&self, stage: &Stage) -> Result<()> {
        let Self { target, size, .. } = self;
        match stage.folder().try_open(target)? {
            Some(file) if file.len() == *size => Ok(()),
            _ => Err(Error::corrupt(format!(
                "{target} was lost before it was published; remove {STAGE_FOLDER} and build again"
            ))),
        }
    }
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
    if !lies_inside(&path, root) || path.is_dir() {
        return Ok(());
    }
    if let Err(error) = fs::rename(&path, root.join(staged_path(&format!("old-{index}"))))
        && error.kind() != io::ErrorKind::NotFound
    {
        return Err(error.into());
    }
    // The folders that this has left empty go too.
    for folder in path.ancestors().skip(1) {
        if folder == root || fs::remove_dir(folder).is_err() {
            break;
        }
    }
    Ok(())
}

/// Whether the folder of `path` exists, and is inside `root` once links are followed.
fn lies_inside(path: &Path, root: &Path) -> bool {
    let Some(folder) = path.parent() else { return false };
    match (folder.canonicalize(), root.canonicalize()) {
        (Ok(folder), Ok(root)) => folder.starts_with(root),
        _ => false,
    }
}
