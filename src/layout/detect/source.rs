//! Sources that are not folders: patterns, and single files.
//!
//! A single file is told by its extension and its first bytes. It is a shard, a table, an archive
//! that is read as a folder, a video or sound.

use std::sync::Arc;

use super::files::{Picked, Picker};
use super::kind::Kind;
use super::{Contents, Layout, OpenSplits, Request, SourceFiles};
use crate::archive::looks_like_archive;
use crate::base::{Error, ErrorKind, Result, try_map};
use crate::blob::{Blob, Listing, extension, redacted};
use crate::feature::{Audio, FeatureType, Video};
use crate::layout::archives::{FileTree, is_archive_name};
use crate::layout::card::DEFAULT_CONFIG;
use crate::layout::contents::SplitContents;
use crate::layout::file_links::FileRefs;
use crate::layout::file_table::{FileTable, TableColumn};
use crate::layout::findings::Findings;
use crate::layout::lister::{ListedFile, Lister};
use crate::layout::lookup::{MAX_LOOKUPS, entry_of};
use crate::layout::media_folder::{is_sound_name, is_video_name};
use crate::layout::medium::{Medium, has_pictures};
use crate::layout::patterns::{FilePattern, SourcePattern, explain_idle_wildcards};
use crate::layout::splits::{self, TRAIN};
use crate::layout::{shards, tables};
use crate::metadata::parquet_names_files;
use crate::shard::{FoundManifest, ShardFile, ShardFormat};
use crate::storage::{FileOrFolder, Folder};

