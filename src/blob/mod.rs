//! Files as byte ranges, wherever they lie, and the rules for reaching them.

mod atomic;
mod context;
mod folder;
mod local;
mod reader;
mod window;

pub(crate) use atomic::{AtomicFile, sync_folder};
pub use context::{Context, Token};
pub(crate) use folder::{Entry, Folder, Found};
pub use reader::BlobReader;
pub use window::Blob;
#[doc(hidden)]
pub use window::Source;
