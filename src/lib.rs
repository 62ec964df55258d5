//! Videos, sound, arrays and model parameters as columns of Arrow and Parquet datasets.
//!
//! | To | Start at |
//! |---|---|
//! | Read frames of one video, or write one | [`VideoReader`], `VideoWriter` |
//! | Read the samples of one track of sound | [`AudioReader`] |
//! | Read or write a dataset, here or behind a URL | [`Dataset`], [`DatasetWriter`] |
//! | Make a dataset from a folder of videos | [`build()`] |
//! | Publish a dataset on the Hugging Face Hub | `push()` |
//! | Add, remove or rename the columns of a stored dataset | [`add_columns`] |
//! | Load batches of clips for training | `ClipLoader` |
//! | Encode, decode and cast columns, or define a type of your own | [`Feature`] |
//! | Read and write arrays and parameters | [`format::ArrayFile`], [`Tensor`], [`ParameterSet`] |
//! | Set tokens, allowed locations and limits | [`Context`] |
//!
//! Every call blocks, and may be made from inside an async runtime or after `fork`. Every failure is
//! an [`Error`] that names the file, row and column as far as they are known.
//!
//! The cargo features `video` (FFmpeg), `remote` (URLs) and `cli` (the binary) are on by default.

#![deny(unsafe_code)]
// Lower layers keep the few helpers that only commands or the loader call.
#![cfg_attr(not(all(feature = "cli", feature = "video")), allow(dead_code, unused_imports))]

mod archive;
mod audio;
mod base;
mod blob;
#[cfg(feature = "cli")]
mod cli;
mod dataset;
pub mod feature;
pub mod format;
mod ingest;
#[doc(hidden)]
pub mod internal;
mod layout;
#[cfg(feature = "video")]
mod loader;
mod media;
mod metadata;
mod ops;
mod parameters;
#[cfg_attr(not(feature = "remote"), path = "remote/disabled.rs")]
mod remote;
mod shard;
mod storage;
mod tensor;
mod value;
mod video;
mod write;

pub use {arrow, bytes, ndarray, serde};

pub use audio::{AudioMetadata, AudioOptions, AudioReader};
pub use base::{Cancel, Error, ErrorKind, Limit, Limits, OnError, Result};
pub use blob::{Blob, BlobReader, Token};
pub use dataset::{Batches, CellChecksum, Column, Dataset, Episode, OpenOptions, Steps, TestSplit};
pub use feature::root::*;
pub use ingest::{BuildOptions, BuildProgress, BuildReport, SkippedFile, build};
#[cfg(feature = "video")]
pub use loader::{
    Batch, BatchAudio, BatchColumn, Camera, ClipBatches, ClipBucket, ClipLoader, Clips,
    LoaderOptions, LoaderState, Placement, RandomResizedCrop, Remainder, Shuffle, Spread,
    StepLoader, StepOptions,
};
pub use media::{Sample, Size, StreamInfo};
pub use metadata::ColumnType;
#[cfg(feature = "video")]
pub use ops::{Preview, PreviewOptions};
#[cfg(feature = "remote")]
pub use ops::{PushOptions, PushPhase, PushProgress, PushReport, push};
pub use ops::{VerifyOptions, VerifyProgress, VerifyReport, convert, verify};
pub use ops::{add_columns, remove_columns, rename_column};
pub use parameters::{Model, ParameterConfig, ParameterSet};
pub use storage::Context;
pub use tensor::{
    DType, DTypeKind, Element, Float8Kind, Order, Record, RecordField, Tensor, TensorInfo, TimeUnit,
};
pub use value::{Row, Value};
pub use video::{
    ClipLayout, EncodeOptions, FloatType, Interpolation, PixelFormat, TrainPreset, VideoMetadata,
    VideoOptions, VideoReader,
};
#[cfg(feature = "video")]
pub use video::{SampleOptions, SampledClip, SaveOptions, VideoWriter};
pub use write::{ColumnOptions, ColumnsReport, DatasetWriter, WriteOptions};

// The first release had this one at the root, and programs implement it.
#[doc(hidden)]
pub use internal::Source;

/// The private parsers, for the targets in `fuzz/`.
#[cfg(fuzzing)]
pub mod fuzzing {
    pub use crate::audio::fuzzing::*;
    pub use crate::storage::fuzzing::*;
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
