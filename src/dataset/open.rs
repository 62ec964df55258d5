//! From a path, URL or glob to a [`Dataset`].
//!
//! `layout` finds the source's splits and what each is made of. This file chooses among them, and
//! wraps the shards or the rows of a split as a source of rows. A split that cannot be opened is an
//! error only if it is asked for. What `layout` has to say about the source becomes warnings.

use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use xxhash_rust::xxh3::xxh3_64;

use super::OpenOptions;
use super::row_source::RowSource;
use super::rows::{Dataset, Origin};
use crate::base::{Error, Result, printable};
use crate::blob::{location, redacted};
use crate::feature::Features;
use crate::layout::detect::{Detail, Layout, OpenSplits, Purpose, Request};
use crate::layout::{Findings, SplitContents, Splits, log_splits, some_of, splits};
use crate::shard::{Fingerprint, MANIFEST, REPLACED_FOLDER, hash};
use crate::storage::Folder;
use crate::value::Value;

/// A source whose splits are ready to be opened.
struct FoundSource<'a> {
    root: Folder,
    location: String,
    found: OpenSplits,
    options: &'a OpenOptions,
}

impl OpenOptions {
    fn detect(&self, source: &str) -> Result<Layout> {
        Request {
            source,
            config: self.name.as_deref(),
            revision: self.revision.as_deref(),
            metadata: &self.metadata,
            purpose: Purpose::Open { webdataset: self.webdataset },
            detail: self.detail,
            context: &self.context,
        }
        .detect()
    }

