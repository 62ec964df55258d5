//! Tensors as Rust values: to and from vectors and `ndarray`.
//!
//! A vector or a contiguous array becomes a tensor without a copy. In the other direction the
//! tensor's bytes are borrowed if they are aligned, little-endian and valid, and copied if not.

use std::borrow::Cow;

use bytes::Bytes;
use half::{bf16, f16};
use ndarray::{Array, ArrayView, CowArray, Dimension, IxDyn, ShapeBuilder};
use num_complex::Complex;

use super::array::{Order, Tensor};
use super::dtype::DType;
use super::info::TensorInfo;
use crate::base::{Error, Result};

const _: () = assert!(cfg!(target_endian = "little"), "views assume a little-endian machine");

mod sealed {
    use std::borrow::Cow;

    pub trait Sealed: bytemuck::NoUninit + Send + Sync {
        /// Borrows `bytes` if they are aligned and valid as they stand.
        fn from_bytes(bytes: &[u8]) -> Cow<'_, [Self]>;
    }
}

/// A Rust type that a tensor's elements can be seen as: `bool`, the integers and floats, `f16` and
/// `bf16` of the `half` crate, and the complex numbers of `num-complex`.
pub trait Element: sealed::Sealed {
    /// The tensor type that matches.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {$(
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }

        impl sealed::Sealed for $rust {
            fn from_bytes(bytes: &[u8]) -> Cow<'_, [Self]> {
                match bytemuck::try_cast_slice(bytes) {
                    Ok(aligned) => Cow::Borrowed(aligned),
                    Err(_) => Cow::Owned(bytemuck::pod_collect_to_vec(bytes)),
                }
            }
        }
    )*};
}

elements!(
    i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64,
    f16 => F16, bf16 => BF16, f32 => F32, f64 => F64, Complex<f32> => C64, Complex<f64> => C128
);

impl Element for bool {
    const DTYPE: DType = DType::BOOL;
}

impl sealed::Sealed for bool {
    fn from_bytes(bytes: &[u8]) -> Cow<'_, [Self]> {
        // NumPy takes any byte but 0 for true, whereas a Rust `bool` must be 0 or 1.
        match bytemuck::checked::try_cast_slice(bytes) {
            Ok(valid) => Cow::Borrowed(valid),
            Err(_) => bytes.iter().map(|byte| *byte != 0).collect(),
        }
    }
}

/// Lets a [`Bytes`] own a vector of elements.
struct VecOwner<T>(Vec<T>);

impl<T: Element> AsRef<[u8]> for VecOwner<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

impl Tensor {
    /// A tensor over `values`, in C order and uncopied.
    pub fn from_vec<T: Element>(shape: impl Into<Vec<usize>>, values: Vec<T>) -> Result<Self> {
        let info = TensorInfo::new(T::DTYPE, shape)?;
        if info.count() != values.len() {
            let (needed, given) = (info.count(), values.len());
            return Err(Error::invalid(format!("{info} needs {needed} values, not {given}")));
        }
        Self::from_bytes(info, Order::C, Bytes::from_owner(VecOwner(values)))
    }

    /// A tensor with no axes.
    pub fn scalar<T: Element>(value: T) -> Self {
        Self::from_vec([], vec![value]).expect("no axes hold one value")
    }

    /// The elements as an `ndarray`. It borrows this tensor's memory unless that is misaligned or
    /// big-endian. `T` must match the type; dates and durations are seen as `i64`.
    pub fn view<T: Element>(&self) -> Result<CowArray<'_, T, IxDyn>> {
        let shape = IxDyn(self.shape()).set_f(self.order == Order::Fortran);
        let array = match self.values::<T>()? {
            Cow::Borrowed(values) => ArrayView::from_shape(shape, values).map(CowArray::from),
            Cow::Owned(values) => Array::from_shape_vec(shape, values).map(CowArray::from),
        };
        array.map_err(Error::invalid)
    }

    /// A copy of the elements in C order.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        Ok(self.to_order(Order::C)?.values()?.into_owned())
    }

    /// The elements in memory order.
    pub(crate) fn values<T: Element>(&self) -> Result<Cow<'_, [T]>> {
        let dtype = self.dtype();
        if dtype.kind() != T::DTYPE.kind() && !(dtype.is_time() && T::DTYPE == DType::I64) {
            let why = format!("the elements are {dtype}, not {}; cast them first", T::DTYPE);
            return Err(Error::invalid(why));
        }
        if dtype.is_big_endian() {
            let swapped = self.repack(&dtype.to_standard())?;
            return Ok(Cow::Owned(T::from_bytes(swapped.data()).into_owned()));
        }
        Ok(T::from_bytes(self.data()))
    }
}

impl<T: Element, D: Dimension> TryFrom<Array<T, D>> for Tensor {
    type Error = Error;

    /// Takes the array's memory if it is contiguous, in either order.
    fn try_from(array: Array<T, D>) -> Result<Self> {
        let info = TensorInfo::new(T::DTYPE, array.shape())?;
        let order = if array.is_standard_layout() {
            Order::C
        } else if array.t().is_standard_layout() {
            Order::Fortran
        } else {
            return Self::from_vec(array.shape(), array.iter().copied().collect());
        };
        let (values, first) = array.into_raw_vec_and_offset();
        let start = first.unwrap_or(0) * size_of::<T>();
        let data = Bytes::from_owner(VecOwner(values)).slice(start..start + info.byte_len());
        Self::from_bytes(info, order, data)
    }
}
