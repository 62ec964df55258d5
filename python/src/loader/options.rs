//! A loader's keyword arguments as the library's options.
//!
//! Each argument goes to the setter of the same name. `None` keeps the library's default, except
//! for `size`, where it means that clips keep their own. The library checks the values.

use std::path::PathBuf;
use std::time::Duration;

use numpy::PyReadonlyArray1;
use pyo3::conversion::FromPyObjectOwned;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use reelset::internal::parse_size;
use reelset::serde::de::DeserializeOwned;
use reelset::{Camera, ClipBucket, LoaderOptions, RandomResizedCrop, Size, StepOptions};

use crate::common::{OrRaise, invalid};
use crate::video::{pixel_budget, size_from_py};

/// A camera's video column, start column and end column.
type CameraColumns = (Option<String>, Option<String>, Option<String>);

/// A bucket's frames, height and width, and its batch size.
type BucketShape = ((usize, u32, u32), usize);

#[derive(FromPyObject)]
enum OneOrRange<T> {
    One(T),
    Range(T, T),
}

#[derive(FromPyObject)]
enum AudioArgument {
    Flag(bool),
    Column(String),
}

pub(super) fn options_from_py(arguments: &Bound<'_, PyDict>) -> PyResult<LoaderOptions> {
    let size = match argument::<Bound<PyAny>>(arguments, "size")? {
        Some(size) => Some(size_from_py(&size)?),
        None => None,
    };
    let mut options = LoaderOptions::new().with_size(size);
    if let Some(name) = argument::<String>(arguments, "pixel_format")? {
        options = options.with_pixel_format(name.parse().or_raise()?);
    }
    options = with_weights(options, arguments)?;
    if let Some(max_outage) = max_outage_from_py(arguments)? {
        options = options.with_max_outage(max_outage);
    }
    for (name, setter) in [
        ("shuffle_bytes", LoaderOptions::with_shuffle_bytes as fn(_, _) -> _),
        ("cache_size", LoaderOptions::with_cache_size),
    ] {
        if let Some(text) = argument::<String>(arguments, name)? {
            options = setter(options, parse_size(&text).or_raise()?);
        }
    }
    for (name, setter) in [
        ("min_pixels", LoaderOptions::with_min_pixels as fn(_, _) -> _),
        ("max_pixels", LoaderOptions::with_max_pixels),
        ("total_pixels", LoaderOptions::with_total_pixels),
    ] {
        if let Some(pixels) = argument(arguments, name)? {
            options = setter(options, pixel_budget(name, pixels)?);
        }
    }
    let reader = OptionsReader { arguments, options }
        .set("cameras", |options, cameras: Vec<CameraColumns>| {
            options.with_cameras(cameras.into_iter().map(camera))
        })?
        .set("bucket_camera", |options, columns: CameraColumns| {
            options.with_bucket_camera(camera(columns))
        })?
        .set("columns", |options, names: Vec<String>| options.with_columns(names))?
        .set("pairs", |options, pairs: Vec<(usize, Vec<usize>)>| options.with_pairs(pairs))?
        .set("buckets", |options, shapes: Vec<BucketShape>| {
            options.with_buckets(shapes.into_iter().map(bucket))
        })?
        .set("frames", |options, frames| match frames {
            OneOrRange::One(frames) => options.with_frames(frames),
            OneOrRange::Range(min, max) => options.with_frame_range(min, max),
        })?
        .set("frame_multiple", LoaderOptions::with_frame_multiple)?
        .set("size_multiple", LoaderOptions::with_size_multiple)?
        .set("audio", |options, audio| match audio {
            AudioArgument::Flag(flag) => options.with_audio(flag),
            AudioArgument::Column(name) => options.with_audio_column(name),
        })?
        .set("sample_rate", LoaderOptions::with_sample_rate)?
        .set("channels", LoaderOptions::with_channels)?
        .set("audio_seconds", LoaderOptions::with_audio_seconds)?
        .set("stride", LoaderOptions::with_stride)?
        .set("frame_rate", LoaderOptions::with_frame_rate)?
        .set_enum("window", LoaderOptions::with_window)?
        .set("clips_per_video", LoaderOptions::with_clips_per_video)?
        .set_enum("spread", LoaderOptions::with_spread)?
        .set("short_side", |options, side| match side {
            OneOrRange::One(side) => options.with_short_side(side),
            OneOrRange::Range(low, high) => options.with_short_side_range(low, high),
        })?
        .set("resized_crop", |options, (scale, ratio): ((f64, f64), (f64, f64))| {
            let crop = RandomResizedCrop::new().with_scale(scale.0, scale.1);
            options.with_resized_crop(crop.with_ratio(ratio.0, ratio.1))
        })?
        .set("flip", LoaderOptions::with_flip)?
        .set_enum("interpolation", LoaderOptions::with_interpolation)?
        .set("mean", |options, mean: Vec<f64>| options.with_mean(mean))?
        .set("std", |options, std: Vec<f64>| options.with_std(std))?
        .set_enum("dtype", LoaderOptions::with_dtype)?
        .set_enum("layout", LoaderOptions::with_layout)?
        .set_enum("crop", LoaderOptions::with_crop)?
        .set("strict", LoaderOptions::with_strict)?
        .set("tone_map", LoaderOptions::with_tone_map)?
        .set("square_pixels", LoaderOptions::with_square_pixels)?
        .set("channels_first", LoaderOptions::with_channels_first)?
        .set("batch_size", LoaderOptions::with_batch_size)?
        .set("drop_last", LoaderOptions::with_drop_last)?
        .set_enum("shuffle", LoaderOptions::with_shuffle)?
        .set("shuffle_window", LoaderOptions::with_shuffle_window)?
        .set("seed", LoaderOptions::with_seed)?
        .set("rank", LoaderOptions::with_rank)?
        .set("world_size", LoaderOptions::with_world_size)?
        .set_enum("remainder", LoaderOptions::with_remainder)?
        .set_enum("on_error", LoaderOptions::with_on_error)?
        .set("threads", LoaderOptions::with_threads)?
        .set("fetchers", LoaderOptions::with_fetchers)?
        .set("prefetch", LoaderOptions::with_prefetch)?
        .set("open_videos", LoaderOptions::with_open_videos)?
        .set("cache", |options, folder: PathBuf| options.with_cache(folder))?
        .set("cache_short_side", LoaderOptions::with_cache_short_side)?;
    Ok(reader.options)
}

