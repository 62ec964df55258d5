//! Zarr stores of versions 2 and 3, and their codecs.
//!
//! zarrs lacks records and several of numcodecs' codecs, so this is built on the codec crates.
//!
//! [`ArrayFile`](super::ArrayFile) reads and writes stores: folders, zips and URLs. [`Options`]
//! chooses chunks and codecs, a [`Pipeline`] codes one chunk, and [`register_codec`] adds a
//! [`Codec`].
//!
//! These codecs are built in, with the options and bytes that they have in numcodecs: `blosc`,
//! `zstd`, `zlib`, `gzip`, `bz2`, `lz4`, `lzma`, `delta`, `fixedscaleoffset`, `quantize`,
//! `bitround`, `astype`, `packbits`, `categorize`, `shuffle`, `crc32`, `adler32`, `crc32c`,
//! `fletcher32`, `vlen-utf8` and `vlen-bytes`. In version 3, those that it does not have itself
//! are named with `numcodecs.` before their id.

// A store maps `keys` to bytes. `store` finds one, and `open` hands its metadata to `v2` or `v3`,
// which turn it into a `layout`. `dimensions` and `missing_value` carry xarray's labels between the
// versions. The rest is free of any version. `grid` says where each chunk lies in the array,
// `shard` where it lies in its file, and `coding` and `pipeline` run it through the codecs of
// `codec`. `read` decodes what `fetch` finds, in parallel, into `bands`. `write` cuts chunks with
// `chunking` and `encoder`, and passes each `entry` on to `folder` or `zip`.
mod bands;
mod chunking;
pub(crate) mod codec;
mod coding;
mod dimensions;
mod encoder;
mod entry;
mod fetch;
mod fill;
mod fill_value;
mod folder;
mod grid;
mod json;
mod keys;
mod layout;
mod missing_value;
mod open;
mod options;
mod pipeline;
mod read;
mod shard;
mod store;
mod v2;
mod v3;
mod write;
mod zip;

pub use codec::{Codec, codec_from_config, register_codec};
pub use options::Options;
pub use pipeline::Pipeline;

pub(super) use self::dimensions::dimension_names;
pub(super) use self::folder::write_folder;
pub(super) use self::json::parse_json;
pub(super) use self::keys::{is_store_key, names_metadata};
pub(super) use self::open::open;
pub(super) use self::store::find_root;
pub(crate) use self::store::{find_over_http, is_store};
pub(super) use self::zip::write_zip;
