//! A folder, a repo, or an archive that the caller named.
//!
//! The patterns of a card or a manifest choose the files and their splits, if there are any.
//! Otherwise the folder is one that `save_to_disk` wrote, or all its files count.

use std::collections::HashSet;
use std::sync::Arc;

use super::files::{Picked, Picker};
use super::kind::Kind;
use super::robot::point_to_inner_robots;
use super::row_splits::CardSplits;
use super::{Contents, Layout, OpenSplits, Request};
use crate::base::Result;
use crate::blob::Listing;
use crate::layout::archives::{FileTree, is_archive_name};
use crate::layout::card::DEFAULT_CONFIG;
use crate::layout::contents::Splits;
use crate::layout::findings::Findings;
use crate::layout::lister::{ListedFile, Lister, normalized};
use crate::layout::media_folder::{is_junk, is_sound_name, is_video_name};
use crate::layout::paths::{folder_prefix, joined};
use crate::layout::shards::{self, Declaration, DeclaredFiles};
use crate::layout::{save_to_disk, splits, tables};
use crate::shard::MANIFEST;
use crate::storage::Folder;

/// One config of a folder, while its layout is decided.
pub(super) struct FolderReader<'a> {
    pub(super) request: &'a Request<'a>,
    pub(super) declaration: &'a Declaration<'a>,
    pub(super) lister: Lister<'a>,
    pub(super) findings: Findings,
    is_archive: bool,
}

impl Request<'_> {
    /// `archive` is the location of the file, if `root` is the top of an archive that the caller named.
    pub(super) fn of_folder(&self, root: &Folder, archive: Option<String>) -> Result<Layout> {
        let output = self.output_prefix(root);
        // A build into its own source has already marked that as unfinished.
        let declaration = match output.as_deref() {
            Some("") => Declaration::read_unfinished(root, self.config, self.context)?,
            _ => Declaration::read(root, self.config, self.context)?,
        };
        if declaration.found_manifest.is_none()
            && let Some(layout) = self.of_robot(root, archive.as_deref())?
        {
            return Ok(layout);
        }
        let mut reader = FolderReader {
            request: self,
            declaration: &declaration,
            lister: Lister::new(root, declaration.manifest()).without(output),
            findings: Findings::default(),
            is_archive: archive.is_some(),
        };
        let contents = match declaration.files(&mut reader.lister)? {
            Some(files) => reader.declared(files)?,
            None => reader.undeclared()?,
        };
        // The ids of a build's tasks have the location of an archive's top.
        let location = archive.filter(|_| !self.is_build()).unwrap_or_else(|| root.location());
        let root = match &contents {
            Contents::Files(files) => files.tree.root.clone(),
            Contents::Shards(_) => root.clone(),
        };
        Ok(Layout { root, location, contents, findings: reader.findings })
    }
}

