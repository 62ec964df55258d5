//! The errors of `object_store` as ours.
//!
//! The crate has no variant for several causes, such as a missing bucket or a refused listing, so
//! those are told by the status and the error code of the last response. Its wording decides
//! nothing.

use object_store::Error::{
    AlreadyExists, NotFound, PermissionDenied, Precondition, Unauthenticated,
};
use regex::Regex;

use super::observe::{Answer, observe};
use crate::base::{Blame, Error, ErrorKind, Result};
use crate::remote::{file_changed, network_error, no_such_file};

const EXPIRED: [&str; 2] = ["ExpiredToken", "TokenRefreshRequired"];
/// The codes by which a store says that it does not know the caller, whatever was asked for.
const NOT_RECOGNISED: [&str; 5] = [
    "InvalidAccessKeyId",
    "SignatureDoesNotMatch",
    "InvalidToken",
    "AuthenticationFailed",
    "InvalidAuthenticationInfo",
];
const REFUSED: &str =
    "the store refused access; check the credentials in its variables, such as AWS_ACCESS_KEY_ID";

/// Runs one call of the crate, and turns its error into ours.
pub(in crate::remote) async fn store_call<T>(
    call: impl Future<Output = object_store::Result<T>>,
) -> Result<T> {
    let (result, answer) = observe(call).await;
    result.map_err(|error| store_error(&error, &answer))
}

pub(super) fn store_error(error: &object_store::Error, answer: &Answer) -> Error {
    if let Some(ours) = cause_of_ours(error) {
        return ours.clone();
    }
    let refuse = |why: &str| Error::denied(why).blamed_on(Blame::Credentials);
    // The crate asks there only if nothing else has given credentials. A busy one is an outage.
    if answer.is_from_metadata_service && !matches!(answer.status, Some(408 | 429 | 500..=599)) {
        return refuse(
            "no credentials were found; set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_SKIP_SIGNATURE=true for a public bucket",
        );
    }
    let code = answer.error_code().unwrap_or_default();
    if matches!(answer.status, Some(400..500)) && EXPIRED.contains(&code) {
        return refuse("the credentials have expired; log in again, or renew AWS_SESSION_TOKEN");
    }
    if answer.status == Some(401)
        || (matches!(answer.status, Some(400..500)) && NOT_RECOGNISED.contains(&code))
    {
        return refuse(REFUSED);
    }
    let is_bucket_missing =
        matches!(answer.error_code(), Some("NoSuchBucket" | "ContainerNotFound"));
    match (error, answer.status) {
        (_, Some(404)) if is_bucket_missing => Error::not_found("there is no such bucket"),
        (AlreadyExists { .. } | Precondition { .. }, _) => already_there(),
        (NotFound { .. }, _) | (_, Some(404)) => no_such_file(),
        (PermissionDenied { .. } | Unauthenticated { .. }, _) | (_, Some(403)) => {
            Error::denied(REFUSED)
        }
        // Only ranges within an object are asked for, so a shorter one has replaced it.
        (_, Some(416)) => file_changed(),
        _ if answer.is_not_implemented() => {
            network_error("the store does not implement this request")
        }
        (_, None | Some(408 | 429 | 500..=599)) => {
            network_error(redacted_message(error)).blamed_on(Blame::Outage)
        }
        _ => network_error(redacted_message(error)),
    }
}

pub(super) fn already_there() -> Error {
    Error::new(ErrorKind::AlreadyExists, "the file is already there")
}

/// The error of one of our providers of credentials, if that is what the crate passes on.
fn cause_of_ours(error: &object_store::Error) -> Option<&Error> {
    let mut cause: &(dyn std::error::Error + 'static) = error;
    loop {
        cause = cause.source()?;
        if let Some(ours) = cause.downcast_ref() {
            return Some(ours);
        }
    }
}

/// An error's message on one line. A URL's query may be a signature, and the response's XML may
/// quote one, so the query is left out and the XML is cut down to its `Code`.
pub(super) fn redacted_message(error: &object_store::Error) -> String {
    // It is compiled each time, because a forked child could wait for ever on a lazy static.
    let query_or_xml =
        Regex::new(r"(?s)\?[^\s)]+|<.*?(<Code>(\w+)<.*|$)").expect("the pattern is valid");
    let message = error.to_string();
    let message = query_or_xml.replace_all(&message, "$2");
    message.split_whitespace().collect::<Vec<_>>().join(" ")
}
