//! What the order and the pipeline need to know of a loader's data.
//!
//! A loader of clips and a loader of a robot's steps differ only behind these two traits.
//! [`LoaderData`] describes the rows, and gives each pass a [`Sampler`]. That makes samples in two
//! steps, on different threads: it fetches a [`SampleGroup`], which then decodes itself.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use super::columns::ColumnEntry;
use super::epoch::{BadRow, Epoch};
use super::pixels::ClipPixels;
use super::sound::ClipSound;
use crate::base::{Error, Limits, Result};
use crate::video::DecodeEngine;

pub(super) trait LoaderData: Debug + Send + Sync {
    fn row_count(&self) -> usize;

    /// The number by which batches and errors know a row.
    fn reported_row(&self, row: usize) -> usize {
        row
    }

    /// The runs of rows that are cheap to fetch together, in order.
    fn shard_ranges(&self) -> Vec<Range<usize>>;

    /// The parts of a shard that may come in any order.
    fn shard_parts(&self, shard: Range<usize>) -> Vec<Range<usize>> {
        vec![shard]
    }

    /// How many clips count as one of `shuffle_window`, when shards are shuffled.
    fn window_unit(&self) -> usize {
        1
    }

    /// The names of the columns that come along, in the order of a sample's entries.
    fn column_names(&self) -> Vec<String>;

    /// The text by which a saved state knows the rows.
    fn fingerprint(&self) -> String;

    /// A hash of the rows' start and end times, if the fingerprint may leave those out.
    fn segments_hash(&self) -> Result<Option<&str>> {
        Ok(None)
    }

    /// Whether the videos are likely to lie behind a network.
    fn is_remote(&self) -> bool;

    fn limits(&self) -> &Limits;

    /// `threads` is the number that will decode.
    fn sampler(self: Arc<Self>, epoch: Arc<Epoch>, threads: usize) -> Arc<dyn Sampler>;
}

/// Makes the samples of one epoch, for any number of threads.
pub(super) trait Sampler: Send + Sync {
    /// Opens and fetches all that some samples of one row need, but decodes none of their frames.
    fn fetch_groups(self: Arc<Self>, local_indices: &[usize]) -> Vec<SampleGroup>;
}

/// Decodes each sample of a group into its pixels, with an engine for each camera. After an error,
/// the later samples are left out.
pub(super) type DecodeGroup =
    Box<dyn FnOnce(Vec<Vec<ClipPixels>>, &mut [DecodeEngine]) -> Vec<Result<DecodedSample>> + Send>;

/// Fetched samples that one thread decodes.
pub(super) struct SampleGroup {
    /// Each sample's position among the indices that were asked for, in order.
    pub(super) positions: Vec<usize>,
    /// The error is that of the first sample, and ends the pass before the others are due.
    pub(super) decode: Result<DecodeGroup>,
    /// Whether a sample takes more memory than the loader had to assume.
    pub(super) is_large: bool,
}

impl SampleGroup {
    pub(super) fn failed(positions: Range<usize>, error: Error) -> Self {
        Self { positions: positions.collect(), decode: Err(error), is_large: false }
    }
}

/// What one index of an epoch adds to its batch.
pub(super) struct DecodedSample {
    pub(super) row: usize,
    /// One for each camera, or for each video of a list. A null has none.
    pub(super) clips: Vec<DecodedClip>,
    pub(super) sound: Option<ClipSound>,
    /// One for each column that comes along.
    pub(super) entries: Vec<ColumnEntry>,
    /// The rows that were tried for this index before `row`.
    pub(super) bad_rows: Vec<BadRow>,
}

pub(super) struct DecodedClip {
    pub(super) pixels: ClipPixels,
    /// The index of each frame in the whole video, padding included.
    pub(super) frames: Vec<usize>,
    pub(super) timestamps: Vec<f64>,
    /// False for the padding.
    pub(super) mask: Vec<bool>,
}
