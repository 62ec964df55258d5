//! The Hugging Face Hub: revisions, listings and files, online or from what the cache noted.

mod api;
mod file;
mod token;

use std::sync::Arc;

use reqwest::header::HeaderValue;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use url::Url;

use self::api::{Answer, is_hash};
use self::file::HubFile;
use super::client::HttpClient;
use super::download::Download;
use super::file::Content;
use super::retry::Attempt;
use super::runtime::{Memo, Pending, Stop};
use super::settings::{Settings, flag};
use super::{cache_key, network_error};
use crate::base::{Cancel, Error, ErrorKind, Limits, Result};
use crate::blob::{Access, Blob, Entry, Repo, Served, fingerprint, hub_endpoint};

const SMALL_FILE: u64 = 256 << 10;

/// Each file's signed address, kept until it is refused, since the Hub limits requests.
static ADDRESSES: Memo<Arc<Mutex<Option<Answer>>>> = Memo::new(65_536);
/// Repos that anybody may list, but not read.
static GATED: Memo<()> = Memo::new(1024);

/// One revision of a repo, as one token sees it.
#[derive(Clone)]
pub(super) struct Hub {
    endpoint: Url,
    repo: Repo,
    token: Option<HeaderValue>,
    is_offline: bool,
    settings: Settings,
    limits: Limits,
    cancel: Cancel,
}

/// A file's content, by the Hub's own hash of it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Object {
    hash: String,
    size: u64,
}

impl From<&Entry> for Object {
    fn from(entry: &Entry) -> Self {
        Self { hash: entry.version.clone(), size: entry.size }
    }
}

pub(super) fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && revision.bytes().all(|digit| digit.is_ascii_hexdigit())
}

pub(super) fn no_such_file() -> Error {
    Error::not_found("the repo has no such file at this revision; check the path")
}

fn not_cached() -> Error {
    network_error("this is not in the cache, and HF_HUB_OFFLINE is set; unset it to fetch")
}

impl Hub {
    pub(super) fn new(repo: &Repo, access: &Access) -> Result<Self> {
        let endpoint =
            Url::parse(&hub_endpoint()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        Ok(Self {
            endpoint: endpoint
                .ok_or_else(|| Error::invalid("HF_ENDPOINT must be an http:// or https:// URL"))?,
            repo: repo.clone(),
            token: token::header(access.tokens.for_repo(&repo.id))?,
            is_offline: flag("HF_HUB_OFFLINE") || flag("TRANSFORMERS_OFFLINE"),
            settings: Settings::from_environment()?,
            limits: access.limits,
            cancel: access.cancel.clone(),
        })
    }

    fn at(&self, commit: &str) -> Self {
        Self { repo: Repo { revision: commit.into(), ..self.repo.clone() }, ..self.clone() }
    }

    /// The name of a note about this revision.
    fn key(&self, topic: &str, path: &str) -> u128 {
        cache_key::hub_note(self.endpoint.as_str(), &self.repo, topic, path)
    }

    fn gated_key(&self) -> u128 {
        fingerprint((self.endpoint.as_str(), &self.repo.id))
    }

    fn address(&self, path: &str) -> Arc<Mutex<Option<Answer>>> {
        let token = self.token.as_ref().map(HeaderValue::as_bytes);
        ADDRESSES.get_or(
            fingerprint((self.key("address", path), token, &self.settings.cache)),
            Arc::default,
        )
    }

    fn run<T: Send + 'static, F>(&self, work: impl FnOnce(Self, HttpClient) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        Stop::new(&self.cancel).run(work(self.clone(), HttpClient::new(&self.settings)?))
    }

    /// The commit that the revision names now.
    pub(super) fn commit(&self) -> Result<String> {
        if self.is_offline {
            let given = Some(self.repo.revision.clone()).filter(|revision| is_commit(revision));
            return given
                .or_else(|| self.settings.cache.load_note(self.key("commit", "")))
                .ok_or_else(not_cached);
        }
        let (commit, is_gated) =
            self.run(|hub, web| async move { hub.ask_revision(&web).await })?;
        if is_gated {
            GATED.get_or(self.gated_key(), || ());
        }
        self.settings.cache.store_note(self.key("commit", ""), &commit);
        Ok(commit)
    }

