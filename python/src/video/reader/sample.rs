//! The arguments and the result of `VideoReader.sample`.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use reelset::SampleOptions;

use super::PyVideoReader;
use crate::common::invalid;

/// A budget of pixels. Recipes work theirs out with fractions, so a float serves too.
pub(crate) fn pixel_budget(name: &str, pixels: f64) -> PyResult<u64> {
    if pixels >= 0.0 {
        return Ok(pixels as u64);
    }
    Err(invalid(format!("{name} cannot be {pixels}")))
}

impl PyVideoReader {
    /// A `reelset.SampledClip`.
    pub(super) fn sampled_clip<'py>(
        &self,
        py: Python<'py>,
        options: &SampleOptions,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (clip, pixel_format) = self.with(py, |reader| {
            let (.., pixel_format) = reader.settings();
            Ok((reader.sample_pooled(options)?, pixel_format))
        })?;
        let (buffer, shape) = clip.frames;
        let indices = clip.frame_indices.into_iter().map(|frame| frame as i64);
        let fields = PyDict::new(py);
        fields.set_item("frames", self.output.frames(py, buffer, &shape, pixel_format)?)?;
        fields.set_item("frame_indices", PyArray1::from_iter(py, indices))?;
        fields.set_item("timestamps", clip.timestamps.into_pyarray(py))?;
        py.import("reelset._video")?.call_method("SampledClip", (), Some(&fields))
    }
}
