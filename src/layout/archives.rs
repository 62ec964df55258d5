//! Archives as folders: a source's files under one set of names, wherever each lies.
//!
//! A [`FileTree`] starts as a folder's listing. Mounting an archive replaces its entry with those of
//! its members, so that `tables` and `samples` read a zip or a tar as they read a folder. The tree
//! remembers which archive holds each member, and so can give its [`Address`].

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

/// Whether a name is that of an archive of files. A zipped Zarr store is one array, so it is not.
pub(super) fn is_archive_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ARCHIVE_ENDINGS.iter().any(|ending| name.ends_with(ending)) && !name.ends_with(".zarr.zip")
}

/// Where the member `a.mp4` of the archive `clips/s.tar` appears in a tree.
#[derive(Clone, Copy)]
pub(super) enum MountPoint {
    /// At `clips/a.mp4`, as if the archive were unpacked where it lies.
    InPlace,
    /// At `clips/s.tar/a.mp4`, so that archives may hold the same names.
    OwnFolder,
}

/// An archive of a tree.
struct Mount {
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
    /// Sorted by name.
    pub(crate) entries: Vec<Entry>,
    /// One for each entry, which is `None` if no archive holds it.
    members: Vec<Option<MemberId>>,
    mounts: Vec<Mount>,
    opener: AddressOpener,
}

impl FileTree {
    pub(super) fn new(root: Folder, mut entries: Vec<Entry>, context: &Context) -> Self {
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        let members = vec![None; entries.len()];
        Self { root, entries, members, mounts: Vec::new(), opener: AddressOpener::new(context) }
    }

    /// The members of one archive, under their own names.
    pub(super) fn of_archive(
        archive: Folder,
        context: &Context,
        findings: &mut Findings,
    ) -> Result<Self> {
        let listed = ListedArchive::new(&archive, String::new())?;
        let mut tree = Self::new(archive, Vec::new(), context);
        tree.mount(vec![listed], findings);
        Ok(tree)
    }

    /// Replaces each archive among the entries with its members. A damaged one becomes a fault.
    pub(super) fn mount_archives(
        &mut self,
        point: MountPoint,
        context: &Context,
        findings: &mut Findings,
    ) -> Result<()> {
        let is_archive = |entry: &mut Entry| is_archive_name(&entry.name) && !is_junk(&entry.name);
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
        for (entry, outcome) in archives.iter().zip(outcomes) {
            match outcome {
                Ok(archive) => listed.push(archive),
                Err(fault) => findings.faults.push(fault.only_in_file(&entry.name)),
            }
        }
        self.mount(listed, findings);
        self.check_names_differ()
    }

    fn list_archive(
        &self,
        name: &str,
        point: MountPoint,
        context: &Context,
    ) -> Result<ListedArchive> {
        let archive = Folder::archive(self.root.open(name)?, context)?;
        let prefix = match point {
            MountPoint::InPlace => folder_prefix(name).to_owned(),
            MountPoint::OwnFolder => format!("{name}/"),
        };
        ListedArchive::new(&archive, prefix)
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
        files.sort_unstable_by(|(a, _), (b, _)| a.name.cmp(&b.name));
        (self.entries, self.members) = files.into_iter().unzip();
    }

    fn check_names_differ(&self) -> Result<()> {
        for pair in self.entries.windows(2) {
            let name = &pair[0].name;
            if *name == pair[1].name && !is_junk(name) {
                let why = "more than one archive holds a file of this name";
                return Err(Error::invalid(why).in_file(name));
            }
        }
        Ok(())
    }

    pub(super) fn has_mounts(&self) -> bool {
        !self.mounts.is_empty()
    }

    /// Whether reading any of the files may cost a round trip.
    pub(crate) fn is_remote(&self) -> bool {
        self.root.is_remote()
    }

    /// The index of the file that has this name.
    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        self.entries.binary_search_by(|entry| entry.name.as_str().cmp(name)).ok()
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
    fn new(archive: &Folder, prefix: String) -> Result<Self> {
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
        Ok(Self { mount: Mount { prefix, location, is_tar }, members, note })
    }
}