    /// The files under a folder of a commit. They cannot change, so the Hub is asked only once.
    pub(super) fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        if let Some(entries) = self.noted_listing(folder) {
            return Ok(entries);
        }
        if self.is_offline {
            return Err(not_cached());
        }
        let path = folder.to_owned();
        let entries = self.run(|hub, web| async move { hub.ask_tree(&web, &path).await })?;
        self.settings.cache.store_note(self.key("tree", folder), &entries);
        Ok(within(entries, folder))
    }

    /// From a listing of this folder, or of one around it.
    fn noted_listing(&self, folder: &str) -> Option<Vec<Entry>> {
        let around = folder.rmatch_indices('/').map(|(end, _)| &folder[..end]);
        let mut noted = [folder].into_iter().chain(around).chain([""]);
        Some(within(
            noted.find_map(|top| self.settings.cache.load_note(self.key("tree", top)))?,
            folder,
        ))
    }

    pub(super) fn find(&self, path: &str) -> Result<(Repo, Served)> {
        if path.is_empty() {
            return Ok((self.at(&self.commit()?).repo, Served::Folder(None)));
        }
        let pinned = match self.open(path)? {
            (Some(commit), Some(blob)) => return Ok((self.at(&commit).repo, Served::File(blob))),
            _ => self.at(&self.commit()?),
        };
        let entries = Some(pinned.list(path)?).filter(|entries| !entries.is_empty());
        Ok((pinned.repo, Served::Folder(Some(entries.ok_or_else(no_such_file)?))))
    }

    /// The commit that answered, and the file if it is there. Later reads stay with that commit.
    pub(super) fn open(&self, path: &str) -> Result<(Option<String>, Option<Blob>)> {
        let (commit, object) = match self.is_offline {
            _ if path.is_empty() => {
                return Err(Error::invalid("this is a repo, not a file in one"));
            }
            true => self.recall(path)?,
            false => self.look_up(path)?,
        };
        let blob =
            commit.as_ref().zip(object).map(|(commit, object)| self.at(commit).blob(path, object));
        Ok((commit, blob))
    }

    /// Opens a file of a commit that was there a while ago.
    pub(super) fn open_pinned(&self, path: &str, listed: Option<&Entry>) -> Result<Blob> {
        let is_open = GATED.get(self.gated_key()).is_none();
        if let Some(entry) = listed.filter(|entry| is_open && is_hash(&entry.version)) {
            return Ok(self.blob(path, entry.into()));
        }
        self.open(path).map_err(gone)?.1.ok_or_else(no_such_file)
    }

    /// Starts to look up small files of a commit, and to fetch those that are there.
    pub(super) fn look_ahead(&self, path: String) -> Result<()> {
        let (hub, web) = (self.clone(), HttpClient::new(&self.settings)?);
        let work = async move {
            if let Ok((_, Some(object))) = hub.ask_once(&web, &path).await {
                let start = 0..SMALL_FILE;
                hub.blob(&path, object).prefetch(&[start]);
            }
            Ok(())
        };
        if self.is_offline { Ok(()) } else { Pending::start(work).map(drop) }
    }

    /// What a commit holds is remembered; what a branch holds may change.
    async fn ask_once(
        &self,
        web: &HttpClient,
        path: &str,
    ) -> Attempt<(Option<String>, Option<Object>)> {
        let is_pinned = is_commit(&self.repo.revision);
        let slot = if is_pinned { self.address(path) } else { Arc::default() };
        let mut slot = slot.lock().await;
        let answer = match &*slot {
            Some(known) => known.clone(),
            None => slot.insert(self.resolve(web, path, None).await?).clone(),
        };
        drop(slot);
        let resolved = match answer {
            Answer::Found(resolved) => resolved,
            Answer::Missing { commit } => return Ok((commit, None)),
        };
        if !is_pinned {
            *self.at(&resolved.commit).address(path).lock().await =
                Some(Answer::Found(resolved.clone()));
        }
        Ok((Some(resolved.commit.clone()), Some(resolved.object.clone())))
    }

    fn look_up(&self, path: &str) -> Result<(Option<String>, Option<Object>)> {
        let name = path.to_owned();
        let (commit, object) = self
            .run(|hub, web| async move { web.tries().run(|| hub.ask_once(&web, &name)).await })?;
        if let Some(commit) = &commit {
            self.settings.cache.store_note(self.at(commit).key("file", path), &object);
            if *commit != self.repo.revision {
                self.settings.cache.store_note(self.key("commit", ""), commit);
            }
        }
        Ok((commit, object))
    }

    fn recall(&self, path: &str) -> Result<(Option<String>, Option<Object>)> {
        let pinned = self.at(&self.commit()?);
        let listed = || {
            let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
            let listing = pinned.noted_listing(folder)?;
            Some(listing.iter().find(|entry| entry.name == name).map(Object::from))
        };
        let noted = self.settings.cache.load_note(pinned.key("file", path));
        let object = noted
            .or_else(listed)
            .or_else(|| pinned.noted_listing(path).filter(|inner| !inner.is_empty()).map(|_| None));
        Ok((Some(pinned.repo.revision), object.ok_or_else(not_cached)?))
    }

    fn blob(&self, path: &str, object: Object) -> Blob {
        let key = cache_key::hub_file(self.endpoint.as_str(), &object.hash, object.size);
        let content = Content::new(key, object.size, &self.settings);
        let file = HubFile { hub: self.clone(), path: path.into(), object };
        content.into_blob(Download::new(file), &self.cancel)
    }
}

/// The entries under `folder`, named from there.
fn within(entries: Vec<Entry>, folder: &str) -> Vec<Entry> {
    if folder.is_empty() {
        return entries;
    }
    let inner = |entry: Entry| {
        Some(Entry { name: entry.name.strip_prefix(folder)?.strip_prefix('/')?.into(), ..entry })
    };
    entries.into_iter().filter_map(inner).collect()
}

/// A commit that vanishes must not look like a file that was never there.
fn gone(error: Error) -> Error {
    match error.kind() {
        ErrorKind::NotFound => {
            network_error(format!("the repo changed since it was opened: {}", error.reason()))
        }
        _ => error,
    }
}
