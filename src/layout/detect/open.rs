//! The rules by which `open` tells a source's layout.
//!
//! In a folder, the patterns of a card or a manifest choose the files, if there are any. Otherwise
//! the layouts are tried in turn: `save_to_disk`, shards, metadata tables, and a media folder. A glob
//! goes through the last three. A single file is a shard, an archive that is read as a folder, or a
//! video.

use super::{OpenLayout, OpenRequest};
use crate::archive::looks_like_archive;
use crate::base::{Error, ErrorKind, Result};
use crate::blob::{Blob, Entry, redacted};
use crate::feature::{FeatureType, Video};
use crate::layout::card::DEFAULT_CONFIG;
use crate::layout::contents::{SplitContents, Splits};
use crate::layout::lister::{ListedFile, Lister};
use crate::layout::log::{Logging, log_layout};
use crate::layout::media_folder::{self, is_video_name};
use crate::layout::paths::joined;
use crate::layout::patterns::{is_glob, split_glob};
use crate::layout::shards::{self, Declaration, DeclaredFiles, FilesBySplit};
use crate::layout::splits::TRAIN;
use crate::layout::{save_to_disk, tables};
use crate::shard::{FoundManifest, ShardFile, path_in};
use crate::storage::{FileOrFolder, Folder};

impl OpenRequest<'_> {
    pub(super) fn detect(&self) -> Result<OpenLayout> {
        if is_glob(self.source) {
            return self.of_glob();
        }
        match self.context.find_at(self.source, self.revision)? {
            FileOrFolder::Folder(root) => self.of_folder(&root, root.location()),
            FileOrFolder::File { blob, folder, name } => self.of_file(blob, folder, name),
        }
    }

    fn log(&self, layout: &str, why: &str) {
        if self.logging == Logging::On {
            log_layout(self.source, layout, why);
        }
    }

    fn refuse_config(&self) -> Result<()> {
        match self.config {
            None | Some(DEFAULT_CONFIG) => Ok(()),
            Some(name) => {
                let why = format!("there is no config {name:?}: only a folder has configs");
                Err(Error::not_found(why).in_file(redacted(self.source)))
            }
        }
    }

    fn of_glob(&self) -> Result<OpenLayout> {
        const NO_MATCH: &str = "no file matches this pattern";
        self.refuse_config()?;
        let (base, pattern) = split_glob(self.source);
        let base = match base {
            "" if self.source.starts_with('/') => "/",
            "" => ".",
            base => base,
        };
        let FileOrFolder::Folder(folder) = self.context.find_at(base, self.revision)? else {
            return Err(Error::not_found(NO_MATCH).in_file(redacted(self.source)));
        };
        let files = Lister::new(&folder, None).matches(pattern)?;
        if files.is_empty() {
            return Err(Error::not_found(NO_MATCH).in_file(path_in(&folder, pattern)));
        }
        let matched_shards = shards::among(&files);
        let splits = if matched_shards.is_empty() {
            self.plain_file_splits(&folder, &files)?
        } else {
            self.log("shards", "it matches Parquet or Arrow files");
            shards::one_split(matched_shards.iter().map(shards::shard_file).collect())
        };
        let location = format!("{}/{pattern}", folder.location().trim_end_matches('/'));
        self.of_chosen_files(&folder, location, splits)
    }

    fn of_file(&self, blob: Blob, folder: Folder, name: String) -> Result<OpenLayout> {
        self.refuse_config()?;
        // A URL's query may be what opens it.
        let location =
            if folder.can_list() { folder.location_of(&name)? } else { self.source.to_owned() };
        if let Some(format) = shards::format_of(&name, &blob)? {
            self.log("one shard", "it is a Parquet or Arrow file");
            let shard =
                ShardFile { folder: folder.clone(), name, format, listed: None, blob: Some(blob) };
            return self.of_chosen_files(&folder, location, shards::one_split(vec![shard]));
        }
        if is_video_name(&name) {
            self.log("one video", "it has a video's extension");
        } else if looks_like_archive(&blob.head(512)?) {
            self.log("a folder", "it is an archive");
            let root = Folder::archive(blob, self.context)?;
            return Self { config: None, ..*self }.of_folder(&root, location);
        } else if self.holds_video(&blob)? {
            self.log("one video", "its content is a video's");
        } else {
            let why = "this is not a dataset: it is no Parquet, Arrow or video file";
            return Err(blob.locate_error(Error::unsupported(why)));
        }
        let link = if folder.can_list() { &name } else { &location };
        let splits = media_folder::linked_splits(&[link], Some(vec![TRAIN.to_owned()]))?;
        Ok(OpenLayout {
            root: folder,
            location,
            splits,
            manifest: None,
            expects_listed_shards: false,
        })
    }

    /// The layout of files that the caller named in `folder`.
    fn of_chosen_files(
        &self,
        folder: &Folder,
        location: String,
        splits: Splits,
    ) -> Result<OpenLayout> {
        let (root, manifest) = self.dataset_root(folder)?;
        Ok(OpenLayout { root, location, splits, manifest, expects_listed_shards: false })
    }

    /// The folder that links start from, and its manifest, for files that the caller named in
    /// `folder`. That is the one above it if `folder` is a dataset's `data` folder.
    fn dataset_root(&self, folder: &Folder) -> Result<(Folder, FoundManifest)> {
        let location = folder.location();
        let is_data = location.trim_end_matches('/').ends_with("/data");
        let above = match folder.parent() {
            Some(above) if is_data => above,
            _ => return Ok((folder.clone(), None)),
        };
        // A repo is one dataset, which saves asking the server.
        if location.starts_with("hf://") {
            return Ok((above, None));
        }
        if above.local_path().is_some() {
            shards::check_finished(&above)?;
        }
        match shards::find_manifest(&above, self.context) {
            Ok(None) => Ok((folder.clone(), None)),
            Ok(manifest) => Ok((above, manifest)),
            // The shards say for themselves whether their format is too new.
            Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::Limit) => {
                Ok((above, None))
            }
            Err(error) if error.kind() == ErrorKind::Cancelled => Err(error),
            // A server may answer in any way for a file that the caller did not name.
            Err(_) => Ok((folder.clone(), None)),
        }
    }

    fn holds_video(&self, blob: &Blob) -> Result<bool> {
        match FeatureType::detect(blob, self.context)? {
            Some(feature) => Ok(feature.downcast::<Video>().is_some()),
            None => Ok(false),
        }
    }

    /// One config of the dataset in `root`.
    fn of_folder(&self, root: &Folder, location: String) -> Result<OpenLayout> {
        let declaration = Declaration::read(root, self.config, self.context)?;
        let mut lister = Lister::new(root, declaration.manifest());
        let splits = match declaration.files(&mut lister)? {
            Some(files) => self.declared_splits(files, &declaration, &lister)?,
            None => self.undeclared_splits(&declaration, &mut lister)?,
        };
        Ok(OpenLayout {
            root: root.clone(),
            location,
            splits,
            manifest: declaration.found_manifest.clone(),
            expects_listed_shards: declaration.manifest().is_some()
                && declaration.config.name == DEFAULT_CONFIG,
        })
    }

    /// The splits of a folder whose card or manifest has patterns. A card may pick videos too.
    fn declared_splits(
        &self,
        declared: DeclaredFiles,
        declaration: &Declaration,
        lister: &Lister,
    ) -> Result<Splits> {
        let why = match declaration.config.data_files {
            Some(_) => "its card lists the files of each split",
            None => "its manifest lists the files of each split",
        };
        let by_split = &declared.by_split;
        let files: Vec<ListedFile> = by_split.values().flatten().cloned().collect();
        let has_videos = files.iter().any(|file| is_video_name(&file.name));
        let mut splits = if !has_videos || !shards::among(&files).is_empty() {
            self.log("shards", why);
            shards::checked_splits(by_split, declaration, lister)
        } else if tables::among(&entries_of(&files))?.is_empty() {
            self.log("a media folder", why);
            declared_video_splits(by_split)?
        } else {
            self.log("metadata tables", why);
            let mut splits = Splits::new();
            for (split, files) in by_split {
                splits.insert(split.clone(), self.plain_files_as_one(declaration.root, files));
            }
            splits
        };
        declared.refuse_incomplete(&mut splits);
        Ok(splits)
    }

    /// The splits of a folder that only its files can tell.
    fn undeclared_splits(&self, declaration: &Declaration, lister: &mut Lister) -> Result<Splits> {
        let root = declaration.root;
        let listed = lister.matches(&joined(&declaration.config.data_dir, "**"));
        // `save_to_disk` names its own files, so it opens even where the folder cannot be listed.
        let may_be_saved = match &listed {
            Ok(files) => files.iter().any(|file| save_to_disk::is_marker(&file.entry.name)),
            Err(_) => !root.can_list(),
        };
        if may_be_saved && let Some(splits) = save_to_disk::read(root, self.context)? {
            self.log("a save_to_disk folder", "it has a state.json or a dataset_dict.json");
            return Ok(splits);
        }
        let files = listed?;
        let found_shards = shards::among(&files);
        if found_shards.is_empty() {
            return self.plain_file_splits(root, &files);
        }
        self.log("shards", "it has Parquet or Arrow files, whose names give the splits");
        Ok(shards::checked_splits(&shards::by_name(&found_shards), declaration, lister))
    }

    /// Files that are not shards, as their metadata tables or else their folders describe them.
    fn plain_file_splits(&self, root: &Folder, files: &[ListedFile]) -> Result<Splits> {
        let entries = entries_of(files);
        let table_names = tables::among(&entries)?;
        if !table_names.is_empty() {
            self.log("metadata tables", "it has a table named metadata, and no shards");
            return tables::linked_splits(root, &table_names, &entries, self.context);
        }
        let names = entries.iter().map(|entry| entry.name.as_str());
        let videos: Vec<&str> = names.filter(|name| is_video_name(name)).collect();
        if videos.is_empty() {
            let why = "there is no dataset here: no Parquet, Arrow or video file";
            return Err(Error::not_found(why).in_file(root));
        }
        self.log("a media folder", "it has videos, and no shards or metadata tables");
        media_folder::linked_splits(&videos, None)
    }

    /// The rows of files that the card puts in one split, whatever splits their names suggest.
    fn plain_files_as_one(&self, root: &Folder, files: &[ListedFile]) -> Result<SplitContents> {
        let unlogged = Self { logging: Logging::Off, ..*self };
        let mut parts = unlogged.plain_file_splits(root, files)?.into_values();
        let Some(first) = parts.next() else {
            return Err(Error::not_found("this split has no rows"));
        };
        let mut whole = first?;
        for part in parts {
            if let SplitContents::Rows { rows: more, .. } = part?
                && let SplitContents::Rows { rows, .. } = &mut whole
            {
                rows.extend(more);
            }
        }
        Ok(whole)
    }
}

fn entries_of(files: &[ListedFile]) -> Vec<Entry> {
    files.iter().map(|file| file.entry.clone()).collect()
}

/// The videos of all splits are read together, so that a class has one number in all of them.
fn declared_video_splits(by_split: &FilesBySplit) -> Result<Splits> {
    let mut names = Vec::new();
    let mut assigned = Vec::new();
    for (split, files) in by_split {
        for file in files {
            if is_video_name(&file.entry.name) {
                names.push(file.entry.name.as_str());
                assigned.push(split.clone());
            }
        }
    }
    media_folder::linked_splits(&names, Some(assigned))
}
