//! The rules by which `build` tells a dataset from files to make one of.
//!
//! A folder, a pattern and an archive each give a list of files, and [`dataset_sign`] decides from
//! their names. A single file is told by its extension and its first bytes. Whatever is not a
//! dataset goes on to `files.rs`. The output may lie inside the source, so its own files are left
//! out of every listing.

use super::{BuildLayout, BuildRequest};
use crate::archive::looks_like_archive;
use crate::base::{Error, Result, try_map};
use crate::blob::{Blob, Entry, extension, has_extension, redacted};
use crate::layout::archives::{FileTree, is_archive_name};
use crate::layout::findings::Findings;
use crate::layout::log::log_layout;
use crate::layout::lookup::{MAX_LOOKUPS, entry_of};
use crate::layout::media_folder::{is_junk, is_video_name};
use crate::layout::patterns::FilePattern;
use crate::layout::shards::is_table_file;
use crate::layout::tables;
use crate::media::looks_like_video;
use crate::metadata::parquet_names_files;
use crate::shard::{MANIFEST, UNFINISHED};
use crate::storage::{FileOrFolder, Folder};

const HAS_MANIFEST: &str = "it has a manifest";

impl BuildRequest<'_> {
    pub(super) fn detect(&self) -> Result<BuildLayout> {
        if let Some((folder, pattern)) = FilePattern::parse(self.source, self.context.limits())? {
            return self.of_pattern(folder, pattern);
        }
        match self.context.find(self.source)? {
            FileOrFolder::Folder(folder) => self.of_folder(folder),
            FileOrFolder::File { blob, folder, name } => self.of_file(blob, folder, name),
        }
    }

    fn dataset(&self, location: String, loose_videos: Vec<String>, why: &str) -> BuildLayout {
        log_layout(self.source, "a dataset", why);
        BuildLayout::Dataset { location, loose_videos }
    }

    fn of_file(&self, blob: Blob, folder: Folder, name: String) -> Result<BuildLayout> {
        let head = blob.head(512)?;
        if self.is_shard(&name, &blob)? {
            let why = "it is a Parquet or Arrow file that is no metadata table";
            return Ok(self.dataset(self.source.to_owned(), Vec::new(), why));
        }
        if tables::is_table_name(&name) {
            return self.of_named_table(folder, &name, &blob);
        }
        if matches!(extension(&name).as_str(), "xlsx" | "xls" | "ods" | "numbers") {
            let why = "this is a workbook; save its sheet as CSV";
            return Err(blob.locate_error(Error::unsupported(why)));
        }
        if is_archive_name(&name) || looks_like_archive(&head) {
            return self.of_archive(blob);
        }
        if is_video_name(&name) {
            let entry = entry_of(&folder, name, &blob)?;
            let tree = FileTree::new(folder, vec![entry], self.context);
            return self.of_tree(tree, Findings::default());
        }
        let why = if looks_like_video(&head) {
            "give this video its usual extension, or list it in a metadata file"
        } else {
            "this is not a video, a metadata file, an archive or a dataset"
        };
        Err(blob.locate_error(Error::invalid(why)))
    }

    /// A Parquet file that names files, and holds none, is a metadata table and not a shard.
    fn is_shard(&self, name: &str, blob: &Blob) -> Result<bool> {
        if !is_table_file(name, blob)? {
            return Ok(false);
        }
        let is_metadata = extension(name) == "parquet"
            && parquet_names_files(blob, self.metadata, self.context.limits())?;
        Ok(!is_metadata)
    }

    fn of_archive(&self, blob: Blob) -> Result<BuildLayout> {
        log_layout(self.source, "a folder", "it is an archive");
        let mut findings = Findings::default();
        let archive = Folder::archive(blob, self.context)?;
        let tree = FileTree::of_archive(archive, self.context, &mut findings)?;
        match dataset_sign(&tree.entries)? {
            Some(why) => Ok(self.dataset(tree.root.location(), Vec::new(), why)),
            None => self.of_tree(tree, findings),
        }
    }

    fn of_folder(&self, folder: Folder) -> Result<BuildLayout> {
        let has_manifest = folder.try_open(MANIFEST)?.is_some();
        if !folder.can_list() {
            let why = "only a dataset can be read from a folder that has no listing";
            return Ok(self.dataset(folder.location(), Vec::new(), why));
        }
        let entries = match self.list_without_output(&folder) {
            Ok(entries) => entries,
            // A dataset's folder is listed only to find loose videos.
            Err(_) if has_manifest => Vec::new(),
            Err(error) => return Err(error),
        };
        let sign = if has_manifest { Some(HAS_MANIFEST) } else { dataset_sign(&entries)? };
        let Some(why) = sign else {
            return self.of_tree(FileTree::new(folder, entries, self.context), Findings::default());
        };
        let mut loose_videos = Vec::new();
        for Entry { name, .. } in entries {
            // What lies in `files/` may belong to a split that was not asked for.
            let is_stored = has_manifest && name.starts_with("files/");
            if is_video_name(&name) && !is_junk(&name) && !is_stored {
                loose_videos.push(name);
            }
        }
        Ok(self.dataset(folder.location(), loose_videos, why))
    }

    fn of_pattern(&self, folder: &str, pattern: FilePattern) -> Result<BuildLayout> {
        let (root, entries) = match pattern {
            FilePattern::Glob(glob) => {
                let FileOrFolder::Folder(root) = self.context.find(folder)? else {
                    return Err(Error::invalid("this is not a folder").in_file(redacted(folder)));
                };
                let mut entries = self.list_without_output(&root)?;
                entries.retain(|entry| glob.is_match(&entry.name));
                (root, entries)
            }
            FilePattern::Names(names) => {
                let root = self.folder_of_names(folder, &names[0])?;
                let entries = try_map(names, MAX_LOOKUPS, |name| {
                    let file = root.open(&name)?;
                    entry_of(&root, name, &file)
                })?;
                (root, entries)
            }
        };
        if entries.is_empty() {
            return Err(Error::not_found("no file matches").in_file(redacted(self.source)));
        }
        match dataset_sign(&entries)? {
            Some(why) => Ok(self.dataset(self.source.to_owned(), Vec::new(), why)),
            None => self.of_tree(FileTree::new(root, entries, self.context), Findings::default()),
        }
    }

    /// Finds `folder` by way of the `first` name in it, since a plain web server knows its files
    /// but not its folders.
    fn folder_of_names(&self, folder: &str, first: &str) -> Result<Folder> {
        let prefix = if folder == "." { "" } else { folder };
        let mut found = self.context.find(&format!("{prefix}{first}"))?;
        if first.contains('/') {
            found = self.context.find(folder)?;
        }
        let (FileOrFolder::File { folder, .. } | FileOrFolder::Folder(folder)) = found;
        Ok(folder)
    }

    /// What the names of the output's files start with, if it lies in `folder` or is that folder.
    pub(super) fn output_prefix(&self, folder: &Folder) -> Option<String> {
        real_location(self.output).strip_prefix(&real_location(folder)).map(str::to_owned)
    }

    fn list_without_output(&self, folder: &Folder) -> Result<Vec<Entry>> {
        let mut entries = folder.list()?;
        match self.output_prefix(folder).as_deref() {
            // The build has already marked its output, which must not make it look like a dataset.
            Some("") => entries.retain(|entry| entry.name != UNFINISHED),
            Some(prefix) => entries.retain(|entry| !entry.name.starts_with(prefix)),
            None => {}
        }
        Ok(entries)
    }
}

