//! File formats for arrays and parameters.
//!
//! [`ArrayFile`] reads and writes all of them. The modules hold what is special to one.

// Every format meets the others in `contents::FileContents`: named arrays that are not read yet.
// `signature` tells a file's format from its first bytes, that format's `open` parses the headers
// into a `FileContents`, and `file` wraps it as an `ArrayFile`. To save, `save` hands the contents
// to another format's `write`, which loads one array at a time, and `report` lists what that format
// could not keep. Most formats hold an array as plain bytes, which `stored` reads by range.
// `in_place` keeps a save from damaging its own source, and `stoppable` lets a flag end a stream.
// `sharded` joins the files of one model, and `torch` refuses PyTorch's pickles.
// `image` and `pixels` stand apart: they decode and encode still images.

mod contents;
pub(crate) mod file;
pub(crate) mod image;
mod in_place;
pub(crate) mod json;
mod kind;
pub mod msgpack;
pub mod npy;
pub mod npz;
pub(crate) mod npz_file;
pub mod paddle;
pub(crate) mod pixels;
mod report;
mod safetensors;
mod save;
pub(crate) mod sharded;
mod signature;
pub(crate) mod stoppable;
mod stored;
pub(crate) mod torch;
pub mod zarr;
mod zip;

pub use file::ArrayFile;
pub use kind::Format;
pub use report::SaveReport;
pub use save::SaveOptions;
