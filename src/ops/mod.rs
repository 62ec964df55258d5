//! Whole jobs, each behind one command.

#[cfg(all(feature = "video", feature = "cli"))]
mod bench;
#[cfg(feature = "cli")]
mod cast;
#[cfg(feature = "video")]
mod contact_sheet;
mod convert;
#[cfg(feature = "cli")]
mod export;
#[cfg(all(feature = "video", feature = "cli"))]
mod frames;
#[cfg(feature = "video")]
mod preview;
mod verify;

#[cfg(all(feature = "video", feature = "cli"))]
pub(crate) use bench::bench;
#[cfg(feature = "cli")]
pub(crate) use cast::cast;
pub use convert::convert;
#[cfg(feature = "cli")]
pub(crate) use export::{Exported, export};
#[cfg(all(feature = "video", feature = "cli"))]
pub(crate) use frames::write_frames;
#[cfg(feature = "video")]
pub use preview::{Preview, PreviewOptions};
pub use verify::{VerifyOptions, VerifyProgress, VerifyReport, verify};
