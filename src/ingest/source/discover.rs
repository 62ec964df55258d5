//! Tells what kind of source a location is, and reads it as that.

use std::cell::OnceCell;

use super::patterns::{self, Pattern};
use super::samples::Samples;
use super::tree::{Tree, is_archive_name};
use super::{LOOKUPS, Source, modified};
use crate::archive::looks_like_archive;
use crate::base::{Error, Result, try_map};
use crate::blob::{Blob, Entry, extension, has_extension, redacted};
use crate::dataset::is_table_file;
use crate::ingest::options::BuildOptions;
use crate::ingest::report::{SkippedFile, some_of};
use crate::layout::tables::{FileTable, Findings, kind_by_name};
use crate::layout::{media_folder, tables as metadata};
use crate::media::looks_like_video;
use crate::metadata::{MetadataOptions, names_files};
use crate::shard::{MANIFEST, UNFINISHED};
use crate::storage::{Context, Folder, Found};

pub(in crate::ingest) struct Discovery<'a> {
    pub(in crate::ingest) location: &'a str,
    pub(in crate::ingest) options: &'a BuildOptions,
    pub(in crate::ingest) metadata: &'a MetadataOptions,
    /// Takes folders for classes even where there is only one.
    pub(in crate::ingest) always_label: bool,
    /// Where the dataset goes, which may lie inside the source.
    pub(in crate::ingest) output: &'a Folder,
}

