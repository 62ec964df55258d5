//! Handing decoded frames to Python without a copy.
//!
//! A Python object takes the buffer over, and a NumPy array borrows its memory. Other frameworks get
//! that array through a converter from `reelset._output`.

use numpy::PyArrayDyn;
use pyo3::prelude::*;
use reelset::internal::FrameBuffer;
use reelset::ndarray::ArrayViewMutD;
use reelset::{PixelFormat, Sample, Size};

use crate::common::invalid;

/// The base of every array over a buffer, so that the buffer is reused only after its last view.
#[pyclass(frozen, module = "reelset._reelset")]
struct Memory {
    _buffer: FrameBuffer,
}

/// The framework whose arrays a reader or loader gives.
pub(crate) struct Output {
    pub(crate) name: String,
    /// Turns a NumPy array into the framework's own. NumPy itself needs none.
    convert: Option<Py<PyAny>>,
}

impl Output {
    pub(crate) fn numpy() -> Self {
        Self { name: "numpy".into(), convert: None }
    }

    pub(crate) fn new(py: Python<'_>, name: &str) -> PyResult<Self> {
        if name == "numpy" {
            return Ok(Self::numpy());
        }
        let convert = py.import("reelset._output")?.call_method1("converter", (name,))?;
        Ok(Self { name: name.into(), convert: Some(convert.unbind()) })
    }

    /// The buffer as an array of this shape, whose type is that of the format's samples.
    pub(crate) fn frames<'py>(
        &self,
        py: Python<'py>,
        buffer: FrameBuffer,
        shape: &[usize],
        format: PixelFormat,
    ) -> PyResult<Bound<'py, PyAny>> {
        let array = if format.sample_bytes() == 1 {
            into_array::<u8>(py, buffer, shape)?
        } else {
            into_array::<u16>(py, buffer, shape)?
        };
        self.convert(array)
    }

    /// A NumPy array as one of the framework.
    pub(crate) fn convert<'py>(&self, array: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        match &self.convert {
            Some(convert) => convert.bind(array.py()).call1((array,)),
            None => Ok(array),
        }
    }
}

fn into_array<'py, T: Sample + numpy::Element>(
    py: Python<'py>,
    mut buffer: FrameBuffer,
    shape: &[usize],
) -> PyResult<Bound<'py, PyAny>> {
    // The array is writable, so its pointer has to come from an exclusive borrow.
    let samples = ArrayViewMutD::from_shape(shape, buffer.samples_mut::<T>());
    let samples = samples.map_err(|error| invalid(error.to_string()))?.raw_view_mut();
    let memory = Bound::new(py, Memory { _buffer: buffer })?;
    // SAFETY: the samples lie on the heap, so they stayed in place as the buffer moved. The array
    // keeps `memory` alive, and nothing else touches or frees its buffer.
    let array =
        unsafe { PyArrayDyn::borrow_from_array(&samples.deref_into_view_mut(), memory.into_any()) };
    Ok(array.into_any())
}

/// `(height, width)`, or one number for a square.
pub(crate) fn size_from_py(value: &Bound<'_, PyAny>) -> PyResult<Size> {
    let sides = match value.extract::<[u32; 2]>() {
        Ok(sides) => Ok(sides),
        Err(_) => value.extract::<u32>().map(|side| [side; 2]),
    };
    if let Ok([height, width]) = sides
        && height > 0
        && width > 0
    {
        return Ok(Size { width, height });
    }
    Err(invalid(format!("size must be (height, width) in whole pixels, not {}", value.repr()?)))
}
