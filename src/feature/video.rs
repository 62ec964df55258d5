//! The [`Video`] feature.

use bytes::Bytes;
use ndarray::Ix4;
use serde::{Deserialize, Serialize};

use super::Feature;
use super::file::is_on;
use super::json::Options;
use crate::blob::{Blob, Context};
use crate::error::Result;
use crate::format::image::Pixels;

/// A column of video files. A cell decodes to a reader.
///
/// Frames of shape (time, height, width, 3 or 1) encode to a video.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Video {
    #[serde(skip_serializing_if = "is_on")]
    decode: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_index: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    encoding: Option<serde_json::Value>,
    #[serde(flatten)]
    unknown: Options,
}

impl Default for Video {
    fn default() -> Self {
        Self { decode: true, stream_index: None, id: None, encoding: None, unknown: Options::new() }
    }
}

impl Video {
    /// Videos that decode their best stream.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether rows hold readers, or `{bytes, path}` pairs.
    #[must_use]
    pub fn with_decode(self, decode: bool) -> Self {
        Self { decode, ..self }
    }

    /// A tag of the user's own, kept in the schema.
    #[must_use]
    pub fn with_id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// The stream to decode, counted among all the streams of a file.
    #[must_use]
    pub fn with_stream_index(self, index: usize) -> Self {
        Self { stream_index: Some(index), ..self }
    }
}

impl Feature for Video {
    const NAME: &'static str = "Video";
    type Input = Pixels<Ix4>;
    type Output = Blob;

    fn to_file(&self, _frames: Pixels<Ix4>) -> Result<Bytes> {
        Err(crate::Error::unsupported("encoding frames is not written yet"))
    }

    fn open_file(&self, file: Blob, _context: &Context) -> Result<Blob> {
        Ok(file)
    }

    fn decodes(&self) -> bool {
        self.decode
    }
}
