//! Handing decoded frames to Python without a copy.
//!
//! A Python object takes the buffer over, and a NumPy array borrows its memory. Other frameworks get
//! that array through a converter from `reelset._output`.

use numpy::PyArrayDyn;
use pyo3::prelude::*;
use reelset::internal::FrameBuffer;
use reelset::ndarray::ArrayViewD;
use reelset::{PixelFormat, Sample, Size};

use crate::common::invalid;

/// The base of every array over a buffer, so that the buffer is reused only after its last view.
#[pyclass(frozen, module = "reelset._reelset")]
struct Memory(FrameBuffer);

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
        let memory = Bound::new(py, Memory(buffer))?;
        let array = if format.sample_bytes() == 1 {
            borrow_array::<u8>(&memory, shape)?
        } else {
            borrow_array::<u16>(&memory, shape)?
        };
        match &self.convert {
            Some(convert) => convert.bind(py).call1((array,)),
            None => Ok(array),
        }
    }
}

fn borrow_array<'py, T: Sample + numpy::Element>(
    memory: &Bound<'py, Memory>,
    shape: &[usize],
) -> PyResult<Bound<'py, PyAny>> {
    let samples = ArrayViewD::from_shape(shape, memory.get().0.samples::<T>());
    let samples = samples.map_err(|error| invalid(error.to_string()))?;
    // SAFETY: the array keeps `memory` alive, and nothing else touches, moves or frees its buffer.
    Ok(unsafe { PyArrayDyn::borrow_from_array(&samples, memory.clone().into_any()) }.into_any())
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
