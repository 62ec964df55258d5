//! The options that decide what the batches hold, in the form in which a saved state holds them.
//!
//! Users keep saved states, so the names of the fields and variants in this file are a stored
//! format. Never rename or remove one. A new field needs a default that gives the old batches.

use serde::{Deserialize, Serialize};

use crate::media::Size;
use crate::video::PixelFormat;

/// Where a window of frames, or a crop, lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Placement {
    /// Drawn from the seed, the epoch and the clip.
    Random,
    /// In the middle. Several windows of one video lie evenly from its start to its end.
    Center,
}

/// The order of an epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Shuffle {
    /// The dataset's own.
    Off,
    /// Any clip may come anywhere.
    Rows,
    /// Each rank goes through its own run of the shuffled shards, and mixes a bounded window.
    Shards,
}

/// What becomes of the clips that do not divide among the ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Remainder {
    /// A few come twice, so that all ranks get as many.
    Pad,
    /// They are left out.
    Drop,
    /// Each comes exactly once, so ranks may differ.
    Keep,
}

/// A column of videos, and the columns of seconds that say which part of each belongs to its row.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Camera {
    pub(super) column: Option<String>,
    pub(super) start: Option<String>,
    pub(super) end: Option<String>,
}

impl Camera {
    /// The whole of each video in the dataset's only video column.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the video column.
    #[must_use]
    pub fn with_column(mut self, value: impl Into<String>) -> Self {
        self.column = Some(value.into());
        self
    }

    /// Names the column with each row's start, in seconds. A null means the video's start.
    #[must_use]
    pub fn with_start(mut self, value: impl Into<String>) -> Self {
        self.start = Some(value.into());
        self
    }

    /// Names the column with each row's end, in seconds. A null means the video's end.
    #[must_use]
    pub fn with_end(mut self, value: impl Into<String>) -> Self {
        self.end = Some(value.into());
        self
    }
}

/// The options that decide what the batches hold. A state loads only into a loader with the same.
///
/// Saved states hold these field names, so they must not change. The setters of
/// [`LoaderOptions`](super::LoaderOptions) say what each field means.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Settings {
    pub(super) cameras: Vec<Camera>,
    pub(super) columns: Option<Vec<String>>,
    pub(super) frames: usize,
    pub(super) stride: Option<usize>,
    pub(super) frame_rate: Option<f64>,
    pub(super) window: Placement,
    pub(super) clips_per_video: usize,
    pub(super) size: Option<Size>,
    pub(super) short_side: Option<u32>,
    pub(super) crop: Option<Placement>,
    pub(super) pixel_format: PixelFormat,
    pub(super) channels_first: bool,
    pub(super) batch_size: usize,
    pub(super) drop_last: bool,
    pub(super) shuffle: Shuffle,
    pub(super) shuffle_window: usize,
    pub(super) seed: u64,
    pub(super) rank: usize,
    pub(super) world_size: usize,
    pub(super) remainder: Remainder,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            cameras: vec![Camera::new()],
            columns: None,
            frames: 8,
            stride: None,
            frame_rate: None,
            window: Placement::Random,
            clips_per_video: 1,
            size: Some(Size { width: 224, height: 224 }),
            short_side: None,
            crop: None,
            pixel_format: PixelFormat::Rgb24,
            channels_first: false,
            batch_size: 8,
            drop_last: false,
            shuffle: Shuffle::Rows,
            shuffle_window: 1024,
            seed: 0,
            rank: 0,
            world_size: 1,
            remainder: Remainder::Pad,
        }
    }
}

impl Settings {
    /// The size of the frames, if they are stretched to it whatever the video's own size.
    pub(super) fn stretched_size(&self) -> Option<Size> {
        if self.crop.is_none() && self.short_side.is_none() { self.size } else { None }
    }
}
