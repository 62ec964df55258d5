//! N-dimensional arrays with the types of NumPy.
//!
//! A [`Tensor`] (`array`) is a [`TensorInfo`] (`info`), a memory order and the elements' bytes. The
//! info is a shape and a [`DType`] (`dtype`), which `descr` reads and writes as NumPy spells it.
//! Elements stay as a file had them, in any byte order and alignment, so that opening an array
//! copies nothing. The other files give a tensor its methods: `layout` moves elements, `cast`
//! converts numbers, with `float8` for the smallest floats, `strings` converts text, and `view`
//! lends the elements as Rust values. A method that must copy writes into the aligned memory of
//! `buffer`.

mod array;
mod buffer;
mod cast;
mod descr;
mod dtype;
mod float8;
mod info;
mod layout;
mod strings;
mod view;

pub use array::{Order, Tensor};
pub(crate) use cast::round_to;
pub(crate) use descr::pickle_refusal;
pub use dtype::{DType, DTypeKind, Record, RecordField, TimeUnit};
pub use float8::Float8Kind;
pub use info::TensorInfo;
pub(crate) use info::{shape_text, sizes_from_json};
pub(crate) use layout::{for_each_offset, strides};
pub(crate) use strings::repeat_item;
pub use view::Element;
