//! [`LoaderPlan`]: what a loader draws from, for all of its epochs.
//!
//! Making the plan fills in what the options leave to the dataset: each camera's column, the
//! columns that come along, and the length of a clip if pairs are given. A saved state holds the
//! settings as they are after that. Mistakes, and sizes past the limits, are refused here, before
//! any video is opened.

use std::ops::Range;
use std::sync::OnceLock;

use arrow::array::AsArray;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};

use super::columns::ExtraColumn;
use super::options::LoaderOptions;
use super::settings::{Camera, Settings, Shuffle};
use crate::base::{Error, Limit, Result, mix};
use crate::blob::is_url;
use crate::dataset::Dataset;
use crate::feature::{Feature, Video};
use crate::video::{ClipLayout, OutputSpec};

/// A dataset with options that have been checked against it and completed.
#[derive(Debug)]
pub(super) struct LoaderPlan {
    pub(super) dataset: Dataset,
    pub(super) options: LoaderOptions,
    /// Each camera's column.
    pub(super) video_columns: Vec<String>,
    pub(super) extra_columns: Vec<ExtraColumn>,
    /// The items of each shard that has any. It is empty unless the order goes by shards.
    pub(super) shard_items: Vec<Range<usize>>,
    fingerprint: OnceLock<String>,
    segments_hash: OnceLock<String>,
}

impl LoaderPlan {
    pub(super) fn new(dataset: &Dataset, options: &LoaderOptions) -> Result<Self> {
        options.check()?;
        let mut options = options.clone();
        let settings = &mut options.settings;

        let mut video_columns = Vec::new();
        for camera in &mut settings.cameras {
            let column = video_column(dataset, camera)?;
            camera.column = Some(column.clone());
            video_columns.push(column);
        }

        let names = settings.columns.get_or_insert_with(|| plain_columns(dataset, &video_columns));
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
            if settings.shuffle == Shuffle::Shards {
                // The pairs of one shard must be one range of items.
                pairs.sort_by_key(|(row, _)| *row);
            }
        }

        let plan = Self {
            dataset: dataset.clone(),
            shard_items: shard_items(dataset, &options),
            options,
            video_columns,
            extra_columns,
            fingerprint: OnceLock::new(),
            segments_hash: OnceLock::new(),
        };
        plan.check_limits()?;
        Ok(plan)
    }

    fn check_limits(&self) -> Result<()> {
        let settings = self.settings();
        let limits = self.dataset.context().limits();
        let frames = settings.frames as u64;
        limits.check(Limit::VideoFrames, frames, "the number of frames in a clip")?;
        if let Some(spec) = self.stacked_spec() {
            // A small dataset never fills a large batch.
            let clips_per_rank = self.item_count() / settings.world_size;
            self.block_bytes(&spec, settings.batch_size.min(clips_per_rank).max(1))?;
        }
        Ok(())
    }

    pub(super) fn settings(&self) -> &Settings {
        &self.options.settings
    }

    /// The number of sources. Clips come from the pairs if there are any, and else from the rows.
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

    /// The size and layout of a frame, if the loader has a size and so stacks its clips.
    pub(super) fn stacked_spec(&self) -> Option<OutputSpec> {
        let settings = self.settings();
        let spec = OutputSpec::whole(settings.size?, settings.pixel_format);
        let layout = if settings.channels_first { ClipLayout::Ntchw } else { ClipLayout::Nthwc };
        Some(OutputSpec { layout, ..spec })
    }

    /// The bytes that one camera's stacked clips take. A size past the limit is an error.
    pub(super) fn block_bytes(&self, spec: &OutputSpec, clip_count: usize) -> Result<usize> {
        let frames = self.settings().frames * clip_count;
        let bytes = spec.frame_bytes().saturating_mul(frames as u64);
        self.dataset.context().limits().check(Limit::BatchBytes, bytes, "the size of a batch")?;
        Ok(bytes as usize)
    }

    /// The text by which a saved state knows the dataset and the pairs.
    pub(super) fn fingerprint(&self) -> &str {
        self.fingerprint.get_or_init(|| match &self.options.pairs {
            None => self.dataset.fingerprint(),
            Some(pairs) => format!("{}-{:x}", self.dataset.fingerprint(), hash_pairs(pairs)),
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
            hash = hash_seconds(&self.dataset, column, hash)?;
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
        match self.dataset.cell(0, &self.video_columns[0], None) {
            Ok(Some(cell)) if cell.bytes().is_none() => cell.path().is_some_and(is_url),
            _ => false,
        }
    }
}

/// The name of a camera's column, once it is sure that the dataset has all that the camera names.
fn video_column(dataset: &Dataset, camera: &Camera) -> Result<String> {
    let column = match &camera.column {
        Some(column) => column.clone(),
        None => dataset.only_column(Video::NAME)?,
    };
    dataset.column::<Video>(&column)?;
    for name in [&camera.start, &camera.end].into_iter().flatten() {
        dataset.features().find(name)?;
    }
    Ok(column)
}

/// The columns that come along by default: those that hold no files.
fn plain_columns(dataset: &Dataset, video_columns: &[String]) -> Vec<String> {
    let mut names = Vec::new();
    for (name, feature) in dataset.features().iter() {
        // A camera's column may be plain text that holds paths.
        if !feature.has_cells() && !video_columns.iter().any(|video| video == name) {
            names.push(name.to_owned());
        }
    }
    names
}

/// The value of [`LoaderPlan::shard_items`]. Pairs must be sorted by row.
fn shard_items(dataset: &Dataset, options: &LoaderOptions) -> Vec<Range<usize>> {
    if options.settings.shuffle != Shuffle::Shards {
        return Vec::new();
    }
    let first_item_from = |row: usize| match &options.pairs {
        Some(pairs) => pairs.partition_point(|(pair_row, _)| *pair_row < row),
        None => row * options.settings.clips_per_video,
    };
    let mut shards = Vec::new();
    for rows in dataset.shard_ranges() {
        let items = first_item_from(rows.start)..first_item_from(rows.end);
        if !items.is_empty() {
            shards.push(items);
        }
    }
    shards
}

/// Mixes a column of seconds into `hash`. Saved states hold the result, so it must not change.
fn hash_seconds(dataset: &Dataset, column: &str, mut hash: u64) -> Result<u64> {
    const ROWS_AT_ONCE: usize = 1 << 16;
    for first in (0..dataset.len()).step_by(ROWS_AT_ONCE) {
        let rows = Vec::from_iter(first..dataset.len().min(first + ROWS_AT_ONCE));
        let times = cast(dataset.take(&rows, &[column])?.column(0), &DataType::Float64)?;
        for seconds in times.as_primitive::<Float64Type>() {
            hash = mix(hash ^ seconds.unwrap_or(f64::NAN).to_bits());
        }
    }
    Ok(hash)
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
