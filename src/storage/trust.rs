//! What a dataset's links may reach. A dataset is somebody else's data, wherever it lies.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use super::context::Context;
use super::folder::Folder;
use crate::base::{Error, Result};
use crate::blob::{Blob, Location, Repo, hub_cache, is_url, on_disk, redacted};
use crate::remote;

/// A dataset's folder, and the commit that each repo had when a link first led there.
pub(super) struct Root {
    pub(super) folder: Folder,
    commits: Mutex<HashMap<Repo, String>>,
}

impl Root {
    pub(super) fn new(folder: Folder) -> Self {
        Self { folder, commits: Mutex::default() }
    }

    /// Gives up in the end, since `fork` may have caught the lock in another thread's hands.
    fn commits(&self) -> Option<MutexGuard<'_, HashMap<Repo, String>>> {
        let pause = |_: &_| std::thread::sleep(Duration::from_millis(1));
        (0..100).find_map(|_| self.commits.try_lock().inspect_err(pause).ok())
    }

    fn pin(&self, repo: &Repo, context: &Context) -> Result<String> {
        if let Some(commit) = self.commits().and_then(|commits| commits.get(repo).cloned()) {
            return Ok(commit);
        }
        let commit = remote::commit_of(repo, context.access())?;
        let Some(mut commits) = self.commits() else { return Ok(commit) };
        Ok(commits.entry(repo.clone()).or_insert(commit).clone())
    }

    /// Gives a link into the dataset's own branch the commit that the dataset was opened at.
    fn pin_own(&self, link: &mut Location) {
        let asked = self.folder.asked.as_deref().map(Location::outer);
        if let (Location::Hub { repo, .. }, Some(Location::Hub { repo: asked, .. })) = (link, asked)
            && let Location::Hub { repo: pinned, .. } = self.folder.place.outer()
            && repo == asked
        {
            repo.clone_from(pinned);
        }
    }

    /// The name in the root's own tree of a link that lies there.
    fn own_name(&self, link: &Location) -> Option<String> {
        let (top, name) = match (&*self.folder.place, link) {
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
        let rest = if top.is_empty() { name } else { name.strip_prefix(top)?.strip_prefix('/')? };
        Some(rest.to_owned())
    }
}

impl Context {
    /// A cell's link, checked and made absolute. Nothing is fetched.
    pub(crate) fn resolve_link(&self, link: &str) -> Result<String> {
        Ok(self.locate(link)?.text())
    }

    /// Opens a cell's link to decode it.
    pub(crate) fn open_link(&self, link: &str) -> Result<Blob> {
        self.follow(link, &self.locate(link)?, |path| Blob::from_file(path))
    }

    /// Opens a cell's link to copy it, which outside the root needs [`allow`](Self::allow).
    ///
    /// A local file holds no descriptor between reads.
    pub(crate) fn open_link_to_copy(&self, link: &str) -> Result<Blob> {
        let location = self.locate(link)?;
        if let Some(root) = self.root().filter(|root| !is_member_of(root, link)) {
            self.check_copy(root, location.outer())
                .map_err(|error| error.in_file(redacted(link)))?;
        }
        self.follow(link, &location, Blob::from_closed_file)
    }

    fn locate(&self, link: &str) -> Result<Location> {
        let mut location = Location::parse(link)?;
        self.place_outer(location.outer_mut()).map_err(|error| error.in_file(redacted(link)))?;
        if self.root().is_some_and(Folder::is_remote) && hides_a_chain(&location) {
            let why = "a remote dataset's links may chain only zip:// and tar://";
            return Err(Error::denied(why).in_file(redacted(link)));
        }
        Ok(location)
    }

    fn place_outer(&self, outer: &mut Location) -> Result<()> {
        let Some(root) = &self.root else {
            if let Location::Local(path) = outer {
                *path = std::path::absolute(&path)?;
            }
            return Ok(());
        };
        let home = root.folder.place.outer();
        match &*outer {
            Location::Local(path) if path.is_relative() => {
                *outer = match root.folder.place.join(&path.to_string_lossy())? {
                    Location::Local(path) => Location::Local(std::path::absolute(path)?),
                    joined => joined,
                };
            }
            Location::Local(_) if root.folder.is_remote() => {
                return Err(Error::denied("a remote dataset cannot name a local file"));
            }
            Location::Store { bucket, .. } if root.folder.is_remote() => {
                let is_own = matches!(home, Location::Store { bucket: own, .. } if own == bucket);
                if !is_own && !self.allows_url(outer) {
                    let prefix = format!("{}://{}", bucket.scheme, bucket.name);
                    let why = "a remote dataset cannot use your credentials for another bucket";
                    return Err(refusal(why, &prefix));
                }
            }
            _ => root.pin_own(outer),
        }
        Ok(())
    }

