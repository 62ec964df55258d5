//! The segment that a row stands for, in a dataset that records segments.

use std::ops::Range;

use crate::base::Result;
use crate::dataset::Dataset;
use crate::feature::{Cell, Video};
use crate::storage::Context;
use crate::video::{RecentVideos, VideoReader};

/// A row's start and end in seconds, or `None` if the column holds whole videos.
pub(crate) fn segment_times(
    dataset: &Dataset,
    row: usize,
    column: &str,
) -> Result<Option<Range<f64>>> {
    let Some(times) = dataset.features().time_columns(column)? else { return Ok(None) };
    times.read(|name| Ok(dataset.value(row, name)?.as_f64())).map(Some)
}

/// Opens the segments of many rows. Those that link to one video share its index.
pub(super) struct SegmentOpener(RecentVideos<VideoReader>);

impl SegmentOpener {
    pub(super) fn new() -> Self {
        Self(RecentVideos::new())
    }

    pub(super) fn open(
        &self,
        feature: &Video,
        cell: &Cell,
        times: &Range<f64>,
        context: &Context,
    ) -> Result<VideoReader> {
        let link = match (cell.bytes(), cell.path()) {
            (None, Some(link)) => Some(context.resolve_link(link)?),
            _ => None,
        };
        let open = || Video::open(cell, &feature.reader_options(context));
        self.0.get(link.as_deref(), feature.stream_index(), open)?.between(times)
    }
}
