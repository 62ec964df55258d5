//! Archives as folders: a source's files under one set of names, wherever each lies.
//!
//! A [`FileTree`] starts as a folder's listing. Mounting an archive replaces its entry with those of
//! its members, so that `tables` and `samples` read a zip or a tar as they read a folder. The tree
//! remembers which archive holds each member, and so can give its [`Address`].

mod mount;

use std::borrow::Cow;
use std::sync::Arc;

pub(super) use self::mount::MountPoint;
use super::address::{Address, AddressOpener};
use super::media_folder::is_junk;
use crate::base::{Error, Result};
use crate::blob::{Blob, Listing};
use crate::storage::{Context, Folder};

const ARCHIVE_ENDINGS: [&str; 7] =
    [".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst"];

/// An archive's name without its ending. A zipped Zarr store is one array, and so no archive.
pub(super) fn archive_stem(name: &str) -> Option<&str> {
    let without = |ending: &str| {
        let (stem, rest) = name.split_at_checked(name.len().checked_sub(ending.len())?)?;
        rest.eq_ignore_ascii_case(ending).then_some(stem)
    };
    if without(".zarr.zip").is_some() {
        None
    } else {
        ARCHIVE_ENDINGS.into_iter().find_map(without)
    }
}

pub(crate) fn is_archive_name(name: &str) -> bool {
    archive_stem(name).is_some()
}

/// An archive of a tree.
#[derive(Clone)]
struct Mount {
    /// Its name in the tree's root, which is empty if it is the root.
    name: String,
    /// What stands before each member's own name in the tree.
    prefix: String,
    location: String,
    is_tar: bool,
    /// The arrival of its first member in the tree's listing. The others follow in stored order.
    first: usize,
}

/// The files of a source. A `file` argument is an index into `entries`.
pub(crate) struct FileTree {
    pub(crate) root: Folder,
    /// Sorted by name. Of files with one name, one that no archive holds comes first.
    pub(crate) entries: Arc<Listing>,
    /// In the order of their arrivals, which come after those of all other files.
    mounts: Vec<Mount>,
    /// Where the members appear, once the archives are mounted.
    point: Option<MountPoint>,
    /// Whether a pattern has picked the files, so that even a hidden one is wanted.
    pub(super) is_picked: bool,
    /// The folder that a config gives as its `data_dir`, with its slash.
    pub(super) data_dir: String,
    opener: AddressOpener,
}

impl FileTree {
    /// `entries` must be sorted.
    pub(super) fn new(root: Folder, entries: impl Into<Arc<Listing>>, context: &Context) -> Self {
        let (entries, opener) = (entries.into(), AddressOpener::new(context));
        let (mounts, data_dir) = (Vec::new(), String::new());
        Self { root, entries, mounts, point: None, is_picked: false, data_dir, opener }
    }

    pub(crate) fn has_members(&self) -> bool {
        !self.mounts.is_empty()
    }

    /// Whether the root is an archive that the caller named.
    pub(super) fn is_one_archive(&self) -> bool {
        self.mounts.first().is_some_and(|mount| mount.name.is_empty())
    }

    /// Whether there are archives whose members can be mounted, or moved to another point.
    pub(super) fn has_archives(&self) -> bool {
        let has_closed = || self.visible().any(|file| is_archive_name(self.name(file)));
        !self.is_one_archive() && (self.has_members() || has_closed())
    }

    /// Refuses a member whose name another archive has too. A file outside any archive hides both.
    pub(super) fn check_name_is_unique(&self, file: usize) -> Result<()> {
        let name = self.name(file);
        if self.is_member(file) && file + 1 < self.len() && self.name(file + 1) == name {
            let why = "more than one archive holds a file of this name";
            return Err(Error::invalid(why).in_file(name));
        }
        Ok(())
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    /// The files that are not litter.
    pub(super) fn visible(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.len()).filter(|file| match self.mount_of(*file) {
            Some(mount) if !mount.name.is_empty() => !is_junk(self.own_name(*file)),
            _ => self.is_picked || !is_junk(self.name(*file)),
        })
    }

    pub(super) fn visible_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.visible().map(|file| self.name(file))
    }

    /// Whether reading any of the files may cost a round trip.
    pub(crate) fn is_remote(&self) -> bool {
        self.root.is_remote()
    }

    /// The index of the file that has this name.
    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        self.entries.find(name)
    }

    pub(super) fn name(&self, file: usize) -> &str {
        self.entries.name(file)
    }

    /// A file's name without the archive that holds it.
    pub(crate) fn own_name(&self, file: usize) -> &str {
        match self.mount_of(file) {
            Some(mount) => &self.name(file)[mount.prefix.len()..],
            None => self.name(file),
        }
    }

    pub(super) fn size(&self, file: usize) -> u64 {
        self.entries.size(file)
    }

    /// The name of the archive in the root that holds a file, if one does.
    pub(super) fn archive_of(&self, file: usize) -> Option<&str> {
        Some(self.mount_of(file)?.name.as_str()).filter(|name| !name.is_empty())
    }

    /// A file's name with that of its archive as a folder, wherever that is mounted.
    pub(super) fn path(&self, file: usize) -> Cow<'_, str> {
        match self.archive_of(file) {
            Some(archive) if self.point != Some(MountPoint::OwnFolder) => {
                format!("{archive}/{}", self.own_name(file)).into()
            }
            _ => self.name(file).into(),
        }
    }

    /// A path without the `data_dir`, whose own name says nothing of splits.
    pub(super) fn below_data_dir<'a>(&self, path: Cow<'a, str>) -> Cow<'a, str> {
        match path {
            Cow::Borrowed(path) => path.strip_prefix(&self.data_dir).unwrap_or(path).into(),
            Cow::Owned(path) => {
                path.strip_prefix(&self.data_dir).unwrap_or(&path).to_owned().into()
            }
        }
    }

    /// The link that leads from the root to a member of one of its archives.
    pub(super) fn member_link(&self, name: &str) -> Option<String> {
        let file = self.find(name)?;
        let scheme = if self.is_in_tar(file) { "tar" } else { "zip" };
        Some(format!("{scheme}://{}::{}", self.own_name(file), self.archive_of(file)?))
    }

    pub(super) fn is_member(&self, file: usize) -> bool {
        self.mount_of(file).is_some()
    }

    fn mount_of(&self, file: usize) -> Option<&Mount> {
        let arrival = self.entries.arrival(file);
        self.mounts[..self.mounts.partition_point(|mount| mount.first <= arrival)].last()
    }

    pub(super) fn is_in_tar(&self, file: usize) -> bool {
        matches!(self.mount_of(file), Some(Mount { is_tar: true, .. }))
    }

    /// A number that sorts the members of tars in the order in which they are stored.
    pub(super) fn tar_member(&self, file: usize) -> Option<usize> {
        if self.is_in_tar(file) { Some(self.entries.arrival(file)) } else { None }
    }

    pub(crate) fn address(&self, file: usize) -> Result<Address> {
        let name = self.own_name(file);
        Ok(match self.mount_of(file) {
            Some(mount) => Address::Member { archive: mount.location.clone(), name: name.into() },
            None => Address::Plain(self.root.location_of(name)?),
        })
    }

    pub(super) fn open(&self, name: &str) -> Result<Blob> {
        match self.find(name) {
            Some(file) if self.is_member(file) => self.opener.open(&self.address(file)?),
            _ => self.root.open(name),
        }
    }
}
