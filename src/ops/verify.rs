//! Checking that all of a dataset can be read and decoded.
//!
//! Threads take the rows in blocks. For each value they compare the stored checksum, read the
//! value, and decode every file in it. An error that the data causes becomes a finding, and the
//! check goes on. Any other error ends it. The blocks' reports are joined in the order of the rows.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::nested_cells::{NestedCell, nested_cells};
use crate::base::{Cancel, Error, ErrorKind, Result, cancellable, cores, try_map};
use crate::dataset::Dataset;
use crate::feature::{Cell, FeatureType};
use crate::storage::Context;

/// The most rows that a thread takes at once. Neighbours share pages of plain values.
const MAX_BLOCK_ROWS: usize = 256;
/// With several blocks each, the threads finish at about the same time.
const BLOCKS_PER_THREAD: usize = 16;

/// How [`verify`] runs.
#[derive(Clone, Default)]
pub struct VerifyOptions {
    threads: Option<usize>,
    cancel: Cancel,
    progress: Option<Arc<dyn Fn(VerifyProgress) + Send + Sync>>,
}

impl fmt::Debug for VerifyOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VerifyOptions").field("threads", &self.threads).finish_non_exhaustive()
    }
}

impl VerifyOptions {
    /// One thread a core.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many rows are checked at once. 0 means one for each core.
    #[must_use]
    pub fn with_threads(self, threads: usize) -> Self {
        Self { threads: if threads == 0 { None } else { Some(threads) }, ..self }
    }

    /// The flag that stops the check.
    #[must_use]
    pub fn with_cancel(self, cancel: Cancel) -> Self {
        Self { cancel, ..self }
    }

    /// Called, from any thread, after each row.
    #[must_use]
    pub fn with_progress(self, progress: impl Fn(VerifyProgress) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(progress)), ..self }
    }
}

/// How far [`verify`] has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct VerifyProgress {
    /// The rows that have been checked.
    pub rows: usize,
    /// The rows of the dataset.
    pub total_rows: usize,
}

/// What [`verify`] found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct VerifyReport {
    /// The rows that were checked.
    pub rows: usize,
    /// The files that were met, bad ones included.
    pub cells: usize,
    /// The files that could be read, but that this library has no decoder for.
    pub undecoded: usize,
    /// One error for each bad value, in the order of the rows. Each knows its row and column.
    pub bad: Vec<Error>,
}

/// Reads every value, compares the stored checksums, and decodes every frame, image and array.
///
/// Bad data goes into the report. The call itself fails only if the network does, if it is
/// cancelled, or if reelset has a bug, since none of these says anything about the data.
pub fn verify(dataset: &Dataset, options: &VerifyOptions) -> Result<VerifyReport> {
    let dataset = dataset.detected()?;
    let threads = options.threads.unwrap_or_else(cores);
    let total_rows = dataset.len();
    let block_count = threads.saturating_mul(BLOCKS_PER_THREAD);
    let block_rows = (total_rows / block_count).clamp(1, MAX_BLOCK_ROWS);
    let rows_done = AtomicUsize::new(0);
    let after_row = || {
        let rows = rows_done.fetch_add(1, Ordering::Relaxed) + 1;
        if let Some(progress) = &options.progress {
            progress(VerifyProgress { rows, total_rows });
        }
    };
    let blocks = try_map((0..total_rows).step_by(block_rows), threads, |first| {
        let rows = first..total_rows.min(first + block_rows);
        cancellable(&options.cancel, || verify_rows(&dataset, rows, &options.cancel, &after_row))
    })?;

    let mut report = VerifyReport::default();
    for block in blocks {
        report.rows += block.rows;
        report.cells += block.cells;
        report.undecoded += block.undecoded;
        report.bad.extend(block.bad);
    }
    Ok(report)
}

fn verify_rows(
    dataset: &Dataset,
    rows: Range<usize>,
    cancel: &Cancel,
    after_row: &dyn Fn(),
) -> Result<VerifyReport> {
    let mut report = VerifyReport { rows: rows.len(), ..VerifyReport::default() };
    for row in rows {
        let context = dataset.context_at(row).clone().with_cancel(cancel.clone());
        for (column, feature) in dataset.features().iter() {
            cancel.check()?;
            for error in verify_value(dataset, row, column, feature, &context, &mut report) {
                report.bad.push(finding_or_raise(dataset.locate_error(error, row, column))?);
            }
        }
        after_row();
    }
    Ok(report)
}

/// The errors of one column in one row. Its files are counted in `report`.
fn verify_value(
    dataset: &Dataset,
    row: usize,
    column: &str,
    feature: &FeatureType,
    context: &Context,
    report: &mut VerifyReport,
) -> Vec<Error> {
    let checksum = dataset.verify_checksum(row, column);
    let values = match dataset.values(column, &[row]) {
        Ok(values) => values,
        Err(error) => return vec![error],
    };
    let cells = values.iter().flat_map(|value| nested_cells(feature, value));
    if let Err(error) = checksum {
        // Decoding the damaged bytes would only report the same fault again.
        report.cells += cells.count();
        return vec![error];
    }
    let mut errors = Vec::new();
    for NestedCell { selector, feature, cell } in cells {
        report.cells += 1;
        match decode(feature, cell, context) {
            Ok(is_decoded) => report.undecoded += usize::from(!is_decoded),
            Err(error) if selector.is_empty() => errors.push(error),
            Err(error) => errors.push(error.during(format!("at {selector}"))),
        }
    }
    errors
}

/// Keeps an error as a finding if the data is at fault, or a disk that fails at one file.
///
/// A failure of the network, a cancellation or a bug in reelset is raised.
pub(super) fn finding_or_raise(error: Error) -> Result<Error> {
    if error.is_about_the_data() || error.kind() == ErrorKind::Io { Ok(error) } else { Err(error) }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::catch_bug;

    #[test]
    fn a_bug_is_never_a_finding() {
        assert!(finding_or_raise(Error::corrupt("cut short")).is_ok());
        let bug = catch_bug::<()>(|| panic!("off by one")).unwrap_err();
        let raised = finding_or_raise(bug.during("at [2]")).unwrap_err();
        assert_eq!(raised.kind(), ErrorKind::Internal);
    }
}
