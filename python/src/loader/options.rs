//! `ClipLoader`'s keyword arguments as the library's options.

use pyo3::conversion::FromPyObjectOwned;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use reelset::serde::de::DeserializeOwned;
use reelset::{Camera, LoaderOptions};

use crate::common::{OrRaise, invalid};
use crate::video::size_from_py;

struct Reader<'a, 'py> {
    arguments: &'a Bound<'py, PyDict>,
    options: LoaderOptions,
}

impl<'py> Reader<'_, 'py> {
    fn get<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<Option<T>> {
        let Some(value) = self.arguments.get_item(name)?.filter(|value| !value.is_none()) else {
            return Ok(None);
        };
        let refusal = |_| {
            invalid(format!(
                "{name} cannot be {}",
                value.repr().map_or("that".into(), |text| text.to_string())
            ))
        };
        value.extract().map(Some).map_err(refusal)
    }

    fn apply<T>(
        mut self,
        value: Option<T>,
        setter: impl FnOnce(LoaderOptions, T) -> LoaderOptions,
    ) -> Self {
        if let Some(value) = value {
            self.options = setter(self.options, value);
        }
        self
    }

    fn set<T: FromPyObjectOwned<'py>>(
        self,
        name: &str,
        setter: impl FnOnce(LoaderOptions, T) -> LoaderOptions,
    ) -> PyResult<Self> {
        let value = self.get(name)?;
        Ok(self.apply(value, setter))
    }

    /// One of an enum's names. serde's refusal lists them.
    fn choose<T: DeserializeOwned>(
        self,
        name: &str,
        setter: impl FnOnce(LoaderOptions, T) -> LoaderOptions,
    ) -> PyResult<Self> {
        let choice =
            self.get::<String>(name)?.map(|text| serde_json::from_value(text.into())).transpose();
        Ok(self.apply(choice.map_err(|error| invalid(format!("{name}: {error}")))?, setter))
    }
}

type CameraColumns = (Option<String>, Option<String>, Option<String>);

fn camera((column, start, end): CameraColumns) -> Camera {
    let camera = column.into_iter().fold(Camera::new(), Camera::with_column);
    let camera = start.into_iter().fold(camera, Camera::with_start);
    end.into_iter().fold(camera, Camera::with_end)
}

pub(super) fn read(arguments: &Bound<'_, PyDict>) -> PyResult<LoaderOptions> {
    let reader = Reader { arguments, options: LoaderOptions::new() };
    let size = reader.get::<Bound<PyAny>>("size")?.map(|size| size_from_py(&size)).transpose()?;
    let format =
        reader.get::<String>("pixel_format")?.map(|name| name.parse()).transpose().or_raise()?;
    let reader = reader
        .apply(Some(size), LoaderOptions::with_size)
        .apply(format, LoaderOptions::with_pixel_format)
        .set("cameras", |options, cameras: Vec<CameraColumns>| {
            options.with_cameras(cameras.into_iter().map(camera))
        })?
        .set("columns", |options, names: Vec<String>| options.with_columns(names))?
        .set("pairs", |options, pairs: Vec<(usize, Vec<usize>)>| options.with_pairs(pairs))?
        .set("frames", LoaderOptions::with_frames)?
        .set("stride", LoaderOptions::with_stride)?
        .set("frame_rate", LoaderOptions::with_frame_rate)?
        .choose("window", LoaderOptions::with_window)?
        .set("clips_per_video", LoaderOptions::with_clips_per_video)?
        .set("short_side", LoaderOptions::with_short_side)?
        .choose("crop", LoaderOptions::with_crop)?
        .set("channels_first", LoaderOptions::with_channels_first)?
        .set("batch_size", LoaderOptions::with_batch_size)?
        .set("drop_last", LoaderOptions::with_drop_last)?
        .choose("shuffle", LoaderOptions::with_shuffle)?
        .set("shuffle_window", LoaderOptions::with_shuffle_window)?
        .set("seed", LoaderOptions::with_seed)?
        .set("rank", LoaderOptions::with_rank)?
        .set("world_size", LoaderOptions::with_world_size)?
        .choose("remainder", LoaderOptions::with_remainder)?
        .choose("on_error", LoaderOptions::with_on_error)?
        .set("threads", LoaderOptions::with_threads)?
        .set("fetchers", LoaderOptions::with_fetchers)?
        .set("prefetch", LoaderOptions::with_prefetch)?
        .set("open_videos", LoaderOptions::with_open_videos)?;
    Ok(reader.options)
}
