//! The three questions that the Hub is asked, and what its refusals mean.

use std::collections::HashSet;
use std::sync::Arc;

use reqwest::{Method, Response, StatusCode, header};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Hub, Object, is_commit};
use crate::base::{Error, Limit, Result};
use crate::blob::Entry;
use crate::remote::client::{HttpClient, Target, bare_etag, number, refusal, text};
use crate::remote::network_error;
use crate::remote::retry::Attempt;

const LOG_IN: &str = "run `hf auth login` or set HF_TOKEN";

/// What the Hub says of a path.
#[derive(Clone)]
pub(super) enum Answer {
    Found(Arc<Resolved>),
    Missing { commit: Option<String> },
}

/// Where a file's bytes are served.
pub(super) struct Resolved {
    pub(super) commit: String,
    pub(super) object: Object,
    pub(super) target: Target,
}

#[derive(Deserialize)]
struct Revision {
    sha: String,
    /// `false`, `"auto"` or `"manual"`.
    #[serde(default)]
    gated: serde_json::Value,
}

#[derive(Deserialize)]
struct TreeItem {
    r#type: String,
    path: String,
    #[serde(default)]
    size: u64,
    #[serde(default)]
    oid: String,
    lfs: Option<LargeFile>,
}

#[derive(Deserialize)]
struct LargeFile {
    oid: String,
    size: u64,
}

impl TreeItem {
    fn into_entry(self) -> Entry {
        match self.lfs {
            Some(large) => Entry { name: self.path, size: large.size, version: large.oid },
            None => Entry { name: self.path, size: self.size, version: self.oid },
        }
    }
}

