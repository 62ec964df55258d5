//! A tree of files that can be listed and opened by relative name.
//!
//! A [`Folder`] is a location and the [`FileTree`] that lies behind it. A subfolder shares its
//! parent's archive index or remote listing, and sees the part of it under its own prefix. Names
//! may come from a dataset, so none can lead out of the folder.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::context::Context;
use crate::archive::Archive;
use crate::base::platform::has_path_syntax;
use crate::base::{Error, ErrorKind, Result};
use crate::blob::{
    Access, Blob, Entry, Listing, Location, join_names, member_name, walk, walk_to_depth,
};
use crate::remote;

/// A folder on disk, on a server or in an archive. Cloning is cheap.
#[derive(Clone)]
pub(crate) struct Folder {
    pub(super) location: Arc<Location>,
    /// The location as the caller named it, before a revision was pinned.
    pub(super) requested: Option<Arc<Location>>,
    tree: FileTree,
    /// This folder's name in its tree, with a slash at the end unless it is the top.
    prefix: String,
}

#[derive(Clone)]
enum FileTree {
    Local,
    Archive(Arc<Archive>),
    Remote(Arc<RemoteTree>),
}

#[derive(Default)]
struct RemoteTree {
    access: Access,
    /// Sorted by name. It is fetched when it is first needed.
    listing: OnceLock<Listing>,
    /// The files near the top, sorted, if only those have been listed.
    shallow_listing: OnceLock<Listing>,
    /// Whether the store has refused a listing. It then also refuses to say that a file is missing.
    is_unlistable: bool,
}

impl Folder {
    fn new(location: Location, tree: FileTree) -> Self {
        Self { location: Arc::new(location), requested: None, tree, prefix: String::new() }
    }

    pub(crate) fn local(path: &Path) -> Result<Self> {
        Ok(Self::on_disk(Location::Local(std::path::absolute(path)?)))
    }

    /// `location` must be an absolute local path.
    pub(super) fn on_disk(location: Location) -> Self {
        Self::new(location, FileTree::Local)
    }

    /// The members of a zip or a tar, known by content. A compressed tar is inflated first.
    pub(crate) fn archive(blob: Blob, context: &Context) -> Result<Self> {
        let location = match Location::parse(blob.name().unwrap_or_default()) {
            Ok(Location::Local(path)) => Location::Local(std::path::absolute(path)?),
            Ok(location) => location,
            Err(_) => Location::Local("(memory)".into()),
        };
        Ok(Self::of_archive(Archive::read(blob, context.access())?, location))
    }

    /// The top folder of the archive that lies at `file`.
    pub(super) fn of_archive(archive: Archive, file: Location) -> Self {
        let top = Location::Member {
            scheme: archive.scheme(),
            name: String::new(),
            archive: file.into(),
        };
        Self::new(top, FileTree::Archive(Arc::new(archive)))
    }

    /// A folder on a server, with its listing if that is at hand.
    pub(super) fn remote(location: Location, listing: Option<Vec<Entry>>, access: &Access) -> Self {
        let listing = match listing {
            Some(entries) => OnceLock::from(Listing::sorted(entries)),
            None => OnceLock::new(),
        };
        let tree = RemoteTree { access: access.clone(), listing, ..RemoteTree::default() };
        Self::new(location, FileTree::Remote(Arc::new(tree)))
    }

    /// A prefix in a store that may be read, but not listed.
    pub(super) fn unlistable(location: Location, access: &Access) -> Self {
        let tree =
            RemoteTree { access: access.clone(), is_unlistable: true, ..RemoteTree::default() };
        Self::new(location, FileTree::Remote(Arc::new(tree)))
    }

    /// An absolute location that opens this same folder again, at the same revision.
    ///
    /// It may hold a URL's password: messages use `Display` instead.
    pub(crate) fn location(&self) -> String {
        match &*self.location {
            Location::Http(url) if !url.path().ends_with('/') => format!("{url}/"),
            location => location.text(),
        }
    }

    /// An absolute location that opens the file `name` again.
    pub(crate) fn location_of(&self, name: &str) -> Result<String> {
        Ok(self.locate(name)?.text())
    }

    pub(crate) fn local_path(&self) -> Option<&Path> {
        match &*self.location {
            Location::Local(path) => Some(path),
            _ => None,
        }
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.location.is_remote()
            || matches!(&self.tree, FileTree::Archive(archive) if archive.is_remote())
    }

