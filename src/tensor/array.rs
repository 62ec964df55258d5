//! [`Tensor`]: its storage, and the ways to make one.
//!
//! Elements of a fixed size lie in one run of bytes, which the tensor has allocated or shares with
//! a file or an Arrow column. Strings of variable length are a list of handles instead. Nothing
//! changes after a tensor is made, so a clone only counts a reference.

use std::fmt;
use std::ops::DerefMut;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::buffer::Buffer;
use super::dtype::DType;
use super::info::{TensorInfo, shape_text};
use super::strings::repeat_item;
use crate::base::{Error, Result};

/// Which axis is contiguous in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// The last axis, as in C.
    #[default]
    C,
    /// The first axis, as in Fortran.
    #[serde(rename = "F")]
    Fortran,
}

/// An immutable n-dimensional array of any of NumPy's plain types, or of bf16 or fp8.
///
/// Clones share their memory. Two tensors are equal when type, shape and the bits of every element
/// are, whatever their byte order, memory order and padding. With serde a tensor takes the form
/// that [msgpack-numpy](crate::format::msgpack) gives it.
///
/// ```
/// use reelset::{DType, Tensor};
///
/// let tensor = Tensor::from_vec([2, 3], vec![1i16, 2, 3, 4, 5, 6])?;
/// assert_eq!(tensor.view::<i16>()?[[1, 0]], 4);
/// assert_eq!(tensor.slice(1..2)?.cast(&DType::F32)?.to_vec::<f32>()?, [4.0, 5.0, 6.0]);
/// # Ok::<(), reelset::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor {
    pub(super) info: TensorInfo,
    pub(super) order: Order,
    pub(super) storage: Storage,
}

#[derive(Clone)]
pub(super) enum Storage {
    /// Memory that can be given away, writable, once no clone shares it.
    Owned(Arc<Buffer>),
    /// Memory of another owner, which may be misaligned.
    Borrowed(Bytes),
    /// Variable strings. Text is valid UTF-8.
    Items(Arc<Vec<Bytes>>),
}

/// Lets a [`Bytes`] keep a tensor's own memory alive.
struct SharedBuffer(Arc<Buffer>);

impl AsRef<[u8]> for SharedBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Tensor {
    /// A tensor over `data`, which is not copied and need not be aligned.
    pub fn from_bytes(info: TensorInfo, order: Order, data: impl Into<Bytes>) -> Result<Self> {
        let data = data.into();
        check_buffer(&info, &data)?;
        Ok(Self::assemble(info, order, Storage::Borrowed(data)))
    }

    /// A tensor of zero bits, or of empty strings.
    pub fn zeros(info: TensorInfo) -> Result<Self> {
        if info.dtype().is_variable() {
            let items = repeat_item(Bytes::new(), info.count())?;
            return Ok(Self::from_items(info, Order::C, items));
        }
        Self::build(info, Order::C, |_| Ok(()))
    }

    /// [`from_bytes`](Self::from_bytes) over an aligned copy.
    #[doc(hidden)]
    pub fn copy_of(info: TensorInfo, order: Order, data: &[u8]) -> Result<Self> {
        check_buffer(&info, data)?;
        Ok(Self::from_buffer(info, order, Buffer::copy_of(data)?))
    }

