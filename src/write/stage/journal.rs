//! The last step of a write, recorded first so that whoever comes next can complete it.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{FOLDER, Stage, staged};
use crate::base::{Cancel, Error, Result, try_map};
use crate::shard::{CARD, MANIFEST, UNFINISHED, check_version};

pub(super) const JOURNAL: &str = "journal.json";
/// A store renames by copying, which takes a while, so it is given several files at once.
const COPIES: usize = 16;
/// S3 copies no larger object by itself.
const LARGEST_COPY: u64 = 5_000_000_000;

/// A staged file and the name that it takes in the dataset.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Move {
    pub(crate) staged: String,
    pub(crate) target: String,
    pub(crate) size: u64,
}

impl Move {
    fn perform(&self, stage: &Stage) -> Result<()> {
        let from = staged(&self.staged);
        let carry = || {
            let mut copy = stage.destination.create(&self.target)?;
            let file = stage.folder().open(&from)?;
            // Once the journal is written, the step is seen through.
            file.copy_to(&mut copy, &Cancel::new())?;
            copy.commit()?;
            stage.destination.remove(&from)
        };
        let is_too_large = stage.folder().is_remote() && self.size > LARGEST_COPY;
        match if is_too_large { carry() } else { stage.destination.rename(&from, &self.target) } {
            // Another process that replays the journal may have come first.
            Err(_) if matches!(stage.staged_size(&self.staged), Ok(None)) => {
                self.check_arrived(stage)
            }
            other => other,
        }
    }

    fn check_arrived(&self, stage: &Stage) -> Result<()> {
        let Self { target, size, .. } = self;
        if stage.folder().try_open(target)?.is_some_and(|file| file.len() == *size) {
            return Ok(());
        }
        Err(Error::corrupt(format!(
            "{target} was lost before it was published; remove {FOLDER} and build again"
        )))
    }
}

/// Renames and removals only, so it needs no free space, and can be replayed any number of times.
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

/// Whether a name from a file on disk stays inside its folder, and out of hidden ones.
pub(super) fn is_plain(name: &str) -> bool {
    !name.starts_with('.') && name.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

impl Journal {
    pub(super) fn parse(content: &[u8]) -> Result<Self> {
        check_version(content).map_err(|error| error.in_file(staged(JOURNAL)))?;
        let names_are_plain = |journal: &Self| {
            let moved = journal.moves.iter().flat_map(|one| [&one.staged, &one.target]);
            moved.chain(&journal.removals).all(|name| is_plain(name))
        };
        serde_json::from_slice(content).ok().filter(names_are_plain).ok_or_else(|| {
            Error::corrupt(format!(
                "{} is damaged; remove {FOLDER} and build again",
                staged(JOURNAL)
            ))
        })
    }

    pub(super) fn replay(&self, stage: &Stage) -> Result<()> {
        let present = stage.staged_sizes()?;
        let (waiting, moved): (Vec<&Move>, Vec<&Move>) =
            self.moves.iter().partition(|one| present.contains_key(&one.staged));
        moved.into_iter().try_for_each(|one| one.check_arrived(stage))?;
        if let Some((last, others)) = waiting.split_last() {
            stage.mark_unfinished()?;
            // Old shards go before new ones come, so that no reader finds both. With no lock that
            // is too risky: another process may be replaying too, and its new shard would go.
            let replaced = waiting.iter().map(|one| &one.target).filter(|_| stage.is_locked());
            let old = replaced.filter(|name| ![CARD, MANIFEST].contains(&name.as_str()));
            for (place, name) in old.chain(&self.removals).enumerate() {
                stage.set_aside(name, place)?;
            }
            let (card, files) = others.split_at(others.len().min(1));
            let threads = if stage.folder().is_remote() { COPIES } else { 1 };
            for step in [card, files, &[*last]] {
                try_map(step, threads, |one| one.perform(stage))?;
            }
        }
        stage.destination.remove(UNFINISHED)?;
        stage.discard(|name| name != JOURNAL)?;
        stage.destination.remove(&staged(JOURNAL))
    }

    /// Fails unless every file to be moved is staged and whole.
    pub(super) fn check(&self, present: &HashMap<String, u64>) -> Result<()> {
        let mut targets = HashSet::new();
        for Move { staged, target, size } in &self.moves {
            if !is_plain(target) || !targets.insert(target) {
                return Err(Error::invalid(format!(
                    "{target:?} cannot name a file of the dataset"
                )));
            }
            if present.get(staged) != Some(size) {
                let why =
                    format!("the data for {target} is gone from {FOLDER}; run the command again");
                return Err(Error::not_found(why));
            }
        }
        Ok(())
    }
}
