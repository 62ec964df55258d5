//! File formats for arrays and parameters.
//!
//! [`ArrayFile`] reads and writes all of them. The modules hold what is special to one.

mod contents;
pub(crate) mod file;
pub(crate) mod image;
mod kind;
pub mod msgpack;
pub mod npy;
pub mod npz;
pub mod paddle;
pub(crate) mod pixels;
mod safetensors;
mod save;
mod stored;
pub mod zarr;
mod zip;

pub use file::ArrayFile;
pub use kind::Format;
pub use save::{SaveOptions, SaveReport};
