//! LeRobot datasets: a table of a robot's steps, with its cameras in video files beside it.
//!
//! `meta/info.json` marks one, and `info` reads it. In v2.0 and v2.1 each episode has a table and
//! videos of its own. In v3.0 episodes share them, and `episodes` reads where each one lies.
//! `records` reads the small tables under `meta/` in either version's form, `data_files` finds the
//! tables of steps, and `stats` reads the statistics when they are asked for. `depth` turns the
//! samples of a depth camera into distances. No video is opened here, and `videos/` is never listed.

mod data_files;
mod depth;
mod episodes;
mod info;
mod records;
mod stats;

use std::collections::BTreeMap;

pub(crate) use episodes::{ListedEpisode, VideoId, VideoSpan};
pub(crate) use info::{CameraKind, RobotInfo, StepCamera};
pub(crate) use records::Records;

use crate::base::{Error, ErrorKind, Result};
use crate::shard::ShardFile;
use crate::storage::{Context, Folder};

/// What the files under `meta/` say.
pub(crate) struct RobotLayout {
    pub(crate) root: Folder,
    pub(crate) info: RobotInfo,
    /// By rising number.
    pub(crate) episodes: Vec<ListedEpisode>,
    /// The text of each `task_index`.
    pub(crate) tasks: BTreeMap<usize, String>,
}

/// The tables of steps, in order.
pub(crate) struct StepTables {
    pub(crate) files: Vec<ShardFile>,
    /// How many rows each has by the list of episodes, if that is to spare asking for each footer.
    pub(crate) row_counts: Option<Vec<usize>>,
}

impl RobotLayout {
    pub(super) fn read(root: Folder, info: RobotInfo, context: &Context) -> Result<Self> {
        root.look_ahead(&[records::tasks_file(&info)]);
        let episodes = episodes::read(&root, &info, context).map_err(with_recording_hint)?;
        let tasks = records::tasks(&root, &info, context)?;
        Ok(Self { root, info, episodes, tasks })
    }

    /// All that the list of episodes says of each, but for its statistics.
    pub(crate) fn episode_records(&self, context: &Context) -> Result<Records> {
        records::episodes(&self.root, &self.info, &|name| !name.starts_with("stats/"), context)
    }
}

/// Adds the usual cause to the error for a Parquet file that has no footer.
pub(crate) fn with_recording_hint(error: Error) -> Error {
    if error.kind() == ErrorKind::Corrupt && error.reason().ends_with("footer is missing") {
        return error.followed_by("; a recording that ends before finalize() leaves such a file");
    }
    error
}
