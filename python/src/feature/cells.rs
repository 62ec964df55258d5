//! Python values into cells, and cells into Python values.

use numpy::{IntoPyArray, PyReadonlyArrayDyn};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyMapping, PyString};
use reelset::bytes::Bytes;
use reelset::feature::FileFeature;
use reelset::ndarray::{Array3, Axis, IxDyn};
use reelset::{Blob, Cell, Context, Error, Feature, Image, Pixels, Video};

use crate::common::{self, OrRaise, invalid};
use crate::video::PyVideoReader;

/// A path, bytes, a pair, a file object, an open reader, or a value that the feature encodes.
///
/// A pair keeps its bytes here, even if its path names the same file.
pub(crate) fn encode_cell(feature: &FileFeature, value: &Bound<'_, PyAny>) -> PyResult<Cell> {
    if let Some(cell) = existing_file(value)? {
        return crate::arrays::check_cell(value.py(), feature, &cell).map(|()| cell);
    }
    let py = value.py();
    let file = if let Some(video) = feature.downcast::<Video>() {
        let frames = pixels(value, "frames")?.into_frames().or_raise()?;
        py.detach(|| video.to_file(frames)).or_raise()?
    } else if let Some(image) = feature.downcast::<Image>() {
        match common::bytes(&helpers(py)?.call_method1("pillow_file", (value,))?)? {
            Some(file) => file,
            None => {
                let pixels = pixels(value, "an image")?.into_image().or_raise()?;
                py.detach(|| image.to_file(pixels)).or_raise()?
            }
        }
    } else {
        other_file(feature, value)?
    };
    Ok(file.into())
}

fn other_file(feature: &FileFeature, value: &Bound<'_, PyAny>) -> PyResult<Bytes> {
    if let Some(file) = crate::arrays::to_file(feature, value)? {
        return Ok(file);
    }
    let (name, given) = (feature.name(), value.get_type().name()?);
    Err(PyTypeError::new_err(format!("a cell of {name} is a path, bytes or a pair, not {given}")))
}

/// What a dataset's row holds for a cell. `locate_error` adds the shard, row and column to an error.
pub(crate) fn decode_cell<'py>(
    py: Python<'py>,
    feature: &FileFeature,
    cell: Cell,
    context: &Context,
    locate_error: impl Fn(Error) -> Error + Send + Sync + 'static,
) -> PyResult<Bound<'py, PyAny>> {
    if !feature.decodes() {
        let read = || {
            let cell = cell.resolved(context)?;
            let bytes = cell.bytes().map(Blob::read_all).transpose()?;
            Ok(Cell::from_parts(bytes.map(Blob::from), cell.path().map(str::to_owned)))
        };
        return pair(py, &py.detach(read).map_err(locate_error).or_raise()?);
    }
    if let Some(video) = feature.downcast::<Video>() {
        let context = context.clone();
        let reader =
            PyVideoReader::lazy(move || video.decode_example(&cell, &context), locate_error);
        return Ok(Bound::new(py, reader)?.into_any());
    }
    if let Some(image) = feature.downcast::<Image>() {
        let pixels = py.detach(|| image.decode_example(&cell, context)).map_err(locate_error);
        return Ok(match pixels.or_raise()? {
            Pixels::U8(pixels) => image_to_py(py, pixels),
            Pixels::U16(pixels) => image_to_py(py, pixels),
            _ => return Err(invalid("the image has samples of an unknown type")),
        });
    }
    crate::arrays::decode(py, feature, &cell, context, locate_error)?
        .ok_or_else(|| invalid(format!("{} cannot be decoded in Python", feature.name())))
}

/// `decode_example`: a pair, a path or bytes, opened at once.
pub(super) fn decode_now<'py>(
    feature: &FileFeature,
    value: &Bound<'py, PyAny>,
    context: &Context,
) -> PyResult<Bound<'py, PyAny>> {
    let Some(cell) = existing_file(value)? else {
        let given = value.get_type().name()?;
        return Err(PyTypeError::new_err(format!(
            "a cell is a pair, a path or bytes, not {given}"
        )));
    };
    let decoded = decode_cell(value.py(), feature, cell, context, |error| error)?;
    if let Ok(reader) = decoded.cast::<PyVideoReader>() {
        reader.get().with(value.py(), |_| Ok(()))?;
    }
    Ok(decoded)
}