    fn follow(
        &self,
        link: &str,
        location: &Location,
        open_file: fn(&Path) -> Result<Blob>,
    ) -> Result<Blob> {
        if let Some(root) = self.root().filter(|root| is_member_of(root, link)) {
            return root.open(link);
        }
        self.open_location(location, &|outer| match (outer, &self.root) {
            (Location::Local(_), Some(root)) if root.folder.is_remote() => {
                Err(Error::denied("a remote dataset cannot name a local file").in_file(outer))
            }
            (Location::Local(path), _) => open_file(path),
            (_, Some(root)) if let Some(name) = root.own_name(outer) => {
                root.folder.open_remote(&name, self.access())
            }
            (Location::Hub { repo, path }, Some(root)) => {
                let revision = root.pin(repo, self).map_err(|error| error.in_file(outer))?;
                self.open_outer(&Location::Hub {
                    repo: Repo { revision, ..repo.clone() },
                    path: path.clone(),
                })
            }
            _ => self.open_outer(outer),
        })
    }

    fn check_copy(&self, root: &Folder, file: &Location) -> Result<()> {
        let home = root.place.outer();
        let prefix = if let Location::Local(path) = file {
            // Where it really lies, past any symbolic link and `..`.
            let real = on_disk(path).canonicalize()?;
            let mut places = self.local_places(home).filter_map(|place| place.canonicalize().ok());
            if places.any(|place| real.starts_with(place)) {
                return Ok(());
            }
            real.parent().unwrap_or(&real).display().to_string()
        } else if is_under(&plain_url(file), &plain_url(home)) && home.is_remote()
            || self.allows_url(file)
        {
            return Ok(());
        } else {
            plain_url(&file.split().map_or_else(|_| file.clone(), |(folder, _)| folder))
        };
        Err(refusal("it lies outside the dataset", &prefix))
    }

    /// The local folders whose files may be copied.
    fn local_places(&self, home: &Location) -> impl Iterator<Item = PathBuf> {
        let allowed = self.allowed.iter().filter_map(|prefix| Location::parse(prefix).ok());
        let places = [home.clone()].into_iter().chain(allowed).filter_map(|place| match place {
            Location::Local(path) => Some(path),
            _ => None,
        });
        places.chain(hub_cache()).chain(snapshot_blobs(home))
    }

    fn allows_url(&self, file: &Location) -> bool {
        let url = plain_url(file);
        self.allowed.iter().any(|prefix| match Location::parse(prefix) {
            Ok(prefix) => prefix.is_remote() && is_under(&url, &plain_url(prefix.outer())),
            // Such as `https://` or `hf://datasets/acme`, which name no one place.
            Err(_) => prefix.contains("://") && is_under(&url, prefix),
        })
    }
}

/// Whether `link` is a plain name in a root that is itself an archive.
fn is_member_of(root: &Folder, link: &str) -> bool {
    matches!(*root.place, Location::Member { .. }) && !is_url(link) && root.place_of(link).is_ok()
}

/// Whether a name holds `::`. Once the link is text again, what follows would be opened instead.
fn hides_a_chain(location: &Location) -> bool {
    match location {
        Location::Member { name, archive, .. } => {
            name.contains("::") || name.ends_with(':') || hides_a_chain(archive)
        }
        Location::Http(url) if url.host_str().is_some_and(|host| host.contains("::")) => {
            url.as_str().matches("::").count() > 1
        }
        _ => location.text().contains("::"),
    }
}

/// A snapshot that `huggingface_hub` downloaded, into any cache, is links to its repo's `blobs`.
fn snapshot_blobs(home: &Location) -> Option<PathBuf> {
    let Location::Local(path) = home else { return None };
    let repo = path.ancestors().find(|folder| folder.ends_with("snapshots"))?.parent()?;
    let blobs = repo.join("blobs");
    (repo.file_name()?.to_str()?.starts_with("datasets--") && !blobs.is_symlink()).then_some(blobs)
}

/// A URL with no revision and no query, to compare places by.
fn plain_url(location: &Location) -> String {
    match location {
        Location::Hub { repo, path } => format!("hf://{}/{}/{path}", repo.kind, repo.id),
        other => other.to_string(),
    }
}

/// By whole names, so that `s3://data` does not cover `s3://data-private`.
fn is_under(url: &str, prefix: &str) -> bool {
    let rest = url.strip_prefix(prefix.strip_suffix('/').unwrap_or(prefix));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn refusal(why: &str, prefix: &str) -> Error {
    Error::denied(format!("{why}; if you trust it, add --allow {prefix} (allow= in Python)"))
}
