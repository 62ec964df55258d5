//! From a path, URL or glob to a [`Dataset`].
//!
//! `layout` finds the source's splits and what each is made of. This file chooses among them, and
//! wraps the shards or the rows of a split as a source of rows. A split that cannot be opened is an
//! error only if it is asked for.

use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use xxhash_rust::xxh3::xxh3_64;

use super::row_source::RowSource;
use super::rows::{Dataset, Origin};
use crate::base::{Error, Result, printable};
use crate::blob::{location, redacted};
use crate::feature::Features;
use crate::layout::detect::{self, OpenLayout, OpenRequest};
use crate::layout::{Logging, SplitContents, Splits, some_of, splits};
use crate::shard::{MANIFEST, REPLACED_FOLDER, ShardSet, StoredFiles, hash};
use crate::storage::{Context, Folder};
use crate::value::Value;

/// Which part of a dataset to open, and how to reach it.
#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    split: Option<String>,
    name: Option<String>,
    revision: Option<String>,
    context: Context,
}

impl OpenOptions {
    /// The default config's `train` split, or its only one.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses a split.
    #[must_use]
    pub fn with_split(mut self, split: impl Into<String>) -> Self {
        self.split = Some(split.into());
        self
    }

    /// Chooses one of the card's configs.
    #[must_use]
    pub fn with_name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Chooses a branch, tag or commit of a Hub repo.
    #[must_use]
    pub fn with_revision(mut self, revision: impl Into<String>) -> Self {
        self.revision = Some(revision.into());
        self
    }

    /// Sets the tokens, limits and allowed locations.
    #[must_use]
    pub fn with_context(mut self, context: Context) -> Self {
        self.context = context;
        self
    }

    fn detect(&self, source: &str, logging: Logging) -> Result<OpenLayout> {
        detect::for_open(&OpenRequest {
            source,
            config: self.name.as_deref(),
            revision: self.revision.as_deref(),
            context: &self.context,
            logging,
        })
    }

    /// Says where a split that is missing can be found, if a write has set it aside.
    fn with_set_aside_hint(&self, error: Error, root: &Folder) -> Error {
        let Some(split) = &self.split else { return error };
        let folder = root.subfolder(&format!("{REPLACED_FOLDER}/{split}"));
        match folder.try_open(MANIFEST) {
            Ok(Some(_)) => error.followed_by(format_args!(
                "; a write of other columns has moved it to {folder}, which opens as a dataset"
            )),
            _ => error,
        }
    }

    /// Takes the split that was asked for, or else the only one, or else `train`.
    fn take_split(&self, splits: &mut Splits) -> Result<(String, Result<SplitContents>)> {
        let names: Vec<_> = splits.keys().cloned().collect();
        let name = match (&self.split, &names[..]) {
            (Some(name), _) | (None, [name]) => name,
            (None, _) => splits::TRAIN,
        };
        if let Some(split) = splits.shift_remove_entry(name) {
            return Ok(split);
        }
        let names = names.join(", ");
        Err(match self.split {
            Some(_) => Error::not_found(format!("there is no split {name:?}; it has {names}")),
            None => {
                Error::invalid(format!("choose a split with --split or split=; it has {names}"))
            }
        })
    }
}

impl Dataset {
    /// Opens a folder, a file, a glob or a URL: its `train` split, or its only one.
    ///
    /// It reads what reelset wrote, any other Parquet or Arrow files, the folders of
    /// `save_to_disk`, and folders of plain video files.
    pub fn open(source: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(source, &OpenOptions::new())
    }

    /// As [`open`](Self::open), with a choice of split, config, revision and credentials.
    pub fn open_with(source: impl AsRef<Path>, options: &OpenOptions) -> Result<Self> {
        Self::open_one(source.as_ref(), options, Logging::On)
    }

    /// As [`open_with`](Self::open_with), for a source whose layout has been logged before.
    pub(crate) fn reopen(source: &str, options: &OpenOptions) -> Result<Self> {
        Self::open_one(source.as_ref(), options, Logging::Off)
    }

