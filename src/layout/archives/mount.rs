//! Puts the members of archives into a tree.
//!
//! An archive is listed once. Its members can then be moved to another point, which is how a table
//! finds them under the names that its author saw after unpacking.

use std::collections::HashSet;
use std::sync::Arc;

use super::{FileTree, Mount, archive_stem, is_archive_name};
use crate::base::{Result, cores, try_map};
use crate::blob::{Entry, Listing, is_url};
use crate::layout::findings::Findings;
use crate::layout::log::log_archives;
use crate::layout::lookup::{MAX_LOOKUPS, modification_time};
use crate::layout::media_folder::is_junk;
use crate::layout::paths::folder_prefix;
use crate::storage::{Context, Folder};

/// Where the member `a.mp4` of the archive `clips/s.tar` appears in a tree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::layout) enum MountPoint {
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

/// An archive whose members are listed, and not yet in a tree.
struct ListedArchive {
    mount: Mount,
    /// In the order in which they are stored.
    members: Listing,
    note: Option<String>,
}

impl FileTree {
    /// The `wanted` members of one archive, under their own names. Archives in it stay closed.
    pub(in crate::layout) fn of_archive(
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

    /// Replaces each `wanted` archive with its members, or moves them if that has been done. A
    /// damaged archive becomes a fault.
    pub(in crate::layout) fn mount_archives(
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

    /// The file outside any archive that unpacking this member would have given.
    pub(in crate::layout) fn unpacked_copy(&self, member: usize) -> Option<usize> {
        let archive = self.archive_of(member)?;
        let copies = [MountPoint::InPlace, MountPoint::Stem]
            .map(|point| self.find(&(point.prefix(archive) + self.own_name(member))));
        let is_copy =
            |file: &usize| !self.is_member(*file) && self.size(*file) == self.size(member);
        copies.into_iter().flatten().find(is_copy)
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
