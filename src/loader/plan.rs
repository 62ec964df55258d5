//! [`LoaderPlan`]: what a loader draws from, for all of its epochs.
//!
//! Making the plan fills in what the options leave to the dataset: each camera's column, the
//! columns that come along, and the length of a clip if pairs are given. A saved state holds the
//! settings as they are after that. Mistakes, and sizes past the limits, are refused here, before
//! any video is opened. Only a plan with buckets then opens them.

use std::sync::OnceLock;

use arrow::datatypes::DataType;

use super::buckets::RowBuckets;
use super::budget::MemoryBudget;
use super::cache::VideoCache;
use super::columns::{ExtraColumn, visit_numbers};
use super::options::{GivenWeights, LoaderOptions};
use super::order::Weights;
use super::settings::{Camera, Settings, Shuffle};
use crate::base::{Error, Limit, Result, mix};
use crate::blob::is_url;
use crate::dataset::Dataset;
use crate::feature::{Array, Feature, Image, Video};
use crate::video::{ClipLayout, OutputSpec};

/// A dataset with options that have been checked against it and completed.
#[derive(Debug)]
pub(super) struct LoaderPlan {
    pub(super) dataset: Dataset,
    pub(super) options: LoaderOptions,
    /// Each camera's column.
    pub(super) video_columns: Vec<String>,
    pub(super) extra_columns: Vec<ExtraColumn>,
    pub(super) weights: Option<Weights>,
    pub(super) buckets: Option<RowBuckets>,
    shapes: Vec<Settings>,
    pub(super) budget: MemoryBudget,
    pub(super) cache: Option<VideoCache>,
    fingerprint: OnceLock<String>,
    segments_hash: OnceLock<String>,
}

impl LoaderPlan {
    pub(super) fn new(dataset: &Dataset, options: &LoaderOptions) -> Result<Self> {
        options.check()?;
        let mut options = options.clone();
        let settings = &mut options.settings;

        // A saved state fits however the layout was named.
        let layout = settings.clip_layout();
        settings.channels_first = layout == ClipLayout::Ntchw;
        settings.layout = (layout == ClipLayout::Ncthw).then_some(layout);

        let mut video_columns = Vec::new();
        for camera in &mut settings.cameras {
            *camera = complete_camera(dataset, camera)?;
            video_columns.push(camera.column_name().to_owned());
        }

        let names = settings.columns.get_or_insert_with(|| default_columns(dataset, &video_columns));
        let mut extra_columns = Vec::new();
        for name in names {
            extra_columns.push(ExtraColumn::new(dataset, name)?);
        }

        if let Some(pairs) = &mut options.pairs {
            if let Some((row, _)) = pairs.iter().find(|(row, _)| *row >= dataset.len()) {
                return Err(Error::out_of_range(format!(
                    "a pair names row {row} of a dataset of {} rows",
                    dataset.len()
                )));
            }
            settings.frames = pairs.iter().map(|(_, frames)| frames.len()).max().unwrap_or(1);
            if matches!(settings.shuffle, Shuffle::Shards | Shuffle::Videos) {
                // The pairs of one shard or video must be one range of items.
                pairs.sort_by_key(|(row, _)| *row);
            }
        }

        let weights = match options.weights.take() {
            Some(GivenWeights::Values(values)) => Some(Weights::new(values, dataset.len())?),
            Some(GivenWeights::Column(name)) => {
                Some(read_weights(dataset, &name).map_err(|error| error.in_column(&name))?)
            }
            None => None,
        };

        let mut plan = Self {
            dataset: dataset.clone(),
            weights,
            buckets: None,
            shapes: options.settings.shapes(),
            budget: MemoryBudget::new(&options.settings, clips_per_row(&options)),
            cache: VideoCache::new(&options)?,
            options,
            video_columns,
            extra_columns,
            fingerprint: OnceLock::new(),
            segments_hash: OnceLock::new(),
        };
        for shape in &plan.shapes {
            plan.check_limits(shape)?;
        }
        if !plan.settings().buckets.is_empty() {
            plan.buckets = Some(RowBuckets::new(&plan)?);
        }
        Ok(plan)
    }

    fn check_limits(&self, settings: &Settings) -> Result<()> {
        let limits = self.dataset.context().limits();
        let frames = settings.frames as u64;
        limits.check(Limit::VideoFrames, frames, "the number of frames in a clip")?;
        if let Some(spec) = settings.stacked_spec()
            && !settings.cameras.is_empty()
        {
            // A small dataset never fills a large batch.
            let clips_per_rank = self.item_count() / settings.world_size * settings.views();
            self.block_bytes(&spec, settings.frames * settings.batch_size.min(clips_per_rank).max(1))?;
        }
        Ok(())
    }

    pub(super) fn settings(&self) -> &Settings {
        &self.options.settings
    }

    /// The number of sources. Clips come from the pairs if there are any, and else from as many
    /// rows as the dataset has.
    pub(super) fn source_count(&self) -> usize {
        match &self.options.pairs {
            Some(pairs) => pairs.len(),
            None => self.dataset.len(),
        }
    }

    /// The number of clips in an epoch, over all ranks.
    pub(super) fn item_count(&self) -> usize {
        self.source_count().saturating_mul(self.settings().clips_per_video)
    }

