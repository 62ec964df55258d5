//! A dataset as the source: to reshard, embed or re-encode it.
//!
//! The plan needs only each row's size and its links, so one pass over the rows collects those and
//! reads no embedded file. A task later opens its split again by an [`Origin`], and reads its rows.
//! The pass also notes where each embedded file lies, so that it can be compared and shared.

use arrow::array::new_empty_array;
use arrow::datatypes::DataType;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::robot::{RobotVideos, episodes_of, without_made_cells};
use crate::base::{Error, Result};
use crate::blob::Blob;
use crate::dataset::{Dataset, OpenOptions};
use crate::feature::{Cell, Features};
use crate::ingest::cells::holds_files;
use crate::ingest::file_names::fit_for_disk;
use crate::ingest::options::BuildOptions;
use crate::ingest::progress::Workload;
use crate::layout::{FileCells, FileRefs, FileTable, TableColumn};
use crate::shard::check_split_name;
use crate::storage::Context;
use crate::value::{Value, used_bytes};

/// Rows are scanned this many at a time.
const SCAN_BATCH: usize = 256;

/// One split of a dataset, in a form that another process can open.
///
/// It is hashed into the ids of tasks, so its serialised form must not change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::ingest) struct Origin {
    pub(super) location: String,
    /// The config.
    name: Option<String>,
    split: String,
    fingerprint: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    robot: Option<RobotOrigin>,
}

/// What else decides the rows of a LeRobot dataset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct RobotOrigin {
    by_episode: bool,
    videos: u64,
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
        match self.robot {
            Some(RobotOrigin { by_episode: true, .. }) => dataset.by_episode(),
            _ => dataset.detected(),
        }
    }
}

/// Where an embedded file lies in its split. It is hashed into the ids of tasks.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(in crate::ingest) struct CellAddress {
    pub(in crate::ingest) row: usize,
    pub(in crate::ingest) column: usize,
    /// Among the cells of that value.
    pub(in crate::ingest) index: usize,
}

impl CellAddress {
    pub(in crate::ingest) fn open(&self, dataset: &Dataset) -> Result<Blob> {
        let values = dataset.values(self.column_name(dataset), &[self.row])?;
        let cells = values[0].cells();
        match cells.get(self.index).and_then(|cell| cell.bytes()) {
            Some(file) => Ok(file.clone()),
            None => Err(Error::corrupt("the cell holds no file").at_row(self.row as u64)),
        }
    }

    pub(in crate::ingest) fn column_name<'a>(&self, dataset: &'a Dataset) -> &'a str {
        dataset.features().iter().nth(self.column).map_or("", |(name, _)| name)
    }

    /// Stands for the cell among a table's links, none of which can hold a NUL. It ends with the
    /// file's name, as a link does.
    pub(in crate::ingest) fn key(&self, split: &str, cell: &Cell) -> String {
        let Self { row, column, index } = self;
        format!("\0{split}/{row}/{column}/{index}/{}", cell.path().unwrap_or_default())
    }
}

/// A file that a row of the dataset embeds.
pub(in crate::ingest) struct EmbeddedCell {
    /// Its split's index.
    pub(in crate::ingest) split: usize,
    pub(in crate::ingest) address: CellAddress,
    pub(in crate::ingest) size: u64,
}

/// An embedded file that the table lists, because it is to be shared.
pub(super) struct SharedCell {
    /// Its index among the table's files.
    pub(super) file: usize,
    /// Its index among the embedded cells.
    pub(super) cell: usize,
    pub(super) name: String,
}

/// What a plan needs to know of a dataset's rows, which are numbered through all its splits.
#[derive(Default)]
pub(in crate::ingest) struct StoredRows {
    pub(in crate::ingest) splits: IndexMap<String, StoredSplit>,
    /// The bytes of each row, without the files that it links to or shares.
    pub(in crate::ingest) sizes: Vec<u64>,
    /// The files that each row embeds.
    pub(in crate::ingest) embedded: Vec<Workload>,
    pub(in crate::ingest) cells: Vec<EmbeddedCell>,
}

pub(in crate::ingest) struct StoredSplit {
    pub(in crate::ingest) origin: Origin,
    pub(in crate::ingest) first_row: usize,
    pub(super) dataset: Dataset,
}

pub(super) struct ScannedDataset {
    /// It has the links of the columns that hold cells. Its other columns are empty.
    pub(super) table: FileTable,
    pub(super) stored: StoredRows,
    /// Rooted at the folder that the links start from.
    pub(super) context: Context,
    /// In the order of the table's files.
    pub(super) shared: Vec<SharedCell>,
}

fn open_options(config: Option<&str>, context: &Context) -> OpenOptions {
    let options = OpenOptions::new().with_context(context.clone());
    match config {
        Some(config) => options.with_name(config),
        None => options,
    }
}

