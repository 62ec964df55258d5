//! The network: the Hub, plain HTTP and object stores, behind one cache of ranges.
//!
//! Each kind of URL has a [`Backend`]: `hub`, `http` or `store`. It learns a file's length and
//! version, and returns a blob whose source is the `RemoteFile` of `file`. That source serves a
//! read from memory, then from the disk `cache`, and asks the backend's `RangeFetcher` for the
//! rest, in requests that `range_map` plans. The Hub and HTTP fetch through `download`, `client`
//! and `retry`; object stores fetch, and `upload`, through the `object_store` crate. All requests
//! run on the private `runtime`, so every function here blocks, and `outage` repeats a loader's
//! reads while a server is down. A [`Branch`] writes to the Hub, with the requests of `outgoing`.
//!
//! A build without the `remote` feature takes `disabled.rs` in place of this file, so the two must
//! export the same functions, but for those that only a push calls.

mod backlog;
mod cache;
mod cache_key;
mod client;
mod download;
mod file;
mod http;
mod hub;
#[cfg(feature = "video")]
mod index_cache;
mod levels;
mod outage;
mod outgoing;
mod range_map;
mod response;
mod retry;
mod runtime;
mod settings;
mod store;
mod upload;

#[cfg(feature = "cli")]
pub(crate) use self::cache::DiskCache;
use self::http::HttpBackend;
pub(crate) use self::hub::upload::{
    Branch, Commit, ContentHash, Head, LfsFile, UploadMode, check_hub_path,
};
use self::hub::{HubBackend, HubRevision};
#[cfg(feature = "video")]
pub(crate) use self::index_cache::{load_index, store_index};
use self::levels::{Level, files_to_depth};
use self::outage::ride_out;
use self::store::StoreBackend;
pub(crate) use self::upload::{Upload, remove, rename, write_new};
use crate::base::{Error, ErrorKind, Result};
use crate::blob::{Access, Blob, Entry, Location, Repo, Served};

/// One location on one kind of server. The caller names that location in blobs and errors.
trait Backend {
    /// The file at this location.
    fn open(&self) -> Result<Blob>;

    /// As [`open`](Self::open), for a file of a folder that was found before. `listed` is the
    /// file's entry in that folder's listing, which can save a request.
    fn open_in_folder(&self, _listed: Option<&Entry>) -> Result<Blob> {
        self.open()
    }

    /// This location with its revision pinned, and the file or folder that lies there.
    fn find(&self) -> Result<(Location, Served)>;

    /// The files under this location, in no order; none if there is no such folder.
    fn list(&self) -> Result<Vec<Entry>>;

    /// What lies directly in the subfolder `prefix`, which is empty or ends in a slash.
    fn list_level(&self, prefix: &str) -> Result<Level>;
}

/// Runs `work` on the backend for `location`, and names `location` in its errors.
fn with_backend<T>(
    location: &Location,
    access: &Access,
    work: impl Fn(&dyn Backend) -> Result<T>,
) -> Result<T> {
    let run = || match location {
        Location::Hub { repo, path } => work(&HubBackend::new(repo, path, access)?),
        Location::Http(url) => work(&HttpBackend::new(url, access)),
        Location::Store { bucket, key } => work(&StoreBackend::new(bucket, key, access)?),
        Location::Local(_) | Location::Member { .. } => Err(Error::invalid("this is not a URL")),
    };
    ride_out(&access.cancel, || locate_errors(location, run))
}

/// Opens the file at a URL.
pub(crate) fn open(location: &Location, access: &Access) -> Result<Blob> {
    let blob = with_backend(location, access, |backend| backend.open())?;
    Ok(blob.with_name(location.to_string()))
}

/// Opens a file of a folder that was found before. `NotFound` is about the file alone.
pub(crate) fn open_in_folder(
    location: &Location,
    listed: Option<&Entry>,
    access: &Access,
) -> Result<Blob> {
    let blob = with_backend(location, access, |backend| backend.open_in_folder(listed))?;
    Ok(blob.with_name(location.to_string()))
}

/// The location with its revision pinned, and the file or folder that lies there.
pub(crate) fn find(location: &Location, access: &Access) -> Result<(Location, Served)> {
    let (pinned, served) = with_backend(location, access, |backend| backend.find())?;
    match served {
        Served::File(blob) => Ok((pinned, Served::File(blob.with_name(location.to_string())))),
        folder => Ok((pinned, folder)),
    }
}

/// The files under a folder, in no order; none if there is no such folder.
pub(crate) fn list(location: &Location, access: &Access) -> Result<Vec<Entry>> {
    with_backend(location, access, |backend| backend.list())
}

/// As [`list`], but only the files whose names have at most `depth` parts. `None` if it is cheaper
/// to list them all.
pub(crate) fn list_to_depth(
    location: &Location,
    depth: usize,
    access: &Access,
) -> Result<Option<Vec<Entry>>> {
    with_backend(location, access, |backend| {
        files_to_depth(depth, |prefix| backend.list_level(prefix))
    })
}

/// A hint that a small file is about to be read, if it is there. Only the Hub acts on it.
pub(crate) fn look_ahead(location: Location, access: &Access) {
    if let Location::Hub { repo, path } = location
        && let Ok(hub) = HubRevision::new(&repo, access)
    {
        let _ = hub.look_ahead(path);
    }
}

/// Whether the Hub is read from the cache alone.
pub(crate) fn is_offline() -> bool {
    settings::flag("HF_HUB_OFFLINE") || settings::flag("TRANSFORMERS_OFFLINE")
}

/// Whether a repo is read from the cache, because the Hub is offline or down.
pub(crate) fn is_read_from_cache(location: &str, access: &Access) -> bool {
    let Ok(Location::Hub { repo, .. }) = Location::parse(location) else { return false };
    is_offline() || HubRevision::new(&repo, access).is_ok_and(|hub| hub.is_down())
}

/// The commit that a repo's revision names now.
pub(crate) fn commit_of(repo: &Repo, access: &Access) -> Result<String> {
    if hub::is_commit(&repo.revision) {
        return Ok(repo.revision.clone());
    }
    let hub = HubRevision::new(repo, access)?;
    ride_out(&access.cancel, || hub.commit())
}

/// Runs `work`, and names `location` in its errors.
fn locate_errors<T>(location: &Location, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().map_err(|error| error.in_file(location))
}

fn no_such_file() -> Error {
    Error::not_found("there is no such file")
}

fn file_changed() -> Error {
    Error::corrupt("the file changed on the server while it was being read; open it again")
}

fn network_error(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::Network, why.into())
}
