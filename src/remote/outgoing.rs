//! Requests that carry content, which is streamed from a blob in bounded memory.
//!
//! A server answers only once it has the whole body, and may then work for long. So the time-out
//! runs from the moment when the connection last took a chunk, and is longer than that of a read.

use std::sync::{Arc, Mutex};

use futures::stream;
use reqwest::header::{self, HeaderValue};
use reqwest::{Body, Method, Response, StatusCode};
use tokio::time::{Instant, timeout_at};

use super::client::{HttpClient, MAX_REDIRECTS, RequestTarget, judge, stalled};
use super::network_error;
use super::retry::Attempt;
use super::runtime::on_disk_thread;
use crate::base::{Error, lock};
use crate::blob::Blob;

const CHUNK_BYTES: u64 = 256 << 10;
/// How many times the time-out of a read a server may take. The Hub gives a commit 60 seconds.
const PATIENCE: u32 = 12;

/// Is told the size of each chunk that a connection takes.
pub(crate) type ChunkWatcher = Arc<dyn Fn(u64) + Send + Sync>;

/// A request that can be sent any number of times.
pub(super) struct Outgoing {
    pub(super) method: Method,
    pub(super) target: RequestTarget,
    pub(super) content_type: Option<&'static str>,
    pub(super) accept: Option<&'static str>,
    /// It lies in memory or on a disk, since its reads may not wait for the network's threads.
    pub(super) content: Blob,
    pub(super) watcher: Option<ChunkWatcher>,
}

/// What the body's stream tells the request.
struct BodyState {
    last_chunk: Instant,
    /// `reqwest` would report this as a fault of the connection.
    read_error: Option<Error>,
}

impl HttpClient {
    /// Follows the redirects that keep the method and the body, as those of a renamed repo do.
    pub(super) async fn deliver(&self, request: &Outgoing) -> Attempt<Response> {
        let mut target = request.target.clone();
        for _ in 0..=MAX_REDIRECTS {
            let response = self.deliver_to(&target, request).await?;
            let repeats = matches!(
                response.status(),
                StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT
            );
            match target.redirected_by(&response)? {
                Some(next) if repeats => target = next,
                _ => return Ok(response),
            }
        }
        Err(network_error("the server redirects without end").into())
    }

    async fn deliver_to(&self, target: &RequestTarget, request: &Outgoing) -> Attempt<Response> {
        let state = BodyState { last_chunk: Instant::now(), read_error: None };
        let state = Arc::new(Mutex::new(state));
        let mut builder = self.build_request(request.method.clone(), target, None);
        for (name, value) in
            [(header::CONTENT_TYPE, request.content_type), (header::ACCEPT, request.accept)]
        {
            if let Some(value) = value {
                builder = builder.header(name, HeaderValue::from_static(value));
            }
        }
        if request.method != Method::GET {
            builder = builder.header(header::CONTENT_LENGTH, request.content.len());
            builder = builder.body(request.body(&state));
        }

        let patience = self.settings.timeout * PATIENCE;
        let deadline = || lock(&state).last_chunk + patience;
        let mut sending = std::pin::pin!(builder.send());
        let outcome = loop {
            match timeout_at(deadline(), &mut sending).await {
                Ok(outcome) => break outcome,
                Err(_) if deadline() <= Instant::now() => return Err(stalled(patience)),
                Err(_) => {}
            }
        };
        if let Some(error) = lock(&state).read_error.take() {
            return Err(error.into());
        }
        judge(outcome, &target.url.origin().ascii_serialization())
    }
}

impl Outgoing {
    fn body(&self, state: &Arc<Mutex<BodyState>>) -> Body {
        let (content, watcher, state) = (self.content.clone(), self.watcher.clone(), state.clone());
        let chunks = stream::try_unfold(0u64, move |start| {
            let (content, watcher, state) = (content.clone(), watcher.clone(), state.clone());
            let end = content.len().min(start + CHUNK_BYTES);
            on_disk_thread(move || {
                if start == end {
                    return Ok(None);
                }
                let chunk = content
                    .read(start..end)
                    .inspect_err(|error| lock(&state).read_error = Some(error.clone()))?;
                lock(&state).last_chunk = Instant::now();
                if let Some(watcher) = watcher {
                    watcher(end - start);
                }
                Ok(Some((chunk, end)))
            })
        });
        Body::wrap_stream(chunks)
    }
}
