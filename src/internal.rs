//! What the `reelset` command and the Python package need beyond the public API.
//!
//! Nothing here is promised: it may change in any release.

pub use crate::base::{interrupt_waits_when, parse_size};
pub use crate::blob::Source;
#[cfg(feature = "cli")]
pub use crate::cli::run as run_command;
pub use crate::ingest::Build;
#[cfg(feature = "video")]
pub use crate::media::FrameBuffer;
#[cfg(feature = "video")]
pub use crate::video::Selection;
