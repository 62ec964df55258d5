//! The last step of a write, recorded first so that whoever comes next can complete it.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{FOLDER, Stage, staged};
use crate::dataset::{CARD, MANIFEST, UNFINISHED};
use crate::error::{Error, Result};

pub(super) const JOURNAL: &str = "journal.json";

/// A staged file and the name that it takes in the dataset.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Move {
    pub(crate) staged: String,
    pub(crate) target: String,
    pub(crate) size: u64,
}

/// Renames and removals only, so it needs no free space, and can be replayed any number of times.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Journal {
    /// Names the command, so that a rerun can tell that its work is done.
    pub(super) job: Option<String>,
    /// The manifest comes last.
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
        for Move { target, size, .. } in moved {
            if stage.folder().try_open(target)?.is_none_or(|file| file.len() != *size) {
                return Err(Error::corrupt(format!(
                    "{target} was lost before it was published; remove {FOLDER} and build again"
                )));
            }
        }
        if !waiting.is_empty() {
            stage.mark_unfinished()?;
            // No reader, of ours or not, may find old shards beside new ones.
            let replaced = waiting.iter().map(|one| &one.target);
            let old = replaced.filter(|name| ![CARD, MANIFEST].contains(&name.as_str()));
            for (place, name) in old.chain(&self.removals).enumerate() {
                stage.set_aside(name, place)?;
            }
            for one in waiting {
                stage.destination.rename(&staged(&one.staged), &one.target)?;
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