impl Discovery<'_> {
    pub(super) fn context(&self) -> &Context {
        &self.options.context
    }

    pub(in crate::ingest) fn read(&self) -> Result<Source> {
        let mut source = self.dispatch()?;
        if let Some(split) = self.options.split.as_ref().filter(|_| source.stored.is_none()) {
            let mut rows: Vec<usize> =
                source.sheet.splits.drain(..).flat_map(|(_, rows)| rows).collect();
            rows.sort_unstable();
            source.sheet.splits.insert(split.clone(), rows);
        }
        if source.stored.is_none() && self.options.name.is_some() {
            return Err(Error::invalid("only a source that is a dataset has configs to name"));
        }
        let is_typed =
            |name: &&String| source.stored.is_none() && source.sheet.features.get(name).is_some();
        if let Some(name) = self.options.metadata.columns.keys().find(|name| !is_typed(name)) {
            return Err(Error::not_found(format!(
                "the source's metadata has no column {name:?} to give a type"
            )));
        }
        Ok(source)
    }

    fn dispatch(&self) -> Result<Source> {
        if let Some((folder, pattern)) = patterns::split(self.location, self.context().limits())? {
            return self.of_pattern(&folder, pattern);
        }
        let (blob, folder, name) = match self.context().find(self.location)? {
            Found::Folder(folder) => return self.of_folder(folder),
            Found::File { blob, folder, name } => (blob, folder, name),
        };
        let head = blob.head(512)?;
        let format = extension(&name);
        let is_metadata = || names_files(&blob, self.metadata, self.context().limits());
        if is_table_file(&name, &blob)? && !(format == "parquet" && is_metadata()) {
            self.of_dataset(self.location)
        } else if metadata::is_table_name(&name) {
            self.of_table(folder, &name, &blob)
        } else if matches!(format.as_str(), "xlsx" | "xls" | "ods" | "numbers") {
            Err(blob.locate_error(Error::unsupported("this is a workbook; save its sheet as CSV")))
        } else if is_archive_name(&name) || looks_like_archive(&head) {
            let mut findings = Findings::default();
            let tree = Tree::of_archive(
                Folder::archive(blob, self.context())?,
                self.context(),
                &mut findings,
            )?;
            if is_dataset(&tree.entries)? {
                self.of_dataset(&tree.root.location())
            } else {
                self.of_tree(tree, findings)
            }
        } else if media_folder::is_video_name(&name) {
            let tree =
                Tree::new(folder.clone(), vec![entry_of(&folder, name, &blob)?], self.context());
            self.of_tree(tree, Findings::default())
        } else if looks_like_video(&head) {
            Err(blob.locate_error(Error::invalid(
                "give this video its usual extension, or list it in a metadata file",
            )))
        } else {
            Err(blob.locate_error(Error::invalid(
                "this is not a video, a metadata file, an archive or a dataset",
            )))
        }
    }

    fn of_folder(&self, folder: Folder) -> Result<Source> {
        let has_manifest = folder.try_open(MANIFEST)?.is_some();
        let entries = match folder.can_list().then(|| self.list(&folder)) {
            Some(Ok(entries)) => entries,
            Some(Err(error)) if !has_manifest => return Err(error),
            _ => return self.of_dataset(&folder.location()),
        };
        if !has_manifest && !is_dataset(&entries)? {
            return self.of_tree(Tree::new(folder, entries, self.context()), Findings::default());
        }
        let mut source = self.of_dataset(&folder.location())?;
        // What lies in `files/` may belong to a split that was not asked for.
        let is_passed_over = |name: &&str| {
            media_folder::is_video_name(name)
                && !(media_folder::is_junk(name) || has_manifest && name.starts_with("files/"))
                && !source.sheet.files.contains(*name)
        };
        let videos: Vec<&str> =
            entries.iter().map(|entry| entry.name.as_str()).filter(is_passed_over).collect();
        let what = "the folder holds a dataset, so its rows are read, and not the loose videos";
        note_unused(what, &videos, &mut source.findings);
        Ok(source)
    }

    fn of_pattern(&self, folder: &str, pattern: Pattern) -> Result<Source> {
        let context = self.context();
        let (root, entries) = match pattern {
            Pattern::Glob(glob) => {
                let Found::Folder(root) = context.find(folder)? else {
                    return Err(Error::invalid("this is not a folder").in_file(redacted(folder)));
                };
                let mut entries = self.list(&root)?;
                entries.retain(|entry| glob.is_match(&entry.name));
                (root, entries)
            }
            Pattern::Names(names) => {
                // A plain web server knows its files, but not its folders.
                let first = &names[0];
                let top = if folder == "." { "" } else { folder };
                let (Found::File { folder: mut root, .. } | Found::Folder(mut root)) =
                    context.find(&format!("{top}{first}"))?;
                if first.contains('/') {
                    let (Found::File { folder, .. } | Found::Folder(folder)) =
                        context.find(folder)?;
                    root = folder;
                }
                let entries = try_map(names, LOOKUPS, |name| {
                    entry_of(&root, name.clone(), &root.open(&name)?)
                })?;
                (root, entries)
            }
        };
        if entries.is_empty() {
            return Err(Error::not_found("no file matches").in_file(redacted(self.location)));
        }
        if is_dataset(&entries)? {
            return self.of_dataset(self.location);
        }
        self.of_tree(Tree::new(root, entries, context), Findings::default())
    }

    /// What the names of the output's files start with, if it lies in `folder`.
    fn output_within(&self, folder: &Folder) -> Option<String> {
        let real = |folder: &Folder| {
            let local = folder.local_path().and_then(|path| path.canonicalize().ok());
            let location =
                local.map_or_else(|| folder.location(), |path| path.to_string_lossy().into());
            format!("{}/", location.trim_end_matches('/'))
        };
        real(self.output).strip_prefix(&real(folder)).map(str::to_owned)
    }

    /// A folder's files, but for the output's own.
    fn list(&self, folder: &Folder) -> Result<Vec<Entry>> {
        let mut entries = folder.list()?;
        match self.output_within(folder).as_deref() {
            Some("") => entries.retain(|entry| entry.name != UNFINISHED),
            Some(inner) => entries.retain(|entry| !entry.name.starts_with(inner)),
            None => {}
        }
        Ok(entries)
    }

    fn of_tree(&self, mut tree: Tree, mut findings: Findings) -> Result<Source> {
        let context = self.context();
        let has_table = !metadata::tables_in(&tree.entries)?.is_empty();
        // A table beside nothing but archives names their members.
        let has_videos =
            || tree.entries.iter().any(|entry| media_folder::is_video_name(&entry.name));
        if !(tree.is_archive() || has_table && has_videos()) {
            tree.open_archives(has_table, context, &mut findings)?;
        }
        let tables = metadata::tables_in(&tree.entries)?;
        let mut used = vec![false; tree.entries.len()];
        let sheet = if tables.is_empty() {
            let (options, always_label) = (self.metadata, self.always_label);
            let threads = if tree.is_remote() { LOOKUPS } else { 1 };
            Samples { tree: &tree, options, always_label, threads, context }
                .read(&mut used, &mut findings)?
        } else {
            let (open, entries) = (&|name: &str| tree.open(name), &|| Some(&tree.entries[..]));
            let reader = metadata::TableReader {
                open,
                entries,
                options: self.metadata,
                context,
                keep_bad_rows: false,
            };
            let sheet = reader.read(&tables, &mut findings)?;
            let names = sheet.files.iter().map(String::as_str).chain(tables);
            names.filter_map(|name| tree.find(name)).for_each(|file| used[file] = true);
            sheet
        };
        let (media, others) = unused(&tree, &used);
        let strays =
            media.iter().map(|name| SkippedFile::new(name, "no row names this file")).collect();
        note_unused("the dataset has no use for", &others, &mut findings);
        Ok(Source { strays, ..self.source(sheet, tree, false, findings)? })
    }

    /// A table that the caller named. The files around it may have nothing to do with it.
    fn of_table(&self, folder: Folder, name: &str, table: &Blob) -> Result<Source> {
        let (listing, mut findings) = (OnceCell::new(), Findings::default());
        let open = &|file: &str| if file == name { Ok(table.clone()) } else { folder.open(file) };
        // Its rows may name files in the output, which must not look missing.
        let entries = &|| listing.get_or_init(|| folder.list().ok()).as_deref();
        let (options, context) = (self.metadata, self.context());
        let reader =
            metadata::TableReader { open, entries, options, context, keep_bad_rows: false };
        let sheet = reader.read(&[name], &mut findings)?;
        let is_own = !folder.is_remote();
        let mut listing = listing.into_inner().flatten().unwrap_or_default();
        if let Some(inner) = self.output_within(&folder).filter(|inner| !inner.is_empty()) {
            listing.retain(|entry| {
                !entry.name.starts_with(&inner) || sheet.files.contains(&entry.name)
            });
        }
        let tree = Tree::new(folder, listing, context);
        let used: Vec<bool> =
            tree.entries.iter().map(|entry| sheet.files.contains(&entry.name)).collect();
        note_unused("no row names", &unused(&tree, &used).0, &mut findings);
        self.source(sheet, tree, is_own, findings)
    }

    /// The links of a table that `is_own` may lead anywhere.
    fn source(
        &self,
        sheet: FileTable,
        tree: Tree,
        is_own: bool,
        findings: Findings,
    ) -> Result<Source> {
        let rooted = self.context().rooted(tree.root.clone());
        Source::new(
            sheet,
            Some(tree),
            |link| self.follow(&rooted, link, is_own),
            findings,
            self.context(),
        )
    }

    /// A link's absolute location and its file.
    pub(super) fn follow(
        &self,
        rooted: &Context,
        link: &str,
        is_own: bool,
    ) -> Result<(String, Blob)> {
        let stays_a_link = self.options.link && self.options.preset.is_none();
        let file = if is_own || stays_a_link {
            rooted.open_link(link)
        } else {
            rooted.open_link_to_copy(link)
        }?;
        Ok((rooted.resolve_link(link)?, file))
    }
}

