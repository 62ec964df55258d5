//! The network: the Hub, plain HTTP and object stores, behind one cache of ranges.

mod cache;
mod cache_key;
mod client;
mod download;
mod file;
mod http;
mod hub;
mod range_map;
mod retry;
mod runtime;
mod settings;
mod store;
mod upload;

#[cfg(feature = "cli")]
pub(crate) use self::cache::Cache;
use self::hub::Hub;
use self::store::Store;
pub(crate) use self::upload::{Upload, remove, rename, write_new};
use crate::base::{Error, ErrorKind, Result};
use crate::blob::{Access, Blob, Entry, Location, Repo, Served};

fn no_such_file() -> Error {
    Error::not_found("there is no such file")
}

fn changed() -> Error {
    Error::corrupt("the file changed on the server while it was being read; open it again")
}

fn network_error(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::Network, why.into())
}

/// Runs `work`, and names `location` in its errors.
fn at<T>(location: &Location, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().map_err(|error| error.in_file(location))
}

pub(crate) fn open(location: &Location, access: &Access) -> Result<Blob> {
    let blob = at(location, || match location {
        Location::Hub { repo, path } => {
            Hub::new(repo, access)?.open(path)?.1.ok_or_else(hub::no_such_file)
        }
        Location::Store { bucket, key } => {
            Store::new(bucket, access)?.open(key)?.ok_or_else(no_such_file)
        }
        _ => http::open(location, access)?
            .ok_or_else(|| Error::invalid("this is a folder, not a file")),
    })?;
    Ok(blob.with_name(location.to_string()))
}

/// Opens a file of a folder that was found before. `NotFound` is about the file alone.
pub(crate) fn open_in_folder(
    location: &Location,
    listed: Option<&Entry>,
    access: &Access,
) -> Result<Blob> {
    let blob = at(location, || match (location, listed) {
        (Location::Hub { repo, path }, _) => Hub::new(repo, access)?.open_pinned(path, listed),
        (Location::Store { bucket, key }, Some(entry)) => {
            Store::new(bucket, access)?.open_listed(key, entry)
        }
        _ => open(location, access),
    })?;
    Ok(blob.with_name(location.to_string()))
}

/// A hint that a small file is about to be read, if it is there.
pub(crate) fn look_ahead(location: Location, access: &Access) {
    if let Location::Hub { repo, path } = location {
        let _ = Hub::new(&repo, access).and_then(|hub| hub.look_ahead(path));
    }
}

/// What lies at a location, and the location with its revision pinned.
pub(crate) fn find(location: &Location, access: &Access) -> Result<(Location, Served)> {
    let (place, served) = at(location, || match location {
        Location::Hub { repo, path } => {
            let (repo, served) = Hub::new(repo, access)?.find(path)?;
            Ok((Location::Hub { repo, path: path.clone() }, served))
        }
        Location::Store { bucket, key } => {
            Ok((location.clone(), Store::new(bucket, access)?.find(key)?))
        }
        _ => Ok((
            location.clone(),
            http::open(location, access)?.map_or(Served::Folder(None), Served::File),
        )),
    })?;
    match served {
        Served::File(blob) => Ok((place, Served::File(blob.with_name(location.to_string())))),
        folder => Ok((place, folder)),
    }
}

/// The files under a folder, in no order; none if there is no such folder.
pub(crate) fn list(location: &Location, access: &Access) -> Result<Vec<Entry>> {
    at(location, || match location {
        Location::Hub { repo, path } => Hub::new(repo, access)?.list(path),
        Location::Store { bucket, key } => Store::new(bucket, access)?.list(key),
        _ => {
            Err(Error::unsupported("a folder cannot be listed over plain HTTP; name a file in it"))
        }
    })
}

pub(crate) fn commit_of(repo: &Repo, access: &Access) -> Result<String> {
    if hub::is_commit(&repo.revision) {
        return Ok(repo.revision.clone());
    }
    Hub::new(repo, access)?.commit()
}