    /// Whether [`list`](Self::list) can work. Plain HTTP has no listings, and a store may
    /// refuse them.
    pub(crate) fn can_list(&self) -> bool {
        !matches!(*self.location, Location::Http(_))
            && !matches!(&self.tree, FileTree::Remote(tree) if tree.is_unlistable)
    }

    /// The folder `name` in this one. A name that leads outside gives a folder that is not there.
    pub(crate) fn subfolder(&self, name: &str) -> Self {
        let name = join_names("", name).unwrap_or_else(|| name.replace("..", "__"));
        let name = member_name(&name);
        if name.is_empty() {
            return self.clone();
        }
        let Ok(location) = self.location.join(&name) else { return self.clone() };
        let inner = match &self.tree {
            FileTree::Remote(tree) if tree.is_unlistable => {
                Self::unlistable(location, &tree.access)
            }
            // With no listing to share, the subfolder will ask only for its own.
            FileTree::Remote(tree) if tree.listing.get().is_none() => {
                Self::remote(location, None, &tree.access)
            }
            tree => Self {
                prefix: format!("{}{name}/", self.prefix),
                ..Self::new(location, tree.clone())
            },
        };
        Self { requested: self.requested.clone(), ..inner }
    }

    /// The folder around this one, at the same revision. A repo, bucket or archive has none.
    pub(crate) fn parent(&self) -> Option<Self> {
        let (location, _) = self.location.split().ok()?;
        if location == *self.location {
            return None;
        }
        let outer = match (&self.tree, &location) {
            (FileTree::Remote(tree), _) => Self::remote(location, None, &tree.access),
            (tree, Location::Member { name, .. }) if !name.is_empty() => {
                Self { prefix: format!("{name}/"), ..Self::new(location, tree.clone()) }
            }
            (tree, _) => Self::new(location, tree.clone()),
        };
        Some(Self { requested: self.requested.clone(), ..outer })
    }

    /// Every file at any depth, sorted by name. A server is asked once.
    pub(crate) fn listing(&self) -> Result<Listing> {
        let mut listing = self.unsorted_listing()?;
        listing.sort();
        Ok(listing)
    }

    /// The files whose names have at most `depth` parts, sorted. Deeper folders are not looked into.
    pub(crate) fn listing_to_depth(&self, depth: usize) -> Result<Listing> {
        let mut listing = match &self.tree {
            FileTree::Local => walk_to_depth(Path::new(&self.location.text()), depth)?,
            FileTree::Remote(tree) if tree.listing.get().is_none() => {
                match remote::list_to_depth(&self.location, depth, &tree.access)? {
                    Some(entries) => {
                        let listing = Listing::sorted(entries);
                        tree.shallow_listing.get_or_init(|| listing.clone());
                        listing
                    }
                    None => self.unsorted_listing()?,
                }
            }
            _ => self.unsorted_listing()?,
        };
        listing.retain(|name| name.matches('/').count() < depth);
        listing.sort();
        Ok(listing)
    }

    /// Whether a listing would cost requests.
    pub(crate) fn is_costly_to_list(&self) -> bool {
        matches!(&self.tree, FileTree::Remote(tree) if tree.listing.get().is_none())
    }

    /// An archive's files come in its own order.
    pub(crate) fn unsorted_listing(&self) -> Result<Listing> {
        Ok(match &self.tree {
            FileTree::Local => walk(Path::new(&self.location.text()))?,
            FileTree::Archive(archive) => self.entries_under_prefix(archive.entries()).collect(),
            FileTree::Remote(tree) => {
                let whole = self.remote_listing(tree)?;
                let entries = whole.starting_with(&self.prefix).map(|file| whole.entry(file));
                self.entries_under_prefix(entries).collect()
            }
        })
    }

    /// The [`listing`](Self::listing) in a form that is handier, and takes twice the memory.
    pub(crate) fn list(&self) -> Result<Vec<Entry>> {
        let listing = self.listing()?;
        Ok((0..listing.len()).map(|file| listing.entry(file)).collect())
    }

    /// Has a remote folder listed, so that its files open from now on at the versions of this moment.
    pub(super) fn fetch_listing(&self) -> Result<()> {
        if let FileTree::Remote(tree) = &self.tree
            && !tree.is_unlistable
        {
            self.remote_listing(tree)?;
        }
        Ok(())
    }

