//! Files as byte ranges, wherever they lie, and the rules for reaching them.

mod archive;
mod atomic;
mod context;
mod destination;
mod environment;
mod folder;
#[cfg(fuzzing)]
pub(crate) mod fuzzing;
mod local;
mod location;
mod process;
mod reader;
#[cfg_attr(not(feature = "remote"), path = "remote/disabled.rs")]
mod remote;
#[cfg(test)]
mod tests;
mod trust;
mod walk;
mod window;

pub(crate) use archive::looks_like_archive;
pub(crate) use atomic::{AtomicFile, scratch_file, scratch_folder, sync_folder};
pub use context::{Context, Token};
pub(crate) use destination::{Destination, Output};
pub(crate) use folder::{Entry, Folder, Found};
pub(crate) use local::relative;
pub(crate) use location::{is_url, location, redacted};
pub use process::interrupt_waits_when;
pub(crate) use process::{PerProcess, cancellable};
pub use reader::BlobReader;
#[cfg(all(feature = "remote", feature = "cli"))]
pub(crate) use remote::Cache;
pub use window::Blob;
#[doc(hidden)]
pub use window::Source;
