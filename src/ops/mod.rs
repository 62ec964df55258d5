//! Whole jobs, each behind one command.

#[cfg(all(feature = "video", feature = "cli"))]
mod bench;
mod cast;
mod convert;
mod export;
#[cfg(feature = "video")]
mod preview;
mod verify;

#[cfg(feature = "video")]
pub use preview::*;
#[cfg(all(feature = "video", feature = "cli"))]
pub(crate) use bench::bench;
pub use {cast::*, convert::*, export::*, verify::*};
