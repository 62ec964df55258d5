//! Single HTTP requests: redirects that drop the token, time-outs, and errors that hold no URL.
//!
//! Redirects are followed here and not by `reqwest`, because the Hub describes a file in the
//! headers of its redirect, and because a token must never reach a stranger. Each failure is
//! marked as transient or permanent, and the caller retries. A URL may be signed, so an error names
//! only its origin.

use std::ops::Range;
use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{self, HeaderValue};
use reqwest::{Client, ClientBuilder, Method, RequestBuilder, Response};
use tokio::time::{Instant, timeout, timeout_at};
use url::Url;

use super::network_error;
use super::response::retry_after;
use super::retry::{Attempt, Backoff, RetryError};
use super::runtime::ProcessMemo;
use super::settings::NetworkSettings;
use crate::base::{Blame, Error, PerProcess, Result};
use crate::blob::{HUB_ORIGINS, Location, fingerprint};

pub(super) const MAX_REDIRECTS: usize = 10;
/// A body that brings fewer bytes than this within the time-out has stalled.
const MIN_PROGRESS: usize = 4096;

/// The origins that have answered this process.
static REACHED_ORIGINS: ProcessMemo<()> = ProcessMemo::new(1024);

/// A URL, with the token that belongs to its origin. It has no `Debug`: either may be a secret.
#[derive(Clone, PartialEq)]
pub(super) struct RequestTarget {
    pub(super) url: Url,
    pub(super) token: Option<HeaderValue>,
}

impl RequestTarget {
    /// Where a redirect or a link leads. Once the origin changes, the token is gone for good,
    /// unless a mirror leads to the Hub itself.
    pub(super) fn follow(&self, reference: &str) -> Result<Self> {
        let url = match self.url.join(reference) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => url,
            _ => return Err(Error::denied("the server redirects to something other than HTTP")),
        };
        let keeps_token = url.origin() == self.url.origin() || is_public_hub(&url);
        let token = if keeps_token { self.token.clone() } else { None };
        Ok(Self { url, token })
    }

    /// Where `response` leads, if it is a redirect.
    pub(super) fn redirected_by(&self, response: &Response) -> Result<Option<Self>> {
        match response.headers().get(header::LOCATION) {
            Some(to) if response.status().is_redirection() => {
                Ok(Some(self.follow(&String::from_utf8_lossy(to.as_bytes()))?))
            }
            _ => Ok(None),
        }
    }
}

pub(super) fn is_public_hub(url: &Url) -> bool {
    HUB_ORIGINS.contains(&&*url.origin().ascii_serialization())
}

/// This process's connections. It is made for each call and never kept in a blob, which may outlive
/// a `fork`.
#[derive(Clone)]
pub(super) struct HttpClient {
    client: Client,
    pub(super) settings: NetworkSettings,
}

impl HttpClient {
    pub(super) fn new(settings: &NetworkSettings) -> Result<Self> {
        static CLIENT: PerProcess<OnceLock<Result<Client>>> = PerProcess::new();
        let client = CLIENT.get(OnceLock::new).get_or_init(build_client);
        Ok(Self { client: client.clone()?, settings: settings.clone() })
    }

    /// The retries for one request about `location`.
    pub(super) fn backoff(&self, location: Location) -> Backoff {
        Backoff::new(location, &self.settings)
    }

    /// Follows redirects, and says where they ended.
    pub(super) async fn fetch(
        &self,
        method: Method,
        target: &RequestTarget,
        range: Option<&Range<u64>>,
    ) -> Attempt<(RequestTarget, Response)> {
        self.fetch_until(method, target, range, |_| false).await
    }

    /// As [`fetch`](Self::fetch), but `is_enough` sees each response, and a redirect that it
    /// accepts is returned with its target and not followed.
    pub(super) async fn fetch_until(
        &self,
        method: Method,
        target: &RequestTarget,
        range: Option<&Range<u64>>,
        mut is_enough: impl FnMut(&Response) -> bool,
    ) -> Attempt<(RequestTarget, Response)> {
        let mut target = target.clone();
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send(method.clone(), &target, range).await?;
            let stops_here = is_enough(&response);
            match target.redirected_by(&response)? {
                Some(next) if stops_here => return Ok((next, response)),
                Some(next) => target = next,
                None => return Ok((target, response)),
            }
        }
        Err(network_error("the server redirects without end").into())
    }

    pub(super) fn body(&self, response: Response) -> ResponseBody<'_> {
        let deadline = Instant::now() + self.settings.timeout;
        ResponseBody { client: self, response, deadline, progress: 0 }
    }

    /// One request.
    async fn send(
        &self,
        method: Method,
        target: &RequestTarget,
        range: Option<&Range<u64>>,
    ) -> Attempt<Response> {
        let request = self.build_request(method, target, range);
        let origin = target.url.origin().ascii_serialization();
        match timeout(self.settings.timeout, send_or_resend(request, &origin)).await {
            Ok(outcome) => judge(outcome, &origin),
            Err(_) => Err(stalled(self.settings.timeout)),
        }
    }

    pub(super) fn build_request(
        &self,
        method: Method,
        target: &RequestTarget,
        range: Option<&Range<u64>>,
    ) -> RequestBuilder {
        let mut request = self.client.request(method, target.url.clone());
        request = request.header(header::ACCEPT_ENCODING, "identity");
        if let Some(token) = &target.token {
            request = request.header(header::AUTHORIZATION, token);
        }
        if let Some(range) = range {
            request =
                request.header(header::RANGE, format!("bytes={}-{}", range.start, range.end - 1));
        }
        request
    }
}

