//! What must hold of any text that is given as a location.

use super::context::Context;
use super::folder::Folder;
use crate::blob::{Location, redacted};

/// Parses `text`, and follows it as a link of a remote dataset. Nothing is opened.
pub fn location(text: &str) {
    redacted(text);
    let Ok(parsed) = Location::parse(text) else { return };
    let _ = (parsed.to_string(), parsed.split(), parsed.join(text));
    if parsed.is_remote() {
        assert!(Location::parse(&parsed.text()).is_ok_and(|again| again.is_remote()));
    }
    for root in ["hf://datasets/a/b", "s3://bucket/folder", "zip://::https://example.invalid/a"] {
        let context = Context::new();
        let root = Location::parse(root).expect("a location");
        let context = context.rooted(Folder::remote(root, None, context.access()));
        if let Ok(link) = context.resolve_link(text) {
            let is_local = Location::parse(&link).is_ok_and(|link| !link.is_remote());
            assert!(!is_local, "a remote dataset named the local file {link:?}");
        }
    }
}
