//! Archives as folders: a source's files under one set of names, wherever each lies.
//!
//! A [`FileTree`] starts as a folder's listing. Mounting an archive replaces its entry with those of
//! its members, so that `tables` and `samples` read a zip or a tar as they read a folder. The tree
//! remembers which archive holds each member, and so can give its [`Address`].

use std::borrow::Cow;

use super::address::{Address, AddressOpener};
use super::findings::Findings;
use super::log::log_archives;
use super::lookup::{MAX_LOOKUPS, modification_time};
use super::media_folder::is_junk;
use super::paths::folder_prefix;
use crate::base::{Error, Result, cores, try_map};
use crate::blob::{Blob, Entry, is_url};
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
struct Mount {
    /// Its name in the tree's root, which is empty if it is the root.
    name: String,
    /// What stands before each member's own name in the tree.
    prefix: String,
    location: String,
    is_tar: bool,
}

/// Which archive holds a file, and where. It sorts members in the order in which they are stored.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct MemberId {
    mount: u32,
    index: u32,
}

/// An archive whose members are listed, and not yet in a tree.
struct ListedArchive {
    mount: Mount,
    /// In the order in which they are stored.
    members: Vec<Entry>,
    note: Option<String>,
}

/// The files of a source. A `file` argument is an index into `entries`.
pub(crate) struct FileTree {
    pub(crate) root: Folder,
    /// Sorted by name. Of files with one name, one that no archive holds comes first.
    pub(crate) entries: Vec<Entry>,
    /// One for each entry, which is `None` if no archive holds it.
    members: Vec<Option<MemberId>>,
    mounts: Vec<Mount>,
    /// Where the members appear, once the archives are mounted.
    point: Option<MountPoint>,
    /// Whether a pattern has picked the files, so that even a hidden one is wanted.
    pub(super) is_picked: bool,
    opener: AddressOpener,
}

impl FileTree {
    pub(super) fn new(root: Folder, mut entries: Vec<Entry>, context: &Context) -> Self {
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        let members = vec![None; entries.len()];
        let opener = AddressOpener::new(context);
        Self { root, entries, members, mounts: Vec::new(), point: None, is_picked: false, opener }
    }

    /// The `wanted` members of one archive, under their own names. Archives in it stay closed.
    pub(super) fn of_archive(
        archive: Folder,
        wanted: impl Fn(&str) -> bool,
        context: &Context,
        findings: &mut Findings,
    ) -> Result<Self> {
        let mut listed = ListedArchive::new(&archive, String::new(), String::new())?;
        listed.members.retain(|member| wanted(&member.name));
        let mut tree = Self::new(archive, Vec::new(), context);
        tree.mount(vec![listed], findings);
        Ok(tree)
    }

    pub(super) fn has_members(&self) -> bool {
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
        let is_picked = self.is_picked;
        let is_archive = |Entry { name, .. }: &mut Entry| {
            is_archive_name(name) && (is_picked || !is_junk(name)) && wanted(name)
        };
        let archives: Vec<Entry> = self.entries.extract_if(.., is_archive).collect();
        log_archives(&archives);
        let outcomes = try_map(&archives, MAX_LOOKUPS.min(2 * cores()), |entry| {
            context.cancel().check()?;
            match self.list_archive(&entry.name, point, context) {
                Err(error) if !error.is_about_the_data() => Err(error),
                outcome => Ok(outcome),
            }
        })?;
        let mut listed = Vec::new();
        for (entry, outcome) in archives.into_iter().zip(outcomes) {
            match outcome {
                // It stays as a file, so that it is listed among those in no row.
                Ok(archive) if archive.members.is_empty() => self.entries.push(entry),
                Ok(archive) => listed.push(archive),
                Err(fault) => {
                    findings.faults.push(fault.only_in_file(&entry.name));
                    findings.unused.push(entry.name);
                }
            }
        }
        self.mount(listed, findings);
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

    /// Adds the members of archives to a tree that has none yet.
    fn mount(&mut self, archives: Vec<ListedArchive>, findings: &mut Findings) {
        let mut files: Vec<_> = self.entries.drain(..).map(|entry| (entry, None)).collect();
        for ListedArchive { mount, members, note } in archives {
            findings.notes.extend(note);
            files.reserve(members.len());
            for (index, member) in members.into_iter().enumerate() {
                let id = MemberId { mount: self.mounts.len() as u32, index: index as u32 };
                let name = format!("{}{}", mount.prefix, member.name);
                files.push((Entry { name, ..member }, Some(id)));
            }
            self.mounts.push(mount);
        }
        self.set_files(files);
    }

    fn move_members(&mut self, point: MountPoint) {
        let prefixes: Vec<_> = self.mounts.iter().map(|mount| point.prefix(&mount.name)).collect();
        let mut files: Vec<_> = self.entries.drain(..).zip(self.members.drain(..)).collect();
        for (entry, member) in &mut files {
            if let Some(MemberId { mount, .. }) = *member {
                let old = &self.mounts[mount as usize].prefix;
                entry.name.replace_range(..old.len(), &prefixes[mount as usize]);
            }
        }
        for (mount, prefix) in self.mounts.iter_mut().zip(prefixes) {
            mount.prefix = prefix;
        }
        self.set_files(files);
    }

    fn set_files(&mut self, mut files: Vec<(Entry, Option<MemberId>)>) {
        files.sort_unstable_by(|(a, in_a), (b, in_b)| (&a.name, in_a).cmp(&(&b.name, in_b)));
        (self.entries, self.members) = files.into_iter().unzip();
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
        let first = self.entries.partition_point(|entry| entry.name.as_str() < name);
        (first < self.len() && self.name(first) == name).then_some(first)
    }

    pub(super) fn name(&self, file: usize) -> &str {
        &self.entries[file].name
    }

    /// A file's name without the archive that holds it.
    pub(crate) fn own_name(&self, file: usize) -> &str {
        match self.mount_of(file) {
            Some(mount) => &self.name(file)[mount.prefix.len()..],
            None => self.name(file),
        }
    }

    pub(super) fn size(&self, file: usize) -> u64 {
        self.entries[file].size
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
        self.members[file].is_some()
    }

    fn mount_of(&self, file: usize) -> Option<&Mount> {
        Some(&self.mounts[self.members[file]?.mount as usize])
    }

    pub(super) fn is_in_tar(&self, file: usize) -> bool {
        matches!(self.mount_of(file), Some(Mount { is_tar: true, .. }))
    }

    /// Where a file is stored, if a tar holds it.
    pub(super) fn tar_member(&self, file: usize) -> Option<MemberId> {
        if self.is_in_tar(file) { self.members[file] } else { None }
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
            Some(file) if self.members[file].is_some() => self.opener.open(&self.address(file)?),
            _ => self.root.open(name),
        }
    }
}

impl ListedArchive {
    fn new(archive: &Folder, name: String, prefix: String) -> Result<Self> {
        let note = archive.repeated_names().first().map(|name| {
            format!("{archive} holds {name} more than once; only the last one is read")
        });
        let mut members = archive.list_in_stored_order()?;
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
            for member in &mut members {
                member.version = format!("{} {time}", member.version);
            }
        }
        Ok(Self { mount: Mount { name, prefix, location, is_tar }, members, note })
    }
}
