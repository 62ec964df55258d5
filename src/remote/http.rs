//! Files on any web server.
//!
//! Opening a file asks for its length and version, with `HEAD` or else with a `GET` of one byte.
//! Each later response must show the same version. A file whose server gives no length is
//! downloaded whole at once, and one whose server gives no version stays out of the disk cache.

use std::ops::Range;
use std::time::Duration;

use reqwest::{Method, Response, StatusCode, header};
use url::Url;

use super::client::{HttpClient, RequestTarget};
use super::download::{FileAddress, RangeDownloader, save_body};
use super::file::FileContent;
use super::response::{
    ContentRange, bare_etag, header_date, header_number, header_text, require_identity_encoding,
    status_error,
};
use super::retry::Attempt;
use super::runtime::StopFlags;
use super::settings::NetworkSettings;
use super::{Backend, Level, cache_key, file_changed};
use crate::base::{Error, Limit, Result};
use crate::blob::{Access, Blob, Entry, LocalFile, Location, Served};

/// An `http://` or `https://` URL.
pub(super) struct HttpBackend<'a> {
    url: &'a Url,
    access: &'a Access,
}

impl<'a> HttpBackend<'a> {
    pub(super) fn new(url: &'a Url, access: &'a Access) -> Self {
        Self { url, access }
    }

    /// A folder is a URL that ends in a slash, or redirects to one that does.
    fn file_or_folder(&self) -> Result<Served> {
        if self.url.path().ends_with('/') && self.url.query().is_none() {
            return Ok(Served::Folder(None));
        }
        let client = HttpClient::new(&NetworkSettings::from_environment()?)?;
        let requested = RequestTarget { url: self.url.clone(), token: None };
        let backoff = client.backoff(Location::Http(self.url.clone()));
        let access = self.access.clone();
        StopFlags::new(&access.cancel)
            .run(async move { backoff.run(|| probe(&client, &requested, &access)).await })
    }
}

impl Backend for HttpBackend<'_> {
    fn open(&self) -> Result<Blob> {
        match self.file_or_folder()? {
            Served::File(blob) => Ok(blob),
            _ => Err(Error::invalid("this is a folder, not a file")),
        }
    }

    fn find(&self) -> Result<(Location, Served)> {
        Ok((Location::Http(self.url.clone()), self.file_or_folder()?))
    }

    fn list(&self) -> Result<Vec<Entry>> {
        Err(cannot_list())
    }

    fn list_level(&self, _: &str) -> Result<Level> {
        Err(cannot_list())
    }
}

fn cannot_list() -> Error {
    Error::unsupported("a folder cannot be listed over plain HTTP; name a file in it")
}

/// Learns a file's length and version.
async fn probe(client: &HttpClient, requested: &RequestTarget, access: &Access) -> Attempt<Served> {
    let (mut redirected, mut response) = client.fetch(Method::HEAD, requested, None).await?;
    if redirected.url.path().strip_suffix('/') == Some(requested.url.path()) {
        return Ok(Served::Folder(None));
    }
    // A signed URL is good for GET alone, and some servers answer HEAD with no length or with 0.
    if file_len(&response).unwrap_or(0) == 0 {
        (redirected, response) = client.fetch(Method::GET, requested, Some(&(0..1))).await?;
    }
    let Some(len) = file_len(&response) else {
        return Ok(Served::File(download_whole(client, requested, response, access).await?));
    };
    require_identity_encoding(&response)?;

    let validators = CacheValidators::of(&response);
    let content = if has_reliable_validator(&response) {
        let etag = validators.etag.as_deref();
        let modified = validators.modified.as_deref();
        let key = cache_key::http_file(requested.url.as_str(), etag, modified, len);
        FileContent::new(key, len, &client.settings)
    } else {
        FileContent::unversioned(len, &client.settings)
    };
    let file = HttpFile { requested: requested.clone(), redirected, validators };
    Ok(Served::File(content.into_blob(RangeDownloader::new(file), &access.cancel)))
}

/// The whole file's length, from the response to `HEAD` or to a `GET` of the first byte.
pub(super) fn file_len(response: &Response) -> Option<u64> {
    match response.status() {
        StatusCode::OK => header_number(response, header::CONTENT_LENGTH),
        StatusCode::PARTIAL_CONTENT => ContentRange::of(response)?.file_len,
        StatusCode::RANGE_NOT_SATISFIABLE => Some(0),
        _ => None,
    }
}

/// Saves a file that a server streams, which is the only way to learn its length. `response`
/// answered a `GET` of the first byte.
async fn download_whole(
    client: &HttpClient,
    requested: &RequestTarget,
    mut response: Response,
    access: &Access,
) -> Attempt<Blob> {
    if response.status() == StatusCode::PARTIAL_CONTENT {
        (_, response) = client.fetch(Method::GET, requested, None).await?;
    }
    if response.status() != StatusCode::OK {
        return Err(status_error(response.status()).into());
    }
    require_identity_encoding(&response)?;
    let location = Location::Http(requested.url.clone());
    tracing::debug!("{location}: the server gives no length, so the whole file is fetched");
    let (file, len) = save_body(client, response, access.limits.get(Limit::InflatedBytes)).await?;
    access.limits.check(Limit::InflatedBytes, len, "the download's size so far")?;
    Ok(Blob::from_source(LocalFile(file), len))
}

/// The headers by which a server tells one version of a file from the next.
struct CacheValidators {
    etag: Option<String>,
    modified: Option<String>,
}

impl CacheValidators {
    fn of(response: &Response) -> Self {
        Self {
            etag: header_text(response, header::ETAG).map(bare_etag),
            modified: header_text(response, header::LAST_MODIFIED).map(str::to_owned),
        }
    }

    /// The ETags decide if both sides have one, and else the dates.
    fn differ_from(&self, other: &Self) -> bool {
        if let (Some(ours), Some(theirs)) = (&self.etag, &other.etag) {
            return ours != theirs;
        }
        match (&self.modified, &other.modified) {
            (Some(ours), Some(theirs)) => ours != theirs,
            _ => false,
        }
    }
}

/// An ETag always names one version. A date does so only once its second is over, because the file
/// could still change within it.
fn has_reliable_validator(response: &Response) -> bool {
    if header_text(response, header::ETAG).is_some() {
        return true;
    }
    let Some(now) = header_date(response, header::DATE) else { return false };
    let Some(modified) = header_date(response, header::LAST_MODIFIED) else { return false };
    now.duration_since(modified).unwrap_or_default() >= Duration::from_secs(1)
}

struct HttpFile {
    requested: RequestTarget,
    /// Where `requested` led when the file was opened. It may expire.
    redirected: RequestTarget,
    validators: CacheValidators,
}

impl FileAddress for HttpFile {
    fn location(&self) -> Location {
        Location::Http(self.requested.url.clone())
    }

    async fn request(&self, client: &HttpClient, range: &Range<u64>) -> Attempt<Response> {
        let (_, mut response) = client.fetch(Method::GET, &self.redirected, Some(range)).await?;
        if response.status().is_client_error() && self.redirected != self.requested {
            tracing::debug!(
                "{}: the address that it redirected to answered {}; asking for a new one",
                self.location(),
                response.status()
            );
            (_, response) = client.fetch(Method::GET, &self.requested, Some(range)).await?;
        }
        let status = response.status();
        if status == StatusCode::RANGE_NOT_SATISFIABLE {
            return Err(file_changed().into());
        }
        if !status.is_success() {
            return Err(status_error(status).into());
        }
        if CacheValidators::of(&response).differ_from(&self.validators) {
            return Err(file_changed().into());
        }
        Ok(response)
    }
}
