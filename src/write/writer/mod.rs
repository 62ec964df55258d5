//! [`DatasetWriter`]: rows in, a dataset in the stored format out.
//!
//! `input` casts what the caller gives to one value for each column. Here each row is then pushed to
//! its `split`, after `cells` has decided how its files are stored. Shards wait on the stage under
//! `staged_names` until `finish` names them and publishes the dataset. `append` has what differs
//! when the rows join those that are there.

mod append;
mod cells;
mod external;
mod finish;
mod input;
mod links;
mod repeats;
mod share;
mod source_checks;
mod split;

use std::fmt;
use std::path::Path;

use arrow::datatypes::Field;
use indexmap::IndexMap;

use self::external::ExternalFiles;
use self::links::Links;
use self::repeats::Repeats;
use self::share::{RowId, SharedFiles};
use self::source_checks::SourceChecks;
use self::split::{OpenShard, SplitWriter};
use super::check_readable;
use super::old_splits::OldSplits;
use super::options::WriteOptions;
use super::stage::{IfExists, Stage};
use super::staged_names::StagedNames;
use crate::base::{Error, ErrorKind, Result};
use crate::blob::{Blob, location};
use crate::feature::{Cell, Features};
use crate::shard::{ShardWriter, check_split_name};
use crate::storage::{Context, OutputFile};
use crate::value::Value;

/// Writes a dataset of any number of splits, to a folder or an object store.
///
/// Each file is copied as its row is written, so memory does not grow with the files' sizes.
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
    external_files: ExternalFiles,
    links: Links,
    source_checks: SourceChecks,
    shared_files: SharedFiles,
    repeats: Repeats,
    features: Features,
    /// The Arrow field of each feature.
    fields: Vec<Field>,
    /// It is taken at the first row, when it is known which of the old splits stay.
    old_splits: Option<OldSplits>,
    options: WriteOptions,
    staged_names: StagedNames,
    /// It comes last, so that open files are gone before it tidies up.
    stage: Stage,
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
        let out = location(out.as_ref())?;
        let mut options = options.clone();
        if options.shard_size == 0 {
            return Err(Error::invalid("the shard size must be above 0"));
        }
        if options.overwrite && options.append {
            return Err(Error::invalid("choose overwrite or append, not both"));
        }
        // Rows that are appended take the columns that are there.
        if !options.append {
            check_readable(features, &options.context)?;
        }
        let may_extend = options.keeps_other_splits && Stage::has_dataset(out, &options.context)?;
        let if_exists =
            if options.overwrite || may_extend { IfExists::Replace } else { IfExists::Refuse };
        let stage = Stage::enter(out, if_exists, options.job(), true, &options.context)?;
        // The source may have changed since this command was killed, so its rows are written again.
        options.overwrite |= stage.is_published() && !options.append;
        StagedNames::discard_abandoned(&stage)?;
        let mut old_splits = None;
        let mut features = features.clone();
        if options.append {
            features = append::features_to_append(&stage, features)?;
        } else if options.keeps_other_splits && stage.previous().is_some() {
            let old = OldSplits::read(&stage)?;
            if !options.overwrite {
                old.check_can_add(&features).map_err(|error| error.in_file(out))?;
            }
            if old.disagreement(&features).is_none() {
                old_splits = Some(old);
            }
        }
        Ok(Self {
            splits: IndexMap::new(),
            external_files: ExternalFiles::default(),
            links: Links::new(&stage, &features),
            source_checks: SourceChecks::default(),
            shared_files: SharedFiles::new(&stage),
            repeats: Repeats::default(),
            fields: fields_of(&features),
            features,
            old_splits,
            options,
            staged_names: StagedNames::new(),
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
            && !self.options.append
            && let Some(old) = self.stage.previous()
            && old.splits().contains(&split)
        {
            let why = format!(
                "it has a split {split:?} already; add --overwrite or overwrite=True to replace it, \
                 or append=True to add rows"
            );
            return Err(Error::new(ErrorKind::AlreadyExists, why).in_file(self.stage.folder()));
        }
        self.splits.insert(split.to_owned(), SplitWriter::default());
        Ok(())
    }

    /// Readies a split for rows. The features are final from here on.
    fn prepare_split(&mut self, split: &str) -> Result<()> {
        self.add_split(split)?;
        self.fit_old_splits()
    }

    fn fit_old_splits(&mut self) -> Result<()> {
        if let Some(old) = &self.old_splits {
            self.features = old.fit(&self.features, |split| self.splits.contains_key(split))?;
            self.fields = fields_of(&self.features);
            self.old_splits = None;
        }
        Ok(())
    }

    /// Adds a row that has a value for each column. `source` is the context of the dataset that its
    /// links come from; without one they are the caller's.
    fn push_row(
        &mut self,
        split: &str,
        values: Vec<Value>,
        source: Option<&Context>,
    ) -> Result<()> {
        self.options.context.cancel().check()?;
        let id = RowId {
            split: self.splits.get_index_of(split).unwrap_or_default(),
            row: self.splits[split].rows,
        };
        let mut row = Vec::with_capacity(values.len());
        for (column, value) in values.into_iter().enumerate() {
            let stored = self.store_value(value, column, id, source);
            row.push(stored.map_err(|error| error.in_column(self.fields[column].name()))?);
        }
        let size = row.iter().flat_map(Value::cells).filter_map(Cell::bytes).map(Blob::len).sum();
        if self.splits[split].is_shard_full(size, self.options.shard_size) {
            self.splits[split].close_shard()?;
        }
        self.open_shard(split)?.push(&row)?;
        self.splits[split].rows += 1;
        Ok(())
    }

    fn store_value(
        &mut self,
        value: Value,
        column: usize,
        row: RowId,
        source: Option<&Context>,
    ) -> Result<Value> {
        let value = value.conform(self.fields[column].data_type())?;
        value.try_map_cells(|cell| self.store_cell(cell, row, source))
    }

    /// The shard that a split's next row goes to, which is started if there is none.
    fn open_shard(&mut self, split: &str) -> Result<&mut ShardWriter<OutputFile>> {
        let shard = match self.splits[split].open.take() {
            Some(shard) => shard,
            None => self.start_shard()?,
        };
        Ok(&mut self.splits[split].open.insert(shard).writer)
    }

    fn start_shard(&mut self) -> Result<OpenShard> {
        let staged_name = self.staged_names.next();
        let out = self.stage.create(&staged_name)?;
        let writer = ShardWriter::new(out, &self.features, &self.options.context)?;
        Ok(OpenShard { staged_name, writer: writer.with_scratch(&self.stage.scratch()) })
    }
}

fn fields_of(features: &Features) -> Vec<Field> {
    features.iter().map(|(name, feature)| feature.field(name)).collect()
}
