//! Safe and distinct names for the files of an export.

use std::collections::HashSet;

use crate::base::Result;
use crate::blob::Blob;
use crate::feature::storage::file_name;

/// File systems allow 255 bytes, and a name may need a number added.
const LONGEST_PART: usize = 200;
const MAX_PARTS: usize = 12;

/// One part of a path that is visible, short enough and means nothing to any file system.
pub(super) fn safe_part(part: &str) -> String {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '/' | '\\' | ':');
    let part = part.replace(is_unsafe, "_");
    let part = &part[part.ceil_char_boundary(part.len().saturating_sub(LONGEST_PART))..];
    let is_skipped = part.is_empty() || part.starts_with('.') || part.starts_with("__");
    if is_skipped { format!("x{part}") } else { part.to_owned() }
}

/// A relative path keeps its folders, but for its split's. Any other gives only its last part.
pub(super) fn safe_name(path: &str, split: &str) -> String {
    let parts: Vec<_> = path.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect();
    let is_relative =
        !path.starts_with(['/', '\\']) && !path.contains(':') && !parts.contains(&"..");
    let parts = match &parts[..] {
        _ if !is_relative || parts.len() > MAX_PARTS => &[file_name(path)][..],
        [first, rest @ ..] if *first == split && !rest.is_empty() => rest,
        all => all,
    };
    parts
        .iter()
        .filter(|part| !part.is_empty())
        .map(|part| safe_part(part))
        .collect::<Vec<_>>()
        .join("/")
}

/// For a cell that has no name.
pub(super) fn extension(blob: &Blob) -> Result<&'static str> {
    const SIGNATURES: [(usize, &[u8], &str); 17] = [
        (4, b"ftypqt", "mov"),
        (4, b"ftyp", "mp4"),
        (0, b"\x1a\x45\xdf\xa3", "mkv"),
        (8, b"AVI ", "avi"),
        (0, b"\0\0\x01\xba", "mpeg"),
        (0, b"GIF8", "gif"),
        (0, b"\x89PNG", "png"),
        (0, b"\xff\xd8\xff", "jpg"),
        (8, b"WEBP", "webp"),
        (0, b"II*\0", "tiff"),
        (0, b"MM\0*", "tiff"),
        (0, b"BM", "bmp"),
        (8, b"WAVE", "wav"),
        (0, b"\x93NUMPY", "npy"),
        (0, b"PK\x03\x04", "zip"),
        (8, b"{\"", "safetensors"),
        (0, b"G@", "ts"),
    ];
    let head = blob.head(16)?;
    let fits =
        |at: usize, signature| head.get(at..).is_some_and(|rest| rest.starts_with(signature));
    Ok(SIGNATURES
        .iter()
        .find(|(at, signature, _)| fits(*at, signature))
        .map_or("bin", |(.., extension)| extension))
}

/// The names in use, in lower case because some file systems ignore case.
#[derive(Default)]
pub(super) struct Names {
    files: HashSet<String>,
    folders: HashSet<String>,
}

impl Names {
    /// `wanted` if it is free, else its last part with a number.
    pub(super) fn claim(&mut self, wanted: &str) -> String {
        let last = wanted.rsplit('/').next().unwrap_or(wanted);
        let numbered = (self.files.len()..).map(|number| format!("{number}-{last}"));
        let name = std::iter::once(wanted.to_owned())
            .chain(numbered)
            .find(|name| self.is_free(&name.to_lowercase()));
        let name = name.unwrap_or_default();
        let lower = name.to_lowercase();
        self.folders.extend(lower.match_indices('/').map(|(end, _)| lower[..end].to_owned()));
        self.files.insert(lower);
        name
    }

    fn is_free(&self, name: &str) -> bool {
        // These would be read as describing the folder.
        let is_reserved = |part: &str| {
            part.starts_with("metadata.")
                || ["readme.md", "reelset.json", "state.json"].contains(&part)
        };
        !name.split('/').any(is_reserved)
            && !self.files.contains(name)
            && !self.folders.contains(name)
            && name.match_indices('/').all(|(end, _)| !self.files.contains(&name[..end]))
    }
}
