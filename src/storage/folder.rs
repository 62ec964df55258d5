//! A tree of files that can be listed and opened by relative name.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::context::Context;
use crate::archive::Archive;
use crate::base::{Error, ErrorKind, Result};
use crate::blob::{Access, Blob, Entry, Location, Served, join_names, member_name, on_disk, walk};
use crate::remote;

/// What a location turned out to be.
#[derive(Clone, Debug)]
pub(crate) enum Found {
    /// `folder` holds the file under `name`, and is where its relative links resolve.
    File {
        blob: Blob,
        folder: Folder,
        name: String,
    },
    Folder(Folder),
}

/// A folder on disk, on a server or in an archive. Cloning is cheap.
#[derive(Clone)]
pub(crate) struct Folder {
    pub(super) place: Arc<Location>,
    /// The place as the caller named it, before a revision was pinned.
    pub(super) asked: Option<Arc<Location>>,
    tree: Tree,
    /// This folder's name in its tree, with a slash at the end unless it is the top.
    prefix: String,
}

#[derive(Clone)]
enum Tree {
    Local,
    Archive(Arc<Archive>),
    Remote(Arc<RemoteTree>),
}

struct RemoteTree {
    access: Access,
    /// Sorted by name.
    listing: OnceLock<Vec<Entry>>,
}

impl Found {
    pub(super) fn at(location: &Location, context: &Context) -> Result<Self> {
        let mut found = match location {
            Location::Local(path) => {
                let absolute = std::path::absolute(path)?;
                if on_disk(&absolute).is_dir() {
                    return Ok(Self::Folder(Folder::local(&absolute)?));
                }
                let (parent, name) = Location::Local(absolute).split()?;
                let folder = Folder::new(parent, Tree::Local);
                Self::File { blob: Blob::from_file(path)?, folder, name }
            }
            Location::Member { name, archive, .. } => Self::in_archive(name, archive, context)?,
            _ => match remote::find(location, context.access())? {
                (place, Served::Folder(listing)) => {
                    Self::Folder(Folder::remote(place, listing, context.access()))
                }
                (place, Served::File(blob)) => {
                    let (parent, name) = place.split()?;
                    Self::File {
                        blob,
                        folder: Folder::remote(parent, None, context.access()),
                        name,
                    }
                }
            },
        };
        let (Self::File { folder, .. } | Self::Folder(folder)) = &mut found;
        folder.asked = Some(Arc::new(location.clone()));
        Ok(found)
    }

    fn in_archive(member: &str, archive: &Location, context: &Context) -> Result<Self> {
        let Self::File { blob, folder, name } = Self::at(archive, context)? else {
            return Err(Error::invalid("this is a folder, not an archive").in_file(archive));
        };
        // Joining would drop a URL's query, which may be what opens it.
        let is_url = matches!(archive, Location::Http(_));
        let place = if is_url { archive.clone() } else { folder.place.join(&name)? };
        let top = Folder::of_archive(Archive::shared(blob, context.access())?, place);
        let (parent, name) = member.rsplit_once('/').unwrap_or(("", member));
        match top.open(member) {
            Ok(blob) => Ok(Self::File { blob, folder: top.subfolder(parent), name: name.into() }),
            Err(error) => {
                let folder = top.subfolder(member);
                let is_folder = member.is_empty() || !folder.list()?.is_empty();
                if is_folder { Ok(Self::Folder(folder)) } else { Err(error) }
            }
        }
    }
}

impl Folder {
    fn new(place: Location, tree: Tree) -> Self {
        Self { place: Arc::new(place), asked: None, tree, prefix: String::new() }
    }

    pub(crate) fn local(path: &Path) -> Result<Self> {
        Ok(Self::new(Location::Local(std::path::absolute(path)?), Tree::Local))
    }

    /// The members of a zip or a tar, known by content. A compressed tar is inflated first.
    pub(crate) fn archive(blob: Blob, context: &Context) -> Result<Self> {
        let place = match blob.name().and_then(|name| Location::parse(name).ok()) {
            Some(Location::Local(path)) => Location::Local(std::path::absolute(path)?),
            place => place.unwrap_or(Location::Local("(memory)".into())),
        };
        Ok(Self::of_archive(Archive::read(blob, context.access())?, place))
    }

    fn of_archive(archive: Archive, file: Location) -> Self {
        let top = Location::Member {
            scheme: archive.scheme(),
            name: String::new(),
            archive: file.into(),
        };
        Self::new(top, Tree::Archive(Arc::new(archive)))
    }

    pub(super) fn remote(place: Location, listing: Option<Vec<Entry>>, access: &Access) -> Self {
        let listing = listing.map(sorted).map(OnceLock::from).unwrap_or_default();
        Self::new(place, Tree::Remote(Arc::new(RemoteTree { access: access.clone(), listing })))
    }

    /// An absolute location that opens this same folder again, at the same revision.
    ///
    /// It may hold a URL's password: messages use `Display` instead.
    pub(crate) fn location(&self) -> String {
        match &*self.place {
            Location::Http(url) if !url.path().ends_with('/') => format!("{url}/"),
            place => place.text(),
        }
    }

    /// An absolute location that opens the file `name` again.
    pub(crate) fn location_of(&self, name: &str) -> Result<String> {
        Ok(self.place_of(name)?.text())
    }

    pub(crate) fn local_path(&self) -> Option<&Path> {
        match &*self.place {
            Location::Local(path) => Some(path),
            _ => None,
        }
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.place.is_remote()
            || matches!(&self.tree, Tree::Archive(archive) if archive.is_remote())
    }

