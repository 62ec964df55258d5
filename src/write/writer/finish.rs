//! The end of a write: the shards get their names, and the manifest lists them.
//!
//! `replace` then adds what stays of the old dataset. If the writer is dropped before a journal is
//! written, it discards its staged files.

use super::DatasetWriter;
use super::split::StagedShard;
use crate::base::{Error, Result};
use crate::layout::splits;
use crate::shard::{Manifest, ShardEntry, shard_name};
use crate::write::stage::Move;
use crate::write::{NewSplits, Scope, publish_splits};

impl DatasetWriter {
    /// Writes the card and the manifest, and makes the dataset appear.
    pub fn finish(mut self) -> Result<()> {
        if self.splits.is_empty() {
            self.add_split(splits::TRAIN)?;
        }
        self.fit_old_splits()?;
        let mut splits = Vec::new();
        let split_names: Vec<_> = self.splits.keys().cloned().collect();
        for (split_index, split) in split_names.into_iter().enumerate() {
            let mut shards = self.finish_split(&split)?;
            self.link_first_copies(split_index, &mut shards)?;
            splits.push((split, shards));
        }
        match self.stage.previous() {
            Some(old) if self.options.append => self.publish_appended(old.clone(), splits)?,
            _ => self.publish_new(splits)?,
        }
        self.repeats.warn();
        self.links.warn();
        Ok(())
    }

    fn publish_new(&mut self, splits: Vec<(String, Vec<StagedShard>)>) -> Result<()> {
        let mut manifest = Manifest::new(Vec::new());
        let mut moves = std::mem::take(&mut self.external_files).list_in(&mut manifest);
        for (split, shards) in splits {
            moves.extend(list_shards(&mut manifest, &split, shards)?);
        }
        let new = NewSplits {
            moves,
            manifest,
            features: &self.features,
            links: std::mem::take(&mut self.links.inward),
            // A later write may link to them, from a dataset that was opened before this one.
            keeps_old_files: self.options.link,
        };
        let scope = if self.options.keeps_other_splits { Scope::Splits } else { Scope::Dataset };
        publish_splits(&self.stage, new, scope).map(drop)
    }

    /// A split with no rows gets one empty shard, which holds its schema.
    fn finish_split(&mut self, split: &str) -> Result<Vec<StagedShard>> {
        if self.splits[split].finished.is_empty() {
            self.open_shard(split)?;
        }
        let writer = &mut self.splits[split];
        writer.close_shard()?;
        Ok(std::mem::take(&mut writer.finished))
    }
}

/// Numbers a split's shards after those that `manifest` has, adds them to it, and gives their moves.
pub(super) fn list_shards(
    manifest: &mut Manifest,
    split: &str,
    shards: Vec<StagedShard>,
) -> Result<Vec<Move>> {
    let first = manifest.shards.iter().filter(|shard| shard.split == split).count();
    // The old shards keep their names, so those that join them cannot tell the count.
    let count = (first == 0).then_some(shards.len());
    let mut moves = Vec::new();
    for (index, StagedShard { staged_name, summary }) in (first..).zip(shards) {
        let target = shard_name(split, index, count);
        if first > 0 && manifest.shards.iter().any(|old| old.path == target) {
            let why = format!("cannot append: the dataset's shards are misnumbered at {target}");
            return Err(Error::invalid(why));
        }
        moves.push(Move { staged: staged_name, target: target.clone(), size: summary.size });
        manifest.shards.push(ShardEntry::new(target, split, summary));
    }
    Ok(moves)
}

impl Drop for DatasetWriter {
    fn drop(&mut self) {
        self.splits.clear();
        // A journal is completed by the next writer, which needs the files.
        if !self.stage.may_have_journal() {
            let _ = self.staged_names.discard_own(&self.stage);
        }
    }
}
