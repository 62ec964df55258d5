//! Whole jobs, each behind one command.

#[cfg(feature = "video")]
mod bench;
mod cast;
mod convert;
mod export;
#[cfg(feature = "video")]
mod preview;
mod verify;

#[cfg(feature = "video")]
pub use {bench::*, preview::*};
pub use {cast::*, convert::*, export::*, verify::*};
