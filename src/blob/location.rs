//! Paths, URLs and chains of archives, parsed once so that every rule sees the same place.

use std::fmt;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use url::Url;

use super::environment::{PUBLIC_HUB, hub_endpoint};
use crate::base::{Error, Result};

const LONGEST_CHAIN: usize = 16;
const SCHEMES: &str = "hf, http, https, s3, gs, az, file, zip and tar";

/// Where a file or folder lies. `Display` and `Debug` leave out what a URL may hold of secrets.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Location {
    Local(PathBuf),
    Hub { repo: Repo, path: String },
    Http(Url),
    Store { bucket: Bucket, key: String },
    Member { scheme: &'static str, name: String, archive: Box<Location> },
}

/// A repo of the Hub at one revision.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Repo {
    /// `datasets`, `models` or `spaces`.
    pub(crate) kind: &'static str,
    pub(crate) id: String,
    pub(crate) revision: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Bucket {
    /// `s3`, `gs` or `az`.
    pub(crate) scheme: &'static str,
    pub(crate) name: String,
}

/// A path or URL as the text that is parsed.
pub(crate) fn location(path: &Path) -> Result<&str> {
    path.to_str()
        .ok_or_else(|| Error::invalid("the path is not valid Unicode").in_file(path.display()))
}

/// Whether `text` starts with a scheme, and so is not a plain path.
pub(crate) fn is_url(text: &str) -> bool {
    split_scheme(text).is_some()
}

/// A path or URL as a message may show it: with no password and no signature.
pub(crate) fn redacted(text: &str) -> String {
    if let Some((links, url)) = split_at_web_link(text) {
        return format!("{links}{}", without_secrets(url));
    }
    if let Some((link, rest)) = text.split_once("::").filter(|(link, _)| is_member(link)) {
        let (middle, outer) = rest.rsplit_once("::").filter(|_| is_member(rest)).unzip();
        let middle = middle.map_or(String::new(), |middle| format!("{middle}::"));
        return format!("{link}::{middle}{}", without_secrets(outer.unwrap_or(rest)));
    }
    without_secrets(text)
}

/// What comes before the first web address of a chain, of whatever links, and that address.
fn split_at_web_link(text: &str) -> Option<(&str, &str)> {
    let is_web = |link: &str| {
        let starts =
            |with: &str| link.get(..with.len()).is_some_and(|s| s.eq_ignore_ascii_case(with));
        starts("http://") || starts("https://")
    };
    let mut starts = std::iter::once(0).chain(text.match_indices("::").map(|(at, _)| at + 2));
    starts.find(|at| is_web(&text[*at..])).map(|at| text.split_at(at))
}

fn is_member(text: &str) -> bool {
    split_scheme(text).is_some_and(|(scheme, _)| matches!(&*scheme, "zip" | "tar"))
}

fn without_secrets(text: &str) -> String {
    match split_scheme(text) {
        Some((scheme, rest)) if !matches!(&*scheme, "hf" | "file") => {
            let rest = rest.split(['?', '#']).next().unwrap_or(rest);
            let host = &rest[..rest.find('/').unwrap_or(rest.len())];
            format!("{scheme}://{}", &rest[host.rfind('@').map_or(0, |at| at + 1)..])
        }
        _ => text.to_owned(),
    }
}

fn split_scheme(text: &str) -> Option<(String, &str)> {
    let (scheme, rest) = text.split_once("://")?;
    let is_scheme = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
        && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    is_scheme.then(|| (scheme.to_ascii_lowercase(), rest))
}

