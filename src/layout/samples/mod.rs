//! Rows for videos or sound that no table lists: samples with sidecar files, and WebDataset tars.
//!
//! `videos` says which videos count. `group` gathers the files that share a name into samples, each
//! of which becomes one row. Videos, and in a tar other files too, become columns of files.
//! `sidecars` reads a sample's `.txt`, `.json` and `.cls` files into a record of plain values, unless
//! there are so many on a server that they are `deferred`. `labels` takes classes from the folders,
//! and `keys` has the rules by which a name is cut into its parts.

mod deferred;
mod group;
mod keys;
mod labels;
mod sidecars;
mod videos;

use std::sync::Arc;

use arrow::array::Int64Array;
use indexmap::IndexMap;

pub(crate) use self::deferred::DeferredSidecars;
pub(super) use self::deferred::SidecarPlan;
use self::group::{Sample, Samples};
pub(super) use self::keys::stem;
pub(super) use self::labels::Labelling;
use self::labels::Labels;
use self::sidecars::{Record, SidecarReader};
pub(super) use self::videos::videos_of;
use super::archives::FileTree;
use super::file_links::{FileCells, FileRefs};
use super::file_table::{FileTable, TableColumn};
use super::findings::Findings;
use super::medium::Medium;
use super::tables::{BadRows, file_feature, kind_by_name};
use crate::archive::forget_passed_archives;
use crate::base::Result;
use crate::feature::ClassLabel;
use crate::metadata::{
    ColumnType, DetectedEncodings, JsonRecords, LeafBudget, MetadataOptions, MetadataTable,
};
use crate::storage::Context;

/// Sidecars are read this many samples at a time, so that few records are in memory at once.
const SIDECAR_BATCH: usize = 1024;

/// What messages call the table that the sidecars make.
const SIDECAR_TABLE: &str = "the sidecar files";

/// Whether the files that share a name make one row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Grouping {
    On,
    Off,
    /// It is off, and a note says how to turn it on.
    Offered,
}

/// Makes a [`FileTable`] of the samples in a tree. The table has no splits yet.
pub(super) struct SampleFolder<'a> {
    pub(super) tree: &'a FileTree,
    pub(super) options: &'a MetadataOptions,
    pub(super) medium: Medium,
    pub(super) grouping: Grouping,
    pub(super) labelling: Labelling,
    /// Whether a folder beside `train` is a split, and so no class.
    pub(super) own_splits: bool,
    pub(super) bad_rows: BadRows,
    /// Whether sidecars on a server may wait until their rows are read.
    pub(super) may_defer: bool,
    pub(super) context: &'a Context,
}

/// The rows of a tree's samples.
pub(super) struct SampleRows {
    pub(super) table: FileTable,
    /// The first video of each row, as an index into the tree.
    pub(super) videos: Vec<u32>,
    /// Set if the columns of the sidecars are not in the table.
    pub(super) deferred: Option<SidecarPlan>,
}

