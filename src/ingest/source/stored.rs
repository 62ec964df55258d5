//! A dataset as the source: to reshard, embed or re-encode it.
//!
//! The plan needs only each row's size and its links, so one pass over the rows collects those and
//! reads no embedded file. A task later opens its split again by an [`Origin`], and reads its rows.

use arrow::array::new_empty_array;
use arrow::datatypes::DataType;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::base::{Error, Result};
use crate::dataset::{Dataset, OpenOptions};
use crate::feature::Features;
use crate::ingest::cells::holds_files;
use crate::ingest::options::BuildOptions;
use crate::ingest::progress::Workload;
use crate::layout::{FileRefs, FileTable, TableColumn};
use crate::shard::check_split_name;
use crate::storage::Context;
use crate::value::{Value, used_bytes};

/// Rows are scanned this many at a time.
const SCAN_BATCH: usize = 256;

/// One split of a dataset, in a form that another process can open.
///
/// It is hashed into the ids of tasks, so its serialised form must not change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::ingest) struct Origin {
    location: String,
    /// The config.
    name: Option<String>,
    split: String,
    fingerprint: String,
}

impl Origin {
    pub(in crate::ingest) fn open(&self, context: &Context) -> Result<Dataset> {
        let options = open_options(self.name.as_deref(), context).with_split(&self.split);
        let dataset = Dataset::reopen(&self.location, &options)?;
        if dataset.fingerprint() != self.fingerprint {
            return Err(Error::invalid(
                "the source changed during the build; run the command again",
            ));
        }
        dataset.detected()
    }
}

/// What a plan needs to know of a dataset's rows, which are numbered through all its splits.
#[derive(Default)]
pub(in crate::ingest) struct StoredRows {
    pub(in crate::ingest) splits: IndexMap<String, StoredSplit>,
    /// The bytes of each row, without the files that it links to.
    pub(in crate::ingest) sizes: Vec<u64>,
    /// The files that each row embeds.
    pub(in crate::ingest) embedded: Vec<Workload>,
}

pub(in crate::ingest) struct StoredSplit {
    pub(in crate::ingest) origin: Origin,
    pub(in crate::ingest) first_row: usize,
}

pub(super) struct ScannedDataset {
    /// It has the links of the columns that hold cells. Its other columns are empty.
    pub(super) table: FileTable,
    pub(super) stored: StoredRows,
    /// Rooted at the folder that the links start from.
    pub(super) context: Context,
}

fn open_options(config: Option<&str>, context: &Context) -> OpenOptions {
    let options = OpenOptions::new().with_context(context.clone());
    match config {
        Some(config) => options.with_name(config),
        None => options,
    }
}

/// Goes through every split of the dataset, or the one that `options` name.
pub(super) fn scan(location: &str, options: &BuildOptions) -> Result<ScannedDataset> {
    let mut open = open_options(options.name.as_deref(), &options.context);
    if let Some(split) = &options.split {
        open = open.with_split(split);
    }
    let mut scanned = None;
    for (split, dataset) in Dataset::open_splits(location, &open)? {
        check_split_name(&split)?;
        let pinned_location = match dataset.origin() {
            Some((pinned, _)) => pinned,
            None => location,
        };
        let origin = Origin {
            location: pinned_location.to_owned(),
            name: options.name.clone(),
            split,
            fingerprint: dataset.fingerprint(),
        };
        let dataset = dataset.detected()?;
        // The first split gives the columns.
        let scanned = scanned.get_or_insert_with(|| ScannedDataset {
            table: empty_table(dataset.features()),
            stored: StoredRows::default(),
            context: dataset.context().clone(),
        });
        scanned.add_split(origin, &dataset, &options.context)?;
    }
    scanned.ok_or_else(|| Error::not_found("the source has no such split"))
}

fn empty_table(features: &Features) -> FileTable {
    let mut table = FileTable { features: features.clone(), ..FileTable::default() };
    for (_, feature) in features.iter() {
        table.columns.push(if holds_files(feature) {
            TableColumn::Files(Vec::new())
        } else {
            TableColumn::Values(new_empty_array(&DataType::Null))
        });
    }
    table
}

impl ScannedDataset {
    fn add_split(&mut self, origin: Origin, dataset: &Dataset, context: &Context) -> Result<()> {
        let split = origin.split.clone();
        if !dataset.is_empty() && *dataset.features() != self.table.features {
            return Err(Error::invalid(format!(
                "split {split:?} has other columns; build it alone with --split"
            )));
        }
        let first_row = self.stored.sizes.len();
        for start in (0..dataset.len()).step_by(SCAN_BATCH) {
            context.cancel().check()?;
            for row in dataset.rows(start..dataset.len().min(start + SCAN_BATCH))? {
                self.add_row(&row);
            }
        }
        self.table.splits.insert(split.clone(), (first_row..first_row + dataset.len()).collect());
        self.stored.splits.insert(split, StoredSplit { origin, first_row });
        Ok(())
    }

    fn add_row(&mut self, row: &[Value]) {
        self.stored.sizes.push(row.iter().map(stored_size).sum());
        let files = row.iter().flat_map(Value::cells).filter_map(|cell| cell.bytes());
        self.stored.embedded.push(files.map(|file| Workload::of_file(file.len())).sum());
        for (column, value) in self.table.columns.iter_mut().zip(row) {
            let TableColumn::Files(cells) = column else { continue };
            let mut links = Vec::new();
            for cell in value.cells() {
                if let (None, Some(link)) = (cell.bytes(), cell.path()) {
                    links.push(self.table.files.insert_full(link.into()).0);
                }
            }
            cells.push(FileRefs::Many(links));
        }
    }
}

/// About how many bytes a value takes in a shard.
fn stored_size(value: &Value) -> u64 {
    match value {
        Value::Cell(cell) => {
            let path = cell.path().unwrap_or_default().len() as u64;
            match cell.bytes() {
                Some(file) => path + file.len(),
                None => path,
            }
        }
        Value::List(items) => items.iter().map(stored_size).sum(),
        Value::Struct(fields) => fields.iter().map(|(_, value)| stored_size(value)).sum(),
        Value::Text(text) => text.len() as u64,
        Value::Bytes(bytes) => bytes.len() as u64,
        Value::Arrow(array) => used_bytes(array) as u64,
        _ => 8,
    }
}
