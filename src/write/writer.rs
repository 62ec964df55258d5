//! [`DatasetWriter`]: rows in, a dataset in the stored format out.

use std::fmt;
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::datatypes::Field;
use indexmap::IndexMap;

use super::old_splits::OldSplits;
use crate::dataset::Dataset;
use crate::shard::{
    ColumnSlice, MANIFEST, MAX_CELL_BYTES, Manifest, ShardEntry, ShardSummary, ShardWriter,
    check_split_name, join, shard_name,
};

use super::options::WriteOptions;
use super::stage::{IfExists, Move, Stage};
use crate::base::{Error, ErrorKind, Result};
use crate::blob::{Blob, is_url, location, relative};
use crate::feature::storage::file_name;
use crate::feature::{Cell, FeatureType, Features};
use crate::layout::splits;
use crate::storage::{Context, Destination, Output};
use crate::value::{Value, has_cells};

/// Each row adds a checksum to the footer, which a reader fetches whole.
const MAX_SHARD_ROWS: u64 = 1 << 20;
/// How many rows of another dataset are read at a time.
const COPIED_ROWS: usize = 16;
const STAGED_PREFIX: &str = "rows-";

/// Writes a dataset of any number of splits, to a folder or an object store.
///
/// Each file is copied as its row is written, so memory grows with neither the dataset nor a video.
/// Nothing shows in the folder until [`finish`](Self::finish); dropping the writer leaves it as it
/// was. A split can be added to a dataset that is there, if it has the same columns.
///
/// ```
/// use reelset::{Cell, Dataset, DatasetWriter, Features, Video, WriteOptions};
/// use reelset::arrow::datatypes::DataType;
///
/// # let folder = tempfile::tempdir()?;
/// # let (out, clip) = (folder.path(), concat!(env!("CARGO_MANIFEST_DIR"), "/data/clips/pattern/bars.mp4"));
/// let features = Features::new().with("video", Video::new()).with("caption", DataType::Utf8);
/// let mut writer = DatasetWriter::create(out, &features, &WriteOptions::new())?;
/// writer.write_row("train", [("video", Cell::link(clip).into()), ("caption", "bars".into())])?;
/// writer.finish()?;
///
/// assert_eq!(Dataset::open(out)?.value(0, "caption")?.as_str(), Some("bars"));
/// # Ok::<(), reelset::Error>(())
/// ```
pub struct DatasetWriter {
    splits: IndexMap<String, SplitWriter>,
    /// Files too large for a cell, which go beside the shards.
    beside: Vec<Move>,
    features: Features,
    /// Taken at the first row.
    old: Option<OldSplits>,
    fields: Vec<Field>,
    options: WriteOptions,
    /// Starts the names of this writer's staged files.
    prefix: String,
    staged_count: usize,
    /// Last, so that open files are gone before it tidies up.
    stage: Stage,
}

#[derive(Default)]
struct SplitWriter {
    current: Option<(String, ShardWriter<Output>)>,
    finished: Vec<(String, ShardSummary)>,
    rows: u64,
    /// A shard was lost, so the split can never be whole.
    failure: Option<Error>,
}

impl fmt::Debug for DatasetWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DatasetWriter({})", self.stage.folder())
    }
}

impl DatasetWriter {
    /// Takes the folder `out`, a path or URL, for a dataset with these columns.
    pub fn create(
        out: impl AsRef<Path>,
        features: &Features,
        options: &WriteOptions,
    ) -> Result<Self> {
        let (out, mut options) = (location(out.as_ref())?, options.clone());
        if options.shard_size == 0 {
            return Err(Error::invalid("the shard size must be above 0"));
        }
        let may_extend = options.keeps_other_splits
            && Destination::new(out, &options.context)?.read(MANIFEST)?.is_some();
        let existing =
            if options.overwrite || may_extend { IfExists::Replace } else { IfExists::Refuse };
        let stage = Stage::open(out, existing, &options.context)?;
        let old = may_extend
            .then(|| OldSplits::check(out, &stage, features, &options))
            .transpose()?
            .flatten();
        options.keeps_other_splits = old.is_some();
        if stage.folder().local_path().is_some() {
            stage.discard(|name| name.starts_with(STAGED_PREFIX))?;
        }
        Ok(Self {
            splits: IndexMap::new(),
            beside: Vec::new(),
            fields: features.iter().map(|(name, feature)| feature.field(name)).collect(),
            features: features.clone(),
            old,
            options,
            prefix: format!("{STAGED_PREFIX}{:x}-{:016x}", std::process::id(), fastrand::u64(..)),
            staged_count: 0,
            stage,
        })
    }

