//! What stands in for the reader in a build without the `video` feature, which brings the decoders.

use std::ops::Range;
use std::path::Path;

use ndarray::Array2;

use super::{AudioMetadata, AudioOptions};
use crate::base::{Error, Result};
use crate::blob::Blob;

/// A track of sound that is open. None can be made without the `video` feature.
#[derive(Clone, Debug)]
pub struct AudioReader(std::convert::Infallible);

fn absent<T>() -> Result<T> {
    Err(Error::unsupported(
        "reelset was built without its `video` feature, so it cannot decode sound",
    ))
}

impl AudioReader {
    /// Always an error in this build.
    pub fn open(_source: impl AsRef<Path>) -> Result<Self> {
        absent()
    }

    /// Always an error in this build.
    pub fn open_with(_source: impl AsRef<Path>, _options: &AudioOptions) -> Result<Self> {
        absent()
    }

    /// Always an error in this build.
    pub fn from_blob(_blob: Blob, _options: &AudioOptions) -> Result<Self> {
        absent()
    }

    /// The number of samples in each channel.
    pub fn len(&self) -> Result<usize> {
        match self.0 {}
    }

    /// Whether there is no sample.
    pub fn is_empty(&self) -> Result<bool> {
        match self.0 {}
    }

    /// Some samples, as (channels, samples).
    pub fn get(&mut self, _samples: Range<usize>) -> Result<Array2<f32>> {
        match self.0 {}
    }

    /// The samples from `start` until `end` seconds.
    pub fn get_range(&mut self, _start: f64, _end: f64) -> Result<Array2<f32>> {
        match self.0 {}
    }

    pub(crate) fn is_whole_track(&self) -> bool {
        match self.0 {}
    }

    /// Facts about the sound.
    pub fn metadata(&self) -> Result<AudioMetadata> {
        match self.0 {}
    }

    /// The file.
    pub fn blob(&self) -> &Blob {
        match self.0 {}
    }
}