impl FolderReader<'_> {
    /// A folder whose card or manifest has patterns. A card may pick videos, archives and tables too.
    fn declared(&mut self, declared: DeclaredFiles) -> Result<Contents> {
        let why = match self.declaration.config.data_files {
            Some(_) => "its card lists the files of each split",
            None => "its manifest lists the files of each split",
        };
        let mut seen = HashSet::new();
        let listed = declared.by_split.values().flatten();
        let files = Vec::from_iter(listed.filter(|file| seen.insert(&file.entry.name)).cloned());
        let found_shards = shards::among(&files);
        let is_plain = |name: &str| {
            is_video_name(name)
                || is_archive_name(name)
                || (found_shards.is_empty() && (is_sound_name(name) || tables::is_table_name(name)))
        };
        if files.iter().any(|file| is_plain(&file.name)) || self.request.has_table_options() {
            let entries = Listing::sorted(files.into_iter().map(|file| file.entry));
            let mut tree = self.tree_of(entries.into())?;
            tree.is_picked = true;
            let kind = self.request.kind_of(&found_shards, &mut tree, &mut self.findings)?;
            if kind != Kind::Shards {
                let tables = if kind == Kind::Tables { found_shards } else { Vec::new() };
                return self.declared_files(declared, tree, tables);
            }
        }
        self.request.conclude("shards", why, &mut self.findings);
        let mut splits = shards::checked_splits(&declared.by_split, self.declaration, &self.lister);
        let reason = if why.contains("card") { "the card" } else { "the manifest" };
        self.findings.explain_splits(splits.keys(), reason);
        declared.refuse_incomplete(&mut splits);
        self.note_files_beside_shards(&splits, true)?;
        Ok(self.stored(splits))
    }

    fn declared_files(
        &mut self,
        declared: DeclaredFiles,
        tree: FileTree,
        tables: Vec<ListedFile>,
    ) -> Result<Contents> {
        let card = CardSplits::of(&declared.by_split);
        let rules = &self.declaration.config.rules;
        let picked = Picked { tree, picker: Picker::Card(&card), tables, rules };
        let mut files = self.request.of_files(picked, &mut self.findings)?;
        self.note_unpicked_files(&card, &files.table, &files.tree)?;
        let mut refused = Splits::new();
        declared.refuse_incomplete(&mut refused);
        for (split, outcome) in refused {
            files.refused.extend(outcome.err().map(|error| (split, error)));
        }
        Ok(Contents::Files(Box::new(files)))
    }

    /// A folder that only its files can tell.
    fn undeclared(&mut self) -> Result<Contents> {
        let (request, declaration) = (self.request, self.declaration);
        let folder = &declaration.config.data_dir;
        let is_wanted = |name: &str| {
            !is_junk(name)
                && (shards::is_shard_name(name)
                    || save_to_disk::is_marker(name)
                    || name.strip_suffix(MANIFEST).is_some_and(|folder| folder.ends_with('/')))
        };
        let listed = self.lister.files_in(folder, is_wanted);
        // `save_to_disk` names its own files, so it opens even where the folder cannot be listed.
        let may_be_saved = match &listed {
            Ok(files) => files.iter().any(|file| save_to_disk::is_marker(&file.entry.name)),
            Err(_) => !declaration.root.can_list(),
        };
        if may_be_saved && let Some(splits) = save_to_disk::read(declaration.root, request.context)?
        {
            let why = "it has a state.json or a dataset_dict.json";
            request.conclude("a save_to_disk folder", why, &mut self.findings);
            self.findings.explain_splits(splits.keys(), "the files of save_to_disk");
            self.note_files_beside_shards(&splits, true)?;
            return Ok(self.stored(splits));
        }

        let mut listed = listed?;
        let mut entries = self.lister.entries_in(folder, !listed.is_empty())?;
        let nested = self.nested_datasets(&listed, &entries);
        let is_nested = |name: &str| nested.iter().any(|prefix| name.starts_with(prefix));
        listed.retain(|file| !is_nested(&file.entry.name));
        if !nested.is_empty() {
            Arc::make_mut(&mut entries).retain(|name| !is_nested(name));
        }
        let found_shards = shards::among(&listed);
        point_to_inner_robots(&entries, &found_shards, &mut self.findings)
            .map_err(|error| error.in_file(declaration.root))?;
        let mut tree = self.tree_of(entries)?;
        tree.data_dir = joined(&normalized(folder)?, "");
        let tables = match request.kind_of(&found_shards, &mut tree, &mut self.findings)? {
            Kind::Files => Vec::new(),
            Kind::Tables => found_shards,
            Kind::Shards => {
                let why = "it has Parquet or Arrow files, whose names give the splits";
                request.conclude("shards", why, &mut self.findings);
                let by_split = splits::shards_by_name(&found_shards, &mut self.findings);
                let splits = shards::checked_splits(&by_split, declaration, &self.lister);
                self.note_files_beside_shards(&splits, false)?;
                return Ok(self.stored(splits));
            }
        };
        let picked =
            Picked { tree, picker: Picker::Nobody, tables, rules: &declaration.config.rules };
        let files = request.of_files(picked, &mut self.findings)?;
        self.note_files_outside_data_dir(&files)?;
        self.findings.note_unused("a dataset of its own, and so no part of this one:", &nested);
        Ok(Contents::Files(Box::new(files)))
    }

    /// The sub-folders that hold what an earlier build wrote, each with its slash. They are no part
    /// of a folder that has data of its own, which one teaser is not.
    fn nested_datasets(&self, listed: &[ListedFile], entries: &Listing) -> Vec<String> {
        let manifests = listed.iter().filter(|file| file.name.ends_with(MANIFEST));
        let nested =
            Vec::from_iter(manifests.map(|file| folder_prefix(&file.entry.name).to_owned()));
        if nested.is_empty() {
            return nested;
        }
        let mut videos = 0;
        for name in entries.names() {
            if is_junk(name) || nested.iter().any(|prefix| name.starts_with(prefix)) {
                continue;
            }
            videos += usize::from(is_video_name(name));
            let is_data = shards::is_shard_name(name) || tables::is_metadata_name(name);
            if videos > 1 || is_data || is_archive_name(name) {
                return nested;
            }
        }
        Vec::new()
    }

    fn tree_of(&mut self, entries: Arc<Listing>) -> Result<FileTree> {
        let (root, context) = (self.declaration.root.clone(), self.request.context);
        if !self.is_archive {
            return Ok(FileTree::new(root, entries, context));
        }
        FileTree::of_archive(root, |name| entries.find(name).is_some(), context, &mut self.findings)
    }

    fn stored(&self, splits: Splits) -> Contents {
        let declaration = self.declaration;
        Contents::Shards(Box::new(OpenSplits {
            splits,
            manifest: declaration.found_manifest.clone(),
            expects_listed_shards: declaration.manifest().is_some()
                && declaration.config.name == DEFAULT_CONFIG,
            rules: declaration.config.rules.clone(),
        }))
    }
}
