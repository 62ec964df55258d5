//! Zarr v2 stores and their codecs.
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
//! `fletcher32`, `vlen-utf8` and `vlen-bytes`.

// A store maps keys to bytes. `v2` knows what the keys are called and what the metadata says, and
// the rest is free of any version. `store` finds a store and hands it to its version. `grid` says
// where each chunk lies in the array, and `pipeline` runs a chunk through the codecs of `codec`. A
// read decodes chunks in parallel into `bands`. A write cuts them with `encoder`, and passes each
// `entry` on to `folder` or `zip`.
mod bands;
pub(crate) mod codec;
mod encoder;
mod entry;
mod fill;
mod folder;
mod grid;
mod options;
mod pipeline;
mod store;
mod v2;
mod zip;

pub use codec::{Codec, codec_from_config, register_codec};
pub use options::Options;
pub use pipeline::Pipeline;

pub(super) use self::folder::write_folder;
pub(crate) use self::store::is_store;
pub(super) use self::store::{find_over_http, find_root, open};
pub(super) use self::v2::{is_store_key, parse_json};
pub(super) use self::zip::write_zip;
