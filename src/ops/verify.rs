//! Checking that all of a dataset can be read and decoded.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::base::{Cancel, Error, ErrorKind, Result, cancellable, cores, try_map};
use crate::dataset::Dataset;
use crate::feature::{Cell, FeatureType};
use crate::storage::Context;
use crate::value::Value;

/// The most rows that a thread takes at once. Neighbours share pages of plain values.
const BLOCK_ROWS: usize = 256;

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
        Self { threads: Some(threads).filter(|threads| *threads > 0), ..self }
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
/// Bad data goes into the report. The call itself fails only if the network does or it is
/// cancelled, since neither says anything about the data.
pub fn verify(dataset: &Dataset, options: &VerifyOptions) -> Result<VerifyReport> {
    let dataset = dataset.detected()?;
    let threads = options.threads.unwrap_or_else(cores);
    let block = (dataset.len() / threads.saturating_mul(16).max(1)).clamp(1, BLOCK_ROWS);
    let done = AtomicUsize::new(0);
    let after_row = || {
        let (rows, total_rows) = (done.fetch_add(1, Ordering::Relaxed) + 1, dataset.len());
        options.progress.iter().for_each(|progress| progress(VerifyProgress { rows, total_rows }));
    };
    let parts = try_map((0..dataset.len()).step_by(block), threads, |first| {
        let rows = first..dataset.len().min(first + block);
        cancellable(&options.cancel, || verify_rows(&dataset, rows, &options.cancel, &after_row))
    })?;
    Ok(parts.into_iter().fold(VerifyReport::default(), |mut all, part| {
        all.cells += part.cells;
        all.undecoded += part.undecoded;
        all.rows += part.rows;
        all.bad.extend(part.bad);
        all
    }))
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
            let mut errors = Vec::new();
            let checksum = dataset.verify_checksum(row, column);
            match dataset.values(column, &[row]) {
                Err(error) => errors.push(error),
                Ok(values) => {
                    let files = values.iter().flat_map(|value| files_in(feature, value));
                    for (part, feature, cell) in files {
                        report.cells += 1;
                        match checksum.is_ok().then(|| decode(feature, cell, &context)) {
                            Some(Ok(decoded)) => report.undecoded += usize::from(!decoded),
                            Some(Err(error)) if part.is_empty() => errors.push(error),
                            Some(Err(error)) => errors.push(error.during(format!("at {part}"))),
                            None => {}
                        }
                    }
                    errors.extend(checksum.err());
                }
            }
            for error in errors {
                report.bad.push(about_the_data(dataset.locate_error(error, row, column))?);
            }
        }
        after_row();
    }
    Ok(report)
}

/// Keeps an error as a finding. A disk that fails at one file is worth knowing of too.
pub(super) fn about_the_data(error: Error) -> Result<Error> {
    if error.is_about_the_data() || error.kind() == ErrorKind::Io { Ok(error) } else { Err(error) }
}

/// Each cell in a value, with its place, such as `[2].left`, and its type.
pub(super) fn files_in<'a>(
    feature: &'a FeatureType,
    value: &'a Value,
) -> Vec<(String, &'a FeatureType, &'a Cell)> {
    let within = |step: String, feature, value| {
        files_in(feature, value)
            .into_iter()
            .map(move |(rest, f, cell)| (format!("{step}{rest}"), f, cell))
    };
    match (feature, value) {
        (_, Value::Cell(cell)) => vec![(String::new(), feature, cell)],
        (FeatureType::List(list), Value::List(items)) => {
            let items = items.iter().enumerate().filter(|(_, item)| !item.cells().is_empty());
            items
                .flat_map(|(index, item)| within(format!("[{index}]"), list.item(), item))
                .collect()
        }
        (FeatureType::Struct(features), Value::Struct(fields)) => fields
            .iter()
            .filter_map(|(name, field)| {
                Some(within(format!(".{name}"), features.get(name)?, field))
            })
            .flatten()
            .collect(),
        _ => Vec::new(),
    }
}

/// Whether there was a decoder for the file. One without is read to its end.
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
