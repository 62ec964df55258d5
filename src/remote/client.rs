//! Single HTTP requests: redirects that drop the token, time-outs, and errors that hold no URL.

use std::ops::Range;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use reqwest::header::{self, AsHeaderName, HeaderValue};
use reqwest::{Client, Method, Response, StatusCode};
use tokio::time::{Instant, timeout, timeout_at};
use url::Url;

use super::network_error;
use super::retry::{Attempt, Backoff, RetryError};
use super::runtime::Memo;
use super::settings::Settings;
use crate::base::{Error, PerProcess, Result};
use crate::blob::fingerprint;

const MAX_REDIRECTS: usize = 10;
/// A body that brings less than this within the time-out has stalled.
const MIN_PROGRESS: usize = 4096;

/// The origins that have answered this process.
static REACHED: Memo<()> = Memo::new(1024);

/// A URL, with the token that belongs to its origin. It has no `Debug`: either may be a secret.
#[derive(Clone, PartialEq)]
pub(super) struct Target {
    pub(super) url: Url,
    pub(super) token: Option<HeaderValue>,
}

impl Target {
    /// Where a redirect or a link leads. Once the origin changes, the token is gone for good.
    pub(super) fn follow(&self, reference: &str) -> Result<Self> {
        let url =
            self.url.join(reference).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url =
            url.ok_or_else(|| Error::denied("the server redirects to something other than HTTP"))?;
        let token = self.token.clone().filter(|_| url.origin() == self.url.origin());
        Ok(Self { url, token })
    }

    pub(super) fn redirected_by(&self, response: &Response) -> Result<Option<Self>> {
        let location =
            response.headers().get(header::LOCATION).filter(|_| response.status().is_redirection());
        location.map(|to| self.follow(&String::from_utf8_lossy(to.as_bytes()))).transpose()
    }

    fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }
}

/// This process's connections. It is made for each call and never kept in a blob.
#[derive(Clone)]
pub(super) struct HttpClient {
    client: Client,
    pub(super) settings: Settings,
}

impl HttpClient {
    pub(super) fn new(settings: &Settings) -> Result<Self> {
        static CLIENT: PerProcess<OnceLock<Result<Client>>> = PerProcess::new();
        let client = CLIENT.get(OnceLock::new).get_or_init(|| {
            // Several connections carry more than one does with HTTP/2, and stall one by one.
            let builder = || {
                Client::builder()
                    .http1_only()
                    .redirect(reqwest::redirect::Policy::none())
                    .user_agent(concat!("reelset/", env!("CARGO_PKG_VERSION")))
            };
            // A system with no certificates can still speak plain HTTP.
            let built = builder().build().or_else(|_| builder().tls_certs_only([]).build());
            built.map_err(|error| network_error(root_cause(error)))
        });
        Ok(Self { client: client.clone()?, settings: settings.clone() })
    }

    pub(super) fn tries(&self) -> Backoff {
        Backoff::new(&self.settings)
    }

    /// One request. An answer that says to come back later is a setback.
    pub(super) async fn send(
        &self,
        method: Method,
        target: &Target,
        range: Option<&Range<u64>>,
    ) -> Attempt<Response> {
        let mut request = self.client.request(method, target.url.clone());
        request = request.header(header::ACCEPT_ENCODING, "identity");
        if let Some(token) = &target.token {
            request = request.header(header::AUTHORIZATION, token);
        }
        if let Some(range) = range {
            request =
                request.header(header::RANGE, format!("bytes={}-{}", range.start, range.end - 1));
        }
        let origin = target.origin();
        let again = request.try_clone();
        let sent = async {
            match (request.send().await, again) {
                // The server may have closed a kept connection just as it was used.
                (Err(error), Some(again)) if !error.is_connect() => again.send().await,
                (result, _) => result,
            }
        };
        let response = match timeout(self.settings.timeout, sent).await {
            Err(_) => return Err(self.stalled()),
            Ok(Err(error)) => {
                // A host that has never answered is more likely misspelled than restarting.
                let is_hopeless = error.is_connect() && REACHED.get(fingerprint(&origin)).is_none();
                let error = network_error(format!("cannot reach {origin}: {}", root_cause(error)));
                return Err(if is_hopeless {
                    error.into()
                } else {
                    RetryError::Passing(error, None)
                });
            }
            Ok(Ok(response)) => response,
        };
        REACHED.get_or(fingerprint(&origin), || ());
        match response.status().as_u16() {
            408 | 429 | 500 | 502..=599 => {
                let error = network_error(format!("{origin} answered {}", response.status()));
                Err(RetryError::Passing(error, asked_wait(&response)))
            }
            _ => Ok(response),
        }
    }

