//! Version 3 of Zarr.
//!
//! Every array and group is a node with a `zarr.json`, which also holds its attributes. `node`
//! takes that file apart, and `metadata` parses an array's, with `data_type`, `fill_value` and
//! `codecs` for those fields. `open` finds the arrays of a store. `write` turns arrays into a
//! store's entries, and spells their codecs with `codec_list`.

mod codec_list;
mod codecs;
mod data_type;
mod extension;
mod fill_value;
mod metadata;
mod node;
mod open;
mod write;

pub(super) use open::{describe, metadata_entries};
pub(super) use write::write_store;