    /// Whether [`list`](Self::list) can work. Plain HTTP has no listings.
    pub(crate) fn can_list(&self) -> bool {
        !matches!(*self.place, Location::Http(_))
    }

    /// The folder `name` in this one. A name that leads outside gives a folder that is not there.
    pub(crate) fn subfolder(&self, name: &str) -> Self {
        let name = join_names("", name).unwrap_or_else(|| name.replace("..", "__"));
        let name = member_name(&name);
        let Some(place) = self.place.join(&name).ok().filter(|_| !name.is_empty()) else {
            return self.clone();
        };
        let inner = match &self.tree {
            Tree::Remote(tree) if tree.listing.get().is_none() => {
                Self::remote(place, None, &tree.access)
            }
            tree => {
                Self { prefix: format!("{}{name}/", self.prefix), ..Self::new(place, tree.clone()) }
            }
        };
        Self { asked: self.asked.clone(), ..inner }
    }

    /// The folder around this one, at the same revision. A repo, bucket or archive has none.
    pub(crate) fn parent(&self) -> Option<Self> {
        let (place, _) = self.place.split().ok().filter(|(place, _)| *place != *self.place)?;
        let outer = match (&self.tree, &place) {
            (Tree::Remote(tree), _) => Self::remote(place, None, &tree.access),
            (tree, Location::Member { name, .. }) if !name.is_empty() => {
                Self { prefix: format!("{name}/"), ..Self::new(place, tree.clone()) }
            }
            (tree, _) => Self::new(place, tree.clone()),
        };
        Some(Self { asked: self.asked.clone(), ..outer })
    }

    /// Every file at any depth, sorted by name. A server is asked once.
    pub(crate) fn list(&self) -> Result<Vec<Entry>> {
        match &self.tree {
            Tree::Archive(_) => self.list_in_stored_order().map(sorted),
            Tree::Local => walk(Path::new(&self.place.text())).map(sorted),
            Tree::Remote(tree) => {
                if tree.listing.get().is_none() {
                    let _ = tree.listing.set(sorted(remote::list(&self.place, &tree.access)?));
                }
                Ok(self.own_part(tree.listing.get().into_iter().flatten().cloned()))
            }
        }
    }

    /// An archive's files in its own order, each name where it first stood; otherwise by name.
    pub(crate) fn list_in_stored_order(&self) -> Result<Vec<Entry>> {
        match &self.tree {
            Tree::Archive(archive) => Ok(self.own_part(archive.entries())),
            _ => self.list(),
        }
    }

    fn own_part(&self, entries: impl Iterator<Item = Entry>) -> Vec<Entry> {
        let own = |entry: Entry| {
            Some(Entry { name: entry.name.strip_prefix(&self.prefix)?.into(), ..entry })
        };
        entries.filter_map(own).collect()
    }

    /// A listed name as its archive spells it, such as `./a` or `b\c` for `a` or `b/c`.
    pub(crate) fn stored_name<'a>(&'a self, name: &'a str) -> &'a str {
        match &self.tree {
            Tree::Archive(archive) if self.prefix.is_empty() => {
                archive.spelling(name).unwrap_or(name)
            }
            _ => name,
        }
    }

    /// The names that an archive holds more than once. The last one is what is read.
    pub(crate) fn repeated_names(&self) -> &[String] {
        match &self.tree {
            Tree::Archive(archive) => archive.repeated_names(),
            _ => &[],
        }
    }

    /// Opens a file, whose name may come from somebody else: it cannot lead out of the folder.
    ///
    /// A zip member's checksum is checked by the read that completes a pass from its start.
    pub(crate) fn open(&self, name: &str) -> Result<Blob> {
        match &self.tree {
            Tree::Local => Blob::from_file(self.place_of(name)?.text()),
            Tree::Remote(tree) => self.open_remote(name, &tree.access),
            Tree::Archive(archive) => {
                let member = format!("{}{name}", self.prefix);
                let shown = self.place.join(name).map_or(member.clone(), |place| place.to_string());
                Ok(archive.open(&member).map_err(|error| error.in_file(&shown))?.with_name(shown))
            }
        }
    }

    /// Starts to fetch small files that are about to be tried one by one, side by side.
    pub(crate) fn look_ahead(&self, names: &[&str]) {
        if let Tree::Remote(tree) = &self.tree
            && tree.listing.get().is_none()
        {
            for place in names.iter().filter_map(|name| self.place_of(name).ok()) {
                remote::look_ahead(place, &tree.access);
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
        self.try_open(name)?.map(|blob| blob.read_all()).transpose()
    }

    /// A listing that is at hand saves asking the server about the file.
    pub(super) fn open_remote(&self, name: &str, access: &Access) -> Result<Blob> {
        let place = self.place_of(name)?;
        let Tree::Remote(tree) = &self.tree else { return self.open(name) };
        let Some(listing) = tree.listing.get() else {
            return remote::open_in_folder(&place, None, access);
        };
        let name = member_name(&format!("{}{name}", self.prefix));
        match listing.binary_search_by(|entry| entry.name.cmp(&name)) {
            Ok(found) => remote::open_in_folder(&place, Some(&listing[found]), access),
            Err(_) => Err(Error::not_found("there is no such file").in_file(place)),
        }
    }

    pub(super) fn place_of(&self, name: &str) -> Result<Location> {
        match join_names("", name).filter(|_| !name.starts_with('/')) {
            Some(name) => self.place.join(&name),
            None => Err(Error::denied(format!("this name leads out of {self}")).in_file(name)),
        }
    }
}

fn sorted(mut entries: Vec<Entry>) -> Vec<Entry> {
    entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    entries
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.place.fmt(f)
    }
}

impl fmt::Debug for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Folder({self})")
    }
}
