//! The names of entries in the disk cache.
//!
//! Each name is a hash of a line of text. A cache outlives the program that filled it, and offline
//! reads have nothing else, so these texts are a stored format: they are spelled out here, and
//! depend on the name of no type or field.

use crate::blob::{Bucket, Repo, digest};

/// A file of the Hub, by the Hub's own hash of its content.
pub(super) fn hub_file(endpoint: &str, hash: &str, len: u64) -> u128 {
    digest(&format!("(({endpoint:?}, {hash:?}), {len})"))
}

/// What the Hub answered about `path` at one revision. `topic` is the question.
pub(super) fn hub_metadata(endpoint: &str, repo: &Repo, topic: &str, path: &str) -> u128 {
    let Repo { kind, id, revision } = repo;
    let repo = format!("Repo {{ kind: {kind:?}, id: {id:?}, revision: {revision:?} }}");
    digest(&format!("({endpoint:?}, {repo}, {topic:?}, {path:?})"))
}

/// A file on a web server, by its `ETag` and `Last-Modified` headers.
pub(super) fn http_file(url: &str, etag: Option<&str>, modified: Option<&str>, len: u64) -> u128 {
    let version = format!("Version {{ etag: {etag:?}, modified: {modified:?} }}");
    digest(&format!("(({url:?}, {version}), {len})"))
}

/// A bucket of one service. `address` holds the variables that say where that service is.
pub(super) fn bucket(bucket: &Bucket, address: &[&(String, String)]) -> u128 {
    let Bucket { scheme, name } = bucket;
    digest(&format!("(Bucket {{ scheme: {scheme:?}, name: {name:?} }}, {address:?})"))
}

/// One version of an object in a [`bucket`].
pub(super) fn object(bucket: u128, key: &str, version: &str, len: u64) -> u128 {
    digest(&format!("(({bucket}, {key:?}, {version:?}), {len})"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_those_of_the_first_release() {
        let hub = "https://hub.test/";
        let repo = Repo { kind: "datasets", id: "acme/kitchen".into(), revision: "main".into() };
        let address = ("AWS_ENDPOINT".to_owned(), "http://127.0.0.1:9".to_owned());
        let clips = bucket(&Bucket { scheme: "s3", name: "clips".into() }, &[&address]);
        assert_eq!(hub_file(hub, "0a1b", 7), 0x7ead70611a249465e3e25c7a3db3caaa);
        assert_eq!(
            hub_metadata(hub, &repo, "tree", "caf\u{e9} \"x\""),
            0x2612dff929142e5f4d4fa2cfeddb06c6
        );
        assert_eq!(
            http_file("https://a.test/b.mp4", Some("v1"), None, 7),
            0xc52121ef2d819a58961e8ce061d88c5d
        );
        assert_eq!(object(clips, "a/b.mp4", "v1", 7), 0xc6e595eab3e4a9954b1956114c08fb3f);
    }
}
