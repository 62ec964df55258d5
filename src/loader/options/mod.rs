//! What a loader is asked for.
//!
//! The options are the [`Settings`], which a saved state must match, the pairs and weights, which
//! it knows by their hash, and the rest, which may change when a job resumes. The setters refuse
//! nothing. [`check`] finds the mistakes that show without a dataset, and the plan finds the others.

mod audio;
mod budgets;
mod check;

use std::path::PathBuf;
use std::time::Duration;

use super::settings::{
    Camera, ClipBucket, Placement, RandomResizedCrop, Remainder, Settings, Shuffle, Spread,
};
use crate::base::OnError;
use crate::media::Size;
use crate::video::{ClipLayout, FloatType, Interpolation, PixelFormat};

/// How a [`ClipLoader`](super::ClipLoader) samples, shapes and orders clips.
#[derive(Clone, Debug, Default)]
pub struct LoaderOptions {
    pub(super) settings: Settings,
    /// The row and the frame indices of each clip, if they are given and not sampled.
    pub(super) pairs: Option<Vec<(usize, Vec<usize>)>>,
    pub(super) bucket_camera: Option<Camera>,
    pub(super) skips_bad_rows: bool,
    pub(super) threads: Option<usize>,
    pub(super) fetchers: Option<usize>,
    pub(super) max_outage: Option<Duration>,
    pub(super) prefetch: Option<usize>,
    pub(super) open_videos: Option<usize>,
    pub(super) weights: Option<GivenWeights>,
    pub(super) cache: Option<PathBuf>,
    pub(super) cache_size: Option<u64>,
    pub(super) cache_short_side: Option<u32>,
}

#[derive(Clone, Debug)]
pub(super) enum GivenWeights {
    Column(String),
    Values(Vec<f64>),
}

impl LoaderOptions {
    /// Shuffled batches of 8 clips, each 8 frames spread over its video and stretched to 224 x 224.
    pub fn new() -> Self {
        Self::default()
    }

    /// The video columns. The first is sampled, and the others show the same moments. With none,
    /// batches hold only the other columns.
    #[must_use]
    pub fn with_cameras(mut self, value: impl IntoIterator<Item = Camera>) -> Self {
        self.settings.cameras = value.into_iter().collect();
        self
    }

    /// The columns that come along. By default, all that hold no files, and with no cameras also
    /// arrays and images.
    #[must_use]
    pub fn with_columns(mut self, value: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.settings.columns = Some(value.into_iter().map(Into::into).collect());
        self
    }

    /// Frames in a clip.
    #[must_use]
    pub fn with_frames(mut self, value: usize) -> Self {
        self.settings.frames = value;
        self.settings.max_frames = None;
        self
    }

    /// Takes a window with every this many frames, in place of spreading them over the video.
    #[must_use]
    pub fn with_stride(mut self, value: usize) -> Self {
        self.settings.stride = Some(value);
        self
    }

    /// Takes a window with this many frames a second, in place of spreading them over the video.
    #[must_use]
    pub fn with_frame_rate(mut self, value: f64) -> Self {
        self.settings.frame_rate = Some(value);
        self
    }

    /// Where a window lies. The default is random.
    #[must_use]
    pub fn with_window(mut self, value: Placement) -> Self {
        self.settings.window = value;
        self
    }

    /// Which frames are spread over a video, where there is no window.
    #[must_use]
    pub fn with_spread(mut self, value: Spread) -> Self {
        self.settings.spread = value;
        self
    }

    /// Clips from each row in an epoch.
    #[must_use]
    pub fn with_clips_per_video(mut self, value: usize) -> Self {
        self.settings.clips_per_video = value;
        self
    }

    /// Takes these rows and frame numbers as the epoch's clips, in place of sampling.
    #[must_use]
    pub fn with_pairs(mut self, value: impl IntoIterator<Item = (usize, Vec<usize>)>) -> Self {
        self.pairs = Some(value.into_iter().collect());
        self
    }

    /// Draws each epoch's rows with replacement, in proportion to these weights, one for each row.
    #[must_use]
    pub fn with_weights(mut self, value: impl IntoIterator<Item = f64>) -> Self {
        self.weights = Some(GivenWeights::Values(value.into_iter().collect()));
        self
    }

