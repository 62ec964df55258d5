//! [`Dataset`], and reading its rows.
//!
//! Every read is of a range of rows in one column, and goes to the dataset's [`RowSource`]. Here the
//! arguments are checked, and an error gains its shard, row and column. A link comes back as it is
//! stored, and is then resolved in the context of the source that its row came from.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::OpenOptions;
use super::row_source::{RowSource, ValueOrigin};
use super::selection::consecutive_ranges;
use crate::base::{Error, Result};
use crate::blob::Blob;
use crate::feature::{Cell, Feature, FeatureType, Features};
use crate::shard::{ColumnSlice, FileNames, Fingerprint};
use crate::storage::Context;
use crate::value::{Row, Value};

/// The rows of one split.
///
/// Opening reads what it takes to count the rows, and a row reads only its own pages. A cell's
/// bytes stay where they are until they are decoded. Cloning is cheap, and threads may share it.
///
/// ```
/// use reelset::{Dataset, Video};
///
/// let dataset = Dataset::open(concat!(env!("CARGO_MANIFEST_DIR"), "/data/clips"))?;
/// assert_eq!(dataset.len(), 6);
/// assert_eq!(dataset.row(5)?["label"].as_i64(), Some(1));
///
/// let videos = dataset.select([5, 0])?.column::<Video>("video")?;
/// assert_eq!(videos.cell(1)?.unwrap().path().map(|path| path.ends_with("seahorse.mp4")), Some(true));
/// # Ok::<(), reelset::Error>(())
/// ```
#[derive(Clone)]
pub struct Dataset {
    pub(super) source: Arc<RowSource>,
    pub(crate) features: Arc<Features>,
    pub(crate) len: usize,
    pub(super) fingerprint: Fingerprint,
    pub(super) origin: Option<Arc<Origin>>,
}

/// Where a dataset was opened.
pub(super) struct Origin {
    /// Absolute, and pinned to a commit on the Hub.
    pub(super) location: String,
    pub(super) split: String,
    /// What opens every split at that location.
    pub(super) options: OpenOptions,
}

impl fmt::Debug for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Dataset({} rows of {})", self.len, self.features)
    }
}

impl Dataset {
    /// The number of rows.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The columns and their types.
    pub fn features(&self) -> &Features {
        &self.features
    }

    /// The context in which the links of a row open. Parts of a [`concat`](Self::concat) keep theirs.
    pub fn context_at(&self, row: usize) -> &Context {
        if row >= self.len {
            return self.context();
        }
        let (source, _) = self.source.origin(row);
        source.context()
    }

    pub(crate) fn context(&self) -> &Context {
        self.source.context()
    }

    /// A short text that differs for other shards or other rows of them, wherever the files lie.
    pub fn fingerprint(&self) -> String {
        format!("{:016x}", self.fingerprint.content)
    }

    /// As [`fingerprint`](Self::fingerprint), but it outlasts a change of the stored columns.
    pub(crate) fn rows_fingerprint(&self) -> String {
        format!("{:016x}", self.fingerprint.rows)
    }

    /// Every value of a row. Cells are not read, and links are checked and made absolute.
    pub fn row(&self, row: usize) -> Result<Row> {
        let mut values = Vec::with_capacity(self.features.len());
        for (value, (name, _)) in self.stored_row(row)?.into_iter().zip(self.features.iter()) {
            values.push((name.to_owned(), self.resolve_links(value, row, name)?));
        }
        Ok(Row(values))
    }

    /// One value, as [`row`](Self::row) gives it, without reading other columns.
    pub fn value(&self, row: usize, column: &str) -> Result<Value> {
        self.resolve_links(self.stored_value(row, column, FileNames::Needed)?, row, column)
    }

    /// The file in a cell, for any decoder; `None` for a null. `item` picks from a list.
    pub fn blob(&self, row: usize, column: &str, item: Option<usize>) -> Result<Option<Blob>> {
        self.open_cell(row, column, item).map_err(|error| self.locate_error(error, row, column))
    }

    /// How many files a value holds: none if it is null, a list's length, or else one.
    #[cfg(feature = "video")]
    pub(crate) fn file_count(&self, row: usize, column: &str) -> Result<usize> {
        Ok(match self.stored_value(row, column, FileNames::Optional)? {
            Value::Null => 0,
            Value::List(items) => items.len(),
            _ => 1,
        })
    }

    fn open_cell(&self, row: usize, column: &str, item: Option<usize>) -> Result<Option<Blob>> {
        let value = self.stored_value(row, column, FileNames::Optional)?;
        let Some(cell) = pick_cell(value, item)? else { return Ok(None) };
        cell.open(self.context_at(row)).map(Some)
    }

