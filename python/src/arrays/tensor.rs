//! Python's arrays into tensors, and tensors into Python's arrays.
//!
//! On the way in, `reelset._tensors` takes any array apart into its type, shape and bytes, which
//! are copied. On the way out a tensor always becomes a NumPy array first, whose memory another
//! library then shares.

use numpy::{PyArrayDescr, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyList};
use reelset::{DType, Order, Tensor, TensorInfo};

use super::memory::to_ndarray;
use crate::common::CallLibrary;
use crate::common::OrRaise;

/// The Python half of this module, `reelset._tensors`.
pub(super) fn helpers(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(MODULE.get_or_try_init(py, || py.import("reelset._tensors").map(Bound::unbind))?.bind(py))
}

/// A copy on the host of anything with DLPack or the array interface, or of nested lists.
pub(crate) fn tensor_from_py(value: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    let taken = helpers(value.py())?.call_method1("take_apart", (value,))?;
    let (dtype, shape, is_fortran, data): (String, Vec<usize>, bool, Bound<'_, PyAny>) =
        taken.extract()?;
    let dtype: DType = dtype.parse().or_raise()?;
    if dtype == DType::TEXT {
        return Tensor::from_strings(shape, data.extract::<Vec<String>>()?).or_raise();
    }
    if dtype == DType::BYTES {
        let items: Vec<Bound<'_, PyBytes>> = data.extract()?;
        let items = items.iter().map(|item| item.as_bytes().to_vec());
        return Tensor::from_byte_strings(shape, items).or_raise();
    }
    let bytes: PyReadonlyArray1<'_, u8> = data.extract()?;
    let bytes = bytes.as_slice()?;
    let order = if is_fortran { Order::Fortran } else { Order::C };
    let info = TensorInfo::new(dtype, shape).or_raise()?;
    Tensor::copy_of(info, order, bytes).or_raise()
}

/// A writable NumPy array, uncopied if the tensor had its memory to itself.
pub(crate) fn tensor_to_py(py: Python<'_>, tensor: Tensor) -> PyResult<Bound<'_, PyAny>> {
    Exporter::new(py, None).export(tensor)
}

/// Makes the arrays of one library, and remembers the last type for the next array.
pub(super) struct Exporter<'a, 'py> {
    pub(super) py: Python<'py>,
    /// `None` for NumPy.
    library: Option<&'a str>,
    /// Looking up NumPy's type costs a call into Python, and most files have only one.
    last_dtype: Option<(DType, Bound<'py, PyArrayDescr>)>,
}

impl<'a, 'py> Exporter<'a, 'py> {
    pub(super) fn new(py: Python<'py>, library: Option<&'a str>) -> Self {
        Self { py, library: library.filter(|name| *name != "numpy"), last_dtype: None }
    }

    pub(super) fn export(&mut self, tensor: Tensor) -> PyResult<Bound<'py, PyAny>> {
        let Some(library) = self.library else { return self.ndarray(tensor) };
        let mut tensor = self.py.call_library(move || tensor.to_standard())?;
        // torch needs no other package for the small floats, so it gets their bits.
        let mut bits_of = None;
        if library == "torch" && tensor.dtype().is_small_float() {
            bits_of = Some(tensor.dtype().to_string());
            let bits = if *tensor.dtype() == DType::BF16 { DType::I16 } else { DType::U8 };
            tensor = tensor.with_bits_as(bits).or_raise()?;
        }
        helpers(self.py)?.call_method1("hand_over", (self.ndarray(tensor)?, library, bits_of))
    }

    fn ndarray(&mut self, tensor: Tensor) -> PyResult<Bound<'py, PyAny>> {
        let py = self.py;
        let objects = |items| helpers(py)?.call_method1("object_array", (items, tensor.shape()));
        if *tensor.dtype() == DType::TEXT {
            return objects(PyList::new(py, tensor.to_strings().or_raise()?)?);
        }
        if *tensor.dtype() == DType::BYTES {
            let items = tensor.to_byte_strings().or_raise()?;
            return objects(PyList::new(py, items.iter().map(|item| PyBytes::new(py, item)))?);
        }
        if let Some((dtype, descr)) = &self.last_dtype
            && dtype == tensor.dtype()
        {
            return to_ndarray(tensor, descr);
        }
        let descr = helpers(py)?.call_method1("numpy_dtype", (tensor.dtype().to_string(),))?;
        let (_, descr) = self.last_dtype.insert((tensor.dtype().clone(), descr.cast_into()?));
        to_ndarray(tensor, descr)
    }
}
