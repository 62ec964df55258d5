//! Listing a folder on disk, with names that are not Unicode spelled so that they open again.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::entry::Entry;
use crate::base::{Error, Limit, Limits, Result};

/// Stands before the two hex digits of a name's byte that is not UTF-8.
const ESCAPE: char = char::REPLACEMENT_CHARACTER;

/// Every file under `top`, through links, in no order.
///
/// A broken link or a pipe is listed with size 0, so that whoever wants it hears why it cannot be
/// opened. A link that leads back to a folder around it is not followed, and `.git` is left out.
pub(crate) fn walk(top: &Path) -> Result<Vec<Entry>> {
    let mut walk = Walk { entries: Vec::new(), around: Vec::new(), folders: 0 };
    walk.enter(&on_disk(top), "")?;
    Ok(walk.entries)
}

struct Walk {
    entries: Vec<Entry>,
    /// The real paths of the folders that are being listed.
    around: Vec<PathBuf>,
    folders: u64,
}

impl Walk {
    fn enter(&mut self, folder: &Path, prefix: &str) -> Result<()> {
        let locate_error = |error: io::Error| Error::from(error).in_file(folder.display());
        let real = folder.canonicalize().map_err(locate_error)?;
        if self.around.iter().any(|outer| outer.starts_with(&real)) {
            return Ok(());
        }
        // Links between folders can multiply them without ever forming a loop.
        self.folders += 1;
        Limits::default().check(Limit::ArchiveMembers, self.folders, "the count of folders")?;
        let mut inner = Vec::new();
        for item in fs::read_dir(folder).map_err(locate_error)? {
            let item = item.map_err(locate_error)?;
            let name = format!("{prefix}{}", escaped(&item.file_name()));
            let is_link = item.file_type().is_ok_and(|kind| kind.is_symlink());
            match if is_link { item.path().metadata() } else { item.metadata() } {
                Ok(found) if found.is_dir() => inner.push((item.file_name(), name)),
                Err(error) if !is_link && error.kind() == io::ErrorKind::NotFound => {}
                found => self.entries.push(entry(name, found.ok().filter(Metadata::is_file))),
            }
        }
        self.around.push(real);
        for (part, name) in inner.into_iter().filter(|(part, _)| part != ".git") {
            let path = folder.join(&part);
            let is_systems_own = part == "lost+found" || part.as_bytes().starts_with(b".");
            if !is_systems_own || fs::read_dir(&path).is_ok() {
                self.enter(&path, &format!("{name}/"))?;
            }
        }
        self.around.pop();
        Ok(())
    }
}

fn entry(name: String, file: Option<Metadata>) -> Entry {
    let describe =
        |file: Metadata| (file.len(), format!("{}.{:09}", file.mtime(), file.mtime_nsec()));
    let (size, version) = file.map(describe).unwrap_or_default();
    Entry { name, size, version }
}

fn escaped(name: &OsStr) -> String {
    let mut text = String::new();
    for chunk in name.as_bytes().utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(text, "{ESCAPE}{byte:02X}");
        }
    }
    text
}

/// The path that a listed name stands for.
pub(crate) fn on_disk(path: &Path) -> Cow<'_, Path> {
    let Some(text) = path.to_str().filter(|text| text.contains(ESCAPE) && !path.exists()) else {
        return path.into();
    };
    let mut parts = text.split(ESCAPE);
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        let byte = part.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
        // No ASCII byte is ever escaped, so none can be smuggled in as a slash or a dot.
        match byte.filter(|byte| !byte.is_ascii()) {
            Some(byte) => bytes.extend([&[byte], &part.as_bytes()[2..]].concat()),
            None => bytes.extend(format!("{ESCAPE}{part}").bytes()),
        }
    }
    PathBuf::from(OsString::from_vec(bytes)).into()
}
