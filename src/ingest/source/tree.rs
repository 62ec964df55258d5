//! A source's files under one set of names, with archives standing in as folders.

use super::LOOKUPS;
use super::address::{Address, Opener};
use crate::base::{Error, Result, cores, try_map};
use crate::blob::{Blob, Entry, is_url};
use crate::layout::media_folder;
use crate::layout::tables::Findings;
use crate::storage::{Context, Folder};

const ARCHIVE_ENDINGS: [&str; 7] =
    [".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst"];

pub(super) fn is_archive_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ARCHIVE_ENDINGS.iter().any(|ending| name.ends_with(ending)) && !name.ends_with(".zarr.zip")
}

/// An archive whose members are named `prefix` + their own names.
struct Mount {
    prefix: String,
    location: String,
    is_tar: bool,
}

pub(in crate::ingest) struct Tree {
    pub(super) root: Folder,
    /// Sorted by name.
    pub(super) entries: Vec<Entry>,
    /// For each entry that is a member: its archive, and its place there.
    members: Vec<Option<(u32, u32)>>,
    mounts: Vec<Mount>,
    pub(super) opener: Opener,
}

impl Tree {
    pub(super) fn new(root: Folder, mut entries: Vec<Entry>, context: &Context) -> Self {
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        let members = vec![None; entries.len()];
        Self { root, entries, members, mounts: Vec::new(), opener: Opener::new(context) }
    }

    /// The members of one archive, under their own names.
    pub(super) fn of_archive(
        archive: Folder,
        context: &Context,
        findings: &mut Findings,
    ) -> Result<Self> {
        let mut tree = Self::new(archive.clone(), Vec::new(), context);
        let (mount, members, note) = read_archive(&archive, String::new())?;
        findings.notes.extend(note);
        tree.mount(vec![(mount, members)]);
        Ok(tree)
    }

    /// Replaces each archive among the entries with its members. They are named as in a folder of
    /// the archive's name, or if `in_place`, as if it were unpacked where it lies.
    pub(super) fn open_archives(
        &mut self,
        in_place: bool,
        context: &Context,
        findings: &mut Findings,
    ) -> Result<()> {
        let is_archive =
            |entry: &mut Entry| is_archive_name(&entry.name) && !media_folder::is_junk(&entry.name);
        let archives: Vec<Entry> = self.entries.extract_if(.., is_archive).collect();
        let opened = try_map(&archives, LOOKUPS.min(2 * cores()), |entry| {
            context.cancel().check()?;
            let read = || {
                let archive = Folder::archive(self.root.open(&entry.name)?, context)?;
                let folder = &entry.name[..entry.name.rfind('/').map_or(0, |slash| slash + 1)];
                read_archive(
                    &archive,
                    if in_place { folder.into() } else { format!("{}/", entry.name) },
                )
            };
            match read() {
                Err(error) if !error.is_about_the_data() => Err(error),
                read => Ok(read.map_err(|error| error.only_in_file(&entry.name))),
            }
        })?;
        let mut mounts = Vec::new();
        for archive in opened {
            match archive {
                Ok((mount, members, note)) => {
                    findings.notes.extend(note);
                    mounts.push((mount, members));
                }
                Err(fault) => findings.faults.push(fault),
            }
        }
        self.mount(mounts);
        let mut pairs = self.entries.windows(2).map(|pair| (&pair[0].name, &pair[1].name));
        match pairs.find(|(one, other)| one == other && !media_folder::is_junk(one)) {
            Some((name, _)) => {
                Err(Error::invalid("more than one archive holds a file of this name").in_file(name))
            }
            None => Ok(()),
        }
    }

    fn mount(&mut self, archives: Vec<(Mount, Vec<Entry>)>) {
        let mut all: Vec<_> = self.entries.drain(..).map(|entry| (entry, None)).collect();
        for (number, (mount, members)) in (0..).zip(archives) {
            all.extend((0..).zip(members).map(|(place, member)| {
                (
                    Entry { name: format!("{}{}", mount.prefix, member.name), ..member },
                    Some((number, place)),
                )
            }));
            self.mounts.push(mount);
        }
        all.sort_unstable_by(|a, b| a.0.name.cmp(&b.0.name));
        (self.entries, self.members) = all.into_iter().unzip();
    }

    pub(super) fn is_archive(&self) -> bool {
        !self.mounts.is_empty()
    }

    pub(super) fn find(&self, name: &str) -> Option<usize> {
        self.entries.binary_search_by(|entry| entry.name.as_str().cmp(name)).ok()
    }

    /// Which archive holds a file, and where. Files sort in their stored order by this.
    pub(super) fn member(&self, file: usize) -> Option<(u32, u32)> {
        self.members[file]
    }

    fn mount_of(&self, file: usize) -> Option<&Mount> {
        self.members[file].map(|(mount, _)| &self.mounts[mount as usize])
    }

    pub(super) fn is_in_tar(&self, file: usize) -> bool {
        self.mount_of(file).is_some_and(|mount| mount.is_tar)
    }

    /// A file's name without the archive that holds it.
    pub(super) fn own_name(&self, file: usize) -> &str {
        &self.entries[file].name[self.mount_of(file).map_or(0, |mount| mount.prefix.len())..]
    }

    pub(super) fn address(&self, file: usize) -> Result<Address> {
        let name = self.own_name(file);
        Ok(match self.mount_of(file) {
            Some(mount) => Address::Member { archive: mount.location.clone(), name: name.into() },
            None => Address::Plain(self.root.location_of(name)?),
        })
    }

    pub(super) fn open(&self, name: &str) -> Result<Blob> {
        match self.find(name).filter(|file| self.members[*file].is_some()) {
            Some(file) => self.opener.open(&self.address(file)?),
            None => self.root.open(name),
        }
    }

    /// Whether reading any of the files may cost a round trip.
    pub(in crate::ingest) fn is_remote(&self) -> bool {
        self.root.is_remote()
    }
}

/// An archive's members in stored order, and what there is to say about them.
fn read_archive(archive: &Folder, prefix: String) -> Result<(Mount, Vec<Entry>, Option<String>)> {
    let location = archive.location();
    let note = archive
        .repeated_names()
        .first()
        .map(|name| format!("{archive} holds {name} more than once; only the last one is read"));
    let mut members = archive.list_in_stored_order()?;
    let (scheme, outer) = location.split_once("://").unwrap_or_default();
    let is_tar = scheme == "tar";
    // Tools that make archives reproducibly give every member the same time.
    let file = outer.split_once("::").map(|(_, file)| file).filter(|file| is_tar && !is_url(file));
    if let Some(stamp) = file.and_then(super::modified) {
        members
            .iter_mut()
            .for_each(|member| member.version = format!("{} {stamp}", member.version));
    }
    Ok((Mount { prefix, location, is_tar }, members, note))
}
