//! A file of the Hub, read through a signed address that is renewed when it is refused.
//!
//! Every address expires, so the refusal of one that was kept is normal, and the Hub is asked for
//! another at once. The refusal of a new one is a fault, and counts as a failed try.

use std::ops::Range;

use reqwest::{Method, Response};

use super::api::FileResolution;
use super::{ContentId, HubRevision, commit_gone, not_cached};
use crate::blob::{Blob, Location};
use crate::remote::client::{HttpClient, RequestTarget};
use crate::remote::download::{FileAddress, RangeDownloader};
use crate::remote::file::FileContent;
use crate::remote::response::status_error;
use crate::remote::retry::{Attempt, RetryError};
use crate::remote::{cache_key, file_changed, network_error};

pub(super) struct HubFile {
    /// Its revision is a commit.
    pub(super) hub: HubRevision,
    path: String,
    content: ContentId,
}

impl HubFile {
    pub(super) fn new(hub: HubRevision, path: &str, content: ContentId) -> Self {
        Self { hub, path: path.into(), content }
    }

    pub(super) fn into_blob(self) -> Blob {
        let ContentId { hash, size } = &self.content;
        let key = cache_key::hub_file(self.hub.endpoint.as_str(), hash, *size);
        let content = FileContent::new(key, *size, &self.hub.settings);
        let cancel = self.hub.cancel.clone();
        content.into_blob(RangeDownloader::new(self), &cancel)
    }

    async fn resolve(&self, client: &HttpClient) -> Attempt<FileResolution> {
        match self.hub.resolve(client, &self.path, Some(&self.content)).await {
            Err(RetryError::Permanent(error)) => Err(commit_gone(error).into()),
            other => other,
        }
    }

    /// The address in `resolution`, which must serve the content that was opened.
    fn target(&self, resolution: &FileResolution) -> Attempt<RequestTarget> {
        match resolution {
            FileResolution::Found(found) if found.content == self.content => {
                Ok(found.target.clone())
            }
            _ => Err(file_changed().into()),
        }
    }
}

impl FileAddress for HubFile {
    fn location(&self) -> Location {
        self.hub.location(&self.path)
    }

    async fn request(&self, client: &HttpClient, range: &Range<u64>) -> Attempt<Response> {
        if self.hub.is_offline {
            return Err(not_cached().into());
        }
        let slot = self.hub.resolution_slot(&self.path);
        let mut may_renew = true;
        loop {
            let mut kept = slot.lock().await;
            let target = match &*kept {
                Some(resolution) => self.target(resolution)?,
                None => {
                    may_renew = false;
                    self.target(kept.insert(self.resolve(client).await?))?
                }
            };
            drop(kept);
            let (_, response) = client.fetch(Method::GET, &target, Some(range)).await?;
            let status = response.status();
            if status.is_success() {
                return Ok(response);
            }

            // Another reader may have renewed the address meanwhile, and that one must stay.
            let mut kept = slot.lock().await;
            if let Some(FileResolution::Found(found)) = &*kept
                && found.content == self.content
                && found.target == target
            {
                *kept = None;
            }
            drop(kept);
            if !may_renew {
                let why = format!("the file's address does not work: {}", status_error(status));
                return Err(RetryError::transient(network_error(why)));
            }
            may_renew = false;
            tracing::debug!(
                "{}: its signed address answered {status}; asking the Hub for a new one",
                self.location()
            );
        }
    }
}