    /// A tensor of fixed-size elements, which `fill` writes into zeroed and aligned memory.
    pub(crate) fn build(
        info: TensorInfo,
        order: Order,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Self> {
        let mut buffer = Buffer::zeroed(info.byte_len())?;
        fill(&mut buffer)?;
        Ok(Self::from_buffer(info, order, buffer))
    }

    fn from_buffer(info: TensorInfo, order: Order, buffer: Buffer) -> Self {
        debug_assert!(buffer.len() == info.byte_len() && !info.dtype().is_variable());
        Self::assemble(info, order, Storage::Owned(buffer.into()))
    }

    /// A tensor of variable strings, with one item for each element.
    pub(crate) fn from_items(info: TensorInfo, order: Order, items: Vec<Bytes>) -> Self {
        debug_assert!(items.len() == info.count() && info.dtype().is_variable());
        Self::assemble(info, order, Storage::Items(items.into()))
    }

    /// Joins parts that are known to agree. Where both orders are the same layout, it records C.
    pub(super) fn assemble(info: TensorInfo, mut order: Order, storage: Storage) -> Self {
        if order == Order::Fortran {
            let long_axes = info.shape().iter().filter(|len| **len > 1).count();
            if long_axes < 2 || info.count() == 0 {
                order = Order::C;
            }
        }
        Self { info, order, storage }
    }

    /// The type and shape.
    pub fn info(&self) -> &TensorInfo {
        &self.info
    }

    /// The type of the elements.
    pub fn dtype(&self) -> &DType {
        self.info.dtype()
    }

    /// The length of each axis; empty for a scalar.
    pub fn shape(&self) -> &[usize] {
        self.info.shape()
    }

    /// The order of the elements in memory.
    pub fn order(&self) -> Order {
        self.order
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.info.count()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements as they lie in memory. Empty for variable strings, which lie apart.
    pub fn data(&self) -> &[u8] {
        match &self.storage {
            Storage::Owned(buffer) => buffer,
            Storage::Borrowed(bytes) => bytes,
            Storage::Items(_) => &[],
        }
    }

    /// [`data`](Self::data), shared.
    pub(crate) fn bytes(&self) -> Bytes {
        match &self.storage {
            Storage::Owned(buffer) => Bytes::from_owner(SharedBuffer(buffer.clone())),
            Storage::Borrowed(bytes) => bytes.clone(),
            Storage::Items(_) => Bytes::new(),
        }
    }

    /// Variable strings in memory order; empty for other types.
    pub(crate) fn items(&self) -> &[Bytes] {
        match &self.storage {
            Storage::Items(items) => items,
            _ => &[],
        }
    }

    /// [`data`](Self::data) as aligned memory that nothing else sees: copied only if it is shared.
    #[doc(hidden)]
    pub fn into_memory(self) -> Result<impl DerefMut<Target = [u8]> + Send + Sync + 'static> {
        match self.storage {
            Storage::Owned(buffer) => match Arc::try_unwrap(buffer) {
                Ok(unshared) => Ok(unshared),
                Err(shared) => Buffer::copy_of(&shared),
            },
            _ => Buffer::copy_of(self.data()),
        }
    }

    /// The same elements, read in C order, under another shape.
    pub fn reshape(&self, shape: impl Into<Vec<usize>>) -> Result<Self> {
        let info = TensorInfo::new(self.dtype().clone(), shape)?;
        if info.count() != self.len() {
            let (from, to) = (shape_text(self.shape()), shape_text(info.shape()));
            return Err(Error::invalid(format!("the shape {from} cannot become {to}")));
        }
        Ok(Self { info, ..self.to_order(Order::C)? })
    }

    /// The same memory under another type of the same size.
    #[doc(hidden)]
    pub fn with_bits_as(self, dtype: DType) -> Result<Self> {
        let info = TensorInfo::new(dtype, self.shape())?;
        check_buffer(&info, self.data())?;
        Ok(Self { info, ..self })
    }

    /// The same memory as one axis of another type of fixed size.
    pub(crate) fn reinterpret(&self, dtype: &DType) -> Result<Self> {
        let len = self.data().len();
        let size = dtype.size();
        if self.dtype().is_variable()
            || dtype.is_variable()
            || size == 0
            || !len.is_multiple_of(size)
        {
            let why = format!("the bytes of {} are not a whole number of {dtype}", self.info);
            return Err(Error::corrupt(why));
        }
        let info = TensorInfo::new(dtype.clone(), [len / size])?;
        Ok(Self { info, order: Order::C, storage: self.storage.clone() })
    }
}

/// Refuses data that is not exactly the elements that `info` describes.
fn check_buffer(info: &TensorInfo, data: &[u8]) -> Result<()> {
    if info.dtype().is_variable() {
        return Err(Error::invalid("strings of variable length cannot be made from one buffer"));
    }
    if data.len() != info.byte_len() {
        let (needed, given) = (info.byte_len(), data.len());
        return Err(Error::invalid(format!("{info} needs {needed} bytes, not {given}")));
    }
    Ok(())
}

impl From<Bytes> for Tensor {
    /// One axis of `uint8`.
    fn from(bytes: Bytes) -> Self {
        let info = TensorInfo::new(DType::U8, [bytes.len()]).expect("a buffer is addressable");
        Self { info, order: Order::C, storage: Storage::Borrowed(bytes) }
    }
}

impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        match (self.to_standard(), other.to_standard()) {
            (Ok(a), Ok(b)) => a.info == b.info && a.data() == b.data() && a.items() == b.items(),
            _ => false,
        }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({})", self.info)
    }
}
