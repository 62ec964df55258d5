//! N-dimensional arrays with the types of NumPy.

mod array;
mod buffer;
mod cast;
mod descr;
mod dtype;
mod info;
mod layout;
mod strings;
mod view;

pub use array::{Order, Tensor};
pub(crate) use cast::round_to;
pub(crate) use descr::pickle_refusal;
pub use dtype::{DType, DTypeKind, Record, RecordField, TimeUnit};
pub use info::TensorInfo;
pub(crate) use info::{shape_text, sizes_from_json};
pub(crate) use layout::{for_each_offset, strides};
pub(crate) use strings::repeat_item;
pub use view::Element;
