//! Gets a shard's rows ready to be written: each cell becomes a checked file or a link.
//!
//! A task's rows hold links, and its [`FilePlan`]s say what becomes of each. Rows from a dataset may
//! also hold embedded files, which are compared with their checksums and embedded again, unless
//! they are shared. A ready row holds its files open, and their bytes are read only when the writer
//! copies them.

use std::collections::HashMap;
use std::sync::Mutex;

use arrow::ipc::reader::StreamReader;
use tempfile::TempPath;

use super::cells::{Content, as_mp4, map_cells};
use super::changes::WatchedFile;
use super::details::VideoDetails;
use super::file_checker::{Descriptor, FileChecker};
use super::progress::Workload;
use super::row_segments::{RowSegment, ShardSegments};
use super::source::CellAddress;
use super::task::{ExternalFiles, FilePlan, FileReceipt, Receipt, ShardTask, TaskRows, id_of};
use super::task_rows::GivenRows;
use super::uncorrected::UncorrectedVideos;
use crate::base::{Error, ErrorKind, Result, lock};
use crate::dataset::Dataset;
use crate::feature::{Cell, FeatureType, Features};
use crate::storage::Context;
use crate::value::Value;
use crate::write::Stage;

/// A row's further files hold no descriptor, since a list may have thousands.
const MAX_DESCRIPTORS_PER_ROW: usize = 2;

#[derive(Default)]
pub(super) struct ReadyRow {
    pub(super) values: Vec<Value>,
    /// The external files that it links to.
    pub(super) external: ExternalFiles,
    pub(super) uncorrected: UncorrectedVideos,
    /// Its re-encoded videos, which are removed when the row is dropped.
    scratch: Vec<TempPath>,
    /// The files that it embeds as they are, which must be unchanged once it is written.
    pub(super) sources: Vec<WatchedFile>,
    open_files: usize,
}

/// Why a row cannot be written.
pub(super) struct RowFault {
    pub(super) error: Error,
    /// The file or row at fault, in words that tell nothing of this machine.
    pub(super) name: String,
}

/// A cell as the dataset will store it.
struct ReadyCell {
    cell: Cell,
    details: Option<VideoDetails>,
}

/// What is known of a good file that cells link to.
#[derive(Clone)]
struct LinkedFile {
    details: Option<VideoDetails>,
    /// The id of its task and its size, if it is external.
    staged: Option<(String, u64)>,
}

/// [`TaskRows`], opened.
enum OpenRows<'a> {
    Given(&'a GivenRows<'a>),
    Stored(Dataset, &'a [usize]),
}

/// A row as the source has it, under the dataset's columns.
pub(super) struct SourceRow {
    values: Vec<Value>,
    plans: RowPlans,
    /// Why a step or an episode of a LeRobot dataset has no frames, which makes it a bad row.
    fault: Option<Error>,
}

impl SourceRow {
    /// The files that the shard's task checks. An external file has a task of its own.
    pub(super) fn workload(&self) -> Workload {
        let mut workload = Workload::default();
        for cell in self.values.iter().flat_map(Value::cells) {
            if let Some(file) = cell.bytes() {
                workload += Workload::of_file(file.len());
            } else if let Some(FilePlan::Embed(input) | FilePlan::Link(input, _)) =
                self.plans.of(cell)
            {
                workload += Workload::of_file(input.size);
            }
        }
        workload
    }
}

/// The plans for the files that one row links to, by their links.
struct RowPlans(HashMap<String, FilePlan>);

impl RowPlans {
    fn of(&self, cell: &Cell) -> Option<&FilePlan> {
        self.0.get(link_in(cell)?)
    }
}

/// `None` if the cell embeds its file or has none.
fn link_in(cell: &Cell) -> Option<&str> {
    if cell.bytes().is_some() { None } else { cell.path() }
}

pub(super) struct ShardRows<'a> {
    pub(super) features: Features,
    task: &'a ShardTask<'a>,
    rows: OpenRows<'a>,
    stage: &'a Stage,
    context: &'a Context,
    checker: FileChecker<'a>,
    segments: ShardSegments<'a>,
    /// By link, those that may come again. A long video may have a thousand rows, and is checked
    /// once.
    linked: Mutex<HashMap<String, Result<LinkedFile>>>,
}

impl<'a> ShardRows<'a> {
    pub(super) fn open(
        task: &'a ShardTask<'a>,
        stage: &'a Stage,
        checker: FileChecker<'a>,
        context: &'a Context,
    ) -> Result<Self> {
        let schema = StreamReader::try_new(&task.schema[..], None)?.schema();
        let rows = match &task.rows {
            TaskRows::Given(rows) => OpenRows::Given(rows),
            TaskRows::Stored(origin, rows) => OpenRows::Stored(origin.open(context)?, rows),
        };
        let features = Features::from_arrow_schema(&schema)?;
        let segments = ShardSegments::new(task, &features, stage.scratch(), context);
        Ok(Self {
            features,
            task,
            rows,
            stage,
            context,
            checker,
            segments,
            linked: Mutex::default(),
        })
    }

