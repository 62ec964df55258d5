//! The data of a [`ClipLoader`](super::ClipLoader): a dataset's videos, and its other columns.
//!
//! Making the plan fills in what the options leave to the dataset: each camera's column, the
//! columns that come along, and the length of a clip if pairs are given. A saved state holds the
//! settings as they are after that. No video is opened, unless buckets have to [`measure`] them.
//!
//! The [`sampler`] takes a row's videos from those in [`open_videos`], and makes a clip of each
//! ([`cameras`]) from the chosen [`frames`], with its [`sound`].
//! Samples of one row are fetched and decoded as a [`group`].

mod cameras;
mod decode;
mod frames;
mod group;
mod measure;
mod open_files;
mod open_videos;
mod sampler;
mod sound;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::DataType;

use super::buckets::RowBuckets;
use super::cache::VideoCache;
use super::columns::{ExtraColumn, visit_numbers};
use super::data::{LoaderData, Sampler};
use super::epoch::Epoch;
use super::options::{GivenWeights, LoaderOptions};
use super::order::Weights;
use super::plan::LoaderPlan;
use super::settings::{Camera, Settings, Shuffle};
use crate::base::{Error, Limits, Result, mix};
use crate::blob::is_url;
use crate::dataset::Dataset;
use crate::feature::{Array, Feature, FeatureType, Image, Video};
use frames::Segment;
use open_files::OpenFiles;
use open_videos::OpenVideos;
use sampler::ClipSampler;

#[derive(Debug)]
struct ClipData {
    dataset: Dataset,
    /// The cameras, and then the sound if it has a column of its own.
    sources: Vec<Camera>,
    /// Whether the only camera's column holds lists of videos.
    has_lists: bool,
    extra_columns: Vec<ExtraColumn>,
    cache: Option<VideoCache>,
    segments_hash: OnceLock<String>,
}

pub(super) fn plan(dataset: &Dataset, options: &LoaderOptions) -> Result<LoaderPlan> {
    let mut options = options.clone();
    sound::take_camera_of_sound(dataset, &mut options.settings);
    options.check()?;
    for camera in &mut options.settings.cameras {
        *camera = complete_camera(dataset, camera)?;
    }
    let cameras = options.settings.cameras.clone();
    let has_lists = has_lists(dataset, &options)?;
    options.settings.has_lists = has_lists;
    sound::complete_source(dataset, &mut options)?;
    let sources = Vec::from_iter(cameras.iter().chain(&options.settings.audio.source).cloned());
    let mut extra_columns = Vec::new();
    for name in
        options.settings.columns.get_or_insert_with(|| default_columns(dataset, &cameras, &sources))
    {
        extra_columns.push(ExtraColumn::new(dataset, name)?);
    }
    complete_pairs(dataset, &mut options)?;
    let weights = match options.weights.take() {
        Some(GivenWeights::Values(values)) => Some(Weights::of_rows(values, dataset.len())?),
        Some(GivenWeights::Column(name)) => {
            Some(read_weights(dataset, &name).map_err(|error| error.in_column(&name))?)
        }
        None => None,
    };

    let cache = VideoCache::new(&options)?;
    let (dataset, segments_hash) = (dataset.clone(), OnceLock::new());
    let data =
        Arc::new(ClipData { dataset, sources, has_lists, extra_columns, cache, segments_hash });
    let mut plan = LoaderPlan::new(data.clone(), options, weights, camera_shapes)?;
    if !plan.settings().buckets.is_empty() {
        plan.buckets =
            Some(RowBuckets::new(&plan, measure::nearest_buckets(&data, &plan.options)?));
    }
    Ok(plan)
}

/// All cameras have the loader's own length and size.
fn camera_shapes(shape: &Settings) -> Vec<Settings> {
    let of_camera = |camera: &Camera| Settings { cameras: vec![camera.clone()], ..shape.clone() };
    shape.cameras.iter().map(of_camera).collect()
}

/// The camera with its column named, once it is sure that the dataset has all that it names.
fn complete_camera(dataset: &Dataset, camera: &Camera) -> Result<Camera> {
    let column = match &camera.column {
        Some(column) => column.clone(),
        None => dataset.only_column(Video::NAME)?,
    };
    match dataset.features().find(&column)?.1.list_item() {
        Some(item) if item.downcast::<Video>().is_some() => {}
        Some(item) if item.has_cells() => {
            return Err(
                Error::invalid(format!("it holds lists of {item}, not videos")).in_column(&column)
            );
        }
        Some(_) => _ = dataset.cast_column(&column, FeatureType::list(Video::new()))?,
        None => _ = dataset.column::<Video>(&column)?,
    }
    check_time_columns(dataset, camera)?;
    let mut camera = camera.clone();
    if !camera.has_segments()
        && let Some(recorded) = dataset.features().time_columns(&column)?
    {
        (camera.start, camera.end) = (recorded.start, recorded.end);
    }
    Ok(camera.with_column(column))
}

fn check_time_columns(dataset: &Dataset, camera: &Camera) -> Result<()> {
    for name in [&camera.start, &camera.end].into_iter().flatten() {
        dataset.features().find(name)?;
    }
    Ok(())
}

/// Whether the camera is a column of lists. What would need one video in each row is then refused.
fn has_lists(dataset: &Dataset, options: &LoaderOptions) -> Result<bool> {
    let Settings { cameras, buckets, .. } = &options.settings;
    let is_list = |camera: &&Camera| {
        dataset.features().get(camera.column_name()).and_then(FeatureType::list_item).is_some()
    };
    let Some(camera) = cameras.iter().find(is_list) else { return Ok(false) };
    let conflicts = [
        ("other cameras", cameras.len() > 1),
        ("start or end", camera.has_segments()),
        ("pairs", options.pairs.is_some()),
        ("buckets", !buckets.is_empty()),
    ];
    if let Some((name, _)) = conflicts.iter().find(|(_, is_given)| *is_given) {
        let why = format!("it holds lists of videos, so the loader takes no {name}");
        return Err(Error::invalid(why).in_column(camera.column_name()));
    }
    Ok(true)
}

