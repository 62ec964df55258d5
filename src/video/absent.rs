//! What stands in for FFmpeg in a build without the `video` feature.
//!
//! It has the names that the layers above use, so that they compile unchanged. Each call gives an error
//! that says what is missing.

use std::fs::File;
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use ndarray::ArrayView4;

use super::{EncodeOptions, TrainPreset, VideoMetadata, VideoOptions, VideoSummary};
use crate::audio::{AudioOptions, AudioReader};
use crate::base::{Error, Result};
use crate::blob::Blob;
use crate::media::Sample;
use crate::storage::Context;

fn absent<T>() -> Result<T> {
    Err(Error::unsupported(
        "reelset was built without its `video` feature, so it cannot decode or encode video",
    ))
}

/// A video that is open. None can be made without the `video` feature.
#[derive(Debug)]
pub struct VideoReader(std::convert::Infallible);

impl VideoReader {
    /// Always an error in this build.
    pub fn from_blob(_blob: Blob, _options: &VideoOptions) -> Result<Self> {
        absent()
    }

    /// Facts about the video.
    pub fn metadata(&self) -> Result<VideoMetadata> {
        match self.0 {}
    }

    /// The sound that is heard during its frames.
    pub fn audio(&self, _options: &AudioOptions) -> Result<Option<AudioReader>> {
        match self.0 {}
    }

    /// The file.
    pub fn blob(&self) -> &Blob {
        match self.0 {}
    }

    #[doc(hidden)]
    pub fn origin(&self) -> Option<&str> {
        match self.0 {}
    }

    #[doc(hidden)]
    pub fn with_origin(self, _origin: Option<String>) -> Self {
        self
    }

    pub(crate) fn between(&self, _times: &Range<f64>) -> Result<Self> {
        match self.0 {}
    }

    pub(crate) fn cut(&self, _: Option<&TrainPreset>, _: &Path, _remedy: &str) -> Result<Blob> {
        match self.0 {}
    }

    pub(crate) fn cut_name(&self, _source: &str) -> Result<String> {
        match self.0 {}
    }

    pub(crate) fn cut_to_bytes(&self) -> Result<Bytes> {
        match self.0 {}
    }

    #[doc(hidden)]
    pub fn is_segment(&self) -> bool {
        match self.0 {}
    }
}

pub(crate) fn check(_blob: &Blob, _lenient: bool, _context: &Context) -> Result<VideoSummary> {
    absent()
}

pub(crate) fn index_to_store(_: &Blob, _: Option<usize>, _: &Context) -> Result<Option<Bytes>> {
    absent()
}

pub(crate) fn check_stored_index(_blob: &Blob, _options: &VideoOptions) -> Result<()> {
    absent()
}

pub(crate) fn summarize(_reader: &VideoReader) -> Result<VideoSummary> {
    absent()
}

pub(crate) fn decode_all(_reader: VideoReader) -> Result<()> {
    absent()
}

pub(crate) fn encode_frames<T: Sample>(
    _frames: ArrayView4<T>,
    _options: &EncodeOptions,
) -> Result<Bytes> {
    absent()
}

pub(crate) fn transcode(
    _blob: &Blob,
    _preset: &TrainPreset,
    _lenient: bool,
    _context: &Context,
    _scratch: &Path,
    _out: File,
) -> Result<bool> {
    absent()
}
