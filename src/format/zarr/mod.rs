//! Zarr v2 stores and their codecs.
//!
//! zarrs lacks records and several of numcodecs' codecs, so this is built on the codec crates.
//!
//! [`ArrayFile`](super::ArrayFile) reads and writes stores: folders, zips and URLs. [`Options`]
//! chooses chunks and codecs, a [`Pipeline`] codes one chunk, and [`register_codec`] adds a [`Codec`].
//!
//! These codecs are built in, with the options and bytes that they have in numcodecs: `blosc`,
//! `zstd`, `zlib`, `gzip`, `bz2`, `lz4`, `lzma`, `delta`, `fixedscaleoffset`, `quantize`,
//! `bitround`, `astype`, `packbits`, `categorize`, `shuffle`, `crc32`, `adler32`, `crc32c`,
//! `fletcher32`, `vlen-utf8` and `vlen-bytes`.

pub(crate) mod codec;
mod fill;
mod folder;
mod grid;
mod metadata;
mod options;
mod pipeline;
mod read;
mod store;
mod write;

pub use codec::{Codec, codec_from_config, register_codec};
pub use options::Options;
pub use pipeline::Pipeline;

pub(super) use folder::write_folder;
pub(super) use metadata::parse_json;
pub(crate) use store::is_store;
pub(super) use store::{find_over_http, find_root, open};
pub(super) use write::write_zip;
