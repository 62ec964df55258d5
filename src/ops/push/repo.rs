//! What the repo holds at one commit, and which of that is a push's to replace.
//!
//! A push owns the files that the repo's manifest lists, and the numbered shards of the splits that
//! it brings, whoever wrote those: the card's pattern would take them for more rows. Any other file
//! stays as it is. If one is in the way, the push is refused.

use std::collections::{BTreeMap, HashSet};

use super::source::Source;
use crate::base::{Error, ErrorKind, Result};
use crate::blob::Entry;
use crate::layout::card::{MergedCard, check_writable, merge_into_repo};
use crate::layout::{is_shard_name, some_of};
use crate::remote::Branch;
use crate::shard::{CARD, MANIFEST, Manifest, UNFINISHED, path_in, read_small};
use crate::storage::{Context, FileOrFolder};

/// The default is a repo that does not exist yet.
#[derive(Default)]
pub(super) struct RepoContents {
    pub(super) files: BTreeMap<String, Entry>,
    manifest: Option<Manifest>,
    readme: String,
}

impl RepoContents {
    pub(super) fn read(branch: &Branch, commit: &str, context: &Context) -> Result<Self> {
        let (FileOrFolder::Folder(folder) | FileOrFolder::File { folder, .. }) =
            context.find(&branch.location_at(commit).text())?;
        let files = folder.list()?.into_iter().map(|file| (file.name.clone(), file)).collect();
        check_writable(&folder, true, context)
            .map_err(|error| error.in_file(branch.location("")))?;
        let manifest = match Manifest::read(&folder, context) {
            // The push replaces it. All that is lost is the knowledge of which files were ours.
            Err(error) if error.kind() == ErrorKind::Corrupt => None,
            manifest => manifest?,
        };
        let readme = read_small(&folder, CARD, context)?.unwrap_or_default();
        let readme = String::from_utf8(readme.into())
            .map_err(|_| Error::corrupt("it is not UTF-8").in_file(path_in(&folder, CARD)))?;
        Ok(Self { files, manifest, readme })
    }

    /// The splits of an earlier push that `source` lacks.
    pub(super) fn dropped_splits(&self, source: &Source) -> Vec<&str> {
        let kept = source.manifest.splits();
        let mut splits = self.manifest.as_ref().map(Manifest::splits).unwrap_or_default();
        splits.retain(|split| !kept.contains(split));
        splits
    }

    /// The files that reelset put there.
    pub(super) fn own_files(&self) -> HashSet<&str> {
        let listed = self.manifest.iter().flat_map(Manifest::listed_files);
        // Whatever a manifest says, these are the repo's own.
        listed.filter(|name| !name.starts_with('.') && ![CARD, MANIFEST].contains(name)).collect()
    }

    /// The files that a push of `source` deletes.
    pub(super) fn stale_files(&self, source: &Source) -> Result<Vec<String>> {
        let pushed: HashSet<_> = source.sizes().map(|(name, _)| name).collect();
        let own = self.own_files();
        let splits = source.manifest.splits();
        let mut stale = Vec::new();
        let mut strays = Vec::new();
        for name in self.files.keys().filter(|name| !pushed.contains(name.as_str())) {
            let shard = split_and_rest(name).filter(|(split, _)| splits.contains(split));
            let is_numbered =
                shard.is_some_and(|(_, rest)| rest.starts_with(|c: char| c.is_ascii_digit()));
            if is_numbered || own.contains(name.as_str()) || name == UNFINISHED {
                stale.push(name.clone());
            } else if shard.is_some() {
                strays.push(name.as_str());
            }
        }
        if !strays.is_empty() {
            let why = format!(
                "the repo has shards that reelset did not name, and that would be read as more \
                 rows: {}; move or delete them on the Hub",
                some_of(&strays)
            );
            return Err(Error::new(ErrorKind::AlreadyExists, why));
        }
        Ok(stale)
    }

    /// The card that the repo gets, if the pushed shards are those of `manifest`.
    pub(super) fn card(&self, source: &Source, manifest: &Manifest) -> Result<MergedCard> {
        let own = self.own_files();
        let mut foreign = HashSet::new();
        for name in self.files.keys().filter(|name| !own.contains(name.as_str())) {
            foreign.extend(split_and_rest(name).map(|(split, _)| split));
        }
        for split in self.dropped_splits(source).into_iter().chain(manifest.splits()) {
            foreign.remove(split);
        }
        let is_foreign = |split: &str| foreign.contains(split);
        merge_into_repo(&source.features, manifest, &source.readme, &self.readme, &is_foreign)
    }
}

/// For a shard `data/SPLIT-REST`, those two parts.
fn split_and_rest(name: &str) -> Option<(&str, &str)> {
    let file = name.strip_prefix("data/").filter(|file| !file.contains('/'))?;
    if is_shard_name(file) { file.split_once('-') } else { None }
}
