//! Safe and distinct names for the files of an export.
//!
//! A cell's path is the dataset's text, and may be absolute, a URL, or full of `..`. [`safe_name`]
//! turns it into a relative path that stays inside the folder. [`UsedNames`] then adds a number to
//! any name that would clash with another file, a folder, or a file that describes the dataset.

use std::collections::HashSet;

use crate::base::Result;
use crate::blob::Blob;
use crate::feature::storage::file_name;
use crate::layout::media_folder::is_junk;

/// File systems allow 255 bytes, and a name may need a number added.
const MAX_PART_BYTES: usize = 200;
const MAX_PARTS: usize = 12;

/// Makes one part of a path short enough, not hidden, and free of characters with a meaning.
pub(super) fn safe_part(part: &str) -> String {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '/' | '\\' | ':');
    let part = part.replace(is_unsafe, "_");
    // The end is kept, since it holds the extension.
    let part = &part[part.ceil_char_boundary(part.len().saturating_sub(MAX_PART_BYTES))..];
    // Readers of a folder pass over such names.
    let is_skipped = part.is_empty()
        || part.starts_with('.')
        || part.starts_with("__")
        || is_junk(&format!("{part}/{part}"));
    if is_skipped { format!("x{part}") } else { part.to_owned() }
}

/// A relative path keeps its folders, except a first one that is named after its split. Any other
/// path gives only its last part.
pub(super) fn safe_name(path: &str, split: &str) -> String {
    let parts: Vec<_> = path.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect();
    let is_relative =
        !path.starts_with(['/', '\\']) && !path.contains(':') && !parts.contains(&"..");
    let kept: &[&str] = if !is_relative || parts.len() > MAX_PARTS {
        &[file_name(path)]
    } else if parts.len() > 1 && parts[0] == split {
        &parts[1..]
    } else {
        &parts
    };
    let safe: Vec<_> =
        kept.iter().filter(|part| !part.is_empty()).map(|part| safe_part(part)).collect();
    safe.join("/")
}

/// An extension for a file whose name has none, from its first bytes.
pub(super) fn guess_extension(blob: &Blob) -> Result<&'static str> {
    /// An offset, the bytes that stand there, and the extension. The first match counts.
    const SIGNATURES: [(usize, &[u8], &str); 30] = [
        (4, b"ftypqt", "mov"),
        (4, b"ftypM4A", "m4a"),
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
        (8, b"AIF", "aiff"),
        (0, b"fLaC", "flac"),
        (0, b"caff", "caf"),
        (28, b"OpusHead", "opus"),
        (28, b"\x01vorbis", "ogg"),
        (0, b"ID3", "mp3"),
        (0, b"\xff\xfb", "mp3"),
        (0, b"\xff\xf3", "mp3"),
        (0, b"\xff\xe3", "mp3"),
        (0, b"\xff\xf1", "aac"),
        (0, b"\xff\xf9", "aac"),
        (0, b"\x0b\x77", "ac3"),
        (0, b"\x93NUMPY", "npy"),
        (0, b"PK\x03\x04", "zip"),
        (8, b"{\"", "safetensors"),
        (0, b"G@", "ts"),
    ];
    let head = blob.head(36)?;
    for (offset, signature, extension) in SIGNATURES {
        if head.get(offset..offset + signature.len()) == Some(signature) {
            return Ok(extension);
        }
    }
    Ok("bin")
}

/// The names in use, in lower case because some file systems ignore case.
#[derive(Default)]
pub(super) struct UsedNames {
    files: HashSet<String>,
    folders: HashSet<String>,
}

impl UsedNames {
    /// Takes the name `wanted` if it is free, and else its last part with a number in front.
    pub(super) fn claim(&mut self, wanted: &str) -> String {
        let last = wanted.rsplit('/').next().unwrap_or(wanted);
        let mut name = wanted.to_owned();
        let mut number = self.files.len();
        while !self.is_free(&name.to_lowercase()) {
            name = format!("{number}-{last}");
            number += 1;
        }
        let lower = name.to_lowercase();
        self.folders.extend(parent_folders(&lower).map(str::to_owned));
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
            && !parent_folders(name).any(|folder| self.files.contains(folder))
    }
}

/// `a` and `a/b`, for `a/b/c`.
fn parent_folders(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('/').map(|(end, _)| &name[..end])
}
