//! The three requests by which the Hub is read.
//!
//! `revision` gives a revision's commit, and `tree` lists a folder in pages; both answer in JSON.
//! `resolve` is a `HEAD` request for a file, which the Hub answers with a redirect to the bytes and
//! with headers that describe them.

use std::collections::HashSet;
use std::sync::Arc;

use reqwest::{Method, Response, StatusCode, header};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{ContentId, HubRevision, is_commit};
use crate::base::{Error, Limit, Result};
use crate::blob::Entry;
use crate::remote::client::{HttpClient, RequestTarget, is_public_hub};
use crate::remote::http::file_len;
use crate::remote::response::{bare_etag, header_number, header_text, require_identity_encoding};
use crate::remote::retry::Attempt;
use crate::remote::{Level, network_error};

/// The Hub may think for long about a page of a large listing, so that gets this many time-outs.
const LISTING_TIMEOUTS: u32 = 6;

/// What `resolve` says of a path.
#[derive(Clone)]
pub(super) enum FileResolution {
    Found(Arc<ResolvedFile>),
    Missing { commit: Option<String> },
}

pub(super) struct ResolvedFile {
    pub(super) commit: String,
    pub(super) content: ContentId,
    /// Where the bytes are served.
    pub(super) target: RequestTarget,
}

/// What `revision` says.
#[derive(Deserialize)]
pub(super) struct RevisionInfo {
    /// The commit.
    pub(super) sha: String,
    /// `false`, `"auto"` or `"manual"`.
    #[serde(default)]
    gated: serde_json::Value,
}

impl RevisionInfo {
    pub(super) fn is_gated(&self) -> bool {
        self.gated.is_string() || self.gated == true
    }
}

/// A file or folder that `tree` lists.
#[derive(Deserialize)]
struct TreeItem {
    r#type: String,
    path: String,
    #[serde(default)]
    size: u64,
    #[serde(default)]
    oid: String,
    /// For a file in Git LFS, the fields above may describe its pointer.
    lfs: Option<LfsObject>,
}

#[derive(Deserialize)]
struct LfsObject {
    oid: String,
    size: u64,
}

impl TreeItem {
    fn into_entry(self) -> Entry {
        match self.lfs {
            Some(lfs) => Entry { name: self.path, size: lfs.size, version: lfs.oid },
            None => Entry { name: self.path, size: self.size, version: self.oid },
        }
    }
}

/// One JSON response of the API.
struct ApiPage<T> {
    body: T,
    next: Option<RequestTarget>,
}

/// What the responses along the redirects of `resolve` have said. The first to give a value wins.
#[derive(Default)]
struct ResolveHeaders {
    commit: Option<String>,
    hash: Option<String>,
    size: Option<u64>,
}

impl ResolveHeaders {
    fn add(&mut self, response: &Response, expected: Option<&ContentId>) {
        if self.commit.is_none() {
            let commit = header_text(response, "x-repo-commit").map(bare_etag);
            self.commit = commit.filter(|commit| is_commit(commit));
        }
        if self.hash.is_none() {
            self.hash = header_text(response, "x-linked-etag").map(bare_etag);
        }
        if self.size.is_none() {
            self.size = header_number(response, "x-linked-size");
        }
        // A small file redirects within the Hub, and only the next response would give its size.
        let redirect = header_text(response, header::LOCATION).unwrap_or_default();
        if let Some(expected) = expected
            && redirect.starts_with("/api/resolve-cache/")
        {
            self.hash.get_or_insert_with(|| expected.hash.clone());
            self.size.get_or_insert(expected.size);
        }
    }

    fn is_complete(&self) -> bool {
        self.hash.is_some() && self.size.is_some()
    }
}

impl HubRevision {
    pub(super) async fn fetch_revision(&self, client: &HttpClient) -> Result<RevisionInfo> {
        let mut target = self.target(&["api", self.repo.kind], "revision", "");
        // Otherwise the response names every file.
        target.url.set_query(Some("expand=sha&expand=gated"));
        let backoff = client.backoff(self.location(""));
        match backoff.run(|| self.fetch_page::<RevisionInfo>(client, &target)).await? {
            Some(page) if is_commit(&page.body.sha) => Ok(page.body),
            _ => Err(not_a_hub()),
        }
    }

