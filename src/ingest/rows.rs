//! Gets a shard's rows ready to be written: each cell becomes a checked file or a link.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use tempfile::TempPath;

use super::cells::{as_mp4, holds_files, map_cells};
use super::details::Details;
use super::file_checker::FileChecker;
use super::task::{FilePlan, FileReceipt, Receipt, Rows, ShardTask, id_of};
use crate::base::{Error, ErrorKind, Result, lock};
use crate::blob::Blob;
use crate::dataset::Dataset;
use crate::feature::{Cell, FeatureType, Features};
use crate::storage::Context;
use crate::value::Value;
use crate::write::Stage;

/// A row's further files hold no descriptor, since a list may have thousands.
const OPEN_FILES_A_ROW: usize = 2;

#[derive(Default)]
pub(super) struct ReadyRow {
    pub(super) values: Vec<Value>,
    /// The files beside the shards that it links to, as in a shard's receipt.
    pub(super) beside: BTreeMap<String, (String, u64)>,
    scratch: Vec<TempPath>,
    open_files: usize,
}

/// Why a row cannot be written.
pub(super) struct Fault {
    pub(super) error: Error,
    /// The file or row at fault, in words that tell nothing of this machine.
    pub(super) name: String,
}

/// What is known of a linked file: its details, and its task and size if it is stored.
type Linked = (Option<Details>, Option<(String, u64)>);

enum MetadataTable<'a> {
    Given(RecordBatch),
    Stored(Dataset, &'a [usize]),
}

pub(super) struct ShardRows<'a> {
    pub(super) features: Features,
    task: &'a ShardTask,
    table: MetadataTable<'a>,
    stage: &'a Stage,
    context: &'a Context,
    intake: FileChecker<'a>,
    /// A long video may have a thousand rows, and is looked at once.
    linked: Mutex<HashMap<String, Result<Linked>>>,
}

impl<'a> ShardRows<'a> {
    pub(super) fn open(
        task: &'a ShardTask,
        stage: &'a Stage,
        intake: FileChecker<'a>,
        context: &'a Context,
    ) -> Result<Self> {
        let schema = StreamReader::try_new(&task.schema[..], None)?.schema();
        let table = match &task.rows {
            Rows::Given(stream) => {
                let batch = StreamReader::try_new(&stream[..], None)?.next();
                MetadataTable::Given(batch.ok_or_else(|| Error::corrupt("a task has no rows"))??)
            }
            Rows::Stored(origin, rows) => MetadataTable::Stored(origin.open(context)?, rows),
        };
        let features = Features::from_arrow_schema(&schema)?;
        Ok(Self { features, task, table, stage, context, intake, linked: Mutex::default() })
    }

    pub(super) fn len(&self) -> usize {
        match &self.table {
            MetadataTable::Given(batch) => batch.num_rows(),
            MetadataTable::Stored(_, rows) => rows.len(),
        }
    }

    /// The source's values under the dataset's columns; null for a column that the source lacks.
    pub(super) fn values(&self, row: usize) -> Result<Vec<Value>> {
        let value = |(name, feature): (&str, &FeatureType)| match &self.table {
            MetadataTable::Given(batch) => match batch.column_by_name(name) {
                None => Ok(Value::Null),
                Some(column) if holds_files(feature) => Value::from_arrow(column, row),
                Some(column) => Ok(Value::Arrow(column.slice(row, 1))),
            },
            MetadataTable::Stored(dataset, _) if dataset.features().get(name).is_none() => {
                Ok(Value::Null)
            }
            MetadataTable::Stored(dataset, rows) => {
                Ok(dataset.values(name, &rows[row..=row])?.swap_remove(0))
            }
        };
        self.features.iter().map(value).collect()
    }

    /// How many of a row's files this task takes in, and their bytes.
    pub(super) fn work(&self, values: &[Value]) -> (u64, u64) {
        let size = |cell: &Cell| match self.fate(cell) {
            Some(FilePlan::Embed(input) | FilePlan::Link(input, _)) => Some(input.size),
            _ => cell.bytes().map(Blob::len),
        };
        let sizes = values.iter().flat_map(Value::cells).filter_map(size);
        sizes.fold((0, 0), |(files, bytes), size| (files + 1, bytes + size))
    }

