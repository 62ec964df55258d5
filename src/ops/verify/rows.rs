//! Checks the values of a block of rows.
//!
//! Each value is compared with its checksum and read, and every file in it is decoded. A linked file
//! is checked once, however many rows name it, and each of those rows gets its finding. Where
//! rows are segments, each decodes its own frames and no others.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use arrow::datatypes::DataType;

use super::finding_or_raise;
use crate::base::{Cancel, Error, Result, lock};
use crate::blob::redacted;
use crate::dataset::Dataset;
use crate::feature::{Cell, FeatureType, Video};
use crate::ops::nested_cells::{NestedCell, nested_cells};
use crate::ops::segments::{SegmentOpener, segment_times};
use crate::storage::Context;
use crate::video::{check_stored_index, decode_all};

#[derive(Default)]
pub(super) struct BlockReport {
    pub(super) rows: usize,
    pub(super) cells: usize,
    pub(super) undecoded: usize,
    pub(super) bad: Vec<Error>,
    /// The shards in which a row differs from its checksum.
    pub(super) shards_with_damaged_cells: Vec<String>,
}

pub(super) struct RowChecker<'a> {
    dataset: &'a Dataset,
    cancel: &'a Cancel,
    /// The columns of numbers and texts, which are small enough to be read a block at a time.
    is_scalar: Vec<bool>,
    links: Mutex<HashMap<LinkKey, LinkOutcome>>,
    segments: SegmentOpener,
}

#[derive(PartialEq, Eq, Hash)]
struct LinkKey {
    location: String,
    /// The address of the feature. Two features may decode one file in different ways.
    feature: usize,
}

/// The first thread to meet a link fills this in, and the others wait for it.
type LinkOutcome = Arc<OnceLock<Result<SoundLink>>>;

#[derive(Clone, Copy)]
struct SoundLink {
    is_recorded: bool,
    is_decoded: bool,
}

impl<'a> RowChecker<'a> {
    pub(super) fn new(dataset: &'a Dataset, cancel: &'a Cancel) -> Self {
        let mut is_scalar = Vec::new();
        for (_, feature) in dataset.features().iter() {
            let data_type = feature.data_type();
            is_scalar.push(
                data_type.is_primitive() || matches!(data_type, DataType::Boolean | DataType::Utf8),
            );
        }
        Self { dataset, cancel, is_scalar, links: Mutex::default(), segments: SegmentOpener::new() }
    }

    pub(super) fn verify_rows(
        &self,
        rows: Range<usize>,
        after_row: &dyn Fn(),
    ) -> Result<BlockReport> {
        let columns = self.columns_to_check_by_row(rows.clone())?;
        let mut report = BlockReport { rows: rows.len(), ..BlockReport::default() };
        for row in rows {
            let context = self.dataset.context_at(row).clone().with_cancel(self.cancel.clone());
            for &(column, feature) in &columns {
                self.cancel.check()?;
                for error in self.verify_value(row, column, feature, &context, &mut report) {
                    report
                        .bad
                        .push(finding_or_raise(self.dataset.locate_error(error, row, column))?);
                }
            }
            after_row();
        }
        Ok(report)
    }

    /// Reads each scalar column at once. It gives those in which that fails, and all the others.
    fn columns_to_check_by_row(
        &self,
        rows: Range<usize>,
    ) -> Result<Vec<(&'a str, &'a FeatureType)>> {
        let rows: Vec<_> = rows.collect();
        let mut columns = Vec::new();
        for ((column, feature), is_scalar) in self.dataset.features().iter().zip(&self.is_scalar) {
            self.cancel.check()?;
            if *is_scalar {
                let Err(error) = self.dataset.values(column, &rows) else { continue };
                finding_or_raise(error)?;
            }
            columns.push((column, feature));
        }
        Ok(columns)
    }

