//! What a dataset's links may reach. A dataset is somebody else's data, wherever it lies.
//!
//! There are two sets of rules. To be decoded, a link of a remote dataset may not name a local
//! file, nor a bucket other than its own. To be copied, a link of any dataset must also lie under
//! that dataset's folder, since a copy may be published. [`Context::allow`] lifts the rules for a
//! prefix, but never the one on local files. A context with no root has no rules.

use std::path::{Path, PathBuf};

use super::context::Context;
use super::folder::Folder;
use crate::base::{Error, Result};
use crate::blob::{Blob, Location, hub_cache, is_url, join_names, on_disk, redacted};

/// A way to open a local file.
type OpenFile = fn(&Path) -> Result<Blob>;

impl Context {
    /// A cell's link, checked and made absolute. Nothing is fetched.
    pub(crate) fn resolve_link(&self, link: &str) -> Result<String> {
        let location = self.locate_link(link)?;
        if let Location::Local(path) = location.outer() {
            self.check_unchanged(path)?;
        }
        Ok(location.text())
    }

    /// The file that a relative link leads to or into, by its name in the dataset's folder.
    pub(crate) fn name_in_root(link: &str) -> Option<String> {
        match Location::parse(link).ok()?.outer() {
            Location::Local(path) if path.is_relative() => join_names("", path.to_str()?),
            _ => None,
        }
    }

    /// A link as it was before the dataset was pushed to the Hub.
    pub(crate) fn link_before_push(&self, link: &str) -> String {
        if let Some(root) = &self.root
            && let Ok(mut location) = Location::parse(link)
            && root.undo_push(location.outer_mut())
        {
            return location.text();
        }
        link.to_owned()
    }

    /// Fails if `path` is a file of the dataset that has changed since that was opened.
    fn check_unchanged(&self, path: &Path) -> Result<()> {
        match &self.root {
            Some(root) => root.own_files.check_unchanged(path, self.cancel()),
            None => Ok(()),
        }
    }

    /// Opens a cell's link to decode it.
    pub(crate) fn open_link(&self, link: &str) -> Result<Blob> {
        self.follow(link, &self.locate_link(link)?, |path| Blob::from_file(path))
    }

    /// Opens a cell's link to copy it, which outside the root needs [`allow`](Self::allow).
    ///
    /// A local file holds no descriptor between reads.
    pub(crate) fn open_link_to_copy(&self, link: &str) -> Result<Blob> {
        let location = self.locate_link(link)?;
        if let Some(root) = self.root()
            && !is_member_of(root, link)
        {
            self.check_copy(root, location.outer())
                .map_err(|error| error.in_file(redacted(link)))?;
        }
        self.follow(link, &location, Blob::from_closed_file)
    }

    /// Parses a link, and applies the rules for decoding it.
    fn locate_link(&self, link: &str) -> Result<Location> {
        let mut location = Location::parse(link)?;
        self.resolve_outer(location.outer_mut()).map_err(|error| error.in_file(redacted(link)))?;
        if let Some(root) = self.root()
            && root.is_remote()
            && hides_a_chain(&location)
        {
            let why = "a remote dataset's links may chain only zip:// and tar://";
            return Err(Error::denied(why).in_file(redacted(link)));
        }
        Ok(location)
    }

    /// Makes the outermost file of a link absolute, or refuses it.
    fn resolve_outer(&self, outer: &mut Location) -> Result<()> {
        let Some(root) = &self.root else {
            if let Location::Local(path) = outer {
                *path = std::path::absolute(&path)?;
            }
            return Ok(());
        };
        let home = root.folder.location.outer();
        root.undo_push(outer);
        match &*outer {
            Location::Local(path) if path.is_relative() => {
                *outer = match root.folder.location.join(&path.to_string_lossy())? {
                    Location::Local(path) => Location::Local(std::path::absolute(path)?),
                    joined => joined,
                };
            }
            Location::Local(_) if root.folder.is_remote() => return Err(local_file_denied()),
            Location::Store { bucket, .. } if root.folder.is_remote() => {
                let is_own = matches!(home, Location::Store { bucket: own, .. } if own == bucket);
                if !is_own && !self.allows_url(outer) {
                    let prefix = format!("{}://{}", bucket.scheme, bucket.name);
                    let why = "a remote dataset cannot use your credentials for another bucket";
                    return Err(needs_allow(why, &prefix));
                }
            }
            _ => root.pin_own_branch(outer),
        }
        Ok(())
    }

    /// Opens `link`, which [`locate_link`](Self::locate_link) has turned into `location`.
    fn follow(&self, link: &str, location: &Location, open_file: OpenFile) -> Result<Blob> {
        if let Some(root) = self.root()
            && is_member_of(root, link)
        {
            return root.open(link);
        }
        self.open_location(location, &|outer| self.follow_outer(outer, open_file))
    }

