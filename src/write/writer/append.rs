//! Rows that join those of a dataset.
//!
//! The dataset's columns stand, and no old shard changes: the rows go into new shards, which are
//! numbered after the old ones. A command that was killed once its rows were published finds them
//! there when it runs again, and does not add them twice.

use std::path::Path;

use super::DatasetWriter;
use super::finish::list_shards;
use super::split::StagedShard;
use crate::base::{Error, Result};
use crate::blob::location;
use crate::dataset::keeps_class_numbers;
use crate::feature::{FeatureType, Features};
use crate::layout::splits;
use crate::shard::Manifest;
use crate::write::old_splits::OldSplits;
use crate::write::stage::Stage;
use crate::write::{WriteOptions, check_readable};

/// The columns of the dataset that is there, with the classes that `given` lists after its own.
pub(super) fn features_to_append(stage: &Stage, given: Features) -> Result<Features> {
    if stage.previous().is_none() {
        check_readable(&given, stage.context())?;
        return Ok(given);
    }
    let mut features = OldSplits::read(stage)?.into_features()?;
    for (name, new) in given.iter() {
        let refusal = |error: Error| error.during("cannot append").in_column(name);
        let (_, old) = features
            .find(name)
            .map_err(|error| refusal(error.followed_by("; add it with add_columns first")))?;
        check_same_files(new, old).map_err(refusal)?;
        if keeps_class_numbers(new, old) {
            continue;
        }
        if !keeps_class_numbers(old, new) || old.data_type() != new.data_type() {
            let why = "its classes have other numbers than the dataset's; list the dataset's first";
            return Err(refusal(Error::invalid(why)));
        }
        features.insert(name, new.clone());
    }
    Ok(features)
}

/// Any file can be cast to any feature, so a column of another kind would be stored unnoticed.
pub(super) fn check_same_files(new: &FeatureType, old: &FeatureType) -> Result<()> {
    match (new, old) {
        (FeatureType::File(one), FeatureType::File(other)) if one.name() != other.name() => {
            Err(Error::invalid(format!("it is {new} here, and {old} in the dataset")))
        }
        (FeatureType::List(new), FeatureType::List(old)) => {
            check_same_files(new.item(), old.item())
        }
        _ => Ok(()),
    }
}

impl DatasetWriter {
    /// Whether a writer with these options would take its columns from a dataset in `out`.
    #[doc(hidden)]
    pub fn would_append(out: impl AsRef<Path>, options: &WriteOptions) -> Result<bool> {
        Ok(options.append && Stage::has_dataset(location(out.as_ref())?, &options.context)?)
    }

    /// The columns that rows are cast to, as far as they are known before the first row.
    #[doc(hidden)]
    pub fn features(&self) -> &Features {
        &self.features
    }

    pub(super) fn publish_appended(
        &mut self,
        mut manifest: Manifest,
        written: Vec<(String, Vec<StagedShard>)>,
    ) -> Result<()> {
        if self.stage.is_published()
            && written.iter().all(|(split, shards)| ends_with(&manifest, split, shards))
        {
            tracing::warn!(
                "an interrupted run has appended these rows, so they are not added again"
            );
            return Ok(());
        }
        let mut moves = std::mem::take(&mut self.external_files).list_in(&mut manifest);
        for (split, shards) in written {
            // A shard has no rows only if its split has none, and then it just holds the schema.
            if manifest.shards.iter().all(|old| old.split != split || old.rows == 0) {
                manifest.shards.retain(|old| old.split != split);
            } else if !has_rows(&shards) {
                continue;
            }
            moves.extend(list_shards(&mut manifest, &split, shards)?);
        }
        manifest.shards.sort_by(|a, b| splits::rank(&a.split).cmp(&splits::rank(&b.split)));
        self.stage.publish(moves, &self.features, manifest).map(drop)
    }
}

fn has_rows(shards: &[StagedShard]) -> bool {
    shards.iter().any(|shard| shard.summary.rows > 0)
}

/// Whether these are the last shards of a split.
fn ends_with(manifest: &Manifest, split: &str, shards: &[StagedShard]) -> bool {
    let old = manifest.shards.iter().filter(|old| old.split == split).map(|old| &old.checksum);
    let new = shards.iter().map(|shard| &shard.summary.checksum);
    !has_rows(shards) || old.rev().take(shards.len()).eq(new.rev())
}