    fn remote_listing<'a>(&self, tree: &'a RemoteTree) -> Result<&'a Listing> {
        if let Some(listing) = tree.listing.get() {
            return Ok(listing);
        }
        let fetched = Listing::sorted(remote::list(&self.location, &tree.access)?);
        Ok(tree.listing.get_or_init(|| fetched))
    }

    /// An archive's files in its own order, each name where it first stood; otherwise by name.
    pub(crate) fn list_in_stored_order(&self) -> Result<Vec<Entry>> {
        match &self.tree {
            FileTree::Archive(archive) => {
                Ok(self.entries_under_prefix(archive.entries()).collect())
            }
            _ => self.list(),
        }
    }

    fn entries_under_prefix(
        &self,
        entries: impl Iterator<Item = Entry>,
    ) -> impl Iterator<Item = Entry> {
        entries.filter_map(|entry| entry.without_prefix(&self.prefix))
    }

    /// A listed name as its archive spells it, such as `./a` or `b\c` for `a` or `b/c`.
    pub(crate) fn stored_name<'a>(&'a self, name: &'a str) -> &'a str {
        match &self.tree {
            FileTree::Archive(archive) if self.prefix.is_empty() => {
                archive.spelling(name).unwrap_or(name)
            }
            _ => name,
        }
    }

    /// The names that an archive holds more than once. The last one is what is read.
    pub(crate) fn repeated_names(&self) -> &[String] {
        match &self.tree {
            FileTree::Archive(archive) => archive.repeated_names(),
            _ => &[],
        }
    }

    /// Opens a file, whose name may come from somebody else: it cannot lead out of the folder.
    ///
    /// A zip member's checksum is checked by the read that completes a pass from its start.
    pub(crate) fn open(&self, name: &str) -> Result<Blob> {
        match &self.tree {
            FileTree::Local => Blob::from_file(self.locate(name)?.text()),
            FileTree::Remote(tree) => self.open_remote(name, &tree.access),
            FileTree::Archive(archive) => {
                let member = format!("{}{name}", self.prefix);
                let shown = match self.location.join(name) {
                    Ok(location) => location.to_string(),
                    Err(_) => member.clone(),
                };
                let blob = archive.open(&member).map_err(|error| error.in_file(&shown))?;
                Ok(blob.with_name(shown))
            }
        }
    }

    /// Starts to fetch, all at once, small files that the caller is about to try one by one.
    pub(crate) fn look_ahead(&self, names: &[&str]) {
        if let FileTree::Remote(tree) = &self.tree
            && tree.listing.get().is_none()
        {
            for location in names.iter().filter_map(|name| self.locate(name).ok()) {
                remote::look_ahead(location, &tree.access);
            }
        }
    }

    /// `None` if there is no such file.
    pub(crate) fn try_open(&self, name: &str) -> Result<Option<Blob>> {
        match self.open(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            other => other.map(Some),
        }
    }

    /// The whole of a file, or `None` if there is no such file.
    pub(crate) fn try_read(&self, name: &str) -> Result<Option<Bytes>> {
        let Some(blob) = self.try_open(name)? else { return Ok(None) };
        Ok(Some(blob.read_all()?))
    }

    /// Opens a remote file with `access`. A listing that is at hand saves asking the server about
    /// it.
    pub(super) fn open_remote(&self, name: &str, access: &Access) -> Result<Blob> {
        let location = self.locate(name)?;
        let FileTree::Remote(tree) = &self.tree else { return self.open(name) };
        let name = member_name(&format!("{}{name}", self.prefix));
        let Some(listing) = tree.listing.get() else {
            let shallow = tree.shallow_listing.get();
            let entry = shallow.and_then(|listing| Some(listing.entry(listing.find(&name)?)));
            return match remote::open_in_folder(&location, entry.as_ref(), access) {
                Err(error) if tree.is_unlistable && is_refused_file(&error) => {
                    let why = "there is no such file, or the store refuses access to it";
                    Err(Error::not_found(why).in_file(location))
                }
                opened => opened,
            };
        };
        match listing.find(&name) {
            Some(found) => remote::open_in_folder(&location, Some(&listing.entry(found)), access),
            None => Err(Error::not_found("there is no such file").in_file(location)),
        }
    }

    /// The location of `name` in this folder, which it may not leave.
    pub(super) fn locate(&self, name: &str) -> Result<Location> {
        let is_path =
            name.starts_with('/') || (has_path_syntax(name) && self.local_path().is_some());
        match join_names("", name) {
            Some(inner) if !is_path => self.location.join(&inner),
            _ => Err(Error::denied(format!("this name leads out of {self}")).in_file(name)),
        }
    }
}

fn is_refused_file(error: &Error) -> bool {
    error.kind() == ErrorKind::Denied && error.is_about_the_data()
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.location.fmt(f)
    }
}

impl fmt::Debug for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Folder({self})")
    }
}
