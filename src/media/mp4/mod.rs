//! The boxes of MP4 and QuickTime files: as much as finding each packet takes.
//!
//! FFmpeg's own index has no composition times, so it cannot number frames without reading them.

mod boxes;
mod faststart;
mod tables;

pub(crate) use boxes::Movie;
pub(crate) use faststart::move_index_first;
pub(crate) use tables::SampleTables;
