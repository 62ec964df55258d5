//! The features to write with, when the caller declares only some of them.
//!
//! A dataset or an Arrow stream has types of its own. Loose rows have none, so the first of them are
//! held back as a [`RowSample`], and each column gets the narrowest type that holds its values there.
//! In every case a declared feature replaces the one that was found.

use arrow::datatypes::{DataType, Field, Schema};

use crate::base::Result;
use crate::blob::is_url;
use crate::dataset::Dataset;
use crate::feature::{Cell, FeatureType, Features};
use crate::storage::Context;
use crate::value::Value;

/// How far rows are read ahead to learn the types of undeclared columns.
const MAX_SAMPLE_ROWS: usize = 1000;
const MAX_SAMPLE_BYTES: u64 = 32 << 20;

type NamedValues = Vec<(String, Value)>;

/// The features to write a dataset's rows with.
pub fn features_for_dataset(dataset: &Dataset, declared: &Features) -> Features {
    // There is no warning here, because writing refuses a declared column that the dataset lacks.
    with_declared(dataset.features(), declared)
}

/// The features to write record batches of this schema with.
pub fn features_for_schema(schema: &Schema, declared: &Features) -> Result<Features> {
    let found = Features::from_arrow_schema(schema)?;
    warn_of_misspelt_column(&found, declared);
    Ok(with_declared(&found, declared))
}

/// The first rows of a stream, held back until they have shown their types.
#[derive(Debug)]
pub struct RowSample {
    declared: Features,
    keeps_links: bool,
    /// Every column that was met. A declared one stays `Null` here.
    found: Features,
    rows: Vec<NamedValues>,
    size: u64,
}

impl RowSample {
    /// An empty sample. `keeps_links` says that the writer will not embed linked files.
    pub fn new(declared: &Features, keeps_links: bool) -> Self {
        Self {
            declared: declared.clone(),
            keeps_links,
            found: Features::new(),
            rows: Vec::new(),
            size: 0,
        }
    }

    /// Whether it has as many rows or bytes as are worth holding.
    pub fn is_full(&self) -> bool {
        self.rows.len() >= MAX_SAMPLE_ROWS || self.size >= MAX_SAMPLE_BYTES
    }

    /// Adds the next row. It fails if a value has no type in common with those before it.
    pub fn push(&mut self, mut row: NamedValues) -> Result<()> {
        for (name, value) in &row {
            self.widen_column(name, value)
                .map_err(|error| error.at_row(self.rows.len() as u64).in_column(name))?;
        }
        for (_, value) in &mut row {
            if !self.keeps_links {
                // A generator may write its next file over this one.
                let mut room = MAX_SAMPLE_BYTES.saturating_sub(self.size);
                *value = std::mem::take(value)
                    .try_map_cells(|cell| Ok(embed_local_file(&cell, &mut room).unwrap_or(cell)))?;
            }
            self.size += value.size();
        }
        self.rows.push(row);
        Ok(())
    }

    fn widen_column(&mut self, name: &str, value: &Value) -> Result<()> {
        let mut field = match self.found.get(name) {
            Some(feature) => feature.field(name),
            None => Field::new(name, DataType::Null, true),
        };
        if self.declared.get(name).is_none() {
            field = value.widen(field)?;
        }
        self.found.insert(name, FeatureType::infer(&field));
        Ok(())
    }

    /// Forgets the declared columns that no row has, for a caller who declared all that may come.
    pub fn drop_absent_columns(&mut self) {
        let met = self.declared.iter().filter(|(name, _)| self.found.get(name).is_some());
        self.declared = met.map(|(name, feature)| (name, feature.clone())).collect();
    }

    /// The features to write with, and the rows, which are to be written first.
    pub fn finish(mut self) -> Result<(Features, Vec<NamedValues>)> {
        warn_of_misspelt_column(&self.found, &self.declared);
        // Only now is it known which texts are strings of `Json`.
        for (index, row) in (0..).zip(&mut self.rows) {
            for (name, value) in row {
                let spelled =
                    std::mem::take(value).with_json_text(self.found.find(name)?.1, |_| false);
                *value = spelled.map_err(|error| error.at_row(index).in_column(name))?;
            }
        }
        Ok((with_declared(&self.found, &self.declared), self.rows))
    }
}

/// A link to a local file as an embedded cell. Its bytes are read now if they fit into `room`, and
/// otherwise the file is held open. Any other cell gives `None`, and so does a link that cannot be
/// read, which fails when it is written.
fn embed_local_file(cell: &Cell, room: &mut u64) -> Option<Cell> {
    let link = cell.path()?;
    if cell.bytes().is_some() || is_url(link) {
        return None;
    }
    let embedded = Cell::link(link).embedded(&Context::new()).ok()?;
    let file = embedded.bytes()?;
    if file.len() > *room {
        return Some(embedded);
    }
    *room -= file.len();
    let content = file.read_all().ok()?;
    Some(Cell::from_parts(Some(content.into()), embedded.path().map(str::to_owned)))
}

fn has_undeclared_column(found: &Features, declared: &Features) -> bool {
    found.iter().any(|(name, _)| declared.get(name).is_none())
}

/// The columns keep the order of the data, unless all of them are declared.
fn with_declared(found: &Features, declared: &Features) -> Features {
    if !has_undeclared_column(found, declared) {
        return declared.clone().with_segments_of(found);
    }
    let mut features = found.clone();
    for (name, feature) in declared.iter() {
        features.insert(name, feature.clone());
    }
    features.with_segments_of(found)
}

/// A declared column that the data lacks, beside one that is not declared, is most likely a misspelt
/// name. That would leave the real column's files out.
fn warn_of_misspelt_column(found: &Features, declared: &Features) {
    if has_undeclared_column(found, declared)
        && let Some((name, _)) = declared.iter().find(|(name, _)| found.get(name).is_none())
    {
        let columns: Vec<_> = found.iter().map(|(name, _)| name).collect();
        tracing::warn!(
            "features= declares the column {name:?}, but the data starts with only {columns:?}; \
             rows that lack it hold null"
        );
    }
}