    /// Opens every split by name, or just the one that `options` choose.
    pub fn open_splits(
        source: impl AsRef<Path>,
        options: &OpenOptions,
    ) -> Result<Vec<(String, Self)>> {
        if let Some(split) = &options.split {
            return Ok(vec![(split.clone(), Self::open_with(source, options)?)]);
        }
        let mut layout = options.detect(location(source.as_ref())?, Logging::On)?;
        let mut datasets = Vec::new();
        for (split, contents) in std::mem::take(&mut layout.splits) {
            let dataset = Self::of_split(&layout, &split, contents?, &options.context)?;
            dataset.warn_of_unlisted_shards(&layout);
            datasets.push((split, dataset));
        }
        Ok(datasets)
    }

    /// The location and split that open this dataset again, from any folder and at the same commit.
    /// `None` once it has been changed.
    #[doc(hidden)]
    pub fn origin(&self) -> Option<(&str, &str)> {
        self.origin.as_ref().map(|origin| (origin.location.as_str(), origin.split.as_str()))
    }

    fn open_one(source: &Path, options: &OpenOptions, logging: Logging) -> Result<Self> {
        let source = location(source)?;
        let mut layout = options.detect(source, logging)?;
        let chosen = options.take_split(&mut layout.splits);
        let (split, contents) = chosen.map_err(|error| {
            options.with_set_aside_hint(error, &layout.root).in_file(redacted(source))
        })?;
        let dataset = Self::of_split(&layout, &split, contents?, &options.context)?;
        if logging == Logging::On {
            dataset.warn_of_unlisted_shards(&layout);
        }
        Ok(dataset)
    }

    fn warn_of_unlisted_shards(&self, layout: &OpenLayout) {
        let RowSource::Stored(set) = &*self.source else { return };
        // Files that the caller chose need not be listed, but a mix of both kinds looks like leftovers.
        let has_listed = set.stored.shards.iter().any(|shard| shard.is_in_manifest());
        if !layout.expects_listed_shards && !has_listed {
            return;
        }
        let unlisted = set.stored.shards.iter().filter(|shard| !shard.is_in_manifest());
        let names: Vec<_> = unlisted.map(|shard| shard.name()).collect();
        if !names.is_empty() {
            tracing::warn!(
                "shards that {MANIFEST} does not list are read too: {}; delete them if they do \
                 not belong to the dataset, or remove {MANIFEST} if they do",
                printable(some_of(&names))
            );
        }
    }

    fn of_split(
        layout: &OpenLayout,
        split: &str,
        contents: SplitContents,
        context: &Context,
    ) -> Result<Self> {
        // The files are noted before the shards, so a rebuild in between cannot pair old rows with
        // new files.
        let context = match &layout.manifest {
            Some(Ok(manifest)) => context.rooted_with_files(
                layout.root.clone(),
                &manifest.files,
                &manifest.file_checks,
            )?,
            _ => context.rooted(layout.root.clone()),
        };
        let origin = Origin { location: layout.location.clone(), split: split.to_owned() };
        let origin = Some(Arc::new(origin));
        match contents {
            SplitContents::Shards { files, declared } => {
                let stored = StoredFiles::new(&files, &layout.root, layout.manifest.clone());
                let mut shards = ShardSet::open(files, declared.as_ref(), context)?;
                shards.stored = Arc::new(stored);
                Ok(Self {
                    features: Arc::new(shards.features.clone()),
                    len: shards.starts[shards.starts.len() - 1],
                    fingerprint: shards.fingerprint,
                    source: Arc::new(RowSource::Stored(shards)),
                    origin,
                })
            }
            SplitContents::Rows { features, rows } => {
                let len = rows.len();
                let fingerprint = fingerprint_of_links(&rows);
                let columns = into_columns(&features, rows);
                let source = Arc::new(RowSource::Listed { columns, len, context });
                Ok(Self { source, features: Arc::new(features), len, fingerprint, origin })
            }
        }
    }
}

/// A hash of the count of rows and of the files that they link to, in order.
fn fingerprint_of_links(rows: &[Vec<Value>]) -> u64 {
    let links = rows.iter().flatten().flat_map(Value::cells).filter_map(|cell| cell.path());
    hash(rows.len() as u64, links.map(|link| xxh3_64(link.as_bytes())))
}

fn into_columns(features: &Features, rows: Vec<Vec<Value>>) -> IndexMap<String, Vec<Value>> {
    let mut columns = IndexMap::new();
    for (name, _) in features.iter() {
        columns.insert(name.to_owned(), Vec::with_capacity(rows.len()));
    }
    for row in rows {
        for (column, value) in columns.values_mut().zip(row) {
            column.push(value);
        }
    }
    columns
}
