//! One request of an upload, with its retries, and the answer that it got.
//!
//! A refusal is an [`Answer`] too, since the caller knows what its status means: 409 may say that
//! the work is done, and 412 that it has to be planned again. The token goes only to the Hub's own
//! origin, whatever address an answer names.

use reqwest::{Method, Response, StatusCode, header};
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::Branch;
use crate::base::{Error, Limit, Result};
use crate::blob::{Blob, PUBLIC_HUB};
use crate::remote::client::{HttpClient, RequestTarget};
use crate::remote::hub::HubRevision;
use crate::remote::hub::api::not_a_hub;
use crate::remote::network_error;
use crate::remote::outgoing::Outgoing;
use crate::remote::response::header_text;
use crate::remote::retry::{Attempt, RetryError};

pub(super) struct Answer {
    pub(super) status: StatusCode,
    pub(super) etag: Option<String>,
    pub(super) body: Vec<u8>,
    refusal: Option<Error>,
}

impl Answer {
    /// This answer, unless it is a refusal.
    pub(super) fn accepted(mut self) -> Result<Self> {
        match self.refusal.take() {
            Some(refusal) => Err(refusal),
            None => Ok(self),
        }
    }

    pub(super) fn json<T: DeserializeOwned>(self) -> Result<T> {
        serde_json::from_slice(&self.accepted()?.body).map_err(|_| not_a_hub())
    }
}

/// A `POST` of `content`.
pub(super) fn post_of(
    target: RequestTarget,
    content: Blob,
    content_type: &'static str,
) -> Outgoing {
    let content_type = Some(content_type);
    Outgoing { method: Method::POST, target, content_type, accept: None, content, watcher: None }
}

impl Branch {
    pub(super) fn get(&self, target: RequestTarget) -> Result<Answer> {
        let request = post_of(target, Vec::new().into(), "");
        self.send(Outgoing { method: Method::GET, content_type: None, ..request })
    }

    pub(super) fn post(&self, target: RequestTarget, json: &Json) -> Result<Answer> {
        self.send(post_of(target, json.to_string().into_bytes().into(), "application/json"))
    }

    pub(super) fn send(&self, request: Outgoing) -> Result<Answer> {
        self.hub.run(|hub, client| async move {
            client.backoff(hub.location("")).run(|| hub.attempt(&client, &request)).await
        })
    }

    /// The URL `ENDPOINT/parts`, with the token.
    pub(super) fn endpoint_target(&self, parts: &[&str]) -> RequestTarget {
        let mut url = self.hub.endpoint.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(parts);
        }
        RequestTarget { url, token: self.hub.current_token() }
    }

    /// An address that an answer gave, with the token only if it lies at the Hub's origin.
    pub(super) fn given_target(&self, href: &str) -> Result<RequestTarget> {
        let hub = self.endpoint_target(&[]);
        hub.follow(&through_mirror(href, hub.url.as_str()))
    }
}

/// A mirror passes on the addresses of the Hub behind it, but is to be asked itself.
fn through_mirror(href: &str, endpoint: &str) -> String {
    match href.strip_prefix(PUBLIC_HUB).filter(|path| path.starts_with('/')) {
        Some(path) => format!("{}{path}", endpoint.trim_end_matches('/')),
        None => href.to_owned(),
    }
}

impl HubRevision {
    async fn attempt(&self, client: &HttpClient, request: &Outgoing) -> Attempt<Answer> {
        let response = client.deliver(request).await?;
        let status = response.status();
        let etag = header_text(&response, header::ETAG).map(str::to_owned);
        let refusal =
            if status.is_success() { None } else { Some(self.explain_refusal(&response)) };
        let body = self.read_answer(client, response).await?;
        // A conflict with what exists is an answer. One with other work passes.
        let text = String::from_utf8_lossy(if refusal.is_some() { &body } else { b"" });
        if status == StatusCode::CONFLICT && !text.contains("already") && !text.contains("exists") {
            return Err(RetryError::transient(network_error("the repo is busy with other work")));
        }
        Ok(Answer { status, etag, body, refusal })
    }

    async fn read_answer(&self, client: &HttpClient, response: Response) -> Attempt<Vec<u8>> {
        let mut chunks = client.body(response);
        let mut body = Vec::new();
        while let Some(chunk) = chunks.next_chunk().await? {
            let len = (body.len() + chunk.len()) as u64;
            self.limits.check(Limit::HeaderBytes, len, "the size of the Hub's answer")?;
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_public_hubs_addresses_go_through_a_mirror() {
        let mirror = "http://127.0.0.1:9/hub/";
        assert_eq!(through_mirror(&format!("{PUBLIC_HUB}/a?b"), mirror), format!("{mirror}a?b"));
        for other in [format!("{PUBLIC_HUB}.example/a"), "https://store.example/a".into()] {
            assert_eq!(through_mirror(&other, mirror), other);
        }
    }
}
