//! Version 2 of Zarr.
//!
//! An array is a `.zarray` beside its chunks, a group is a `.zgroup`, and either may have a
//! `.zattrs`. `metadata` parses and writes `.zarray`. `open` finds the arrays of a store, and
//! `write` turns arrays into a store's entries.

mod metadata;
mod open;
mod write;

pub(super) use open::{describe, metadata_entries};
pub(super) use write::write_store;