impl Request<'_> {
    pub(super) fn of_source(&self) -> Result<Layout> {
        let explain = |error| explain_idle_wildcards(self.source, error);
        if let Some(pattern) = SourcePattern::parse(self.source, self.revision, self.context)? {
            return self.of_pattern(&pattern).map_err(explain);
        }
        match self.find(self.source).map_err(explain)? {
            FileOrFolder::Folder(root) => self.of_folder(&root, None),
            FileOrFolder::File { blob, folder, name } => self.of_file(blob, folder, name),
        }
    }

    fn find(&self, location: &str) -> Result<FileOrFolder> {
        self.context.find_at(location, self.revision)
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

    /// Every file in a folder, but for those of the output.
    pub(super) fn list(&self, folder: &Folder) -> Result<Arc<Listing>> {
        Lister::new(folder, None).without(self.output_prefix(folder)).entries_in("", false)
    }

    fn of_pattern(&self, pattern: &SourcePattern) -> Result<Layout> {
        self.refuse_config()?;
        let (root, entries) = self.matches(pattern)?;
        let location = pattern.in_folder(&root);
        let mut found_shards = Vec::new();
        for file in (0..entries.len()).filter(|file| shards::is_shard_name(entries.name(*file))) {
            let entry = entries.entry(file);
            found_shards.push(ListedFile { folder: root.clone(), name: entry.name.clone(), entry });
        }
        let found_shards = shards::among(&found_shards);
        let mut tree = FileTree::new(root.clone(), entries, self.context);
        tree.is_picked = true;
        let mut findings = Findings::default();
        let tables = match self.kind_of(&found_shards, &mut tree, &mut findings)? {
            Kind::Files => Vec::new(),
            Kind::Tables => found_shards,
            Kind::Shards => {
                self.conclude("shards", "it matches Parquet or Arrow files", &mut findings);
                let is_shard = |name: &str| found_shards.iter().any(|file| file.name == name);
                let others = Vec::from_iter(tree.visible_names().filter(|name| !is_shard(name)));
                findings.note_unused("the pattern matches shards, so no row comes from", &others);
                let files = found_shards.iter().map(shards::shard_file).collect();
                return self.of_chosen_shards(files, &root, location, findings);
            }
        };
        let picked = Picked { tree, picker: Picker::Pattern, tables, rules: &Default::default() };
        let files = self.of_files(picked, &mut findings)?;
        Ok(Layout::of_files(files, location, findings))
    }

    /// The folder that a pattern starts from, and the files that it matches there.
    fn matches(&self, pattern: &SourcePattern) -> Result<(Folder, Listing)> {
        let no_match =
            || Error::not_found("no file matches this pattern").in_file(redacted(self.source));
        match &pattern.files {
            FilePattern::Glob(glob) => {
                let found = self.context.find_folder(&pattern.location_of(""), self.revision)?;
                let FileOrFolder::Folder(root) = found else { return Err(no_match()) };
                let lister = Lister::new(&root, None).without(self.output_prefix(&root));
                let mut entries = Arc::unwrap_or_clone(lister.into_entries(glob.depth)?);
                entries.retain(|name| glob.picks(name));
                if entries.is_empty() { Err(no_match()) } else { Ok((root, entries)) }
            }
            FilePattern::Names(names) => {
                let root = self.folder_of_names(pattern, &names[0])?;
                let entries = try_map(names, MAX_LOOKUPS, |name| {
                    let file = root.open(name)?;
                    entry_of(&root, name.clone(), &file)
                })?;
                Ok((root, Listing::sorted(entries)))
            }
        }
    }

    /// Finds a pattern's folder by way of the `first` name in it, since a plain web server knows
    /// its files but not its folders.
    fn folder_of_names(&self, pattern: &SourcePattern, first: &str) -> Result<Folder> {
        let mut found = self.find(&pattern.location_of(first))?;
        if first.contains('/') {
            found = self.find(&pattern.location_of(""))?;
        }
        let (FileOrFolder::File { folder, .. } | FileOrFolder::Folder(folder)) = found;
        Ok(folder)
    }

    fn of_file(&self, blob: Blob, folder: Folder, name: String) -> Result<Layout> {
        // A URL's query may be what opens it.
        let location =
            if folder.can_list() { folder.location_of(&name)? } else { self.source.to_owned() };
        let format = shards::format_of(&name, &blob)?;
        let is_table = match format {
            Some(format) => {
                format == ShardFormat::Parquet && self.is_parquet_table(&name, &blob)?
            }
            None => tables::is_table_name(&name) || tables::is_list_name(&name),
        };
        if matches!(extension(&name).as_str(), "xlsx" | "xls" | "ods" | "numbers") {
            let why = "this is a workbook; save its sheet as CSV";
            return Err(blob.locate_error(Error::unsupported(why)));
        }
        let is_known = format.is_some() || is_table || is_video_name(&name);
        if !is_known && (is_archive_name(&name) || looks_like_archive(&blob.head(512)?)) {
            return self.of_folder(&Folder::archive(blob, self.context)?, Some(location));
        }

        self.refuse_config()?;
        let mut findings = Findings::default();
        if is_table || (!is_known && self.metadata.describes_a_table()) {
            self.conclude("a metadata table", "it has a table's extension", &mut findings);
            let files = self.of_named_table(folder, name, blob, &mut findings)?;
            return Ok(Layout::of_files(files, location, findings));
        }
        if let Some(format) = format {
            self.conclude("one shard", "it is a Parquet or Arrow file", &mut findings);
            let shard =
                ShardFile { folder: folder.clone(), name, format, listed: None, blob: Some(blob) };
            return self.of_chosen_shards(vec![shard], &folder, location, findings);
        }
        let content = if is_known { None } else { FeatureType::detect(&blob, self.context)? };
        let holds_video = content.as_ref().is_some_and(|kind| kind.downcast::<Video>().is_some());
        let holds_sound = content.as_ref().is_some_and(|kind| kind.downcast::<Audio>().is_some());
        let may_be_sound = holds_sound || is_sound_name(&name);
        let mut medium = Medium::Video;
        if self.metadata.asks_for_sound()
            || (may_be_sound && !has_pictures(blob.clone(), self.context))
        {
            medium = Medium::Sound;
            self.conclude("one file of sound", "it is taken for sound alone", &mut findings);
        } else if is_known {
            self.conclude("one video", "it has a video's extension", &mut findings);
        } else if holds_video || may_be_sound {
            self.conclude("one video", "its content is a video's", &mut findings);
        } else {
            let why = "this is not a dataset: it is no shard, video, metadata file or archive";
            return Err(blob.locate_error(Error::unsupported(why)));
        }
        self.of_one_file(&blob, medium, folder, name, location, findings)
    }

    /// Whether a Parquet file is read for the files that it names, and not as a shard.
    fn is_parquet_table(&self, name: &str, blob: &Blob) -> Result<bool> {
        Ok((self.is_build() || self.has_table_options())
            && extension(name) == "parquet"
            && parquet_names_files(blob, self.metadata, self.context.limits())?)
    }

    fn of_one_file(
        &self,
        blob: &Blob,
        medium: Medium,
        folder: Folder,
        name: String,
        location: String,
        mut findings: Findings,
    ) -> Result<Layout> {
        if let Some(flag) = self.metadata.table_option() {
            return Err(self.needs_table(flag));
        }
        let mut table = FileTable { medium, ..FileTable::default() };
        // A build's tasks find the file by its folder, where a reader has only the link.
        let is_linked_by_name = folder.can_list() || self.is_build();
        let file = table.files.add(if is_linked_by_name { &name } else { &location });
        let cells = TableColumn::Files([FileRefs::One(file)].into_iter().collect());
        let feature = if medium.is_sound() { Audio::new().into() } else { Video::new().into() };
        table.add_column(medium.column(), feature, cells)?;
        table.splits.insert(TRAIN.to_owned(), vec![0]);
        findings.explain_splits([TRAIN], splits::BY_DEFAULT);
        tables::split_by_column(&mut table, self.metadata, &mut findings)?;
        let entries = Listing::sorted([entry_of(&folder, name, blob)?]);
        let files = SourceFiles::new(table, FileTree::new(folder, entries, self.context));
        Ok(Layout::of_files(files, location, findings))
    }

    /// The one split of shards that the caller named in `folder`.
    fn of_chosen_shards(
        &self,
        files: Vec<ShardFile>,
        folder: &Folder,
        location: String,
        mut findings: Findings,
    ) -> Result<Layout> {
        let names: Vec<&str> = files.iter().map(|file| file.name.as_str()).collect();
        let split = splits::one_split(&names, &mut findings);
        let splits = [(split, Ok(SplitContents::Shards { files, declared: None }))].into();
        let (root, manifest) = self.dataset_root(folder)?;
        let found = OpenSplits { splits, manifest, ..OpenSplits::default() };
        let contents = Contents::Shards(Box::new(found));
        Ok(Layout { root, location, contents, findings })
    }

    /// The folder that links start from, and its manifest, for shards that the caller named in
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
}

impl Layout {
    pub(super) fn of_files(files: SourceFiles, location: String, findings: Findings) -> Self {
        let root = files.tree.root.clone();
        Self { root, location, contents: Contents::Files(Box::new(files)), findings }
    }
}
