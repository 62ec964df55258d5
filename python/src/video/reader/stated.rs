//! What `reelset.torchcodec` and `reelset.decord` need of a reader besides its public methods.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use super::PyVideoReader;

/// The frames' boundaries in ticks, the time base, the stream's index and the container's name.
type Clock<'py> = (Bound<'py, PyArray1<i64>>, (u32, u32), usize, String);

#[pyfunction]
pub(in crate::video) fn container_clock<'py>(
    reader: &Bound<'py, PyVideoReader>,
) -> PyResult<Clock<'py>> {
    let py = reader.py();
    let clock = reader.get().with(py, |reader| reader.container_clock())?;
    Ok((clock.boundaries.into_pyarray(py), clock.time_base, clock.stream, clock.container))
}

#[pyfunction]
pub(in crate::video) fn stream_header(reader: &Bound<'_, PyVideoReader>) -> PyResult<String> {
    reader.get().with(reader.py(), |reader| reader.header_json())
}
