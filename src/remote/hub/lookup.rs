//! Learning the commit, hash and size of a file of the Hub.
//!
//! Online, one `resolve` request gives all three, and the signed address of the bytes too. The
//! process keeps that address in memory, and the disk cache keeps the rest for later reads.

use std::sync::Arc;

use tokio::sync::Mutex;

use super::api::FileResolution;
use super::file::HubFile;
use super::{ContentId, HubRevision, is_commit, not_cached};
use crate::base::{Error, Result};
use crate::blob::fingerprint;
use crate::remote::client::HttpClient;
use crate::remote::retry::Attempt;
use crate::remote::runtime::{NetworkTask, ProcessMemo};

/// How much of a file [`HubRevision::look_ahead`] fetches.
const LOOK_AHEAD_BYTES: u64 = 256 << 10;

/// What the Hub last said of one file. It is locked while the Hub is asked, so that many readers
/// cause one request.
type ResolutionSlot = Arc<Mutex<Option<FileResolution>>>;

/// A file's commit and content, or `None` if there is no such file.
type FoundFile = Option<(String, ContentId)>;

/// Each file's signed address, kept until it is refused, since the Hub limits requests.
static RESOLUTIONS: ProcessMemo<ResolutionSlot> = ProcessMemo::new(65_536);

impl HubRevision {
    /// The file at `path`, pinned to the commit that answered. `None` if there is no such file.
    pub(super) fn look_up(&self, path: &str) -> Result<Option<HubFile>> {
        if path.is_empty() {
            return Err(Error::invalid("this is a repo, not a file in one"));
        }
        let pinned = self.cached_commit().map(|commit| self.at_commit(&commit));
        let found = match pinned.and_then(|pinned| pinned.recall(path)) {
            Ok(known) if self.is_known_commit() => known,
            cached => self.ask_or_recall(|hub| hub.look_up_online(path), cached)?,
        };
        // The file's own reads get all their retries.
        Ok(found.map(|(commit, content)| HubFile::new(self.at_commit(&commit), path, content)))
    }

    /// Starts to look up a small file of a commit, and to fetch it if it is there.
    pub(in crate::remote) fn look_ahead(self, path: String) -> Result<()> {
        if self.is_offline
            || self.is_down()
            || (self.is_known_commit() && self.recall(&path).is_ok())
        {
            return Ok(());
        }
        let client = HttpClient::new(&self.settings)?;
        NetworkTask::start(async move {
            if let Ok(FileResolution::Found(found)) = self.resolve_once(&client, &path).await {
                let head = 0..LOOK_AHEAD_BYTES;
                HubFile::new(self, &path, found.content.clone()).into_blob().prefetch(&[head]);
            }
            Ok(())
        })?;
        Ok(())
    }

    /// An address is good for one token, so each token has its own slot.
    pub(super) fn resolution_slot(&self, path: &str) -> ResolutionSlot {
        let token = self.token.as_ref().map(|token| token.first.as_bytes());
        let key = fingerprint((self.metadata_key("address", path), token, &self.settings.cache));
        RESOLUTIONS.get_or_insert(key, Arc::default)
    }

    fn look_up_online(&self, path: &str) -> Result<FoundFile> {
        let name = path.to_owned();
        let resolution = self.run(|hub, client| async move {
            client.backoff(hub.location(&name)).run(|| hub.resolve_once(&client, &name)).await
        })?;
        let (commit, content) = match resolution {
            FileResolution::Found(found) => (found.commit.clone(), Some(found.content.clone())),
            FileResolution::Missing { commit: Some(commit) } => (commit, None),
            FileResolution::Missing { commit: None } => return Ok(None),
        };
        let pinned = self.at_commit(&commit);
        self.settings.cache.store_metadata(pinned.file_key(path), &content);
        if commit != self.repo.revision {
            self.settings.cache.store_metadata(self.commit_key(), &commit);
        }
        Ok(content.map(|content| (commit, content)))
    }

    /// Asks about a file of a commit only once. A branch may move, so it is asked each time, and
    /// the answer is kept for its commit.
    async fn resolve_once(&self, client: &HttpClient, path: &str) -> Attempt<FileResolution> {
        if !is_commit(&self.repo.revision) {
            let resolution = self.resolve(client, path, None).await?;
            if let FileResolution::Found(found) = &resolution {
                let slot = self.at_commit(&found.commit).resolution_slot(path);
                *slot.lock().await = Some(resolution.clone());
            }
            return Ok(resolution);
        }
        let slot = self.resolution_slot(path);
        let mut kept = slot.lock().await;
        if let Some(resolution) = &*kept {
            return Ok(resolution.clone());
        }
        let resolution = self.resolve(client, path, None).await?;
        *kept = Some(resolution.clone());
        Ok(resolution)
    }

    /// What the cache says of a file of this commit.
    fn recall(&self, path: &str) -> Result<FoundFile> {
        Ok(self.cached_content(path)?.map(|content| (self.repo.revision.clone(), content)))
    }

    /// `None` if the cache shows that `path` is no file, and an error if the cache cannot tell.
    fn cached_content(&self, path: &str) -> Result<Option<ContentId>> {
        if let Some(content) = self.settings.cache.load_metadata(self.file_key(path)) {
            return Ok(content);
        }
        // A listing is slow to load, so it is searched only if the Hub cannot be asked.
        if !self.is_offline && !self.is_down() {
            return Err(not_cached());
        }
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        if let Some(level) = self.cached_level(folder) {
            return Ok(level.files.iter().find(|entry| entry.name == name).map(ContentId::from));
        }
        if let Some(listing) = self.cached_listing(folder) {
            return Ok(listing.iter().find(|entry| entry.name == name).map(ContentId::from));
        }
        // A path with files under it is a folder.
        match self.cached_listing(path) {
            Some(listing) if !listing.is_empty() => Ok(None),
            _ => Err(not_cached()),
        }
    }
}
