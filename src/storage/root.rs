//! The folder of a dataset whose links are followed, and the commits that those links are pinned
//! to.
//!
//! A branch may move while a dataset is read. So a link into the dataset's own branch goes to the
//! commit that the dataset was opened at, and a link into any other to the commit that the first
//! such link found.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use super::folder::Folder;
use crate::base::Result;
use crate::blob::{Access, Location, Repo};
use crate::remote;

pub(super) struct DatasetRoot {
    pub(super) folder: Folder,
    /// The commit that each repo had when a link first led there.
    commits: Mutex<HashMap<Repo, String>>,
}

impl DatasetRoot {
    pub(super) fn new(folder: Folder) -> Self {
        Self { folder, commits: Mutex::default() }
    }

    /// The repo at the commit that all links into it share.
    pub(super) fn pin(&self, repo: &Repo, access: &Access) -> Result<Repo> {
        if let Some(commits) = self.try_lock_commits()
            && let Some(commit) = commits.get(repo)
        {
            return Ok(Repo { revision: commit.clone(), ..repo.clone() });
        }
        let mut commit = remote::commit_of(repo, access)?;
        // Another thread may have pinned it meanwhile, and then its commit stands.
        if let Some(mut commits) = self.try_lock_commits() {
            commit = commits.entry(repo.clone()).or_insert(commit).clone();
        }
        Ok(Repo { revision: commit, ..repo.clone() })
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

    /// Gives up in the end, since `fork` may have caught the lock in another thread's hands.
    fn try_lock_commits(&self) -> Option<MutexGuard<'_, HashMap<Repo, String>>> {
        for _ in 0..100 {
            if let Ok(commits) = self.commits.try_lock() {
                return Some(commits);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        None
    }
}