impl SampleFolder<'_> {
    /// Marks in `used` every file of the tree that a row took, or that a fault names.
    pub(super) fn read(&self, used: &mut [bool], findings: &mut Findings) -> Result<SampleRows> {
        let samples = self.samples(findings);
        for file in samples.iter().flat_map(Sample::all_files) {
            used[file] = true;
        }
        let labels = self.labels(&samples, findings);
        let kinds = self.file_columns(&samples);
        let mut reserved =
            Vec::from_iter(kinds.keys().map(|column| samples.columns[*column].clone()));
        if labels.is_some() {
            reserved.push("label".to_owned());
        }
        let reader = SidecarReader {
            tree: self.tree,
            open: &|name| self.tree.open(name),
            key_end: samples.key_end,
            options: self.options,
            reserved: &reserved,
            context: self.context,
        };
        let examples =
            if self.may_defer { deferred::examples(&samples, &reader, findings)? } else { None };
        let (rows, records) = match examples {
            Some(_) => ((0..samples.len() as u32).collect(), JsonRecords::default()),
            None => self.read_sidecars(&samples, &reader, findings)?,
        };

        let mut table = FileTable { medium: self.medium, ..FileTable::default() };
        self.add_file_columns(&mut table, &samples, &rows, &kinds)?;
        if let Some(Labels { classes, of_file }) = labels {
            let labels =
                Int64Array::from_iter(rows.iter().map(|row| of_file[*row as usize].map(i64::from)));
            let feature = ClassLabel::new(classes)?.into();
            table.add_column("label", feature, TableColumn::Values(Arc::new(labels)))?;
        }
        let videos =
            rows.iter().map(|row| samples.get(*row as usize).first_video() as u32).collect();
        // This frees the samples, before the values take the most room.
        let deferred = examples.map(|examples| SidecarPlan::new(self, samples, reserved, examples));
        let deferred = deferred.transpose()?;
        let sidecars = [MetadataTable::from_records(SIDECAR_TABLE, records)];
        let budget = &mut LeafBudget::new(self.context.limits());
        for heading in sidecars[0].headings() {
            self.context.cancel().check()?;
            table.add_values(
                &heading.name,
                &sidecars,
                self.options,
                budget,
                &mut findings.notes,
            )?;
        }
        Ok(SampleRows { table, videos, deferred })
    }

    fn samples(&self, findings: &mut Findings) -> Samples {
        let videos = videos_of(self.tree, self.medium);
        let grouped = || Samples::grouped(self.tree, &videos, self.medium);
        // Only videos were ever a row each, so sound is always grouped.
        if self.grouping == Grouping::On
            || (self.grouping == Grouping::Offered && self.medium.is_sound())
        {
            return grouped();
        }
        if self.grouping == Grouping::Offered && grouped().has_groups() {
            findings.notes.push(
                "each video of this archive is a row of its own; webdataset=True (--webdataset) \
                 groups the files that share a name, as build does"
                    .to_owned(),
            );
        }
        Samples::single(&videos, self.medium)
    }

    /// The index of each column of files, in the order in which they appear, and its first file's kind.
    fn file_columns(&self, samples: &Samples) -> IndexMap<usize, Option<ColumnType>> {
        let mut kinds = IndexMap::new();
        for (column, file) in samples.iter().flat_map(Sample::cells) {
            kinds.entry(column).or_insert_with(|| kind_by_name(self.tree.own_name(file)));
        }
        kinds
    }

    /// The samples that become rows, and their values. A bad sidecar becomes a fault.
    fn read_sidecars(
        &self,
        samples: &Samples,
        reader: &SidecarReader,
        findings: &mut Findings,
    ) -> Result<(Vec<u32>, JsonRecords)> {
        let mut rows = Vec::with_capacity(samples.len());
        let mut records = JsonRecords::default();
        let mut detected = DetectedEncodings::default();
        for start in (0..samples.len()).step_by(SIDECAR_BATCH) {
            let indices = start..samples.len().min(start + SIDECAR_BATCH);
            let batch: Vec<Sample> = indices.clone().map(|index| samples.get(index)).collect();
            for (index, outcome) in indices.zip(reader.read_each(&batch)?) {
                let record = match outcome {
                    Ok(record) => record,
                    Err(fault) => {
                        findings.faults.push(fault);
                        if self.bad_rows == BadRows::LeaveOut {
                            continue;
                        }
                        Record::default()
                    }
                };
                for (file, encoding) in record.encodings {
                    detected.add(encoding, self.tree.name(file));
                }
                rows.push(index as u32);
                records.push(record.values, rows.len() as u64, self.context)?;
            }
            if self.tree.has_members() && !self.tree.is_remote() {
                forget_passed_archives();
            }
        }
        findings.notes.extend(detected.notes());
        Ok((rows, records))
    }

    fn add_file_columns(
        &self,
        table: &mut FileTable,
        samples: &Samples,
        rows: &[u32],
        kinds: &IndexMap<usize, Option<ColumnType>>,
    ) -> Result<()> {
        // Files are numbered row by row, which is the order in which notes list them.
        table.files.set_listing(self.tree.entries.clone());
        let mut columns = vec![FileCells::default(); kinds.len()];
        for row in rows {
            let sample = samples.get(*row as usize);
            for (column, cells) in kinds.keys().zip(&mut columns) {
                cells.push(match sample.cells().find(|(other, _)| other == column) {
                    Some((_, file)) => FileRefs::One(table.files.add(self.tree.name(file))),
                    None => FileRefs::Empty,
                });
            }
        }
        for ((column, kind), cells) in kinds.iter().zip(columns) {
            let name = &samples.columns[*column];
            let feature = file_feature(self.options.file_type(name).or(*kind));
            table.add_column(name, feature, TableColumn::Files(cells))?;
        }
        Ok(())
    }
}
