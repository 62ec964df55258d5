//! A store as a folder, which appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Mutex;

use super::options::Options;
use super::store::is_store;
use super::write::write_store;
use crate::blob::{Destination, Folder, is_url, sync_folder};
use crate::error::{Error, ErrorKind, Result};
use crate::format::contents::Contents;
use crate::parallel::{lock, try_map};

/// Files written at once. They mostly wait, for the disk or the network.
const WRITERS: usize = 8;

pub(crate) fn write_folder(
    contents: &Contents,
    location: &str,
    options: &Options,
    overwrite: bool,
) -> Result<()> {
    if is_url(location) {
        return upload(contents, location, options);
    }
    let target = std::path::absolute(location.trim_end_matches('/'))?;
    let parent = target.parent().unwrap_or(&target);
    let replaces = is_replaced(&target, overwrite)?;
    let scratch =
        tempfile::Builder::new().prefix(".reelset-").suffix(".partial").tempdir_in(parent);
    // The crate's own message would show the temporary name.
    let scratch = scratch.map_err(|error| {
        Error::from(io::Error::from(error.kind())).during("cannot write in its folder")
    })?;
    let (new, old) = (scratch.path().join("new"), scratch.path().join("old"));
    write_store(contents, options, &|keys| {
        try_map(keys, WRITERS, |(key, bytes)| Ok(write_file(&new.join(key), &bytes)?)).map(drop)
    })?;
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
            false => "a Zarr store exists there; add --overwrite to replace it",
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
fn upload(contents: &Contents, location: &str, options: &Options) -> Result<()> {
    let destination = Destination::new(location, &contents.context)?;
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
