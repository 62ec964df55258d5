//! The rules by which `build` makes rows of files that are not a dataset.
//!
//! Archives are mounted first. The rows then come from the metadata tables if there are any, and
//! else from the samples that the files' names make. No file is passed over in silence: a media file
//! that no row names is a stray, and any other gets a note.

use std::cell::OnceCell;

use super::{BuildLayout, BuildRequest, SourceFiles};
use crate::base::Result;
use crate::blob::Blob;
use crate::layout::archives::{FileTree, MountPoint};
use crate::layout::file_table::FileTable;
use crate::layout::findings::Findings;
use crate::layout::log::log_layout;
use crate::layout::media_folder::{is_junk, is_video_name};
use crate::layout::paths::folder_and_file;
use crate::layout::samples::SampleFolder;
use crate::layout::tables::{self, BadRows, TableReader, kind_by_name};
use crate::metadata::DESCRIPTION;
use crate::storage::Folder;

impl BuildRequest<'_> {
    pub(super) fn of_tree(
        &self,
        mut tree: FileTree,
        mut findings: Findings,
    ) -> Result<BuildLayout> {
        if let Some(point) = mount_point(&tree)? {
            tree.mount_archives(point, self.context, &mut findings)?;
        }
        let mut used = vec![false; tree.entries.len()];
        let table = self.read_rows(&tree, &mut used, &mut findings)?;
        let unused = UnusedFiles::of(&tree, &used);
        findings.note_files("the dataset has no use for", &unused.others);
        let strays = unused.media.into_iter().map(str::to_owned).collect();
        let files = SourceFiles { table, tree, findings, strays, is_trusted: false };
        Ok(BuildLayout::Files(Box::new(files)))
    }

    /// Marks in `used` each file of the tree that gives rows or belongs to one.
    fn read_rows(
        &self,
        tree: &FileTree,
        used: &mut [bool],
        findings: &mut Findings,
    ) -> Result<FileTable> {
        let table_names = tables::among(&tree.entries)?;
        if table_names.is_empty() {
            log_layout(self.source, "videos and their sidecars", "it has no metadata table");
            let samples = SampleFolder {
                tree,
                options: self.metadata,
                always_label: self.always_label,
                context: self.context,
            };
            return samples.read(used, findings);
        }
        log_layout(self.source, "metadata tables", "it has a table named metadata");
        let reader = TableReader {
            open: &|name| tree.open(name),
            open_file: &|name| tree.open(name),
            try_open: &|name| tree.find(name).map(|_| tree.open(name)).transpose(),
            names_classes: false,
            listing: &|| Some(&tree.entries[..]),
            options: self.metadata,
            context: self.context,
            bad_rows: BadRows::LeaveOut,
        };
        let table = reader.read(&table_names, findings)?;
        for name in table.files.iter().map(String::as_str).chain(table_names) {
            if let Some(file) = tree.find(name) {
                used[file] = true;
            }
        }
        Ok(table)
    }

    /// A table that the caller named. The files around it may have nothing to do with it, so its
    /// folder is listed only if a row names a file there, and none of them is a stray.
    pub(super) fn of_named_table(
        &self,
        folder: Folder,
        name: &str,
        file: &Blob,
    ) -> Result<BuildLayout> {
        log_layout(self.source, "a metadata table", "it has a table's extension");
        let mut findings = Findings::default();
        let listing = OnceCell::new();
        let reader = TableReader {
            open: &|wanted| if wanted == name { Ok(file.clone()) } else { folder.open(wanted) },
            open_file: &|wanted| folder.open(wanted),
            try_open: &|wanted| if folder.can_list() { folder.try_open(wanted) } else { Ok(None) },
            names_classes: false,
            // Its rows may name files in the output, which must not look missing.
            listing: &|| listing.get_or_init(|| folder.list().ok()).as_deref(),
            options: self.metadata,
            context: self.context,
            bad_rows: BadRows::LeaveOut,
        };
        let table = reader.read(&[name], &mut findings)?;

        let mut entries = listing.into_inner().flatten().unwrap_or_default();
        if let Some(output) = self.output_prefix(&folder)
            && !output.is_empty()
        {
            entries.retain(|entry| {
                !entry.name.starts_with(&output) || table.files.contains(&entry.name)
            });
        }
        let is_trusted = !folder.is_remote();
        let tree = FileTree::new(folder, entries, self.context);
        let used: Vec<bool> =
            tree.entries.iter().map(|entry| table.files.contains(&entry.name)).collect();
        findings.note_files("no row names", &UnusedFiles::of(&tree, &used).media);
        let files = SourceFiles { table, tree, findings, strays: Vec::new(), is_trusted };
        Ok(BuildLayout::Files(Box::new(files)))
    }
}

/// Where the members of a tree's archives appear, or `None` if the archives stay closed.
fn mount_point(tree: &FileTree) -> Result<Option<MountPoint>> {
    let has_table = !tables::among(&tree.entries)?.is_empty();
    // The archives in an archive stay closed.
    if tree.has_mounts() {
        return Ok(None);
    }
    if !has_table {
        return Ok(Some(MountPoint::OwnFolder));
    }
    // A table beside nothing but archives names their members.
    let has_videos = tree.entries.iter().any(|entry| is_video_name(&entry.name));
    Ok(if has_videos { None } else { Some(MountPoint::InPlace) })
}

/// The names of the files that no row took, and that the user might miss.
#[derive(Default)]
struct UnusedFiles<'a> {
    /// Videos, images, arrays and parameters.
    media: Vec<&'a str>,
    others: Vec<&'a str>,
}

impl<'a> UnusedFiles<'a> {
    fn of(tree: &'a FileTree, used: &[bool]) -> Self {
        let mut unused = Self::default();
        for (entry, is_used) in tree.entries.iter().zip(used) {
            let name = entry.name.as_str();
            if *is_used || is_junk(name) || describes_the_folder(name) {
                continue;
            }
            match kind_by_name(name) {
                Some(_) => unused.media.push(name),
                None => unused.others.push(name),
            }
        }
        unused
    }
}

fn describes_the_folder(name: &str) -> bool {
    let (_, file) = folder_and_file(name);
    let file = file.to_ascii_lowercase();
    ["readme", "license", "licence", DESCRIPTION].iter().any(|start| file.starts_with(start))
}
