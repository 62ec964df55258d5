//! Whole jobs, each behind one command.
//!
//! A job takes what its caller has opened, drives the layers below, and returns a report. It parses
//! no arguments and prints nothing. `columns`, `convert`, `push`, `verify` and `preview` are public, and the
//! others serve the command line alone. The jobs share little: `verify` and `preview` find a value's files
//! with `nested_cells` and judge errors by one rule, and `frames` and `preview` lay their pictures
//! out with `contact_sheet`. All that show or check a video learn its row's part of it from `segments`.

#[cfg(all(feature = "video", feature = "cli"))]
mod bench;
#[cfg(feature = "cli")]
mod cast;
#[cfg(feature = "cli")]
mod column_table;
mod columns;
#[cfg(feature = "video")]
mod contact_sheet;
mod convert;
#[cfg(feature = "cli")]
mod export;
#[cfg(all(feature = "video", feature = "cli"))]
mod frames;
#[cfg(feature = "video")]
mod inputs;
mod nested_cells;
#[cfg(feature = "video")]
mod preview;
#[cfg(feature = "remote")]
mod push;
mod segments;
mod verify;

#[cfg(all(feature = "video", feature = "cli"))]
pub(crate) use bench::{Bottleneck, Throughput, bench};
#[cfg(feature = "cli")]
pub(crate) use cast::{CastTarget, cast};
#[cfg(feature = "cli")]
pub(crate) use column_table::add_table;
pub use columns::{add_columns, remove_columns, rename_column};
pub use convert::convert;
#[cfg(feature = "cli")]
pub(crate) use export::{ExportReport, export};
#[cfg(all(feature = "video", feature = "cli"))]
pub(crate) use frames::{FramesFormat, write_frames};
#[cfg(all(feature = "video", feature = "cli"))]
pub(crate) use inputs::Inputs;
#[cfg(all(feature = "video", feature = "cli"))]
pub(crate) use preview::PreviewFormat;
#[cfg(feature = "video")]
pub use preview::{Preview, PreviewOptions};
#[cfg(feature = "remote")]
pub use push::{PushOptions, PushPhase, PushProgress, PushReport, push};
#[cfg(all(feature = "video", feature = "cli"))]
pub(crate) use segments::segment_times;
pub use verify::{VerifyOptions, VerifyProgress, VerifyReport, verify};
