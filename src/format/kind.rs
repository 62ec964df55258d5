//! [`Format`]: the formats, with their names and file extensions.
//!
//! A file that is written takes its format from its extension. A file that is read is known by its
//! content, through [`Signature`].

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::signature::Signature;
use super::{paddle, zarr};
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
    /// A Zarr store of version 2 or 3, as a folder or a zip.
    Zarr,
    /// safetensors.
    Safetensors,
    /// PaddlePaddle v2's tar of parameters, which may be gzipped.
    Paddle,
    /// One parameter in the layout that it has in Paddle's tar.
    PaddleParameter,
}

impl Format {
    const ALL: [Self; 7] = [
        Self::Npy,
        Self::Npz,
        Self::Msgpack,
        Self::Zarr,
        Self::Safetensors,
        Self::Paddle,
        Self::PaddleParameter,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Npy => "npy",
            Self::Npz => "npz",
            Self::Msgpack => "msgpack",
            Self::Zarr => "zarr",
            Self::Safetensors => "safetensors",
            Self::Paddle => "paddle",
            Self::PaddleParameter => "paddle-parameter",
        }
    }

    fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Npy => &[".npy"],
            Self::Npz => &[".npz"],
            Self::Msgpack => &[".msgpack", ".mpk"],
            Self::Zarr => &[".zarr", ".zip"],
            Self::Safetensors => &[".safetensors"],
            Self::Paddle => &[".tar", ".tar.gz", ".tgz"],
            Self::PaddleParameter => &[],
        }
    }

    /// The format that a file of this name is written in.
    pub fn from_path(path: impl AsRef<Path>) -> Option<Self> {
        let path = path.as_ref().to_string_lossy().trim_end_matches('/').to_ascii_lowercase();
        Self::ALL
            .into_iter()
            .find(|format| format.extensions().iter().any(|end| path.ends_with(end)))
    }

    /// The format that a file seems to have, by its content. It may still be damaged.
    pub fn detect(file: &Blob, context: &Context) -> Result<Option<Self>> {
        match Signature::of(file)? {
            Some(Signature::Zip) => {
                let zip = Folder::archive(file.clone(), context)?;
                if zarr::find_root(&zip)?.is_some() {
                    return Ok(Some(Self::Zarr));
                }
                if has_member_ending_in(&zip, ".npy")? {
                    return Ok(Some(Self::Npz));
                }
            }
            // Any tar or gzip file has this signature, so its members decide.
            Some(Signature::Format(Self::Paddle)) => {
                if let Ok(tar) = Folder::archive(file.clone(), context)
                    && has_member_ending_in(&tar, paddle::CONFIG_SUFFIX)?
                {
                    return Ok(Some(Self::Paddle));
                }
            }
            Some(Signature::Format(format)) => return Ok(Some(format)),
            None => {}
        }
        Ok(None)
    }
}

fn has_member_ending_in(archive: &Folder, suffix: &str) -> Result<bool> {
    Ok(archive.list()?.iter().any(|entry| entry.name.ends_with(suffix)))
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text == "tar" {
            return Ok(Self::Paddle);
        }
        Self::ALL.into_iter().find(|format| format.name() == text).ok_or_else(|| {
            let known = Self::ALL.map(Self::name).join(", ");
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
