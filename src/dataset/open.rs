//! From a path, URL or glob to a [`Dataset`].

use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use xxhash_rust::xxh3::xxh3_64;

use super::row_source::RowSource;
use super::rows::{Dataset, Origin};
use crate::archive::looks_like_archive;
use crate::base::{Error, Result};
use crate::blob::{Blob, is_url, location, redacted};
use crate::feature::{FeatureType, Features, Video};
use crate::layout::{Split, Splits, catalog, has_wildcards, media_folder, split_pattern, splits};
use crate::shard::{MANIFEST, ShardFile, ShardFormat, ShardSet, hash, looks_like_ipc, parquet};
use crate::storage::{Context, Folder, Found};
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

    /// Sets the tokens, limits and allowed places.
    #[must_use]
    pub fn with_context(mut self, context: Context) -> Self {
        self.context = context;
        self
    }
}

/// A source's splits, and the folder that its links start from.
struct Source {
    root: Folder,
    location: String,
    splits: Splits,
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
        let source = location(source.as_ref())?;
        let mut found = Source::find(source, options)?;
        let names: Vec<_> = found.splits.keys().cloned().collect();
        let name = match (&options.split, &names[..]) {
            (Some(name), _) | (None, [name]) => name,
            (None, _) => splits::TRAIN,
        };
        let Some(split) = found.splits.shift_remove(name) else {
            let names = names.join(", ");
            let error = match options.split {
                Some(_) => Error::not_found(format!("there is no split {name:?}; it has {names}")),
                None => {
                    Error::invalid(format!("choose a split with --split or split=; it has {names}"))
                }
            };
            return Err(error.in_file(redacted(source)));
        };
        found.open(name, split?, options)
    }

    /// Opens every split by name, or just the one that `options` choose.
    pub fn open_splits(
        source: impl AsRef<Path>,
        options: &OpenOptions,
    ) -> Result<Vec<(String, Self)>> {
        if let Some(split) = &options.split {
            return Ok(vec![(split.clone(), Self::open_with(source, options)?)]);
        }
        let mut found = Source::find(location(source.as_ref())?, options)?;
        let splits = std::mem::take(&mut found.splits).into_iter();
        splits
            .map(|(name, split)| found.open(&name, split?, options).map(|dataset| (name, dataset)))
            .collect()
    }

    /// The location and split that open this dataset again, from any folder and at the same commit.
    /// `None` once it has been changed.
    #[doc(hidden)]
    pub fn origin(&self) -> Option<(&str, &str)> {
        self.origin.as_ref().map(|origin| (origin.location.as_str(), origin.split.as_str()))
    }
}

/// The kind of table that a file is, by its name or else its first bytes.
fn table_format(name: &str, blob: &Blob) -> Result<Option<ShardFormat>> {
    match catalog::format_of(name) {
        None if !media_folder::is_video_name(name) => {
            let head = blob.head(8)?;
            Ok(if head.starts_with(parquet::MAGIC) {
                Some(ShardFormat::Parquet)
            } else {
                looks_like_ipc(&head).then_some(ShardFormat::Ipc)
            })
        }
        format => Ok(format),
    }
}

/// Whether a file holds rows, as opposed to being one video or array.
pub(crate) fn is_table_file(name: &str, blob: &Blob) -> Result<bool> {
    table_format(name, blob).map(|format| format.is_some())
}

/// Whether a source is a pattern. A file whose name has wildcards in it is a file.
pub(crate) fn is_glob(source: &str) -> bool {
    let is_http = source.starts_with("http://") || source.starts_with("https://");
    has_wildcards(source)
        && !is_http
        && !source.contains("::")
        && (is_url(source) || !Path::new(source).exists())
}

/// The dataset's own folder, for shards that were named inside its `data` folder.
fn root_above(folder: &Folder) -> Result<Folder> {
    let location = folder.location();
    let is_data = location.trim_end_matches('/').ends_with("/data");
    let Some(above) = folder.parent().filter(|_| is_data) else { return Ok(folder.clone()) };
    // A repo is one dataset, which saves asking the server.
    if location.starts_with("hf://") {
        return Ok(above);
    }
    if above.local_path().is_some() {
        catalog::check_finished(&above)?;
    }
    Ok(if above.try_open(MANIFEST).is_ok_and(|found| found.is_some()) {
        above
    } else {
        folder.clone()
    })
}