    /// A column whose cells decode as `F`.
    ///
    /// A column of another type, such as paths or a bare `struct<bytes, path>`, is cast to `F` with
    /// its default options.
    pub fn column<F: Feature>(&self, name: &str) -> Result<Column<F>> {
        let (_, found) = self.features.find(name)?;
        let feature = feature_as::<F>(found).map_err(|error| error.in_column(name))?;
        let dataset = self.cast_column(name, feature.clone())?;
        Ok(Column { dataset, name: name.to_owned(), feature })
    }

    /// A row's values in the order of the features, with links as they are stored.
    #[doc(hidden)]
    pub fn stored_row(&self, row: usize) -> Result<Vec<Value>> {
        self.check_row(row)?;
        if let (RowSource::Stored(shards), stored_row) = self.source.origin(row)
            && let Some((first, _)) =
                self.features.iter().find(|(name, _)| shards.features.get(name).is_some())
        {
            let fetched = shards.prefetch(&self.features, stored_row);
            fetched.map_err(|error| self.locate_error(error, row, first))?;
        }
        self.features
            .iter()
            .map(|(name, _)| self.stored_value(row, name, FileNames::Needed))
            .collect()
    }

    /// A cell with its link as it is stored. It opens in [`context_at`](Self::context_at).
    #[doc(hidden)]
    pub fn cell(&self, row: usize, column: &str, item: Option<usize>) -> Result<Option<Cell>> {
        pick_cell(self.stored_value(row, column, FileNames::Needed)?, item)
            .map_err(|error| self.locate_error(error, row, column))
    }

    /// Adds the shard, row and column to an error. Its message names the row as it is stored, and
    /// this view's row too if that differs.
    #[doc(hidden)]
    pub fn locate_error(&self, error: Error, row: usize, column: &str) -> Error {
        let error = error.without_row().at_row(row as u64).in_column(column);
        if row >= self.len {
            return error;
        }
        let (source, stored_row) = self.source.origin(row);
        let error = error.stored_at_row(stored_row as u64);
        match source {
            RowSource::Stored(shards) => error.in_shard(shards.shard_name(stored_row)),
            _ => error,
        }
    }

    /// Some rows of a column, fit for a writer: cells are unread, links are as they are stored, and
    /// a type without cells may stay [`Value::Arrow`].
    #[doc(hidden)]
    pub fn values(&self, column: &str, rows: &[usize]) -> Result<Vec<Value>> {
        let mut values = Vec::with_capacity(rows.len());
        for slice in self.read_slices(column, rows)? {
            values.extend(slice.into_values()?);
        }
        Ok(values)
    }

    /// Whole rows, in the form of [`values`](Self::values).
    pub(crate) fn rows(&self, range: Range<usize>) -> Result<Vec<Vec<Value>>> {
        let indexes: Vec<_> = range.collect();
        let mut rows = vec![Vec::with_capacity(self.features.len()); indexes.len()];
        for (name, _) in self.features.iter() {
            for (row, value) in rows.iter_mut().zip(self.values(name, &indexes)?) {
                row.push(value);
            }
        }
        Ok(rows)
    }

    /// Reads a row's embedded bytes and compares them with their checksum, if the shard has one.
    pub(crate) fn verify_checksum(&self, row: usize, column: &str) -> Result<()> {
        self.check_row(row)?;
        let origin = self.source.value_origin(row, column);
        let RowSource::Stored(shards) = origin.source else { return Ok(()) };
        let verified = shards.verify(origin.column, origin.row);
        verified.map_err(|error| self.locate_error(error, row, column))
    }

