//! Telling whether a location is a file or a folder.
//!
//! Either way the result holds a [`Folder`], because a file's relative links resolve in the folder
//! around it. On the Hub that folder is pinned to a commit, and remembers which revision was asked
//! for.

use std::path::Path;
use std::sync::Arc;

use super::context::Context;
use super::folder::Folder;
use crate::archive::Archive;
use crate::base::{Error, Result};
use crate::blob::{Access, Blob, Location, Served, on_disk};
use crate::remote;

/// What a location turned out to be.
#[derive(Clone, Debug)]
pub(crate) enum FileOrFolder {
    /// `folder` holds the file under `name`, and is where its relative links resolve.
    File {
        blob: Blob,
        folder: Folder,
        name: String,
    },
    Folder(Folder),
}

impl FileOrFolder {
    pub(super) fn at(location: &Location, context: &Context) -> Result<Self> {
        let mut found = match location {
            Location::Local(path) => Self::on_disk(path)?,
            Location::Member { name, archive, .. } => Self::in_archive(name, archive, context)?,
            _ => Self::on_server(location, context.access())?,
        };
        let (Self::File { folder, .. } | Self::Folder(folder)) = &mut found;
        folder.requested = Some(Arc::new(location.clone()));
        Ok(found)
    }

    /// As [`at`](Self::at), for a location that is meant as a folder. A server is not asked to list
    /// it, so it may turn out to be empty.
    pub(super) fn folder_at(location: &Location, context: &Context) -> Result<Self> {
        let access = context.access();
        let mut folder = match location {
            Location::Store { .. } => Folder::remote(location.clone(), None, access),
            Location::Hub { repo, path } => {
                let top = Location::Hub { repo: repo.clone(), path: String::new() };
                let (pinned, _) = remote::find(&top, access)?;
                Folder::remote(pinned.join(path)?, None, access)
            }
            _ => return Self::at(location, context),
        };
        folder.requested = Some(Arc::new(location.clone()));
        Ok(Self::Folder(folder))
    }

    fn on_disk(path: &Path) -> Result<Self> {
        let absolute = std::path::absolute(path)?;
        if on_disk(&absolute).is_dir() {
            return Ok(Self::Folder(Folder::local(&absolute)?));
        }
        let (parent, name) = Location::Local(absolute).split()?;
        Ok(Self::File { blob: Blob::from_file(path)?, folder: Folder::on_disk(parent), name })
    }

    fn on_server(location: &Location, access: &Access) -> Result<Self> {
        let (pinned, served) = remote::find(location, access)?;
        match served {
            Served::Folder(listing) => Ok(Self::Folder(Folder::remote(pinned, listing, access))),
            Served::Unlistable => Ok(Self::Folder(Folder::unlistable(pinned, access))),
            Served::File(blob) => {
                let (parent, name) = pinned.split()?;
                Ok(Self::File { blob, folder: Folder::remote(parent, None, access), name })
            }
        }
    }

    fn in_archive(member: &str, archive: &Location, context: &Context) -> Result<Self> {
        let Self::File { blob, folder, name } = Self::at(archive, context)? else {
            return Err(Error::invalid("this is a folder, not an archive").in_file(archive));
        };
        let pinned = match archive {
            // Joining would drop a URL's query, which may be what opens it.
            Location::Http(_) => archive.clone(),
            _ => folder.location.join(&name)?,
        };
        let top = Folder::of_archive(Archive::shared(blob, context.access())?, pinned);
        let (parent, name) = member.rsplit_once('/').unwrap_or(("", member));
        match top.open(member) {
            Ok(blob) => Ok(Self::File { blob, folder: top.subfolder(parent), name: name.into() }),
            Err(error) => {
                // An index lists only files, so a folder is a name with files under it.
                let folder = top.subfolder(member);
                let is_folder = member.is_empty() || !folder.list()?.is_empty();
                if is_folder { Ok(Self::Folder(folder)) } else { Err(error) }
            }
        }
    }
}