    /// Follows redirects, and says where they ended.
    pub(super) async fn fetch(
        &self,
        method: Method,
        target: &Target,
        range: Option<&Range<u64>>,
    ) -> Attempt<(Target, Response)> {
        self.fetch_until(method, target, range, |_| false).await
    }

    /// As [`fetch`](Self::fetch), but a redirect that is `enough` is returned and not followed.
    pub(super) async fn fetch_until(
        &self,
        method: Method,
        target: &Target,
        range: Option<&Range<u64>>,
        mut enough: impl FnMut(&Response) -> bool,
    ) -> Attempt<(Target, Response)> {
        let mut target = target.clone();
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send(method.clone(), &target, range).await?;
            let is_enough = enough(&response);
            match target.redirected_by(&response)? {
                Some(next) if is_enough => return Ok((next, response)),
                Some(next) => target = next,
                None => return Ok((target, response)),
            }
        }
        Err(network_error("the server redirects without end").into())
    }

    pub(super) fn body(&self, response: Response) -> Body<'_> {
        Body { web: self, response, deadline: Instant::now() + self.settings.timeout, brought: 0 }
    }

    fn stalled(&self) -> RetryError {
        let seconds = self.settings.timeout.as_secs_f64();
        let why =
            format!("the server stalled for {seconds} s; REELSET_TIMEOUT sets how long to wait");
        RetryError::Passing(network_error(why), None)
    }
}

pub(super) struct Body<'a> {
    web: &'a HttpClient,
    response: Response,
    deadline: Instant,
    /// Since the deadline was set.
    brought: usize,
}

impl Body<'_> {
    pub(super) async fn next(&mut self) -> Attempt<Option<Bytes>> {
        if self.brought >= MIN_PROGRESS {
            (self.deadline, self.brought) = (Instant::now() + self.web.settings.timeout, 0);
        }
        let chunk = timeout_at(self.deadline, self.response.chunk())
            .await
            .map_err(|_| self.web.stalled())?;
        let chunk = chunk.map_err(|_| cut_short())?;
        self.brought += chunk.as_ref().map_or(0, Bytes::len);
        Ok(chunk)
    }
}

pub(super) fn cut_short() -> RetryError {
    RetryError::Passing(network_error("the server's answer was cut short"), None)
}

pub(super) fn text(response: &Response, name: impl AsHeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

pub(super) fn number(response: &Response, name: impl AsHeaderName) -> Option<u64> {
    text(response, name)?.parse().ok()
}

/// An ETag in the one spelling that listings and headers share.
pub(super) fn bare_etag(etag: &str) -> String {
    etag.trim_start_matches("W/").trim_matches('"').to_owned()
}

/// The first byte of a partial answer, and the whole file's length if it is given.
pub(super) fn content_range(response: &Response) -> Option<(u64, Option<u64>)> {
    let (range, len) =
        text(response, header::CONTENT_RANGE)?.strip_prefix("bytes ")?.split_once('/')?;
    Some((range.split_once('-')?.0.parse().ok()?, len.parse().ok()))
}

pub(super) fn refusal(status: StatusCode) -> Error {
    let why = format!("the server answered {status}");
    match status.as_u16() {
        404 | 410 => Error::not_found(why),
        401 | 403 | 407 | 451 => Error::denied(why),
        _ => network_error(why),
    }
}

/// The Hub says it in `RateLimit`, others in `Retry-After`, as seconds or as a date.
fn asked_wait(response: &Response) -> Option<Duration> {
    let is_limited = response.status() == StatusCode::TOO_MANY_REQUESTS;
    let limits = text(response, "ratelimit").filter(|_| is_limited).unwrap_or_default();
    let reset =
        limits.split([';', ',']).find_map(|part| part.trim().strip_prefix("t=")?.parse().ok());
    reset.or_else(|| number(response, header::RETRY_AFTER)).map(Duration::from_secs).or_else(|| {
        let date = httpdate::parse_http_date(text(response, header::RETRY_AFTER)?).ok()?;
        date.duration_since(SystemTime::now()).ok()
    })
}

fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes =
        std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
