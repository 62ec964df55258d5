//! What the status and headers of an HTTP response say.

use std::time::{Duration, SystemTime};

use reqwest::header::{self, AsHeaderName};
use reqwest::{Response, StatusCode};

use super::network_error;
use crate::base::{Error, Result};

pub(super) fn header_text(response: &Response, name: impl AsHeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

pub(super) fn header_number(response: &Response, name: impl AsHeaderName) -> Option<u64> {
    header_text(response, name)?.parse().ok()
}

pub(super) fn header_date(response: &Response, name: impl AsHeaderName) -> Option<SystemTime> {
    httpdate::parse_http_date(header_text(response, name)?).ok()
}

/// An ETag without its quotes and weak mark, so that those of listings and headers compare equal.
pub(super) fn bare_etag(etag: &str) -> String {
    etag.trim_start_matches("W/").trim_matches('"').to_owned()
}

/// A `Content-Range` header.
pub(super) struct ContentRange {
    /// The offset of the body's first byte.
    pub(super) start: u64,
    /// The whole file's length, if the server gives it.
    pub(super) file_len: Option<u64>,
}

impl ContentRange {
    pub(super) fn of(response: &Response) -> Option<Self> {
        let text = header_text(response, header::CONTENT_RANGE)?.strip_prefix("bytes ")?;
        let (range, file_len) = text.split_once('/')?;
        let (start, _) = range.split_once('-')?;
        Some(Self { start: start.parse().ok()?, file_len: file_len.parse().ok() })
    }
}

/// The wait that a server asks for. The Hub gives it in `RateLimit`, and others in `Retry-After`,
/// as seconds or as a date.
pub(super) fn retry_after(response: &Response) -> Option<Duration> {
    if response.status() == StatusCode::TOO_MANY_REQUESTS {
        let limits = header_text(response, "ratelimit").unwrap_or_default();
        for limit in limits.split(',') {
            let value = |key| limit.split(';').find_map(|part| part.trim().strip_prefix(key));
            // A window with requests left is not the one that has been used up.
            if matches!(value("r="), None | Some("0"))
                && let Some(Ok(seconds)) = value("t=").map(str::parse)
            {
                return Some(Duration::from_secs(seconds));
            }
        }
    }
    if let Some(seconds) = header_number(response, header::RETRY_AFTER) {
        return Some(Duration::from_secs(seconds));
    }
    header_date(response, header::RETRY_AFTER)?.duration_since(SystemTime::now()).ok()
}

/// Refuses a body that the server compressed, since offsets in it are not those of the file.
pub(super) fn require_identity_encoding(response: &Response) -> Result<()> {
    match header_text(response, header::CONTENT_ENCODING) {
        None | Some("" | "identity" | "aws-chunked") => Ok(()),
        Some(other) => {
            Err(Error::unsupported(format!("the server sends the file only as {other}")))
        }
    }
}

/// The error for a status that refuses a request.
pub(super) fn status_error(status: StatusCode) -> Error {
    let why = format!("the server answered {status}");
    match status.as_u16() {
        404 | 410 => Error::not_found(why),
        401 | 403 | 407 | 451 => Error::denied(why),
        _ => network_error(why),
    }
}
