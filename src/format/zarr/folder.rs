//! A store as a folder, which appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use walkdir::WalkDir;

use super::options::Options;
use super::store::is_store;
use super::write::write_store;
use crate::base::{Error, ErrorKind, Result, lock, try_map};
use crate::format::contents::FileContents;
use crate::storage::{Destination, Folder, scratch_folder, sync_folder};

/// Files written at once. They mostly wait, for the disk or the network.
const WRITERS: usize = 8;

pub(crate) fn write_folder(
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
    let parent = target.parent().unwrap_or(&target);
    let replaces = is_replaced(&target, overwrite)?;
    let scratch = scratch_folder(parent)?;
    let (new, old) = (scratch.path().join("new"), scratch.path().join("old"));
    write_store(contents, options, &|keys| {
        try_map(keys, WRITERS, |(key, bytes)| Ok(write_file(&new.join(key), &bytes)?)).map(drop)
    })?;
    // A chunk that a crash loses would read as the fill value, with no error.
    for entry in WalkDir::new(&new) {
        let entry = entry.map_err(io::Error::from)?;
        if entry.file_type().is_dir() {
            sync_folder(entry.path())?;
        }
    }
    if replaces {
        fs::rename(&target, &old)?;
    }
    if let Err(error) = fs::rename(&new, &target) {
        if replaces && fs::rename(&old, &target).is_err() {
            let kept = scratch.keep();
            return Err(Error::from(error).during(format_args!("the old store is in {kept:?}")));
        }
        return Err(error.into());
    }
    Ok(sync_folder(parent)?)
}

/// Whether a store stands at `target` and may go. Anything else that stands there is an error.
fn is_replaced(target: &Path, overwrite: bool) -> Result<bool> {
    let why = match fs::read_dir(target).map(|mut entries| entries.next().is_none()) {
        Ok(true) => return Ok(false),
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        Ok(false) if is_store(&Folder::local(target)?)? => match overwrite {
            true => return Ok(true),
            false => "a Zarr store exists there; add --overwrite or overwrite=True to replace it",
        },
        _ => "something that is not a Zarr store exists there",
    };
    Err(Error::new(ErrorKind::AlreadyExists, why))
}

fn write_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    // On a disk that ignores case, two names could otherwise become one.
    let mut file = File::create_new(path)?;
    file.write_all(bytes)?;
    file.sync_all()
}

/// An object store cannot rename, so the key that makes the store readable is written last.
fn upload(contents: &FileContents, destination: &Destination, options: &Options) -> Result<()> {
    if !destination.list()?.is_empty() {
        let why = "there are files there already, and an object store cannot replace them at once";
        return Err(Error::new(ErrorKind::AlreadyExists, why));
    }
    let started = Mutex::new(Vec::new());
    let outcome = write_store(contents, options, &|keys| {
        lock(&started).extend(keys.iter().map(|(key, _)| key.clone()));
        try_map(keys, WRITERS, |(key, bytes)| destination.write(&key, &bytes)).map(drop)
    });
    if outcome.is_err() {
        // The first failure is the one to report.
        let _ = try_map(lock(&started).iter(), WRITERS, |key| destination.remove(key));
    }
    outcome
}
