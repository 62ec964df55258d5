//! A dataset's cells as files again, with a `metadata.jsonl` that `build` and `datasets` read.

mod names;

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use base64::Engine;
use serde_json::{Map, Value as Json};

use self::names::{Names, extension, safe_name, safe_part};
use crate::base::{Error, ErrorKind, Result};
use crate::blob::is_url;
use crate::dataset::Dataset;
use crate::feature::storage::{file_name, is_cells};
use crate::feature::{Cell, FeatureType, Features};
use crate::layout::splits;
use crate::storage::{Context, scratch_folder};
use crate::value::Value;

const METADATA: &str = "metadata.jsonl";

/// What an export wrote.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Exported {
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
) -> Result<Exported> {
    let in_out = |error: io::Error| Error::from(error).in_file(out.display());
    if out.to_str().is_some_and(is_url) {
        return Err(Error::unsupported("files are exported to a local folder only"));
    }
    let is_new = !out.exists();
    fs::create_dir_all(out).map_err(in_out)?;
    if out.read_dir().map_err(in_out)?.next().is_some() {
        return Err(Error::new(ErrorKind::AlreadyExists, "it is not empty; choose a new folder")
            .in_file(out.display()));
    }
    let write = || {
        let waiting = scratch_folder(out).map_err(|error| error.in_file(out.display()))?;
        let (mut total, mut folders) = (Exported::default(), Names::default());
        for (split, dataset) in splits {
            let is_alone = splits.len() == 1 && split == splits::TRAIN;
            let folder = if is_alone { String::new() } else { folders.claim(&safe_part(split)) };
            let names = Names::default();
            let folder = &waiting.path().join(folder);
            SplitExport {
                dataset,
                split,
                folder,
                names,
                linked: HashMap::new(),
                total: &mut total,
            }
            .write(on_row)?;
        }
        let mut made = waiting
            .path()
            .read_dir()?
            .map(|entry| Ok(entry?.file_name()))
            .collect::<io::Result<Vec<_>>>()?;
        made.sort_by_key(|name| name == METADATA);
        made.iter()
            .try_for_each(|name| fs::rename(waiting.path().join(name), out.join(name)))
            .map_err(in_out)?;
        Ok(total)
    };
    write().inspect_err(|_| _ = is_new && fs::remove_dir(out).is_ok())
}

struct SplitExport<'a> {
    dataset: &'a Dataset,
    split: &'a str,
    folder: &'a Path,
    names: Names,
    /// The name of each linked file, which is written once however many rows share it.
    linked: HashMap<String, String>,
    total: &'a mut Exported,
}

impl SplitExport<'_> {
    fn write(&mut self, on_row: &dyn Fn()) -> Result<()> {
        let dataset = self.dataset;
        let keys = keys(dataset.features())?;
        fs::create_dir_all(self.folder)?;
        let mut metadata = BufWriter::new(File::create_new(self.folder.join(METADATA))?);
        for row in 0..dataset.len() {
            let context = dataset.context_at(row);
            context.cancel().check()?;
            on_row();
            let mut record = Map::new();
            for ((value, (column, feature)), key) in
                dataset.stored_row(row)?.into_iter().zip(dataset.features().iter()).zip(&keys)
            {
                if !value.cells().is_empty() {
                    dataset.verify_checksum(row, column)?;
                }
                let json = value.with_class_names(feature)?.into_json(&mut |value| match value {
                    Value::Cell(cell) => self.write_cell(&cell, row, context).map(Json::from),
                    Value::Bytes(bytes) => {
                        Ok(base64::engine::general_purpose::STANDARD.encode(bytes).into())
                    }
                    _ => Ok(Json::Null),
                });
                record.insert(
                    key.clone(),
                    json.map_err(|error| dataset.locate_error(error, row, column))?,
                );
            }
            writeln!(metadata, "{}", Json::Object(record))?;
        }
        self.total.rows += dataset.len();
        Ok(metadata.flush()?)
    }

    /// Gives the file's name in the folder.
    fn write_cell(&mut self, cell: &Cell, row: usize, context: &Context) -> Result<String> {
        let link = cell.path().filter(|_| cell.bytes().is_none());
        if let Some(name) = link.and_then(|link| self.linked.get(link)) {
            return Ok(name.clone());
        }
        let blob = cell.embedded(context)?.open(context)?;
        let mut wanted = cell.path().map(|path| safe_name(path, self.split)).unwrap_or_default();
        if wanted.is_empty() {
            wanted = format!("{row:06}");
        }
        if !file_name(&wanted).contains('.') {
            wanted = format!("{wanted}.{}", extension(&blob)?);
        }
        let name = self.names.claim(&wanted);
        let path = self.folder.join(&name);
        let copy = || {
            fs::create_dir_all(path.parent().unwrap_or(self.folder))?;
            blob.copy_to(&mut File::create_new(&path)?, context.cancel())
        };
        copy().map_err(|error| error.in_file(&name))?;
        self.total.bytes += blob.len();
        self.total.files += 1;
        self.linked.extend(link.map(|link| (link.to_owned(), name.clone())));
        Ok(name)
    }
}

/// Each column's key in the metadata, by the convention of the `videofolder` loader.
fn keys(features: &Features) -> Result<Vec<String>> {
    let is_file = |feature: &FeatureType| is_cells(&feature.data_type());
    let keys = features.iter().map(|(name, feature)| match feature {
        _ if is_file(feature) && name == "video" => "file_name".to_owned(),
        _ if is_file(feature) => format!("{name}_file_name"),
        FeatureType::List(list) if is_file(list.item()) => format!("{name}_file_names"),
        // It would be taken to name a file of the folder.
        _ if name.ends_with("file_name") || name.ends_with("file_names") => {
            format!("{name}_original")
        }
        _ => name.to_owned(),
    });
    let (keys, mut seen): (Vec<_>, _) = (keys.collect(), HashSet::new());
    match keys.iter().find(|key| !seen.insert(*key)) {
        Some(key) => {
            Err(Error::invalid(format!("two columns would both be {key:?} in {METADATA}")))
        }
        None => Ok(keys.clone()),
    }
}
