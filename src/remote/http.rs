//! Files on any web server.

use std::ops::Range;
use std::time::Duration;

use reqwest::{Method, Response, StatusCode, header};

use super::client::{HttpClient, Target, bare_etag, content_range, number, refusal, text};
use super::download::{Address, Download, require_plain, save};
use super::file::Content;
use super::retry::Attempt;
use super::runtime::Stop;
use super::settings::Settings;
use super::{cache_key, changed};
use crate::base::{Error, Limit, Result};
use crate::blob::{Access, Blob, LocalFile, Location};

struct WebFile {
    asked: Target,
    /// Where `asked` redirected to, which may last only a while.
    found: Target,
    version: Version,
}

/// What a server says to tell one content of a URL from the next.
#[derive(Clone, Debug)]
struct Version {
    etag: Option<String>,
    modified: Option<String>,
}

impl Version {
    fn of(response: &Response) -> Self {
        let modified = text(response, header::LAST_MODIFIED).map(str::to_owned);
        Self { etag: text(response, header::ETAG).map(bare_etag), modified }
    }

    fn differs_from(&self, other: &Self) -> bool {
        let differs = |a: &Option<String>, b: &Option<String>| Some(a.as_ref()? != b.as_ref()?);
        differs(&self.etag, &other.etag)
            .or(differs(&self.modified, &other.modified))
            .unwrap_or(false)
    }

    /// A date names a content only once its second is over: the file could still change within it.
    fn names_content(response: &Response) -> bool {
        let date = |name| httpdate::parse_http_date(text(response, name)?).ok();
        let age = || date(header::DATE)?.duration_since(date(header::LAST_MODIFIED)?).ok();
        text(response, header::ETAG).is_some()
            || age().is_some_and(|age| age >= Duration::from_secs(1))
    }
}

/// `None` for a folder, which is a URL that ends in a slash or redirects to one that does.
pub(super) fn open(location: &Location, access: &Access) -> Result<Option<Blob>> {
    let Location::Http(url) = location else { return Err(Error::invalid("this is not a URL")) };
    if url.path().ends_with('/') && url.query().is_none() {
        return Ok(None);
    }
    let web = HttpClient::new(&Settings::from_environment()?)?;
    let (asked, access) = (Target { url: url.clone(), token: None }, access.clone());
    Stop::new(&access.cancel)
        .run(async move { web.tries().run(|| probe(&web, &asked, &access)).await })
}

async fn probe(web: &HttpClient, asked: &Target, access: &Access) -> Attempt<Option<Blob>> {
    let (mut found, mut response) = web.fetch(Method::HEAD, asked, None).await?;
    if found.url.path().strip_suffix('/') == Some(asked.url.path()) {
        return Ok(None);
    }
    let length = |response: &Response| match response.status() {
        StatusCode::OK => number(response, header::CONTENT_LENGTH),
        StatusCode::PARTIAL_CONTENT => content_range(response)?.1,
        StatusCode::RANGE_NOT_SATISFIABLE => Some(0),
        _ => None,
    };
    // A signed URL is good for GET alone, and some servers answer HEAD with no length or with 0.
    if length(&response).unwrap_or(0) == 0 {
        (found, response) = web.fetch(Method::GET, asked, Some(&(0..1))).await?;
    }
    let Some(len) = length(&response) else {
        if response.status() == StatusCode::PARTIAL_CONTENT {
            (_, response) = web.fetch(Method::GET, asked, None).await?;
        }
        return download_whole(web, response, access).await.map(Some);
    };
    require_plain(&response)?;
    let version = Version::of(&response);
    let content = if Version::names_content(&response) {
        let (etag, modified) = (version.etag.as_deref(), version.modified.as_deref());
        let key = cache_key::web_file(asked.url.as_str(), etag, modified, len);
        Content::new(key, len, &web.settings)
    } else {
        Content::unnamed(len, &web.settings)
    };
    let file = WebFile { asked: asked.clone(), found, version };
    Ok(Some(content.into_blob(Download::new(file), &access.cancel)))
}

/// The only way to learn the length of what a server streams.
async fn download_whole(web: &HttpClient, response: Response, access: &Access) -> Attempt<Blob> {
    if response.status() != StatusCode::OK {
        return Err(refusal(response.status()).into());
    }
    require_plain(&response)?;
    let (file, len) = save(web, response, access.limits.get(Limit::InflatedBytes)).await?;
    access.limits.check(Limit::InflatedBytes, len, "the download's size so far")?;
    Ok(Blob::from_source(LocalFile(file), len))
}

impl Address for WebFile {
    async fn request(&self, web: &HttpClient, range: &Range<u64>) -> Attempt<Response> {
        let (_, mut response) = web.fetch(Method::GET, &self.found, Some(range)).await?;
        if response.status().is_client_error() && self.found != self.asked {
            (_, response) = web.fetch(Method::GET, &self.asked, Some(range)).await?;
        }
        match response.status() {
            StatusCode::RANGE_NOT_SATISFIABLE => Err(changed().into()),
            status if !status.is_success() => Err(refusal(status).into()),
            _ if Version::of(&response).differs_from(&self.version) => Err(changed().into()),
            _ => Ok(response),
        }
    }
}
