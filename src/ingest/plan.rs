//! Which rows go into which shard.
//!
//! Each split's rows are cut into shards in their order, by the sizes that the source gives, so the
//! same source and options give the same plan on every machine. A shard's task is not kept, since it
//! holds a copy of its rows. It is made once for its id, and again when it runs.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use arrow::ipc::writer::StreamWriter;

use super::changes::local_file;
use super::options::BuildOptions;
use super::placement::{Placements, split_members};
use super::progress::Workload;
use super::schema::BuildSchema;
use super::source::BuildSource;
use super::task::{FilePlan, FileTask, ShardTask, TaskRows, id_of};
use crate::base::{Result, cores, try_map};
use crate::blob::redacted;
use crate::feature::Features;
use crate::layout::{TableColumn, is_outside};
use crate::value::{to_array, used_bytes};
use crate::write::Stage;

/// Rows of links take next to no room, but each is work to check, and a build resumes only from
/// whole shards.
const MAX_SHARD_ROWS: usize = 100_000;

#[derive(Default)]
pub(super) struct PlannedShard {
    /// Its split's index among the source's.
    pub(super) split: usize,
    /// Its part of the split's list of rows.
    rows: Range<usize>,
    /// The id of its task.
    pub(super) id: String,
    /// The files that its own task checks.
    pub(super) workload: Workload,
    /// The external files that its rows name, which have tasks of their own.
    pub(super) external_files: Vec<usize>,
}

impl PlannedShard {
    fn starting_at(split: usize, index: usize) -> Self {
        Self { split, rows: index..index, ..Self::default() }
    }
}

pub(super) struct Plan {
    pub(super) source: BuildSource,
    schema: BuildSchema,
    placements: Placements,
    pub(super) shards: Vec<PlannedShard>,
}

impl Plan {
    pub(super) fn new(
        source: BuildSource,
        schema: BuildSchema,
        stage: &Stage,
        options: &BuildOptions,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let placements = Placements::decide(&source, stage, options, notes)?;
        let mut plan = Self { source, schema, placements, shards: Vec::new() };
        let mut shards = plan.cut(options.shard_size);
        let outside_links = try_map(&mut shards, cores().min(4), |shard| {
            options.context.cancel().check()?;
            let task = plan.shard_task(shard, stage, options)?;
            shard.id = id_of(&task)?;
            Ok(first_outside_link(task))
        })?;
        if let Some(link) = outside_links.into_iter().flatten().next() {
            notes.push(format!(
                "links such as {} lead out of the dataset, so it is whole only while those files \
                 stay where they are; build without --link to copy them in",
                redacted(&link)
            ));
        }
        plan.shards = shards;
        Ok(plan)
    }

    pub(super) fn features(&self) -> &Features {
        &self.schema.features
    }

    pub(super) fn split_name(&self, shard: &PlannedShard) -> &str {
        match self.source.table.splits.get_index(shard.split) {
            Some((name, _)) => name,
            None => "",
        }
    }

    /// Fills each shard until the next row would take it past `shard_size`.
    fn cut(&self, shard_size: u64) -> Vec<PlannedShard> {
        let mut shards = Vec::new();
        for (split, rows) in self.source.table.splits.values().enumerate() {
            let mut shard = PlannedShard::starting_at(split, 0);
            let mut size = 0;
            for (index, &row) in rows.iter().enumerate() {
                let row_size = self.row_size(row);
                let is_full = size + row_size > shard_size || shard.rows.len() == MAX_SHARD_ROWS;
                if is_full && !shard.rows.is_empty() {
                    shards.push(shard);
                    shard = PlannedShard::starting_at(split, index);
                    size = 0;
                }
                size += row_size;
                self.add_row(&mut shard, row);
            }
            if !shard.rows.is_empty() {
                shards.push(shard);
            }
        }
        shards
    }

    fn add_row(&self, shard: &mut PlannedShard, row: usize) {
        shard.rows.end += 1;
        if let Some(stored) = &self.source.stored {
            shard.workload += stored.embedded[row];
        }
        for file in self.source.table.files_of(row) {
            if let Some(external) = self.placements.external(file) {
                shard.external_files.push(external);
            } else {
                shard.workload += Workload::of_file(self.source.size(file));
            }
        }
    }

    /// About how many bytes a row takes in a shard, with the files that it embeds.
    fn row_size(&self, row: usize) -> u64 {
        let mut size = match &self.source.stored {
            Some(stored) => stored.sizes[row],
            None => self.values_size(row),
        };
        for file in self.source.table.files_of(row) {
            if self.placements.is_embedded(file) {
                size += self.source.size(file);
            }
        }
        size
    }

    /// The bytes of a row's plain values and of the names of its files.
    fn values_size(&self, row: usize) -> u64 {
        let table = &self.source.table;
        let mut size = 0;
        for column in &table.columns {
            size += match column {
                TableColumn::Values(values) => used_bytes(&values.slice(row, 1)),
                TableColumn::Files(cells) => {
                    cells[row].files().iter().map(|file| table.files[*file].len()).sum()
                }
            };
        }
        size as u64
    }

