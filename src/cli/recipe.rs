//! The flags that say which clips a loader makes. They have the names of Python's arguments.

use std::path::PathBuf;
use std::str::FromStr;

use serde::de::DeserializeOwned;
use serde::de::value::{Error as NameError, StrDeserializer};

use super::options::CorrectionArgs;
use crate::base::{Error, Result, parse_size};
use crate::loader::{LoaderOptions, Placement, RandomResizedCrop, Shuffle, Spread};
use crate::media::Size;
use crate::video::{ClipLayout, FloatType, Interpolation, PixelFormat};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Recipe")]
pub(super) struct RecipeArgs {
    /// Frames in a clip
    #[arg(long, value_name = "N", default_value_t = 8)]
    pub(super) frames: usize,

    /// Take a window of every N-th frame [default: spread the frames over the video]
    #[arg(long, value_name = "N")]
    stride: Option<usize>,

    /// Take a window of this many frames a second
    #[arg(long, value_name = "RATE")]
    frame_rate: Option<f64>,

    /// Where a window lies: random, center or keyframe
    #[arg(long, default_value = "random", value_parser = parse_name::<Placement>)]
    window: Placement,

    /// Which frames are spread over a video: ends, random or center
    #[arg(long, default_value = "ends", value_parser = parse_name::<Spread>)]
    spread: Spread,

    /// Clips from each row
    #[arg(long, value_name = "N", default_value_t = 1)]
    clips_per_video: usize,

    /// Draw rows with replacement, by the numbers in this column
    #[arg(long, value_name = "COLUMN")]
    weights: Option<String>,

    /// The size of the frames
    #[arg(long, value_name = "WIDTHxHEIGHT", default_value = "224x224")]
    pub(super) size: Size,

    /// Scale to this short side, or to one from LOW to HIGH, and then crop
    #[arg(long, value_name = "N|LOW,HIGH", value_parser = parse_range::<u32>)]
    short_side: Option<(u32, u32)>,

    /// How to crop; `resized` is a random resized crop [default: stretch]
    #[arg(long)]
    crop: Option<CropName>,

    /// A random resized crop's share of the picture [default: 0.08,1]
    #[arg(long, value_name = "LOW,HIGH", value_parser = parse_range::<f64>)]
    scale: Option<(f64, f64)>,

    /// A random resized crop's aspect ratio [default: 0.75,1.33]
    #[arg(long, value_name = "LOW,HIGH", value_parser = parse_range::<f64>)]
    ratio: Option<(f64, f64)>,

    /// The probability that a clip is mirrored
    #[arg(long, value_name = "P", default_value_t = 0.0)]
    flip: f64,

    /// bilinear or bicubic
    #[arg(long, value_name = "FILTER", default_value = "bilinear")]
    interpolation: Interpolation,

    /// rgb24, gray8, rgb48 or gray16
    #[arg(long, value_name = "FORMAT", default_value = "rgb24")]
    pixel_format: PixelFormat,

    #[command(flatten)]
    corrections: CorrectionArgs,

    /// Take off this mean, on the scale 0 to 1
    #[arg(long, value_name = "R,G,B", value_delimiter = ',')]
    mean: Option<Vec<f64>>,

    /// Divide by this standard deviation
    #[arg(long, value_name = "R,G,B", value_delimiter = ',')]
    std: Option<Vec<f64>>,

    /// float32, float16 or bfloat16 [default: integers, or float32 if normalised]
    #[arg(long)]
    dtype: Option<FloatType>,

    /// NTHWC, NTCHW or NCTHW
    #[arg(long, default_value = "NTHWC")]
    layout: ClipLayout,

    /// Clips in a batch
    #[arg(long, value_name = "N", default_value_t = 8)]
    batch_size: usize,

    /// rows, videos, shards or off
    #[arg(long, default_value = "rows", value_parser = parse_name::<Shuffle>)]
    shuffle: Shuffle,

    /// The memory for the clips that --shuffle videos mixes [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    shuffle_bytes: Option<u64>,