    /// The most samples that a rank gives in an epoch.
    pub(super) fn samples_per_rank(&self) -> usize {
        let settings = self.settings();
        self.item_count().div_ceil(settings.world_size).saturating_mul(settings.views())
    }

    /// The settings for the clips of one bucket. With no buckets, those of bucket 0 serve all.
    pub(super) fn shape(&self, bucket: usize) -> &Settings {
        &self.shapes[bucket]
    }

    /// The bytes that one camera's frames in a batch take. A size past the limit is an error.
    pub(super) fn block_bytes(&self, spec: &OutputSpec, frames: usize) -> Result<usize> {
        let bytes = spec.frame_bytes().saturating_mul(frames as u64);
        self.dataset.context().limits().check(Limit::BatchBytes, bytes, "the size of a batch")?;
        Ok(bytes as usize)
    }

    /// The text by which a saved state knows the dataset, the pairs or weights, and the buckets.
    pub(super) fn fingerprint(&self) -> &str {
        self.fingerprint.get_or_init(|| {
            let mut dataset = self.dataset.fingerprint();
            if let Some(buckets) = &self.buckets {
                dataset += &format!("-b{:x}", buckets.hash());
            }
            match (&self.options.pairs, &self.weights) {
                (Some(pairs), _) => format!("{dataset}-{:x}", hash_pairs(pairs)),
                (None, Some(weights)) => format!("{dataset}-w{:x}", weights.hash),
                (None, None) => dataset,
            }
        })
    }

    /// A hash of the values in the cameras' start and end columns, which the fingerprint of a folder
    /// of videos leaves out. It is `None` if there are no such columns.
    ///
    /// It is also `None` for several remote shards, which would each have to be fetched. Their fingerprint
    /// holds each shard's checksum, or else its footer.
    pub(super) fn segments_hash(&self) -> Result<Option<&str>> {
        let mut columns = Vec::new();
        for camera in &self.settings().cameras {
            columns.extend(&camera.start);
            columns.extend(&camera.end);
        }
        if columns.is_empty() || self.has_remote_root() && self.dataset.shard_ranges().len() > 1 {
            return Ok(None);
        }
        if let Some(known) = self.segments_hash.get() {
            return Ok(Some(known));
        }
        let mut hash = 0;
        for column in columns {
            // Saved states hold the result, so it must not change.
            visit_numbers(&self.dataset, column, 0..self.dataset.len(), |_, seconds| {
hash = mix(hash ^ seconds.to_bits());})?;
        }
        Ok(Some(self.segments_hash.get_or_init(|| format!("{hash:016x}"))))
    }

    fn has_remote_root(&self) -> bool {
        matches!(self.dataset.context().root(), Some(root) if root.is_remote())
    }

    /// Whether the videos are likely to lie behind a network. Links are judged by the first row.
    pub(super) fn is_remote(&self) -> bool {
        if self.has_remote_root() {
            return true;
        }
        let Some(column) = self.video_columns.first() else { return false };
        match self.dataset.cell(0, column, None) {
            Ok(Some(cell)) if cell.bytes().is_none() => cell.path().is_some_and(is_url),
            _ => false,
        }
    }
}

/// The camera with its column named, once it is sure that the dataset has all that it names.
pub(super) fn complete_camera(dataset: &Dataset, camera: &Camera) -> Result<Camera> {
    let column = match &camera.column {
        Some(column) => column.clone(),
        None => dataset.only_column(Video::NAME)?,
    };
    dataset.column::<Video>(&column)?;
    for name in [&camera.start, &camera.end].into_iter().flatten() {
        dataset.features().find(name)?;
    }
    Ok(camera.clone().with_column(column))
}

/// The columns that hold no files. With no video column, arrays and images come along too.
fn default_columns(dataset: &Dataset, video_columns: &[String]) -> Vec<String> {
    let mut names = Vec::new();
    for (name, feature) in dataset.features().iter() {
        let is_array = feature.downcast::<Array>().is_some() || feature.downcast::<Image>().is_some();
        let is_wanted = !feature.has_cells() || is_array && video_columns.is_empty();
        // A camera's column may be plain text that holds paths.
        if is_wanted && !video_columns.iter().any(|video| video == name) {
            names.push(name.to_owned());
        }
    }
    names
}

/// The most clips of one row that follow each other before any shuffle.
fn clips_per_row(options: &LoaderOptions) -> usize {
    match &options.pairs {
        Some(pairs) => pairs.chunk_by(|a, b| a.0 == b.0).map(<[_]>::len).max().unwrap_or(1),
        None => options.settings.clips_per_video,
    }
}

fn read_weights(dataset: &Dataset, column: &str) -> Result<Weights> {
    let (_, feature) = dataset.features().find(column)?;
    let data_type = feature.field(column).data_type().clone();
    if !data_type.is_numeric() && data_type != DataType::Boolean {
        return Err(Error::invalid(format!("weights are numbers, not {feature}")));
    }
    let mut values = Vec::with_capacity(dataset.len());
    visit_numbers(dataset, column, 0..dataset.len(), |_, weight| values.push(weight))?;
    Weights::new(values, dataset.len())
}

/// Saved states hold this hash, so it must not change.
fn hash_pairs(pairs: &[(usize, Vec<usize>)]) -> u64 {
    let mut hash = 0;
    for (row, frames) in pairs {
        for number in [*row, frames.len()].iter().chain(frames) {
            hash = mix(hash ^ *number as u64);
        }
    }
    hash
}
