//! A store as a folder, which appears whole or not at all.
//!
//! On a local disk the store is written as an `AtomicFolder`: beside its target, and then renamed.
//! An object store cannot rename, so there the key that makes the store readable is written last,
//! and a failure removes what was written.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::options::Options;
use super::store::{is_store, write_store};
use crate::base::platform::sync_folder;
use crate::base::{Cancel, Error, ErrorKind, Result, try_map};
use crate::format::contents::FileContents;
use crate::storage::{AtomicFolder, Destination, Folder};

/// Files written at once. They mostly wait, for the disk or the network.
const WRITE_THREADS: usize = 8;

pub(in crate::format) fn write_folder(
    contents: &FileContents,
    location: &str,
    options: &Options,
    overwrite: bool,
) -> Result<()> {
    let destination = Destination::new(location, &contents.context)?;
    let Some(target) = destination.local_path() else {
        return upload(contents, &destination, options);
    };
    let target: PathBuf = std::path::absolute(target)?.components().collect();
    // This comes first, since it clears what a killed writer left even if this one is refused.
    let folder = AtomicFolder::create(&target)?;
    let replaces = is_replaced(&target, overwrite)?;
    write_synced(contents, options, &folder.path())?;
    folder.commit(replaces)
}

/// Whether a store stands at `target` and may go. Anything else that stands there is an error.
fn is_replaced(target: &Path, overwrite: bool) -> Result<bool> {
    let occupied = |why: &str| Error::new(ErrorKind::AlreadyExists, why);
    let not_a_store = || occupied("something that is not a Zarr store exists there");
    let is_empty = match fs::read_dir(target) {
        Ok(mut entries) => entries.next().is_none(),
        Err(error) if error.kind() == io::ErrorKind::NotFound => true,
        Err(_) => return Err(not_a_store()),
    };
    if is_empty {
        return Ok(false);
    }
    if !is_store(&Folder::local(target)?)? {
        return Err(not_a_store());
    }
    if !overwrite {
        return Err(occupied(
            "a Zarr store exists there; add --overwrite or overwrite=True to replace it",
        ));
    }
    Ok(true)
}

/// Writes a store at `root`, and makes every file and folder of it durable.
fn write_synced(contents: &FileContents, options: &Options, root: &Path) -> Result<()> {
    write_store(contents, options, &mut |entries| {
        try_map(entries, WRITE_THREADS, |entry| {
            contents.context.cancel().check()?;
            Ok(write_file(&root.join(entry.key), &entry.value)?)
        })?;
        Ok(())
    })?;
    // A chunk that a crash loses would read as the fill value, with no error.
    for entry in WalkDir::new(root) {
        contents.context.cancel().check()?;
        let entry = entry.map_err(io::Error::from)?;
        if entry.file_type().is_dir() {
            sync_folder(entry.path())?;
        }
    }
    Ok(())
}

fn write_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    // On a disk that ignores case, two names could otherwise become one.
    let mut file = File::create_new(path)?;
    file.write_all(bytes)?;
    file.sync_all()
}

/// Writes a store to an empty prefix of an object store.
fn upload(contents: &FileContents, destination: &Destination, options: &Options) -> Result<()> {
    if !destination.list()?.is_empty() {
        let why = "there are files there already, and an object store cannot replace them at once";
        return Err(Error::new(ErrorKind::AlreadyExists, why));
    }
    let mut started = Vec::new();
    let outcome = write_store(contents, options, &mut |entries| {
        started.extend(entries.iter().map(|entry| entry.key.clone()));
        try_map(entries, WRITE_THREADS, |entry| destination.write(&entry.key, &entry.value))?;
        Ok(())
    });
    // The job's own flag would stop the removal too.
    let tidying = contents.context.clone().with_cancel(Cancel::new());
    if outcome.is_err()
        && let Ok(destination) = Destination::new(&destination.location(), &tidying)
    {
        // The first failure is the one to report.
        let _ = try_map(&started, WRITE_THREADS, |key| destination.remove(key));
    }
    outcome
}
