//! Which rows go into which shard. The same source and options always give the same plan.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use arrow::ipc::writer::StreamWriter;

use super::options::BuildOptions;
use super::placement::Placements;
use super::schema::Schema;
use super::source::Source;
use super::task::{FilePlan, FileTask, Rows, ShardTask, id_of};
use crate::base::{Result, cores, try_map};
use crate::feature::Features;
use crate::layout::tables::{Column, FileRefs};
use crate::value::{to_array, used_bytes};
use crate::write::Stage;

/// Rows of links weigh next to nothing, but each is work to check, and a shard is the unit of resuming.
const MAX_ROWS: usize = 100_000;

pub(super) struct PlannedShard {
    pub(super) split: usize,
    /// Places in the split's list of rows.
    rows: Range<usize>,
    pub(super) id: String,
    /// How many files its task takes in, and their bytes.
    pub(super) work: (u64, u64),
    /// The files beside the shards that its rows name.
    pub(super) beside: Vec<usize>,
}

pub(super) struct Plan {
    pub(super) source: Source,
    schema: Schema,
    placements: Placements,
    pub(super) shards: Vec<PlannedShard>,
}

impl Plan {
    pub(super) fn new(
        source: Source,
        schema: Schema,
        stage: &Stage,
        options: &BuildOptions,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let placements = Placements::decide(&source, stage, options, notes)?;
        let mut plan = Self { source, schema, placements, shards: Vec::new() };
        let mut shards = plan.cut(options.shard_size);
        try_map(&mut shards, cores().min(4), |shard| {
            options.context.cancel().check()?;
            shard.id = id_of(&plan.shard_task(shard, stage, options)?)?;
            Ok(())
        })?;
        plan.shards = shards;
        Ok(plan)
    }

    pub(super) fn features(&self) -> &Features {
        &self.schema.features
    }

    pub(super) fn split_name(&self, shard: &PlannedShard) -> &str {
        self.source.sheet.splits.get_index(shard.split).map_or("", |(name, _)| name)
    }

    /// Fills each shard until the next row would take it past `shard_size`.
    fn cut(&self, shard_size: u64) -> Vec<PlannedShard> {
        let Self { source, placements, .. } = self;
        let mut shards: Vec<PlannedShard> = Vec::new();
        for (split, rows) in source.sheet.splits.values().enumerate() {
            let mut size = 0;
            for (place, row) in rows.iter().enumerate() {
                let files = || source.sheet.slots(*row).flat_map(FileRefs::files).copied();
                let own = source
                    .stored
                    .as_ref()
                    .map_or_else(|| self.plain_weight(*row), |stored| stored.weights[*row]);
                let embedded = files().filter(|file| placements.is_embedded(*file));
                let weight = own + embedded.map(|file| source.size(file)).sum::<u64>();
                let has_room =
                    |last: &PlannedShard| size + weight <= shard_size && last.rows.len() < MAX_ROWS;
                if place == 0 || !shards.last().is_some_and(has_room) {
                    let (rows, id) = (place..place, String::new());
                    shards.push(PlannedShard { split, rows, id, work: (0, 0), beside: Vec::new() });
                    size = 0;
                }
                size += weight;
                let last = shards.len() - 1;
                let shard = &mut shards[last];
                shard.rows.end += 1;
                let (cells, bytes) =
                    source.stored.as_ref().map_or((0, 0), |stored| stored.embedded[*row]);
                shard.work = (shard.work.0 + cells, shard.work.1 + bytes);
                for file in files() {
                    if placements.is_beside(file) {
                        shard.beside.push(file);
                    } else {
                        shard.work = (shard.work.0 + 1, shard.work.1 + source.size(file));
                    }
                }
            }
        }
        shards
    }

    fn plain_weight(&self, row: usize) -> u64 {
        let sheet = &self.source.sheet;
        let weight = |column: &Column| match column {
            Column::Values(values) => used_bytes(&values.slice(row, 1)),
            Column::Files(slots) => {
                slots[row].files().iter().map(|file| sheet.files[*file].len()).sum()
            }
        };
        sheet.columns.iter().map(weight).sum::<usize>() as u64
    }

    pub(super) fn shard_task(
        &self,
        shard: &PlannedShard,
        stage: &Stage,
        options: &BuildOptions,
    ) -> Result<ShardTask> {
        let (sheet, split) = (&self.source.sheet, self.split_name(shard));
        let rows = &sheet.splits[shard.split][shard.rows.clone()];
        let mut files = BTreeMap::new();
        for file in rows.iter().flat_map(|row| sheet.slots(*row)).flat_map(FileRefs::files) {
            if !files.contains_key(&sheet.files[*file]) {
                files.insert(
                    sheet.files[*file].clone(),
                    self.placements.fate(&self.source, *file, stage, options)?,
                );
            }
        }
        Ok(ShardTask {
            place: (split.to_owned(), shard.rows.start),
            schema: stream(&self.features().arrow_schema(), None)?,
            detailed: self.schema.detailed.clone(),
            preset: options.preset.clone(),
            rows: match self.source.stored.as_ref().map(|stored| &stored.splits[split]) {
                Some((origin, all)) => {
                    Rows::Stored(origin.clone(), rows.iter().map(|row| row - all.start).collect())
                }
                None => Rows::Given(self.given(rows)?),
            },
            files,
        })
    }

    /// `None` for a file that is not stored beside the shards.
    pub(super) fn file_task(
        &self,
        file: usize,
        stage: &Stage,
        options: &BuildOptions,
    ) -> Result<Option<FileTask>> {
        match self.placements.fate(&self.source, file, stage, options)? {
            FilePlan::External(task, _) => Ok(Some(task)),
            _ => Ok(None),
        }
    }

    /// The files of the output's old dataset that the new one links to.
    pub(super) fn links_within(
        &self,
        stage: &Stage,
        options: &BuildOptions,
    ) -> Result<Vec<String>> {
        let (ours, mut links) = (stage.previous_files(), Vec::new());
        for file in (0..self.source.sheet.files.len()).filter(|_| options.link && !ours.is_empty())
        {
            if let FilePlan::Link(_, link) =
                self.placements.fate(&self.source, file, stage, options)?
            {
                links.extend(ours.contains(link.as_str()).then_some(link));
            }
        }
        Ok(links)
    }

    fn given(&self, rows: &[usize]) -> Result<Vec<u8>> {
        let sheet = &self.source.sheet;
        let places = UInt64Array::from_iter_values(rows.iter().map(|row| *row as u64));
        let mut columns: Vec<(&str, ArrayRef)> = Vec::new();
        for (column, (name, feature)) in sheet.columns.iter().zip(sheet.features.iter()) {
            let values = match column {
                Column::Values(values) => take(values, &places, None)?,
                Column::Files(slots) => {
                    let cells: Vec<_> =
                        rows.iter().map(|row| slots[*row].linked(&sheet.files)).collect();
                    to_array(&cells.iter().collect::<Vec<_>>(), &feature.data_type())?
                }
            };
            columns.push((name, values));
        }
        let batch = RecordBatch::try_from_iter(columns)?;
        stream(&batch.schema(), Some(&batch))
    }
}

fn stream(schema: &SchemaRef, batch: Option<&RecordBatch>) -> Result<Vec<u8>> {
    let mut writer = StreamWriter::try_new(Vec::new(), schema)?;
    batch.map(|batch| writer.write(batch)).transpose()?;
    Ok(writer.into_inner()?)
}
