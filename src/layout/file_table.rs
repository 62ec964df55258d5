//! Rows of plain values and names of files: a dataset before any file is opened.
//!
//! The rows of all splits lie in one set of columns, and a split is a list of row indices. Each
//! file's name is kept once, however many rows name it, and cells refer to it by its index.

use std::collections::HashMap;

use arrow::array::ArrayRef;
use indexmap::IndexMap;

use super::file_links::{FileCells, FileLinks};
use super::medium::Medium;
use crate::base::{Error, Result};
use crate::feature::{FeatureType, Features};
use crate::metadata::{LeafBudget, MetadataOptions, MetadataTable, combine_column};
use crate::value::Value;

#[derive(Debug)]
pub(crate) enum TableColumn {
    Values(ArrayRef),
    Files(FileCells),
}

#[derive(Debug, Default)]
pub(crate) struct FileTable {
    pub(crate) features: Features,
    /// In the order of `features`.
    pub(crate) columns: Vec<TableColumn>,
    /// Each file once, as a link relative to the source's folder.
    pub(crate) files: FileLinks,
    /// The rows of each split, in order.
    pub(crate) splits: IndexMap<String, Vec<usize>>,
    /// What the files that give the rows are.
    pub(crate) medium: Medium,
}

impl FileTable {
    pub(super) fn add_column(
        &mut self,
        name: &str,
        feature: FeatureType,
        column: TableColumn,
    ) -> Result<()> {
        if self.features.get(name).is_some() {
            return Err(Error::invalid(format!("two columns would be called {name:?}")));
        }
        self.features.insert(name.to_owned(), feature);
        self.columns.push(column);
        Ok(())
    }

    /// Adds a column of plain values from `tables`, which together have this table's rows.
    pub(super) fn add_values(
        &mut self,
        name: &str,
        tables: &[MetadataTable],
        options: &MetadataOptions,
        budget: &mut LeafBudget,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        if options.file_type(name).is_some() {
            return Err(Error::invalid("it does not name files in this source").in_column(name));
        }
        let column = combine_column(tables, name, options, budget, notes)?;
        self.add_column(name, column.feature, TableColumn::Values(column.values))
    }

    /// Puts the columns in the order of `model`. Those that it lacks come last.
    pub(super) fn order_columns(&mut self, model: &Features) {
        let indexes: HashMap<&str, usize> = model.iter().map(|(name, _)| name).zip(0..).collect();
        let features = std::mem::take(&mut self.features);
        let mut columns: Vec<_> = features.iter().zip(std::mem::take(&mut self.columns)).collect();
        columns.sort_by_key(|((name, _), _)| indexes.get(name).copied().unwrap_or(usize::MAX));
        for ((name, feature), column) in columns {
            self.features.insert(name, feature.clone());
            self.columns.push(column);
        }
    }

    /// Puts the rows of all splits into one, in the order in which they were read.
    pub(crate) fn merge_splits(&mut self, split: &str) {
        let mut rows: Vec<usize> = self.splits.drain(..).flat_map(|(_, rows)| rows).collect();
        rows.sort_unstable();
        rows.dedup();
        self.splits.insert(split.to_owned(), rows);
    }

    /// The files that a row names, column by column.
    pub(crate) fn files_of(&self, row: usize) -> impl Iterator<Item = usize> {
        let cells = self.columns.iter().filter_map(move |column| match column {
            TableColumn::Files(cells) => Some(cells.files(row)),
            TableColumn::Values(_) => None,
        });
        cells.flatten()
    }

    /// A row whose cells link to their files.
    pub(super) fn linked_row(&self, row: usize) -> Vec<Value> {
        let value = |column: &TableColumn| match column {
            TableColumn::Values(values) => Value::Arrow(values.slice(row, 1)),
            TableColumn::Files(cells) => cells.linked(row, &self.files),
        };
        self.columns.iter().map(value).collect()
    }
}
