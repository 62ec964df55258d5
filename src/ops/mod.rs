//! Whole jobs, each behind one command.

#[cfg(all(feature = "video", feature = "cli"))]
mod bench;
#[cfg(feature = "cli")]
mod cast;
mod convert;
#[cfg(feature = "cli")]
mod export;
#[cfg(all(feature = "video", feature = "cli"))]
mod frames;
#[cfg(feature = "video")]
mod preview;
mod verify;

pub use convert::convert;
#[cfg(feature = "video")]
pub use preview::{Preview, PreviewOptions};
pub use verify::{VerifyOptions, VerifyProgress, VerifyReport, verify};
#[cfg(all(feature = "video", feature = "cli"))]
pub(crate) use {bench::bench, frames::write_frames};
#[cfg(feature = "cli")]
pub(crate) use {cast::cast, export::Exported, export::export};
