//! A dataset's cells as files again, with a `metadata.jsonl` that `build` and `datasets` read.
//!
//! Each row becomes one line of the metadata, in which each cell is the name of its file. A
//! dataset's own paths are not trusted, so [`names`] makes each one safe and distinct. [`columns`]
//! chooses the keys. What the lines cannot say, such as a split's name or a column's type, goes
//! into a description beside them. [`output`] keeps everything hidden until all splits are whole.
//! A row that stands for a segment gives a cut of its video, unless whole videos are asked for.

mod columns;
mod names;
mod output;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use indexmap::IndexSet;
use xxhash_rust::xxh3::xxh3_64;

use super::segments::{SegmentOpener, segment_times};
use crate::base::{Error, Limits, Result};
use crate::blob::{Blob, is_url};
use crate::dataset::Dataset;
use crate::feature::storage::file_name;
use crate::feature::{Cell, Features, Video};
use crate::layout::{is_video_name, splits};
use crate::metadata::{
    ColumnRole, DESCRIPTION, EXPORTED_TABLE, JsonLine, TableDescription, check_column_count,
};
use crate::storage::Context;
use crate::value::Value;
use crate::video::VideoReader;
use columns::{described_features, metadata_keys, non_finite_columns, speak_for_themselves};
use names::{UsedNames, guess_extension, safe_name, safe_part};
use output::OutputFolder;

/// What an export wrote.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ExportReport {
    pub(crate) rows: usize,
    pub(crate) files: usize,
    pub(crate) bytes: u64,
}

/// Writes into `out`, which must be new or empty. A lone `train` split lies in it directly; any
/// others get a folder each. After a failure nothing is left, and after a kill an export of the same
/// `source` starts again.
pub(crate) fn export(
    source: &str,
    splits: &[(String, Dataset)],
    out: &Path,
    cuts_segments: bool,
    on_row: &dyn Fn(),
) -> Result<ExportReport> {
    if out.to_str().is_some_and(is_url) {
        return Err(Error::unsupported("files are exported to a local folder only"));
    }
    let in_out = |error: Error| error.in_file(out.display());
    let is_new = !out.exists();
    let folder = OutputFolder::claim(out, job_id(source, splits)).map_err(in_out)?;
    let outcome = write_splits(splits, &folder.scratch(), cuts_segments, on_row)
        .and_then(|report| folder.publish().map(|()| report).map_err(in_out));
    // The first error is the one to report, and the next export removes what is left.
    if outcome.is_err() && folder.discard().is_ok() && is_new {
        let _ = fs::remove_dir(out);
    }
    outcome
}

/// What tells this export from one of another source, which may even be the output itself.
fn job_id(source: &str, splits: &[(String, Dataset)]) -> u64 {
    let mut text = match fs::canonicalize(source) {
        Ok(path) => path.display().to_string(),
        Err(_) => source.to_owned(),
    };
    for (split, _) in splits {
        text.extend(["\n", split.as_str()]);
    }
    xxh3_64(text.as_bytes())
}

fn write_splits(
    splits: &[(String, Dataset)],
    scratch: &Path,
    cuts_segments: bool,
    on_row: &dyn Fn(),
) -> Result<ExportReport> {
    let mut report = ExportReport::default();
    let non_finite = non_finite_columns(splits)?;
    let mut warnings = IndexSet::new();
    let mut folder_names = UsedNames::default();
    for (split, dataset) in splits {
        dataset.check_stored(dataset.context().cancel())?;
        if dataset.features() != splits[0].1.features() {
            warnings.insert(
                "the splits differ in their columns, and a build gives all the same ones; export \
                 and build each with --split to keep them apart"
                    .to_owned(),
            );
        }
        let is_alone = splits.len() == 1 && split == splits::TRAIN;
        let name = if is_alone { String::new() } else { folder_names.claim(&safe_part(split)) };
        let mut export = SplitExport {
            dataset,
            split,
            non_finite: &non_finite,
            folder: &scratch.join(&name),
            segments: cuts_segments.then(SegmentOpener::new),
            names: UsedNames::default(),
            linked: HashMap::new(),
            written: Vec::new(),
            has_nulls: false,
            report: &mut report,
            warnings: &mut warnings,
        };
        let keys = metadata_keys(dataset.features());
        export.write_rows(&keys, on_row)?;
        if !is_alone || !export.speaks_for_itself() {
            export.write_description(name, keys)?;
        }
    }
    for warning in warnings {
        tracing::warn!("{warning}");
    }
    Ok(report)
}

