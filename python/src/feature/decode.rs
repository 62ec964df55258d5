//! Cells into Python values.
//!
//! A feature that does not decode gives a `{bytes, path}` dict. A video in a row gives a reader
//! that opens its file on first use, so that reading a row costs nothing for a video that is not
//! used. Images, arrays and parameter sets are opened at once.

use numpy::IntoPyArray;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use reelset::feature::FileFeature;
use reelset::ndarray::{Array3, Axis};
use reelset::{Audio, Cell, Context, Error, Feature, Image, Pixels, Video};

use super::encode::existing_file;
use crate::common::{CallLibrary, OrRaise, invalid};
use crate::video::PyVideoReader;

/// What a row holds for a cell. `locate_error` adds the shard, row and column to an error.
pub(crate) fn decode_cell<'py>(
    py: Python<'py>,
    feature: &FileFeature,
    cell: Cell,
    context: &Context,
    locate_error: impl Fn(Error) -> Error + Send + Sync + 'static,
) -> PyResult<Bound<'py, PyAny>> {
    if !feature.decodes() {
        return loaded_pair(py, &cell, context, locate_error);
    }
    if let Some(audio) = feature.downcast::<Audio>() {
        return super::audio::decode(py, audio, &cell, context, locate_error);
    }
    if let Some(video) = feature.downcast::<Video>() {
        let context = context.clone();
        let open = move |strict: Option<bool>| match strict {
            Some(strict) => video.clone().with_strict(strict).decode_example(&cell, &context),
            None => video.decode_example(&cell, &context),
        };
        let reader = PyVideoReader::lazy(open, locate_error);
        return Ok(Bound::new(py, reader)?.into_any());
    }
    if let Some(image) = feature.downcast::<Image>() {
        let pixels = py.detach(|| image.decode_example(&cell, context)).map_err(locate_error);
        return match pixels.or_raise()? {
            Pixels::U8(pixels) => Ok(image_to_py(py, pixels)),
            Pixels::U16(pixels) => Ok(image_to_py(py, pixels)),
            _ => Err(invalid("the image has samples of an unknown type")),
        };
    }
    crate::arrays::decode(py, feature, &cell, context, locate_error)?
        .ok_or_else(|| invalid(format!("{} cannot be decoded in Python", feature.name())))
}

/// Decodes a pair, a path or bytes. Even a video is opened at once, so that a bad file fails here.
pub(super) fn decode_example<'py>(
    feature: &FileFeature,
    value: &Bound<'py, PyAny>,
    context: &Context,
) -> PyResult<Bound<'py, PyAny>> {
    let Some(cell) = existing_file(value)? else {
        let why = format!("a cell is a pair, a path or bytes, not {}", value.get_type().name()?);
        return Err(PyTypeError::new_err(why));
    };
    let decoded = decode_cell(value.py(), feature, cell, context, |error| error)?;
    if let Ok(reader) = decoded.cast::<PyVideoReader>() {
        reader.get().with(value.py(), |_| Ok(()))?;
    } else if feature.name() == Audio::NAME {
        decoded.getattr("reader")?;
    }
    Ok(decoded)
}

/// The pair of a cell that leaves its dataset.
pub(super) fn loaded_pair<'py>(
    py: Python<'py>,
    cell: &Cell,
    context: &Context,
    locate_error: impl Fn(Error) -> Error,
) -> PyResult<Bound<'py, PyAny>> {
    let loaded = py.detach(|| cell.loaded(context)).map_err(locate_error).or_raise()?;
    pair_to_py(py, &loaded)
}

/// A cell as a `{bytes, path}` dict.
pub(super) fn pair_to_py<'py>(py: Python<'py>, cell: &Cell) -> PyResult<Bound<'py, PyAny>> {
    let read = || match cell.bytes() {
        Some(file) => file.read_all().map(Some),
        None => Ok(None),
    };
    let bytes = py.call_library(read)?;
    let pair = PyDict::new(py);
    pair.set_item("bytes", bytes.map(|bytes| PyBytes::new(py, &bytes)))?;
    pair.set_item("path", cell.path())?;
    Ok(pair.into_any())
}

/// A grey image has no axis of channels, as with Pillow.
fn image_to_py<T: numpy::Element>(py: Python<'_>, pixels: Array3<T>) -> Bound<'_, PyAny> {
    match pixels.dim() {
        (_, _, 1) => pixels.remove_axis(Axis(2)).into_pyarray(py).into_any(),
        _ => pixels.into_pyarray(py).into_any(),
    }
}
