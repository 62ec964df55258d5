//! The data of a [`StepLoader`]: the steps of one or several LeRobot datasets.
//!
//! The chosen steps of all datasets, as [`runs`] laid end to end, are the loader's rows. So ranks,
//! epochs and resuming work as for clips. [`outputs`] says what each column gives, and checks that
//! the datasets agree on it. The [`sampler`] reads a window of each column around a step.

mod depth;
mod options;
mod outputs;
mod runs;
mod sampler;

use std::ops::{Deref, Range};
use std::sync::Arc;

pub use options::StepOptions;

use super::ClipLoader;
use super::data::{LoaderData, Sampler};
use super::epoch::Epoch;
use super::options::{GivenWeights, LoaderOptions};
use super::order::Weights;
use super::plan::LoaderPlan;
use super::settings::{Settings, Shuffle};
use crate::base::{Error, Limits, Result, riding_out};
use crate::dataset::Dataset;
use crate::dataset::steps::Steps;
use outputs::Outputs;
use runs::Runs;
use sampler::StepSampler;

/// Decodes batches of a robot's steps from LeRobot datasets.
///
/// Once it is made, it has all the methods of a [`ClipLoader`]. A batch has the clips of each
/// camera, which have one frame unless the camera has offsets. Each column with offsets has a window
/// of steps, and a column `NAME_is_pad` beside it. The column `dataset_index` says which dataset each
/// step is from, and rows count through the datasets laid end to end.
#[derive(Debug)]
pub struct StepLoader(ClipLoader);

impl StepLoader {
    /// Of `options`, those that choose a clip's frames are refused. Its weights are the share of an
    /// epoch that each dataset gets, and after `with_size(None)` each camera keeps its own size.
    pub fn new<'a>(
        datasets: impl IntoIterator<Item = &'a Dataset>,
        steps: &StepOptions,
        options: &LoaderOptions,
    ) -> Result<Self> {
        let datasets = Vec::from_iter(datasets);
        options.check()?;
        steps.check(datasets.len(), options)?;
        let read = || StepData::new(&datasets, steps, &options.settings);
        let data = Arc::new(riding_out(options.max_outage, read)?);

        let mut options = options.clone();
        let weights = match options.weights.take() {
            Some(GivenWeights::Values(shares)) => {
                Some(Weights::of_datasets(shares, data.runs.of_each_dataset(datasets.len()))?)
            }
            Some(GivenWeights::Column(_)) => {
                return Err(Error::invalid("weights are one number for each dataset"));
            }
            None => None,
        };
        let settings = &mut options.settings;
        settings.columns = Some(data.outputs.names());
        settings.steps = Some(steps.settings.clone());
        if matches!(settings.shuffle, Shuffle::Shards | Shuffle::Videos) {
            settings.shuffle = Shuffle::Shards;
            settings.shuffle_window = steps.episode_window;
        }
        let cameras = |shape: &Settings| data.outputs.camera_shapes(shape);
        Ok(Self(ClipLoader::of_plan(LoaderPlan::new(data.clone(), options, weights, cameras)?)))
    }
}

impl Deref for StepLoader {
    type Target = ClipLoader;

    fn deref(&self) -> &ClipLoader {
        &self.0
    }
}

impl From<StepLoader> for ClipLoader {
    fn from(loader: StepLoader) -> Self {
        loader.0
    }
}

#[derive(Debug)]
struct StepData {
    datasets: Vec<StepDataset>,
    runs: Runs,
    outputs: Outputs,
    tolerance: f64,
}

#[derive(Debug)]
struct StepDataset {
    view: Dataset,
    steps: Arc<Steps>,
    /// The rows of the datasets before it.
    first_row: usize,
}

impl StepData {
    fn new(views: &[&Dataset], options: &StepOptions, settings: &Settings) -> Result<Self> {
        let (mut datasets, mut runs, mut first_row) = (Vec::new(), Runs::default(), 0);
        for (number, &view) in views.iter().enumerate() {
            let step_view = view.step_view()?;
            runs.add(number, &step_view, options)?;
            let steps = step_view.steps;
            let row_count = steps.tables().len();
            datasets.push(StepDataset { view: view.clone(), steps, first_row });
            first_row += row_count;
        }
        if runs.len() == 0 && options.settings.drop_last_steps > 0 {
            tracing::warn!("drop_last_steps leaves no step, since no episode is longer than that");
        }
        let outputs = Outputs::new(&datasets, &options.settings, settings)?;
        Ok(Self { datasets, runs, outputs, tolerance: options.settings.tolerance })
    }
}

impl LoaderData for StepData {
    fn row_count(&self) -> usize {
        self.runs.len()
    }

    fn reported_row(&self, row: usize) -> usize {
        let (dataset, row) = self.runs.find(row);
        self.datasets[dataset].first_row + row
    }

    /// The episodes that share the first video camera's file, or else their table.
    fn shard_ranges(&self) -> Vec<Range<usize>> {
        let tables = self.datasets.iter().map(|dataset| dataset.steps.tables().shard_ranges());
        let tables = Vec::from_iter(tables);
        self.runs.grouped_by(|dataset, episode| {
            let steps = &self.datasets[dataset].steps;
            let episode = &steps.episodes()[episode];
            let mut cameras = self.outputs.cameras.iter().map(|output| &output.cameras[dataset]);
            match cameras.find(|camera| camera.is_video()) {
                Some(camera) => (steps.video_span(episode, camera).ok().map(|span| span.file), 0),
                None => {
                    (None, tables[dataset].partition_point(|rows| rows.end <= episode.rows().start))
                }
            }
        })
    }

    fn shard_parts(&self, shard: Range<usize>) -> Vec<Range<usize>> {
        self.runs.within(shard)
    }

    fn window_unit(&self) -> usize {
        self.runs.mean_len()
    }

    fn column_names(&self) -> Vec<String> {
        self.outputs.column_names()
    }

    fn fingerprint(&self) -> String {
        let datasets = self.datasets.iter().map(|dataset| dataset.view.rows_fingerprint());
        format!("{}-s{:x}", Vec::from_iter(datasets).join("+"), self.runs.hash())
    }

    fn is_remote(&self) -> bool {
        self.datasets.iter().any(|dataset| dataset.steps.is_remote())
    }

    fn limits(&self) -> &Limits {
        self.datasets[0].steps.context().limits()
    }

    fn sampler(self: Arc<Self>, epoch: Arc<Epoch>, _threads: usize) -> Arc<dyn Sampler> {
        Arc::new(StepSampler { data: self, epoch })
    }
}
