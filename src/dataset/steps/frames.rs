//! Which frame of which video a step shows, from the indexes alone.
//!
//! It is the frame nearest in time, and an error if that lies beyond the tolerance or in another
//! episode. A shuffle visits every file in turn, and an index is small beside a decoder, so many
//! indexes are kept. They hold no descriptor and no decoder.

use std::sync::{Arc, Mutex};

use super::{Episode, Steps, TIMESTAMP};
use crate::base::{Error, Result, WeightedCache, lock};
use crate::blob::Blob;
use crate::layout::lerobot::{StepCamera, VideoId, VideoSpan};
use crate::video::{Corrections, VideoOptions, VideoReader};

const BUDGET_BYTES: u64 = 256 << 20;
/// About what an index takes for each frame, and for a file.
const FRAME_WEIGHT: u64 = 32;
const FILE_WEIGHT: u64 = 16 << 10;
/// Some writers store an episode's bounds as 32-bit floats, so a frame this near a bound is on it.
const BOUND_SLACK_SECONDS: f64 = 1e-3;

/// A slot is locked while its video opens, so threads that want the same one wait for each other.
type Slot = Arc<Mutex<Option<VideoReader>>>;

/// By the dataset's id, the file and how it is read. All datasets share it, so that mixing many takes no more.
static INDEXES: WeightedCache<(u64, VideoId, Corrections), Slot> = WeightedCache::new(BUDGET_BYTES);

/// The frames that some steps show, and a reader of their video for the caller alone.
pub(crate) struct LocatedFrames {
    pub(crate) file: VideoId,
    pub(crate) reader: VideoReader,
    pub(crate) frames: Vec<usize>,
}

impl Steps {
    /// A reader that shares its index with the pool, and has no decoder yet.
    fn open_video(&self, file: VideoId, corrections: Corrections) -> Result<VideoReader> {
        let slot = INDEXES.get_or_insert((self.id, file, corrections), 0, Arc::default);
        let mut kept = lock(&slot);
        if let Some(reader) = &*kept {
            return Ok(reader.duplicate());
        }
        let root = &self.layout.root;
        let name = self.layout.info.video_file(file);
        let blob = match root.local_path() {
            Some(_) => Blob::from_closed_file(root.location_of(&name)?.as_ref())?,
            None => root.open(&name)?,
        };
        let options = VideoOptions::new().with_context(self.context().clone());
        let reader = VideoReader::from_blob(blob, &options.with_corrections(corrections))?;
        let weight = FILE_WEIGHT + FRAME_WEIGHT * reader.len()? as u64;
        INDEXES.insert((self.id, file, corrections), slot.clone(), weight);
        Ok(kept.insert(reader).duplicate())
    }

    /// As [`open_video`](Self::open_video), with errors that name the episode and the camera.
    pub(crate) fn open_episode_video(
        &self,
        episode: &Episode,
        camera: &StepCamera,
        corrections: Corrections,
    ) -> Result<(VideoSpan, VideoReader)> {
        let span = self.video_span(episode, camera)?;
        let reader = self
            .open_video(span.file, corrections)
            .map_err(|error| episode.locate(error, camera))?;
        Ok((span, reader))
    }

    /// The frames of some rows, which lie in one episode. There is at least one.
    pub(crate) fn locate_frames(
        &self,
        camera: &StepCamera,
        rows: &[usize],
        tolerance: f64,
        corrections: Corrections,
    ) -> Result<LocatedFrames> {
        let episode = self.episode_at(rows[0])?;
        let (span, reader) = self.open_episode_video(episode, camera, corrections)?;
        let frames = self.frames_in(&reader, camera, rows, tolerance)?;
        Ok(LocatedFrames { file: span.file, reader, frames })
    }

    /// As [`locate_frames`](Self::locate_frames), by the index that this reader now has.
    pub(crate) fn frames_in(
        &self,
        reader: &VideoReader,
        camera: &StepCamera,
        rows: &[usize],
        tolerance: f64,
    ) -> Result<Vec<usize>> {
        let episode = self.episode_at(rows[0])?;
        let mut frames = Vec::with_capacity(rows.len());
        for (timestamp, row) in self.numbers(TIMESTAMP, rows)?.into_iter().zip(rows) {
            let frame = self.frame_at(reader, episode, camera, timestamp, tolerance);
            frames.push(frame.map_err(|error| error.at_row(*row as u64))?);
        }
        Ok(frames)
    }

    /// The frame of the step that comes `timestamp` seconds after its episode's start.
    pub(crate) fn frame_at(
        &self,
        reader: &VideoReader,
        episode: &Episode,
        camera: &StepCamera,
        timestamp: f64,
        tolerance: f64,
    ) -> Result<usize> {
        nearest_frame(reader, self.video_span(episode, camera)?, timestamp, tolerance)
            .map_err(|error| episode.locate(reader.blob().locate_error(error), camera))
    }
}

impl Episode {
    /// Adds this episode and a camera to an error.
    pub(crate) fn locate(&self, error: Error, camera: &StepCamera) -> Error {
        error.during(format_args!("episode {}", self.index())).in_column(&camera.name)
    }
}

fn nearest_frame(
    reader: &VideoReader,
    span: VideoSpan,
    timestamp: f64,
    tolerance: f64,
) -> Result<usize> {
    let time = span.from + timestamp;
    if !time.is_finite() {
        return Err(Error::corrupt(format!("a step's timestamp is {timestamp}")));
    }
    let last = reader.time_of(reader.len()? - 1)?;
    let frame = reader.indices_at_seconds(&[time.clamp(0.0, last)], Some(f64::INFINITY))?[0];
    let found = reader.time_of(frame)?;
    let distance = (found - time).abs();
    // Late in a long episode, a 32-bit timestamp cannot come as close as the tolerance asks.
    let rounding = timestamp.abs() * f64::from(f32::EPSILON) / 2.0;
    let is_near = distance <= tolerance + rounding;
    let why = if !is_near && time > last {
        format!("the video is too short: its last frame is at {last:.4} s")
    } else if time > span.to + tolerance || found > span.to - BOUND_SLACK_SECONDS {
        format!("the episode ends at {:.4} s, by its to_timestamp", span.to)
    } else if found < span.from - BOUND_SLACK_SECONDS - tolerance {
        format!("the episode starts at {:.4} s, by its from_timestamp", span.from)
    } else if !is_near {
        format!("the nearest is {distance:.6} s away, and the tolerance is {tolerance} s")
    } else {
        return Ok(frame);
    };
    Err(Error::corrupt(format!(
        "the step at {timestamp:.4} s has no frame at {time:.4} s of the video; {why}"
    )))
}
