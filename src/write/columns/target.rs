//! The dataset whose columns change: taking it, and publishing what its shards grow by.
//!
//! One card describes every split, so each shard of each must be one that the manifest lists.

use std::collections::HashMap;
use std::path::Path;

use super::split_grower::SplitGrower;
use crate::base::{Error, Result};
use crate::blob::{location, redacted};
use crate::dataset::Dataset;
use crate::feature::Features;
use crate::layout::splits;
use crate::shard::{CARD, ColumnChange, KeptRecords, MANIFEST, Manifest, ShardEntry};
use crate::storage::Context;
use crate::write::check_readable;
use crate::write::old_splits::open_split;
use crate::write::stage::{Append, Changes, Growth, IfExists, Stage};
use crate::write::staged_names::StagedNames;

/// A stored dataset that is held for a change of its columns.
pub struct ColumnTarget {
    pub(super) splits: Vec<StoredSplit>,
    manifest: Manifest,
    /// The new entry of each shard that has a tail, by its path.
    grown: HashMap<String, ShardEntry>,
    appends: Vec<Append>,
    pub(super) staged_names: StagedNames,
    pub(super) stage: Stage,
}

pub(super) struct StoredSplit {
    pub(super) name: String,
    pub(super) dataset: Dataset,
    /// In the order of the rows.
    pub(super) shards: Vec<ShardEntry>,
}

impl std::fmt::Debug for ColumnTarget {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "ColumnTarget({})", self.stage.folder())
    }
}

impl ColumnTarget {
    /// Locks the dataset at `path`, and completes a change that was interrupted.
    pub fn take(path: impl AsRef<Path>, context: &Context) -> Result<Self> {
        let path = location(path.as_ref())?;
        let not_ours = || {
            let why = format!(
                "there is no dataset here that reelset wrote (no {MANIFEST}); to make one, run \
                 reelset build or reelset cast"
            );
            Error::not_found(why).in_file(redacted(path))
        };
        if !Stage::has_dataset(path, context)? {
            return Err(not_ours());
        }
        let stage = Stage::enter(path, IfExists::Extend, None, true, context)?;
        StagedNames::discard_abandoned(&stage)?;
        let manifest =
            stage.previous().filter(|old| !old.shards.is_empty()).ok_or_else(not_ours)?.clone();
        let mut splits = Vec::new();
        for name in manifest.splits() {
            splits.push(StoredSplit::open(name, &manifest, &stage)?);
        }
        let staged_names = StagedNames::new();
        Ok(Self {
            splits,
            manifest,
            grown: HashMap::new(),
            appends: Vec::new(),
            staged_names,
            stage,
        })
    }

    /// The columns that the dataset has.
    pub fn features(&self) -> &Features {
        self.splits[0].dataset.features()
    }

    /// The index of the split that is named, or else of the only one, or else of `train`.
    pub(super) fn find_split(&self, name: Option<&str>) -> Result<usize> {
        let names: Vec<_> = self.splits.iter().map(|split| split.name.clone()).collect();
        let wanted = match (name, &names[..]) {
            (Some(name), _) if !names.iter().any(|own| own == name) => {
                splits::only_synonym(name, &names).unwrap_or(name)
            }
            (Some(name), _) => name,
            (None, [only]) => only,
            (None, _) => splits::TRAIN,
        };
        names.iter().position(|name| name == wanted).ok_or_else(|| {
            let why = format!(
                "there is no split {wanted:?}; choose one of {} with --split or split=",
                names.join(", ")
            );
            Error::not_found(why).in_file(self.stage.folder())
        })
    }

    /// Makes a change that needs no values.
    pub(crate) fn change(mut self, change: &ColumnChange) -> Result<()> {
        self.stage.set_job(&format!("{change:?}"));
        if self.stage.is_published() {
            return Ok(());
        }
        let features = self.features_after(change)?;
        if features == *self.features() {
            return Ok(());
        }
        for split in 0..self.splits.len() {
            SplitGrower::new(split, change).finish(&mut self)?;
        }
        self.publish(&features).map(drop)
    }

    /// The columns after a change, if a dataset can have them.
    pub(super) fn features_after(&self, change: &ColumnChange) -> Result<Features> {
        let features = change.apply(self.features()).and_then(|features| {
            check_readable(&features, self.stage.context())?;
            Ok(features)
        });
        features.map_err(|error| error.in_file(self.stage.folder()))
    }

    pub(super) fn add_tail(&mut self, append: Append, entry: ShardEntry) {
        self.appends.push(append);
        self.grown.insert(entry.path.clone(), entry);
    }

    /// Appends the tails, and gives the sum of their sizes.
    pub(super) fn publish(&mut self, features: &Features) -> Result<u64> {
        let mut manifest = self.manifest.clone();
        let mut added_bytes = 0;
        for entry in &mut manifest.shards {
            if let Some(grown) = self.grown.remove(&entry.path) {
                added_bytes += grown.size - entry.size;
                *entry = grown;
            }
        }
        let card = self.stage.read_published(CARD)?.unwrap_or_default();
        let kept = KeptRecords {
            card: String::from_utf8_lossy(&card).into_owned(),
            manifest: self.manifest.clone(),
        };
        let marker = self.staged_names.next();
        self.stage.write(&marker, &serde_json::to_vec(&kept).map_err(Error::invalid)?)?;
        let growth = Some(Growth { marker, appends: std::mem::take(&mut self.appends) });
        self.stage.publish_changes(Changes { growth, ..Changes::default() }, features, manifest)?;
        Ok(added_bytes)
    }
}

impl Drop for ColumnTarget {
    fn drop(&mut self) {
        // A journal is completed by the next writer, which needs the files.
        if !self.stage.may_have_journal() {
            let _ = self.staged_names.discard_own(&self.stage);
        }
    }
}

impl StoredSplit {
    fn open(name: &str, manifest: &Manifest, stage: &Stage) -> Result<Self> {
        let dataset = open_split(stage, name)?;
        let count = manifest.shards.iter().filter(|shard| shard.split == name).count();
        let Some(shards) = dataset.listed_shards().filter(|shards| shards.len() == count) else {
            let why = format!(
                "the split {name:?} is not made of the shards that {MANIFEST} lists, so its columns \
                 cannot be changed in place; copy the dataset with reelset cast first"
            );
            return Err(Error::invalid(why).in_file(stage.folder()));
        };
        if let Some(shard) = shards.iter().find(|shard| stage.movable_size(&shard.path).is_none()) {
            let why = format!(
                "{} lies in a folder that is a link, and may be another dataset's",
                shard.path
            );
            return Err(Error::denied(why).in_file(stage.folder()));
        }
        let shards = shards.into_iter().cloned().collect();
        Ok(Self { name: name.to_owned(), dataset, shards })
    }
}