    /// Makes a split exist even if no row is written to it.
    ///
    /// Rows take the types of the dataset that is there, such as its class names, unless each of its
    /// splits has been added here before the first row.
    pub fn add_split(&mut self, split: &str) -> Result<()> {
        if self.splits.contains_key(split) {
            return Ok(());
        }
        check_split_name(split)?;
        if !self.options.overwrite
            && self.stage.previous().is_some_and(|old| old.splits().contains(&split))
        {
            let why = format!(
                "it has a split {split:?} already; add --overwrite or overwrite=True to replace it"
            );
            return Err(Error::new(ErrorKind::AlreadyExists, why).in_file(self.stage.folder()));
        }
        self.splits.insert(split.to_owned(), SplitWriter::default());
        Ok(())
    }

    fn fit_old_splits(&mut self) -> Result<()> {
        if let Some(old) = &self.old {
            self.features = old.fit(&self.features, |split| self.splits.contains_key(split))?;
            self.fields = self.features.iter().map(|(name, feature)| feature.field(name)).collect();
            self.old = None;
        }
        Ok(())
    }

    /// Adds a row. A column that it lacks is null; a class may be given by its name, and a cell by
    /// its path or bytes. A row that does not fit is refused, and the writer can go on.
    pub fn write_row(
        &mut self,
        split: &str,
        row: impl IntoIterator<Item = (impl AsRef<str>, Value)>,
    ) -> Result<()> {
        self.add_split(split)?;
        self.fit_old_splits()?;
        let number = self.splits[split].rows;
        let mut values = vec![Value::Null; self.fields.len()];
        for (name, value) in row {
            let (place, feature) =
                self.features.find(name.as_ref()).map_err(|error| error.at_row(number))?;
            values[place] = encode(value, feature).map_err(|error| {
                error.renumbered(|_| number).at_row(number).in_column(name.as_ref())
            })?;
        }
        self.push(split, values, None).map_err(|error| error.at_row(number))
    }

    /// Adds the rows of a batch, whose columns are cast to the features by name.
    pub fn write_batch(&mut self, split: &str, batch: &RecordBatch) -> Result<()> {
        self.add_split(split)?;
        self.fit_old_splits()?;
        let first = self.splits[split].rows;
        for batch in
            self.features.cast_batch(batch).map_err(|error| error.renumbered(|row| first + row))?
        {
            for row in 0..batch.num_rows() {
                let number = self.splits[split].rows;
                let values =
                    batch.columns().iter().map(|column| Value::Arrow(column.slice(row, 1)));
                self.push(split, values.collect(), None).map_err(|error| error.at_row(number))?;
            }
        }
        Ok(())
    }

    /// Adds the rows of a dataset, whose columns are cast to the features by name.
    ///
    /// Its cells are checked against their checksums, and its links are somebody else's word: one
    /// that leads out of that dataset needs [`Context::allow`].
    pub fn write_dataset(&mut self, split: &str, dataset: &Dataset) -> Result<()> {
        self.write_dataset_with(split, dataset, &|| Ok(()))
    }

