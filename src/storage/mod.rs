//! Opening and writing files and folders, under the rules of trust.
//!
//! A [`Context`] turns a path or URL into a blob or a [`Folder`], through `blob`, `remote` or
//! `archive`; `found` tells which of the two lies there. Once a context has a dataset's folder as
//! its `root`, `trust` decides which links that dataset may follow or copy. A [`Destination`] is
//! the other direction: a local folder or a prefix in an object store, in which each file appears
//! whole or not at all, on disk through `atomic`.

mod atomic;
mod context;
mod destination;
mod file_check;
mod folder;
mod found;
#[cfg(fuzzing)]
pub(crate) mod fuzzing;
mod identity;
mod own_files;
mod root;
#[cfg(test)]
mod tests;
mod trust;

pub(crate) use atomic::{AtomicFile, AtomicFolder, scratch_file};
pub use context::Context;
pub(crate) use destination::{Destination, OutputFile};
pub(crate) use file_check::FileCheck;
pub(crate) use folder::Folder;
pub(crate) use found::FileOrFolder;
#[cfg(feature = "video")]
pub(crate) use identity::file_id;
pub(crate) use identity::{absolute_location, is_same_file, replaces_input};
