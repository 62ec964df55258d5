//! [`LoaderPlan`]: what a loader draws from, for all of its epochs.
//!
//! It joins the data to options that have been checked against it and completed. It never changes,
//! and every thread shares it. Batches past the limits are refused here, before anything is decoded.

use std::sync::{Arc, OnceLock};

use super::buckets::RowBuckets;
use super::budget::MemoryBudget;
use super::data::LoaderData;
use super::options::LoaderOptions;
use super::order::Weights;
use super::settings::Settings;
use crate::base::{Limit, Result, mix};
use crate::video::{ClipLayout, OutputSpec};

#[derive(Debug)]
pub(super) struct LoaderPlan {
    pub(super) data: Arc<dyn LoaderData>,
    pub(super) options: LoaderOptions,
    pub(super) weights: Option<Weights>,
    pub(super) buckets: Option<RowBuckets>,
    pub(super) budget: MemoryBudget,
    /// The clips in each block that [`Shuffle::Shards`](super::Shuffle::Shards) mixes.
    pub(super) shard_window: usize,
    /// One for each bucket, or else the only one.
    shapes: Vec<BatchShape>,
    fingerprint: OnceLock<String>,
}

/// The settings of a loader that gives batches of one shape alone.
#[derive(Debug)]
pub(super) struct BatchShape {
    pub(super) settings: Settings,
    /// The same for each camera by itself. A robot's cameras differ in length, size and depth.
    pub(super) cameras: Vec<Settings>,
}

impl LoaderPlan {
    pub(super) fn new(
        data: Arc<dyn LoaderData>,
        mut options: LoaderOptions,
        weights: Option<Weights>,
        camera_shapes: impl Fn(&Settings) -> Vec<Settings>,
    ) -> Result<Self> {
        // A saved state fits however the layout was named.
        let layout = options.settings.clip_layout();
        options.settings.channels_first = layout == ClipLayout::Ntchw;
        options.settings.layout = (layout == ClipLayout::Ncthw).then_some(layout);

        let mut shapes = Vec::new();
        for settings in options.settings.shapes() {
            shapes.push(BatchShape { cameras: camera_shapes(&settings), settings });
        }
        let budget = MemoryBudget::new(&options.settings, &shapes, clips_per_row(&options));
        let shard_window = options.settings.shuffle_window.saturating_mul(data.window_unit());
        let fingerprint = OnceLock::new();
        let plan = Self {
            data,
            options,
            weights,
            buckets: None,
            budget,
            shard_window,
            shapes,
            fingerprint,
        };
        for camera in plan.shapes.iter().flat_map(|shape| &shape.cameras) {
            plan.check_limits(camera)?;
        }
        Ok(plan)
    }

    fn check_limits(&self, settings: &Settings) -> Result<()> {
        let frames = settings.frames as u64;
        self.data.limits().check(Limit::VideoFrames, frames, "the number of frames in a clip")?;
        if let Some(spec) = settings.stacked_spec() {
            // A small dataset never fills a large batch.
            let clips_per_rank = self.item_count() / settings.world_size * settings.views();
            let clips = settings.batch_size.min(clips_per_rank).max(1);
            self.block_bytes(&spec, settings.frames * clips)?;
        }
        Ok(())
    }

    pub(super) fn settings(&self) -> &Settings {
        &self.options.settings
    }

    /// The settings for the clips of one bucket. With no buckets, those of bucket 0 serve all.
    pub(super) fn shape(&self, bucket: usize) -> &Settings {
        &self.shapes[bucket].settings
    }

    /// The same for each camera.
    pub(super) fn cameras(&self, bucket: usize) -> &[Settings] {
        &self.shapes[bucket].cameras
    }

    /// The number of sources. Clips come from the pairs if there are any, and else from as many
    /// rows as the data has.
    pub(super) fn source_count(&self) -> usize {
        match &self.options.pairs {
            Some(pairs) => pairs.len(),
            None => self.data.row_count(),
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

    /// The bytes that one camera's frames in a batch take. A size past the limit is an error.
    pub(super) fn block_bytes(&self, spec: &OutputSpec, frames: usize) -> Result<usize> {
        let bytes = spec.frame_bytes().saturating_mul(frames as u64);
        self.data.limits().check(Limit::BatchBytes, bytes, "the size of a batch")?;
        Ok(bytes as usize)
    }

    /// The text by which a saved state knows the data, the buckets, and the pairs or the weights.
    pub(super) fn fingerprint(&self) -> &str {
        self.fingerprint.get_or_init(|| {
            let mut data = self.data.fingerprint();
            if let Some(buckets) = &self.buckets {
                data += &format!("-b{:x}", buckets.hash());
            }
            match (&self.options.pairs, &self.weights) {
                (Some(pairs), _) => format!("{data}-{:x}", hash_pairs(pairs)),
                (None, Some(weights)) => format!("{data}-w{:x}", weights.hash),
                (None, None) => data,
            }
        })
    }
}

/// The most clips of one row that follow each other before any shuffle.
fn clips_per_row(options: &LoaderOptions) -> usize {
    match &options.pairs {
        Some(pairs) => pairs.chunk_by(|a, b| a.0 == b.0).map(<[_]>::len).max().unwrap_or(1),
        None => options.settings.clips_per_video,
    }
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
