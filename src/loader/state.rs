//! A loader's position in an epoch, in a form that can be saved.
//!
//! A state holds no order and no random numbers, since both follow from the settings and the epoch.
//! It holds the settings and a fingerprint of the data only so that a loader which would give other
//! batches refuses it. The serialised names in this file are a stored format, and must not change.

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::plan::LoaderPlan;
use super::settings::Settings;
use crate::base::{Error, Result};

const VERSION: u32 = 1;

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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename = "Position")]
pub(super) struct EpochPosition {
    pub(super) epoch: u64,
    /// It counts all batches of the rank, those of other workers too.
    pub(super) next_batch: usize,
    pub(super) share: WorkerShare,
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
        let segments = match plan.segments_hash() {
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
            version: VERSION,
            position,
            data: plan.fingerprint().to_owned(),
            segments,
            settings: plan.settings().clone(),
        }
    }

    /// The saved position, if this plan gives the same batches as the one that it was saved from.
    pub(super) fn position_in(&self, plan: &LoaderPlan) -> Result<EpochPosition> {
        if self.version > VERSION {
            return Err(Error::unsupported(format!(
                "the loader's state has version {}; upgrade reelset",
                self.version
            )));
        }
        check_same_settings(&self.settings, plan.settings())?;
        if self.data != plan.fingerprint() {
            return Err(Error::invalid(
                "the state was saved for other data: another dataset, selection or list of pairs",
            ));
        }
        if let Some(saved) = &self.segments
            && let Some(own) = plan.segments_hash()?
            && saved != own
        {
            return Err(Error::invalid(
                "the state was saved for other data: the start or end columns have changed",
            ));
        }
        Ok(self.position)
    }
}

/// Compares the settings as JSON, so that the error can name the first one that differs.
fn check_same_settings(saved: &Settings, own: &Settings) -> Result<()> {
    let saved = json!(saved);
    let Json::Object(own) = json!(own) else { unreachable!("a struct serialises as an object") };
    for (name, value) in &own {
        if saved[name] != *value {
            return Err(Error::invalid(format!(
                "the state was saved with {name} = {}, but this loader has {value}",
                saved[name]
            )));
        }
    }
    Ok(())
}