pub(super) fn pair<'py>(py: Python<'py>, cell: &Cell) -> PyResult<Bound<'py, PyAny>> {
    let bytes = py.detach(|| cell.bytes().map(Blob::read_all).transpose()).or_raise()?;
    let pair = PyDict::new(py);
    pair.set_item("bytes", bytes.map(|bytes| PyBytes::new(py, &bytes)))?;
    pair.set_item("path", cell.path())?;
    Ok(pair.into_any())
}

fn existing_file(value: &Bound<'_, PyAny>) -> PyResult<Option<Cell>> {
    if value.is_none() {
        return Err(invalid("a cell needs a value, and this is None"));
    }
    if let Some(path) = path(value)? {
        return Ok(Some(Cell::link(path)));
    }
    if let Some(bytes) = common::bytes(value)? {
        return Ok(Some(bytes.into()));
    }
    if let Ok(reader) = value.cast::<PyVideoReader>() {
        return reader.get().with(value.py(), |reader| Cell::try_from(&*reader)).map(Some);
    }
    if let Ok(mapping) = value.cast::<PyMapping>() {
        return from_pair(mapping);
    }
    // A Pillow image seeks too, between its frames, but does not read.
    if value.hasattr("read")? && value.hasattr("seek")? {
        let file = common::source(value, &Context::new())?;
        let bytes = value.py().detach(|| file.read_all()).or_raise()?;
        return Ok(Some(Cell::from_parts(Some(bytes.into()), file.name().map(str::to_owned))));
    }
    Ok(None)
}

/// Text stays as it is, since it may be a URL or relative to a dataset. A `Path` is made absolute.
fn path(value: &Bound<'_, PyAny>) -> PyResult<Option<String>> {
    if value.is_instance_of::<PyString>() {
        return common::location(value).map(Some);
    }
    if !value.hasattr("__fspath__")? {
        return Ok(None);
    }
    let absolute = std::path::absolute(common::location(value)?).map_err(Error::from).or_raise()?;
    Ok(Some(absolute.to_string_lossy().into_owned()))
}

/// `None` for a mapping that is not a pair, such as named tensors.
fn from_pair(mapping: &Bound<'_, PyMapping>) -> PyResult<Option<Cell>> {
    let part = |key| -> PyResult<_> {
        let value = mapping.contains(key)?.then(|| mapping.get_item(key)).transpose()?;
        Ok(value.filter(|value| !value.is_none()))
    };
    if !(mapping.contains("bytes")? || mapping.contains("path")? || mapping.is_empty()?) {
        return Ok(None);
    }
    let bytes = part("bytes")?.map(|value| common::bytes(&value)).transpose()?;
    match (bytes, part("path")?.map(|value| path(&value)).transpose()?) {
        (Some(None), _) | (_, Some(None)) => Ok(None),
        (bytes, path) => {
            Cell::new(bytes.flatten().map(Blob::from), path.flatten()).map(Some).or_raise()
        }
    }
}

fn helpers(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("reelset._pixels")
}

fn pixels(value: &Bound<'_, PyAny>, what: &str) -> PyResult<Pixels<IxDyn>> {
    let array = helpers(value.py())?.call_method1("to_pixels", (value, what))?;
    Ok(match array.extract::<PyReadonlyArrayDyn<u8>>() {
        Ok(bytes) => bytes.as_array().to_owned().into(),
        Err(_) => array.extract::<PyReadonlyArrayDyn<u16>>()?.as_array().to_owned().into(),
    })
}

/// Grey has no axis of channels, as with Pillow.
fn image_to_py<T: numpy::Element>(py: Python<'_>, pixels: Array3<T>) -> Bound<'_, PyAny> {
    match pixels.dim() {
        (_, _, 1) => pixels.remove_axis(Axis(2)).into_pyarray(py).into_any(),
        _ => pixels.into_pyarray(py).into_any(),
    }
}