/// Writes one split into its folder.
struct SplitExport<'a> {
    dataset: &'a Dataset,
    split: &'a str,
    /// The columns whose floats are written as text.
    non_finite: &'a HashSet<&'a str>,
    folder: &'a Path,
    /// Set if segments are cut.
    segments: Option<SegmentOpener>,
    names: UsedNames,
    /// The name of each linked file or cut of one, which is written once however many rows share it.
    linked: HashMap<String, String>,
    /// The name of each file that was written.
    written: Vec<String>,
    has_nulls: bool,
    report: &'a mut ExportReport,
    /// What will not come back from the export as it is.
    warnings: &'a mut IndexSet<String>,
}

impl SplitExport<'_> {
    fn write_rows(&mut self, keys: &[String], on_row: &dyn Fn()) -> Result<()> {
        if let Err(error) = check_column_count(keys.len(), &Limits::default()) {
            self.warnings.insert(format!("a build will refuse the export: {error}"));
        }
        if self.dataset.is_empty() {
            let split = self.split;
            self.warnings.insert(format!("split {split:?} has no rows, so a build will lack it"));
        }
        fs::create_dir_all(self.folder)?;
        let mut metadata = BufWriter::new(File::create_new(self.folder.join(EXPORTED_TABLE))?);
        for row in 0..self.dataset.len() {
            self.dataset.context_at(row).cancel().check()?;
            on_row();
            writeln!(metadata, "{}", self.write_row(row, keys)?)?;
        }
        self.report.rows += self.dataset.len();
        Ok(metadata.flush()?)
    }

    /// Writes a row's files, and gives its line of the metadata.
    fn write_row(&mut self, row: usize, keys: &[String]) -> Result<String> {
        let dataset = self.dataset;
        let context = dataset.context_at(row);
        let mut line = JsonLine::default();
        let columns = dataset.features().iter().zip(keys);
        for (value, ((column, feature), key)) in dataset.stored_row(row)?.into_iter().zip(columns) {
            if !value.cells().is_empty() {
                dataset.verify_checksum(row, column)?;
            }
            self.has_nulls |= value.is_null();
            let lacks_a_file = matches!(&value, Value::List(items) if items.iter().any(Value::is_null))
                && ColumnRole::of(feature) == ColumnRole::Files;
            let quotes_floats = self.non_finite.contains(column);
            let is_exact = line
                .add(key, value, feature, quotes_floats, &mut |cell| {
                    if let Some(segments) = &self.segments
                        && let Some(video) = feature.downcast::<Video>()
                        && let Some(times) = segment_times(dataset, row, column)?
                    {
                        // Only this refuses a file that may not be copied.
                        cell.embedded(context)?;
                        let segment = segments.open(&video, cell, &times, context)?;
                        return self.write_cut(cell, &segment, video.stream_index(), row);
                    }
                    self.write_cell(cell, row, context)
                })
                .map_err(|error| dataset.locate_error(error, row, column))?;
            if lacks_a_file || !is_exact {
                self.warnings.insert(format!(
                    "column {column:?} has values that a build cannot read back from \
                     {EXPORTED_TABLE}; use cast for an exact copy"
                ));
            }
        }
        Ok(line.finish())
    }

    /// Whether the table and the names of its files alone give this `train` split back.
    fn speaks_for_itself(&self) -> bool {
        let names: Vec<&str> = self.written.iter().map(String::as_str).collect();
        speak_for_themselves(self.dataset.features())
            && !self.has_nulls
            && 2 * names.iter().filter(|name| is_video_name(name)).count() > names.len()
            && splits::are_all_train(&names)
    }

    fn write_description(&mut self, folder: String, keys: Vec<String>) -> Result<()> {
        let mut renamed = BTreeMap::new();
        for (key, (column, _)) in keys.into_iter().zip(self.dataset.features().iter()) {
            if key != column {
                renamed.insert(key, column.to_owned());
            }
        }
        let features = described_features(&self.exported_features(), &mut |warning| {
            self.warnings.insert(warning);
        });
        let split = self.split.to_owned();
        let description =
            TableDescription { split, folder, features, renamed, names_classes: false };
        let text = serde_json::to_string_pretty(&description).map_err(Error::invalid)?;
        Ok(fs::write(self.folder.join(DESCRIPTION), text + "\n")?)
    }

    fn exported_features(&self) -> Features {
        let mut features = self.dataset.features().clone();
        for (name, feature) in self.dataset.features().iter() {
            if let Some(video) = feature.downcast::<Video>()
                && self.segments.is_some()
                && video.time_columns().is_some()
            {
                features.insert(name, video.after_cutting());
            }
        }
        features
    }

    /// Writes a cell's file, and gives its name in the folder.
    fn write_cell(&mut self, cell: &Cell, row: usize, context: &Context) -> Result<String> {
        let link = if cell.bytes().is_none() { cell.path() } else { None };
        self.write_file(link, cell.path(), row, || cell.embedded(context)?.open(context))
    }

    /// The same for a segment of one of the file's streams.
    fn write_cut(
        &mut self,
        cell: &Cell,
        segment: &VideoReader,
        stream: Option<usize>,
        row: usize,
    ) -> Result<String> {
        let path = cell.path().map(|path| segment.cut_name(path)).transpose()?;
        let link = if cell.bytes().is_none() { cell.path() } else { None };
        let key = link.map(|link| format!("{link}\0{stream:?}\0{path:?}"));
        let folder = self.folder;
        self.write_file(key.as_deref(), path.as_deref(), row, || {
            segment.cut(None, folder, "--whole exports the videos as they are")
        })
    }

    /// Writes what `open` gives, unless the file that `link` stands for is written already.
    fn write_file(
        &mut self,
        link: Option<&str>,
        path: Option<&str>,
        row: usize,
        open: impl FnOnce() -> Result<Blob>,
    ) -> Result<String> {
        if let Some(link) = link
            && let Some(name) = self.linked.get(link)
        {
            return Ok(name.clone());
        }
        let context = self.dataset.context_at(row);
        let blob = open()?;
        let name = self.claim_name(path, &blob, row)?;
        self.copy_file(&blob, &name, context).map_err(|error| error.in_file(&name))?;
        self.report.bytes += blob.len();
        self.report.files += 1;
        self.written.push(name.clone());
        if let Some(link) = link {
            self.linked.insert(link.to_owned(), name.clone());
        }
        Ok(name)
    }

    /// The cell's own path where that is safe and free. A cell with none is named after its row.
    fn claim_name(&mut self, path: Option<&str>, blob: &Blob, row: usize) -> Result<String> {
        let mut wanted = path.map(|path| safe_name(path, self.split)).unwrap_or_default();
        if wanted.is_empty() {
            wanted = format!("{row:06}");
        }
        if !file_name(&wanted).contains('.') {
            wanted = format!("{wanted}.{}", guess_extension(blob)?);
        }
        Ok(self.names.claim(&wanted))
    }

    fn copy_file(&self, blob: &Blob, name: &str, context: &Context) -> Result<()> {
        let path = self.folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(self.folder))?;
        blob.copy_to(&mut File::create_new(&path)?, context.cancel())?;
        Ok(())
    }
}
