//! The cells of `Audio` columns.
//!
//! A cell decodes to a `reelset.AudioCell`, which is its pair with a function that opens it. That
//! function takes the pair as it is when the sound is first used, and shares its bytes.

use pyo3::exceptions::{PyKeyError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyMapping};
use reelset::{Audio, Cell, Context, Error, Feature};

use super::decode::loaded_pair;
use super::encode::{existing_file, pair_part};
use super::feature_module;
use crate::arrays::tensor_from_py;
use crate::audio::PyAudioReader;
use crate::common::{CallLibrary, invalid};

pub(super) fn decode<'py>(
    py: Python<'py>,
    audio: Audio,
    cell: &Cell,
    context: &Context,
    locate_error: impl Fn(Error) -> Error + Send + Sync + 'static,
) -> PyResult<Bound<'py, PyAny>> {
    let pair = loaded_pair(py, cell, context, &locate_error)?;
    let (context, locate_error) = (context.clone(), std::sync::Arc::new(locate_error));
    let open = PyCFunction::new_closure(py, None, None, move |arguments, _| {
        let Some(cell) = existing_file(&arguments.get_item(0)?)? else {
            return Err(PyTypeError::new_err("a cell's bytes are bytes, and its path is a path"));
        };
        let (audio, context, locate_error) = (audio.clone(), context.clone(), locate_error.clone());
        let open = move || audio.decode_example(&cell, &context);
        let reader = PyAudioReader::lazy(open, move |error| locate_error(error));
        reader.with(arguments.py(), |_| Ok(()))?;
        Py::new(arguments.py(), reader)
    })?;
    let decoded = feature_module(py)?.call_method1("AudioCell", (pair,))?;
    decoded.setattr("_open", open)?;
    Ok(decoded)
}

/// The cell for a reader or for `{array, sampling_rate}`, and `None` for any other value.
pub(super) fn encode(audio: &Audio, value: &Bound<'_, PyAny>) -> PyResult<Option<Cell>> {
    let py = value.py();
    if let Ok(reader) = value.cast::<PyAudioReader>() {
        return reader.get().with(py, |reader| audio.encode_reader(reader)).map(Some);
    }
    let Ok(mapping) = value.cast::<PyMapping>() else { return Ok(None) };
    let Some(array) = pair_part(mapping, "array")? else { return Ok(None) };
    // A cell answers this key without having it.
    let rate = match mapping.get_item("sampling_rate") {
        Err(error) if error.is_instance_of::<PyKeyError>(py) => py.None().into_bound(py),
        rate => rate?,
    };
    if rate.is_none() {
        if pair_part(mapping, "bytes")?.or(pair_part(mapping, "path")?).is_some() {
            return Ok(None);
        }
        return Err(invalid("sound needs both an array and a sampling_rate"));
    }
    let rate = match rate.extract::<f64>() {
        Ok(number) if f64::from(number as u32) == number => number as u32,
        _ => {
            return Err(invalid(format!(
                "a sampling_rate is a whole number above 0, not {rate:?}"
            )));
        }
    };
    let array = tensor_from_py(&array)?;
    py.call_library(|| Ok(Some(audio.to_file((Audio::samples_of(&array)?, rate))?.into())))
}
