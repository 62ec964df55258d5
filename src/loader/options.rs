//! What a loader is asked for.
//!
//! The options are the [`Settings`], which a saved state must match, the pairs, which it knows by
//! their hash, and the rest, which may change when a job resumes. The setters refuse nothing.
//! [`LoaderOptions::check`] finds the mistakes that show without a dataset, and the plan finds the
//! others.

use super::settings::{Camera, Placement, Remainder, Settings, Shuffle};
use crate::base::{Error, OnError, Result};
use crate::media::Size;
use crate::video::PixelFormat;

/// How a [`ClipLoader`](super::ClipLoader) samples, shapes and orders clips.
#[derive(Clone, Debug, Default)]
pub struct LoaderOptions {
    pub(super) settings: Settings,
    /// The row and the frame indices of each clip, if they are given and not sampled.
    pub(super) pairs: Option<Vec<(usize, Vec<usize>)>>,
    pub(super) skips_bad_rows: bool,
    pub(super) threads: Option<usize>,
    pub(super) fetchers: Option<usize>,
    pub(super) prefetch: Option<usize>,
    pub(super) open_videos: Option<usize>,
}

impl LoaderOptions {
    /// Shuffled batches of 8 clips, each 8 frames spread over its video and stretched to 224 x 224.
    pub fn new() -> Self {
        Self::default()
    }

    /// The video columns. The first is sampled, and the others show the same moments.
    #[must_use]
    pub fn with_cameras(mut self, value: impl IntoIterator<Item = Camera>) -> Self {
        self.settings.cameras = value.into_iter().collect();
        self
    }

    /// The columns that come along. By default, all that hold no files.
    #[must_use]
    pub fn with_columns(mut self, value: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.settings.columns = Some(value.into_iter().map(Into::into).collect());
        self
    }

    /// Frames in a clip.
    #[must_use]
    pub fn with_frames(mut self, value: usize) -> Self {
        self.settings.frames = value;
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

    /// The size of frames. With `None` each clip keeps its own, and clips are not stacked.
    #[must_use]
    pub fn with_size(mut self, value: Option<Size>) -> Self {
        self.settings.size = value;
        self
    }

    /// Scales each video to this short side, and then crops it to the size.
    #[must_use]
    pub fn with_short_side(mut self, value: u32) -> Self {
        self.settings.short_side = Some(value);
        self
    }

    /// Crops to the size, in place of stretching. Without a short side, as little as can be.
    #[must_use]
    pub fn with_crop(mut self, value: Placement) -> Self {
        self.settings.crop = Some(value);
        self
    }

    /// The channels and depth of frames.
    #[must_use]
    pub fn with_pixel_format(mut self, value: PixelFormat) -> Self {
        self.settings.pixel_format = value;
        self
    }

    /// Lays frames out as (channels, height, width).
    #[must_use]
    pub fn with_channels_first(mut self, value: bool) -> Self {
        self.settings.channels_first = value;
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

    /// How many clips [`Shuffle::Shards`] mixes at a time. The default is 1024.
    #[must_use]
    pub fn with_shuffle_window(mut self, value: usize) -> Self {
        self.settings.shuffle_window = value;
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

    /// Refuses counts that are out of range, and options that contradict each other.
    pub(super) fn check(&self) -> Result<()> {
        self.check_counts()?;
        self.check_combinations()
    }

    fn check_counts(&self) -> Result<()> {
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
            ("threads", self.threads),
            ("fetchers", self.fetchers),
            ("prefetch", self.prefetch),
            ("open_videos", self.open_videos),
        ];
        for (name, count) in counts {
            // The upper bound keeps the product of two counts from overflowing.
            if let Some(count) = count
                && !(1..1 << 31).contains(&count)
            {
                return Err(Error::invalid(format!("{name} must be at least 1, and under 2^31")));
            }
        }
        Ok(())
    }

    fn check_combinations(&self) -> Result<()> {
        let settings = &self.settings;
        if settings.rank >= settings.world_size {
            return Err(Error::invalid("rank must be less than world_size"));
        }
        if settings.stride.is_some() && settings.frame_rate.is_some() {
            return Err(Error::invalid("give stride or frame_rate, not both"));
        }
        if let Some(rate) = settings.frame_rate
            && !(rate > 0.0 && rate.is_finite())
        {
            return Err(Error::invalid("frame_rate must be above 0"));
        }
        if settings.crop.is_some() && settings.size.is_none() {
            return Err(Error::invalid("a crop needs a size"));
        }
        if let (Some(short_side), Some(size)) = (settings.short_side, settings.size)
            && short_side < size.width.min(size.height)
        {
            return Err(Error::invalid("short_side is less than the size to crop"));
        }
        if settings.drop_last && settings.remainder == Remainder::Keep {
            return Err(Error::invalid("drop_last would lose rows that the remainder keeps"));
        }
        if let Some(pairs) = &self.pairs {
            let has_window = settings.stride.is_some() || settings.frame_rate.is_some();
            if has_window || settings.clips_per_video > 1 {
                return Err(Error::invalid(
                    "pairs cannot be combined with stride, frame_rate or clips_per_video",
                ));
            }
            if pairs.iter().any(|(_, frames)| frames.is_empty()) {
                return Err(Error::invalid("a pair has no frames"));
            }
        }
        Ok(())
    }
}
