//! The Hugging Face Hub: revisions, listings and files.
//!
//! A [`HubRevision`] is a branch, tag or commit of a repo. A branch is pinned to its commit when it
//! is opened, and all later reads stay with that commit. `api` sends the requests, `refusal`
//! explains those that fail, and `token` finds the credentials. `lookup` learns a file's hash and
//! size, and `file` reads its bytes. The Hub limits requests, so its answers are kept as metadata
//! in the disk cache, which is also all that a read has offline or in an `outage`. `upload` is the
//! other direction.

mod api;
mod file;
mod lookup;
mod outage;
mod refusal;
mod token;
pub(super) mod upload;

use reqwest::header::HeaderValue;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use url::Url;

use self::file::HubFile;
use self::token::Authorization;
use super::client::HttpClient;
use super::runtime::{ProcessMemo, StopFlags};
use super::settings::NetworkSettings;
use super::{Backend, Level, cache_key, network_error};
use crate::base::{Cancel, Error, ErrorKind, Limits, Result};
use crate::blob::{Access, Blob, Entry, Location, Repo, Served, fingerprint, hub_endpoint};

/// Repos that anybody may list, but not read.
static GATED_REPOS: ProcessMemo<()> = ProcessMemo::new(1024);

/// A path in one revision of a repo.
pub(super) struct HubBackend<'a> {
    hub: HubRevision,
    path: &'a str,
}

impl<'a> HubBackend<'a> {
    pub(super) fn new(repo: &Repo, path: &'a str, access: &Access) -> Result<Self> {
        Ok(Self { hub: HubRevision::new(repo, access)?, path })
    }
}

impl Backend for HubBackend<'_> {
    fn open(&self) -> Result<Blob> {
        let file = self.hub.look_up(self.path)?.ok_or_else(no_such_file)?;
        Ok(file.into_blob())
    }

    fn open_in_folder(&self, listed: Option<&Entry>) -> Result<Blob> {
        // A gated repo's listing does not show that its files may be read, so the Hub is asked.
        let is_gated = GATED_REPOS.get(self.hub.repo_fingerprint()).is_some();
        if let Some(entry) = listed
            && !is_gated
            && is_hash(&entry.version)
        {
            return Ok(HubFile::new(self.hub.clone(), self.path, entry.into()).into_blob());
        }
        let file = self.hub.look_up(self.path).map_err(commit_gone)?.ok_or_else(no_such_file)?;
        Ok(file.into_blob())
    }

    fn find(&self) -> Result<(Location, Served)> {
        if self.path.is_empty() {
            return Ok((self.hub.pinned()?.location(""), Served::Folder(None)));
        }
        if let Some(file) = self.hub.look_up(self.path)? {
            return Ok((file.hub.location(self.path), Served::File(file.into_blob())));
        }
        let pinned = self.hub.pinned()?;
        let entries = pinned.list(self.path)?;
        if entries.is_empty() {
            return Err(no_such_file());
        }
        Ok((pinned.location(self.path), Served::Folder(Some(entries))))
    }

    fn list(&self) -> Result<Vec<Entry>> {
        self.hub.list(self.path)
    }

    fn list_level(&self, prefix: &str) -> Result<Level> {
        self.hub.list_level(format!("{}/{prefix}", self.path).trim_matches('/'))
    }
}

/// One revision of a repo, as one token sees it.
#[derive(Clone)]
pub(super) struct HubRevision {
    endpoint: Url,
    repo: Repo,
    token: Option<Authorization>,
    is_offline: bool,
    settings: NetworkSettings,
    limits: Limits,
    cancel: Cancel,
}

