//! From Python's ways of naming frames to frame numbers.
//!
//! A number may be negative and count from the end. Only then is the video's length asked for, since
//! that may scan the file. A number past the end is left for the library to refuse.

use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PySlice};

use super::PyVideoReader;

impl PyVideoReader {
    /// The frame that one integer names.
    pub(super) fn frame_number(&self, index: &Bound<'_, PyAny>) -> PyResult<usize> {
        if index.is_instance_of::<PyBool>() {
            return Err(PyTypeError::new_err(
                "a mask cannot pick frames; give their numbers, as numpy.flatnonzero(mask) does",
            ));
        }
        let number = match index.extract::<i64>() {
            Ok(number) => number,
            // No video is that long, so it gets the error of any number that is out of range.
            Err(error) if error.is_instance_of::<PyOverflowError>(index.py()) => i64::MIN,
            Err(_) => {
                let why = format!("a frame number is an integer, not {}", index.repr()?);
                return Err(PyTypeError::new_err(why));
            }
        };
        if let Ok(number) = usize::try_from(number) {
            return Ok(number);
        }
        let given = index.to_string();
        self.with(index.py(), |reader| {
            let len = reader.len()?;
            len.checked_add_signed(number as isize).ok_or_else(|| reader.out_of_range(given, len))
        })
    }

    /// The frames that a list, an array or any other iterable names.
    pub(super) fn frame_numbers(&self, indices: &Bound<'_, PyAny>) -> PyResult<Vec<usize>> {
        let mut frames = Vec::new();
        for index in plain_numbers(indices)?.try_iter()? {
            frames.push(self.frame_number(&index?)?);
        }
        Ok(frames)
    }

    /// The frames of a slice, by Python's rules for a sequence.
    pub(super) fn sliced_frames(&self, slice: &Bound<'_, PySlice>) -> PyResult<Vec<usize>> {
        let range = slice.indices(self.__len__(slice.py())? as isize)?;
        let steps = 0..range.slicelength as isize;
        Ok(steps.map(|step| (range.start + step * range.step) as usize).collect())
    }
}

/// An array or a tensor as Python numbers, which are far quicker to go through. All else stays.
pub(super) fn plain_numbers<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    if value.hasattr(pyo3::intern!(value.py(), "tolist"))? {
        value.call_method0("tolist")
    } else {
        Ok(value.clone())
    }
}
