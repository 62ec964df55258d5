//! The list of episodes: how long each is said to be, and where its frames lie.
//!
//! These are claims. The tables of steps decide which rows an episode has.

use std::ops::Range;

use serde_json::Value as Json;

use super::RobotLayout;
use super::info::{RobotInfo, StepCamera};
use super::records::{self, Records, number, whole_number};
use crate::base::{Error, Result};
use crate::shard::path_in;
use crate::storage::{Context, Folder};

/// One video file of a dataset. In v2, `file` is the episode's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct VideoId {
    pub(super) camera: usize,
    pub(super) chunk: usize,
    pub(super) file: usize,
}

/// Where one camera's frames of one episode lie, in seconds of a file.
#[derive(Clone, Copy, Debug)]
pub(crate) struct VideoSpan {
    pub(crate) file: VideoId,
    pub(crate) from: f64,
    /// Where the next episode may begin. It is infinite if the file has only this one.
    pub(crate) to: f64,
}

pub(crate) struct ListedEpisode {
    pub(crate) index: usize,
    pub(crate) length: Option<usize>,
    /// From `dataset_from_index` to `dataset_to_index`.
    pub(crate) rows: Option<Range<usize>>,
    pub(crate) tasks: Vec<String>,
    /// The chunk and the number of its table of steps, in v3.
    pub(super) data_file: Option<(usize, usize)>,
    /// For each camera, in v3.
    spans: Vec<Option<VideoSpan>>,
}

/// The columns that place the episodes in one camera's videos.
struct SpanColumns<'a> {
    camera: usize,
    chunk: &'a [Json],
    file: &'a [Json],
    from: &'a [Json],
    to: &'a [Json],
}

impl<'a> SpanColumns<'a> {
    fn of(camera: &StepCamera, records: &'a Records) -> Self {
        let column = |name: &str| records.column(&format!("videos/{}/{name}", camera.name));
        Self {
            camera: camera.number,
            chunk: column("chunk_index"),
            file: column("file_index"),
            from: column("from_timestamp"),
            to: column("to_timestamp"),
        }
    }

    fn span(&self, record: usize) -> Option<VideoSpan> {
        let chunk = whole_number(self.chunk.get(record)?)?;
        let file = whole_number(self.file.get(record)?)?;
        Some(VideoSpan {
            file: VideoId { camera: self.camera, chunk, file },
            from: number(self.from.get(record)?)?,
            to: self.to.get(record).and_then(number).unwrap_or(f64::INFINITY),
        })
    }
}

/// The episodes by rising number.
pub(super) fn read(
    root: &Folder,
    info: &RobotInfo,
    context: &Context,
) -> Result<Vec<ListedEpisode>> {
    let is_needed = |name: &str| {
        matches!(name, "episode_index" | "length" | "tasks")
            || ["dataset_", "data/", "videos/"].iter().any(|prefix| name.starts_with(prefix))
    };
    let records = records::episodes(root, info, &is_needed, context)?;
    let cameras = info.cameras.iter().filter(|_| info.shares_files);
    let spans = Vec::from_iter(cameras.map(|camera| SpanColumns::of(camera, &records)));
    let mut episodes = Vec::with_capacity(records.len);
    for record in 0..records.len {
        let whole = |name: &str| records.column(name).get(record).and_then(whole_number);
        let Some(index) = whole("episode_index") else {
            let error = Error::corrupt(format!("entry {record} has no episode_index"));
            return Err(error.in_file(path_in(root, records::episodes_location(info))));
        };
        let bounds = whole("dataset_from_index").zip(whole("dataset_to_index"));
        let tasks = records.column("tasks").get(record).and_then(Json::as_array);
        let tasks = tasks.into_iter().flatten().filter_map(Json::as_str);
        episodes.push(ListedEpisode {
            index,
            length: whole("length"),
            rows: bounds.map(|(from, to)| from..to),
            tasks: tasks.map(str::to_owned).collect(),
            data_file: whole("data/chunk_index").zip(whole("data/file_index")),
            spans: spans.iter().map(|columns| columns.span(record)).collect(),
        });
    }
    episodes.sort_by_key(|episode| episode.index);
    Ok(episodes)
}

impl RobotLayout {
    /// Where the episodes are listed, as messages name it.
    pub(crate) fn episodes_location(&self) -> String {
        path_in(&self.root, records::episodes_location(&self.info))
    }

    /// Each entry that the list has for an episode, which should be one.
    pub(crate) fn entries_of(&self, episode: usize) -> &[ListedEpisode] {
        let start = self.episodes.partition_point(|listed| listed.index < episode);
        let end = self.episodes.partition_point(|listed| listed.index <= episode);
        &self.episodes[start..end]
    }

    pub(crate) fn video_span(&self, episode: usize, camera: &StepCamera) -> Result<VideoSpan> {
        if !self.info.shares_files {
            let chunk = episode / self.info.chunks_size;
            let file = VideoId { camera: camera.number, chunk, file: episode };
            return Ok(VideoSpan { file, from: 0.0, to: f64::INFINITY });
        }
        let why = match self.entries_of(episode) {
            [only] if let Some(span) = only.spans[camera.number] => return Ok(span),
            [] => "it is not listed, so its place in the videos is unknown",
            [_] => "its entry does not say where it lies in this camera's videos",
            _ => "it is listed more than once, so its place in the videos is unknown",
        };
        let error = Error::corrupt(format!("episode {episode}: {why}"));
        Err(error.in_file(self.episodes_location()).in_column(&camera.name))
    }
}
