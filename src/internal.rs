//! What the `reelset` command and the Python package need beyond the public API.
//!
//! Nothing here is promised: it may change in any release.

pub use crate::base::ForkMutex;
pub use crate::base::{
    LogRecord, cancellable, catch_bug, collect_logs, interrupt_waits_when, log_level, parse_size,
    riding_out, take_log_records,
};
pub use crate::blob::Source;
#[cfg(all(feature = "cli", feature = "remote"))]
pub use crate::cli::push_with_bar;
#[cfg(feature = "cli")]
pub use crate::cli::run as run_command;
pub use crate::dataset::steps::StepValues;
#[cfg(feature = "video")]
pub use crate::dataset::steps::{ItemOptions, ItemValue, StepItems};
pub use crate::format::file::{ArrayInfo, Description, NamedInfo};
pub use crate::format::npz_file::NpzFileWriter;
pub use crate::format::zarr::codec::register_with as register_zarr_codec;
pub use crate::ingest::Build;
#[cfg(feature = "video")]
pub use crate::media::FrameBuffer;
pub use crate::metadata::MetadataOptions;
#[cfg(feature = "video")]
pub use crate::video::{ContainerClock, Selection};
pub use crate::write::{
    ColumnTarget, ColumnWriter, RowSample, features_for_dataset, features_for_schema,
};
