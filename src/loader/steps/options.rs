//! What a [`StepLoader`](super::StepLoader) is asked for, besides the options of any loader.

use std::collections::BTreeMap;

use crate::base::{Error, Result};
use crate::dataset::steps::check_tolerance;
use crate::loader::options::LoaderOptions;
use crate::loader::settings::{Placement, Settings, StepSettings};

const DEFAULT_EPISODE_WINDOW: usize = 32;

/// Which steps a [`StepLoader`](super::StepLoader) gives, and which windows around them.
#[derive(Clone, Debug)]
pub struct StepOptions {
    pub(super) settings: StepSettings,
    /// The numbers of the chosen episodes, for those datasets that have a choice.
    pub(super) episodes: BTreeMap<usize, Vec<usize>>,
    pub(super) episode_window: usize,
}

impl Default for StepOptions {
    fn default() -> Self {
        let (settings, episodes) = Default::default();
        Self { settings, episodes, episode_window: DEFAULT_EPISODE_WINDOW }
    }
}

impl StepOptions {
    /// Every step of every episode, with no windows.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives a column's values at these seconds from each step. Each is a whole number of steps.
    #[must_use]
    pub fn with_offsets(
        mut self,
        column: impl Into<String>,
        seconds: impl IntoIterator<Item = f64>,
    ) -> Self {
        self.settings.offsets.insert(column.into(), seconds.into_iter().collect());
        self
    }

    /// Keeps only these episodes of a dataset, which is given by its place among the datasets.
    #[must_use]
    pub fn with_episodes(
        mut self,
        dataset: usize,
        numbers: impl IntoIterator<Item = usize>,
    ) -> Self {
        self.episodes.insert(dataset, numbers.into_iter().collect());
        self
    }

    /// How many seconds a frame may lie from its step, and an offset from a whole number of steps.
    /// The default is 0.0001.
    #[must_use]
    pub fn with_tolerance(mut self, seconds: f64) -> Self {
        self.settings.tolerance = seconds;
        self
    }

    /// Starts no sample at the last so many steps of an episode. Windows still reach them.
    #[must_use]
    pub fn with_drop_last_steps(mut self, value: usize) -> Self {
        self.settings.drop_last_steps = value;
        self
    }

    /// About how many episodes [`Shuffle::Shards`](crate::Shuffle::Shards) mixes at a time. The
    /// default is 32.
    #[must_use]
    pub fn with_episode_window(mut self, value: usize) -> Self {
        self.episode_window = value;
        self
    }

    pub(super) fn check(&self, datasets: usize, options: &LoaderOptions) -> Result<()> {
        if datasets == 0 {
            return Err(Error::invalid("a loader of steps needs at least one dataset"));
        }
        if let Some(dataset) = self.episodes.keys().find(|dataset| **dataset >= datasets) {
            return Err(Error::invalid(format!(
                "episodes are chosen for dataset {dataset}, but there are only {datasets}"
            )));
        }
        check_tolerance(self.settings.tolerance)?;
        // A saved state is JSON, which has no infinity.
        if self.settings.tolerance.is_infinite() {
            return Err(Error::invalid("a loader's tolerance must be finite"));
        }
        if !(1..1 << 31).contains(&self.episode_window) {
            return Err(Error::invalid("the window must be at least 1 episode, and under 2^31"));
        }

        let (settings, default) = (&options.settings, Settings::default());
        if settings.max_short_side.is_some() && settings.size.is_none() {
            return Err(Error::invalid("a range of short_side needs a size"));
        }
        let of_clips = [
            ("cameras", settings.cameras != default.cameras || options.bucket_camera.is_some()),
            ("frames", settings.frames != default.frames || settings.max_frames.is_some()),
            ("audio", settings.audio.is_on),
            ("budget of pixels", settings.has_pixel_budget()),
            ("stride or frame_rate", settings.has_window()),
            ("spread", settings.spread != default.spread),
            ("clips_per_video", settings.clips_per_video != 1),
            ("pairs", options.pairs.is_some()),
            ("buckets", !settings.buckets.is_empty()),
            ("three crops", settings.crop == Some(Placement::Three)),
            ("flip", settings.flip != 0.0),
            ("window", settings.window != default.window),
            ("shuffle_window", settings.shuffle_window != default.shuffle_window),
            ("shuffle_bytes", settings.shuffle_bytes.is_some()),
            ("open_videos", options.open_videos.is_some()),
            ("cache", options.cache.is_some()),
        ];
        match of_clips.iter().find(|(_, is_given)| *is_given) {
            Some((name, _)) => Err(Error::invalid(format!("a loader of steps takes no {name}"))),
            None => Ok(()),
        }
    }
}
