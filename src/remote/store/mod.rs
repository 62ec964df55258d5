//! Reading from S3, Google Cloud Storage and Azure, through the `object_store` crate.
//!
//! `bucket` builds the crate's clients from the `variables` and `credentials`, `observe` watches
//! their requests, and `error` turns their errors into ours. `create` writes an object unless it is
//! there, and `rename` moves one. The crate does its own retries.
//! A store has no folders, so a folder here is a prefix that some object's key starts with.

mod aws;
mod azure;
mod bucket;
mod create;
mod credentials;
mod error;
mod google;
mod observe;
mod odd_keys;
mod region;
mod rename;
mod variables;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};

pub(super) use self::bucket::BucketClient;
pub(super) use self::create::create;
pub(super) use self::error::store_call;
use self::error::store_error;
use self::observe::observe;
pub(super) use self::rename::Rename;
use super::file::{FileContent, RangeFetcher};
use super::response::bare_etag;
use super::runtime::StopFlags;
use super::{Backend, Level, cache_key, file_changed, no_such_file};
use crate::base::{Error, ErrorKind, Result};
use crate::blob::{Access, Blob, Bucket, Entry, Location, Served};

/// A key or a prefix in a bucket.
pub(super) struct StoreBackend<'a> {
    client: BucketClient,
    key: &'a str,
}

impl<'a> StoreBackend<'a> {
    pub(super) fn new(bucket: &Bucket, key: &'a str, access: &Access) -> Result<Self> {
        Ok(Self { client: BucketClient::new(bucket, access)?, key })
    }