/// The arguments that only a `StepLoader` has.
pub(super) fn step_options_from_py(arguments: &Bound<'_, PyDict>) -> PyResult<StepOptions> {
    let reader = OptionsReader { arguments, options: StepOptions::new() }
        .set("offsets", |mut options, offsets: Vec<(String, Vec<f64>)>| {
            for (column, seconds) in offsets {
                options = options.with_offsets(column, seconds);
            }
            options
        })?
        .set("episodes", |mut options, episodes: Vec<Option<Vec<usize>>>| {
            for (dataset, numbers) in episodes.into_iter().enumerate() {
                if let Some(numbers) = numbers {
                    options = options.with_episodes(dataset, numbers);
                }
            }
            options
        })?
        .set("tolerance", StepOptions::with_tolerance)?
        .set("drop_last_steps", StepOptions::with_drop_last_steps)?
        .set("episode_window", StepOptions::with_episode_window)?;
    Ok(reader.options)
}

pub(super) fn max_outage_from_py(arguments: &Bound<'_, PyDict>) -> PyResult<Option<Duration>> {
    match argument::<f64>(arguments, "max_outage")? {
        None => Ok(None),
        Some(seconds) if seconds >= 0.0 => {
            Ok(Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)))
        }
        Some(seconds) => Err(invalid(format!("max_outage is 0 or more seconds, not {seconds}"))),
    }
}

fn with_weights(options: LoaderOptions, arguments: &Bound<'_, PyDict>) -> PyResult<LoaderOptions> {
    let Some(weights) = argument::<Bound<PyAny>>(arguments, "weights")? else { return Ok(options) };
    if let Ok(column) = weights.extract::<String>() {
        return Ok(options.with_weight_column(column));
    }
    let values: PyReadonlyArray1<f64> = weights.extract()?;
    Ok(options.with_weights(values.as_array().iter().copied()))
}

fn bucket(((frames, height, width), batch_size): BucketShape) -> ClipBucket {
    ClipBucket::new(frames, Size { width, height }).with_batch_size(batch_size)
}

fn camera((column, start, end): CameraColumns) -> Camera {
    let mut camera = Camera::new();
    if let Some(column) = column {
        camera = camera.with_column(column);
    }
    if let Some(start) = start {
        camera = camera.with_start(start);
    }
    if let Some(end) = end {
        camera = camera.with_end(end);
    }
    camera
}

/// An argument's value, unless it is missing or `None`.
fn argument<'py, T: FromPyObjectOwned<'py>>(
    arguments: &Bound<'py, PyDict>,
    name: &str,
) -> PyResult<Option<T>> {
    let Some(value) = arguments.get_item(name)? else { return Ok(None) };
    if value.is_none() {
        return Ok(None);
    }
    if let Ok(extracted) = value.extract() {
        return Ok(Some(extracted));
    }
    let shown = match value.repr() {
        Ok(text) => text.to_string(),
        Err(_) => "that".to_owned(),
    };
    Err(invalid(format!("{name} cannot be {shown}")))
}

/// Passes each argument that is given to its setter.
struct OptionsReader<'a, 'py, O> {
    arguments: &'a Bound<'py, PyDict>,
    options: O,
}

impl<'py, O> OptionsReader<'_, 'py, O> {
    fn set<T: FromPyObjectOwned<'py>>(
        mut self,
        name: &str,
        setter: impl FnOnce(O, T) -> O,
    ) -> PyResult<Self> {
        if let Some(value) = argument(self.arguments, name)? {
            self.options = setter(self.options, value);
        }
        Ok(self)
    }

    /// The argument is the name of a variant. It is parsed by serde, whose error lists the names.
    fn set_enum<T: DeserializeOwned>(
        mut self,
        name: &str,
        setter: impl FnOnce(O, T) -> O,
    ) -> PyResult<Self> {
        if let Some(text) = argument::<String>(self.arguments, name)? {
            let variant = serde_json::from_value(text.into())
                .map_err(|error| invalid(format!("{name}: {error}")))?;
            self.options = setter(self.options, variant);
        }
        Ok(self)
    }
}