/// A folder's location with symbolic links resolved, and a slash at its end.
fn real_location(folder: &Folder) -> String {
    let location = if let Some(path) = folder.local_path()
        && let Ok(real) = path.canonicalize()
    {
        real.to_string_lossy().into_owned()
    } else {
        folder.location()
    };
    format!("{}/", location.trim_end_matches('/'))
}

/// What shows that these files are a dataset's, or `None` if they are media to make one from.
fn dataset_sign(entries: &[Entry]) -> Result<Option<&'static str>> {
    let names = || entries.iter().map(|entry| entry.name.as_str());
    if names().any(|name| name == MANIFEST) {
        return Ok(Some(HAS_MANIFEST));
    }
    if names().any(|name| name == UNFINISHED) {
        return Ok(Some("a build has marked it as unfinished"));
    }
    if !tables::among(entries)?.is_empty() {
        return Ok(None);
    }
    let visible = || names().filter(|name| !is_junk(name));
    let has_media = visible().any(|name| is_video_name(name) || is_archive_name(name));
    for name in visible().filter(|name| has_extension(name, &["parquet", "arrow"])) {
        if !has_media {
            return Ok(Some("it has Parquet or Arrow files, and no videos or archives"));
        }
        // Among media, a Parquet file may be anybody's notes.
        if name.starts_with("data/") || name.contains("-00000") {
            return Ok(Some("it has Parquet or Arrow files that are named as shards"));
        }
    }
    Ok(None)
}