    pub(super) fn len(&self) -> usize {
        match &self.rows {
            OpenRows::Given(rows) => rows.len(),
            OpenRows::Stored(_, rows) => rows.len(),
        }
    }

    pub(super) fn read(&self, row: usize) -> Result<SourceRow> {
        let mut values = Vec::new();
        for (column, feature) in self.features.iter() {
            match (self.value(row, column, feature), &self.rows) {
                (Err(error), OpenRows::Stored(dataset, _)) if dataset.steps().is_some() => {
                    return Ok(SourceRow {
                        values,
                        plans: RowPlans(HashMap::new()),
                        fault: Some(error),
                    });
                }
                (value, _) => values.push(value?),
            }
        }
        let mut plans = HashMap::new();
        for link in values.iter().flat_map(Value::cells).filter_map(link_in) {
            if let Some(plan) = self.task.files.plan(link)? {
                plans.insert(link.to_owned(), plan);
            }
        }
        Ok(SourceRow { values, plans: RowPlans(plans), fault: None })
    }

    /// A column that the source lacks is null.
    fn value(&self, row: usize, column: &str, feature: &FeatureType) -> Result<Value> {
        match &self.rows {
            OpenRows::Given(rows) => rows.value(row, column, feature),
            OpenRows::Stored(dataset, rows) => match dataset.features().get(column) {
                None => Ok(Value::Null),
                Some(_) => {
                    let value = dataset.values(column, &rows[row..=row])?.swap_remove(0);
                    if self.task.files.is_empty() {
                        return Ok(value);
                    }
                    self.link_shared_cells(value, rows[row], dataset.features().find(column)?.0)
                }
            },
        }
    }

    /// Turns each embedded cell that has a plan into a link by that plan's key.
    fn link_shared_cells(&self, value: Value, row: usize, column: usize) -> Result<Value> {
        let (split, _) = &self.task.start;
        let mut address = CellAddress { row, column, index: 0 };
        value.try_map_cells(|cell| {
            let key = address.key(split, &cell);
            address.index += 1;
            Ok(if self.task.files.contains(&key) { Cell::link(key) } else { cell })
        })
    }

    pub(super) fn prepare(&self, row: usize, source: SourceRow) -> Result<ReadyRow, RowFault> {
        let SourceRow { values, plans, fault } = source;
        let mut last_file = "";
        let prepared = match fault {
            Some(error) => Err(error),
            None => self.prepare_values(row, values, &plans, &mut last_file),
        };
        let error = match prepared {
            Ok(ready) => return Ok(ready),
            Err(error) => error,
        };
        Err(match &self.rows {
            OpenRows::Given(_) => {
                RowFault { error: error.in_file(last_file), name: last_file.to_owned() }
            }
            OpenRows::Stored(_, rows) => {
                let (split, _) = &self.task.start;
                let name = format!("row {} of {split}", rows[row]);
                RowFault { error: error.at_row(rows[row] as u64), name }
            }
        })
    }