fn entry_of(folder: &Folder, name: String, file: &Blob) -> Result<Entry> {
    let identity = || file.identity().map(|identity| format!("{identity:x}"));
    let version = modified(&folder.location_of(&name)?).or_else(identity).unwrap_or_default();
    Ok(Entry { name, size: file.len(), version })
}

/// Whether these files are a dataset's, and not media to make one from.
fn is_dataset(entries: &[Entry]) -> Result<bool> {
    let visible = || {
        entries.iter().map(|entry| entry.name.as_str()).filter(|name| !media_folder::is_junk(name))
    };
    let is_table = |name: &str| has_extension(name, &["parquet", "arrow"]);
    let is_shard =
        |name: &str| is_table(name) && (name.starts_with("data/") || name.contains("-00000"));
    let has_media =
        visible().any(|name| media_folder::is_video_name(name) || is_archive_name(name));
    Ok(entries.iter().any(|entry| [MANIFEST, UNFINISHED].contains(&entry.name.as_str()))
        || metadata::tables_in(entries)?.is_empty()
            && visible().any(|name| if has_media { is_shard(name) } else { is_table(name) }))
}

/// The names of the media files, and of the others, that are not `used` and that one might miss.
fn unused<'a>(tree: &'a Tree, used: &[bool]) -> (Vec<&'a str>, Vec<&'a str>) {
    let is_paperwork = |name: &str| {
        let file = name.rsplit('/').next().unwrap_or(name).to_ascii_lowercase();
        ["readme", "license", "licence"].iter().any(|start| file.starts_with(start))
    };
    let left = tree
        .entries
        .iter()
        .zip(used)
        .filter(|(_, used)| !**used)
        .map(|(entry, _)| entry.name.as_str());
    left.filter(|name| !media_folder::is_junk(name) && !is_paperwork(name))
        .partition(|name| kind_by_name(name).is_some())
}

fn note_unused(what: &str, names: &[&str], findings: &mut Findings) {
    if !names.is_empty() {
        findings.notes.push(format!("{what} {}", some_of(names.iter().copied())));
    }
}
