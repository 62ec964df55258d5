//! A loader's position in an epoch, in a form that can be saved.
//!
//! A state holds no order and no random numbers, since both follow from the settings and the epoch.
//! It holds the settings and a fingerprint of the data only so that a loader which would give other
//! batches refuses it. Rank 0's state serves every rank, since ranks hand out their batches in step.
//! The serialised names in this file are a stored format, and must not change.

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::order::EarlierRun;
use super::plan::LoaderPlan;
use super::settings::Settings;
use crate::base::{Error, Result};

/// Version 2 adds the runs on other numbers of ranks. A state that has none stays at version 1.
const VERSION: u32 = 2;
/// Resuming on another number of ranks works through each of the earlier ones.
const MAX_EARLIER_RANKS: usize = 1 << 16;

/// Which of several processes that serve one rank this is, such as a worker of a torch
/// `DataLoader`.
///
/// It gives every `count`-th batch of the rank, from the one at `index`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename = "Share")]
pub(super) struct WorkerShare {
    pub(super) index: usize,
    pub(super) count: usize,
}

impl Default for WorkerShare {
    fn default() -> Self {
        Self { index: 0, count: 1 }
    }
}

/// The batch that a loader hands out next.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename = "Position")]
pub(super) struct EpochPosition {
    pub(super) epoch: u64,
    /// It counts all batches of the rank, those of other workers too.
    pub(super) next_batch: usize,
    pub(super) share: WorkerShare,
    /// What ran of this epoch on other numbers of ranks. `next_batch` counts what came after.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) earlier: Vec<EarlierRun>,
}

impl EpochPosition {
    pub(super) fn start_of(epoch: u64) -> Self {
        Self { epoch, ..Self::default() }
    }

    /// Where a worker begins.
    ///
    /// What is left of a whole rank's epoch can be shared out in any way, but one worker's position
    /// says nothing about the others.
    pub(super) fn for_share(self, share: WorkerShare) -> Result<Self> {
        if self.share == share {
            return Ok(self);
        }
        let WorkerShare { index, count } = self.share;
        if count != 1 {
            return Err(Error::invalid(format!("the state is that of worker {index} of {count}")));
        }
        Ok(Self { next_batch: self.next_batch.saturating_add(share.index), share, ..self })
    }

    /// Where the ranks of another world size begin, if each of `world_size` ranks stood here.
    fn for_other_ranks(mut self, world_size: usize) -> Result<Self> {
        let WorkerShare { index, count } = self.share;
        if count != 1 {
            return Err(Error::invalid(format!(
                "the state is that of worker {index} of {count}, which cannot resume on another \
                 world_size than {world_size}"
            )));
        }
        if self.next_batch > 0 || !self.earlier.is_empty() {
            self.earlier.push(EarlierRun { world_size, batches: self.next_batch });
        }
        Ok(Self { next_batch: 0, ..self })
    }
}

/// A checkpoint of a [`ClipLoader`](super::ClipLoader), to store with serde.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoaderState {
    version: u32,
    #[serde(flatten)]
    position: EpochPosition,
    /// The plan's fingerprint.
    data: String,
    /// The plan's hash of its start and end columns. States of the first release have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    segments: Option<String>,
    settings: Settings,
}

impl LoaderState {
    pub(super) fn new(plan: &LoaderPlan, position: EpochPosition) -> Self {
        let segments = match plan.data.segments_hash() {
            Ok(hash) => hash.map(str::to_owned),
            // A checkpoint that checks less is better than none.
            Err(error) => {
                tracing::warn!(
                    "the loader's state will not notice a change of its start and end columns, \
                     since they cannot be read: {error}"
                );
                None
            }
        };
        Self {
            version: if position.earlier.is_empty() { 1 } else { VERSION },
            position,
            data: plan.fingerprint().to_owned(),
            segments,
            settings: plan.settings().clone(),
        }
    }

    /// Where this plan goes on, if it gives the same clips as the one that the state was saved from.
    pub(super) fn position_in(&self, plan: &LoaderPlan) -> Result<EpochPosition> {
        if self.version > VERSION {
            return Err(Error::unsupported(format!(
                "the loader's state has version {}; upgrade reelset",
                self.version
            )));
        }
        let mut saved = self.settings.clone();
        if saved.rank == 0 {
            saved.rank = plan.settings().rank;
            saved.world_size = plan.settings().world_size;
        }
        // The columns that come along choose no clip, and by default they grow with the dataset.
        saved.columns.clone_from(&plan.settings().columns);
        check_same_settings(&saved, plan.settings())?;
        if self.data != plan.fingerprint() {
            return Err(Error::invalid(
                "the state was saved for other data: another dataset, selection, list of pairs or weights",
            ));
        }
        if let Some(saved) = &self.segments
            && let Some(own) = plan.data.segments_hash()?
            && saved != own
        {
            return Err(Error::invalid(
                "the state was saved for other data: the start or end columns have changed",
            ));
        }

        let mut position = self.position.clone();
        if self.settings.world_size != saved.world_size {
            position = position.for_other_ranks(self.settings.world_size)?;
        }
        if position.earlier.iter().any(|run| !(1..=MAX_EARLIER_RANKS).contains(&run.world_size)) {
            return Err(Error::invalid(format!(
                "a state resumes on another world_size only from 1 to {MAX_EARLIER_RANKS} ranks"
            )));
        }
        Ok(position)
    }
}

/// Compares the settings as JSON, so that the error can name the first one that differs.
fn check_same_settings(saved: &Settings, own: &Settings) -> Result<()> {
    let [Json::Object(saved), Json::Object(own)] = [json!(saved), json!(own)] else {
        unreachable!("a struct serialises as an object")
    };
    // Some settings are left out where they have their default.
    let show = |value: Option<&Json>| value.map_or("its default".to_owned(), Json::to_string);
    for name in own.keys().chain(saved.keys()) {
        let (saved, own) = (saved.get(name), own.get(name));
        if saved != own {
            let advice = match name.as_str() {
                "rank" | "world_size" => "; only the state of rank 0 resumes other ranks",
                _ => "",
            };
            return Err(Error::invalid(format!(
                "the state was saved with {name} = {}, but this loader has {}{advice}",
                show(saved),
                show(own),
            )));
        }
    }
    Ok(())
}
