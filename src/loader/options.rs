//! What a loader is asked for.

use serde::{Deserialize, Serialize};

use crate::base::{Error, OnError, Result};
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

macro_rules! setters {
    ($($(#[$doc:meta])* $method:ident($($path:ident).+: $type:ty) = $value:expr;)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $method(mut self, value: $type) -> Self {
            self.$($path).+ = $value(value);
            self
        }
    )*};
}

fn text(value: impl Into<String>) -> Option<String> {
    Some(value.into())
}

impl Camera {
    /// The whole of each video in the dataset's only video column.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// Names the video column.
        with_column(column: impl Into<String>) = text;
        /// Names the column with each row's start, in seconds. A null means the video's start.
        with_start(start: impl Into<String>) = text;
        /// Names the column with each row's end, in seconds. A null means the video's end.
        with_end(end: impl Into<String>) = text;
    }
}

/// The options that decide what the batches hold. A saved state must have the same.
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

/// How a [`ClipLoader`](super::ClipLoader) samples, shapes and orders clips.
#[derive(Clone, Debug, Default)]
pub struct LoaderOptions {
    pub(super) settings: Settings,
    pub(super) pairs: Option<Vec<(usize, Vec<usize>)>>,
    pub(super) skips: bool,
    pub(super) threads: Option<usize>,
    pub(super) fetchers: Option<usize>,
    pub(super) prefetch: Option<usize>,
    pub(super) open_videos: Option<usize>,
}

fn same<T>(value: T) -> T {
    value
}

fn list<T>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    items.into_iter().collect()
}

fn names(names: impl IntoIterator<Item = impl Into<String>>) -> Option<Vec<String>> {
    Some(names.into_iter().map(Into::into).collect())
}

impl LoaderOptions {
    /// Shuffled batches of 8 clips, each 8 frames spread over its video and stretched to 224 x 224.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// The video columns. The first is sampled, and the others show the same moments.
        with_cameras(settings.cameras: impl IntoIterator<Item = Camera>) = list;
        /// The columns that come along. By default, all that hold no files.
        with_columns(settings.columns: impl IntoIterator<Item = impl Into<String>>) = names;
        /// Frames in a clip.
        with_frames(settings.frames: usize) = same;
        /// Takes a window with every this many frames, in place of spreading them over the video.
        with_stride(settings.stride: usize) = Some;
        /// Takes a window with this many frames a second, in place of spreading them over the video.
        with_frame_rate(settings.frame_rate: f64) = Some;
        /// Where a window lies. The default is random.
        with_window(settings.window: Placement) = same;
        /// Clips from each row in an epoch.
        with_clips_per_video(settings.clips_per_video: usize) = same;
        /// Takes these rows and frame numbers as the epoch's clips, in place of sampling.
        with_pairs(pairs: impl IntoIterator<Item = (usize, Vec<usize>)>) = |pairs| Some(list(pairs));
        /// The size of frames. With `None` each clip keeps its own, and clips are not stacked.
        with_size(settings.size: Option<Size>) = same;
        /// Scales each video to this short side, and then crops it to the size.
        with_short_side(settings.short_side: u32) = Some;
        /// Crops to the size, in place of stretching. Without a short side, as little as can be.
        with_crop(settings.crop: Placement) = Some;
        /// The channels and depth of frames.
        with_pixel_format(settings.pixel_format: PixelFormat) = same;
        /// Lays frames out as (channels, height, width).
        with_channels_first(settings.channels_first: bool) = same;
        /// Clips in a batch. The last of an epoch may have fewer.
        with_batch_size(settings.batch_size: usize) = same;
        /// Leaves a last, short batch out.
        with_drop_last(settings.drop_last: bool) = same;
        /// The order of an epoch.
        with_shuffle(settings.shuffle: Shuffle) = same;
        /// How many clips [`Shuffle::Shards`] mixes at a time. The default is 1024.
        with_shuffle_window(settings.shuffle_window: usize) = same;
        /// The seed of the order, the windows and the crops. All ranks need the same.
        with_seed(settings.seed: u64) = same;
        /// Which part of each epoch this loader gives.
        with_rank(settings.rank: usize) = same;
        /// The number of ranks.
        with_world_size(settings.world_size: usize) = same;
        /// What becomes of the clips that do not divide among the ranks. The default pads.
        with_remainder(settings.remainder: Remainder) = same;
        /// What a bad row does. The default raises.
        with_on_error(skips: OnError) = |choice| choice == OnError::Skip;
        /// Threads that decode. The default is one for each core.
        with_threads(threads: usize) = Some;
        /// Clips that are opened and fetched at once. The default is 16 for remote data.
        with_fetchers(fetchers: usize) = Some;
        /// Batches that are decoded ahead. The default is 2, or more if the threads need it.
        with_prefetch(prefetch: usize) = Some;
        /// Videos that are kept open for clips to come. The default is 32.
        with_open_videos(open_videos: usize) = Some;
    }

    pub(super) fn check(&self) -> Result<()> {
        let settings = &self.settings;
        let counts = [
            ("the number of cameras", Some(settings.cameras.len())),
            ("frames", Some(settings.frames)),
            ("stride", settings.stride),
            ("clips_per_video", Some(settings.clips_per_video)),
            ("size", settings.size.map(|size| size.width.min(size.height) as usize)),
            ("short_side", settings.short_side.map(|side| side as usize)),
            ("batch_size", Some(settings.batch_size)),
            ("shuffle_window", Some(settings.shuffle_window)),
            ("world_size", Some(settings.world_size)),
            ("threads", self.threads.filter(|threads| *threads > 0)),
            ("fetchers", self.fetchers),
            ("prefetch", self.prefetch),
            ("open_videos", self.open_videos),
        ];
        if let Some((name, _)) = counts
            .iter()
            .find(|(_, count)| count.is_some_and(|count| !(1..1 << 31).contains(&count)))
        {
            return Err(Error::invalid(format!("{name} must be at least 1, and under 2^31")));
        }
        let samples = settings.stride.is_some()
            || settings.frame_rate.is_some()
            || settings.clips_per_video > 1;
        let least_side = settings.size.map(|size| size.width.min(size.height));
        let mistakes = [
            (settings.rank >= settings.world_size, "rank must be less than world_size"),
            (
                settings.stride.is_some() && settings.frame_rate.is_some(),
                "give stride or frame_rate, not both",
            ),
            (
                settings.frame_rate.is_some_and(|rate| !(rate > 0.0 && rate.is_finite())),
                "frame_rate must be above 0",
            ),
            (settings.crop.is_some() && settings.size.is_none(), "a crop needs a size"),
            (
                settings.short_side.is_some() && settings.short_side < least_side,
                "short_side is less than the size to crop",
            ),
            (
                settings.drop_last && settings.remainder == Remainder::Keep,
                "drop_last would lose rows that the remainder keeps",
            ),
            (
                self.pairs.is_some() && samples,
                "pairs cannot be combined with stride, frame_rate or clips_per_video",
            ),
            (
                self.pairs.iter().flatten().any(|(_, frames)| frames.is_empty()),
                "a pair has no frames",
            ),
        ];
        mistakes.iter().find(|(made, _)| *made).map_or(Ok(()), |(_, why)| Err(Error::invalid(why)))
    }
}