/// What a request to `origin` came to. A status that says to come back later is a transient failure.
pub(super) fn judge(outcome: reqwest::Result<Response>, origin: &str) -> Attempt<Response> {
    let response = outcome.map_err(|error| cannot_reach(origin, error))?;
    REACHED_ORIGINS.get_or_insert(fingerprint(origin), || ());
    if matches!(response.status().as_u16(), 408 | 429 | 500 | 502..=599) {
        let error = network_error(format!("{origin} answered {}", response.status()));
        return Err(RetryError::Transient { error, retry_after: retry_after(&response) });
    }
    Ok(response)
}

pub(super) fn stalled(waited: Duration) -> RetryError {
    let seconds = waited.as_secs_f64();
    let why = format!("the server stalled for {seconds} s; REELSET_TIMEOUT sets how long to wait");
    RetryError::transient(network_error(why))
}

fn build_client() -> Result<Client> {
    // A system with no certificates can still speak plain HTTP.
    let built = client_builder().build().or_else(|_| client_builder().tls_certs_only([]).build());
    built.map_err(|error| network_error(root_cause(&error.without_url())))
}

fn client_builder() -> ClientBuilder {
    // Several HTTP/1 connections carry more than one HTTP/2 connection, and do not stall together.
    Client::builder()
        .http1_only()
        .redirect(reqwest::redirect::Policy::none())
        .user_agent(concat!("reelset/", env!("CARGO_PKG_VERSION")))
}

/// Sends a request a second time if its connection broke, since the server may have closed a kept
/// connection just as it was used.
async fn send_or_resend(request: RequestBuilder, origin: &str) -> reqwest::Result<Response> {
    let copy = request.try_clone();
    match (request.send().await, copy) {
        (Err(error), Some(copy)) if !error.is_connect() => {
            tracing::debug!(
                "the connection to {origin} broke: {}; sending the request again at once",
                root_cause(&error.without_url())
            );
            copy.send().await
        }
        (result, _) => result,
    }
}

fn cannot_reach(origin: &str, error: reqwest::Error) -> RetryError {
    // A host that has never answered is more likely misspelled than restarting.
    let is_permanent = error.is_connect() && REACHED_ORIGINS.get(fingerprint(origin)).is_none();
    let cause = root_cause(&error.without_url());
    let error = network_error(format!("cannot reach {origin}: {cause}"));
    if is_permanent { error.blamed_on(Blame::Outage).into() } else { RetryError::transient(error) }
}

/// The message of the innermost error, which is the one that says what happened.
pub(super) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error.to_string()
}

/// A response's body, which fails once it stalls.
pub(super) struct ResponseBody<'a> {
    client: &'a HttpClient,
    response: Response,
    deadline: Instant,
    /// The bytes that have arrived since the deadline was set.
    progress: usize,
}

impl ResponseBody<'_> {
    /// `None` at the body's end.
    pub(super) async fn next_chunk(&mut self) -> Attempt<Option<Bytes>> {
        if self.progress >= MIN_PROGRESS {
            self.deadline = Instant::now() + self.client.settings.timeout;
            self.progress = 0;
        }
        match timeout_at(self.deadline, self.response.chunk()).await {
            Ok(Ok(Some(chunk))) => {
                self.progress += chunk.len();
                Ok(Some(chunk))
            }
            Ok(Ok(None)) => Ok(None),
            Ok(Err(_)) => Err(cut_short()),
            Err(_) => Err(stalled(self.client.settings.timeout)),
        }
    }
}

pub(super) fn cut_short() -> RetryError {
    RetryError::transient(network_error("the server's answer was cut short"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_follows_a_mirror_only_to_the_hub() {
        let url = Url::parse("https://mirror.test/a").unwrap();
        let mirror = RequestTarget { url, token: Some(HeaderValue::from_static("Bearer a")) };
        for kept in ["/b", "https://huggingface.co/b", "https://hf.co:443/b"] {
            assert!(mirror.follow(kept).unwrap().token.is_some(), "{kept}");
        }
        for dropped in ["http://huggingface.co/b", "https://cdn.hf.co/b", "https://hf.co.test/b"] {
            let elsewhere = mirror.follow(dropped).unwrap();
            assert!(elsewhere.token.is_none(), "{dropped}");
            assert!(elsewhere.follow("https://hf.co/b").unwrap().token.is_none());
        }
    }
}
