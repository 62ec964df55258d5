//! The units of a build. Each holds all that it needs, so it can run on any machine, and is named
//! by a hash of that, so that a changed input makes a new task and an unchanged one is not redone.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::details::Details;
use super::report::SkippedFile;
use super::source::{Address, Origin};
use crate::base::{Error, Result};
use crate::shard::ShardSummary;
use crate::video::TrainPreset;
use crate::write::Stage;

/// A file of the source, as the plan saw it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Input {
    pub(super) address: Address,
    /// Relative, and safe to store.
    pub(super) name: String,
    pub(super) size: u64,
    pub(super) version: String,
}

/// Stores one file beside the shards.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct FileTask {
    pub(super) input: Input,
    pub(super) is_video: bool,
    pub(super) preset: Option<TrainPreset>,
}

/// What becomes of a file that a row names.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum FilePlan {
    Embed(Input),
    /// It stays where it is, and the cell holds this link.
    Link(Input, String),
    /// It is stored in the dataset's folder under this name.
    #[serde(rename = "Beside")]
    External(FileTask, String),
}

impl FilePlan {
    pub(super) fn input(&self) -> &Input {
        match self {
            Self::Embed(input)
            | Self::Link(input, _)
            | Self::External(FileTask { input, .. }, _) => input,
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Rows {
    /// An Arrow stream whose cells are all links.
    Given(#[serde(with = "serde_bytes")] Vec<u8>),
    Stored(Origin, Vec<usize>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct ShardTask {
    /// The split and the first row, which keep two shards of equal rows apart.
    pub(super) place: (String, usize),
    /// The dataset's Arrow schema, as a stream of no batches.
    #[serde(with = "serde_bytes")]
    pub(super) schema: Vec<u8>,
    /// The columns of videos that get columns of details.
    pub(super) detailed: Vec<String>,
    pub(super) preset: Option<TrainPreset>,
    pub(super) rows: Rows,
    /// By the link that the rows hold.
    pub(super) files: BTreeMap<String, FilePlan>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Task {
    File(FileTask),
    Shard(ShardTask),
}

/// Hashed into every id. Change it when the same task would write other bytes than before, so that
/// a build does not resume on shards that it would not have written.
const TASK_VERSION: &str = "0.1.0";

/// The name of a task's files in the stage.
///
/// The serialised names of a task's fields and variants are part of it: a rename keeps the old name
/// with `#[serde(rename)]`, or unfinished builds start over.
pub(super) fn id_of(task: &impl Serialize) -> Result<String> {
    let encoded = rmp_serde::to_vec_named(&(TASK_VERSION, task)).map_err(Error::invalid)?;
    Ok(format!("{:032x}", xxh3_128(&encoded)))
}

/// Written once a task's data is durable, to say that the task is done.
pub(super) trait Receipt: Serialize + DeserializeOwned {
    /// The size of the data, if the task left any.
    fn size(&self) -> Option<u64>;

    fn has_skipped(&self) -> bool;

    /// `None` unless the data is there too, and was written under a rule that `skip_bad` accepts.
    fn load(stage: &Stage, id: &str, skip_bad: bool) -> Result<Option<Self>> {
        let receipt = stage.read(&format!("{id}.json"))?;
        let receipt = receipt.and_then(|json| serde_json::from_slice::<Self>(&json).ok());
        let Some(receipt) = receipt.filter(|receipt| skip_bad || !receipt.has_skipped()) else {
            return Ok(None);
        };
        Ok((receipt.size().is_none() || receipt.size() == stage.staged_size(id)?)
            .then_some(receipt))
    }

    fn save(&self, stage: &Stage, id: &str) -> Result<()> {
        stage.write(&format!("{id}.json"), &serde_json::to_vec(self).map_err(Error::invalid)?)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum FileReceipt {
    Stored { size: u64, details: Option<Details> },
    Bad { reason: String },
}

impl Receipt for FileReceipt {
    fn size(&self) -> Option<u64> {
        if let Self::Stored { size, .. } = self { Some(*size) } else { None }
    }

    fn has_skipped(&self) -> bool {
        matches!(self, Self::Bad { .. })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct ShardReceipt {
    /// `None` if every row was left out.
    pub(super) shard: Option<ShardSummary>,
    /// The files beside the shards that its rows link to: by name, the task and the size.
    pub(super) beside: BTreeMap<String, (String, u64)>,
    pub(super) skipped: Vec<SkippedFile>,
}

impl Receipt for ShardReceipt {
    fn size(&self) -> Option<u64> {
        self.shard.as_ref().map(|shard| shard.size)
    }

    fn has_skipped(&self) -> bool {
        !self.skipped.is_empty()
    }
}