/// `name` under `base`, with `.` and `..` worked out. `None` if it climbs above the top.
pub(crate) fn join_names(base: &str, name: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in base.split('/').chain(name.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            part => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

/// An archive member's name in one spelling. One that climbs out stays as it is: it is only a key.
pub(crate) fn member_name(name: &str) -> String {
    join_names("", name).unwrap_or_else(|| name.to_owned())
}

fn inside(base: &str, name: &str) -> Result<String> {
    join_names(base, name)
        .ok_or_else(|| Error::denied("the path climbs out of its repo, bucket, site or archive"))
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn is_plain_name(name: &str) -> bool {
    name.contains(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

impl Location {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        Self::parse_chain(text, LONGEST_CHAIN).map_err(|error| error.in_file(redacted(text)))
    }

    fn parse_chain(text: &str, links_left: usize) -> Result<Self> {
        if text.is_empty() {
            return Err(Error::invalid("the path is empty"));
        }
        let Some((scheme, rest)) = split_scheme(text) else {
            // Such as fsspec's `simplecache::URL`. As a path, its secrets would be shown.
            if split_at_web_link(text).is_some() {
                return Err(Error::unsupported("a chain's links can be only zip:// and tar://"));
            }
            return Ok(Self::Local(text.into()));
        };
        let member = |scheme| {
            let form = || Error::invalid(format!("write it as {scheme}://MEMBER::ARCHIVE"));
            let (name, archive) = rest.split_once("::").ok_or_else(form)?;
            let too_long = || Error::invalid(format!("more than {LONGEST_CHAIN} nested archives"));
            let archive =
                Self::parse_chain(archive, links_left.checked_sub(1).ok_or_else(too_long)?)?;
            Ok(Self::Member { scheme, name: member_name(name), archive: Box::new(archive) })
        };
        match &*scheme {
            "zip" => member("zip"),
            "tar" => member("tar"),
            "file" => Ok(Self::Local(file_path(rest))),
            "hf" => Self::in_hub(rest),
            "http" | "https" => Self::on_web(text),
            "s3" | "s3a" => Self::in_store("s3", rest),
            "gs" | "gcs" => Self::in_store("gs", rest),
            "az" | "azure" => Self::in_store("az", rest),
            _ => Err(Error::unsupported(format!("the schemes are {SCHEMES}, not {scheme}"))),
        }
    }

    fn in_hub(text: &str) -> Result<Self> {
        if text.starts_with("buckets/") {
            return Err(Error::unsupported("the Hub's buckets cannot be read, only its repos"));
        }
        let (kind, owner, rest) = split_owner(text);
        let (name, rest) = rest.split_at(rest.find(['@', '/']).unwrap_or(rest.len()));
        let (revision, path) = rest.strip_prefix('@').map_or(("main", rest), split_revision);
        let repo = Repo::new(kind, owner, name, &decoded(revision))?;
        Ok(Self::Hub { repo, path: inside("", path)? })
    }

    fn on_web(text: &str) -> Result<Self> {
        let url = Url::parse(text).map_err(|why| Error::invalid(format!("not a URL: {why}")))?;
        let on_hub = [&*hub_endpoint(), PUBLIC_HUB, "https://hf.co"].into_iter().find_map(|hub| {
            let hub = Url::parse(hub).ok().filter(|hub| hub.origin() == url.origin())?;
            Self::on_hub_site(url.path().strip_prefix(hub.path().trim_end_matches('/'))?)
        });
        Ok(on_hub.unwrap_or(Self::Http(url)))
    }

    /// A `resolve` URL, or the page of a dataset, folder or file.
    fn on_hub_site(path: &str) -> Option<Self> {
        let (kind, owner, rest) = split_owner(path.strip_prefix('/')?);
        let (name, rest) = rest.split_once('/').unwrap_or((rest, ""));
        let (revision, path) = match rest.split_once('/') {
            Some(("resolve" | "blob" | "tree", rest)) => split_revision(rest),
            None if rest.is_empty() && kind == "datasets" => ("main", ""),
            _ => return None,
        };
        let repo = Repo::new(kind, owner, name, &decoded(revision)).ok()?;
        Some(Self::Hub { repo, path: join_names("", &decoded(path))? })
    }

    fn in_store(scheme: &'static str, text: &str) -> Result<Self> {
        let (name, key) = text.split_once('/').unwrap_or((text, ""));
        if !is_plain_name(name) {
            return Err(Error::invalid(format!("write it as {scheme}://BUCKET/PATH")));
        }
        Ok(Self::Store { bucket: Bucket { scheme, name: name.into() }, key: inside("", key)? })
    }

    /// The last link of a chain: the file that holds the others.
    pub(crate) fn outer(&self) -> &Self {
        match self {
            Self::Member { archive, .. } => archive.outer(),
            _ => self,
        }
    }

    pub(crate) fn outer_mut(&mut self) -> &mut Self {
        match self {
            Self::Member { archive, .. } => archive.outer_mut(),
            _ => self,
        }
    }

    pub(crate) fn is_remote(&self) -> bool {
        !matches!(self.outer(), Self::Local(_))
    }

    /// The place that a relative name means in this folder. `..` gives the folder around it.
    pub(crate) fn join(&self, relative: &str) -> Result<Self> {
        let mut joined = self.clone();
        match &mut joined {
            Self::Local(path) => path.push(relative),
            Self::Hub { path: name, .. }
            | Self::Store { key: name, .. }
            | Self::Member { name, .. } => {
                *name = inside(name, relative)?;
            }
            Self::Http(url) => {
                let path = inside(&decoded(url.path()), relative)?;
                url.set_query(None);
                url.set_fragment(None);
                if let Ok(mut segments) = url.path_segments_mut() {
                    segments.clear().extend(path.split('/'));
                }
            }
        }
        Ok(joined)
    }

    /// The folder that holds this file, and the file's name in it.
    pub(crate) fn split(&self) -> Result<(Self, String)> {
        let path = match self {
            Self::Local(path) => {
                let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
                return Ok((Self::Local(path.parent().unwrap_or(path).into()), name));
            }
            Self::Hub { path: name, .. }
            | Self::Store { key: name, .. }
            | Self::Member { name, .. } => name.clone(),
            Self::Http(url) => decoded(url.path()),
        };
        Ok((self.join("..")?, path.rsplit('/').next().unwrap_or_default().to_owned()))
    }

    /// The text that parses to this place again, secrets included.
    pub(crate) fn text(&self) -> String {
        let slashed = |path: &str| if path.is_empty() { String::new() } else { format!("/{path}") };
        match self {
            Self::Local(path) => path.to_string_lossy().into_owned(),
            Self::Hub { repo: Repo { kind, id, revision }, path } => {
                let revision = revision.replace('%', "%25").replace('/', "%2F");
                let kind = if *kind == "models" { String::new() } else { format!("{kind}/") };
                format!("hf://{kind}{id}@{revision}{}", slashed(path))
            }
            Self::Http(url) => url.to_string(),
            Self::Store { bucket, key } => {
                format!("{}://{}{}", bucket.scheme, bucket.name, slashed(key))
            }
            Self::Member { scheme, name, archive } => {
                // A colon at the end would run into the two that follow.
                let end = if name.ends_with(':') { "/" } else { "" };
                format!("{scheme}://{name}{end}::{}", archive.text())
            }
        }
    }
}

impl Repo {
    pub(crate) fn new(kind: &'static str, owner: &str, name: &str, revision: &str) -> Result<Self> {
        if !is_plain_name(owner) || !is_plain_name(name) || matches!(revision, "" | "." | "..") {
            return Err(Error::invalid("write it as hf://datasets/OWNER/NAME[@REVISION]/PATH"));
        }
        Ok(Self { kind, id: format!("{owner}/{name}"), revision: revision.into() })
    }
}

/// A repo's kind, its owner, and what follows them.
fn split_owner(text: &str) -> (&'static str, &str, &str) {
    let (kind, rest) = ["datasets", "models", "spaces"]
        .into_iter()
        .find_map(|kind| Some((kind, text.strip_prefix(kind)?.strip_prefix('/')?)))
        .unwrap_or(("models", text));
    let (owner, rest) = rest.split_once('/').unwrap_or((rest, ""));
    (kind, owner, rest)
}

/// Only the Hub's own refs may have bare slashes.
fn split_revision(text: &str) -> (&str, &str) {
    let is_ref = text.starts_with("refs/convert/") || text.starts_with("refs/pr/");
    let end = text.match_indices('/').nth(if is_ref { 2 } else { 0 });
    text.split_at(end.map_or(text.len(), |(end, _)| end))
}

/// Browsers and `pathlib` percent-encode a `file://` URL; fsspec does not.
fn file_path(text: &str) -> PathBuf {
    let text = text.strip_prefix("localhost").filter(|rest| rest.starts_with('/')).unwrap_or(text);
    if text.contains('%') && !Path::new(text).exists() { decoded(text).into() } else { text.into() }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Http(url) => f.write_str(&without_secrets(url.as_str())),
            Self::Member { scheme, name, archive } => write!(f, "{scheme}://{name}::{archive}"),
            _ => f.write_str(&self.text()),
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_parse_to_one_form() {
        let cases = [
            ("hf://datasets/a/b", "hf://datasets/a/b@main"),
            ("HF://datasets/a/b@v1/x//./y%20.mp4", "hf://datasets/a/b@v1/x/y%20.mp4"),
            ("hf://datasets/a/b@refs/pr/3/x", "hf://datasets/a/b@refs%2Fpr%2F3/x"),
            ("hf://datasets/a/b@my%2Fbranch/x@y", "hf://datasets/a/b@my%2Fbranch/x@y"),
            ("hf://a/b/model.safetensors", "hf://a/b@main/model.safetensors"),
            ("https://huggingface.co/datasets/a/b", "hf://datasets/a/b@main"),
            (
                "https://huggingface.co/datasets/a/b/resolve/refs%2Fconvert%2Fparquet/x%20y?download=true",
                "hf://datasets/a/b@refs%2Fconvert%2Fparquet/x y",
            ),
            (
                "https://huggingface.co.example/datasets/a/b",
                "https://huggingface.co.example/datasets/a/b",
            ),
            ("s3a://bucket/a/../b/", "s3://bucket/b"),
            ("file:///tmp/a%20b", "/tmp/a b"),
            ("zip://./a.mp4::tar://v.zip::gcs://b/t.tar", "zip://a.mp4::tar://v.zip::gs://b/t.tar"),
            ("clips/a://b", "clips/a://b"),
            ("zip://a:/.::s3://b/c.zip", "zip://a:/::s3://b/c.zip"),
        ];
        for (given, form) in cases {
            let location = Location::parse(given).unwrap();
            assert_eq!(location.text(), form);
            assert_eq!(Location::parse(form).unwrap(), location);
        }
    }

    #[test]
    fn malformed_locations_are_refused() {
        let deep = "zip://a::".repeat(10_000) + "a.zip";
        let texts = ["", "hf://datasets/a", "hf://datasets/../api/x", "hf://datasets/a/b@../x"];
        let more =
            ["hf://datasets/a/b/../../x", "s3://", "s3://a@b/c", "zip://a", "ftp://a", &deep];
        for text in texts.into_iter().chain(more) {
            assert!(Location::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn secrets_stay_out_of_sight() {
        let url = "https://me:secret@host/v.zip?signature=secret";
        for text in [url.to_owned(), format!("zip://a::{url}"), format!("zip://a::tar://b::{url}")]
        {
            let location = Location::parse(&text).unwrap();
            assert_eq!(location.text(), text);
            assert_eq!(format!("{location:?}"), text.replace(url, "https://host/v.zip"));
            assert_eq!(redacted(&text), location.to_string());
        }
    }

    #[test]
    fn names_join_a_url_literally() {
        let folder = Location::parse("https://host/a%20b/?key=1").unwrap();
        assert_eq!(
            folder.join("%2e%2e/c?.mp4").unwrap().text(),
            "https://host/a%20b/%252e%252e/c%3F.mp4"
        );
        assert!(folder.join("../../c").is_err());
    }
}
