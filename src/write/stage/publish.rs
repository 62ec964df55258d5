//! Turning staged files into the folder's dataset.
//!
//! The card and the manifest are staged too, and a [`Journal`] lists all that must move or go.
//! Writing that journal is the commit: before it the old dataset stands, and after it the new one
//! is completed by this writer or by the next.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering;

use super::journal::{GROWTH_VERSION, Journal, Move, Relocation};
use super::{Growth, JOURNAL, Stage, lock, staged_path};
use crate::base::{Error, ErrorKind, Limit, Result};
use crate::feature::Features;
use crate::layout::card;
use crate::shard::{CARD, FORMAT_VERSION, MANIFEST, Manifest};
use crate::write::readable::check_card;

/// What a publish does, besides replacing the card and the manifest and removing the old files
/// that the new manifest does not list.
#[derive(Default)]
pub(in crate::write) struct Changes {
    pub(in crate::write) moves: Vec<Move>,
    pub(in crate::write) relocations: Vec<Relocation>,
    /// Files in the folder of replaced splits.
    pub(in crate::write) removals: Vec<String>,
    pub(in crate::write) growth: Option<Growth>,
}

impl Stage {
    /// Makes the staged files, a card and `manifest` the folder's dataset. It returns the manifest
    /// as it was written.
    pub(crate) fn publish(
        &self,
        files: Vec<Move>,
        features: &Features,
        manifest: Manifest,
    ) -> Result<Manifest> {
        let changes = Changes { moves: files, ..Changes::default() };
        self.publish_changes(changes, features, manifest)
    }

    /// As [`publish`](Self::publish). It may move and remove old files too.
    pub(in crate::write) fn publish_changes(
        &self,
        changes: Changes,
        features: &Features,
        mut manifest: Manifest,
    ) -> Result<Manifest> {
        self.carry_file_checks(&changes.moves, &mut manifest);
        self.try_publish(changes, features, &manifest)
            .map_err(|error| error.in_file(&self.location))?;
        Ok(manifest)
    }

    fn try_publish(
        &self,
        changes: Changes,
        features: &Features,
        manifest: &Manifest,
    ) -> Result<()> {
        let journal = self.prepare_journal(changes, features, manifest)?;
        if let Err(error) = self.commit_journal(&journal) {
            // With no lock, another writer may have staged the same card under the same name.
            if self.is_locked() && !self.may_have_journal() {
                let is_record = |file: &&Move| [CARD, MANIFEST].contains(&file.target.as_str());
                for file in journal.moves.iter().filter(is_record) {
                    self.destination.remove(&staged_path(&file.staged))?;
                }
            }
            return Err(error);
        }
        journal.replay(self)
    }

    /// An old file that stays keeps its check. A check that describes no listed file goes.
    fn carry_file_checks(&self, moves: &[Move], manifest: &mut Manifest) {
        let new_sizes: HashMap<_, _> = moves.iter().map(|file| (&file.target, file.size)).collect();
        let mut given = std::mem::take(&mut manifest.file_checks);
        for name in &manifest.files {
            let old = self.previous.as_ref().and_then(|old| old.file_checks.get(name));
            let check = match new_sizes.get(name) {
                // One of another size came with a copy of the old manifest.
                Some(size) => given.remove(name).filter(|check| check.size == *size),
                None => old.cloned().or_else(|| given.remove(name)),
            };
            if let Some(check) = check {
                manifest.file_checks.insert(name.clone(), check);
            }
        }
    }

    /// Stages the card and the manifest, and lists what is left to do.
    pub(super) fn prepare_journal(
        &self,
        changes: Changes,
        features: &Features,
        manifest: &Manifest,
    ) -> Result<Journal> {
        let Changes { moves: files, relocations, mut removals, growth } = changes;
        let ours = self.previous_files();
        self.check_targets_are_free(&files, &ours)?;
        let card = self.render_card(features, manifest)?;
        check_card(&card, features, &self.context)?;
        let json = manifest.to_json();
        self.context.limits().check(
            Limit::HeaderBytes,
            json.len() as u64,
            "the manifest's size",
        )?;

        // The card goes first: its row counts make `datasets` refuse a part of the shards.
        let mut moves = vec![self.put(CARD, card.as_bytes())?];
        moves.extend(files);
        moves.push(self.put(MANIFEST, json.as_bytes())?);
        drop(json);

        let mut kept: HashSet<&str> = manifest.listed_files().chain([CARD, MANIFEST]).collect();
        kept.extend(relocations.iter().map(|file| file.source.as_str()));
        removals.extend(ours.difference(&kept).map(|name| name.to_string()));
        removals.sort_unstable();
        let version = if growth.is_some() { GROWTH_VERSION } else { FORMAT_VERSION };
        Ok(Journal { version, job: self.job.clone(), moves, removals, relocations, growth })
    }

    /// Refuses to replace a file that is not ours, or to need a folder where such a file is.
    fn check_targets_are_free(&self, files: &[Move], ours: &HashSet<&str>) -> Result<()> {
        let needed = files.iter().flat_map(|file| with_parent_folders(&file.target));
        let foreign = needed.filter(|name| self.is_present(name) && !ours.contains(name));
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
        // A request that fails may have been carried out all the same.
        self.may_have_journal.store(true, Ordering::Relaxed);
        match self.destination.write_new(&staged_path(JOURNAL), &content) {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                // A request that was sent again finds the journal that it wrote the first time.
                let is_ours = self.read(JOURNAL)?.is_some_and(|found| found == content);
                self.may_have_journal.store(is_ours, Ordering::Relaxed);
                return Err(lock::busy());
            }
            Err(error) => return Err(error),
        }
        // With no lock, another writer may have published and left between the check and the write.
        if let Err(error) = self.check_still_valid(journal) {
            self.destination.remove(&staged_path(JOURNAL))?;
            // A writer that has read the journal meanwhile still needs the files.
            let is_needed = !self.is_locked() && error.kind() != ErrorKind::AlreadyExists;
            self.may_have_journal.store(is_needed, Ordering::Relaxed);
            return Err(error);
        }
        Ok(())
    }

    fn check_still_valid(&self, journal: &Journal) -> Result<()> {
        if Manifest::read(&self.folder(), &self.context)? != self.previous {
            let why = "another build finished here in the meantime";
            return Err(Error::new(ErrorKind::AlreadyExists, why));
        }
        journal.check(&self.staged_files()?)
    }
}

/// For `a/b/c`, that is `a`, `a/b` and `a/b/c`.
fn with_parent_folders(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(slash, _)| &path[..slash]).chain([path])
}
