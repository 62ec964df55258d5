//! The units of a build, and the receipts that say that they are done.
//!
//! A task holds all that it needs, so it can run on any machine. Its id is a hash of that, so a
//! changed input makes a new task and an unchanged one is not redone. It writes its data into the
//! stage under its id, and then its receipt beside that as JSON.
//!
//! The names and the order of serialised fields and variants are part of an id, and receipts outlive
//! a release. A rename keeps the old name with `#[serde(rename)]`, or unfinished builds start over.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::ops::Not;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::cells::Content;
use super::details::VideoDetails;
use super::report::SkippedFile;
use super::segments::SegmentColumn;
use super::source::{CellAddress, Origin};
use super::task_files::TaskFiles;
use super::task_rows::GivenRows;
use super::uncorrected::UncorrectedVideos;
use crate::base::{Error, Result};
use crate::layout::Address;
use crate::shard::ShardSummary;
use crate::video::TrainPreset;
use crate::write::Stage;

/// A file of the source, as the plan saw it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct InputFile {
    pub(super) address: Address,
    /// Relative, and safe to store.
    pub(super) name: String,
    pub(super) size: u64,
    pub(super) version: String,
    /// Set if a cell of the dataset at `address` embeds it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) cell: Option<Box<(Origin, CellAddress)>>,
}

/// Stores one external file, which lies beside the shards.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct FileTask {
    pub(super) input: InputFile,
    pub(super) is_video: bool,
    pub(super) preset: Option<TrainPreset>,
    /// Whether videos are read with `strict` off.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(super) lenient: bool,
    /// Set if it is checked as sound.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(super) is_sound: bool,
}

impl FileTask {
    pub(super) fn content(&self) -> Content {
        if self.is_video {
            Content::Video
        } else if self.is_sound {
            Content::Sound
        } else {
            Content::Any
        }
    }
}

/// What becomes of a file that a row names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum FilePlan {
    Embed(InputFile),
    /// It stays where it is, and the cell holds this link.
    Link(InputFile, String),
    /// It is stored in the dataset's folder under this name.
    #[serde(rename = "Beside")]
    External(FileTask, String),
}

impl FilePlan {
    pub(super) fn input(&self) -> &InputFile {
        match self {
            Self::Embed(input)
            | Self::Link(input, _)
            | Self::External(FileTask { input, .. }, _) => input,
        }
    }
}

/// The rows of one shard.
#[derive(Serialize, Deserialize)]
pub(super) enum TaskRows<'a> {
    /// Rows whose cells are all links.
    Given(GivenRows<'a>),
    /// These rows of one split of a dataset.
    Stored(Origin, Vec<usize>),
}

/// Writes one shard.
#[derive(Serialize, Deserialize)]
pub(super) struct ShardTask<'a> {
    /// The split and the first row, which keep two shards of equal rows apart.
    #[serde(rename = "place")]
    pub(super) start: (String, usize),
    /// The dataset's Arrow schema, as a stream of no batches.
    #[serde(with = "serde_bytes")]
    pub(super) schema: Vec<u8>,
    /// The columns of videos that get columns of details.
    pub(super) detailed: Vec<String>,
    pub(super) preset: Option<TrainPreset>,
    pub(super) rows: TaskRows<'a>,
    pub(super) files: TaskFiles<'a>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) cuts: Option<TaskCuts>,
    /// Whether videos are read with `strict` off.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(super) lenient: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(super) checks_sound: bool,
}

/// What a shard's task cuts from its files.
#[derive(Serialize, Deserialize)]
pub(super) struct TaskCuts {
    pub(super) columns: Vec<SegmentColumn>,
    /// How much progress each row is.
    pub(super) row_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Task<'a> {
    File(FileTask),
    Shard(ShardTask<'a>),
}

/// Hashed into every id. Change it when the same task would write other bytes than before, so that
/// a build does not resume on shards that it would not have written.
const TASK_VERSION: &str = "0.1.0";

/// What follows a task's id in the name of its receipt.
pub(super) const RECEIPT_SUFFIX: &str = ".json";

/// The name of a task's data in the stage.
pub(super) fn id_of(task: &impl Serialize) -> Result<String> {
    let mut hasher = BufWriter::new(HashWriter(Xxh3::new()));
    rmp_serde::encode::write_named(&mut hasher, &(TASK_VERSION, task)).map_err(Error::invalid)?;
    hasher.flush()?;
    Ok(format!("{:032x}", hasher.get_ref().0.digest128()))
}

struct HashWriter(Xxh3);

impl Write for HashWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Written once a task's data is durable, to say that the task is done.
pub(super) trait Receipt: Serialize + DeserializeOwned {
    /// The size of the data, if the task left any.
    fn size(&self) -> Option<u64>;

    fn has_skipped(&self) -> bool;

    /// Gives `None` if the task must run again: its receipt or its data is missing or damaged, or it
    /// skipped something and this run may not.
    fn load(stage: &Stage, id: &str, skip_bad: bool) -> Result<Option<Self>> {
        let Some(json) = stage.read(&format!("{id}{RECEIPT_SUFFIX}"))? else { return Ok(None) };
        let Ok(receipt) = serde_json::from_slice::<Self>(&json) else { return Ok(None) };
        if receipt.has_skipped() && !skip_bad {
            return Ok(None);
        }
        if let Some(size) = receipt.size()
            && stage.staged_size(id)? != Some(size)
        {
            return Ok(None);
        }
        Ok(Some(receipt))
    }

    fn save(&self, stage: &Stage, id: &str) -> Result<()> {
        let json = serde_json::to_vec(self).map_err(Error::invalid)?;
        stage.write(&format!("{id}{RECEIPT_SUFFIX}"), &json)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum FileReceipt {
    Stored {
        size: u64,
        details: Option<VideoDetails>,
        /// As a `FileCheck` has it. The first release recorded none.
        #[serde(default)]
        checksum: Option<String>,
    },
    Bad {
        reason: String,
    },
}

impl Receipt for FileReceipt {
    fn size(&self) -> Option<u64> {
        if let Self::Stored { size, .. } = self { Some(*size) } else { None }
    }

    fn has_skipped(&self) -> bool {
        matches!(self, Self::Bad { .. })
    }
}

/// By its name in the dataset, the id of each external file's task and the file's size.
pub(super) type ExternalFiles = BTreeMap<String, (String, u64)>;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct ShardReceipt {
    /// `None` if every row was left out.
    pub(super) shard: Option<ShardSummary>,
    /// The external files that its rows link to.
    #[serde(rename = "beside")]
    pub(super) external: ExternalFiles,
    pub(super) skipped: Vec<SkippedFile>,
    #[serde(default)]
    pub(super) uncorrected: UncorrectedVideos,
}

impl Receipt for ShardReceipt {
    fn size(&self) -> Option<u64> {
        self.shard.as_ref().map(|shard| shard.size)
    }

    fn has_skipped(&self) -> bool {
        !self.skipped.is_empty()
    }
}