    /// The errors of one column in one row. Its files are counted in `report`.
    fn verify_value(
        &self,
        row: usize,
        column: &str,
        feature: &FeatureType,
        context: &Context,
        report: &mut BlockReport,
    ) -> Vec<Error> {
        let mut errors = Vec::new();
        if let Err(error) = self.dataset.verify_checksum(row, column) {
            report.shards_with_damaged_cells.extend(self.dataset.shard_name_at(row));
            errors.push(error);
        }
        let values = match self.dataset.values(column, &[row]) {
            Ok(values) => values,
            Err(error) => {
                errors.push(error);
                // Both may have failed on the same page.
                errors.dedup_by_key(|error| error.reason());
                return errors;
            }
        };
        let cells = values.iter().flat_map(|value| nested_cells(feature, value));
        if !errors.is_empty() {
            // Decoding the damaged bytes would only report the same fault again.
            report.cells += cells.count();
            return errors;
        }
        for NestedCell { selector, feature, cell } in cells {
            report.cells += 1;
            let verdict = match self.column_of_segments(column) {
                Some(video) => self.verify_segment(row, column, &video, cell, context),
                None => self.verify_cell(row, feature, cell, || decode(feature, cell, context)),
            };
            match verdict {
                Ok(is_decoded) => report.undecoded += usize::from(!is_decoded),
                Err(error) if selector.is_empty() => errors.push(error),
                Err(error) => errors.push(error.during(format!("at {selector}"))),
            }
        }
        errors
    }

    /// The feature of a column whose segments can be decoded. A view may lack their times.
    fn column_of_segments(&self, column: &str) -> Option<Video> {
        let features = self.dataset.features();
        if !cfg!(feature = "video") || !matches!(features.time_columns(column), Ok(Some(_))) {
            return None;
        }
        features.get(column)?.downcast()
    }

    fn verify_segment(
        &self,
        row: usize,
        column: &str,
        video: &Video,
        cell: &Cell,
        context: &Context,
    ) -> Result<bool> {
        self.verify_cell(row, self.dataset.features().find(column)?.1, cell, || {
            let file = cell.open(context)?;
            let checked = check_stored_index(&file, &video.reader_options(context));
            checked.map(|()| true).map_err(|error| file.locate_error(error))
        })?;
        if let Some(times) = segment_times(self.dataset, row, column)? {
            decode_all(self.segments.open(video, cell, &times, context)?)?;
        }
        Ok(true)
    }

    /// Compares a linked file with its checksum, and gives what `decode` says of the file.
    fn verify_cell(
        &self,
        row: usize,
        feature: &FeatureType,
        cell: &Cell,
        decode: impl FnOnce() -> Result<bool>,
    ) -> Result<bool> {
        let (None, Some(link)) = (cell.bytes(), cell.path()) else { return decode() };
        let location = self.dataset.context_at(row).resolve_link(link)?;
        let key = LinkKey { location, feature: std::ptr::from_ref(feature).addr() };
        let outcome = lock(&self.links).entry(key).or_default().clone();
        let outcome = outcome.get_or_init(|| {
            let is_recorded = self.dataset.check_link(row, link, self.cancel)?;
            Ok(SoundLink { is_recorded, is_decoded: decode()? })
        });
        Ok(outcome.clone()?.is_decoded)
    }

    /// The linked files that passed with no checksum to compare them with.
    pub(super) fn unrecorded_files(&self) -> Vec<String> {
        let mut names = Vec::new();
        for (key, outcome) in lock(&self.links).iter() {
            if let Some(Ok(SoundLink { is_recorded: false, .. })) = outcome.get() {
                names.push(redacted(&key.location));
            }
        }
        names.sort_unstable();
        names.dedup();
        names
    }
}

/// Decodes a file, and says whether there was a decoder for it. If not, it is read to its end.
fn decode(feature: &FeatureType, cell: &Cell, context: &Context) -> Result<bool> {
    let file = cell.open(context)?;
    let feature = feature.or_detected(&file, context)?;
    let is_decoded =
        feature.check_file(&file, context).map_err(|error| file.locate_error(error))?;
    if !is_decoded {
        file.copy_to(&mut std::io::sink(), context.cancel())?;
    }
    Ok(is_decoded)
}
