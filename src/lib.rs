//! Videos, arrays and model parameters as columns of Arrow and Parquet datasets.
//!
//! | To | Start at |
//! |---|---|
//! | Read frames of one video, or write one | [`VideoReader`], `VideoWriter` |
//! | Read or write a dataset, here or behind a URL | [`Dataset`], [`DatasetWriter`] |
//! | Make a dataset from a folder of videos | [`build()`] |
//! | Load batches of clips for training | `ClipLoader` |
//! | Encode, decode and cast columns, or define a type of your own | [`Feature`] |
//! | Read and write arrays and parameters | [`format::ArrayFile`], [`Tensor`], [`ParameterSet`] |
//! | Set tokens, allowed places and limits | [`Context`] |
//!
//! Every call blocks, and may be made from inside an async runtime or after `fork`. Every failure is
//! an [`Error`] that names the file, row and column as far as they are known.
//!
//! The cargo features `video` (FFmpeg), `remote` (URLs) and `cli` (the binary) are on by default.

#![deny(unsafe_code)]
// Lower layers keep the few helpers that only commands or the loader call.
#![cfg_attr(not(all(feature = "cli", feature = "video")), allow(dead_code, unused_imports))]

mod blob;
mod build;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod dataset;
mod error;
pub mod feature;
pub mod format;
mod limits;
#[cfg(feature = "video")]
mod loader;
mod memory;
mod ops;
mod parallel;
mod parameters;
mod random;
mod size;
mod tensor;
mod text;
mod video;

pub use {arrow, bytes, ndarray, serde};

pub use blob::{Blob, BlobReader, Context, Token};
pub use build::{BuildOptions, BuildProgress, BuildReport, ColumnType, SkippedFile, build};
pub use dataset::{Batches, Column, Dataset, DatasetWriter, OpenOptions, Row, Value, WriteOptions};
pub use error::{Error, ErrorKind, OnError, Result};
pub use feature::root::*;
pub use limits::{Limit, Limits};
#[cfg(feature = "video")]
pub use loader::{
    Batch, BatchColumn, Camera, ClipBatches, ClipLoader, Clips, LoaderOptions, LoaderState,
    Placement, Remainder, Shuffle,
};
#[cfg(feature = "video")]
pub use ops::{Preview, PreviewOptions};
pub use ops::{VerifyOptions, VerifyProgress, VerifyReport, convert, verify};
pub use parallel::Cancel;
pub use parameters::{Model, ParameterConfig, ParameterSet};
pub use tensor::{
    DType, DTypeKind, Element, Order, Record, RecordField, Tensor, TensorInfo, TimeUnit,
};
#[cfg(feature = "video")]
pub use video::VideoWriter;
pub use video::{
    EncodeOptions, PixelFormat, Sample, Size, StreamInfo, TrainPreset, VideoMetadata, VideoOptions,
    VideoReader,
};

// For the Python package alone.
#[cfg(feature = "video")]
#[doc(hidden)]
pub use video::{FrameBuffer, Selection};
#[doc(hidden)]
pub use {blob::Source, blob::interrupt_waits_when, build::Build, size::parse_size};

/// The private parsers, for the targets in `fuzz/`.
#[cfg(fuzzing)]
pub mod fuzzing {
    pub use crate::blob::fuzzing::*;
    pub use crate::video::fuzzing::*;

    /// Compares a value's bytes with their stored checksum, and follows no link.
    pub fn checksum(dataset: &crate::Dataset, row: usize, column: &str) -> crate::Result<()> {
        dataset.verify_checksum(row, column)
    }
}

#[cfg(all(doctest, feature = "video"))]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(all(doctest, feature = "video"))]
#[doc = include_str!("../docs/datasets.md")]
struct Manual;