    fn file_plan(&self, file: usize, stage: &Stage, options: &BuildOptions) -> Result<FilePlan> {
        self.placements.file_plan(&self.source, file, stage, options)
    }

    pub(super) fn shard_task(
        &self,
        shard: &PlannedShard,
        stage: &Stage,
        options: &BuildOptions,
    ) -> Result<ShardTask> {
        let table = &self.source.table;
        let split = self.split_name(shard);
        let rows = &table.splits[shard.split][shard.rows.clone()];
        let mut files = BTreeMap::new();
        for file in rows.iter().flat_map(|row| table.files_of(*row)) {
            let link = &table.files[file];
            if !files.contains_key(link) {
                files.insert(link.clone(), self.file_plan(file, stage, options)?);
            }
        }
        Ok(ShardTask {
            start: (split.to_owned(), shard.rows.start),
            schema: arrow_stream(&self.features().arrow_schema(), None)?,
            detailed: self.schema.detailed.clone(),
            preset: options.preset.clone(),
            rows: self.task_rows(split, rows)?,
            files,
        })
    }

    fn task_rows(&self, split: &str, rows: &[usize]) -> Result<TaskRows> {
        let Some(stored) = &self.source.stored else {
            let batch = self.linked_batch(rows)?;
            return Ok(TaskRows::Given(arrow_stream(&batch.schema(), Some(&batch))?));
        };
        let split = &stored.splits[split];
        let rows_in_split = rows.iter().map(|row| row - split.first_row).collect();
        Ok(TaskRows::Stored(split.origin.clone(), rows_in_split))
    }

    /// These rows of the source's table, with a link in each cell.
    fn linked_batch(&self, rows: &[usize]) -> Result<RecordBatch> {
        let table = &self.source.table;
        let indices = UInt64Array::from_iter_values(rows.iter().map(|row| *row as u64));
        let mut columns: Vec<(&str, ArrayRef)> = Vec::new();
        for (column, (name, feature)) in table.columns.iter().zip(table.features.iter()) {
            let values = match column {
                TableColumn::Values(values) => take(values, &indices, None)?,
                TableColumn::Files(cells) => {
                    let links: Vec<_> =
                        rows.iter().map(|row| cells[*row].linked(&table.files)).collect();
                    to_array(&Vec::from_iter(&links), &feature.data_type())?
                }
            };
            columns.push((name, values));
        }
        Ok(RecordBatch::try_from_iter(columns)?)
    }

    /// The task that stores a file, or `None` if the file is not external.
    pub(super) fn file_task(
        &self,
        file: usize,
        stage: &Stage,
        options: &BuildOptions,
    ) -> Result<Option<FileTask>> {
        match self.file_plan(file, stage, options)? {
            FilePlan::External(task, _) => Ok(Some(task)),
            _ => Ok(None),
        }
    }

    /// The ids of the tasks behind a shard, if it takes anything from one of the sorted `paths`.
    pub(super) fn tasks_that_read(
        &self,
        shard: &PlannedShard,
        paths: &[&str],
        stage: &Stage,
        options: &BuildOptions,
    ) -> Result<Vec<String>> {
        let is_dataset = self.source.stored.is_some();
        let mut is_affected = is_dataset;
        let mut ids = Vec::new();
        for file in self.shard_task(shard, stage, options)?.files.into_values() {
            let path = local_file(&file.input().address).unwrap_or_default();
            if is_dataset || paths.binary_search(&path.as_str()).is_ok() {
                is_affected = true;
                if let FilePlan::External(task, _) = &file {
                    ids.push(id_of(task)?);
                }
            }
        }
        if is_affected {
            ids.push(shard.id.clone());
        }
        Ok(ids)
    }

    /// The new rows' links to files that are in the output folder already.
    pub(super) fn links_into_output(
        &self,
        stage: &Stage,
        options: &BuildOptions,
    ) -> Result<HashSet<String>> {
        let mut links = HashSet::new();
        if !options.link || stage.previous().is_none() {
            return Ok(links);
        }
        for file in 0..self.source.table.files.len() {
            if let FilePlan::Link(_, link) = self.file_plan(file, stage, options)?
                && !leads_out(&link)
            {
                links.insert(link);
            }
        }
        Ok(links)
    }
}

fn leads_out(link: &str) -> bool {
    is_outside(split_members(link).1)
}

fn first_outside_link(task: ShardTask) -> Option<String> {
    for file in task.files.into_values() {
        if let FilePlan::Link(_, link) = file
            && leads_out(&link)
        {
            return Some(link);
        }
    }
    None
}

fn arrow_stream(schema: &SchemaRef, batch: Option<&RecordBatch>) -> Result<Vec<u8>> {
    let mut writer = StreamWriter::try_new(Vec::new(), schema)?;
    if let Some(batch) = batch {
        writer.write(batch)?;
    }
    Ok(writer.into_inner()?)
}