    fn fate(&self, cell: &Cell) -> Option<&'a FilePlan> {
        self.task.files.get(cell.path().filter(|_| cell.bytes().is_none())?)
    }

    pub(super) fn prepare(&self, row: usize, values: Vec<Value>) -> Result<ReadyRow, Fault> {
        let mut name = String::new();
        self.fill(row, values, &mut name).map_err(|error| match &self.table {
            MetadataTable::Given(_) => Fault { error: error.in_file(&name), name },
            MetadataTable::Stored(_, rows) => {
                let name = format!("row {} of {}", rows[row], self.task.place.0);
                Fault { error: error.at_row(rows[row] as u64), name }
            }
        })
    }

    /// Keeps the name of the file at hand in `current`.
    fn fill(&self, row: usize, values: Vec<Value>, current: &mut String) -> Result<ReadyRow> {
        let (mut ready, mut described) = (ReadyRow::default(), Vec::new());
        for (value, (column, feature)) in values.into_iter().zip(self.features.iter()) {
            // A damaged cell must not get a fresh checksum.
            if let MetadataTable::Stored(dataset, rows) = &self.table
                && value.cells().iter().any(|cell| cell.bytes().is_some())
            {
                dataset.verify_checksum(rows[row], column)?;
            }
            let mut details = None;
            let value = map_cells(value, feature, &mut |cell, is_video| {
                let fate = self.fate(&cell);
                fate.inspect(|fate| current.clone_from(&fate.input().name));
                let (cell, found) = self.place(&cell, fate, is_video, &mut ready)?;
                details = found;
                Ok(cell)
            });
            ready.values.push(value.map_err(|error| error.in_column(column))?);
            if self.task.detailed.iter().any(|name| name == column) {
                let values = details.into_iter().flat_map(Details::values);
                described.extend(Details::columns(column).into_iter().zip(values));
            }
        }
        for ((column, _), value) in described {
            ready.values[self.features.find(&column)?.0] = value;
        }
        Ok(ready)
    }

    /// The cell that the dataset stores for one of the source.
    fn place(
        &self,
        cell: &Cell,
        fate: Option<&FilePlan>,
        is_video: bool,
        row: &mut ReadyRow,
    ) -> Result<(Cell, Option<Details>)> {
        let (file, name) = match fate {
            None if cell.bytes().is_none() => return Err(Error::invalid("the cell holds no file")),
            None => {
                let cell = cell.embedded(self.context)?;
                (cell.open(self.context)?, cell.path().map(str::to_owned))
            }
            Some(FilePlan::Embed(input)) => {
                row.open_files += 1;
                (
                    self.intake.open(input, row.open_files > OPEN_FILES_A_ROW)?,
                    Some(input.name.clone()),
                )
            }
            Some(fate @ (FilePlan::Link(_, link) | FilePlan::External(_, link))) => {
                let known = lock(&self.linked).get(link).cloned();
                let linked = known.unwrap_or_else(|| self.look_at(fate, is_video));
                lock(&self.linked).insert(link.clone(), linked.clone());
                let (details, stored) = linked?;
                row.beside.extend(stored.map(|stored| (link.clone(), stored)));
                return Ok((Cell::link(link), details));
            }
        };
        let checked = self.intake.check(file, is_video, self.task.preset.as_ref())?;
        let name = if checked.scratch.is_some() { name.as_deref().map(as_mp4) } else { name };
        row.scratch.extend(checked.scratch);
        Ok((Cell::from_parts(Some(checked.file), name), checked.details))
    }

    fn look_at(&self, fate: &FilePlan, is_video: bool) -> Result<Linked> {
        let FilePlan::External(task, _) = fate else {
            let file = self.intake.open(fate.input(), false)?;
            return Ok((self.intake.check(file, is_video, None)?.details, None));
        };
        let id = id_of(task)?;
        // Trouble with the stage is not the row's fault.
        match FileReceipt::load(self.stage, &id, true)
            .map_err(|error| Error::new(ErrorKind::Io, error))?
        {
            Some(FileReceipt::Stored { size, details }) => Ok((details, Some((id, size)))),
            Some(FileReceipt::Bad { reason }) => Err(Error::corrupt(reason)),
            None => Err(Error::new(ErrorKind::Io, "its staged copy is gone")),
        }
    }
}
