//! Which rows go into which shard.
//!
//! Each split's rows are cut into shards in their order, by the sizes that the source gives, so the
//! same source and options give the same plan on every machine. A shard's task is not kept. It is
//! made once for its id, and again when it runs.

use std::collections::HashSet;
use std::ops::Range;

use super::changes::local_file;
use super::link_base::split_members;
use super::options::BuildOptions;
use super::placement::Placements;
use super::progress::Workload;
use super::schema::BuildSchema;
use super::segments::PlannedCuts;
use super::source::BuildSource;
use super::task::{FilePlan, FileTask, ShardTask, TaskCuts, TaskRows, id_of};
use super::task_files::{PlannedFiles, TaskFiles};
use super::task_rows::{GivenRows, arrow_stream};
use crate::base::{Result, cores, try_map};
use crate::blob::redacted;
use crate::feature::Features;
use crate::layout::{TableColumn, is_outside};
use crate::value::used_bytes;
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
}

impl PlannedShard {
    fn starting_at(split: usize, index: usize) -> Self {
        Self { split, rows: index..index, ..Self::default() }
    }
}

pub(super) struct Plan {
    pub(super) source: BuildSource,
    schema: BuildSchema,
    cuts: PlannedCuts,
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
        let cuts = PlannedCuts::estimate(&source, &schema.cut)?;
        let placements = Placements::decide(&source, &cuts, stage, options, notes)?;
        let mut plan = Self { source, schema, cuts, placements, shards: Vec::new() };
        let mut shards = plan.cut(options.shard_size);
        // Hashing a task takes a copy of its rows, so large ones go one at a time.
        let most_rows = shards.iter().map(|shard| shard.rows.len()).max().unwrap_or(1);
        let threads = cores().min(4).min(MAX_SHARD_ROWS / most_rows);
        try_map(&mut shards, threads, |shard| {
            options.context.cancel().check()?;
            shard.id = plan.task_id(shard, options)?;
            Ok(())
        })?;
        plan.shards = shards;
        if let Some(link) = plan.first_outside_link()? {
            notes.push(format!(
                "links such as {} lead out of the dataset, so it is whole only while those files \
                 stay where they are; build without --link to copy them in",
                redacted(&link)
            ));
        }
        Ok(plan)
    }

    fn task_id(&self, shard: &PlannedShard, options: &BuildOptions) -> Result<String> {
        // Serde keeps only the text of an error, so a file's own is looked for again.
        id_of(&self.shard_task(shard, options)?)
            .map_err(|error| self.files_of(shard).plans().find_map(Result::err).unwrap_or(error))
    }

    fn first_outside_link(&self) -> Result<Option<String>> {
        if !self.placements.has_links() {
            return Ok(None);
        }
        for shard in &self.shards {
            for file in self.files_of(shard).plans() {
                if let FilePlan::Link(_, link) = file?
                    && leads_out(&link)
                {
                    return Ok(Some(link));
                }
            }
        }
        Ok(None)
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
                if !self.schema.cut.is_empty() {
                    // A task cannot tell what its cuts will take, so its rows count alike.
                    let files = shard.rows.len() as u64;
                    shard.workload = Workload { files, bytes: size / files * files };
                }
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
            if self.placements.external(file).is_none() {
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
        for file in self.cuts.whole_files(&self.source, row) {
            if self.placements.is_embedded(file) {
                size += self.source.size(file);
            }
        }
        size + self.cuts.size(row)
    }

    /// The bytes of a row's plain values and of the names of its files.
    fn values_size(&self, row: usize) -> u64 {
        let table = &self.source.table;
        let mut size = 0;
        for column in &table.columns {
            size += match column {
                TableColumn::Values(values) => used_bytes(&values.slice(row, 1)),
                TableColumn::Files(cells) => {
                    cells.files(row).map(|file| table.files[file].len()).sum()
                }
            };
        }
        size as u64
    }

    fn rows_of(&self, shard: &PlannedShard) -> &[usize] {
        &self.source.table.splits[shard.split][shard.rows.clone()]
    }

    fn files_of(&self, shard: &PlannedShard) -> PlannedFiles<'_> {
        PlannedFiles::new(&self.source, &self.placements, self.rows_of(shard))
    }

    pub(super) fn shard_task(
        &self,
        shard: &PlannedShard,
        options: &BuildOptions,
    ) -> Result<ShardTask<'_>> {
        let split = self.split_name(shard);
        Ok(ShardTask {
            start: (split.to_owned(), shard.rows.start),
            schema: arrow_stream(&self.features().arrow_schema(), None)?,
            detailed: self.schema.detailed.clone(),
            preset: options.preset.clone(),
            lenient: options.lenient,
            checks_sound: self.source.checks_sound(options),
            rows: self.task_rows(split, self.rows_of(shard)),
            files: TaskFiles::Planned(self.files_of(shard)),
            cuts: (!self.schema.cut.is_empty()).then(|| TaskCuts {
                columns: self.schema.cut.clone(),
                row_bytes: shard.workload.bytes / shard.workload.files,
            }),
        })
    }

    fn task_rows<'a>(&'a self, split: &str, rows: &'a [usize]) -> TaskRows<'a> {
        let Some(stored) = &self.source.stored else {
            return TaskRows::Given(GivenRows::Planned { table: &self.source.table, rows });
        };
        let split = &stored.splits[split];
        let rows_in_split = rows.iter().map(|row| row - split.first_row).collect();
        TaskRows::Stored(split.origin.clone(), rows_in_split)
    }

    /// The external files that these shards name, each once. They have tasks of their own.
    pub(super) fn external_files(&self, shards: &[PlannedShard]) -> Vec<usize> {
        let mut is_seen = vec![false; self.placements.external_count()];
        let mut found = Vec::new();
        let rows = shards.iter().flat_map(|shard| self.rows_of(shard));
        for file in rows.flat_map(|row| self.source.table.files_of(*row)) {
            if let Some(external) = self.placements.external(file)
                && !is_seen[external]
            {
                is_seen[external] = true;
                found.push(external);
            }
        }
        found
    }

    /// The task that stores one of the [`external_files`](Self::external_files).
    pub(super) fn file_task(&self, external: usize) -> Result<FileTask> {
        self.placements.file_task(&self.source, external)
    }

    /// The ids of the tasks behind a shard, if it takes anything from one of the sorted `paths`.
    pub(super) fn tasks_that_read(
        &self,
        shard: &PlannedShard,
        paths: &[&str],
    ) -> Result<Vec<String>> {
        let is_dataset = self.source.stored.is_some();
        let mut is_affected = is_dataset;
        let mut ids = Vec::new();
        for file in self.files_of(shard).plans() {
            let file = file?;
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
            if let FilePlan::Link(_, link) = self.placements.file_plan(&self.source, file)?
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
