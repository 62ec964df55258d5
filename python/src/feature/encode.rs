//! Python values into cells.
//!
//! A value that is a file already, such as a path, bytes or an open reader, becomes a cell as it
//! is. Any other value is converted to the feature's input type, and the library encodes it.

use numpy::PyReadonlyArrayDyn;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyMapping, PyString};
use reelset::bytes::Bytes;
use reelset::feature::FileFeature;
use reelset::ndarray::IxDyn;
use reelset::{Audio, Blob, Cell, Context, Error, Feature, Image, Pixels, Video};

use crate::common::{self, CallLibrary, OrRaise, abandonable, invalid};
use crate::video::PyVideoReader;

/// An image of more samples takes long enough to encode for Ctrl-C to be worth a thread.
const MAX_QUICK_SAMPLES: usize = 8 << 20;

/// A path, bytes, a pair, a file object, an open reader, or a value that the feature encodes.
///
/// A pair keeps its bytes here, even if its path names the same file.
pub(crate) fn encode_cell(feature: &FileFeature, value: &Bound<'_, PyAny>) -> PyResult<Cell> {
    if let Some(video) = feature.downcast::<Video>()
        && let Ok(reader) = value.cast::<PyVideoReader>()
    {
        reader.get().with(value.py(), |reader| video.check_may_store(reader))?;
    }
    if let Some(audio) = feature.downcast::<Audio>()
        && let Some(cell) = super::audio::encode(&audio, value)?
    {
        return Ok(cell);
    }
    if !crate::arrays::is_checkpoint(feature, value)?
        && let Some(cell) = existing_file(value)?
    {
        crate::arrays::check_cell(value.py(), feature, &cell)?;
        return Ok(cell);
    }
    Ok(encode_value(feature, value)?.into())
}

fn encode_value(feature: &FileFeature, value: &Bound<'_, PyAny>) -> PyResult<Bytes> {
    let py = value.py();
    if let Some(video) = feature.downcast::<Video>() {
        let frames = pixels_from_py(value, "frames")?.into_frames().or_raise()?;
        return py.call_library(|| video.to_file(frames));
    }
    if let Some(image) = feature.downcast::<Image>() {
        // Pillow writes its own images, so that they keep their mode.
        let pillow_file = pixels_module(py)?.call_method1("pillow_file", (value,))?;
        if let Some(file) = common::bytes(&pillow_file)? {
            return Ok(file);
        }
        let pixels = pixels_from_py(value, "an image")?.into_image().or_raise()?;
        let is_slow = match &pixels {
            Pixels::U8(samples) => samples.len() > MAX_QUICK_SAMPLES,
            Pixels::U16(samples) => samples.len() > MAX_QUICK_SAMPLES,
            _ => false,
        };
        if is_slow {
            return abandonable(py, move || image.to_file(pixels));
        }
        return py.call_library(|| image.to_file(pixels));
    }
    if let Some(file) = crate::arrays::to_file(feature, value)? {
        return Ok(file);
    }
    let name = feature.name();
    let given = value.get_type().name()?;
    let sound = if name == Audio::NAME { "{array, sampling_rate}, " } else { "" };
    Err(PyTypeError::new_err(format!(
        "a cell of {name} is {sound}a path, bytes or a pair, not {given}"
    )))
}

/// The cell for a value that is a file already, or `None` for a value that must be encoded.
pub(super) fn existing_file(value: &Bound<'_, PyAny>) -> PyResult<Option<Cell>> {
    if value.is_none() {
        return Err(invalid("a cell needs a value, and this is None"));
    }
    if let Some(path) = path_from_py(value)? {
        return Ok(Some(Cell::link(path)));
    }
    if let Some(bytes) = common::bytes(value)? {
        return Ok(Some(bytes.into()));
    }
    if let Ok(reader) = value.cast::<PyVideoReader>() {
        return reader.get().with(value.py(), |reader| Cell::try_from(&*reader)).map(Some);
    }
    if let Ok(mapping) = value.cast::<PyMapping>() {
        return cell_from_pair(mapping);
    }
    if common::is_file_object(value)? {
        let file = common::source(value, &Context::new())?;
        let bytes = value.py().call_library(|| file.read_all())?;
        return Ok(Some(Cell::from_parts(Some(bytes.into()), file.name().map(str::to_owned))));
    }
    Ok(None)
}

/// Text stays as it is, since it may be a URL or relative to a dataset. A `Path` is made absolute.
fn path_from_py(value: &Bound<'_, PyAny>) -> PyResult<Option<String>> {
    if value.is_instance_of::<PyString>() {
        return common::location(value).map(Some);
    }
    if !value.hasattr("__fspath__")? {
        return Ok(None);
    }
    let absolute = std::path::absolute(common::location(value)?).map_err(Error::from).or_raise()?;
    Ok(Some(absolute.to_string_lossy().into_owned()))
}

/// Gives `None` for a mapping that is not a `{bytes, path}` pair. Named tensors are not one, even
/// if a tensor is called `bytes` or `path`.
fn cell_from_pair(mapping: &Bound<'_, PyMapping>) -> PyResult<Option<Cell>> {
    if !(mapping.contains("bytes")? || mapping.contains("path")? || mapping.is_empty()?) {
        return Ok(None);
    }
    let mut is_pair = true;
    let mut bytes = None;
    if let Some(value) = pair_part(mapping, "bytes")? {
        bytes = common::bytes(&value)?;
        is_pair &= bytes.is_some();
    }
    let mut path = None;
    if let Some(value) = pair_part(mapping, "path")? {
        path = path_from_py(&value)?;
        is_pair &= path.is_some();
    }
    if !is_pair {
        return Ok(None);
    }
    Cell::new(bytes.map(Blob::from), path).map(Some).or_raise()
}

/// The value under a key, unless the key is missing or the value is `None`.
pub(super) fn pair_part<'py>(
    mapping: &Bound<'py, PyMapping>,
    key: &str,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    if !mapping.contains(key)? {
        return Ok(None);
    }
    let value = mapping.get_item(key)?;
    Ok(if value.is_none() { None } else { Some(value) })
}

fn pixels_module(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("reelset._pixels")
}

/// Copies 8-bit or 16-bit pixels out of anything like an array. `what` names them in an error.
fn pixels_from_py(value: &Bound<'_, PyAny>, what: &str) -> PyResult<Pixels<IxDyn>> {
    let array = pixels_module(value.py())?.call_method1("to_pixels", (value, what))?;
    Ok(match array.extract::<PyReadonlyArrayDyn<u8>>() {
        Ok(bytes) => bytes.as_array().to_owned().into(),
        Err(_) => array.extract::<PyReadonlyArrayDyn<u16>>()?.as_array().to_owned().into(),
    })
}