/// The columns that hold no files. With no camera, arrays and images come along too.
fn default_columns(dataset: &Dataset, cameras: &[Camera], sources: &[Camera]) -> Vec<String> {
    let mut names = Vec::new();
    for (name, feature) in dataset.features().iter() {
        let is_array =
            feature.downcast::<Array>().is_some() || feature.downcast::<Image>().is_some();
        let is_wanted = !feature.has_cells() || is_array && cameras.is_empty();
        // A source's column may be plain text that holds paths.
        if is_wanted && !sources.iter().any(|source| source.column_name() == name) {
            names.push(name.to_owned());
        }
    }
    names
}

fn complete_pairs(dataset: &Dataset, options: &mut LoaderOptions) -> Result<()> {
    let Some(pairs) = &mut options.pairs else { return Ok(()) };
    if let Some((row, _)) = pairs.iter().find(|(row, _)| *row >= dataset.len()) {
        return Err(Error::out_of_range(format!(
            "a pair names row {row} of a dataset of {} rows",
            dataset.len()
        )));
    }
    options.settings.frames = pairs.iter().map(|(_, frames)| frames.len()).max().unwrap_or(1);
    if matches!(options.settings.shuffle, Shuffle::Shards | Shuffle::Videos) {
        // The pairs of one shard or video must be one range of items.
        pairs.sort_by_key(|(row, _)| *row);
    }
    Ok(())
}

fn read_weights(dataset: &Dataset, column: &str) -> Result<Weights> {
    let (_, feature) = dataset.features().find(column)?;
    let data_type = feature.field(column).data_type().clone();
    if !data_type.is_numeric() && data_type != DataType::Boolean {
        return Err(Error::invalid(format!("weights are numbers, not {feature}")));
    }
    let mut values = Vec::with_capacity(dataset.len());
    visit_numbers(dataset, column, 0..dataset.len(), |_, weight| values.push(weight))?;
    Weights::of_rows(values, dataset.len())
}

/// The share of these rows' frames that lie in some window which starts at a key frame.
pub(super) fn reach_from_key_frames(
    dataset: &Dataset,
    options: &LoaderOptions,
    rows: BTreeSet<usize>,
) -> Result<f64> {
    let videos = OpenVideos::new(options, 1, VideoCache::new(options)?);
    let camera = &options.settings.cameras[cameras::LEAD_CAMERA];
    let (mut reached, mut frames) = (0, 0);
    let has_lists = has_lists(dataset, options)?;
    for row in rows {
        let count = if has_lists { dataset.file_count(row, camera.column_name())? } else { 1 };
        for item in 0..count {
            let video = videos.open(dataset, row, camera, has_lists.then_some(item))?;
            let segment = Segment::of_row(video, dataset, row, camera)?;
            reached += segment.reach_from_key_frames(&options.settings)?;
            frames += segment.span.len();
        }
    }
    Ok(reached as f64 / frames as f64)
}

impl ClipData {
    fn has_remote_root(&self) -> bool {
        matches!(self.dataset.context().root(), Some(root) if root.is_remote())
    }

    /// The camera of one of a row's videos, which are the items of a list or else one for each camera.
    fn camera_of(&self, video: usize) -> usize {
        if self.has_lists { cameras::LEAD_CAMERA } else { video }
    }

    fn locate_error(&self, mut error: Error, row: usize, video: usize) -> Error {
        if self.has_lists {
            error = error.during(format_args!("item {video} of the list"));
        }
        self.dataset.locate_error(error, row, self.sources[self.camera_of(video)].column_name())
    }
}

impl LoaderData for ClipData {
    fn row_count(&self) -> usize {
        self.dataset.len()
    }

    fn shard_ranges(&self) -> Vec<Range<usize>> {
        self.dataset.shard_ranges()
    }

    fn column_names(&self) -> Vec<String> {
        self.extra_columns.iter().map(|column| column.name.clone()).collect()
    }

    fn fingerprint(&self) -> String {
        self.dataset.rows_fingerprint()
    }

    /// The fingerprint of a folder of videos leaves the times out. That of several remote shards
    /// holds each shard's checksum or footer, so those need not all be fetched.
    fn segments_hash(&self) -> Result<Option<&str>> {
        let mut columns = Vec::new();
        for camera in &self.sources {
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
            let add = |_, seconds: f64| hash = mix(hash ^ seconds.to_bits());
            visit_numbers(&self.dataset, column, 0..self.dataset.len(), add)?;
        }
        Ok(Some(self.segments_hash.get_or_init(|| format!("{hash:016x}"))))
    }

    /// Links are judged by the first row.
    fn is_remote(&self) -> bool {
        if self.has_remote_root() {
            return true;
        }
        let Some(camera) = self.sources.first() else { return false };
        match self.dataset.cell(0, camera.column_name(), self.has_lists.then_some(0)) {
            Ok(Some(cell)) if cell.bytes().is_none() => cell.path().is_some_and(is_url),
            _ => false,
        }
    }

    fn limits(&self) -> &Limits {
        self.dataset.context().limits()
    }

    fn sampler(self: Arc<Self>, epoch: Arc<Epoch>, threads: usize) -> Arc<dyn Sampler> {
        let videos = OpenVideos::new(&epoch.plan.options, threads, self.cache.clone());
        let sounds = OpenFiles::new(&epoch.plan.options);
        Arc::new(ClipSampler { data: self, epoch, videos, sounds })
    }
}
