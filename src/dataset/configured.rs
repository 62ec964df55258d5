//! A split of shards, as its config in the card shows it.
//!
//! The config's columns and features are those of the shard set itself. Its filters make a selection
//! above the set, for which opening reads the tested columns of every shard, and no others.

use std::sync::Arc;

use arrow::array::new_null_array;
use arrow::datatypes::DataType;
use xxhash_rust::xxh3::xxh3_64;

use super::row_source::RowSource;
use super::rows::Dataset;
use crate::base::{Error, ErrorKind, Result, try_map};
use crate::feature::Features;
use crate::layout::ConfigRules;
use crate::layout::card::Filter;
use crate::shard::{FoundManifest, ShardEntry, ShardFile, ShardSet, StoredFiles};
use crate::storage::{Context, Folder, absolute_location, is_same_file};

/// How many rows are tested at a time.
const TESTED_ROWS: usize = 1 << 16;

impl Dataset {
    /// `declared` are the features of the card's `dataset_info`.
    pub(super) fn of_shards(
        mut files: Vec<ShardFile>,
        declared: Option<&Features>,
        rules: &ConfigRules,
        root: &Folder,
        manifest: FoundManifest,
        context: Context,
    ) -> Result<Self> {
        if rules.skips_bad_files {
            files = without_bad_files(files, &context)?;
        }
        let stored = StoredFiles::new(&files, root, manifest);
        let (features, kept) = (rules.kept_features(), rules.kept_columns());
        let declared = features.as_ref().or(declared);
        let mut set = ShardSet::open_columns(files, declared, kept.as_deref(), context)?;
        rules.check_columns(&set.features).map_err(|error| error.in_file(root))?;
        set.stored = Arc::new(stored);
        let mut fingerprint = set.fingerprint;
        if kept.is_some() {
            fingerprint =
                fingerprint.mixed(&[xxh3_64(set.features.to_json().to_string().as_bytes())]);
        }

        let len = set.starts[set.starts.len() - 1];
        let mut stays = Vec::new();
        if let Some(filter) = &rules.filter {
            stays = test_rows(&set, filter).map_err(|error| error.in_file(root))?;
        }
        let is_filtered = stays.contains(&false);
        set.is_shown_in_part |= is_filtered;
        let dataset = Self { fingerprint, ..Self::of_shard_set(set) };
        if !is_filtered {
            return Ok(dataset);
        }
        let filtered = dataset.select((0..len).filter(|row| stays[*row]))?;
        tracing::info!("the card's filters keep {} of {len} rows", filtered.len);
        Ok(filtered)
    }

    pub(super) fn of_shard_set(set: ShardSet) -> Self {
        Self {
            features: Arc::new(set.features.clone()),
            len: set.starts[set.starts.len() - 1],
            fingerprint: set.fingerprint,
            source: Arc::new(RowSource::Stored(set)),
            origin: None,
        }
    }

    /// The shards of a dataset as it was opened, even if its card filters their rows.
    pub(super) fn opened_shards(&self) -> Option<&ShardSet> {
        let source = match &*self.source {
            RowSource::Selected { inner, .. } if self.origin.is_some() => inner,
            RowSource::Steps { inner, .. } => inner,
            source => source,
        };
        if let RowSource::Stored(set) = source { Some(set) } else { None }
    }

    /// This dataset as it was when it had `fingerprint`, if only its stored columns have changed since.
    #[doc(hidden)]
    pub fn as_it_was(&self, fingerprint: &str) -> Result<Option<Self>> {
        let (RowSource::Stored(set), Ok(content)) =
            (&*self.source, u64::from_str_radix(fingerprint, 16))
        else {
            return Ok(None);
        };
        let earlier = set.earlier(content)?.map(Self::of_shard_set);
        Ok(earlier.map(|dataset| Self { origin: self.origin.clone(), ..dataset }))
    }

    /// The manifest's entries of the shards that a dataset shows in full, in the order of its rows.
    pub(crate) fn listed_shards(&self) -> Option<Vec<&ShardEntry>> {
        self.opened_shards().filter(|set| !set.is_shown_in_part)?.entries()
    }

    /// Refuses to write these rows over the dataset that they are from, if its card hides others.
    pub(crate) fn check_can_rewrite(&self, output: &Folder) -> Result<()> {
        let (sources, _) = self.source.bottom_up();
        for source in sources {
            if let RowSource::Steps { steps, .. } = source
                && is_same_folder(&steps.layout().root, output)?
            {
                let why = "a write into the LeRobot dataset that these rows come from would break \
                           it; choose another folder";
                return Err(Error::new(ErrorKind::AlreadyExists, why).in_file(output));
            }
            if let RowSource::Stored(set) = source
                && set.is_shown_in_part
                && let Some(root) = set.context.root()
                && is_same_folder(root, output)?
            {
                let why = "the config that these rows come from hides stored rows or columns, which \
                           a write into the same folder would delete; choose another folder";
                return Err(Error::new(ErrorKind::AlreadyExists, why).in_file(output));
            }
        }
        Ok(())
    }
}

fn is_same_folder(one: &Folder, other: &Folder) -> Result<bool> {
    let location = |folder: &Folder| absolute_location(folder.location().trim_end_matches('/'));
    Ok(is_same_file(&location(one)?, &location(other)?))
}

/// Leaves out each shard whose index cannot be read, with a warning. One must remain.
fn without_bad_files(files: Vec<ShardFile>, context: &Context) -> Result<Vec<ShardFile>> {
    let mut sound = Vec::new();
    let mut faults = Vec::new();
    for file in files {
        match ShardSet::open(vec![file.clone()], None, context.clone()) {
            Ok(_) => sound.push(file),
            Err(error) if error.kind() == ErrorKind::Corrupt => faults.push(error),
            Err(error) => return Err(error),
        }
    }
    if sound.is_empty() && !faults.is_empty() {
        return Err(faults.remove(0));
    }
    for fault in faults {
        tracing::warn!("a shard is left out, as the card's on_bad_files allows: {fault}");
    }
    Ok(sound)
}

/// Whether each stored row passes the filter. A column that a shard lacks is null there.
fn test_rows(set: &ShardSet, filter: &Filter) -> Result<Vec<bool>> {
    let shards = 0..set.starts.len() - 1;
    for name in filter.columns() {
        if !set.stores_column(name)? {
            return Err(Filter::no_such_column(name));
        }
    }
    let by_shard = try_map(shards, set.readers(), |shard| {
        let len = set.starts[shard + 1] - set.starts[shard];
        let mut stays = Vec::new();
        for start in (0..len).step_by(TESTED_ROWS) {
            set.context.cancel().check()?;
            let rows = start..len.min(start + TESTED_ROWS);
            let mut values = Vec::new();
            for name in filter.columns() {
                let stored = set.stored_values(shard, name, rows.clone())?;
                values.push(stored.unwrap_or_else(|| new_null_array(&DataType::Null, rows.len())));
            }
            stays.extend(filter.evaluate(&values)?);
        }
        Ok(stays)
    })?;
    Ok(by_shard.concat())
}
