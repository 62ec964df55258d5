//! Version 2 of Zarr: its keys and its metadata.
//!
//! An array is a `.zarray` beside its chunks, a group is a `.zgroup`, and either may have a
//! `.zattrs`. `keys` spells these and the chunks' keys. `metadata` parses and writes `.zarray`,
//! with `fill_value` for that one field. `open` finds the arrays of a store, `read` loads one of
//! them, and `write` turns arrays into a store's entries.

mod fill_value;
mod keys;
mod metadata;
mod open;
mod read;
mod write;

pub(in crate::format) use keys::is_store_key;
pub(super) use keys::{ZARRAY, ZGROUP};
pub(in crate::format) use metadata::parse_json;
pub(super) use metadata::version_3_refusal;
pub(super) use open::open;
pub(super) use write::write_store;
