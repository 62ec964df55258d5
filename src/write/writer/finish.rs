//! The end of a write: the shards get their names, and the manifest lists them.
//!
//! `replace` then adds what stays of the old dataset. If the writer is dropped before a journal is
//! written, it discards its staged files.

use super::DatasetWriter;
use super::split::StagedShard;
use crate::base::Result;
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
        let mut manifest = Manifest::new(Vec::new());
        let mut moves = std::mem::take(&mut self.external_files).list_in(&mut manifest);

        let split_names: Vec<_> = self.splits.keys().cloned().collect();
        for (split_index, split) in split_names.iter().enumerate() {
            let mut shards = self.finish_split(split)?;
            self.link_first_copies(split_index, &mut shards)?;
            let count = shards.len();
            for (index, StagedShard { staged_name, summary }) in shards.into_iter().enumerate() {
                let target = shard_name(split, index, Some(count));
                moves.push(Move {
                    staged: staged_name,
                    target: target.clone(),
                    size: summary.size,
                });
                manifest.shards.push(ShardEntry::new(target, split, summary));
            }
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
        publish_splits(&self.stage, new, scope)?;
        self.repeats.warn();
        self.links.warn();
        Ok(())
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

impl Drop for DatasetWriter {
    fn drop(&mut self) {
        self.splits.clear();
        // A journal is completed by the next writer, which needs the files.
        if !self.stage.may_have_journal() {
            let _ = self.staged_names.discard_own(&self.stage);
        }
    }
}
