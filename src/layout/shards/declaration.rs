//! What a dataset's folder says about itself, in its card and its manifest.
//!
//! The card's patterns decide which files make each split. If it has none, the splits of the
//! manifest do, each with the pattern that reelset names its shards by. A damaged manifest counts
//! as none, since the shards can be read without it. While the shards grow, the old card and
//! manifest count, which the writer keeps in the folder's marker.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::FilesBySplit;
use crate::base::{Error, ErrorKind, Limit, Result};
use crate::blob::Blob;
use crate::feature::Features;
use crate::layout::card::{
    CONFIG_FILE, Card, CardConfig, DEFAULT_CONFIG, SplitPatterns, is_empty_split, own_pattern,
    read_old_info,
};
use crate::layout::contents::Splits;
use crate::layout::lister::Lister;
use crate::layout::paths::joined;
use crate::layout::patterns::{has_open_bracket, has_wildcards};
use crate::shard::{CARD, FoundManifest, KeptRecords, MANIFEST, Manifest, UNFINISHED, path_in};
use crate::storage::{Context, Folder};

/// What a folder declares for one of its configs.
pub(in crate::layout) struct Declaration<'a> {
    pub(in crate::layout) root: &'a Folder,
    pub(in crate::layout) found_manifest: FoundManifest,
    pub(in crate::layout) config: CardConfig,
    /// The file that lists the configs, as messages name it.
    config_file: String,
    pub(in crate::layout) has_other_configs: bool,
    pub(super) features: Option<Features>,
    /// How many rows the card gives each split.
    pub(super) row_counts: HashMap<String, u64>,
    pub(super) context: &'a Context,
    is_from_kept_records: bool,
}

/// The files that the declared patterns match.
pub(in crate::layout) struct DeclaredFiles {
    pub(in crate::layout) by_split: FilesBySplit,
    missing: Vec<MissingFile>,
}

/// A file that the card names without wildcards, and that is not there.
struct MissingFile {
    split: String,
    path: String,
}

/// Refuses a folder that a build is writing, or was writing when it was interrupted.
pub(in crate::layout) fn check_finished(root: &Folder) -> Result<()> {
    match open_marker(root)? {
        Some(_) => Err(unfinished(root)),
        None => Ok(()),
    }
}

fn open_marker(root: &Folder) -> Result<Option<Blob>> {
    // This is a dataset's first read, so a refusal is about all of it.
    root.try_open(UNFINISHED).map_err(|error| error.only_in_file(root))
}

fn unfinished(root: &Folder) -> Error {
    let why = "this dataset is unfinished: its build is running or was interrupted; run it again";
    Error::invalid(why).in_file(root)
}

/// As [`check_finished`], but a folder whose shards are growing gives its old records.
fn find_kept_records(root: &Folder, context: &Context) -> Result<Option<KeptRecords>> {
    let Some(marker) = open_marker(root)? else { return Ok(None) };
    if marker.is_empty() || marker.len() > context.limits().get(Limit::HeaderBytes) {
        return Err(unfinished(root));
    }
    serde_json::from_slice(&marker.read_all()?).map(Some).map_err(|_| unfinished(root))
}

/// Reads a folder's manifest. Damage to it is kept for `verify` to report, and is no error here.
pub(in crate::layout) fn find_manifest(root: &Folder, context: &Context) -> Result<FoundManifest> {
    match Manifest::read(root, context) {
        Ok(manifest) => Ok(manifest.map(|manifest| Ok(Arc::new(manifest)))),
        Err(error) if error.kind() == ErrorKind::Corrupt => Ok(Some(Err(error))),
        Err(error) => Err(error),
    }
}

impl<'a> Declaration<'a> {
    pub(in crate::layout) fn read(
        root: &'a Folder,
        config: Option<&str>,
        context: &'a Context,
    ) -> Result<Self> {
        root.look_ahead(&[UNFINISHED, MANIFEST, CARD, CONFIG_FILE]);
        if let Some(kept) = find_kept_records(root, context)? {
            return Self::of_records(Some(kept), root, config, context);
        }
        let declaration = Self::read_unfinished(root, config, context)?;
        // A writer may have begun meanwhile, and replaced the card but not yet the manifest.
        if root.local_path().is_some()
            && let Some(kept) = find_kept_records(root, context)?
        {
            return Self::of_records(Some(kept), root, config, context);
        }
        Ok(declaration)
    }

    /// As [`read`](Self::read), for a folder that the caller's own build has marked as unfinished.
    pub(in crate::layout) fn read_unfinished(
        root: &'a Folder,
        config: Option<&str>,
        context: &'a Context,
    ) -> Result<Self> {
        Self::of_records(None, root, config, context)
    }

