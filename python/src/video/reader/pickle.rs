//! Pickling a reader.
//!
//! A pickle holds the reader's location, or the file's bytes if it has none, with its options, its
//! segment and its cursor. Loading it opens the video again. Stored pickles call `restore_reader` by
//! name, so its name and its arguments must stay as they are.

use std::sync::atomic::Ordering;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString};

use super::{PyVideoReader, SourceLocation};
use crate::common::CallLibrary;

/// The function that restores a reader, and the arguments to call it with.
pub(super) fn reduce<'py>(
    py: Python<'py>,
    this: &PyVideoReader,
) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
    let (settings, scaling, switches, segment, origin, blob) = this.with(py, |reader| {
        let origin = reader.origin().map(str::to_owned);
        Ok((
            reader.settings(),
            reader.scaling(),
            reader.switches(),
            reader.segment_frames(),
            origin,
            reader.blob().clone(),
        ))
    })?;
    let (size, stream, threads, pixel_format) = settings;
    let (short_side, interpolation) = scaling;
    let options = PyDict::new(py);
    options.set_item("size", size.map(|size| (size.height, size.width)))?;
    options.set_item("short_side", short_side)?;
    options.set_item("interpolation", interpolation.to_string())?;
    options.set_item("stream", stream)?;
    options.set_item("threads", threads.unwrap_or(1))?;
    options.set_item("pixel_format", pixel_format.to_string())?;
    // Defaults are left out, so that an earlier release can load such a pickle.
    let names = [("strict", true), ("tone_map", false), ("square_pixels", false)];
    for ((name, default), value) in names.into_iter().zip(switches) {
        if value != default {
            options.set_item(name, value)?;
        }
    }
    options.set_item("output", &this.output.name)?;
    let source = match this.location.clone() {
        Some(SourceLocation { path_or_url, token }) => {
            options.set_item("token", token)?;
            PyString::new(py, &path_or_url).into_any()
        }
        None => PyBytes::new(py, &py.call_library(|| blob.read_all())?).into_any(),
    };
    let frames = segment.map(|frames| (frames.start, frames.end));
    let arguments = (source, options, origin, frames, this.cursor.load(Ordering::Relaxed));
    let restore = py.import("reelset._reelset")?.getattr("restore_reader")?;
    Ok((restore, arguments.into_pyobject(py)?.into_any()))
}

/// Opens a pickled reader again.
#[pyfunction]
pub(in crate::video) fn restore_reader(
    source: &Bound<'_, PyAny>,
    options: &Bound<'_, PyDict>,
    origin: Option<String>,
    frames: Option<(usize, usize)>,
    cursor: usize,
) -> PyResult<PyVideoReader> {
    let py = source.py();
    let whole = py.get_type::<PyVideoReader>().call((source,), Some(options))?;
    let whole = whole.cast_into::<PyVideoReader>()?;
    let part = whole.get().with(py, |reader| {
        let frames = match frames {
            Some((start, end)) => start..end,
            None => 0..reader.len()?,
        };
        Ok(reader.subrange(frames)?.with_origin(origin))
    })?;
    let output = whole.get().same_output(py)?;
    Ok(PyVideoReader { cursor: cursor.into(), ..whole.get().derive(part, output) })
}