    /// What lies in a folder, named from the top of the repo; nothing if there is no such folder.
    /// A recursive listing has the files at any depth, and no folders.
    pub(super) async fn fetch_tree(
        &self,
        client: &HttpClient,
        folder: &str,
        is_recursive: bool,
    ) -> Result<Level> {
        let mut client = client.clone();
        client.settings.timeout *= LISTING_TIMEOUTS;
        let mut target = self.target(&["api", self.repo.kind], "tree", folder);
        target.url.set_query(Some(&format!("recursive={is_recursive}")));
        let mut entries = Level::default();
        let mut seen_pages = HashSet::new();
        let mut item_count = 0;
        while seen_pages.insert(target.url.clone()) {
            let backoff = client.backoff(self.location(folder));
            let page = backoff.run(|| self.fetch_page::<Vec<TreeItem>>(&client, &target)).await?;
            let Some(page) = page else {
                return if seen_pages.len() == 1 { Ok(entries) } else { Err(not_a_hub()) };
            };
            // An empty page counts too, so that an endless chain of them meets the limit.
            item_count += page.body.len().max(1) as u64;
            self.limits.check(
                Limit::ArchiveMembers,
                item_count,
                "the count of the repo's files",
            )?;
            for item in page.body {
                if item.r#type == "file" {
                    entries.files.push(item.into_entry());
                } else if item.r#type == "directory" && !is_recursive {
                    entries.folders.push(item.path);
                }
            }
            let Some(next) = page.next else { return Ok(entries) };
            if is_public_hub(&next.url) && !is_public_hub(&target.url) {
                // A mirror has passed on the Hub's own link, and the Hub may be out of reach.
                target.url.set_query(next.url.query());
            } else {
                target = next;
            }
        }
        Err(network_error("the Hub's listing goes round in a circle"))
    }

    /// Finds where a file's bytes are served. `expected` is its content if that is known already,
    /// which saves following a small file's redirect.
    pub(super) async fn resolve(
        &self,
        client: &HttpClient,
        path: &str,
        expected: Option<&ContentId>,
    ) -> Attempt<FileResolution> {
        let mut headers = ResolveHeaders::default();
        if is_commit(&self.repo.revision) {
            headers.commit = Some(self.repo.revision.clone());
        }
        let (mut target, response) = client
            .fetch_until(Method::HEAD, &self.file_target(path), None, |response| {
                headers.add(response, expected);
                headers.is_complete()
            })
            .await?;
        if is_missing_entry(&response) {
            return Ok(FileResolution::Missing { commit: headers.commit });
        }
        if response.status().is_client_error() || response.status().is_server_error() {
            return Err(self.explain_refusal(&response).into());
        }

        // A file that is served in place has only the usual headers.
        let etag = header_text(&response, header::ETAG).map(bare_etag);
        let body_len = header_number(&response, header::CONTENT_LENGTH);
        let commit = headers.commit.ok_or_else(not_a_hub)?;
        let hash = headers.hash.or(etag).ok_or_else(not_a_hub)?;
        // Such a file must still be read from the commit, not from its branch.
        if response.status().is_success() && !target.url.path().contains(&commit) {
            target = self.at_commit(&commit).file_target(path);
        }
        let size = match (headers.size.or(body_len), expected) {
            (Some(size), _) => size,
            (None, Some(expected)) if expected.hash == hash => expected.size,
            (None, _) => self.measure(client, &target).await?,
        };
        let content = ContentId { hash, size };
        Ok(FileResolution::Found(Arc::new(ResolvedFile { commit, content, target })))
    }

    /// The size of a file whose `HEAD` has lost its length on the way through a proxy.
    async fn measure(&self, client: &HttpClient, target: &RequestTarget) -> Attempt<u64> {
        let (_, response) = client.fetch(Method::GET, target, Some(&(0..1))).await?;
        require_identity_encoding(&response)?;
        if let Some(len) = file_len(&response) {
            return Ok(len);
        }
        if response.status() != StatusCode::OK {
            return Err(not_a_hub().into());
        }
        let mut len = 0;
        let mut body = client.body(response);
        while let Some(chunk) = body.next_chunk().await? {
            len += chunk.len() as u64;
            self.limits.check(Limit::InflatedBytes, len, "the download's size so far")?;
        }
        Ok(len)
    }

    /// `None` if the repo has no such path.
    async fn fetch_page<T: DeserializeOwned>(
        &self,
        client: &HttpClient,
        target: &RequestTarget,
    ) -> Attempt<Option<ApiPage<T>>> {
        let (redirected, response) = client.fetch(Method::GET, target, None).await?;
        if is_missing_entry(&response) {
            return Ok(None);
        }
        if !response.status().is_success() {
            return Err(self.explain_refusal(&response).into());
        }
        let next = match next_page_link(&response) {
            Some(link) => Some(redirected.follow(link)?),
            None => None,
        };
        let mut chunks = client.body(response);
        let mut json = Vec::new();
        while let Some(chunk) = chunks.next_chunk().await? {
            let len = (json.len() + chunk.len()) as u64;
            self.limits.check(Limit::HeaderBytes, len, "the size of the Hub's answer")?;
            json.extend_from_slice(&chunk);
        }
        let body = serde_json::from_slice(&json).map_err(|_| not_a_hub())?;
        Ok(Some(ApiPage { body, next }))
    }

    fn file_target(&self, path: &str) -> RequestTarget {
        match self.repo.kind {
            "models" => self.target(&[], "resolve", path),
            kind => self.target(&[kind], "resolve", path),
        }
    }

    /// The URL `ENDPOINT/prefix/REPO/action/REVISION/path`, with each part percent-encoded.
    pub(super) fn target(&self, prefix: &[&str], action: &str, path: &str) -> RequestTarget {
        let mut url = self.endpoint.clone();
        if let Ok(mut parts) = url.path_segments_mut() {
            parts.pop_if_empty().extend(prefix).extend(self.repo.id.split('/'));
            parts.push(action).push(&self.repo.revision);
            parts.extend(path.split('/').filter(|part| !part.is_empty()));
        }
        RequestTarget { url, token: self.current_token() }
    }
}

pub(super) fn not_a_hub() -> Error {
    network_error("the answer is not the Hub's; check HF_ENDPOINT and any proxy")
}

fn is_missing_entry(response: &Response) -> bool {
    header_text(response, "x-error-code") == Some("EntryNotFound")
}

/// The URL in a header such as `Link: <URL>; rel="next"`.
fn next_page_link(response: &Response) -> Option<&str> {
    for value in response.headers().get_all(header::LINK) {
        for link in value.to_str().unwrap_or_default().split('<') {
            if let Some((url, parameters)) = link.split_once('>')
                && parameters.replace('"', "").contains("rel=next")
            {
                return Some(url);
            }
        }
    }
    None
}
