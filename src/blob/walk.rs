//! Listing a folder on disk, with names that are not Unicode spelled so that they open again.
//!
//! `walkdir` lists each tree, but is not asked to follow links: it would fail on a broken one, and
//! it lets a link lead to a folder above another link's target. Each linked folder gets a walk of
//! its own instead.

use std::borrow::Cow;
use std::fmt::Write;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf, is_separator};

use walkdir::WalkDir;

use super::listing::Listing;
use crate::base::{Error, Limit, Limits, Result, platform};

/// Stands before the two hex digits of a name's byte that is not UTF-8.
const ESCAPE: char = char::REPLACEMENT_CHARACTER;

/// Every file under `top`, through links, in no order.
///
/// A broken link or a pipe is listed with size 0, so that whoever wants it hears why it cannot be
/// opened. A link that leads back to a folder around it is not followed, and `.git` is left out.
pub(crate) fn walk(top: &Path) -> Result<Listing> {
    walk_to_depth(top, usize::MAX)
}

/// As [`walk`], but only the files whose names have at most `max_depth` parts.
pub(crate) fn walk_to_depth(top: &Path, max_depth: usize) -> Result<Listing> {
    let top = on_disk(top);
    // `walkdir` would take a file for a tree with nothing in it.
    fs::read_dir(&top).map_err(|error| locate_error(error, &top))?;
    let mut listing = FolderListing {
        prefix_len: top.join("").as_os_str().len(),
        entries: Listing::default(),
        link_folders: Vec::new(),
        folder_count: 0,
        max_depth,
    };
    listing.add_tree(&top)?;
    Ok(listing.entries)
}

struct FolderListing {
    /// How many bytes of each path name the top folder.
    prefix_len: usize,
    entries: Listing,
    /// The real paths of the folders that hold the links which are being followed.
    link_folders: Vec<PathBuf>,
    folder_count: u64,
    max_depth: usize,
}

impl FolderListing {
    fn add_tree(&mut self, top: &Path) -> Result<()> {
        self.count_folder()?;
        let mut linked_folders = Vec::new();
        let levels_left = self.max_depth - self.depth_of(top);
        let mut items = WalkDir::new(top).min_depth(1).max_depth(levels_left).into_iter();
        while let Some(item) = items.next() {
            let item = item.map_err(|error| walk_error(error, top))?;
            let is_link = item.path_is_symlink();
            let is_deepest = item.depth() == levels_left;
            match fs::metadata(item.path()) {
                Ok(found) if found.is_dir() && is_deepest => continue,
                Ok(found) if found.is_dir() && is_left_out(item.path()) => {}
                Ok(found) if found.is_dir() && is_link => linked_folders.push(item.path().into()),
                Ok(found) if found.is_dir() => {
                    self.count_folder()?;
                    continue;
                }
                // It was removed while its folder was being listed.
                Err(error) if !is_link && error.kind() == io::ErrorKind::NotFound => {}
                found => self.add_file(item.path(), found.ok()),
            }
            if item.file_type().is_dir() {
                items.skip_current_dir();
            }
        }
        for link in linked_folders {
            self.follow_link(link)?;
        }
        Ok(())
    }

    /// How many parts a folder's name has, from the top.
    fn depth_of(&self, folder: &Path) -> usize {
        let parts = self.name_of(folder).split(|byte| is_separator(char::from(*byte)));
        parts.filter(|part| !part.is_empty()).count()
    }

    /// What follows the top folder in a path.
    fn name_of<'a>(&self, path: &'a Path) -> &'a [u8] {
        path.as_os_str().as_encoded_bytes().get(self.prefix_len..).unwrap_or_default()
    }

    fn follow_link(&mut self, link: PathBuf) -> Result<()> {
        let target = real_path(&link)?;
        self.link_folders.push(real_path(link.parent().unwrap_or(&link))?);
        let leads_back = self.link_folders.iter().any(|folder| folder.starts_with(&target));
        if !leads_back {
            self.add_tree(&link)?;
        }
        self.link_folders.pop();
        Ok(())
    }

    /// Links between folders can multiply them without ever forming a loop.
    fn count_folder(&mut self) -> Result<()> {
        self.folder_count += 1;
        Limits::default().check(Limit::ArchiveMembers, self.folder_count, "the count of folders")
    }

    fn add_file(&mut self, path: &Path, metadata: Option<Metadata>) {
        let name = platform::with_slashes(escaped(self.name_of(path)));
        match metadata {
            Some(file) if file.is_file() => {
                self.entries.push(&name, file.len(), &platform::modified_text(&file));
            }
            _ => self.entries.push(&name, 0, ""),
        }
    }
}

/// `.git` is never listed. A hidden folder or `lost+found` is not listed if it cannot be read.
fn is_left_out(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default();
    let is_systems_own = name == "lost+found" || name.as_encoded_bytes().starts_with(b".");
    name == ".git" || (is_systems_own && fs::read_dir(folder).is_err())
}

fn real_path(folder: &Path) -> Result<PathBuf> {
    folder.canonicalize().map_err(|error| locate_error(error, folder))
}

fn walk_error(error: walkdir::Error, top: &Path) -> Error {
    let path = error.path().unwrap_or(top).to_owned();
    // Only a loop has no `io::Error`, and a walk that follows no links meets none.
    locate_error(error.into_io_error().unwrap_or(io::ErrorKind::Other.into()), &path)
}

fn locate_error(error: io::Error, path: &Path) -> Error {
    Error::from(error).in_file(path.display())
}

fn escaped(name: &[u8]) -> String {
    let mut text = String::new();
    for chunk in name.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(text, "{ESCAPE}{byte:02X}");
        }
    }
    text
}

/// The path that a listed name stands for.
pub(crate) fn on_disk(path: &Path) -> Cow<'_, Path> {
    let text = path.to_str().unwrap_or_default();
    // A real name may hold the escape character too.
    if !text.contains(ESCAPE) || path.exists() {
        return path.into();
    }
    let mut parts = text.split(ESCAPE);
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        let byte = part.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
        // No ASCII byte is ever escaped, so none can be smuggled in as a slash or a dot.
        match byte {
            Some(byte) if !byte.is_ascii() => {
                bytes.push(byte);
                bytes.extend(&part.as_bytes()[2..]);
            }
            _ => bytes.extend(format!("{ESCAPE}{part}").bytes()),
        }
    }
    platform::path_from_bytes(bytes).map_or(path.into(), Cow::Owned)
}