    /// As [`write_dataset`](Self::write_dataset), with a call before each row, which can stop it.
    #[doc(hidden)]
    pub fn write_dataset_with(
        &mut self,
        split: &str,
        dataset: &Dataset,
        before_row: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        self.add_split(split)?;
        self.fit_old_splits()?;
        dataset.features.iter().try_for_each(|(name, _)| self.features.find(name).map(drop))?;
        let chosen = dataset.select_columns(self.features.iter().map(|(name, _)| name))?;
        let dataset = self
            .features
            .iter()
            .try_fold(chosen, |cast, (name, feature)| cast.cast_column(name, feature.clone()))?;
        let checked: Vec<_> = self
            .fields
            .iter()
            .filter(|field| has_cells(field.data_type()))
            .map(|field| field.name().clone())
            .collect();
        for start in (0..dataset.len).step_by(COPIED_ROWS) {
            for (values, row) in
                dataset.rows(start..dataset.len.min(start + COPIED_ROWS))?.into_iter().zip(start..)
            {
                before_row()?;
                checked.iter().try_for_each(|column| dataset.verify_checksum(row, column))?;
                self.push(split, values, Some(dataset.context_at(row))).map_err(
                    |error| match error.column() {
                        Some(column) => dataset.locate_error(error.clone(), row, column),
                        None => error,
                    },
                )?;
            }
        }
        Ok(())
    }

    /// `source` is the context of the dataset that the links come from; without one they are the caller's.
    fn push(&mut self, split: &str, values: Vec<Value>, source: Option<&Context>) -> Result<()> {
        self.options.context.cancel().check()?;
        let mut row = Vec::with_capacity(values.len());
        for (place, value) in values.into_iter().enumerate() {
            let value = value.conform(self.fields[place].data_type());
            let stored =
                value.and_then(|value| value.try_map_cells(|cell| self.store(cell, source)));
            row.push(stored.map_err(|error| error.in_column(self.fields[place].name()))?);
        }
        let size: u64 =
            row.iter().flat_map(Value::cells).filter_map(Cell::bytes).map(Blob::len).sum();
        let is_full = |shard: &ShardWriter<Output>| {
            shard.rows() > 0
                && (shard.size() + size > self.options.shard_size
                    || (size > 0 && shard.rows() >= MAX_SHARD_ROWS))
        };
        if self.splits[split].current.as_ref().is_some_and(|(_, shard)| is_full(shard)) {
            self.splits[split].close_shard()?;
        }
        self.shard(split)?.push(&row)?;
        self.splits[split].rows += 1;
        Ok(())
    }

    fn staged_name(&mut self) -> String {
        self.staged_count += 1;
        format!("{}-{}", self.prefix, self.staged_count)
    }

    fn shard(&mut self, split: &str) -> Result<&mut ShardWriter<Output>> {
        let current = match self.splits[split].current.take() {
            Some(current) => current,
            None => {
                let name = self.staged_name();
                let shard = ShardWriter::new(
                    self.stage.create(&name)?,
                    &self.features,
                    &self.options.context,
                )?;
                (name, shard.with_scratch(&self.stage.scratch()))
            }
        };
        Ok(&mut self.splits[split].current.insert(current).1)
    }

    /// A cell as the shard holds it.
    fn store(&mut self, cell: Cell, source: Option<&Context>) -> Result<Cell> {
        let context = source.unwrap_or(&self.options.context);
        let cell = match (cell.bytes(), cell.path()) {
            (None, Some(link)) if self.options.link => {
                let link = context.resolve_link(link)?;
                if self.stage.folder().is_remote() && !is_url(&link) {
                    let why = "a remote dataset cannot link to a local file; embed it instead";
                    return Err(Error::invalid(why).in_file(link));
                }
                let relative = self
                    .stage
                    .folder()
                    .local_path()
                    .filter(|_| !is_url(&link))
                    .and_then(|root| relative(&link, root));
                return Ok(Cell::link(relative.unwrap_or(link)));
            }
            (None, Some(_)) => cell.embedded(&context.allowing_as(&self.options.context))?,
            _ => cell.embedded(context)?,
        };
        let Some(blob) = cell.bytes().filter(|blob| blob.len() > MAX_CELL_BYTES) else {
            return Ok(cell);
        };
        let staged = self.staged_name();
        let (name, taken) = (file_name(cell.path().unwrap_or("cell")), self.stage.present());
        let names = (self.staged_count..).map(|number| format!("files/{number:05}-{name}"));
        let is_free = |name: &String| {
            !taken.contains(name) && self.beside.iter().all(|file| file.target != *name)
        };
        let target = names.into_iter().find(is_free).unwrap_or_default();
        let mut out = self.stage.create(&staged)?;
        blob.copy_to(&mut out, self.options.context.cancel())?;
        out.commit()?;
        self.beside.push(Move { staged, target: target.clone(), size: blob.len() });
        Ok(Cell::link(target))
    }

