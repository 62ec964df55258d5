//! Leaving out of a listing the keys that `object_store` cannot name.
//!
//! A store takes any text as a key, such as `logs//a.txt`. The crate fails a whole listing for one
//! such key, so they are cut out of the XML before it sees them, with a warning.

use object_store::path::Path;
use regex::{Captures, Regex};

use crate::remote::outage::warn_seldom;

/// Each kind of item in a listing of S3, Google Cloud Storage or Azure, and the element with its
/// name.
const ITEMS: [(&str, &str); 4] =
    [("Contents", "Key"), ("CommonPrefixes", "Prefix"), ("Blob", "Name"), ("BlobPrefix", "Name")];
/// How XML spells a control character.
const CONTROL: &str = r"(?i)&#(x0*(1?[0-9a-f]|7f)|0*([12]?[0-9]|3[01]|127));";

pub(super) fn without_odd_keys(mut xml: String) -> String {
    // They are compiled each time, because a forked child could wait for ever on a lazy static.
    let compile = |pattern: &str| Regex::new(pattern).expect("the pattern is valid");
    let control = compile(CONTROL);
    let mut left_out = Vec::new();
    for (item, name) in ITEMS {
        if !xml.contains(&format!("<{item}>")) {
            continue;
        }
        let (open, close) = (format!("<{name}>"), format!("</{name}>"));
        let keep_or_cut = |found: &Captures| {
            let key = found[0].split_once(&open).and_then(|(_, rest)| rest.split_once(&close));
            match key {
                Some((key, _))
                    if key.starts_with('/')
                        || Path::parse(key).is_err()
                        || control.is_match(key) =>
                {
                    left_out.push(key.to_owned());
                    String::new()
                }
                _ => found[0].to_owned(),
            }
        };
        let items = compile(&format!("(?s)<{item}>.*?</{item}>"));
        xml = items.replace_all(&xml, keep_or_cut).into_owned();
    }
    if let [first, rest @ ..] = &left_out[..] {
        let more =
            if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        warn_seldom(
            ("odd keys", first),
            format_args!(
                "a key with an empty part, a . or .. part, or a control character cannot be read, \
                 and is left out: {first}{more}"
            ),
        );
    }
    xml
}