impl HubRevision {
    pub(super) fn new(repo: &Repo, access: &Access) -> Result<Self> {
        let endpoint = match Url::parse(&hub_endpoint()) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => url,
            _ => return Err(Error::invalid("HF_ENDPOINT must be an http:// or https:// URL")),
        };
        Ok(Self {
            endpoint,
            repo: repo.clone(),
            token: Authorization::find(access.tokens.for_repo(&repo.id))?,
            is_offline: super::is_offline(),
            settings: NetworkSettings::from_environment()?,
            limits: access.limits,
            cancel: access.cancel.clone(),
        })
    }

    fn current_token(&self) -> Option<HeaderValue> {
        self.token.as_ref().map(Authorization::current)
    }

    /// The commit that the revision names now, or, without the Hub, the one that it last named.
    pub(super) fn commit(&self) -> Result<String> {
        if self.is_known_commit() {
            return Ok(self.repo.revision.clone());
        }
        self.ask_or_recall(Self::ask_for_commit, self.cached_commit())
    }

    fn ask_for_commit(&self) -> Result<String> {
        let revision = self.run(|hub, client| async move { hub.fetch_revision(&client).await })?;
        if revision.is_gated() {
            GATED_REPOS.get_or_insert(self.repo_fingerprint(), || ());
        } else {
            self.settings.cache.store_metadata(self.at_commit(&revision.sha).access_key(), &true);
        }
        self.settings.cache.store_metadata(self.commit_key(), &revision.sha);
        Ok(revision.sha)
    }

    fn cached_commit(&self) -> Result<String> {
        if is_commit(&self.repo.revision) {
            return Ok(self.repo.revision.clone());
        }
        self.settings.cache.load_metadata(self.commit_key()).ok_or_else(not_cached)
    }

    /// Whether this is a commit that the Hub has let this token read. Nothing in it can change, so
    /// what the cache says of it is not asked again.
    fn is_known_commit(&self) -> bool {
        is_commit(&self.repo.revision)
            && self.settings.cache.load_metadata(self.access_key()) == Some(true)
    }

    fn pinned(&self) -> Result<Self> {
        Ok(self.at_commit(&self.commit()?))
    }

    fn at_commit(&self, commit: &str) -> Self {
        Self { repo: Repo { revision: commit.into(), ..self.repo.clone() }, ..self.clone() }
    }

    fn location(&self, path: &str) -> Location {
        Location::Hub { repo: self.repo.clone(), path: path.into() }
    }

    /// The files under a folder of a commit. They cannot change, so the Hub is asked only once.
    fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        if let Some(entries) = self.cached_listing(folder) {
            return Ok(entries);
        }
        if self.is_offline {
            return Err(not_cached());
        }
        let path = folder.to_owned();
        let entries = self
            .run(|hub, client| async move { hub.fetch_tree(&client, &path, true).await })?
            .files;
        self.settings.cache.store_metadata(self.tree_key(folder), &entries);
        Ok(entries_under(folder, entries))
    }

    /// What lies directly in a folder of a commit.
    fn list_level(&self, folder: &str) -> Result<Level> {
        if let Some(level) = self.cached_level(folder) {
            return Ok(level);
        }
        if let Some(entries) = self.cached_listing(folder) {
            return Ok(Level::at_top_of(entries));
        }
        if self.is_offline {
            return Err(not_cached());
        }
        let path = folder.to_owned();
        let Level { files, folders } =
            self.run(|hub, client| async move { hub.fetch_tree(&client, &path, false).await })?;
        let last_part = |path: &String| path.rsplit('/').next().unwrap_or_default().to_owned();
        let level = Level {
            files: entries_under(folder, files),
            folders: folders.iter().map(last_part).collect(),
        };
        self.settings.cache.store_metadata(self.metadata_key("level", folder), &level);
        Ok(level)
    }

    fn cached_level(&self, folder: &str) -> Option<Level> {
        self.settings.cache.load_metadata(self.metadata_key("level", folder))
    }

    /// The files under a folder, from the cached listing of that folder or of one around it.
    fn cached_listing(&self, folder: &str) -> Option<Vec<Entry>> {
        let mut listed = folder;
        loop {
            if let Some(entries) = self.settings.cache.load_metadata(self.tree_key(listed)) {
                return Some(entries_under(folder, entries));
            }
            if listed.is_empty() {
                return None;
            }
            (listed, _) = listed.rsplit_once('/').unwrap_or_default();
        }
    }

    /// Runs `work` on the runtime, with its own copy of this revision, and waits for it.
    fn run<T: Send + 'static, F>(&self, work: impl FnOnce(Self, HttpClient) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        StopFlags::new(&self.cancel).run(work(self.clone(), HttpClient::new(&self.settings)?))
    }

    /// The cache's key for the commit that this revision last named.
    fn commit_key(&self) -> u128 {
        self.metadata_key("commit", "")
    }

    /// The cache's key for the fact that this token may read the files of this commit.
    fn access_key(&self) -> u128 {
        let token = self.token.as_ref().map_or(&[][..], |token| token.first.as_bytes());
        self.metadata_key("access", &format!("{:?}", &Sha256::digest(token)[..]))
    }

    /// The cache's key for the listing of a folder.
    fn tree_key(&self, folder: &str) -> u128 {
        self.metadata_key("tree", folder)
    }

    /// The cache's key for the [`ContentId`] of a file, or for the fact that there is no such file.
    fn file_key(&self, path: &str) -> u128 {
        self.metadata_key("file", path)
    }

    fn metadata_key(&self, topic: &str, path: &str) -> u128 {
        cache_key::hub_metadata(self.endpoint.as_str(), &self.repo, topic, path)
    }

    fn repo_fingerprint(&self) -> u128 {
        fingerprint((self.endpoint.as_str(), &self.repo.id))
    }
}

/// A file's content, by the Hub's own hash of it. The disk cache stores these fields by name.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct ContentId {
    hash: String,
    size: u64,
}

impl From<&Entry> for ContentId {
    fn from(entry: &Entry) -> Self {
        Self { hash: entry.version.clone(), size: entry.size }
    }
}

/// A commit's id is a SHA-1, or in some repos a SHA-256.
pub(super) fn is_commit(revision: &str) -> bool {
    matches!(revision.len(), 40 | 64) && is_hash(revision)
}

/// The Hub puts stars in place of the hashes of files that the caller may not read.
fn is_hash(text: &str) -> bool {
    text.len() >= 40 && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// The entries under `folder`, named from there.
fn entries_under(folder: &str, entries: Vec<Entry>) -> Vec<Entry> {
    if folder.is_empty() {
        return entries;
    }
    let prefix = format!("{folder}/");
    entries.into_iter().filter_map(|entry| entry.without_prefix(&prefix)).collect()
}

fn no_such_file() -> Error {
    Error::not_found("the repo has no such file at this revision; check the path")
}

fn not_cached() -> Error {
    network_error("this is not in the cache, and HF_HUB_OFFLINE is set; unset it to fetch")
}

/// A commit that vanishes must not look like a file that was never there.
fn commit_gone(error: Error) -> Error {
    if error.kind() != ErrorKind::NotFound {
        return error;
    }
    network_error(format!(
        "the repo, or your access to it, changed since it was opened: {}",
        error.reason()
    ))
}
