//! A dataset's cells as files again, with a `metadata.jsonl` that `build` and `datasets` read.
//!
//! Each row becomes one line of the metadata, in which each cell is the name of its file. A
//! dataset's own paths are not trusted, so [`names`] makes each one safe and distinct. Everything
//! is written to a scratch folder inside the output, and is moved out of it only when all splits
//! are whole.

mod names;

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value as Json};

use crate::base::{Error, ErrorKind, Result};
use crate::blob::{Blob, is_url};
use crate::dataset::Dataset;
use crate::feature::storage::{file_name, is_cells};
use crate::feature::{Cell, FeatureType, Features};
use crate::layout::splits;
use crate::storage::{Context, scratch_folder};
use crate::value::Value;
use names::{UsedNames, guess_extension, safe_name, safe_part};

const METADATA: &str = "metadata.jsonl";

/// What an export wrote.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ExportReport {
    pub(crate) rows: usize,
    pub(crate) files: usize,
    pub(crate) bytes: u64,
}

/// Writes into `out`, which must be new or empty. A lone `train` split lies in it directly; any
/// others get a folder each. After a failure nothing is left.
pub(crate) fn export(
    splits: &[(String, Dataset)],
    out: &Path,
    on_row: &dyn Fn(),
) -> Result<ExportReport> {
    if out.to_str().is_some_and(is_url) {
        return Err(Error::unsupported("files are exported to a local folder only"));
    }
    let is_new = !out.exists();
    fs::create_dir_all(out).map_err(|error| in_folder(error, out))?;
    if out.read_dir().map_err(|error| in_folder(error, out))?.next().is_some() {
        return Err(Error::new(ErrorKind::AlreadyExists, "it is not empty; choose a new folder")
            .in_file(out.display()));
    }
    let outcome = write_splits(splits, out, on_row);
    if outcome.is_err() && is_new {
        let _ = fs::remove_dir(out);
    }
    outcome
}

fn write_splits(
    splits: &[(String, Dataset)],
    out: &Path,
    on_row: &dyn Fn(),
) -> Result<ExportReport> {
    let scratch = scratch_folder(out).map_err(|error| error.in_file(out.display()))?;
    let mut report = ExportReport::default();
    let mut folder_names = UsedNames::default();
    for (split, dataset) in splits {
        let is_alone = splits.len() == 1 && split == splits::TRAIN;
        let name = if is_alone { String::new() } else { folder_names.claim(&safe_part(split)) };
        let mut export = SplitExport {
            dataset,
            split,
            folder: &scratch.path().join(name),
            names: UsedNames::default(),
            linked: HashMap::new(),
            report: &mut report,
        };
        export.write(on_row)?;
    }
    publish(scratch.path(), out)?;
    Ok(report)
}

/// Moves all that was written into `out`. The metadata goes last, so that it names no missing file.
fn publish(scratch: &Path, out: &Path) -> Result<()> {
    let mut names = Vec::new();
    for entry in scratch.read_dir()? {
        names.push(entry?.file_name());
    }
    names.sort_by_key(|name| name == METADATA);
    for name in &names {
        fs::rename(scratch.join(name), out.join(name)).map_err(|error| in_folder(error, out))?;
    }
    Ok(())
}

fn in_folder(error: io::Error, folder: &Path) -> Error {
    Error::from(error).in_file(folder.display())
}

/// Writes one split into its folder.
struct SplitExport<'a> {
    dataset: &'a Dataset,
    split: &'a str,
    folder: &'a Path,
    names: UsedNames,
    /// The name of each linked file, which is written once however many rows share it.
    linked: HashMap<String, String>,
    report: &'a mut ExportReport,
}

impl SplitExport<'_> {
    fn write(&mut self, on_row: &dyn Fn()) -> Result<()> {
        let keys = metadata_keys(self.dataset.features())?;
        fs::create_dir_all(self.folder)?;
        let mut metadata = BufWriter::new(File::create_new(self.folder.join(METADATA))?);
        for row in 0..self.dataset.len() {
            self.dataset.context_at(row).cancel().check()?;
            on_row();
            writeln!(metadata, "{}", self.write_row(row, &keys)?)?;
        }
        self.report.rows += self.dataset.len();
        Ok(metadata.flush()?)
    }

    /// Writes a row's files, and gives its line of the metadata.
    fn write_row(&mut self, row: usize, keys: &[String]) -> Result<Json> {
        let dataset = self.dataset;
        let context = dataset.context_at(row);
        let mut record = Map::new();
        let columns = dataset.features().iter().zip(keys);
        for (value, ((column, feature), key)) in dataset.stored_row(row)?.into_iter().zip(columns) {
            if !value.cells().is_empty() {
                dataset.verify_checksum(row, column)?;
            }
            let json = value.with_class_names(feature)?.into_json(&mut |binary| match binary {
                Value::Cell(cell) => Ok(self.write_cell(&cell, row, context)?.into()),
                Value::Bytes(bytes) => Ok(BASE64_STANDARD.encode(bytes).into()),
                _ => Ok(Json::Null),
            });
            let json = json.map_err(|error| dataset.locate_error(error, row, column))?;
            record.insert(key.clone(), json);
        }
        Ok(Json::Object(record))
    }

    /// Writes a cell's file, and gives its name in the folder.
    fn write_cell(&mut self, cell: &Cell, row: usize, context: &Context) -> Result<String> {
        let link = if cell.bytes().is_none() { cell.path() } else { None };
        if let Some(link) = link
            && let Some(name) = self.linked.get(link)
        {
            return Ok(name.clone());
        }
        let blob = cell.embedded(context)?.open(context)?;
        let name = self.claim_name(cell, &blob, row)?;
        self.copy_file(&blob, &name, context).map_err(|error| error.in_file(&name))?;
        self.report.bytes += blob.len();
        self.report.files += 1;
        if let Some(link) = link {
            self.linked.insert(link.to_owned(), name.clone());
        }
        Ok(name)
    }

    /// The cell's own path where that is safe and free. A cell with none is named after its row.
    fn claim_name(&mut self, cell: &Cell, blob: &Blob, row: usize) -> Result<String> {
        let mut wanted = cell.path().map(|path| safe_name(path, self.split)).unwrap_or_default();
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

/// Each column's key in the metadata. No two may be the same.
fn metadata_keys(features: &Features) -> Result<Vec<String>> {
    let mut keys = Vec::new();
    let mut seen = HashSet::new();
    for (name, feature) in features.iter() {
        let key = metadata_key(name, feature);
        if !seen.insert(key.clone()) {
            return Err(Error::invalid(format!("two columns would both be {key:?} in {METADATA}")));
        }
        keys.push(key);
    }
    Ok(keys)
}

/// A column's key, by the convention of the `videofolder` loader.
fn metadata_key(name: &str, feature: &FeatureType) -> String {
    if is_cells(&feature.data_type()) {
        if name == "video" { "file_name".to_owned() } else { format!("{name}_file_name") }
    } else if let FeatureType::List(list) = feature
        && is_cells(&list.item().data_type())
    {
        format!("{name}_file_names")
    } else if name.ends_with("file_name") || name.ends_with("file_names") {
        // Under its own name, this column would be taken to name files of the folder.
        format!("{name}_original")
    } else {
        name.to_owned()
    }
}