    /// `None` if there is no such object.
    fn try_open(&self) -> Result<Option<Blob>> {
        if self.key.is_empty() {
            return Ok(None);
        }
        let reader = self.client.reader()?;
        let path = object_path(self.key)?;
        let head = async move { head(&*reader, &path).await };
        match StopFlags::new(&self.client.cancel).run(head) {
            Ok(object) => Ok(Some(self.blob(object.size, version_of(&object))?)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn blob(&self, len: u64, version: String) -> Result<Blob> {
        let cache_key = cache_key::object(self.client.cache_key, self.key, &version, len);
        let content = FileContent::new(cache_key, len, &self.client.settings);
        let path = object_path(self.key)?;
        let object = StoreObject { client: self.client.clone(), path, version };
        Ok(content.into_blob(object, &self.client.cancel))
    }

    fn file_or_folder(&self) -> Result<Served> {
        // Some stores show a folder as an empty object, so only a listing tells what that is.
        let object = match self.try_open() {
            Ok(Some(blob)) if !blob.is_empty() => return Ok(Served::File(blob)),
            // S3 refuses a missing key to whoever may not list it, and a folder is such a key.
            Err(error) if error.kind() != ErrorKind::Denied => return Err(error),
            other => other,
        };
        let entries = match self.list() {
            Err(error) if error.kind() == ErrorKind::Denied && error.is_about_the_data() => {
                return Ok(object.ok().flatten().map_or(Served::Unlistable, Served::File));
            }
            entries => entries?,
        };
        if !entries.is_empty() || self.key.is_empty() {
            return Ok(Served::Folder(Some(entries)));
        }
        match object? {
            Some(blob) => Ok(Served::File(blob)),
            None => Err(Error::not_found("the bucket has no such file or folder")),
        }
    }
}

impl Backend for StoreBackend<'_> {
    fn open(&self) -> Result<Blob> {
        self.try_open()?.ok_or_else(no_such_file)
    }

    fn open_in_folder(&self, listed: Option<&Entry>) -> Result<Blob> {
        match listed {
            Some(entry) => self.blob(entry.size, entry.version.clone()),
            None => self.open(),
        }
    }

    fn find(&self) -> Result<(Location, Served)> {
        let location = Location::Store { bucket: self.client.bucket.clone(), key: self.key.into() };
        Ok((location, self.file_or_folder()?))
    }

    fn list(&self) -> Result<Vec<Entry>> {
        let listing = list_objects(self.client.reader()?, object_path(self.key)?);
        let mut entries =
            StopFlags::new(&self.client.cancel).run(listing).map_err(explain_refused_listing)?;
        remove_folder_markers(&mut entries);
        Ok(entries)
    }

    fn list_level(&self, prefix: &str) -> Result<Level> {
        let folder = object_path(format!("{}/{prefix}", self.key).trim_matches('/'))?;
        let listing = list_level(self.client.reader()?, folder);
        StopFlags::new(&self.client.cancel).run(listing).map_err(explain_refused_listing)
    }
}

/// The answer to `HEAD` has no body to say why it is a 400, so the first byte is then asked for.
async fn head(reader: &dyn ObjectStore, path: &Path) -> Result<ObjectMeta> {
    let (result, answer) = observe(reader.head(path)).await;
    if result.is_err() && answer.status == Some(400) {
        store_call(reader.get_range(path, 0..1)).await?;
    }
    result.map_err(|error| store_error(&error, &answer))
}

fn explain_refused_listing(error: Error) -> Error {
    if error.kind() != ErrorKind::Denied || !error.is_about_the_data() {
        return error;
    }
    error.followed_by(
        "; without the right to list, such as s3:ListBucket, only a file or a dataset that reelset \
         wrote can be opened",
    )
}

async fn list_level(reader: Arc<dyn ObjectStore>, folder: Path) -> Result<Level> {
    let listed = store_call(reader.list_with_delimiter(Some(&folder))).await?;
    let mut level = Level::default();
    for prefix in listed.common_prefixes.iter().filter(|prefix| **prefix != folder) {
        level.folders.extend(prefix.filename().map(str::to_owned));
    }
    for object in listed.objects {
        let name = object.location.filename().unwrap_or_default().to_owned();
        let is_marker = object.size == 0 && listed.common_prefixes.contains(&object.location);
        if object.location != folder && !is_marker {
            level.files.push(Entry { name, size: object.size, version: version_of(&object) });
        }
    }
    Ok(level)
}

/// The objects under `folder`, named from there.
async fn list_objects(reader: Arc<dyn ObjectStore>, folder: Path) -> Result<Vec<Entry>> {
    let prefix = if folder.is_root() { String::new() } else { format!("{folder}/") };
    let mut objects = reader.list(Some(&folder));
    let mut entries = Vec::new();
    while let Some(object) = store_call(objects.try_next()).await? {
        if let Some(name) = object.location.as_ref().strip_prefix(&prefix) {
            entries.push(Entry {
                name: name.into(),
                size: object.size,
                version: version_of(&object),
            });
        }
    }
    Ok(entries)
}

/// Removes the empty objects that stand for the folders of other objects.
fn remove_folder_markers(entries: &mut Vec<Entry>) {
    let mut folders = HashSet::<String>::new();
    for entry in entries.iter() {
        for (end, _) in entry.name.match_indices('/') {
            let folder = &entry.name[..end];
            if !folders.contains(folder) {
                folders.insert(folder.to_owned());
            }
        }
    }
    entries.retain(|entry| entry.size > 0 || !folders.contains(&entry.name));
}

pub(super) fn object_path(key: &str) -> Result<Path> {
    Path::parse(key).map_err(|_| Error::invalid("an object's name cannot hold a control character"))
}

fn version_of(object: &ObjectMeta) -> String {
    match &object.e_tag {
        Some(etag) => bare_etag(etag),
        None => object.last_modified.timestamp().to_string(),
    }
}

/// One version of an object.
struct StoreObject {
    client: BucketClient,
    path: Path,
    version: String,
}

impl RangeFetcher for StoreObject {
    fn fetch(
        self: Arc<Self>,
        content: &FileContent,
        range: Range<u64>,
    ) -> Result<BoxFuture<'static, Result<Bytes>>> {
        let reader = self.client.reader()?;
        let len = content.len;
        Ok(async move { self.get(&*reader, range, len).await }.boxed())
    }
}

impl StoreObject {
    /// Fetches `range`, and fails unless the object still has this version and `len` bytes.
    async fn get(&self, reader: &dyn ObjectStore, range: Range<u64>, len: u64) -> Result<Bytes> {
        let mut options = GetOptions::default();
        if range != (0..len) {
            options.range = Some(range.clone().into());
        }
        let response = store_call(reader.get_opts(&self.path, options)).await?;
        if version_of(&response.meta) != self.version || response.meta.size != len {
            return Err(file_changed());
        }
        let bytes = store_call(response.bytes()).await?;
        if bytes.len() as u64 != range.end - range.start {
            return Err(file_changed());
        }
        Ok(bytes)
    }
}
