//! Whether the shards among some files are the dataset, or strays among its videos.
//!
//! One stray file must not decide, in either direction: neither a teaser among shards, nor a table of
//! statistics among videos. The cheap signs are tried first, so that a repo's archives are opened
//! only where nothing else tells.

use std::collections::HashSet;

use super::Request;
use super::probe::ShardProbe;
use crate::base::Result;
use crate::blob::has_extension;
use crate::layout::archives::{FileTree, MountPoint, is_archive_name};
use crate::layout::findings::Findings;
use crate::layout::lister::ListedFile;
use crate::layout::media_folder::{is_sound_name, is_video_name};
use crate::layout::paths::folder_and_file;
use crate::layout::samples::stem;
use crate::layout::splits::{is_numbered_shard, split_in, split_of_word};
use crate::layout::{shards, tables};
use crate::metadata::parquet_names_files;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Shards,
    /// The shards are metadata tables, whose rows name files.
    Tables,
    /// The shards, if there are any, are strays.
    Files,
}

impl Request<'_> {
    /// Whether the caller has said how to read a table that names files.
    pub(super) fn has_table_options(&self) -> bool {
        let options = self.metadata;
        options.table_option().is_some()
            || options.split_column.is_some()
            || options.columns.keys().any(|name| !options.inherited.contains(name))
    }

    /// `tree` has the `shards` and the files around them. Its archives may be mounted on the way.
    pub(super) fn kind_of(
        &self,
        shards: &[ListedFile],
        tree: &mut FileTree,
        findings: &mut Findings,
    ) -> Result<Kind> {
        let Some(first) = shards.first() else { return Ok(Kind::Files) };
        let has_metadata = tree.visible_names().any(tables::is_metadata_name);
        let is_media = |name: &str| {
            is_archive_name(name)
                || if has_metadata {
                    tables::is_telling(name)
                        || (self.metadata.asks_for_sound() && is_sound_name(name))
                } else {
                    is_footage(name)
                }
        };
        let media = tree.visible_names().filter(|name| is_media(name)).count();
        let is_numbered = shards.iter().any(|file| is_numbered_shard(&file.name));
        if has_metadata && media > 0 && !is_numbered {
            return Ok(Kind::Files);
        }
        if self.has_table_options() && self.names_files(first)? {
            return Ok(Kind::Tables);
        }
        if has_metadata && !is_numbered && tree.visible_names().any(is_sound_name) {
            findings.notes.push(
                "the Parquet or Arrow files give the rows as they are; --column audio=audio takes \
                 the sound that they name"
                    .to_owned(),
            );
        }
        if media == 0 || is_numbered {
            return Ok(Kind::Shards);
        }

        let has_archives = tree.has_archives();
        let is_sure = are_named_as_shards(shards, tree)
            || shards.len() > media
            || (shards.len() == media && !has_archives);
        // As in the first release, a build copies these, and does not store the videos that they name.
        let is_copied =
            |file: &ListedFile| file.name.starts_with("data/") || file.name.contains("-00000");
        let may_store = self.is_build() && !shards.iter().any(is_copied);
        if is_sure && !may_store {
            return Ok(Kind::Shards);
        }
        let probe = ShardProbe::of(shards::shard_file(first), self.context)?;
        let is_plain_table = may_store && !probe.holds_files;
        if is_plain_table && !probe.names_any_video() && are_indexes_of_tars(shards, tree) {
            return Ok(Kind::Files);
        }
        let may_be_table = may_store && self.names_files(first)?;
        let mut is_naming =
            probe.names_some_of(footage(tree)) || (has_archives && probe.names_any_video());
        if !is_naming && has_archives && (may_be_table || !is_sure) {
            tree.mount_archives(MountPoint::OwnFolder, |_| true, self.context, findings)?;
            is_naming = probe.names_some_of(footage(tree));
        }
        // As in the first release, a build stores the videos, and not their names alone.
        if is_naming && is_plain_table && !may_be_table {
            findings.notes.push(format!(
                "{} names the videos, but is not joined to them; --column NAME=video or \
                 --file-name says which column names them",
                first.name
            ));
            return Ok(Kind::Files);
        }
        let videos = footage(tree).count();
        let weight = if probe.holds_files { probe.rows * shards.len() } else { shards.len() };
        Ok(if is_naming && may_be_table {
            Kind::Tables
        } else if is_naming || is_sure || weight >= videos {
            Kind::Shards
        } else {
            Kind::Files
        })
    }

    /// Whether a shard's header is that of a metadata table.
    fn names_files(&self, file: &ListedFile) -> Result<bool> {
        if !has_extension(&file.name, &["parquet"]) {
            return Ok(false);
        }
        parquet_names_files(&file.folder.open(&file.name)?, self.metadata, self.context.limits())
    }
}

/// A GIF is more often an illustration than data, so it has no say here.
fn is_footage(name: &str) -> bool {
    is_video_name(name) && !has_extension(name, &["gif"])
}

fn footage(tree: &FileTree) -> impl Iterator<Item = &str> + Clone {
    tree.visible_names().filter(|name| is_footage(name))
}

/// Whether each shard lies beside a tar of its name, as video2dataset leaves them. The tars then hold
/// the samples, and the shards only say where those were downloaded from.
fn are_indexes_of_tars(shards: &[ListedFile], tree: &FileTree) -> bool {
    let tars = tree.visible_names().filter(|name| has_extension(name, &["tar"]));
    let stems: HashSet<&str> = tars.map(stem).collect();
    shards.iter().all(|file| stems.contains(stem(&file.entry.name)))
}

/// Whether the shards have names that the media lack: those of splits, or the folder `data`.
fn are_named_as_shards(shards: &[ListedFile], tree: &FileTree) -> bool {
    let media = || tree.visible_names().filter(|name| is_footage(name) || is_archive_name(name));
    let is_split = |file: &ListedFile| {
        let (folders, file) = folder_and_file(&file.name);
        let unnumbered = stem(file).trim_end_matches(|c| matches!(c, '0'..='9' | '-' | '_'));
        let is_numbered = file.contains("-of-") && split_in(file).is_some();
        is_numbered
            || folders.split('/').chain([unnumbered]).any(|part| split_of_word(part).is_some())
    };
    let has_keyword = |name: &str| name.split('/').any(|part| split_in(part).is_some());
    let in_data = shards.iter().filter(|file| file.name.starts_with("data/")).count();
    (shards.iter().any(is_split) && !media().any(has_keyword))
        || (in_data > 1 && !media().any(|name| name.starts_with("data/")))
}