/// What opens every split of the dataset, or the one that `options` name.
pub(super) fn open_options_of(options: &BuildOptions) -> OpenOptions {
    let open = open_options(options.name.as_deref(), &options.context);
    match &options.split {
        Some(split) => open.with_split(split),
        None => open,
    }
}

/// Goes through the rows of each split of the dataset at `location`.
pub(super) fn scan(
    location: &str,
    splits: Vec<(String, Dataset)>,
    options: &BuildOptions,
    notes: &mut Vec<String>,
) -> Result<ScannedDataset> {
    let mut scanned = None;
    for (split, dataset) in splits {
        check_split_name(&split)?;
        let by_episode = options.episodes;
        let videos = dataset.steps().map(RobotVideos::look_up).transpose()?;
        let origin = Origin {
            robot: videos
                .as_ref()
                .map(|videos| RobotOrigin { by_episode, videos: videos.digest() }),
            location: location.to_owned(),
            name: options.name.clone(),
            split,
            fingerprint: dataset.fingerprint(),
        };
        dataset.check_stored(options.context.cancel())?;
        let dataset =
            if by_episode { episodes_of(&dataset, options)? } else { dataset.detected()? };
        // The first split gives the columns.
        let scanned = scanned.get_or_insert_with(|| ScannedDataset {
            table: empty_table(dataset.features()),
            stored: StoredRows::default(),
            context: dataset.context().clone(),
            shared: Vec::new(),
        });
        scanned.add_split(origin, dataset.clone(), options)?;
        // A LeRobot dataset has one split.
        if let Some(videos) = videos {
            for (row, made) in videos.workloads(&dataset, by_episode)?.into_iter().enumerate() {
                scanned.stored.sizes[row] += made.bytes;
                scanned.stored.embedded[row] += made;
            }
            notes.extend(videos.note_on_images().filter(|_| !by_episode));
        }
    }
    scanned.ok_or_else(|| Error::not_found("the source has no such split"))
}

fn empty_table(features: &Features) -> FileTable {
    let mut table = FileTable { features: features.clone(), ..FileTable::default() };
    for (_, feature) in features.iter() {
        table.columns.push(if holds_files(feature) {
            TableColumn::Files(FileCells::default())
        } else {
            TableColumn::Values(new_empty_array(&DataType::Null))
        });
    }
    table
}

impl ScannedDataset {
    fn add_split(
        &mut self,
        origin: Origin,
        dataset: Dataset,
        options: &BuildOptions,
    ) -> Result<()> {
        let split = origin.split.clone();
        if !dataset.is_empty() && *dataset.features() != self.table.features {
            return Err(Error::invalid(format!(
                "split {split:?} has other columns; build it alone with --split"
            )));
        }
        let first_row = self.stored.sizes.len();
        let scanned = without_made_cells(&dataset, options.episodes)?;
        for start in (0..dataset.len()).step_by(SCAN_BATCH) {
            options.context.cancel().check()?;
            let rows = scanned.rows(start..dataset.len().min(start + SCAN_BATCH))?;
            for (row, values) in (start..).zip(&rows) {
                self.add_row(&split, row, values, options)?;
            }
        }
        self.table.splits.insert(split.clone(), (first_row..first_row + dataset.len()).collect());
        self.stored.splits.insert(split, StoredSplit { origin, first_row, dataset });
        Ok(())
    }

    fn add_row(
        &mut self,
        split: &str,
        row: usize,
        values: &[Value],
        options: &BuildOptions,
    ) -> Result<()> {
        let mut row_size: u64 = values.iter().map(stored_size).sum();
        let mut embedded = Workload::default();
        for (column, value) in values.iter().enumerate() {
            let Some(TableColumn::Files(refs)) = self.table.columns.get_mut(column) else {
                continue;
            };
            let mut files = Vec::new();
            for (index, cell) in value.cells().into_iter().enumerate() {
                let Some(size) = cell.bytes().map(Blob::len) else {
                    if let Some(link) = cell.path() {
                        files.push(self.table.files.add(link));
                    }
                    continue;
                };
                let address = CellAddress { row, column, index };
                if options.share {
                    let file = self.table.files.add(&address.key(split, cell));
                    let name = cell.embedded(&self.context)?.path().map(fit_for_disk);
                    let name = name.unwrap_or_default();
                    self.shared.push(SharedCell { file, cell: self.stored.cells.len(), name });
                    files.push(file);
                    row_size -= size;
                } else {
                    embedded += Workload::of_file(size);
                }
                let split = self.stored.splits.len();
                self.stored.cells.push(EmbeddedCell { split, address, size });
            }
            refs.push(FileRefs::Many(files));
        }
        self.stored.sizes.push(row_size);
        self.stored.embedded.push(embedded);
        Ok(())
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
