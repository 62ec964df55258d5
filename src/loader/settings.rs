//! The options that decide what the batches hold, in the form in which a saved state holds them.
//!
//! Users keep saved states, so the names of the fields and variants in this file are a stored
//! format. Never rename or remove one. A new field needs a default that gives the old batches.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::audio::{AudioOptions, nearest_sample};
use crate::dataset::steps::DEFAULT_TOLERANCE;
use crate::media::Size;
use crate::video::{
    ClipLayout, Corrections, FloatType, Interpolation, Normalize, OutputSpec, PixelFormat,
    SampleOptions,
};

/// Where a window of frames, or a crop, lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Placement {
    /// Drawn from the seed, the epoch and the clip.
    Random,
    /// In the middle. Several windows of one video lie evenly from its start to its end.
    Center,
    /// For a window only: it starts at a key frame, drawn at random. That is cheaper to decode,
    /// but many frames are never seen.
    Keyframe,
    /// For a crop only: each clip gives three consecutive samples, from the start, the middle and
    /// the end of its long side.
    Three,
    /// For a crop only: the whole picture keeps its aspect ratio, between black bars.
    Pad,
}

/// Which frames are spread over a video, if the clip is no window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Spread {
    /// At even distances from the first frame to the last.
    #[default]
    Ends,
    /// A random one from each of as many equal parts as the clip has frames.
    Random,
    /// The middle one of each such part.
    Center,
}

/// A crop of random area and aspect ratio, which is then stretched to the loader's size.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RandomResizedCrop {
    pub(super) scale: (f64, f64),
    pub(super) ratio: (f64, f64),
}

impl Default for RandomResizedCrop {
    fn default() -> Self {
        Self { scale: (0.08, 1.0), ratio: (3.0 / 4.0, 4.0 / 3.0) }
    }
}

impl RandomResizedCrop {
    /// From 8% of the picture to all of it, with an aspect ratio from 3/4 to 4/3.
    pub fn new() -> Self {
        Self::default()
    }

    /// The bounds of the crop's share of the picture's area.
    #[must_use]
    pub fn with_scale(mut self, low: f64, high: f64) -> Self {
        self.scale = (low, high);
        self
    }

    /// The bounds of the crop's width over its height.
    #[must_use]
    pub fn with_ratio(mut self, low: f64, high: f64) -> Self {
        self.ratio = (low, high);
        self
    }
}

/// One of the shapes that a loader's batches may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClipBucket {
    pub(super) frames: usize,
    pub(super) size: Size,
    pub(super) batch_size: Option<usize>,
}

impl ClipBucket {
    /// Clips of so many frames, cropped to this size.
    pub fn new(frames: usize, size: Size) -> Self {
        Self { frames, size, batch_size: None }
    }

    /// Clips in a batch of this shape. The default is the loader's batch size.
    #[must_use]
    pub fn with_batch_size(mut self, value: usize) -> Self {
        self.batch_size = Some(value);
        self
    }
}

/// As (frames, height, width).
impl fmt::Display for ClipBucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({}, {}, {})", self.frames, self.size.height, self.size.width)
    }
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
    /// The videos are shuffled, and a bounded window mixes their clips. All clips of a video come
    /// from one pass of the decoder.
    Videos,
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

    /// Every camera of a plan has one.
    pub(super) fn column_name(&self) -> &str {
        self.column.as_deref().unwrap_or_default()
    }

    pub(super) fn has_segments(&self) -> bool {
        self.start.is_some() || self.end.is_some()
    }
}

/// What only a loader of steps has. The setters of [`StepOptions`](super::StepOptions) explain it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct StepSettings {
    pub(super) offsets: BTreeMap<String, Vec<f64>>,
    pub(super) tolerance: f64,
    pub(super) drop_last_steps: usize,
}

impl Default for StepSettings {
    fn default() -> Self {
        Self { offsets: BTreeMap::new(), tolerance: DEFAULT_TOLERANCE, drop_last_steps: 0 }
    }
}

/// The sound of the batches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct AudioSettings {
    pub(super) is_on: bool,
    /// The column of the sound, unless it is the first camera's own.
    pub(super) source: Option<Camera>,
    pub(super) sample_rate: u32,
    pub(super) channels: usize,
    pub(super) seconds: Option<f64>,
}

impl Default for AudioSettings {
    fn default() -> Self {
        Self { is_on: false, source: None, sample_rate: 16_000, channels: 1, seconds: None }
    }
}

impl AudioSettings {
    pub(super) fn reader_options(&self) -> AudioOptions {
        AudioOptions::new().with_sample_rate(self.sample_rate).with_channels(self.channels)
    }

