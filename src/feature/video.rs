//! The [`Video`] feature.
//!
//! A cell decodes to a reader, which reads frames only when they are asked for. The reader
//! remembers its cell's path, so that it can be stored again as the same link or the same bytes,
//! without being re-encoded. A segment is stored as a cut of its own.

use std::ops::Not;

use arrow::array::Array;
use arrow::datatypes::Field;
use bytes::Bytes;
use ndarray::Ix4;
use serde::{Deserialize, Serialize};

use super::file::is_on;
use super::json::Options;
use super::{Cell, Feature, TimeColumns, pixels, storage};
use crate::base::{Error, Result};
use crate::blob::{Blob, is_url, redacted};
use crate::format::pixels::Pixels;
use crate::storage::Context;
use crate::video::{EncodeOptions, VideoOptions, VideoReader, encode_frames};

/// A column of video files. A cell decodes to a [`VideoReader`].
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
    encoding: Option<EncodeOptions>,
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end: Option<String>,
    #[serde(skip_serializing_if = "is_on")]
    strict: bool,
    #[serde(skip_serializing_if = "Not::not")]
    tone_map: bool,
    #[serde(skip_serializing_if = "Not::not")]
    square_pixels: bool,
    /// Options that `datasets` or a later release wrote, which are kept as they are.
    #[serde(flatten)]
    unknown: Options,
}

impl Default for Video {
    fn default() -> Self {
        Self {
            decode: true,
            stream_index: None,
            id: None,
            encoding: None,
            start: None,
            end: None,
            strict: true,
            tone_map: false,
            square_pixels: false,
            unknown: Options::new(),
        }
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

    /// Cells open with [`VideoOptions::with_strict`], in loaders and commands too.
    #[must_use]
    pub fn with_strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// Cells open with [`VideoOptions::with_tone_map`], in loaders and commands too.
    #[must_use]
    pub fn with_tone_map(self, tone_map: bool) -> Self {
        Self { tone_map, ..self }
    }

    /// Cells open with [`VideoOptions::with_square_pixels`], in loaders and commands too.
    #[must_use]
    pub fn with_square_pixels(self, square_pixels: bool) -> Self {
        Self { square_pixels, ..self }
    }

    /// How frames are encoded. Files that exist already are never re-encoded.
    #[must_use]
    pub fn with_encode_options(self, options: EncodeOptions) -> Self {
        Self { encoding: Some(options), ..self }
    }

    /// Makes each row stand for a segment of its video, from the seconds in this column.
    ///
    /// The loader and the commands then take that segment. A cell still decodes to the whole video.
    #[must_use]
    pub fn with_start(self, column: impl Into<String>) -> Self {
        Self { start: Some(column.into()), ..self }
    }

    /// As [`with_start`](Self::with_start), for the end. A null in either means the video's own.
    #[must_use]
    pub fn with_end(self, column: impl Into<String>) -> Self {
        Self { end: Some(column.into()), ..self }
    }

    pub(crate) fn time_columns(&self) -> Option<TimeColumns> {
        TimeColumns::new(self.start.clone(), self.end.clone())
    }

    pub(crate) fn with_time_columns(self, times: Option<TimeColumns>) -> Self {
        let (start, end) = times.map(|times| (times.start, times.end)).unwrap_or_default();
        Self { start, end, ..self }
    }

    /// Refuses a segment if the rows' times would then count from the start of its cut.
    #[doc(hidden)]
    pub fn check_may_store(&self, reader: &VideoReader) -> Result<()> {
        if reader.is_segment() && self.time_columns().is_some() {
            return Err(Error::invalid(
                "this column records segments by their times, which would cut this segment a second \
                 time; give the whole video and the segment's times",
            ));
        }
        Ok(())
    }

    /// The feature of this column once each segment is a file, which has one stream of video.
    pub(crate) fn after_cutting(self) -> Self {
        Self { start: None, end: None, stream_index: None, ..self }
    }

    pub(crate) fn stream_index(&self) -> Option<usize> {
        self.stream_index
    }

    /// The options with which this column's cells open, to adjust and pass to [`open`](Self::open).
    pub fn reader_options(&self, context: &Context) -> VideoOptions {
        let options = VideoOptions::new()
            .with_context(context.clone())
            .with_strict(self.strict)
            .with_tone_map(self.tone_map)
            .with_square_pixels(self.square_pixels);
        match self.stream_index {
            Some(index) => options.with_stream(index),
            None => options,
        }
    }

    /// Opens a cell with a chosen size or pixel format, whether or not decoding is on.
    pub fn open(cell: &Cell, options: &VideoOptions) -> Result<VideoReader> {
        let context = &options.context;
        let origin = cell.resolved(context)?.path().map(str::to_owned);
        Ok(VideoReader::from_blob(cell.open(context)?, options)?.with_origin(origin))
    }
}

impl Feature for Video {
    const NAME: &'static str = "Video";
    type Input = Pixels<Ix4>;
    type Output = VideoReader;

    fn to_file(&self, frames: Pixels<Ix4>) -> Result<Bytes> {
        let options = self.encoding.clone().unwrap_or_default();
        match frames {
            Pixels::U8(frames) => encode_frames(frames.view(), &options),
            Pixels::U16(frames) => encode_frames(frames.view(), &options),
        }
    }

    fn open_file(&self, file: Blob, context: &Context) -> Result<VideoReader> {
        VideoReader::from_blob(file, &self.reader_options(context))
    }

    fn decodes(&self) -> bool {
        self.decode
    }

    fn casts_from(&self, field: &Field) -> bool {
        pixels::holds_pixels(field, [3, 4])
    }

    fn input_from_arrow(
        &self,
        field: &Field,
        column: &dyn Array,
        row: usize,
    ) -> Result<Pixels<Ix4>> {
        pixels::read(field, column, row)?.into_frames()
    }

    fn decode_example(&self, cell: &Cell, context: &Context) -> Result<VideoReader> {
        storage::require_decoding(self)?;
        Self::open(cell, &self.reader_options(context))
    }
}

/// The cell that a reader came from, so that nothing is re-encoded. A segment gives the MP4 that
/// `VideoReader::save` would write.
impl TryFrom<&VideoReader> for Cell {
    type Error = Error;

    fn try_from(reader: &VideoReader) -> Result<Self> {
        let file = reader.blob();
        if reader.is_segment() {
            return Ok(reader.cut_to_bytes()?.into());
        }
        // The blob of an embedded file is never named by a location, whatever its cell's path says.
        // So a blob with this name was opened through a link.
        if let Some(path) = reader.origin()
            && (path.starts_with('/') || is_url(path))
            && file.name() == Some(&redacted(path))
        {
            return Ok(Self::link(path));
        }
        Ok(Self::from_parts(Some(file.clone()), reader.origin().map(str::to_owned)))
    }
}
