//! Archives as folders: a source's files under one set of names, wherever each lies.
//!
//! A [`FileTree`] starts as a folder's listing. Mounting an archive replaces its entry with those of
//! its members, so that `tables` and `samples` read a zip or a tar as they read a folder. The tree
//! remembers which archive holds each member, and so can give its [`Address`].

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use super::address::{Address, AddressOpener};
use super::findings::Findings;
use super::log::log_archives;
use super::lookup::{MAX_LOOKUPS, modification_time};
use super::media_folder::is_junk;
use super::paths::folder_prefix;
use crate::base::{Error, Result, cores, try_map};
use crate::blob::{Blob, Entry, Listing, is_url};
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

/// Where the member `a.mp4` of the archive `clips/s.tar` appears in a tree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MountPoint {
    /// At `clips/a.mp4`, as if the archive were unpacked where it lies.
    InPlace,
    /// At `clips/s/a.mp4`, as if it were unpacked into a new folder.
    Stem,
    /// At `clips/s.tar/a.mp4`, so that archives may hold the same names.
    OwnFolder,
}

impl MountPoint {
    fn prefix(self, archive: &str) -> String {
        match self {
            Self::InPlace => folder_prefix(archive).to_owned(),
            Self::Stem => format!("{}/", archive_stem(archive).unwrap_or(archive)),
            Self::OwnFolder => format!("{archive}/"),
        }
    }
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

/// An archive whose members are listed, and not yet in a tree.
struct ListedArchive {
    mount: Mount,
    /// In the order in which they are stored.
    members: Listing,
    note: Option<String>,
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
    opener: AddressOpener,
}

impl FileTree {
    /// `entries` must be sorted.
    pub(super) fn new(root: Folder, entries: impl Into<Arc<Listing>>, context: &Context) -> Self {
        let (entries, opener) = (entries.into(), AddressOpener::new(context));
        Self { root, entries, mounts: Vec::new(), point: None, is_picked: false, opener }
    }

    /// The `wanted` members of one archive, under their own names. Archives in it stay closed.
    pub(super) fn of_archive(
        archive: Folder,
        wanted: impl Fn(&str) -> bool,
        context: &Context,
        findings: &mut Findings,
    ) -> Result<Self> {
        let mut listed = ListedArchive::new(&archive, String::new(), String::new())?;
        listed.members.retain(wanted);
        let mut tree = Self::new(archive, Listing::default(), context);
        tree.mount(listed, findings);
        Arc::make_mut(&mut tree.entries).sort();
        Ok(tree)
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

    /// Replaces each `wanted` archive with its members, or moves them if that has been done. A
    /// damaged archive becomes a fault.
    pub(super) fn mount_archives(
        &mut self,
        point: MountPoint,
        wanted: impl Fn(&str) -> bool,
        context: &Context,
        findings: &mut Findings,
    ) -> Result<()> {
        if !self.has_archives() {
            return Ok(());
        }
        if let Some(old) = self.point.replace(point) {
            if old != point {
                self.move_members(point);
            }
            return Ok(());
        }
        let is_archive = |name: &&str| {
            is_archive_name(name) && (self.is_picked || !is_junk(name)) && wanted(name)
        };
        let archives = Vec::from_iter(self.entries.names().filter(is_archive).map(str::to_owned));
        log_archives(&archives);
        let mut replaced = HashSet::new();
        let threads = MAX_LOOKUPS.min(2 * cores());
        // A few at a time, so that the members are not all held twice.
        for batch in archives.chunks(4 * threads) {
            let outcomes = try_map(batch, threads, |name| {
                context.cancel().check()?;
                match self.list_archive(name, point, context) {
                    Err(error) if !error.is_about_the_data() => Err(error),
                    outcome => Ok(outcome),
                }
            })?;
            for (name, outcome) in batch.iter().zip(outcomes) {
                match outcome {
                    // It stays as a file, so that it is listed among those in no row.
                    Ok(archive) if archive.members.is_empty() => continue,
                    Ok(archive) => self.mount(archive, findings),
                    Err(fault) => {
                        findings.faults.push(fault.only_in_file(name));
                        findings.unused.push(name.clone());
                    }
                }
                replaced.insert(name.as_str());
            }
        }
        let entries = Arc::make_mut(&mut self.entries);
        // The archives come before any member that has the same name.
        entries.retain(|name| !replaced.remove(name));
        entries.sort();
        Ok(())
    }

    fn list_archive(
        &self,
        name: &str,
        point: MountPoint,
        context: &Context,
    ) -> Result<ListedArchive> {
        let archive = Folder::archive(self.root.open(name)?, context)?;
        ListedArchive::new(&archive, name.to_owned(), point.prefix(name))
    }

    /// Adds the members of an archive, which leaves the entries unsorted.
    fn mount(&mut self, archive: ListedArchive, findings: &mut Findings) {
        let ListedArchive { mount, members, note } = archive;
        findings.notes.extend(note);
        let first = self.entries.next_arrival();
        Arc::make_mut(&mut self.entries).append(&mount.prefix, &members);
        self.mounts.push(Mount { first, ..mount });
    }

    fn move_members(&mut self, point: MountPoint) {
        let mut files = Vec::from_iter(0..self.len());
        files.sort_unstable_by_key(|file| self.entries.arrival(*file));
        let mut moved = Listing::default();
        let mut mounts = Vec::new();
        for run in files.chunk_by(|a, b| self.archive_of(*a) == self.archive_of(*b)) {
            let mut prefix = String::new();
            if let Some(mount) = self.mount_of(run[0]) {
                prefix = point.prefix(&mount.name);
                let first = moved.next_arrival();
                mounts.push(Mount { prefix: prefix.clone(), first, ..mount.clone() });
            }
            for &file in run {
                let name = format!("{prefix}{}", self.own_name(file));
                moved.push(&name, self.size(file), &self.entries.version(file));
            }
        }
        moved.sort();
        (self.entries, self.mounts) = (moved.into(), mounts);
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

impl ListedArchive {
    fn new(archive: &Folder, name: String, prefix: String) -> Result<Self> {
        let note = archive.repeated_names().first().map(|name| {
            format!("{archive} holds {name} more than once; only the last one is read")
        });
        let mut members = archive.unsorted_listing()?;
        let location = archive.location();
        let (scheme, rest) = location.split_once("://").unwrap_or_default();
        let is_tar = scheme == "tar";
        // Tools that make archives reproducibly give every member the same time, so the tar's own
        // time is part of each member's version.
        if is_tar
            && let Some((_, file)) = rest.split_once("::")
            && !is_url(file)
            && let Some(time) = modification_time(file)
        {
            let dated = |file| Entry {
                version: format!("{} {time}", members.version(file)),
                ..members.entry(file)
            };
            members = (0..members.len()).map(dated).collect();
        }
        Ok(Self { mount: Mount { name, prefix, location, is_tar, first: 0 }, members, note })
    }
}
