//! The folder of a dataset whose links are followed, and the commits that those links are pinned
//! to.
//!
//! A branch may move while a dataset is read. So a link into the dataset's own branch goes to the
//! commit that the dataset was opened at, and a link into any other to the commit that the first
//! such link found. The pins are a chain that only grows, so no lock guards them, and a forked
//! child keeps those of its parent.
//!
//! A push turns the links to a dataset's own files into URLs of the branch. Here they become relative
//! again, so that an older commit, or a copy of the repo, is read with the files that it holds.

use std::sync::OnceLock;

use super::folder::Folder;
use super::own_files::OwnFiles;
use crate::base::Result;
use crate::blob::{Access, Location, Repo};
use crate::remote;

pub(super) struct DatasetRoot {
    pub(super) folder: Folder,
    pub(super) own_files: OwnFiles,
    pushed_to: Option<Repo>,
    pins: OnceLock<Box<PinnedRepo>>,
}

/// The commit that a repo had when a link first led there.
struct PinnedRepo {
    repo: Repo,
    commit: String,
    next: OnceLock<Box<PinnedRepo>>,
}

impl DatasetRoot {
    pub(super) fn new(folder: Folder, own_files: OwnFiles) -> Self {
        Self { folder, own_files, pushed_to: None, pins: OnceLock::new() }
    }

    /// Takes the links into the branch at `url` for links into the folder.
    pub(super) fn pushed_to(mut self, url: Option<&str>) -> Self {
        if let Some(Ok(Location::Hub { repo, .. })) = url.map(Location::parse) {
            self.pushed_to = Some(repo);
        }
        self
    }

    /// Makes a link relative again if a push has made it a URL, and says whether that was so.
    pub(super) fn undo_push(&self, link: &mut Location) -> bool {
        if let Location::Hub { repo, path } = link
            && self.pushed_to.as_ref() == Some(repo)
        {
            *link = Location::Local(std::mem::take(path).into());
            return true;
        }
        false
    }

    /// The repo at the commit that all links into it share.
    pub(super) fn pin(&self, repo: &Repo, access: &Access) -> Result<Repo> {
        let mut link = &self.pins;
        loop {
            let pinned = match link.get() {
                Some(pinned) => pinned,
                None => {
                    let commit = remote::commit_of(repo, access)?;
                    if commit == repo.revision {
                        return Ok(repo.clone());
                    }
                    let new = PinnedRepo { repo: repo.clone(), commit, next: OnceLock::new() };
                    let new = Box::new(new);
                    // Another thread may have taken this link meanwhile, and then its pin stands.
                    link.get_or_init(|| new)
                }
            };
            if pinned.repo == *repo {
                return Ok(Repo { revision: pinned.commit.clone(), ..repo.clone() });
            }
            link = &pinned.next;
        }
    }

    /// Gives a link into the dataset's own branch the commit that the dataset was opened at.
    pub(super) fn pin_own_branch(&self, link: &mut Location) {
        if let Location::Hub { repo, .. } = link
            && let Some(requested) = &self.folder.requested
            && let Location::Hub { repo: own_branch, .. } = requested.outer()
            && let Location::Hub { repo: pinned, .. } = self.folder.location.outer()
            && repo == own_branch
        {
            repo.clone_from(pinned);
        }
    }

    /// A remote link's name within the root folder, if it lies there.
    pub(super) fn name_within<'a>(&self, link: &'a Location) -> Option<&'a str> {
        let (top, name) = match (&*self.folder.location, link) {
            (Location::Hub { repo: own, path: top }, Location::Hub { repo, path })
                if own == repo =>
            {
                (top, path)
            }
            (Location::Store { bucket: own, key: top }, Location::Store { bucket, key })
                if own == bucket =>
            {
                (top, key)
            }
            _ => return None,
        };
        if top.is_empty() { Some(name) } else { name.strip_prefix(top)?.strip_prefix('/') }
    }
}
