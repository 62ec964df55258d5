//! Builds whose rows stand for segments of their videos.
//!
//! The times come from the columns that the options name, or that the source records. A build then
//! does one of two things. It stores the whole videos, and records the columns in their feature. Or it
//! embeds a cut for each row, and records nothing, since the times count in videos that the dataset
//! does not have. A preset encodes every frame that it stores, so it cuts unless it is asked to keep
//! files beside the shards.

use std::collections::HashMap;
use std::ops::Range;

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use serde::{Deserialize, Serialize};

use super::options::BuildOptions;
use super::source::BuildSource;
use crate::base::{Error, Result};
use crate::feature::{FeatureType, Features, TimeColumns, Video};
use crate::layout::TableColumn;
use crate::metadata::{ColumnType, MetadataOptions};

/// A column of videos whose rows are segments. Its fields are hashed into the ids of tasks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct SegmentColumn {
    pub(super) name: String,
    pub(super) times: TimeColumns,
    pub(super) stream: Option<usize>,
}

impl SegmentColumn {
    /// The columns that have a record.
    pub(super) fn all_of(features: &Features) -> Vec<Self> {
        let mut columns = Vec::new();
        for (name, feature) in features.iter() {
            if let Some(video) = feature.downcast::<Video>()
                && let Some(times) = video.time_columns()
            {
                columns.push(Self { name: name.to_owned(), times, stream: video.stream_index() });
            }
        }
        columns
    }
}

/// The options to read the source again with, if a column of times came as text, such as `0:01:02`.
pub(super) fn with_times_as_seconds(
    metadata: &MetadataOptions,
    source: &BuildSource,
    options: &BuildOptions,
) -> Option<MetadataOptions> {
    let mut changed = metadata.clone();
    for name in options.time_columns()?.names() {
        if source.stored.is_none() && source.table.features.get(name)?.data_type().is_string() {
            changed.columns.entry(name.to_owned()).or_insert(ColumnType::Seconds);
        }
    }
    if changed.columns == metadata.columns { None } else { Some(changed) }
}

/// Records the times that the options name in each column of videos.
pub(super) fn record_times(features: &mut Features, options: &BuildOptions) -> Result<()> {
    if let Some(times) = options.time_columns() {
        for name in times.names() {
            features.find(name)?;
        }
        let videos = videos_of(features);
        if videos.is_empty() {
            let why = format!("--start and --end need a column of single videos, among {features}");
            return Err(Error::invalid(why));
        }
        for (name, video) in videos {
            features.insert(name, video.with_time_columns(Some(times.clone())));
        }
    }
    features.check_segments()
}

/// The columns whose segments are to be cut, which lose their record.
pub(super) fn choose_cuts(
    features: &mut Features,
    existing: Option<&Features>,
    options: &BuildOptions,
    notes: &mut Vec<String>,
) -> Result<Vec<SegmentColumn>> {
    let columns = SegmentColumn::all_of(features);
    if options.cut && columns.is_empty() {
        return Err(Error::invalid(
            "--cut needs segments; name their times with --start and --end",
        ));
    }
    let joins_segments = existing.is_some_and(|old| !SegmentColumn::all_of(old).is_empty());
    if options.cut && joins_segments {
        let why =
            "cannot append: the dataset stores whole videos for its segments; leave out --cut";
        return Err(Error::invalid(why));
    }
    let preset_cuts = options.preset.is_some() && options.embeds_all_it_can() && !joins_segments;
    if columns.is_empty() || !(options.cut || preset_cuts) {
        return Ok(Vec::new());
    }
    if !options.cut {
        let note = "each segment is encoded as a file of its own; --share encodes each video whole";
        notes.push(note.into());
    }
    for (name, video) in videos_of(features) {
        if video.time_columns().is_some() {
            features.insert(name, video.after_cutting());
        }
    }
    Ok(columns)
}

/// Refuses new rows whose record is not that of the dataset. Those with none take the dataset's.
pub(super) fn check_appended(new: &Features, existing: &Features) -> Result<()> {
    let checked = new.clone().with_segments_of(existing).check_segments_match(existing);
    checked.map_err(|error| error.during("cannot append"))
}

pub(super) fn videos_of(features: &Features) -> Vec<(String, Video)> {
    let video =
        |(name, feature): (&str, &FeatureType)| Some((name.to_owned(), feature.downcast()?));
    features.iter().filter_map(video).collect()
}

/// What the plan knows of the cuts of a build.
pub(super) struct PlannedCuts {
    /// For each column of the source's table.
    is_cut: Vec<bool>,
    /// About how many bytes the cuts of linked files take in each row. It is empty if none are cut.
    sizes: Vec<u64>,
}

impl PlannedCuts {
    /// No video is opened. Each is taken to end at the latest time that any row names in it.
    pub(super) fn estimate(source: &BuildSource, columns: &[SegmentColumn]) -> Result<Self> {
        let table = &source.table;
        let mut cuts = Self { is_cut: vec![false; table.columns.len()], sizes: Vec::new() };
        for column in columns {
            let (index, _) = table.features.find(&column.name)?;
            cuts.is_cut[index] = true;
            let TableColumn::Files(cells) = &table.columns[index] else { continue };
            let times = times_of_rows(source, &column.times, cells.len())?;
            let mut lengths: HashMap<usize, f64> = HashMap::new();
            for (row, Range { start, end }) in times.iter().enumerate() {
                for file in cells.files(row) {
                    let length = lengths.entry(file).or_default();
                    *length = length.max(if end.is_finite() { *end } else { *start });
                }
            }
            cuts.sizes.resize(cells.len(), 0);
            for (row, Range { start, end }) in times.iter().enumerate() {
                for file in cells.files(row) {
                    let share = ((end - start) / lengths[&file]).clamp(0.0, 1.0);
                    cuts.sizes[row] += (source.size(file) as f64 * share) as u64;
                }
            }
        }
        Ok(cuts)
    }

    pub(super) fn is_cut(&self, column: usize) -> bool {
        self.is_cut[column]
    }

    pub(super) fn size(&self, row: usize) -> u64 {
        self.sizes.get(row).copied().unwrap_or_default()
    }

    /// The files that a row names in the other columns.
    pub(super) fn whole_files(
        &self,
        source: &BuildSource,
        row: usize,
    ) -> impl Iterator<Item = usize> {
        let columns = source.table.columns.iter().zip(&self.is_cut);
        let cells = columns.filter_map(move |(column, is_cut)| match column {
            TableColumn::Files(cells) if !is_cut => Some(cells.files(row)),
            _ => None,
        });
        cells.flatten()
    }
}

fn times_of_rows(
    source: &BuildSource,
    times: &TimeColumns,
    rows: usize,
) -> Result<Vec<Range<f64>>> {
    let mut columns = HashMap::new();
    for name in times.names() {
        columns.insert(name, cast(&source.plain_values(name)?, &DataType::Float64)?);
    }
    let number = |name: &str, row: usize| {
        let numbers = columns[name].as_primitive::<Float64Type>();
        Ok(numbers.is_valid(row).then(|| numbers.value(row)))
    };
    (0..rows).map(|row| times.read(|name| number(name, row))).collect()
}