    /// As [`with_weights`](Self::with_weights), with the numbers in a column.
    #[must_use]
    pub fn with_weight_column(mut self, value: impl Into<String>) -> Self {
        self.weights = Some(GivenWeights::Column(value.into()));
        self
    }

    /// The size of frames. With `None` each clip keeps its own, and clips are not stacked.
    #[must_use]
    pub fn with_size(mut self, value: Option<Size>) -> Self {
        self.settings.size = value;
        self
    }

    /// Puts each row in the nearest of these shapes, in place of one length and size. Each batch has
    /// one shape, and frames are cropped to it.
    #[must_use]
    pub fn with_buckets(mut self, value: impl IntoIterator<Item = ClipBucket>) -> Self {
        self.settings.buckets = value.into_iter().collect();
        self
    }

    /// The videos or segments whose shapes decide the buckets, and that are not decoded. By default
    /// they are those of the first camera, or with no cameras, of the only video column.
    #[must_use]
    pub fn with_bucket_camera(mut self, value: Camera) -> Self {
        self.bucket_camera = Some(value);
        self
    }

    /// Scales each video to this short side, and then crops it to the size.
    #[must_use]
    pub fn with_short_side(mut self, value: u32) -> Self {
        self.settings.short_side = Some(value);
        self.settings.max_short_side = None;
        self
    }

    /// Draws each clip's short side from `low` to `high`, both included.
    #[must_use]
    pub fn with_short_side_range(mut self, low: u32, high: u32) -> Self {
        self.settings.short_side = Some(low);
        self.settings.max_short_side = (high != low).then_some(high);
        self
    }

    /// Crops to the size, in place of stretching. Without a short side, as little as can be.
    #[must_use]
    pub fn with_crop(mut self, value: Placement) -> Self {
        self.settings.crop = Some(value);
        self.settings.resized_crop = None;
        self
    }

    /// Takes a crop of random area and aspect ratio, and stretches it to the size.
    #[must_use]
    pub fn with_resized_crop(mut self, value: RandomResizedCrop) -> Self {
        self.settings.resized_crop = Some(value);
        self.settings.crop = None;
        self
    }

    /// The probability that a clip is mirrored left to right.
    #[must_use]
    pub fn with_flip(mut self, value: f64) -> Self {
        self.settings.flip = value;
        self
    }

    /// The filter that resizes frames. Both are antialiased.
    #[must_use]
    pub fn with_interpolation(mut self, value: Interpolation) -> Self {
        self.settings.interpolation = value;
        self
    }

    /// Gives floats less this mean, on the scale 0 to 1. It is one value, or one for each channel.
    #[must_use]
    pub fn with_mean(mut self, value: impl IntoIterator<Item = f64>) -> Self {
        self.settings.mean = Some(value.into_iter().collect());
        self
    }

    /// Gives floats that are divided by this, once the mean is taken off.
    #[must_use]
    pub fn with_std(mut self, value: impl IntoIterator<Item = f64>) -> Self {
        self.settings.std = Some(value.into_iter().collect());
        self
    }

    /// Gives floats of this type, from 0 to 1 unless there is a mean or a standard deviation.
    #[must_use]
    pub fn with_dtype(mut self, value: FloatType) -> Self {
        self.settings.dtype = Some(value);
        self
    }

    /// The channels and depth of frames.
    #[must_use]
    pub fn with_pixel_format(mut self, value: PixelFormat) -> Self {
        self.settings.pixel_format = value;
        self
    }

    /// Whether damage in a video makes its row bad, as it does by default. If not, a damaged file
    /// gives what it can.
    #[must_use]
    pub fn with_strict(mut self, value: bool) -> Self {
        self.settings.strict = value;
        self
    }

    /// Turns HLG and PQ video into SDR BT.709.
    #[must_use]
    pub fn with_tone_map(mut self, value: bool) -> Self {
        self.settings.tone_map = value;
        self
    }

    /// Applies each video's sample aspect ratio before it is scaled, cropped or put in a bucket.
    #[must_use]
    pub fn with_square_pixels(mut self, value: bool) -> Self {
        self.settings.square_pixels = value;
        self
    }

