//! The errors of `object_store` as ours.
//!
//! The crate has no variant for several causes, such as a missing bucket or a refused listing, so
//! those are told by its message.

use std::sync::LazyLock;

use object_store::Error::{
    AlreadyExists, NotFound, PermissionDenied, Precondition, Unauthenticated,
};
use regex::Regex;

use crate::base::{Error, ErrorKind};
use crate::remote::{network_error, no_such_file};

pub(in crate::remote) fn store_error(error: object_store::Error) -> Error {
    if matches!(error, AlreadyExists { .. } | Precondition { .. }) {
        return Error::new(ErrorKind::AlreadyExists, "the file is already there");
    }
    let why = redacted_message(&error);
    if why.contains("NoSuchBucket") {
        return Error::not_found("there is no such bucket");
    }
    if matches!(error, NotFound { .. }) || why.contains("status code: 404") {
        return no_such_file();
    }
    if matches!(error, PermissionDenied { .. } | Unauthenticated { .. })
        || why.contains("status code: 401")
        || why.contains("status code: 403")
    {
        return Error::denied(
            "the store refused access; check the credentials in its variables, such as AWS_ACCESS_KEY_ID",
        );
    }
    // With no credentials in its variables, the crate asks EC2's metadata service at this path.
    if why.contains("/latest/api/token") {
        return Error::denied(
            "no credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_SKIP_SIGNATURE=true for a public bucket",
        );
    }
    network_error(why)
}

/// An error's message on one line. A URL's query may be a signature, and the response's XML may
/// quote one, so the query is left out and the XML is cut down to its `Code`.
pub(super) fn redacted_message(error: &object_store::Error) -> String {
    static QUERY_OR_XML: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?s)\?[^\s)]+|<.*?(<Code>(\w+)<.*|$)").ok());
    let Some(query_or_xml) = &*QUERY_OR_XML else { return String::new() };
    let message = error.to_string();
    let message = query_or_xml.replace_all(&message, "$2");
    message.split_whitespace().collect::<Vec<_>>().join(" ")
}
