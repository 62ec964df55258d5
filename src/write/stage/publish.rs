//! Turning staged files into the folder's dataset.
//!
//! The card and the manifest are staged too, and a [`Journal`] lists all that must move or go.
//! Writing that journal is the commit: before it the old dataset stands, and after it the new one
//! is completed by this writer or by the next.

use std::collections::HashSet;

use super::journal::{Journal, Move};
use super::{JOURNAL, Stage, listed_files, lock, staged_path};
use crate::base::{Error, ErrorKind, Result};
use crate::feature::Features;
use crate::layout::card;
use crate::shard::{CARD, FORMAT_VERSION, MANIFEST, Manifest};

impl Stage {
    /// Makes the staged files, a card and `manifest` the folder's dataset.
    pub(crate) fn publish(
        &self,
        files: Vec<Move>,
        features: &Features,
        manifest: &Manifest,
    ) -> Result<()> {
        self.try_publish(files, features, manifest).map_err(|error| error.in_file(&self.location))
    }

    fn try_publish(
        &self,
        files: Vec<Move>,
        features: &Features,
        manifest: &Manifest,
    ) -> Result<()> {
        let journal = self.prepare_journal(files, features, manifest)?;
        self.commit_journal(&journal)?;
        journal.replay(self)
    }

    /// Stages the card and the manifest, and lists what is left to do.
    pub(super) fn prepare_journal(
        &self,
        files: Vec<Move>,
        features: &Features,
        manifest: &Manifest,
    ) -> Result<Journal> {
        let ours = self.previous_files();
        self.check_targets_are_free(&files, &ours)?;

        // The card goes first: its row counts make `datasets` refuse a part of the shards.
        let mut moves = vec![self.put(CARD, self.render_card(features, manifest)?.as_bytes())?];
        moves.extend(files);
        moves.push(self.put(MANIFEST, manifest.to_json().as_bytes())?);

        let kept: HashSet<&str> = listed_files(manifest).chain([CARD, MANIFEST]).collect();
        let mut removals: Vec<_> = ours.difference(&kept).map(|name| name.to_string()).collect();
        removals.sort_unstable();
        Ok(Journal { version: FORMAT_VERSION, job: self.job.clone(), moves, removals })
    }

    /// Refuses to replace a file that is not ours, or to need a folder where such a file is.
    fn check_targets_are_free(&self, files: &[Move], ours: &HashSet<&str>) -> Result<()> {
        let needed = files.iter().flat_map(|file| with_parent_folders(&file.target));
        let foreign = needed.filter(|name| self.present.contains(*name) && !ours.contains(name));
        if let Some(name) = foreign.min() {
            let why = format!("{name} is in the way, and reelset did not write it");
            return Err(Error::new(ErrorKind::AlreadyExists, why));
        }
        Ok(())
    }

    /// The new card, which keeps the prose of the one that is there.
    fn render_card(&self, features: &Features, manifest: &Manifest) -> Result<String> {
        let Some(old_card) = self.read_published(CARD)? else {
            return card::render(features, manifest, None);
        };
        let Ok(old_card) = std::str::from_utf8(&old_card) else {
            return Err(Error::invalid(format!("{CARD} is not UTF-8")));
        };
        card::render(features, manifest, Some(old_card))
    }

    /// Writes the journal, unless another writer has one there or has published since we entered.
    pub(super) fn commit_journal(&self, journal: &Journal) -> Result<()> {
        self.check_still_valid(journal)?;
        self.context.cancel().check()?;
        let content = serde_json::to_vec(journal).map_err(Error::invalid)?;
        match self.destination.write_new(&staged_path(JOURNAL), &content) {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Err(lock::busy()),
            Err(error) => return Err(error),
        }
        // With no lock, another writer may have published and left between the check and the write.
        if let Err(error) = self.check_still_valid(journal) {
            self.destination.remove(&staged_path(JOURNAL))?;
            return Err(error);
        }
        Ok(())
    }

    fn check_still_valid(&self, journal: &Journal) -> Result<()> {
        if Manifest::read(&self.folder(), &self.context)? != self.previous {
            let why = "another build finished here in the meantime";
            return Err(Error::new(ErrorKind::AlreadyExists, why));
        }
        journal.check(&self.staged_sizes()?)
    }
}

/// For `a/b/c`, that is `a`, `a/b` and `a/b/c`.
fn with_parent_folders(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(slash, _)| &path[..slash]).chain([path])
}
