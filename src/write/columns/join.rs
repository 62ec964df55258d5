//! Rows that come in any order, and are matched with the dataset's by a key.
//!
//! They are all held until the last has come: plain values in memory, and files in one scratch file.
//! A key may come once, but many rows of the dataset may have it. A key of a column of files is a
//! path, and matches the cell whose path is that one or ends with it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;

use arrow::datatypes::DataType;

use crate::base::{Error, Result};
use crate::blob::{Blob, LocalFile};
use crate::dataset::{Dataset, keys_of};
use crate::feature::{Cell, Feature, FeatureType, Video};
use crate::value::{Value, is_cell, to_array};
use crate::write::stage::Stage;

pub(super) struct Join {
    /// The dataset's column that holds the keys.
    column: String,
    /// The type in which keys are given.
    pub(super) key_feature: FeatureType,
    is_by_path: bool,
    row_of_key: HashMap<Box<[u8]>, usize>,
    rows: Vec<Vec<Value>>,
    is_used: Vec<bool>,
    /// The path that each given row has matched, if the keys are paths.
    matched_paths: HashMap<usize, String>,
    spool: Option<Spool>,
}

/// An unnamed file that holds the files of all rows.
struct Spool {
    file: File,
    /// The same file, as long as it may ever be.
    content: Blob,
    len: u64,
}

impl Join {
    pub(super) fn new(key: &str, dataset: &Dataset) -> Result<Self> {
        let column = match dataset.features().get(key) {
            None if key == "file_name" => dataset.only_column(Video::NAME)?,
            _ => key.to_owned(),
        };
        let (_, feature) = dataset.features().find(&column)?;
        let is_by_path = is_cell(&feature.data_type());
        if feature.has_cells() && !is_by_path {
            return Err(
                Error::invalid("a list or a struct of files cannot be a key").in_column(key)
            );
        }
        Ok(Self {
            key_feature: if is_by_path { DataType::Utf8.into() } else { feature.clone() },
            column,
            is_by_path,
            row_of_key: HashMap::new(),
            rows: Vec::new(),
            is_used: Vec::new(),
            matched_paths: HashMap::new(),
            spool: None,
        })
    }

    /// Holds a row, whose cells must be embedded.
    pub(super) fn push(&mut self, key: &Value, values: Vec<Value>, stage: &Stage) -> Result<()> {
        let array = to_array(&[key], &self.key_feature.data_type())?;
        let bytes = match Value::from_arrow(&array, 0)? {
            Value::Text(path) if self.is_by_path => {
                Some(path.trim_start_matches("./").as_bytes().into())
            }
            _ => keys_of(&array)?.remove(0),
        };
        match self.row_of_key.entry(bytes.ok_or_else(|| Error::invalid("its key is null"))?) {
            Entry::Vacant(entry) => entry.insert(self.rows.len()),
            Entry::Occupied(entry) => {
                return Err(Error::invalid(format!("row {} has the same key", entry.get())));
            }
        };
        let mut held = Vec::with_capacity(values.len());
        for value in values {
            held.push(value.try_map_cells(|cell| self.hold(&cell, stage))?);
        }
        self.rows.push(held);
        self.is_used.push(false);
        Ok(())
    }

    fn hold(&mut self, cell: &Cell, stage: &Stage) -> Result<Cell> {
        let Some(bytes) = cell.bytes() else { return Ok(cell.clone()) };
        let spool = match &mut self.spool {
            Some(spool) => spool,
            None => {
                let file = tempfile::tempfile_in(stage.scratch())?;
                let content = Blob::from_source(LocalFile(file.try_clone()?), u64::MAX);
                self.spool.insert(Spool { file, content, len: 0 })
            }
        };
        bytes.copy_to(&mut spool.file, stage.context().cancel())?;
        spool.len += bytes.len();
        let held = spool.content.slice(spool.len - bytes.len()..spool.len)?;
        Ok(Cell::from_parts(Some(held), cell.path().map(str::to_owned)))
    }

    /// For each row of a split, the given row that has its key.
    pub(super) fn match_rows(&mut self, dataset: &Dataset) -> Result<Vec<Option<usize>>> {
        let mut matches = Vec::with_capacity(dataset.len());
        if self.is_by_path {
            for row in 0..dataset.len() {
                let cell = dataset.cell(row, &self.column, None)?;
                let found = self.match_path(cell.as_ref().and_then(Cell::path).unwrap_or_default());
                matches
                    .push(found.map_err(|error| dataset.locate_error(error, row, &self.column))?);
            }
        } else {
            dataset.visit_keys(&self.column, |key| {
                matches.push(key.and_then(|key| self.row_of_key.get(&key).copied()));
            })?;
        }
        for given in matches.iter().flatten() {
            self.is_used[*given] = true;
        }
        Ok(matches)
    }

    /// The longest key wins. One that fits two different paths cannot say which it means.
    fn match_path(&mut self, path: &str) -> Result<Option<usize>> {
        let ends = path.match_indices('/').map(|(slash, _)| &path[slash + 1..]);
        let find = |end: &str| self.row_of_key.get(end.as_bytes()).copied();
        let Some(given) = [path].into_iter().chain(ends).find_map(find) else { return Ok(None) };
        let first = self.matched_paths.entry(given).or_insert_with(|| path.to_owned());
        if first != path {
            let why = format!(
                "the key of row {given} fits both {first:?} and {path:?}; give more of the path"
            );
            return Err(Error::invalid(why));
        }
        Ok(Some(given))
    }

    pub(super) fn row(&self, given: usize) -> Vec<Value> {
        self.rows[given].clone()
    }

    /// Refuses a join in which no key was found, and warns of what found no partner. `lacking` of
    /// the dataset's rows have none.
    pub(super) fn check_matches(&self, lacking: usize) -> Result<()> {
        let Self { column, is_used, .. } = self;
        if !is_used.contains(&true) {
            let why =
                format!("none of the {} given rows has a key that the dataset has", is_used.len());
            return Err(Error::invalid(why).in_column(column));
        }
        if let Some(first) = is_used.iter().position(|is_used| !is_used) {
            let count = is_used.iter().filter(|is_used| !**is_used).count();
            tracing::warn!(
                "{count} of the given rows are left out, since the dataset's column {column:?} lacks \
                 their keys; the first is row {first}"
            );
        }
        if lacking > 0 {
            tracing::warn!(
                "{lacking} of the dataset's rows have a key that was not given, so they keep their \
                 values, which are null in a new column"
            );
        }
        Ok(())
    }
}