    fn warn(&self, findings: &Findings) {
        if self.detail != Detail::Nothing {
            for note in findings.notes_with_faults() {
                tracing::warn!("{note}");
            }
        }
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
        if self.split.is_some()
            && let Some(synonym) = splits::only_synonym(name, &names)
            && let Some(split) = splits.shift_remove_entry(synonym)
        {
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
    /// `save_to_disk`, and all that [`build`](crate::build) takes: videos, archives and tables. Guesses
    /// and files that are in no row are logged as warnings.
    pub fn open(source: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(source, &OpenOptions::new())
    }

    /// As [`open`](Self::open), with a choice of split, config, revision and credentials.
    pub fn open_with(source: impl AsRef<Path>, options: &OpenOptions) -> Result<Self> {
        let source = location(source.as_ref())?;
        let (mut found, findings) = FoundSource::of(options.detect(source)?, options)?;
        options.warn(&findings);
        let (_, dataset) = found.chosen(source)?;
        Ok(dataset)
    }

    /// As [`open_with`](Self::open_with), for a source whose layout has been told of before.
    pub(crate) fn reopen(source: &str, options: &OpenOptions) -> Result<Self> {
        Self::open_with(source, &options.clone().quiet())
    }

    /// Opens every split by name, or just the one that `options` choose.
    pub fn open_splits(
        source: impl AsRef<Path>,
        options: &OpenOptions,
    ) -> Result<Vec<(String, Self)>> {
        let source = location(source.as_ref())?;
        let (found, findings) = FoundSource::of(options.detect(source)?, options)?;
        options.warn(&findings);
        found.all(source)
    }

    /// As [`open_splits`](Self::open_splits), with all that was understood in place of warnings.
    pub(crate) fn survey(
        source: &str,
        options: &OpenOptions,
    ) -> Result<(Vec<(String, Self)>, Findings)> {
        let options = OpenOptions { detail: Detail::Everything, ..options.clone() };
        Self::of_layout(source, options.detect(source)?, &options)
    }

    /// As [`survey`](Self::survey), for a source whose layout is known.
    pub(crate) fn of_layout(
        source: &str,
        layout: Layout,
        options: &OpenOptions,
    ) -> Result<(Vec<(String, Self)>, Findings)> {
        let (found, findings) = FoundSource::of(layout, options)?;
        Ok((found.all(source)?, findings))
    }

    /// Every split of the source that this one is from, unless it has been changed.
    pub(crate) fn sibling_splits(&self) -> Result<Vec<(String, Self)>> {
        match &self.origin {
            Some(origin) => Self::open_splits(&origin.location, &origin.options),
            None => Ok(Vec::new()),
        }
    }

    /// The location and split that open this dataset again, from any folder and at the same commit.
    /// `None` once it has been changed.
    #[doc(hidden)]
    pub fn origin(&self) -> Option<(&str, &str)> {
        self.origin.as_ref().map(|origin| (origin.location.as_str(), origin.split.as_str()))
    }

    fn warn_of_unlisted_shards(&self, expects_listed_shards: bool) {
        let Some(set) = self.opened_shards() else { return };
        // Files that the caller chose need not be listed, but a mix of both kinds looks like leftovers.
        let has_listed = set.stored.shards.iter().any(|shard| shard.is_in_manifest());
        if !expects_listed_shards && !has_listed {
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
}

impl<'a> FoundSource<'a> {
    fn of(layout: Layout, options: &'a OpenOptions) -> Result<(Self, Findings)> {
        let Layout { root, location, contents, findings } = layout;
        let found = contents.into_splits()?;
        if options.detail != Detail::Nothing {
            log_splits(&found.splits);
        }
        Ok((Self { root, location, found, options }, findings))
    }

    /// The split that the options choose.
    fn chosen(&mut self, source: &str) -> Result<(String, Dataset)> {
        let options = self.options;
        let (split, contents) = options.take_split(&mut self.found.splits).map_err(|error| {
            options.with_set_aside_hint(error, &self.root).in_file(redacted(source))
        })?;
        let dataset = self.open(&split, contents?)?;
        Ok((split, dataset))
    }

    /// Every split, unless the options choose one.
    fn all(mut self, source: &str) -> Result<Vec<(String, Dataset)>> {
        if self.options.split.is_some() {
            return Ok(vec![self.chosen(source)?]);
        }
        let mut datasets = Vec::new();
        for (split, contents) in std::mem::take(&mut self.found.splits) {
            let dataset = self.open(&split, contents?)?;
            datasets.push((split, dataset));
        }
        Ok(datasets)
    }

    fn open(&self, split: &str, contents: SplitContents) -> Result<Dataset> {
        let Self { root, found, options, .. } = self;
        // The files are noted before the shards, so a rebuild in between cannot pair old rows with
        // new files.
        let context = match &found.manifest {
            Some(Ok(manifest)) => options.context.rooted_with_files(
                root.clone(),
                &manifest.files,
                &manifest.file_checks,
                manifest.pushed_to.as_deref(),
            )?,
            _ => options.context.rooted(root.clone()),
        };
        let origin = Some(Arc::new(Origin {
            location: self.location.clone(),
            split: split.to_owned(),
            options: OpenOptions { split: None, revision: None, ..(*options).clone() }.quiet(),
        }));
        match contents {
            SplitContents::Shards { files, declared } => {
                let (declared, manifest) = (declared.as_ref(), found.manifest.clone());
                let opened =
                    Dataset::of_shards(files, declared, &found.rules, root, manifest, context)?;
                let dataset = Dataset { origin, ..opened };
                if options.detail != Detail::Nothing {
                    dataset.warn_of_unlisted_shards(found.expects_listed_shards);
                }
                Ok(dataset)
            }
            SplitContents::Steps { tables, robot } => {
                let dataset = Dataset { origin, ..Dataset::of_steps(robot, tables, context)? };
                if options.detail != Detail::Nothing {
                    dataset.warn_of_episode_faults();
                }
                Ok(dataset)
            }
            SplitContents::Rows { features, rows, deferred } => {
                let len = rows.len();
                let fingerprint = Fingerprint::new(fingerprint_of_links(&rows));
                let mut columns = into_columns(&features, rows);
                // The deferred ones have no values.
                columns.retain(|_, values| values.len() == len);
                let source = Arc::new(RowSource::Listed { columns, deferred, len, context });
                Ok(Dataset { source, features: Arc::new(features), len, fingerprint, origin })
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