    /// Lays frames out as (channels, height, width).
    #[must_use]
    pub fn with_channels_first(mut self, value: bool) -> Self {
        self.settings.channels_first = value;
        self
    }

    /// The order of a batch's axes.
    #[must_use]
    pub fn with_layout(mut self, value: ClipLayout) -> Self {
        self.settings.layout = Some(value);
        self
    }

    /// Clips in a batch. The last of an epoch may have fewer.
    #[must_use]
    pub fn with_batch_size(mut self, value: usize) -> Self {
        self.settings.batch_size = value;
        self
    }

    /// Leaves a last, short batch out.
    #[must_use]
    pub fn with_drop_last(mut self, value: bool) -> Self {
        self.settings.drop_last = value;
        self
    }

    /// The order of an epoch.
    #[must_use]
    pub fn with_shuffle(mut self, value: Shuffle) -> Self {
        self.settings.shuffle = value;
        self
    }

    /// How many clips [`Shuffle::Shards`] mixes at a time, and the most that [`Shuffle::Videos`]
    /// does. The default is 1024.
    #[must_use]
    pub fn with_shuffle_window(mut self, value: usize) -> Self {
        self.settings.shuffle_window = value;
        self
    }

    /// The memory for the clips that [`Shuffle::Videos`] holds. The default is 1 GiB.
    #[must_use]
    pub fn with_shuffle_bytes(mut self, value: u64) -> Self {
        self.settings.shuffle_bytes = Some(value);
        self
    }

    /// The seed of the order, the windows and the crops. All ranks need the same.
    #[must_use]
    pub fn with_seed(mut self, value: u64) -> Self {
        self.settings.seed = value;
        self
    }

    /// Which part of each epoch this loader gives.
    #[must_use]
    pub fn with_rank(mut self, value: usize) -> Self {
        self.settings.rank = value;
        self
    }

    /// The number of ranks.
    #[must_use]
    pub fn with_world_size(mut self, value: usize) -> Self {
        self.settings.world_size = value;
        self
    }

    /// What becomes of the clips that do not divide among the ranks. The default pads.
    #[must_use]
    pub fn with_remainder(mut self, value: Remainder) -> Self {
        self.settings.remainder = value;
        self
    }

    /// What a bad row does. The default raises.
    #[must_use]
    pub fn with_on_error(mut self, value: OnError) -> Self {
        self.skips_bad_rows = value == OnError::Skip;
        self
    }

    /// Threads that decode. The default, and 0, mean one for each core.
    #[must_use]
    pub fn with_threads(mut self, value: usize) -> Self {
        self.threads = if value == 0 { None } else { Some(value) };
        self
    }

    /// Clips that are opened and fetched at once. The default is 16 for remote data.
    #[must_use]
    pub fn with_fetchers(mut self, value: usize) -> Self {
        self.fetchers = Some(value);
        self
    }

    /// How long to wait for a server that is down. The default is five minutes, or no longer than
    /// the retries take if `REELSET_RETRIES` is set.
    #[must_use]
    pub fn with_max_outage(mut self, value: Duration) -> Self {
        self.max_outage = Some(value);
        self
    }

    /// Batches that are decoded ahead. The default is 2, or more if the threads need it.
    #[must_use]
    pub fn with_prefetch(mut self, value: usize) -> Self {
        self.prefetch = Some(value);
        self
    }

    /// Videos that are kept open for clips to come. The default is 32.
    #[must_use]
    pub fn with_open_videos(mut self, value: usize) -> Self {
        self.open_videos = Some(value);
        self
    }

    /// Keeps a small copy of each video in this folder, and decodes that. It is lossy.
    #[must_use]
    pub fn with_cache(mut self, value: impl Into<PathBuf>) -> Self {
        self.cache = Some(value.into());
        self
    }

    /// The most bytes that the cache may hold.
    #[must_use]
    pub fn with_cache_size(mut self, value: u64) -> Self {
        self.cache_size = Some(value);
        self
    }

    /// The short side of the cache's copies. The default is what the crop needs.
    #[must_use]
    pub fn with_cache_short_side(mut self, value: u32) -> Self {
        self.cache_short_side = Some(value);
        self
    }
}