    pub(super) fn samples_in(&self, seconds: f64) -> usize {
        nearest_sample(seconds, self.sample_rate)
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
    // The first release lacks the fields below, and can load a state that leaves them out.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) spread: Spread,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) max_short_side: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) resized_crop: Option<RandomResizedCrop>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) flip: f64,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) interpolation: Interpolation,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) mean: Option<Vec<f64>>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) std: Option<Vec<f64>>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) dtype: Option<FloatType>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) layout: Option<ClipLayout>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) shuffle_bytes: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) buckets: Vec<ClipBucket>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) steps: Option<StepSettings>,
    #[serde(skip_serializing_if = "is_true")]
    pub(super) strict: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) tone_map: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) square_pixels: bool,
    /// If it is set, `frames` is the fewest, and a clip covers its whole video.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) max_frames: Option<usize>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) frame_multiple: Option<usize>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) min_pixels: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) max_pixels: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) total_pixels: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) size_multiple: Option<u32>,
    /// Whether the camera's column holds lists of videos. The dataset decides it.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) has_lists: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) audio: AudioSettings,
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
            spread: Spread::Ends,
            max_short_side: None,
            resized_crop: None,
            flip: 0.0,
            interpolation: Interpolation::Bilinear,
            mean: None,
            std: None,
            dtype: None,
            layout: None,
            shuffle_bytes: None,
            buckets: Vec::new(),
            steps: None,
            strict: true,
            tone_map: false,
            square_pixels: false,
            max_frames: None,
            frame_multiple: None,
            min_pixels: None,
            max_pixels: None,
            total_pixels: None,
            size_multiple: None,
            has_lists: false,
            audio: AudioSettings::default(),
        }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn is_true(value: &bool) -> bool {
    *value
}

impl Settings {
    /// What videos open with, besides the corrections that their column declares.
    pub(super) fn corrections(&self) -> Corrections {
        let Self { strict, tone_map, square_pixels, .. } = *self;
        Corrections { lenient: !strict, tone_map, square_pixels }
    }

    /// For each bucket, the settings of a loader that has its shape alone. With no buckets, these.
    pub(super) fn shapes(&self) -> Vec<Self> {
        if self.buckets.is_empty() {
            return vec![self.clone()];
        }
        // Stretching would distort each row by its distance from its bucket.
        let crop = self.crop.or(self.resized_crop.is_none().then_some(Placement::Center));
        let common = Self { buckets: Vec::new(), crop, ..self.clone() };
        let shape = |bucket: &ClipBucket| Self {
            frames: bucket.frames,
            size: Some(bucket.size),
            batch_size: bucket.batch_size.unwrap_or(self.batch_size),
            ..common.clone()
        };
        self.buckets.iter().map(shape).collect()
    }

    /// The size and layout of a frame, if all rows give one clip of one shape, so that clips stack.
    pub(super) fn stacked_spec(&self) -> Option<OutputSpec> {
        if self.is_ragged() { None } else { Some(self.whole_frames(self.size?)) }
    }

    /// Whether rows may differ in their number of clips, or clips in their number of frames.
    pub(super) fn is_ragged(&self) -> bool {
        self.has_lists || self.max_frames.is_some()
    }

    /// Whether an option bounds or rounds the size of frames.
    pub(super) fn has_pixel_budget(&self) -> bool {
        self.min_pixels.or(self.max_pixels).or(self.total_pixels).is_some()
            || self.size_multiple.is_some()
    }

    /// The rules of [`VideoReader::sample`](crate::VideoReader::sample), if a range of frames or a
    /// budget of pixels asks for them.
    pub(super) fn sample_options(&self) -> Option<SampleOptions> {
        let default = SampleOptions::new();
        let frame_multiple = match self.max_frames {
            Some(_) => self.frame_multiple.unwrap_or(default.frame_multiple),
            None if self.has_pixel_budget() => 1,
            None => return None,
        };
        Some(SampleOptions {
            frame_rate: self.frame_rate.unwrap_or(default.frame_rate),
            min_frames: self.frames,
            max_frames: self.max_frames.unwrap_or(self.frames),
            frame_multiple,
            min_pixels: self.min_pixels,
            max_pixels: self.max_pixels,
            total_pixels: self.total_pixels,
            size_multiple: self.size_multiple.unwrap_or(default.size_multiple),
        })
    }

    /// The size of the frames, if they are stretched to it whatever the video's own size.
    pub(super) fn stretched_size(&self) -> Option<Size> {
        let is_cropped =
            self.crop.is_some() || self.short_side.is_some() || self.resized_crop.is_some();
        if is_cropped { None } else { self.size }
    }

    /// Whether a clip is a window of its video, and not spread over it.
    pub(super) fn has_window(&self) -> bool {
        self.max_frames.is_none() && (self.stride.is_some() || self.frame_rate.is_some())
    }

    /// How many samples each clip gives.
    pub(super) fn views(&self) -> usize {
        if self.crop == Some(Placement::Three) { 3 } else { 1 }
    }

    /// The order of a batch's axes, whichever option names it.
    pub(super) fn clip_layout(&self) -> ClipLayout {
        match self.layout {
            Some(layout) => layout,
            None if self.channels_first => ClipLayout::Ntchw,
            None => ClipLayout::Nthwc,
        }
    }

    /// The type of the pixels, if they are floats.
    pub(super) fn float_type(&self) -> Option<FloatType> {
        let is_normalised = self.mean.is_some() || self.std.is_some();
        self.dtype.or(is_normalised.then_some(FloatType::Float32))
    }

    /// Frames of a size that show the whole picture, in the form that is asked for.
    pub(super) fn whole_frames(&self, size: Size) -> OutputSpec {
        let normalize = self.float_type().map(|dtype| Normalize {
            dtype,
            mean: per_channel(self.mean.as_deref().unwrap_or(&[0.0])),
            std: per_channel(self.std.as_deref().unwrap_or(&[1.0])),
        });
        OutputSpec {
            layout: self.clip_layout(),
            interpolation: self.interpolation,
            normalize,
            ..OutputSpec::whole(size, self.pixel_format)
        }
    }
}

/// A single value serves every channel.
fn per_channel(values: &[f64]) -> [f32; 3] {
    std::array::from_fn(|channel| values[channel % values.len()] as f32)
}
