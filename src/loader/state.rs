//! A loader's place in an epoch, in a form that can be saved.

use serde::{Deserialize, Serialize};

use super::options::Settings;
use super::plan::LoaderPlan;
use crate::base::{Error, Result};

const VERSION: u32 = 1;

/// Which of several processes that serve one rank this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Share {
    pub(super) index: usize,
    pub(super) count: usize,
}

impl Default for Share {
    fn default() -> Self {
        Self { index: 0, count: 1 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Position {
    pub(super) epoch: u64,
    pub(super) next_batch: usize,
    pub(super) share: Share,
}

impl Position {
    /// Where a worker begins. What is left of a whole rank's epoch can be shared out in any way.
    pub(super) fn for_share(self, share: Share) -> Result<Self> {
        match self.share {
            same if same == share => Ok(self),
            Share { count: 1, .. } => {
                Ok(Self { next_batch: self.next_batch.saturating_add(share.index), share, ..self })
            }
            Share { index, count } => {
                Err(Error::invalid(format!("the state is that of worker {index} of {count}")))
            }
        }
    }
}

/// A checkpoint of a [`ClipLoader`](super::ClipLoader), to store with serde.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoaderState {
    version: u32,
    #[serde(flatten)]
    position: Position,
    data: String,
    settings: Settings,
}

impl LoaderState {
    pub(super) fn new(recipe: &LoaderPlan, position: Position) -> Self {
        Self {
            version: VERSION,
            position,
            data: recipe.fingerprint().to_owned(),
            settings: recipe.options.settings.clone(),
        }
    }

    pub(super) fn position_in(&self, recipe: &LoaderPlan) -> Result<Position> {
        if self.version > VERSION {
            return Err(Error::unsupported(format!(
                "the loader's state has version {}; upgrade reelset",
                self.version
            )));
        }
        let [saved, own] =
            [&self.settings, &recipe.options.settings].map(|settings| serde_json::json!(settings));
        if let Some((name, value)) =
            own.as_object().into_iter().flatten().find(|(name, value)| saved[*name] != **value)
        {
            return Err(Error::invalid(format!(
                "the state was saved with {name} = {}, but this loader has {value}",
                saved[name]
            )));
        }
        if self.data != recipe.fingerprint() {
            return Err(Error::invalid(
                "the state was saved for other data: another dataset, selection or list of pairs",
            ));
        }
        Ok(self.position)
    }
}