    /// Leaves in `last_file` the name of the last file that it reached, which an error is about.
    fn prepare_values<'p>(
        &self,
        row: usize,
        values: Vec<Value>,
        plans: &'p RowPlans,
        last_file: &mut &'p str,
    ) -> Result<ReadyRow> {
        let mut ready = ReadyRow::default();
        let mut described = Vec::new();
        let segments = self.segments.of_row(&self.features, &values)?;
        for (value, (column, feature)) in values.into_iter().zip(self.features.iter()) {
            self.verify_checksum(row, column, &value)?;
            let segment = segments.iter().find(|segment| segment.column.name == column);
            let mut details = None;
            let value = map_cells(value, feature, &mut |cell, feature| {
                let content = Content::of(feature, self.task.checks_sound);
                let plan = plans.of(&cell);
                if let Some(plan) = plan {
                    *last_file = &plan.input().name;
                }
                let prepared = match segment {
                    Some(segment) => self.prepare_segment(&cell, plan, segment, &mut ready)?,
                    None => self.prepare_cell(&cell, plan, content, &mut ready)?,
                };
                details = prepared.details;
                let Some(details) = &details else { return Ok(prepared.cell) };
                let name = || match plan {
                    Some(plan) => plan.input().name.clone(),
                    None => format!("{:?} {row} {column}", self.task.start),
                };
                ready.uncorrected.add(details.needs, name);
                Ok(details.indexed(prepared.cell))
            });
            ready.values.push(value.map_err(|error| error.in_column(column))?);
            if let Some(details) = details
                && self.task.detailed.iter().any(|name| name == column)
            {
                described.push((column, details));
            }
        }
        // A column of details may stand after its video's, so all are set last.
        for (column, details) in described {
            for ((name, _), value) in VideoDetails::columns(column).iter().zip(details.values()) {
                let (index, _) = self.features.find(name)?;
                ready.values[index] = value;
            }
        }
        Ok(ready)
    }

    /// A damaged cell of a dataset must not get a fresh checksum.
    fn verify_checksum(&self, row: usize, column: &str, value: &Value) -> Result<()> {
        if let OpenRows::Stored(dataset, rows) = &self.rows
            && value.cells().iter().any(|cell| cell.bytes().is_some())
        {
            dataset.verify_checksum(rows[row], column)?;
        }
        Ok(())
    }

    /// A cut, or else the whole video with the details of the segment.
    fn prepare_segment(
        &self,
        cell: &Cell,
        plan: Option<&FilePlan>,
        segment: &RowSegment,
        row: &mut ReadyRow,
    ) -> Result<ReadyCell> {
        let video = || {
            self.segments.video(segment, link_in(cell), || match plan {
                Some(plan) => self.checker.open(plan.input(), Descriptor::Held),
                None => cell.open(self.context).map(WatchedFile::new),
            })
        };
        if self.segments.are_cut {
            let name = match plan {
                Some(plan) => Some(plan.input().name.clone()),
                None => cell.embedded(self.context)?.path().map(str::to_owned),
            };
            let (cell, details) = self.segments.cut(&*video()?, segment, name.as_deref())?;
            return Ok(ReadyCell { cell, details });
        }
        let mut ready = self.prepare_cell(cell, plan, Content::Video, row)?;
        // With no decoder there are no details, and the times are taken on trust.
        if let Some(whole) = ready.details {
            ready.details =
                Some(video()?.with_segment(segment, |frames| whole.of_segment(frames))?);
        }
        Ok(ready)
    }

    fn prepare_cell(
        &self,
        cell: &Cell,
        plan: Option<&FilePlan>,
        content: Content,
        row: &mut ReadyRow,
    ) -> Result<ReadyCell> {
        match plan {
            None if cell.bytes().is_none() => Err(Error::invalid("the cell holds no file")),
            None => {
                let cell = cell.embedded(self.context)?;
                self.embed(WatchedFile::new(cell.open(self.context)?), cell.path(), content, row)
            }
            Some(FilePlan::Embed(input)) => {
                row.open_files += 1;
                let descriptor = if row.open_files > MAX_DESCRIPTORS_PER_ROW {
                    Descriptor::PerRead
                } else {
                    Descriptor::Held
                };
                self.embed(self.checker.open(input, descriptor)?, Some(&input.name), content, row)
            }
            Some(plan @ (FilePlan::Link(_, link) | FilePlan::External(_, link))) => {
                let may_repeat = matches!(plan, FilePlan::External(..))
                    || cell.path().is_some_and(|written| self.task.files.may_repeat(written));
                let LinkedFile { details, staged } = if may_repeat {
                    self.linked_file(link, plan, content)?
                } else {
                    self.check_linked_file(plan, content)?
                };
                if let Some(staged) = staged {
                    row.external.insert(link.clone(), staged);
                }
                Ok(ReadyCell { cell: Cell::link(link), details })
            }
        }
    }

    fn embed(
        &self,
        file: WatchedFile,
        name: Option<&str>,
        content: Content,
        row: &mut ReadyRow,
    ) -> Result<ReadyCell> {
        let checked =
            self.checker.check(file, content, self.task.preset.as_ref(), self.task.lenient)?;
        let is_encoded = checked.scratch.is_some();
        let name = if is_encoded { name.map(as_mp4) } else { name.map(str::to_owned) };
        row.scratch.extend(checked.scratch);
        row.sources.extend(checked.source);
        Ok(ReadyCell { cell: Cell::from_parts(Some(checked.file), name), details: checked.details })
    }

    fn linked_file(&self, link: &str, plan: &FilePlan, content: Content) -> Result<LinkedFile> {
        if let Some(known) = lock(&self.linked).get(link) {
            return known.clone();
        }
        // The lock is not held during the check, so two threads may check one file at first.
        let outcome = self.check_linked_file(plan, content);
        lock(&self.linked).insert(link.to_owned(), outcome.clone());
        outcome
    }

    /// A file that stays where it is gets checked here. An external one has a receipt already.
    fn check_linked_file(&self, plan: &FilePlan, content: Content) -> Result<LinkedFile> {
        let FilePlan::External(task, _) = plan else {
            let file = self.checker.open(plan.input(), Descriptor::Held)?;
            let checked = self.checker.check(file, content, None, self.task.lenient)?;
            if let Some(source) = &checked.source {
                source.check_unchanged()?;
            }
            return Ok(LinkedFile { details: checked.details, staged: None });
        };
        let id = id_of(task)?;
        // Trouble with the stage is not the row's fault.
        let receipt = FileReceipt::load(self.stage, &id, true);
        match receipt.map_err(|error| Error::new(ErrorKind::Io, error))? {
            Some(FileReceipt::Stored { size, details, .. }) => {
                Ok(LinkedFile { details, staged: Some((id, size)) })
            }
            Some(FileReceipt::Bad { reason }) => Err(Error::corrupt(reason)),
            None => Err(Error::new(ErrorKind::Io, "its staged copy is gone")),
        }
    }
}
