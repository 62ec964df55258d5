//! What stands in for the network in a build without the `remote` feature.
//!
//! It exports the functions of `mod.rs`, and each of them refuses its URL.

use crate::base::{Error, Result};
use crate::blob::{Access, Blob, Entry, Location, Repo, Served};

fn refuse<T>(location: &Location) -> Result<T> {
    Err(Error::unsupported("URLs need a build with the `remote` feature").in_file(location))
}

pub(crate) fn open(location: &Location, _: &Access) -> Result<Blob> {
    refuse(location)
}

pub(crate) fn open_in_folder(location: &Location, _: Option<&Entry>, _: &Access) -> Result<Blob> {
    refuse(location)
}

pub(crate) fn look_ahead(_: Location, _: &Access) {}

#[cfg(feature = "video")]
pub(crate) fn load_index(_: u128) -> Option<bytes::Bytes> {
    None
}

#[cfg(feature = "video")]
pub(crate) fn store_index(_: u128, _: bytes::Bytes) {}

pub(crate) fn is_offline() -> bool {
    false
}

pub(crate) fn is_read_from_cache(_: &str, _: &Access) -> bool {
    false
}

pub(crate) fn list_to_depth(
    location: &Location,
    _: usize,
    _: &Access,
) -> Result<Option<Vec<Entry>>> {
    refuse(location)
}

pub(crate) fn find(location: &Location, _: &Access) -> Result<(Location, Served)> {
    refuse(location)
}

pub(crate) fn list(location: &Location, _: &Access) -> Result<Vec<Entry>> {
    refuse(location)
}

pub(crate) fn commit_of(repo: &Repo, _: &Access) -> Result<String> {
    refuse(&Location::Hub { repo: repo.clone(), path: String::new() })
}

pub(crate) fn write_new(location: &Location, _: &[u8], _: &Access) -> Result<()> {
    refuse(location)
}

pub(crate) fn rename(from: &Location, _: &Location, _: &Access) -> Result<()> {
    refuse(from)
}

pub(crate) fn remove(location: &Location, _: &Access) -> Result<()> {
    refuse(location)
}

/// No upload can be started, so this type has no values.
pub(crate) enum Upload {}

impl Upload {
    pub(crate) fn new(location: &Location, _: &Access) -> Result<Self> {
        refuse(location)
    }

    pub(crate) fn write(&mut self, _: &[u8]) -> Result<()> {
        match *self {}
    }

    pub(crate) fn commit(self) -> Result<()> {
        match self {}
    }
}
