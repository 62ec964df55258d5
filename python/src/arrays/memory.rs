//! NumPy arrays over memory that Rust allocated.
//!
//! A large tensor's bytes move into a Python object that becomes the array's base, so NumPy frees
//! them with the last view. A small tensor is copied.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ops::DerefMut;
use std::ptr;

use numpy::npyffi::{self, NPY_ARRAY_F_CONTIGUOUS, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API};
use numpy::{PyArrayDescr, PyArrayDescrMethods};
use pyo3::prelude::*;
use reelset::{Order, Tensor};

use crate::common::{CallLibrary, invalid};

/// Up to this size, a copy into NumPy's own memory costs less than an object to own ours.
const MAX_COPIED_BYTES: usize = 4096;

/// The base of an array, which frees its memory once the last view is gone.
#[pyclass(frozen, module = "reelset._reelset")]
struct Memory {
    _bytes: Box<dyn DerefMut<Target = [u8]> + Send + Sync>,
}

/// A writable array. The tensor's memory is handed over, unless something else shares it.
pub(super) fn to_ndarray<'py>(
    tensor: Tensor,
    dtype: &Bound<'py, PyArrayDescr>,
) -> PyResult<Bound<'py, PyAny>> {
    if Some(dtype.itemsize()) != tensor.dtype().item_size() || dtype.has_object() {
        return Err(invalid(format!("NumPy's {dtype} is not {}", tensor.dtype())));
    }
    let py = dtype.py();
    let len = tensor.data().len();
    let order = tensor.order();
    if len <= MAX_COPIED_BYTES {
        // SAFETY: with no data given, NumPy allocates `len` bytes, as the item sizes are equal.
        // Nothing else has seen the array yet.
        return unsafe {
            let array = new_array(dtype, tensor.shape(), order, ptr::null_mut())?;
            let data = (*npyffi::_PyArray_GET_ITEM_DATA(array.as_ptr().cast())).data;
            ptr::copy_nonoverlapping(tensor.data().as_ptr(), data.cast(), len);
            Ok(array)
        };
    }
    let shape = tensor.shape().to_vec();
    let mut bytes = Box::new(py.call_library(|| tensor.into_memory())?);
    let data = bytes.as_mut_ptr();
    let base = Bound::new(py, Memory { _bytes: bytes })?;
    // SAFETY: `data` is `len` aligned bytes that only `base` holds, and that never move. The array
    // takes over our reference to `base`, even if the call fails.
    unsafe {
        let array = new_array(dtype, &shape, order, data.cast())?;
        match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), base.into_ptr()) {
            0 => Ok(array),
            _ => Err(PyErr::fetch(py)),
        }
    }
}

/// # Safety
/// `data` is null, or holds the whole array for as long as that lives.
unsafe fn new_array<'py>(
    dtype: &Bound<'py, PyArrayDescr>,
    shape: &[usize],
    order: Order,
    data: *mut c_void,
) -> PyResult<Bound<'py, PyAny>> {
    let py = dtype.py();
    let fortran = if order == Order::Fortran { NPY_ARRAY_F_CONTIGUOUS } else { 0 };
    // When NumPy allocates, any flag at all means Fortran order.
    let writable = if data.is_null() { 0 } else { NPY_ARRAY_WRITEABLE };
    // SAFETY: a tensor's lengths fit an `isize`, and NumPy only reads them. It takes over the
    // reference to the type, and returns a new reference or null.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            dtype.clone().into_dtype_ptr(),
            shape.len() as c_int,
            shape.as_ptr().cast_mut().cast(),
            ptr::null_mut(),
            data,
            fortran | writable,
            ptr::null_mut(),
        );
        Bound::from_owned_ptr_or_err(py, array)
    }
}