    /// Read small, lossy copies from this folder; the first run makes them
    #[arg(long, value_name = "DIR")]
    pub(super) cache: Option<PathBuf>,

    /// The most that the cache may hold
    #[arg(long, value_name = "SIZE", value_parser = parse_size, requires = "cache")]
    cache_size: Option<u64>,

    /// The short side of the copies [default: what the crop needs]
    #[arg(long, value_name = "N", requires = "cache")]
    cache_short_side: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum CropName {
    Center,
    Random,
    Three,
    Pad,
    Resized,
}

impl RecipeArgs {
    pub(super) fn options(&self) -> Result<LoaderOptions> {
        let corrections = self.corrections.corrections();
        let mut options = LoaderOptions::new()
            .with_frames(self.frames)
            .with_window(self.window)
            .with_spread(self.spread)
            .with_clips_per_video(self.clips_per_video)
            .with_size(Some(self.size))
            .with_flip(self.flip)
            .with_interpolation(self.interpolation)
            .with_pixel_format(self.pixel_format)
            .with_strict(!corrections.lenient)
            .with_tone_map(corrections.tone_map)
            .with_square_pixels(corrections.square_pixels)
            .with_layout(self.layout)
            .with_batch_size(self.batch_size)
            .with_shuffle(self.shuffle);
        options = set(options, self.stride, LoaderOptions::with_stride);
        options = set(options, self.frame_rate, LoaderOptions::with_frame_rate);
        options = set(options, self.weights.as_ref(), LoaderOptions::with_weight_column);
        options = set(options, self.mean.clone(), LoaderOptions::with_mean);
        options = set(options, self.std.clone(), LoaderOptions::with_std);
        options = set(options, self.dtype, LoaderOptions::with_dtype);
        options = set(options, self.shuffle_bytes, LoaderOptions::with_shuffle_bytes);
        options = set(options, self.cache.as_ref(), LoaderOptions::with_cache);
        options = set(options, self.cache_size, LoaderOptions::with_cache_size);
        options = set(options, self.cache_short_side, LoaderOptions::with_cache_short_side);
        if let Some((low, high)) = self.short_side {
            options = options.with_short_side_range(low, high);
        }
        self.with_crop(options)
    }

    fn with_crop(&self, options: LoaderOptions) -> Result<LoaderOptions> {
        if self.crop != Some(CropName::Resized) && (self.scale.is_some() || self.ratio.is_some()) {
            return Err(Error::invalid("--scale and --ratio need --crop resized"));
        }
        Ok(match self.crop {
            None => options,
            Some(CropName::Center) => options.with_crop(Placement::Center),
            Some(CropName::Random) => options.with_crop(Placement::Random),
            Some(CropName::Three) => options.with_crop(Placement::Three),
            Some(CropName::Pad) => options.with_crop(Placement::Pad),
            Some(CropName::Resized) => {
                let mut crop = RandomResizedCrop::new();
                crop = set(crop, self.scale, |crop, (low, high)| crop.with_scale(low, high));
                crop = set(crop, self.ratio, |crop, (low, high)| crop.with_ratio(low, high));
                options.with_resized_crop(crop)
            }
        })
    }
}

/// Calls a builder's setter if its flag was given.
fn set<B, T>(builder: B, value: Option<T>, setter: impl FnOnce(B, T) -> B) -> B {
    match value {
        Some(value) => setter(builder, value),
        None => builder,
    }
}

/// A variant by its name in a saved state. The error lists the names.
fn parse_name<T: DeserializeOwned>(name: &str) -> Result<T, NameError> {
    T::deserialize(StrDeserializer::new(name))
}

/// `LOW,HIGH`, or one number for both.
fn parse_range<T: FromStr>(text: &str) -> Result<(T, T), T::Err> {
    let (low, high) = text.split_once(',').unwrap_or((text, text));
    Ok((low.trim().parse()?, high.trim().parse()?))
}
