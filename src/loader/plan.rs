//! [`LoaderPlan`]: what a loader draws from.

use std::ops::Range;
use std::sync::OnceLock;

use super::columns::ExtraColumn;
use super::options::{LoaderOptions, Shuffle};
use crate::base::{Error, Limit, Result, mix};
use crate::dataset::Dataset;
use crate::feature::{Feature, Video};
use crate::video::OutputSpec;

/// A dataset with options that have been checked against it and completed.
#[derive(Debug)]
pub(super) struct LoaderPlan {
    pub(super) dataset: Dataset,
    pub(super) options: LoaderOptions,
    /// Each camera's column.
    pub(super) videos: Vec<String>,
    pub(super) companions: Vec<(String, ExtraColumn)>,
    /// The items of each shard, if the order goes by shards.
    pub(super) shards: Vec<Range<usize>>,
    fingerprint: OnceLock<String>,
}

impl LoaderPlan {
    pub(super) fn new(dataset: &Dataset, options: &LoaderOptions) -> Result<Self> {
        options.check()?;
        let (mut options, mut videos) = (options.clone(), Vec::new());
        let settings = &mut options.settings;
        for camera in &mut settings.cameras {
            let column =
                camera.column.take().map_or_else(|| dataset.only_column(Video::NAME), Ok)?;
            dataset.column::<Video>(&column)?;
            camera
                .start
                .iter()
                .chain(&camera.end)
                .try_for_each(|name| dataset.features().find(name).map(drop))?;
            videos.push(camera.column.insert(column).clone());
        }
        let plain = dataset.features().iter().filter(|(name, feature)| {
            !feature.has_cells() && !videos.iter().any(|video| video == name)
        });
        let names = settings
            .columns
            .get_or_insert_with(|| plain.map(|(name, _)| name.to_owned()).collect());
        let companions = names
            .iter()
            .map(|name| Ok((name.clone(), ExtraColumn::new(dataset, name)?)))
            .collect::<Result<_>>()?;

        let clips = settings.clips_per_video;
        let mut shards: Vec<_> = dataset
            .shard_ranges()
            .into_iter()
            .map(|rows| rows.start * clips..rows.end * clips)
            .collect();
        if let Some(pairs) = &mut options.pairs {
            if let Some((row, _)) = pairs.iter().find(|(row, _)| *row >= dataset.len()) {
                return Err(Error::out_of_range(format!(
                    "a pair names row {row} of a dataset of {} rows",
                    dataset.len()
                )));
            }
            settings.frames = pairs.iter().map(|(_, frames)| frames.len()).max().unwrap_or(1);
            if settings.shuffle == Shuffle::Shards {
                pairs.sort_by_key(|(row, _)| *row);
                let first_from = |from: usize| pairs.partition_point(|(row, _)| *row < from);
                shards
                    .iter_mut()
                    .for_each(|shard| *shard = first_from(shard.start)..first_from(shard.end));
            }
        }
        let limits = dataset.context().limits();
        limits.check(
            Limit::VideoFrames,
            settings.frames as u64,
            "the number of frames in a clip",
        )?;
        if let Some(size) = settings.size {
            let sources = options.pairs.as_ref().map_or(dataset.len(), Vec::len);
            let frames = settings.frames
                * settings
                    .batch_size
                    .min(sources.saturating_mul(clips) / settings.world_size)
                    .max(1);
            let bytes = OutputSpec::whole(size, settings.pixel_format)
                .frame_bytes()
                .saturating_mul(frames as u64);
            limits.check(Limit::BatchBytes, bytes, "the size of a batch")?;
        }
        shards.retain(|shard| settings.shuffle == Shuffle::Shards && !shard.is_empty());
        Ok(Self {
            dataset: dataset.clone(),
            options,
            videos,
            companions,
            shards,
            fingerprint: OnceLock::new(),
        })
    }

    /// What there is to draw from: pairs, or rows.
    pub(super) fn sources(&self) -> usize {
        self.options.pairs.as_ref().map_or(self.dataset.len(), Vec::len)
    }

    pub(super) fn items(&self) -> usize {
        self.sources() * self.options.settings.clips_per_video
    }

    pub(super) fn fingerprint(&self) -> &str {
        self.fingerprint.get_or_init(|| match &self.options.pairs {
            None => self.dataset.fingerprint(),
            Some(pairs) => {
                let numbers = pairs.iter().flat_map(|(row, frames)| {
                    [*row, frames.len()].into_iter().chain(frames.iter().copied())
                });
                let hash = numbers.fold(0, |hash, number| mix(hash ^ number as u64));
                format!("{}-{hash:x}", self.dataset.fingerprint())
            }
        })
    }

    /// Whether cells are likely to lie behind a network.
    pub(super) fn is_remote(&self) -> bool {
        let links_to_url = || {
            let cell = self.dataset.cell(0, &self.videos[0], None).ok().flatten();
            cell.is_some_and(|cell| {
                cell.bytes().is_none() && cell.path().is_some_and(crate::blob::is_url)
            })
        };
        self.dataset.context().root().is_some_and(|root| root.is_remote()) || links_to_url()
    }
}
