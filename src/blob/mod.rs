//! A file as a range of bytes, and the words for where it lies.
//!
//! A [`Blob`] is a window on a [`Source`]. The sources for memory and local files are here;
//! `remote` and `archive` add theirs. A [`Location`] is a parsed path, URL or chain of archives, an
//! [`Entry`] is one file of a [`Listing`], and an [`Access`] is what a read needs to reach a server.
//! Nothing here opens a URL or decides what may be opened: that is the job of `storage`.

mod access;
#[expect(clippy::module_inception)]
mod blob;
mod entry;
mod environment;
mod extension;
mod listing;
mod local;
mod location;
mod names;
mod reader;
mod stored_index;
mod url_text;
#[cfg(any(feature = "remote", feature = "video"))]
mod usage;
mod walk;

pub(crate) use access::Access;
pub use access::Token;
pub(crate) use blob::digest;
#[cfg(feature = "remote")]
pub(crate) use blob::fingerprint;
pub use blob::{Blob, Source};
pub(crate) use entry::{Entry, Served};
pub(crate) use environment::hub_cache;
#[cfg(feature = "remote")]
pub(crate) use environment::{
    HUB_ORIGINS, PUBLIC_HUB, cache_home, hub_endpoint, hub_home, path_variable, variable,
};
pub(crate) use extension::{extension, has_extension};
pub(crate) use listing::Listing;
pub(crate) use local::{LocalFile, read_each, relative};
#[cfg(feature = "remote")]
pub(crate) use location::Bucket;
pub(crate) use location::{Location, Repo, location};
pub(crate) use names::{join_names, member_name, resolve_dots};
pub use reader::BlobReader;
pub(crate) use stored_index::StoredIndex;
pub(crate) use url_text::{is_url, redacted};
#[cfg(any(feature = "remote", feature = "video"))]
pub(crate) use usage::{UsageFile, cached_files, size_on_disk};
pub(crate) use walk::{on_disk, walk, walk_to_depth};
