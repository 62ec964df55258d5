//! What stands in for the network in a build without the `remote` feature.

use super::context::Context;
use super::folder::{Entry, Served};
use super::location::{Location, Repo};
use super::window::Blob;
use crate::error::{Error, Result};

fn refuse<T>(location: &Location) -> Result<T> {
    Err(Error::unsupported("URLs need a build with the `remote` feature").in_file(location))
}

pub(super) fn open(location: &Location, _: &Context) -> Result<Blob> {
    refuse(location)
}

pub(super) fn open_in_folder(location: &Location, _: Option<&Entry>, _: &Context) -> Result<Blob> {
    refuse(location)
}

pub(super) fn look_ahead(_: Location, _: &Context) {}

pub(super) fn find(location: &Location, _: &Context) -> Result<(Location, Served)> {
    refuse(location)
}

pub(super) fn list(location: &Location, _: &Context) -> Result<Vec<Entry>> {
    refuse(location)
}

pub(super) fn commit_of(repo: &Repo, _: &Context) -> Result<String> {
    refuse(&Location::Hub { repo: repo.clone(), path: String::new() })
}

pub(super) fn write_new(location: &Location, _: &[u8], _: &Context) -> Result<()> {
    refuse(location)
}

pub(super) fn rename(from: &Location, _: &Location, _: &Context) -> Result<()> {
    refuse(from)
}

pub(super) fn remove(location: &Location, _: &Context) -> Result<()> {
    refuse(location)
}

pub(super) enum Upload {}

impl Upload {
    pub(super) fn new(location: &Location, _: &Context) -> Result<Self> {
        refuse(location)
    }

    pub(super) fn write(&mut self, _: &[u8]) -> Result<()> {
        match *self {}
    }

    pub(super) fn commit(self) -> Result<()> {
        match self {}
    }
}
