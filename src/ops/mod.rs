//! Whole jobs, each behind one command.

#[cfg(all(feature = "video", feature = "cli"))]
mod bench;
#[cfg(feature = "cli")]
mod cast;
mod convert;
#[cfg(feature = "cli")]
mod export;
#[cfg(feature = "video")]
mod preview;
mod verify;

#[cfg(all(feature = "video", feature = "cli"))]
pub(crate) use bench::bench;
pub use convert::convert;
#[cfg(feature = "video")]
pub use preview::{Preview, PreviewOptions};
pub use verify::{VerifyOptions, VerifyReport, verify};
#[cfg(feature = "cli")]
pub(crate) use {cast::cast, export::Exported, export::export};
