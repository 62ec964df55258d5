//! Facts about a video as plain columns, so that SQL can filter without decoding.

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use crate::base::Result;
use crate::blob::Blob;
use crate::storage::Context;
use crate::value::Value;
use crate::video::{self, Corrections, VideoReader};

const COLUMNS: [(&str, DataType); 6] = [
    ("duration", DataType::Float64),
    ("frames", DataType::Int64),
    ("width", DataType::Int64),
    ("height", DataType::Int64),
    ("codec", DataType::Utf8),
    ("bytes", DataType::Int64),
];

/// Its fields are stored in the receipts of external files, so their names must not change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct VideoDetails {
    duration: f64,
    frames: i64,
    width: i64,
    height: i64,
    codec: String,
    bytes: i64,
    /// It is no column, and the first release recorded none.
    #[serde(default)]
    pub(super) needs: Corrections,
}

impl VideoDetails {
    /// Fails for a file that is not a whole video, unless it is `lenient`. A build of the crate with
    /// no decoder takes every file on trust, and gives `None`.
    pub(super) fn check(file: &Blob, lenient: bool, context: &Context) -> Result<Option<Self>> {
        if !cfg!(feature = "video") {
            return Ok(None);
        }
        let summary = video::check(file, lenient, context)?;
        Ok(Some(Self {
            duration: summary.duration,
            frames: summary.frames as i64,
            width: summary.width as i64,
            height: summary.height as i64,
            codec: summary.codec,
            bytes: file.len() as i64,
            needs: summary.needs,
        }))
    }

    /// With the duration and the frames of one segment of this file.
    pub(super) fn of_segment(self, segment: &VideoReader) -> Result<Self> {
        let summary = video::summarize(segment)?;
        Ok(Self { duration: summary.duration, frames: summary.frames as i64, ..self })
    }

    /// The names and types of the columns that describe the videos of `column`.
    pub(super) fn columns(column: &str) -> [(String, DataType); 6] {
        COLUMNS.map(|(name, data_type)| (format!("{column}_{name}"), data_type))
    }

    /// In the order of [`columns`](Self::columns).
    pub(super) fn values(self) -> [Value; 6] {
        let Self { duration, frames, width, height, codec, bytes, .. } = self;
        [duration.into(), frames.into(), width.into(), height.into(), codec.into(), bytes.into()]
    }
}
