//! The segments of a shard's rows: each is looked for in its video, and cut if the task says so.
//!
//! A segment that its video lacks makes the row a bad one. Neighbouring rows mostly name one long
//! video, which stays open and indexed for them.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::changes::WatchedFile;
use super::details::VideoDetails;
use super::segments::SegmentColumn;
use super::task::ShardTask;
use crate::base::{Error, ErrorKind, Result, format_size};
use crate::feature::{Cell, Features};
use crate::shard::MAX_CELL_BYTES;
use crate::storage::Context;
use crate::value::Value;
use crate::video::{self, RecentVideos, TrainPreset, VideoOptions, VideoReader};

/// One row's part of the video in one column.
pub(super) struct RowSegment<'a> {
    pub(super) column: &'a SegmentColumn,
    times: Range<f64>,
}

/// The video that a segment lies in.
pub(super) struct LongVideo {
    file: WatchedFile,
    reader: VideoReader,
}

pub(super) struct ShardSegments<'a> {
    columns: Vec<SegmentColumn>,
    pub(super) are_cut: bool,
    preset: Option<&'a TrainPreset>,
    lenient: bool,
    scratch: PathBuf,
    context: &'a Context,
    videos: RecentVideos<LongVideo>,
}

impl<'a> ShardSegments<'a> {
    pub(super) fn new(
        task: &'a ShardTask,
        features: &Features,
        scratch: PathBuf,
        context: &'a Context,
    ) -> Self {
        let columns = match &task.cuts {
            Some(cuts) => cuts.columns.clone(),
            None => SegmentColumn::all_of(features),
        };
        let (are_cut, preset) = (task.cuts.is_some(), task.preset.as_ref());
        Self {
            columns,
            are_cut,
            preset,
            lenient: task.lenient,
            scratch,
            context,
            videos: RecentVideos::new(),
        }
    }

    /// `values` are in the order of `features`.
    pub(super) fn of_row(
        &self,
        features: &Features,
        values: &[Value],
    ) -> Result<Vec<RowSegment<'_>>> {
        let number = |name: &str| Ok(values[features.find(name)?.0].clone().expanded()?.as_f64());
        let mut segments = Vec::new();
        for column in &self.columns {
            segments.push(RowSegment { column, times: column.times.read(number)? });
        }
        Ok(segments)
    }

    /// The video at `link`, or an embedded one. `open` gives its file.
    pub(super) fn video(
        &self,
        segment: &RowSegment,
        link: Option<&str>,
        open: impl FnOnce() -> Result<WatchedFile>,
    ) -> Result<Arc<LongVideo>> {
        self.videos.get(link, segment.column.stream, || {
            let file = open()?;
            let mut options =
                VideoOptions::new().with_context(self.context.clone()).with_strict(!self.lenient);
            if let Some(stream) = segment.column.stream {
                options = options.with_stream(stream);
            }
            let reader = VideoReader::from_blob(file.blob.clone(), &options);
            Ok(LongVideo { reader: reader.map_err(|fault| file.explain(fault))?, file })
        })
    }

    /// The cell that embeds a segment's cut, and its details. `name` is that of the video.
    pub(super) fn cut(
        &self,
        video: &LongVideo,
        segment: &RowSegment,
        name: Option<&str>,
    ) -> Result<(Cell, Option<VideoDetails>)> {
        let remedy = match self.preset {
            Some(_) => "build without --keep-audio",
            None => "build without --cut, or encode it again with --preset train",
        };
        video.with_segment(segment, |frames| {
            let file = frames.cut(self.preset, &self.scratch, remedy)?;
            if file.len() > MAX_CELL_BYTES {
                let why = format!("its {} are too big for a Parquet cell", format_size(file.len()));
                return Err(Error::new(ErrorKind::Limit, why));
            }
            let mut details = VideoDetails::check(&file, self.lenient, self.context)?;
            if let (Some(details), true) = (&mut details, self.lenient) {
                details.needs.lenient |= video::summarize(frames)?.needs.lenient;
            }
            let name = name.map(|name| frames.cut_name(name)).transpose()?;
            Ok((Cell::from_parts(Some(file), name), details))
        })
    }
}

impl LongVideo {
    /// Runs `work` on the segment's frames. An error says which of the video's rows it is about.
    pub(super) fn with_segment<T>(
        &self,
        segment: &RowSegment,
        work: impl FnOnce(&VideoReader) -> Result<T>,
    ) -> Result<T> {
        let outcome = self.reader.between(&segment.times).and_then(|frames| work(&frames));
        self.file.check_unchanged()?;
        outcome.map_err(|error| match segment.times {
            _ if !error.is_about_the_data() => error,
            Range { start, end: f64::INFINITY } => {
                error.during(format!("the segment from {start} s"))
            }
            Range { start, end } => error.during(format!("the segment from {start} to {end} s")),
        })
    }
}
