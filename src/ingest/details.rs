//! Facts about a video as plain columns, so that SQL can filter without decoding.

use arrow::datatypes::DataType;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::base::Result;
use crate::blob::Blob;
use crate::feature::{Cell, CellIndex};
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
    /// The index for the shard to keep, if the video needs one.
    #[serde(default, skip_serializing_if = "Option::is_none", with = "as_base64")]
    index: Option<Bytes>,
}

mod as_base64 {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;
    use bytes::Bytes;
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    pub(super) fn serialize<S: Serializer>(
        bytes: &Option<Bytes>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        bytes.as_ref().map(|bytes| STANDARD.encode(bytes)).serialize(to)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<Bytes>, D::Error> {
        let bytes = STANDARD.decode(String::deserialize(from)?).map_err(de::Error::custom)?;
        Ok(Some(bytes.into()))
    }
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
            index: summary.index,
        }))
    }

    /// The video's cell, with what spares the shard's writer a second scan.
    pub(super) fn indexed(&self, cell: Cell) -> Cell {
        cell.with_index(CellIndex::Scanned(self.index.clone()))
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
