//! Notices a source that changes during a build.
//!
//! A change is an error of the kind `Io`, so it never becomes a skipped row. Each file is compared
//! with the plan when it is opened, and again once its bytes are stored, as a [`WatchedFile`]. The
//! versions of a zip's members and of a dataset's rows do not show every change on the disk, so
//! those files are also compared at the end of a run, as [`Containers`].
//!
//! A file that is renamed or unlinked while it is open has not changed.

use std::collections::BTreeMap;
use std::path::Path;

use super::link_base::{location_of, split_members};
use super::task::InputFile;
use crate::base::{Error, ErrorKind, Result, platform};
use crate::blob::{Blob, Listing, has_extension, is_url, on_disk, walk};
use crate::layout::Address;

pub(super) fn changed() -> Error {
    Error::new(ErrorKind::Io, "the file changed during the build")
}

/// Spelled as the version of a listed file is. `None` if nothing is at `path`.
fn modification_time(path: &str) -> Option<String> {
    let file = on_disk(Path::new(path)).metadata().ok()?;
    Some(platform::modified_text(&file))
}

/// The file on this machine's disks that is, or holds, the one at `address`.
pub(super) fn local_file(address: &Address) -> Option<String> {
    let location = location_of(address);
    let (_, outer) = split_members(&location);
    if is_url(outer) { None } else { Some(outer.to_owned()) }
}

/// A local file and the modification time that it had when the plan was made.
struct PlannedTime {
    path: String,
    time: String,
}

impl PlannedTime {
    /// The version of a local file or of a local tar's member ends with that time. No other version
    /// of a local file has a dot.
    fn of(input: &InputFile) -> Option<Self> {
        let time = input.version.rsplit(' ').next().filter(|time| time.contains('.'))?;
        Some(Self { path: local_file(&input.address)?, time: time.to_owned() })
    }

    fn has_changed(&self) -> bool {
        matches!(modification_time(&self.path), Some(time) if time != self.time)
    }
}

/// An open file of the source, with what it was when it was opened.
pub(super) struct WatchedFile {
    pub(super) blob: Blob,
    identity: Option<u128>,
    planned: Option<PlannedTime>,
}

impl WatchedFile {
    pub(super) fn new(blob: Blob) -> Self {
        Self { identity: blob.identity(), planned: None, blob }
    }

    /// The outcome of opening `input`, unless the file is no longer the one that the plan saw.
    pub(super) fn as_planned(input: &InputFile, opened: Result<Blob>) -> Result<Self> {
        let planned = PlannedTime::of(input);
        let opened = opened.map(Self::new);
        let has_changed = match &opened {
            Ok(file) => file.blob.len() != input.size,
            // A broken link is listed with no version.
            Err(error) => error.kind() == ErrorKind::NotFound && !input.version.is_empty(),
        };
        if has_changed || matches!(&planned, Some(planned) if planned.has_changed()) {
            return Err(changed().in_file(&input.name));
        }
        Ok(Self { planned, ..opened? })
    }

    /// Fails if what has been read so far may be of two versions.
    pub(super) fn check_unchanged(&self) -> Result<()> {
        if self.blob.identity() != self.identity
            || matches!(&self.planned, Some(planned) if planned.has_changed())
        {
            return Err(self.blob.locate_error(changed()));
        }
        Ok(())
    }

    /// A file that changes looks damaged to its reader, so a change takes the place of its `fault`.
    pub(super) fn explain(&self, fault: Error) -> Error {
        self.check_unchanged().err().unwrap_or(fault)
    }
}

/// The local archives and shards of a source, each with its modification time.
#[derive(Default)]
pub(super) struct Containers(BTreeMap<String, String>);

impl Containers {
    /// The shards of the dataset at `location`, or the archive that holds them.
    pub(super) fn of_dataset(location: &str) -> Result<Self> {
        let mut containers = Self::default();
        let Some(path) = local_file(&Address::Plain(location.to_owned())) else {
            return Ok(containers);
        };
        if !Path::new(&path).is_dir() {
            containers.add(path);
            return Ok(containers);
        }
        let entries = match walk(Path::new(&path)) {
            Ok(entries) => entries,
            // A manifest opens a dataset whose folder cannot be listed.
            Err(error) if error.is_about_the_data() => Listing::default(),
            Err(error) => return Err(error),
        };
        for name in entries.names() {
            if has_extension(name, &["parquet", "arrow"]) && !name.starts_with('.') {
                containers.add(format!("{}/{name}", path.trim_end_matches('/')));
            }
        }
        Ok(containers)
    }

    pub(super) fn contains(&self, path: &str) -> bool {
        self.0.contains_key(path)
    }

    pub(super) fn add(&mut self, path: String) {
        if !self.contains(&path)
            && let Some(time) = modification_time(&path)
        {
            self.0.insert(path, time);
        }
    }

    /// The paths of those that have changed, in order.
    pub(super) fn changed_paths(&self) -> Vec<&str> {
        let mut paths = Vec::new();
        for (path, planned) in &self.0 {
            if matches!(modification_time(path), Some(time) if time != *planned) {
                paths.push(path.as_str());
            }
        }
        paths
    }
}
