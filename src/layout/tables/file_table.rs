//! Rows of plain values and names of files: a dataset before any file is opened.

use arrow::array::ArrayRef;
use indexmap::{IndexMap, IndexSet};

use crate::base::{Error, Result};
use crate::feature::{Cell, FeatureType, Features};
use crate::layout::splits;
use crate::metadata::{ColumnType, MetadataOptions, MetadataTable, combine};
use crate::value::Value;

/// The files of one cell, as places in a list of files.
#[derive(Clone, Debug)]
pub(crate) enum FileRefs {
    Empty,
    One(usize),
    Many(Vec<usize>),
}

impl FileRefs {
    pub(crate) fn files(&self) -> &[usize] {
        match self {
            Self::Empty => &[],
            Self::One(file) => std::slice::from_ref(file),
            Self::Many(files) => files,
        }
    }

    /// The cell or cells, as links to `files`.
    pub(crate) fn linked(&self, files: &IndexSet<String>) -> Value {
        let link = |file: &usize| Value::Cell(Cell::link(&files[*file]));
        match self {
            Self::Empty => Value::Null,
            Self::One(file) => link(file),
            Self::Many(files) => Value::List(files.iter().map(link).collect()),
        }
    }
}

#[derive(Debug)]
pub(crate) enum Column {
    Values(ArrayRef),
    Files(Vec<FileRefs>),
}

#[derive(Debug, Default)]
pub(crate) struct FileTable {
    pub(crate) features: Features,
    /// In the order of `features`.
    pub(crate) columns: Vec<Column>,
    /// Each file once, as a link relative to the source's folder.
    pub(crate) files: IndexSet<String>,
    /// The rows of each split, in order.
    pub(crate) splits: IndexMap<String, Vec<usize>>,
}

impl FileTable {
    pub(crate) fn add(&mut self, name: &str, feature: FeatureType, column: Column) -> Result<()> {
        if self.features.get(name).is_some() {
            return Err(Error::invalid(format!("two columns would be called {name:?}")));
        }
        self.features.insert(name.to_owned(), feature);
        self.columns.push(column);
        Ok(())
    }

    /// Adds a column of plain values from `tables`, whose rows are this sheet's.
    pub(super) fn add_values(
        &mut self,
        name: &str,
        tables: &[MetadataTable],
        options: &MetadataOptions,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        let wanted = options.columns.get(name).copied();
        if wanted.is_some_and(ColumnType::holds_files) {
            return Err(Error::invalid("it does not name files in this source").in_column(name));
        }
        let (feature, values) = combine::column(tables, name, wanted, notes)?;
        self.add(name, feature, Column::Values(values))
    }

    /// Adds every column of a table of plain values.
    pub(crate) fn add_table(
        &mut self,
        table: MetadataTable,
        options: &MetadataOptions,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        let tables = [table];
        for (heading, _) in &tables[0].columns {
            self.add_values(&heading.name, &tables, options, notes)?;
        }
        Ok(())
    }

    /// Takes the split of each row in turn.
    pub(crate) fn set_splits(&mut self, splits: Vec<String>) {
        self.splits.clear();
        for (row, split) in splits.into_iter().enumerate() {
            self.splits.entry(split).or_default().push(row);
        }
        self.splits.sort_by(|a, _, b, _| splits::rank(a).cmp(&splits::rank(b)));
    }

    /// The cells of a row that hold files.
    pub(crate) fn slots(&self, row: usize) -> impl Iterator<Item = &FileRefs> {
        self.columns.iter().filter_map(move |column| match column {
            Column::Files(slots) => Some(&slots[row]),
            Column::Values(_) => None,
        })
    }

    /// A row whose cells link to their files.
    pub(super) fn linked_row(&self, row: usize) -> Vec<Value> {
        let value = |column: &Column| match column {
            Column::Values(values) => Value::Arrow(values.slice(row, 1)),
            Column::Files(slots) => slots[row].linked(&self.files),
        };
        self.columns.iter().map(value).collect()
    }
}