    /// Writes the card and the manifest, and makes the dataset appear.
    pub fn finish(mut self) -> Result<()> {
        if self.splits.is_empty() {
            self.add_split(splits::TRAIN)?;
        }
        self.fit_old_splits()?;
        let old = self.stage.previous().cloned().unwrap_or_else(|| Manifest::new(Vec::new()));
        let is_kept = |shard: &ShardEntry| {
            self.options.keeps_other_splits && !self.splits.contains_key(&shard.split)
        };
        let mut manifest = Manifest::new(old.shards.into_iter().filter(is_kept).collect());

        // Rows that stay, and new links, may lead to the files that were there.
        if self.options.link || !manifest.shards.is_empty() {
            manifest.files = old.files;
        }
        let mut moves = std::mem::take(&mut self.beside);
        manifest.files.extend(moves.iter().map(|file| file.target.clone()));
        for split in self.splits.keys().cloned().collect::<Vec<_>>() {
            if self.splits[&split].finished.is_empty() {
                self.shard(&split)?;
            }
            let writer = &mut self.splits[&split];
            writer.close_shard()?;
            let count = writer.finished.len();
            for (index, (staged, summary)) in writer.finished.drain(..).enumerate() {
                let target = shard_name(&split, index, Some(count));
                moves.push(Move { staged, target: target.clone(), size: summary.size });
                manifest.shards.push(ShardEntry::new(target, &split, summary));
            }
        }
        manifest.shards.sort_by_key(|shard| splits::rank(&shard.split).0);
        // From here an interrupted step is completed by the next writer, which needs the files.
        let prefix = std::mem::take(&mut self.prefix);
        self.stage.publish(moves, &self.features, &manifest).inspect_err(|error| {
            if matches!(
                error.kind(),
                ErrorKind::AlreadyExists | ErrorKind::Cancelled | ErrorKind::Invalid
            ) {
                self.prefix = prefix;
            }
        })
    }
}

impl Drop for DatasetWriter {
    fn drop(&mut self) {
        self.splits.clear();
        if !self.prefix.is_empty() {
            let _ = self.stage.discard(|name| name.starts_with(&self.prefix));
        }
    }
}

impl SplitWriter {
    fn close_shard(&mut self) -> Result<()> {
        if let Some((name, shard)) = self.current.take() {
            match shard.finish().and_then(|(out, summary)| out.commit().map(|()| summary)) {
                Ok(summary) => self.finished.push((name, summary)),
                Err(error) => self.failure = Some(error),
            }
        }
        self.failure.clone().map_or(Ok(()), Err)
    }
}

/// Turns what stands for a value of this feature, such as a class's name, into the value.
fn encode(value: Value, feature: &FeatureType) -> Result<Value> {
    if let Value::Arrow(array) = &value
        && array.len() == 1
    {
        let cast = feature.cast(&Field::new("", array.data_type().clone(), true), array)?;
        return join(cast.into_iter().map(ColumnSlice::Arrow).collect(), &feature.data_type())
            .map(Value::Arrow);
    }
    value.map_classes(feature, &|value, classes| match value {
        Value::Text(name) => classes.index(&name).map(Value::Int),
        Value::Int(index) => classes.check(index).map(Value::Int),
        other => Ok(other),
    })
}
