//! The network: the Hub, plain HTTP and object stores, behind one cache of ranges.

mod cache;
mod cache_key;
mod download;
mod file;
mod http;
mod hub;
mod pieces;
mod retry;
mod runtime;
mod settings;
mod store;
mod upload;
mod web;

#[cfg(feature = "cli")]
pub(crate) use self::cache::Cache;
use self::hub::Hub;
use self::store::Store;
pub(super) use self::upload::{Upload, remove, rename, write_new};
use super::context::Context;
use super::folder::{Entry, Served};
use super::location::{Location, Repo};
use super::window::Blob;
use crate::error::{Error, ErrorKind, Result};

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

pub(super) fn open(location: &Location, context: &Context) -> Result<Blob> {
    let blob = at(location, || match location {
        Location::Hub { repo, path } => {
            Hub::new(repo, context)?.open(path)?.1.ok_or_else(hub::no_such_file)
        }
        Location::Store { bucket, key } => {
            Store::new(bucket, context)?.open(key)?.ok_or_else(no_such_file)
        }
        _ => http::open(location, context)?
            .ok_or_else(|| Error::invalid("this is a folder, not a file")),
    })?;
    Ok(blob.with_name(location.to_string()))
}

/// Opens a file of a folder that was found before. `NotFound` is about the file alone.
pub(super) fn open_in_folder(
    location: &Location,
    listed: Option<&Entry>,
    context: &Context,
) -> Result<Blob> {
    let blob = at(location, || match (location, listed) {
        (Location::Hub { repo, path }, _) => Hub::new(repo, context)?.open_pinned(path, listed),
        (Location::Store { bucket, key }, Some(entry)) => {
            Store::new(bucket, context)?.open_listed(key, entry)
        }
        _ => open(location, context),
    })?;
    Ok(blob.with_name(location.to_string()))
}

/// A hint that a small file is about to be read, if it is there.
pub(super) fn look_ahead(location: Location, context: &Context) {
    if let Location::Hub { repo, path } = location {
        let _ = Hub::new(&repo, context).and_then(|hub| hub.look_ahead(path));
    }
}

/// What lies at a location, and the location with its revision pinned.
pub(super) fn find(location: &Location, context: &Context) -> Result<(Location, Served)> {
    let (place, served) = at(location, || match location {
        Location::Hub { repo, path } => {
            let (repo, served) = Hub::new(repo, context)?.find(path)?;
            Ok((Location::Hub { repo, path: path.clone() }, served))
        }
        Location::Store { bucket, key } => {
            Ok((location.clone(), Store::new(bucket, context)?.find(key)?))
        }
        _ => Ok((
            location.clone(),
            http::open(location, context)?.map_or(Served::Folder(None), Served::File),
        )),
    })?;
    match served {
        Served::File(blob) => Ok((place, Served::File(blob.with_name(location.to_string())))),
        folder => Ok((place, folder)),
    }
}

/// The files under a folder, in no order; none if there is no such folder.
pub(super) fn list(location: &Location, context: &Context) -> Result<Vec<Entry>> {
    at(location, || match location {
        Location::Hub { repo, path } => Hub::new(repo, context)?.list(path),
        Location::Store { bucket, key } => Store::new(bucket, context)?.list(key),
        _ => {
            Err(Error::unsupported("a folder cannot be listed over plain HTTP; name a file in it"))
        }
    })
}

pub(super) fn commit_of(repo: &Repo, context: &Context) -> Result<String> {
    if hub::is_commit(&repo.revision) {
        return Ok(repo.revision.clone());
    }
    Hub::new(repo, context)?.commit()
}