/// The Hub puts stars in place of the hashes of files that the caller may not read.
pub(super) fn is_hash(text: &str) -> bool {
    text.len() >= 40 && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

fn not_a_hub() -> Error {
    network_error("the answer is not the Hub's; check HF_ENDPOINT and any proxy")
}

fn is_missing_entry(response: &Response) -> bool {
    text(response, "x-error-code") == Some("EntryNotFound")
}

impl Hub {
    /// `before`, the repo, `action`, the revision and `path`, each part percent-encoded.
    fn target(&self, before: &[&str], action: &str, path: &str) -> Target {
        let mut url = self.endpoint.clone();
        if let Ok(mut parts) = url.path_segments_mut() {
            parts.pop_if_empty().extend(before).extend(self.repo.id.split('/'));
            parts.push(action).push(&self.repo.revision);
            parts.extend(path.split('/').filter(|part| !part.is_empty()));
        }
        Target { url, token: self.token.clone() }
    }

    fn file_target(&self, path: &str) -> Target {
        match self.repo.kind {
            "models" => self.target(&[], "resolve", path),
            kind => self.target(&[kind], "resolve", path),
        }
    }

    /// The revision's commit, and whether the repo is gated.
    pub(super) async fn ask_revision(&self, web: &HttpClient) -> Result<(String, bool)> {
        let mut target = self.target(&["api", self.repo.kind], "revision", "");
        // Otherwise the answer names every file.
        target.url.set_query(Some("expand=sha&expand=gated"));
        let answer = web.tries().run(|| self.page::<Revision>(web, &target)).await?;
        let (revision, _) =
            answer.filter(|(revision, _)| is_commit(&revision.sha)).ok_or_else(not_a_hub)?;
        Ok((revision.sha, revision.gated.is_string() || revision.gated == true))
    }

    /// The files under a folder, named from the top of the repo.
    pub(super) async fn ask_tree(&self, web: &HttpClient, folder: &str) -> Result<Vec<Entry>> {
        let mut target = self.target(&["api", self.repo.kind], "tree", folder);
        target.url.set_query(Some("recursive=true"));
        let (mut entries, mut seen, mut count) = (Vec::new(), HashSet::new(), 0);
        while seen.insert(target.url.clone()) {
            let page = web.tries().run(|| self.page::<Vec<TreeItem>>(web, &target)).await?;
            let Some((items, next)) = page else {
                return if seen.len() == 1 { Ok(entries) } else { Err(not_a_hub()) };
            };
            count += items.len().max(1) as u64;
            self.limits.check(Limit::ArchiveMembers, count, "the count of the repo's files")?;
            entries.extend(
                items.into_iter().filter(|item| item.r#type == "file").map(TreeItem::into_entry),
            );
            let Some(next) = next else { return Ok(entries) };
            target = next;
        }
        Err(network_error("the Hub's listing goes round in a circle"))
    }

    /// An answer of the API and the link to its next page. `None` if there is no such path.
    async fn page<T: DeserializeOwned>(
        &self,
        web: &HttpClient,
        target: &Target,
    ) -> Attempt<Option<(T, Option<Target>)>> {
        let (found, response) = web.fetch(Method::GET, target, None).await?;
        if is_missing_entry(&response) {
            return Ok(None);
        }
        if !response.status().is_success() {
            return Err(self.explain(&response).into());
        }
        let next = next_page(&response).map(|link| found.follow(link)).transpose()?;
        let (mut body, mut json) = (web.body(response), Vec::new());
        while let Some(chunk) = body.next().await? {
            self.limits.check(
                Limit::HeaderBytes,
                (json.len() + chunk.len()) as u64,
                "the size of the Hub's answer",
            )?;
            json.extend_from_slice(&chunk);
        }
        Ok(Some((serde_json::from_slice(&json).map_err(|_| not_a_hub())?, next)))
    }

    /// What a listing has `told` saves following a small file's redirect only to learn its size.
    pub(super) async fn resolve(
        &self,
        web: &HttpClient,
        path: &str,
        told: Option<&Object>,
    ) -> Attempt<Answer> {
        let asked = self.file_target(path);
        let mut commit = Some(self.repo.revision.clone()).filter(|revision| is_commit(revision));
        let (mut hash, mut size) = (None, None);
        let note = |response: &Response| {
            let given = |name| text(response, name).map(bare_etag);
            commit = commit.take().or(given("x-repo-commit")).filter(|commit| is_commit(commit));
            hash = hash.take().or(given("x-linked-etag"));
            size = size.or(number(response, "x-linked-size"));
            let to = text(response, header::LOCATION).unwrap_or_default();
            if let Some(told) = told.filter(|_| to.starts_with("/api/resolve-cache/")) {
                hash.get_or_insert_with(|| told.hash.clone());
                size.get_or_insert(told.size);
            }
            hash.is_some() && size.is_some()
        };
        let (mut target, response) = web.fetch_until(Method::HEAD, &asked, None, note).await?;
        if is_missing_entry(&response) {
            return Ok(Answer::Missing { commit });
        }
        if response.status().is_client_error() || response.status().is_server_error() {
            return Err(self.explain(&response).into());
        }
        let commit = commit.ok_or_else(not_a_hub)?;
        let hash =
            hash.or_else(|| text(&response, header::ETAG).map(bare_etag)).ok_or_else(not_a_hub)?;
        let size = size.or(number(&response, header::CONTENT_LENGTH)).ok_or_else(not_a_hub)?;
        // A file that is served in place must still be read from the commit, not from its branch.
        if response.status().is_success() && !target.url.path().contains(&commit) {
            target = self.at(&commit).file_target(path);
        }
        Ok(Answer::Found(Arc::new(Resolved { commit, object: Object { hash, size }, target })))
    }

    /// Says what a refusal means and what to do about it.
    fn explain(&self, response: &Response) -> Error {
        let (repo, revision, has_token) =
            (&self.repo.id, &self.repo.revision, self.token.is_some());
        let message = text(response, "x-error-message").unwrap_or_default();
        let status = response.status();
        match text(response, "x-error-code") {
            Some("GatedRepo") => {
                let page = format!(
                    "{}/{}/{repo}",
                    self.endpoint.origin().ascii_serialization(),
                    self.repo.kind
                );
                let page = page.replace("/models/", "/");
                Error::denied(match has_token {
                    true => format!(
                        "the repo {repo} is gated, and your token has no access; ask for it at {page}"
                    ),
                    false => {
                        format!("the repo {repo} is gated; ask for access at {page}, then {LOG_IN}")
                    }
                })
            }
            Some("RevisionNotFound") => Error::not_found(format!(
                "the repo {repo} has no revision {revision:?}; name a branch, tag or commit"
            )),
            Some("EgressLimitReached") => {
                network_error("the Hub's limit on downloads is reached; try again later")
            }
            _ if message.starts_with("Invalid credentials in Authorization header") => {
                Error::denied(format!(
                    "the Hub refused the token as invalid or expired; {LOG_IN} anew"
                ))
            }
            code if code == Some("RepoNotFound") || status == StatusCode::UNAUTHORIZED => {
                Error::not_found(match has_token {
                    true => format!(
                        "the repo {repo} does not exist, or is private and your token has no access"
                    ),
                    false => {
                        format!("the repo {repo} does not exist, or is private; if so, {LOG_IN}")
                    }
                })
            }
            _ if message.is_empty() || self.holds_token(message) => refusal(status),
            _ => {
                Error::new(refusal(status).kind(), format!("the Hub answered {status}: {message}"))
            }
        }
    }

    fn holds_token(&self, message: &str) -> bool {
        let token =
            self.token.as_ref().and_then(|token| token.to_str().ok()?.strip_prefix("Bearer "));
        token.is_some_and(|token| message.contains(token))
    }
}

fn next_page(response: &Response) -> Option<&str> {
    let links = response
        .headers()
        .get_all(header::LINK)
        .into_iter()
        .filter_map(|links| links.to_str().ok());
    links.flat_map(|links| links.split('<')).find_map(|link| {
        let (url, parameters) = link.split_once('>')?;
        parameters.replace('"', "").contains("rel=next").then_some(url)
    })
}
