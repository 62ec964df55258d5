//! Rows for videos that no table lists: samples with sidecar files, and WebDataset tars.
//!
//! `group` gathers the files that share a name into samples, each of which becomes one row. Videos,
//! and in a tar other files too, become columns of files. `sidecars` reads a sample's `.txt`,
//! `.json` and `.cls` files into a record of plain values, and `labels` takes classes from the
//! folders. `keys` has the rules by which a name is cut into its parts.

mod group;
mod keys;
mod labels;
mod sidecars;

use std::sync::Arc;

use arrow::array::Int64Array;
use indexmap::IndexMap;

use self::group::Sample;
use self::sidecars::{Record, SidecarReader};
use super::archives::FileTree;
use super::file_table::{FileRefs, FileTable, TableColumn};
use super::findings::Findings;
use super::lookup::MAX_LOOKUPS;
use super::media_folder::Labels;
use super::splits;
use super::tables::{file_feature, kind_by_name};
use crate::base::{Result, try_map};
use crate::feature::ClassLabel;
use crate::metadata::{ColumnType, JsonRecords, LeafBudget, MetadataOptions, MetadataTable};
use crate::storage::Context;

/// Sidecars are read this many samples at a time, so that few records are in memory at once.
const SIDECAR_BATCH: usize = 1024;

/// Makes a [`FileTable`] of the samples in a tree.
pub(super) struct SampleFolder<'a> {
    pub(super) tree: &'a FileTree,
    pub(super) options: &'a MetadataOptions,
    /// Takes the folders for classes even where there is only one.
    pub(super) always_label: bool,
    pub(super) context: &'a Context,
}

/// The samples whose sidecars could be read.
#[derive(Default)]
struct GoodSamples {
    /// Their indices among all samples.
    indices: Vec<usize>,
    /// The values in their sidecars.
    records: JsonRecords,
}

impl SampleFolder<'_> {
    /// Marks in `used` every file of the tree that a row took, or that a fault names.
    pub(super) fn read(&self, used: &mut [bool], findings: &mut Findings) -> Result<FileTable> {
        let samples = group::samples_of(self.tree);
        for file in samples.iter().flat_map(Sample::all_files) {
            used[file] = true;
        }
        let labels = self.labels(&samples, findings);
        let kinds = self.file_columns(&samples);
        let mut reserved: Vec<&str> = kinds.keys().copied().collect();
        if labels.is_some() {
            reserved.push("label");
        }
        let good = self.read_sidecars(&samples, &reserved, findings)?;
        let rows: Vec<&Sample> = good.indices.iter().map(|index| &samples[*index]).collect();

        let mut table = FileTable::default();
        self.add_file_columns(&mut table, &rows, &kinds)?;
        if let Some(Labels { classes, of_file }) = labels {
            let labels = Int64Array::from_iter_values(good.indices.iter().map(|i| of_file[*i]));
            let feature = ClassLabel::new(classes)?.into();
            table.add_column("label", feature, TableColumn::Values(Arc::new(labels)))?;
        }
        let sidecars = [MetadataTable::from_records("the sidecar files", good.records)];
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
        table.set_splits(self.splits(&rows, findings));
        Ok(table)
    }

    /// The name of each column of files, and the kind of its first file.
    fn file_columns<'s>(&self, samples: &'s [Sample]) -> IndexMap<&'s str, Option<ColumnType>> {
        let mut kinds = IndexMap::new();
        for (column, file) in samples.iter().flat_map(|sample| &sample.files) {
            kinds.entry(column.as_str()).or_insert_with(|| kind_by_name(self.tree.own_name(*file)));
        }
        kinds
    }

    /// A sample with a bad sidecar becomes a fault. No value gets one of the `reserved` names.
    fn read_sidecars(
        &self,
        samples: &[Sample],
        reserved: &[&str],
        findings: &mut Findings,
    ) -> Result<GoodSamples> {
        let reader = SidecarReader {
            tree: self.tree,
            options: self.options,
            reserved,
            context: self.context,
        };
        let mut good = GoodSamples::default();
        for (number, batch) in samples.chunks(SIDECAR_BATCH).enumerate() {
            for (offset, outcome) in self.read_batch(&reader, batch)?.into_iter().enumerate() {
                match outcome {
                    Ok(record) => {
                        good.indices.push(number * SIDECAR_BATCH + offset);
                        good.records.push(record, good.indices.len() as u64, self.context)?;
                    }
                    Err(fault) => findings.faults.push(fault),
                }
            }
        }
        Ok(good)
    }

    /// The record of each sample, or its fault. Any other error ends the whole read.
    fn read_batch(&self, reader: &SidecarReader, batch: &[Sample]) -> Result<Vec<Result<Record>>> {
        let has_sidecars = batch.iter().any(|sample| !sample.sidecars.is_empty());
        let threads = if has_sidecars && self.tree.is_remote() { MAX_LOOKUPS } else { 1 };
        try_map(batch, threads, |sample| {
            self.context.cancel().check()?;
            match reader.read(sample) {
                Err(error) if !error.is_about_the_data() => Err(error),
                outcome => Ok(outcome),
            }
        })
    }

    fn add_file_columns(
        &self,
        table: &mut FileTable,
        rows: &[&Sample],
        kinds: &IndexMap<&str, Option<ColumnType>>,
    ) -> Result<()> {
        // Files are numbered row by row, which is the order in which notes list them.
        let mut columns = vec![Vec::new(); kinds.len()];
        for sample in rows {
            for (name, cells) in kinds.keys().zip(&mut columns) {
                cells.push(match sample.file_in(name) {
                    Some(file) => FileRefs::One(table.add_file(self.tree.name(file).to_owned())),
                    None => FileRefs::Empty,
                });
            }
        }
        for ((name, kind), cells) in kinds.iter().zip(columns) {
            let feature = file_feature(self.options.file_type(name).or(*kind));
            table.add_column(name, feature, TableColumn::Files(cells))?;
        }
        Ok(())
    }

    /// The split of each row, by its first video's name, of which an archive's name is a part.
    fn splits(&self, rows: &[&Sample], findings: &mut Findings) -> Vec<String> {
        let names: Vec<&str> = rows.iter().map(|row| self.tree.name(row.first_video())).collect();
        let assigned = splits::of_media(&names);
        findings.note_files(
            "outside any split's folder, and so put in train:",
            &splits::outside_split_folders(&names, &assigned),
        );
        assigned
    }
}