impl Source {
    fn find(source: &str, options: &OpenOptions) -> Result<Self> {
        let (context, config) = (&options.context, options.name.as_deref());
        let find = |location| context.find_at(location, options.revision.as_deref());
        let no_configs = || match config {
            None | Some("default") => Ok(()),
            Some(name) => Err(Error::not_found(format!(
                "there is no config {name:?}: only a folder has configs"
            ))
            .in_file(redacted(source))),
        };
        if is_glob(source) {
            no_configs()?;
            let (base, pattern) = split_pattern(source);
            let base = if !base.is_empty() {
                base
            } else if source.starts_with('/') {
                "/"
            } else {
                "."
            };
            let Found::Folder(folder) = find(base)? else {
                return Err(
                    Error::not_found("no file matches this pattern").in_file(redacted(source))
                );
            };
            let splits = catalog::of_glob(&folder, pattern, context)?;
            let location = format!("{}/{pattern}", folder.location().trim_end_matches('/'));
            return Ok(Self { root: root_above(&folder)?, location, splits });
        }
        let (blob, folder, name) = match find(source)? {
            Found::Folder(root) => {
                return Ok(Self {
                    splits: catalog::of_folder(&root, config, context)?,
                    location: root.location(),
                    root,
                });
            }
            Found::File { blob, folder, name } => (blob, folder, name),
        };
        no_configs()?;
        // A URL's query may be what opens it.
        let location =
            if folder.can_list() { folder.location_of(&name)? } else { source.to_owned() };
        if let Some(format) = table_format(&name, &blob)? {
            let root = root_above(&folder)?;
            let splits = catalog::of_files(vec![ShardFile {
                folder,
                name,
                format,
                listed: None,
                blob: Some(blob),
            }]);
            return Ok(Self { root, location, splits });
        }
        if !media_folder::is_video_name(&name) {
            if looks_like_archive(&blob.head(512)?) {
                let root = Folder::archive(blob, context)?;
                return Ok(Self {
                    splits: catalog::of_folder(&root, None, context)?,
                    location,
                    root,
                });
            }
            if FeatureType::detect(&blob, context)?
                .and_then(|found| found.downcast::<Video>())
                .is_none()
            {
                return Err(blob.locate_error(Error::unsupported(
                    "this is not a dataset: it is no Parquet, Arrow or video file",
                )));
            }
        }
        let link = if folder.can_list() { &name } else { &location };
        Ok(Self {
            splits: catalog::of_videos(&[link], Some(vec![splits::TRAIN.to_owned()]))?,
            root: folder,
            location,
        })
    }

    fn open(&self, name: &str, split: Split, options: &OpenOptions) -> Result<Dataset> {
        let context = options.context.rooted(self.root.clone());
        let origin =
            Some(Arc::new(Origin { location: self.location.clone(), split: name.to_owned() }));
        let (features, len, fingerprint, view) = match split {
            Split::Shards { files, declared } => {
                let table = ShardSet::open(files, declared.as_ref(), context)?;
                (
                    table.features.clone(),
                    table.starts[table.starts.len() - 1],
                    table.fingerprint,
                    RowSource::Stored(table),
                )
            }
            Split::Rows { features, rows } => {
                let links =
                    rows.iter().flatten().flat_map(Value::cells).filter_map(|cell| cell.path());
                let fingerprint =
                    hash(rows.len() as u64, links.map(|link| xxh3_64(link.as_bytes())));
                let len = rows.len();
                let view = RowSource::Listed { columns: by_column(&features, rows), len, context };
                (features, len, fingerprint, view)
            }
        };
        Ok(Dataset { view: Arc::new(view), features: Arc::new(features), len, fingerprint, origin })
    }
}

fn by_column(features: &Features, rows: Vec<Vec<Value>>) -> IndexMap<String, Vec<Value>> {
    let mut columns: IndexMap<_, _> = features
        .iter()
        .map(|(name, _)| (name.to_owned(), Vec::with_capacity(rows.len())))
        .collect();
    for row in rows {
        columns.values_mut().zip(row).for_each(|(column, value)| column.push(value));
    }
    columns
}
