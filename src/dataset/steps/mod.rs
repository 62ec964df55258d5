//! The steps of a LeRobot dataset: its episodes, windows of steps, and each step's frames.
//!
//! [`Steps`] stands on the dataset's tables, and adds a column for each video camera and one for the
//! task's text. `episodes` finds which rows make each episode, and `window` which rows a list of
//! offsets means. `columns` reads numbers at scattered rows from a cache. `frames` finds a step's
//! frame through a pool of indexes, and `pictures` decodes it on one of a few decoders. `source`
//! makes a [`Dataset`](super::Dataset) of all this, `by_episode` one of whole episodes, and `items`
//! makes lerobot's items.
//!
//! Rows count in the dataset as it was opened.

mod by_episode;
mod columns;
mod episodes;
#[cfg(feature = "video")]
mod frames;
#[cfg(feature = "video")]
mod items;
#[cfg(feature = "video")]
mod pictures;
mod source;
mod window;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ndarray::{ArrayD, Ix3};

pub(super) use by_episode::EpisodeRows;
pub use columns::StepValues;
pub(crate) use columns::{numbers_in, read_stacked};
pub use episodes::Episode;
#[cfg(feature = "video")]
pub use items::{ItemOptions, ItemValue, StepItems};
pub(crate) use source::StepView;
pub(crate) use window::check_tolerance;
#[cfg(feature = "video")]
pub(crate) use {frames::LocatedFrames, window::Window};

use super::rows::Dataset;
use crate::base::{Error, Result};
use crate::format::image;
use crate::format::pixels::Pixels;
use crate::layout::lerobot::{RobotLayout, StepCamera, VideoSpan};
use crate::storage::Context;

/// How far, in seconds, a frame may lie from its step, and an offset from a whole number of steps.
pub(crate) const DEFAULT_TOLERANCE: f64 = 1e-4;
/// The column of each step's task, as text.
pub(crate) const TASK: &str = "task";
pub(crate) const TASK_INDEX: &str = "task_index";
pub(crate) const EPISODE_INDEX: &str = "episode_index";
pub(crate) const TIMESTAMP: &str = "timestamp";

/// What a LeRobot dataset has besides its rows. [`Dataset::steps`] gives it.
pub struct Steps {
    layout: Arc<RobotLayout>,
    /// The stored columns.
    tables: Dataset,
    episodes: Vec<Episode>,
    /// Where the list of episodes disagrees with the tables, as far as opening has shown.
    faults: Vec<Error>,
    /// What the shared caches know this opening of the dataset by.
    id: u64,
    #[cfg(feature = "video")]
    decoders: pictures::DecoderPool,
}

impl fmt::Debug for Steps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Steps({} in {} episodes)", self.tables.len, self.episodes.len())
    }
}

impl Steps {
    fn new(layout: Arc<RobotLayout>, tables: Dataset) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (episodes, faults) = episodes::find(&layout, &tables)?;
        Ok(Self {
            layout,
            tables,
            episodes,
            faults,
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            #[cfg(feature = "video")]
            decoders: pictures::DecoderPool::new(),
        })
    }

    /// The version of LeRobot's format, such as `v3.0`.
    pub fn version(&self) -> &str {
        &self.layout.info.version
    }

    /// Steps a second.
    pub fn fps(&self) -> f64 {
        self.layout.info.fps
    }

    /// The episodes that have steps, in the order of their rows.
    pub fn episodes(&self) -> &[Episode] {
        &self.episodes
    }

    /// The columns that hold a picture for each step.
    pub fn camera_names(&self) -> impl Iterator<Item = &str> {
        self.cameras().iter().map(|camera| camera.name.as_str())
    }

    /// The text of each `task_index`.
    pub fn tasks(&self) -> &BTreeMap<usize, String> {
        &self.layout.tasks
    }

    /// Reads the stored statistics: for each column, measures such as `mean` and `std`.
    ///
    /// Those that v2.1 keeps for each episode are pooled. A dataset may have none.
    pub fn stats(&self) -> Result<BTreeMap<String, BTreeMap<String, ArrayD<f64>>>> {
        self.layout.statistics(self.context())
    }

    /// The text of `meta/info.json`.
    #[doc(hidden)]
    pub fn info_json(&self) -> String {
        self.layout.info.json.to_string()
    }

    /// The list of episodes without its statistics, as the text of a JSON object of columns.
    #[doc(hidden)]
    pub fn episodes_json(&self) -> Result<String> {
        let records = self.layout.episode_records(self.context())?;
        Ok(serde_json::Value::from_iter(records.columns).to_string())
    }

    /// The cameras whose pictures are distances.
    #[doc(hidden)]
    pub fn depth_names(&self) -> impl Iterator<Item = &str> {
        self.cameras().iter().filter(|camera| camera.is_depth()).map(|camera| camera.name.as_str())
    }

    pub(crate) fn cameras(&self) -> &[StepCamera] {
        &self.layout.info.cameras
    }

    pub(crate) fn camera(&self, name: &str) -> Option<&StepCamera> {
        self.cameras().iter().find(|camera| camera.name == name)
    }

    pub(crate) fn layout(&self) -> &RobotLayout {
        &self.layout
    }

    /// The stored columns alone.
    pub(crate) fn tables(&self) -> &Dataset {
        &self.tables
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.layout.root.is_remote()
    }

    pub(crate) fn context(&self) -> &Context {
        self.tables.context()
    }

    pub(crate) fn video_span(&self, episode: &Episode, camera: &StepCamera) -> Result<VideoSpan> {
        self.layout.video_span(episode.index(), camera)
    }

    /// The files that the episodes' frames lie in, from the root.
    pub(crate) fn video_names(&self) -> Vec<String> {
        let mut files = BTreeSet::new();
        for camera in self.cameras().iter().filter(|camera| camera.is_video()) {
            let spans = self.episodes.iter().flat_map(|episode| self.video_span(episode, camera));
            files.extend(spans.map(|span| span.file));
        }
        files.into_iter().map(|file| self.layout.info.video_file(file)).collect()
    }

    /// The text of a step's task, which can change within an episode.
    pub(crate) fn task(&self, row: usize) -> Result<&str> {
        self.task_of(self.numbers(TASK_INDEX, &[row])?[0], row)
    }

    fn task_of(&self, index: f64, row: usize) -> Result<&str> {
        let text = self.tasks().get(&(index as usize)).filter(|_| index as usize as f64 == index);
        text.map(String::as_str).ok_or_else(|| {
            let error = Error::corrupt(format!("the list of tasks has no task {index}"));
            self.tables.locate_error(error, row, TASK_INDEX)
        })
    }

    /// A step's picture from a camera of images: RGB, or distances as they are stored.
    pub(crate) fn image(&self, camera: &StepCamera, row: usize) -> Result<Pixels<Ix3>> {
        self.image_in(if camera.is_depth() { None } else { Some("RGB") }, camera, row)
    }

    /// Without a `mode`, the picture has the channels of its file.
    fn image_in(&self, mode: Option<&str>, camera: &StepCamera, row: usize) -> Result<Pixels<Ix3>> {
        let pixels = match self.tables.blob(row, &camera.name, None)? {
            Some(file) => image::decode(&file, mode, self.context().limits()),
            None => Err(Error::corrupt("this step has no picture")),
        };
        pixels.map_err(|error| self.tables.locate_error(error, row, &camera.name))
    }
}
