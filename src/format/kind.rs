//! [`Format`]: telling the formats apart, by name and by content.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{npy, paddle, zarr};
use crate::archive::looks_like_archive;
use crate::base::{Error, Result};
use crate::blob::Blob;
use crate::storage::{Context, Folder};

/// A file format for arrays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum Format {
    /// NumPy's `.npy`.
    Npy,
    /// NumPy's `.npz`.
    Npz,
    /// msgpack with the arrays of msgpack-numpy.
    Msgpack,
    /// A Zarr v2 store, as a folder or a zip.
    Zarr,
    /// safetensors.
    Safetensors,
    /// PaddlePaddle v2's tar of parameters, which may be gzipped.
    Paddle,
    /// One parameter in the layout that it has in Paddle's tar.
    PaddleParameter,
}

const NAMES: [(Format, &str, &[&str]); 7] = [
    (Format::Npy, "npy", &[".npy"]),
    (Format::Npz, "npz", &[".npz"]),
    (Format::Msgpack, "msgpack", &[".msgpack", ".mpk"]),
    (Format::Zarr, "zarr", &[".zarr", ".zip"]),
    (Format::Safetensors, "safetensors", &[".safetensors"]),
    (Format::Paddle, "paddle", &[".tar", ".tar.gz", ".tgz"]),
    (Format::PaddleParameter, "paddle-parameter", &[]),
];

/// What a file's first bytes tell.
pub(super) enum Signature {
    Of(Format),
    /// An NPZ or a Zarr store.
    Zip,
}

impl Format {
    /// The format that a file of this name is written in.
    pub fn from_path(path: impl AsRef<Path>) -> Option<Self> {
        let path = path.as_ref().to_string_lossy().trim_end_matches('/').to_ascii_lowercase();
        let found = NAMES.iter().find(|(.., ends)| ends.iter().any(|end| path.ends_with(end)));
        found.map(|(format, ..)| *format)
    }

    /// The format that a file seems to have, by its content. It may still be damaged.
    pub fn detect(file: &Blob, context: &Context) -> Result<Option<Self>> {
        let is_any = |folder: &Folder, suffix: &str| {
            Ok::<_, Error>(folder.list()?.iter().any(|entry| entry.name.ends_with(suffix)))
        };
        let archive = || Folder::archive(file.clone(), context);
        Ok(match Signature::of(file)? {
            None => None,
            Some(Signature::Zip) => match archive()? {
                zip if zarr::find_root(&zip)?.is_some() => Some(Self::Zarr),
                zip => is_any(&zip, ".npy")?.then_some(Self::Npz),
            },
            Some(Signature::Of(Self::Paddle)) => match archive() {
                Ok(tar) => is_any(&tar, paddle::CONFIG_SUFFIX)?.then_some(Self::Paddle),
                Err(_) => None,
            },
            Some(Signature::Of(format)) => Some(format),
        })
    }
}

impl Signature {
    /// Formats with a magic number go first; msgpack, which has none, goes last.
    pub(super) fn of(file: &Blob) -> Result<Option<Self>> {
        let head = file.head(512)?;
        let format = match *head {
            _ if head.starts_with(npy::MAGIC) => Format::Npy,
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => return Ok(Some(Self::Zip)),
            [_, _, _, _, 0, 0, 0, 0, ref json @ ..] if json.trim_ascii().starts_with(b"{") => {
                Format::Safetensors
            }
            [0x1f, 0x8b, 8, ..] => Format::Paddle,
            _ if looks_like_archive(&head) => Format::Paddle,
            _ if paddle::starts_parameter(&head, file.len()) => Format::PaddleParameter,
            _ if is_pickle(&head) || npy::MAGIC.starts_with(&head) => return Ok(None),
            [_, _, _, _, _, _, _, _, b'{', b'"', ..] if !is_msgpack(head[0]) => Format::Safetensors,
            // PNG's first byte would pass for a map of nine.
            [0x89, b'P', b'N', b'G', ..] => return Ok(None),
            [first, ..] if is_msgpack(first) => Format::Msgpack,
            // The length of a header, with something else than JSON after it.
            [low, high, 0, 0, 0, 0, 0, 0, ..]
                if (1..=file.len() - 8).contains(&u16::from_le_bytes([low, high]).into()) =>
            {
                Format::Safetensors
            }
            _ => return Ok(None),
        };
        Ok(Some(Self::Of(format)))
    }
}

/// Whether a byte starts a map or a list.
fn is_msgpack(first: u8) -> bool {
    matches!(first, 0x80..=0x9f | 0xdc..=0xdf)
}

/// The length that starts safetensors can pass for msgpack once the file is cut or damaged.
pub(super) fn may_be_safetensors(file: &Blob) -> Result<bool> {
    Ok(match *file.head(10)? {
        [_, _, _, _, _, _, _, _, b'{', b'"'] => true,
        [_, _, ref rest @ ..] => matches!(rest.len(), 1..=6) && rest.iter().all(|byte| *byte == 0),
        _ => false,
    })
}

fn is_pickle(head: &[u8]) -> bool {
    matches!(head, [0x80, 2..=5, ..])
}

/// Says what a file of no known format is instead.
pub(super) fn unknown_format(file: &Blob) -> Error {
    let head = file.head(64).unwrap_or_default();
    if is_pickle(&head) {
        crate::tensor::pickle_refusal()
    } else if let Some(pointer) = Error::if_lfs_pointer(&head) {
        pointer
    } else if head.is_empty() {
        Error::corrupt("the file is empty, or was cut short")
    } else {
        Error::corrupt(
            "the format is unknown: this is not NPY, NPZ, msgpack, Zarr, safetensors or a Paddle \
             tar, unless it is damaged or cut short",
        )
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAMES[*self as usize].1)
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let found = NAMES.iter().find(|(_, name, _)| *name == text).map(|(format, ..)| *format);
        found.or((text == "tar").then_some(Self::Paddle)).ok_or_else(|| {
            let known = NAMES.map(|(_, name, _)| name).join(", ");
            Error::invalid(format!("there is no format {text:?}; there are {known}"))
        })
    }
}

impl TryFrom<String> for Format {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Format> for String {
    fn from(format: Format) -> Self {
        format.to_string()
    }
}
