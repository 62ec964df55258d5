//! A LeRobot dataset as the source: its steps as they open, or a row for each episode.
//!
//! Its frames and cuts are made as a task reads them, so the plan only estimates their sizes. The
//! tables' fingerprint does not cover the videos, so the ids of tasks get a digest of those too.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;

use arrow::array::NullArray;
use xxhash_rust::xxh3::xxh3_64;

use crate::base::{Error, Result, format_size, try_map};
use crate::dataset::{Dataset, Episode, Steps};
use crate::feature::FeatureType;
use crate::ingest::options::BuildOptions;
use crate::ingest::progress::Workload;
use crate::layout::MAX_LOOKUPS;
use crate::layout::lerobot::{StepCamera, VideoId};

/// About what a PNG of a camera's picture takes for each pixel, and an array of depths.
const FRAME_BYTES_PER_PIXEL: u64 = 2;

/// The videos of a LeRobot dataset, as they are when a build is planned.
pub(super) struct RobotVideos<'a> {
    steps: &'a Steps,
    /// Each file's size, and how many steps it has. One that cannot be opened is left to its task.
    files: HashMap<VideoId, (u64, u64)>,
}

impl<'a> RobotVideos<'a> {
    pub(super) fn look_up(steps: &'a Steps) -> Result<Self> {
        let mut step_counts = HashMap::<_, u64>::new();
        for episode in steps.episodes() {
            for span in cameras(steps).flat_map(|camera| steps.video_span(episode, camera)) {
                *step_counts.entry(span.file).or_default() += episode.rows().len() as u64;
            }
        }
        let layout = steps.layout();
        let threads = if steps.is_remote() { MAX_LOOKUPS } else { 1 };
        let files = try_map(step_counts, threads, |(file, count)| {
            steps.context().cancel().check()?;
            match layout.root.open(&layout.info.video_file(file)) {
                Ok(video) => Ok((file, (video.len(), count))),
                Err(error) if error.is_about_the_data() => Ok((file, (0, count))),
                Err(error) => Err(error),
            }
        })?;
        Ok(Self { steps, files: files.into_iter().collect() })
    }

    /// It changes with the tasks, the videos' sizes, and the episodes' places in them.
    pub(super) fn digest(&self) -> u64 {
        let steps = self.steps;
        let mut text = format!("{} {}", steps.info_json(), serde_json::json!(steps.tasks()));
        for episode in steps.episodes() {
            for span in cameras(steps).flat_map(|camera| steps.video_span(episode, camera)) {
                let (name, (size, _)) =
                    (steps.layout().info.video_file(span.file), self.files[&span.file]);
                let _ = write!(text, " {name} {size} {} {}", span.from, span.to);
            }
        }
        xxh3_64(text.as_bytes())
    }

    /// What each row of the build has that its scan does not see.
    pub(super) fn workloads(&self, rows: &Dataset, by_episode: bool) -> Result<Vec<Workload>> {
        if by_episode {
            return self.episode_workloads(rows);
        }
        Ok(vec![self.step_workload(); rows.len()])
    }

    /// The images that one step's frames become.
    fn step_workload(&self) -> Workload {
        let mut workload = Workload::default();
        for camera in cameras(self.steps).filter(|camera| self.steps.makes(&camera.name)) {
            workload += Workload::of_file(picture_bytes(camera));
        }
        workload
    }

    /// The files of each episode's row. Its steps take their share of the videos and the tables.
    fn episode_workloads(&self, by_episode: &Dataset) -> Result<Vec<Workload>> {
        let tables = self.steps.tables();
        let images = self.steps.cameras().iter().filter(|camera| !camera.is_video());
        let step_bytes = match tables.storage()? {
            Some((_, bytes)) => bytes / tables.len().max(1) as u64,
            None => images.map(picture_bytes).sum(),
        };
        let features = || by_episode.features().iter().map(|(_, feature)| feature);
        let single = features().filter_map(FeatureType::as_file).count() as u64;
        let listed = features().filter(|feature| feature.has_cells()).count() as u64 - single;
        let workload = |episode: &Episode| {
            let len = episode.rows().len() as u64;
            let mut bytes = step_bytes * len;
            for span in
                cameras(self.steps).flat_map(|camera| self.steps.video_span(episode, camera))
            {
                let (size, step_count) = self.files[&span.file];
                bytes += size / step_count * len;
            }
            Workload { files: single + listed * len, bytes }
        };
        Ok(self.steps.episodes().iter().map(workload).collect())
    }

    /// Warns of what steps take once each of their frames is a file.
    pub(super) fn note_on_images(&self) -> Option<String> {
        let bytes = self.step_workload().bytes.saturating_mul(self.steps.tables().len() as u64);
        let videos = self.files.values().map(|(size, _)| size).sum();
        (bytes > 0).then(|| {
            format!(
                "each frame is stored as an image, which may take {} where the videos take {}; \
                 --episodes keeps the videos",
                format_size(bytes),
                format_size(videos)
            )
        })
    }
}

fn cameras(steps: &Steps) -> impl Iterator<Item = &StepCamera> {
    steps.cameras().iter().filter(|camera| camera.is_video())
}

fn picture_bytes(camera: &StepCamera) -> u64 {
    camera.size.map_or(0, |size| size.pixels()).min(u32::MAX.into()) * FRAME_BYTES_PER_PIXEL
}

/// The dataset with a row for each episode.
pub(super) fn episodes_of(dataset: &Dataset, options: &BuildOptions) -> Result<Dataset> {
    let Some(steps) = dataset.steps() else { return Err(needs_robot()) };
    if options.preset.is_some()
        && let Some(depth) = cameras(steps).find(|camera| camera.is_depth())
    {
        let why = "a preset would destroy the distances in this video; build without one";
        return Err(Error::invalid(why).in_column(&depth.name));
    }
    dataset.by_episode()
}

pub(super) fn needs_robot() -> Error {
    Error::invalid("--episodes needs a LeRobot dataset, and the source has no meta/info.json")
}

/// `rows` with nulls in the columns whose cells would be made by reading them.
pub(super) fn without_made_cells(rows: &Dataset, by_episode: bool) -> Result<Dataset> {
    let mut blanked = rows.clone();
    for (name, feature) in rows.features().iter() {
        if (by_episode && feature.has_cells()) || rows.decodes_frames(name) {
            blanked = blanked.with_column(name, Arc::new(NullArray::new(rows.len())))?;
        }
    }
    Ok(blanked)
}