    fn of_records(
        kept: Option<KeptRecords>,
        root: &'a Folder,
        config: Option<&str>,
        context: &'a Context,
    ) -> Result<Self> {
        let is_from_kept_records = kept.is_some();
        let (found_manifest, (card, replaced_keys)) = match kept {
            Some(kept) => {
                (Some(Ok(Arc::new(kept.manifest))), (Card::parse(&kept.card)?, Vec::new()))
            }
            None => (find_manifest(root, context)?, Card::read(root, context)?),
        };
        let file_of = |key: &str| {
            let is_replaced = replaced_keys.iter().any(|replaced| replaced == key);
            path_in(root, if is_replaced { CONFIG_FILE } else { CARD })
        };
        let config_file = file_of("configs");
        let config = card.config(config).map_err(|error| error.in_file(&config_file))?;
        let features = if card.describes(&config.name) {
            card.features(&config.name).map_err(|error| error.in_file(file_of("dataset_info")))?
        } else {
            read_old_info(root, &config.name, context)?
        };
        Ok(Self {
            root,
            found_manifest,
            row_counts: card.row_counts(&config.name),
            config,
            config_file,
            has_other_configs: card.has_several_configs(),
            features,
            context,
            is_from_kept_records,
        })
    }

    /// Whether a writer is appending to the shards that the manifest lists, or was when it stopped.
    pub(super) fn is_growing(&self) -> Result<bool> {
        if self.is_from_kept_records || self.root.local_path().is_none() {
            return Ok(self.is_from_kept_records);
        }
        let kept = find_kept_records(self.root, self.context)?;
        Ok(kept.is_some_and(|kept| Some(&kept.manifest) == self.manifest()))
    }

    pub(in crate::layout) fn manifest(&self) -> Option<&Manifest> {
        match &self.found_manifest {
            Some(Ok(manifest)) => Some(manifest),
            _ => None,
        }
    }

    /// Whether the card names this very file, without wildcards.
    pub(super) fn spells_out(&self, name: &str) -> bool {
        let splits = self.config.data_files.iter().flatten();
        let mut patterns = splits.flat_map(|split| &split.patterns);
        patterns.any(|pattern| joined(&self.config.data_dir, pattern) == name)
    }

    fn patterns(&self) -> Option<Vec<SplitPatterns>> {
        let listed = self.config.data_files.clone();
        // The manifest says nothing of a config that has a folder of its own.
        let Some(manifest) = self.manifest().filter(|_| self.config.data_dir.is_empty()) else {
            return listed;
        };
        let own = |split: &str| SplitPatterns {
            split: split.to_owned(),
            patterns: vec![own_pattern(split)],
        };
        let Some(mut splits) = listed else {
            return Some(manifest.splits().into_iter().map(own).collect());
        };
        // The cards that reelset writes leave out the splits that have no rows.
        for (index, split) in manifest.splits().into_iter().enumerate() {
            if self.config.name == DEFAULT_CONFIG
                && is_empty_split(manifest, split)
                && splits.iter().all(|listed| listed.split != split)
            {
                splits.insert(index.min(splits.len()), own(split));
            }
        }
        Some(splits)
    }

    /// The files of each split, or `None` if neither the card nor the manifest lists any.
    pub(in crate::layout) fn files(&self, lister: &mut Lister) -> Result<Option<DeclaredFiles>> {
        let Some(splits) = self.patterns() else { return Ok(None) };
        let in_card = |error: Error| error.in_file(&self.config_file);
        let mut by_split = FilesBySplit::new();
        let mut missing = Vec::new();
        for SplitPatterns { split, patterns } in splits {
            let files = by_split.entry(split.clone()).or_default();
            for pattern in patterns {
                let path = joined(&self.config.data_dir, &pattern);
                let found = lister.matches(&path).map_err(in_card)?;
                if found.is_empty() && has_open_bracket(&pattern) {
                    let why = format!("{pattern:?} matches no file, and nothing closes its [");
                    return Err(in_card(Error::invalid(why)));
                }
                if found.is_empty() && !has_wildcards(&pattern) {
                    let path = path_in(self.root, &path);
                    missing.push(MissingFile { split: split.clone(), path });
                }
                files.extend(found);
            }
            // A file that two patterns match is read once.
            let mut seen = HashSet::new();
            files.retain(|file| seen.insert(file.entry.name.clone()));
        }
        Ok(Some(DeclaredFiles { by_split, missing }))
    }
}

impl DeclaredFiles {
    /// Refuses each split that lacks a file which the card names, unless it is refused already.
    pub(in crate::layout) fn refuse_incomplete(self, splits: &mut Splits) {
        for MissingFile { split, path } in self.missing {
            if !matches!(splits.get(&split), Some(Err(_))) {
                let why =
                    format!("this file is missing; the card lists it for the split {split:?}");
                splits.insert(split, Err(Error::not_found(why).in_shard(path)));
            }
        }
    }
}