    /// Opens the outermost file of a link.
    fn follow_outer(&self, outer: &Location, open_file: OpenFile) -> Result<Blob> {
        if let Location::Local(path) = outer {
            if let Some(root) = self.root()
                && root.is_remote()
            {
                return Err(local_file_denied().in_file(outer));
            }
            // The check comes second, so that the file cannot be replaced between the two.
            let file = open_file(path);
            self.check_unchanged(path)?;
            return file;
        }
        let Some(root) = &self.root else { return self.open_outer(outer) };
        // The root's listing may save a request.
        if let Some(name) = root.name_within(outer) {
            return root.folder.open_remote(name, self.access());
        }
        if let Location::Hub { repo, path } = outer {
            let repo = root.pin(repo, self.access()).map_err(|error| error.in_file(outer))?;
            return self.open_outer(&Location::Hub { repo, path: path.clone() });
        }
        self.open_outer(outer)
    }

    /// Applies the rules for copying `file`.
    fn check_copy(&self, root: &Folder, file: &Location) -> Result<()> {
        let home = root.location.outer();
        match file {
            Location::Local(path) => self.check_local_copy(home, path),
            _ => self.check_remote_copy(home, file),
        }
    }

    fn check_local_copy(&self, home: &Location, path: &Path) -> Result<()> {
        // What counts is where it really lies, past any symbolic link and `..`.
        let real = on_disk(path).canonicalize()?;
        if let Location::Local(home) = home
            && lies_in(&real, home)
        {
            return Ok(());
        }
        for prefix in &self.allowed {
            if let Ok(Location::Local(allowed)) = Location::parse(prefix)
                && lies_in(&real, &allowed)
            {
                return Ok(());
            }
        }
        for downloads in [hub_cache(), snapshot_blobs(home)].into_iter().flatten() {
            if lies_in(&real, &downloads) {
                return Ok(());
            }
        }
        let folder = real.parent().unwrap_or(&real);
        Err(needs_allow("it lies outside the dataset", &folder.display().to_string()))
    }

    fn check_remote_copy(&self, home: &Location, file: &Location) -> Result<()> {
        let is_own = home.is_remote() && is_under(&plain_url(file), &plain_url(home));
        if is_own || self.allows_url(file) {
            return Ok(());
        }
        let prefix = match file.split() {
            Ok((folder, _)) => plain_url(&folder),
            Err(_) => plain_url(file),
        };
        Err(needs_allow("it lies outside the dataset", &prefix))
    }

    fn allows_url(&self, file: &Location) -> bool {
        let url = plain_url(file);
        self.allowed.iter().any(|prefix| match Location::parse(prefix) {
            Ok(prefix) => prefix.is_remote() && is_under(&url, &plain_url(prefix.outer())),
            // Such as `https://` or `hf://datasets/acme`, which name no one location.
            Err(_) => prefix.contains("://") && is_under(&url, prefix),
        })
    }
}

/// Whether a path with no links in it lies in `folder`, which may have some.
fn lies_in(real: &Path, folder: &Path) -> bool {
    let Ok(folder) = folder.canonicalize() else { return false };
    real.starts_with(folder)
}

/// Whether `link` is a plain name in a root that is itself an archive.
fn is_member_of(root: &Folder, link: &str) -> bool {
    matches!(*root.location, Location::Member { .. }) && !is_url(link) && root.locate(link).is_ok()
}

/// Whether a name holds `::`. Once the link is text again, what follows would be opened instead.
fn hides_a_chain(location: &Location) -> bool {
    match location {
        Location::Member { name, archive, .. } => {
            name.contains("::") || name.ends_with(':') || hides_a_chain(archive)
        }
        // An IPv6 address may hold one of its own.
        Location::Http(url) if url.host_str().unwrap_or_default().contains("::") => {
            url.as_str().matches("::").count() > 1
        }
        _ => location.text().contains("::"),
    }
}

/// The folder that the files of `home` link to, if `home` is a snapshot that `huggingface_hub`
/// downloaded, into any cache.
fn snapshot_blobs(home: &Location) -> Option<PathBuf> {
    let Location::Local(path) = home else { return None };
    let repo = path.ancestors().find(|folder| folder.ends_with("snapshots"))?.parent()?;
    let blobs = repo.join("blobs");
    let is_dataset = repo.file_name()?.to_str()?.starts_with("datasets--");
    if is_dataset && !blobs.is_symlink() { Some(blobs) } else { None }
}

/// A URL with no revision and no query, to compare locations by.
fn plain_url(location: &Location) -> String {
    match location {
        Location::Hub { repo, path } => format!("hf://{}/{}/{path}", repo.kind, repo.id),
        other => other.to_string(),
    }
}

/// Compares whole names, so that `s3://data` does not cover `s3://data-private`.
fn is_under(url: &str, prefix: &str) -> bool {
    match url.strip_prefix(prefix.strip_suffix('/').unwrap_or(prefix)) {
        Some(rest) => rest.is_empty() || rest.starts_with('/'),
        None => false,
    }
}

fn local_file_denied() -> Error {
    Error::denied("a remote dataset cannot name a local file")
}

fn needs_allow(why: &str, prefix: &str) -> Error {
    Error::denied(format!("{why}; if you trust it, add --allow {prefix} (allow= in Python)"))
}