    /// The shard that stores a cell as an `F`, and its row and column there. The cell is not read.
    pub(crate) fn shard_of_cell<'a, F: Feature>(
        &'a self,
        row: usize,
        column: &'a str,
    ) -> Result<Option<(Arc<Blob>, usize, &'a str)>> {
        self.check_row(row)?;
        let ValueOrigin { source, row, column } = self.source.value_origin(row, column);
        match source {
            RowSource::Stored(shards)
                if shards.features.get(column).and_then(FeatureType::downcast::<F>).is_some() =>
            {
                let (shard, row) = shards.file_at(row)?;
                Ok(Some((shard, row, column)))
            }
            _ => Ok(None),
        }
    }

    /// The ranges of rows that lie in one file.
    pub(crate) fn shard_ranges(&self) -> Vec<Range<usize>> {
        let starts = self.source.shard_starts();
        starts.windows(2).map(|pair| pair[0]..pair[1]).collect()
    }

    /// The number of shards and the bytes that they take, for a dataset as it was opened.
    pub(crate) fn storage(&self) -> Result<Option<(usize, u64)>> {
        let Some(shards) = self.opened_shards().filter(|set| set.counted_by.is_none()) else {
            return Ok(None);
        };
        Ok(Some((shards.starts.len() - 1, shards.size()?)))
    }

    pub(super) fn check_row(&self, row: usize) -> Result<()> {
        if row < self.len {
            return Ok(());
        }
        let why = format!("row {row} is out of range: the dataset has {} rows", self.len);
        Err(Error::out_of_range(why))
    }

    /// Any rows of a column, in the order given.
    pub(super) fn read_slices(&self, column: &str, rows: &[usize]) -> Result<Vec<ColumnSlice>> {
        self.features.find(column)?;
        for row in rows {
            self.check_row(*row)?;
        }
        let mut slices = Vec::new();
        for range in consecutive_ranges(rows) {
            self.read_range(column, range, FileNames::Needed, &mut slices)?;
        }
        Ok(slices)
    }

    /// Appends rows to `out`. After a failure, it halves them until the error can name the one at
    /// fault.
    fn read_range(
        &self,
        column: &str,
        rows: Range<usize>,
        names: FileNames,
        out: &mut Vec<ColumnSlice>,
    ) -> Result<()> {
        let kept = out.len();
        let Err(error) = self.source.read(column, rows.clone(), names, out) else { return Ok(()) };
        out.truncate(kept);
        if rows.len() == 1 || !error.is_about_the_data() {
            return Err(self.locate_error(error, rows.start, column));
        }
        let middle = rows.start.midpoint(rows.end);
        self.read_range(column, rows.start..middle, names, out)?;
        self.read_range(column, middle..rows.end, names, out)
    }

    /// One value, with its links as they are stored.
    pub(super) fn stored_value(&self, row: usize, column: &str, names: FileNames) -> Result<Value> {
        self.features.find(column)?;
        self.check_row(row)?;
        let mut slices = Vec::new();
        self.read_range(column, row..row + 1, names, &mut slices)?;
        match slices.into_iter().find(|slice| slice.len() > 0) {
            Some(ColumnSlice::Arrow(array)) => Value::from_arrow(&array, 0),
            Some(ColumnSlice::Values(mut values)) => values.swap_remove(0).expanded(),
            None => Ok(Value::Null),
        }
    }

    /// Checks the links in a row's value, and makes them absolute.
    pub(super) fn resolve_links(&self, value: Value, row: usize, column: &str) -> Result<Value> {
        value
            .try_map_cells(|cell| cell.resolved(self.context_at(row)))
            .map_err(|error| self.locate_error(error, row, column))
    }
}

/// A column's own feature if it is an `F`, or the default `F` if the column has no feature of files.
fn feature_as<F: Feature>(found: &FeatureType) -> Result<F> {
    if let Some(feature) = found.downcast::<F>() {
        return Ok(feature);
    }
    if found.as_file().is_some() {
        return Err(Error::invalid(format!("it holds {found}, not {}", F::NAME)));
    }
    // A feature has default options if it can be read from an empty object.
    serde_json::from_value(serde_json::json!({}))
        .map_err(|_| Error::invalid(format!("it holds {found}; cast it to {} first", F::NAME)))
}

/// The cell that a value is, or that is an item of it.
fn pick_cell(value: Value, item: Option<usize>) -> Result<Option<Cell>> {
    match (value, item) {
        (Value::Null, _) => Ok(None),
        (Value::List(mut items), Some(item)) => {
            if item >= items.len() {
                let why = format!("item {item} is out of range: the list has {}", items.len());
                return Err(Error::out_of_range(why));
            }
            pick_cell(items.swap_remove(item), None)
        }
        (Value::List(items), None) => {
            let why = format!("this is a list of {}; choose one with --item or item=", items.len());
            Err(Error::invalid(why))
        }
        (_, Some(_)) => Err(Error::invalid("this is not a list, so it has no items")),
        (value, None) => value.into_cell().map(Some),
    }
}

/// A column of a [`Dataset`], with the feature that decodes it.
#[derive(Clone, Debug)]
pub struct Column<F> {
    dataset: Dataset,
    name: String,
    feature: F,
}

impl<F: Feature> Column<F> {
    /// The feature.
    pub fn feature(&self) -> &F {
        &self.feature
    }

    /// A row's cell, decoded; `None` for a null.
    pub fn get(&self, row: usize) -> Result<Option<F::Output>> {
        let Some(cell) = self.dataset.cell(row, &self.name, None)? else { return Ok(None) };
        let decoded = self.feature.decode_example(&cell, self.dataset.context_at(row));
        decoded.map(Some).map_err(|error| self.dataset.locate_error(error, row, &self.name))
    }

    /// A row's cell, unread. A link is checked and made absolute.
    pub fn cell(&self, row: usize) -> Result<Option<Cell>> {
        pick_cell(self.dataset.value(row, &self.name)?, None)
    }
}
