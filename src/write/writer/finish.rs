//! The end of a write: the shards get their names, and the manifest lists them.
//!
//! The new manifest starts from what stays of the old one. If the writer is dropped before the
//! journal is written, it discards its staged files.

use super::DatasetWriter;
use super::split::StagedShard;
use crate::base::{ErrorKind, Result};
use crate::layout::splits;
use crate::shard::{Manifest, ShardEntry, shard_name};
use crate::write::stage::Move;

impl DatasetWriter {
    /// Writes the card and the manifest, and makes the dataset appear.
    pub fn finish(mut self) -> Result<()> {
        if self.splits.is_empty() {
            self.add_split(splits::TRAIN)?;
        }
        self.fit_old_splits()?;
        let mut manifest = self.kept_manifest();
        let mut moves = std::mem::take(&mut self.external_files);
        manifest.files.extend(moves.iter().map(|file| file.target.clone()));

        let split_names: Vec<_> = self.splits.keys().cloned().collect();
        for split in &split_names {
            let shards = self.finish_split(split)?;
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
        manifest.shards.sort_by_key(|shard| splits::rank(&shard.split).0);
        self.publish(moves, &manifest)
    }

    /// What stays of the dataset that was there.
    fn kept_manifest(&self) -> Manifest {
        let mut manifest = Manifest::new(Vec::new());
        let Some(old) = self.stage.previous() else { return manifest };
        if self.options.keeps_other_splits {
            let kept = old.shards.iter().filter(|shard| !self.splits.contains_key(&shard.split));
            manifest.shards = kept.cloned().collect();
        }
        // Rows that stay, and new links, may lead to the files that were there.
        if self.options.link || !manifest.shards.is_empty() {
            manifest.files = old.files.clone();
        }
        manifest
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

    fn publish(&mut self, moves: Vec<Move>, manifest: &Manifest) -> Result<()> {
        // From here an interrupted step is completed by the next writer, which needs the files.
        self.owns_staged_files = false;
        let published = self.stage.publish(moves, &self.features, manifest);
        if let Err(error) = &published {
            // These are refusals, which leave no journal.
            self.owns_staged_files = matches!(
                error.kind(),
                ErrorKind::AlreadyExists | ErrorKind::Cancelled | ErrorKind::Invalid
            );
        }
        published
    }
}

impl Drop for DatasetWriter {
    fn drop(&mut self) {
        self.splits.clear();
        if self.owns_staged_files {
            let _ = self.staged_names.discard_own(&self.stage);
        }
    }
}
