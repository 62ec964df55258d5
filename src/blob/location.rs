//! Paths, URLs and chains of archives, parsed once so that every rule sees the same location.
//!
//! Parsing gives each location one form: other names of a scheme are replaced, `.` and `..` in
//! remote names are worked out, and a web address on the Hub becomes its `hf://` URL.
//! [`Location::text`] parses to the same location again, while `Display` is for messages.

use std::fmt;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use url::Url;

use super::environment::{HUB_ORIGINS, hub_endpoint};
use super::names::{join_names, member_name};
use super::url_text::{http_link_start, redacted, split_scheme, without_secrets};
use crate::base::{Error, Result};

const MAX_NESTED_ARCHIVES: usize = 16;
const SCHEMES: &str = "hf, http, https, s3, gs, az, abfs, file, zip and tar";

/// Where a file or folder lies. `Display` and `Debug` leave out what a URL may hold of secrets.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Location {
    Local(PathBuf),
    Hub {
        repo: Repo,
        path: String,
    },
    Http(Url),
    Store {
        bucket: Bucket,
        key: String,
    },
    /// A file or folder in an archive. `scheme` is `zip` or `tar`.
    Member {
        scheme: &'static str,
        name: String,
        archive: Box<Location>,
    },
}

/// A repo of the Hub at one revision.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Repo {
    /// `datasets`, `models` or `spaces`.
    pub(crate) kind: &'static str,
    /// `OWNER/NAME`.
    pub(crate) id: String,
    pub(crate) revision: String,
}

/// A bucket of an object store, which Azure calls a container.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Bucket {
    /// `s3`, `gs` or `az`.
    pub(crate) scheme: &'static str,
    /// On Azure it may name the account too, as `CONTAINER@ACCOUNT.dfs.core.windows.net`.
    pub(crate) name: String,
}

impl Bucket {
    /// The container and the account, if the name is Azure's long form.
    pub(crate) fn container_and_account(&self) -> Option<(&str, &str)> {
        let (container, host) = self.name.split_once('@').filter(|_| self.scheme == "az")?;
        let (account, "dfs.core.windows.net" | "blob.core.windows.net") = host.split_once('.')?
        else {
            return None;
        };
        (is_plain_name(container) && is_plain_name(account)).then_some((container, account))
    }
}

/// A path or URL as the text that is parsed.
pub(crate) fn location(path: &Path) -> Result<&str> {
    path.to_str()
        .ok_or_else(|| Error::invalid("the path is not valid Unicode").in_file(path.display()))
}

/// `name` under `base`, which it may not leave.
fn join_inside(base: &str, name: &str) -> Result<String> {
    join_names(base, name)
        .ok_or_else(|| Error::denied("the path climbs out of its repo, bucket, site or archive"))
}

fn percent_decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn is_plain_name(name: &str) -> bool {
    name.contains(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

impl Location {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        Self::parse_chain(text, MAX_NESTED_ARCHIVES).map_err(|error| error.in_file(redacted(text)))
    }

    fn parse_chain(text: &str, links_left: usize) -> Result<Self> {
        if text.is_empty() {
            return Err(Error::invalid("the path is empty"));
        }
        let Some((scheme, rest)) = split_scheme(text) else {
            // Such as fsspec's `simplecache::URL`. As a path, its secrets would be shown.
            if http_link_start(text).is_some() {
                return Err(Error::unsupported("a chain's links can be only zip:// and tar://"));
            }
            return Ok(Self::Local(text.into()));
        };
        match &*scheme {
            "zip" => Self::parse_member("zip", rest, links_left),
            "tar" => Self::parse_member("tar", rest, links_left),
            "file" => Ok(Self::Local(file_path(rest))),
            "hf" => Self::parse_hub(rest),
            "http" | "https" => Self::parse_http(text),
            "s3" | "s3a" => Self::parse_store("s3", rest),
            "gs" | "gcs" => Self::parse_store("gs", rest),
            "az" | "azure" | "abfs" | "abfss" => Self::parse_store("az", rest),
            _ => Err(Error::unsupported(format!("the schemes are {SCHEMES}, not {scheme}"))),
        }
    }

    /// `text` is `MEMBER::ARCHIVE`.
    fn parse_member(scheme: &'static str, text: &str, links_left: usize) -> Result<Self> {
        let Some((name, archive)) = text.split_once("::") else {
            return Err(Error::invalid(format!("write it as {scheme}://MEMBER::ARCHIVE")));
        };
        if links_left == 0 {
            return Err(Error::invalid(format!("more than {MAX_NESTED_ARCHIVES} nested archives")));
        }
        let archive = Self::parse_chain(archive, links_left - 1)?;
        Ok(Self::Member { scheme, name: member_name(name), archive: Box::new(archive) })
    }

    /// `text` is `[KIND/]OWNER/NAME[@REVISION][/PATH]`.
    fn parse_hub(text: &str) -> Result<Self> {
        if text.starts_with("buckets/") {
            return Err(Error::unsupported("the Hub's buckets cannot be read, only its repos"));
        }
        let (kind, rest) = split_kind(text);
        let (owner, rest) = split_first_part(rest);
        let (name, rest) = rest.split_at(rest.find(['@', '/']).unwrap_or(rest.len()));
        let (revision, path) = match rest.strip_prefix('@') {
            Some(rest) => split_revision(rest),
            None => ("main", rest),
        };
        let repo = Repo::new(kind, owner, name, &percent_decoded(revision))?;
        Ok(Self::Hub { repo, path: join_inside("", path)? })
    }

    fn parse_http(text: &str) -> Result<Self> {
        let url = Url::parse(text).map_err(|why| Error::invalid(format!("not a URL: {why}")))?;
        for endpoint in HUB_ORIGINS.into_iter().chain([&*hub_endpoint()]) {
            if let Ok(hub) = Url::parse(endpoint)
                && hub.origin() == url.origin()
                && let Some(page) = url.path().strip_prefix(hub.path().trim_end_matches('/'))
                && let Some(location) = Self::parse_hub_page(page)
            {
                return Ok(location);
            }
        }
        Ok(Self::Http(url))
    }

    /// A `resolve` URL, or the page of a dataset, folder or file.
    fn parse_hub_page(path: &str) -> Option<Self> {
        let (kind, rest) = split_kind(path.strip_prefix('/')?);
        let (owner, rest) = split_first_part(rest);
        let (name, rest) = split_first_part(rest);
        let (revision, path) = match rest.split_once('/') {
            Some(("resolve" | "blob" | "tree", rest)) => split_revision(rest),
            None if rest.is_empty() && kind == "datasets" => ("main", ""),
            _ => return None,
        };
        let repo = Repo::new(kind, owner, name, &percent_decoded(revision)).ok()?;
        Some(Self::Hub { repo, path: join_names("", &percent_decoded(path))? })
    }

    fn parse_store(scheme: &'static str, text: &str) -> Result<Self> {
        let (name, key) = split_first_part(text);
        let bucket = Bucket { scheme, name: name.into() };
        if !is_plain_name(name) && bucket.container_and_account().is_none() {
            return Err(Error::invalid(format!("write it as {scheme}://BUCKET/PATH")));
        }
        Ok(Self::Store { bucket, key: join_inside("", key)? })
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

    /// The location that a relative name means in this folder. `..` gives the folder around it.
    pub(crate) fn join(&self, relative: &str) -> Result<Self> {
        let mut joined = self.clone();
        match &mut joined {
            Self::Local(path) => path.push(relative),
            Self::Hub { path: name, .. }
            | Self::Store { key: name, .. }
            | Self::Member { name, .. } => {
                *name = join_inside(name, relative)?;
            }
            Self::Http(url) => {
                let path = join_inside(&percent_decoded(url.path()), relative)?;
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
            Self::Http(url) => percent_decoded(url.path()),
        };
        Ok((self.join("..")?, path.rsplit('/').next().unwrap_or_default().to_owned()))
    }

    /// The text that parses to this location again, secrets included.
    pub(crate) fn text(&self) -> String {
        match self {
            Self::Local(path) => path.to_string_lossy().into_owned(),
            Self::Hub { repo: Repo { kind, id, revision }, path } => {
                let revision = revision.replace('%', "%25").replace('/', "%2F");
                let kind = if *kind == "models" { String::new() } else { format!("{kind}/") };
                format!("hf://{kind}{id}@{revision}{}", with_leading_slash(path))
            }
            Self::Http(url) => url.to_string(),
            Self::Store { bucket, key } => {
                format!("{}://{}{}", bucket.scheme, bucket.name, with_leading_slash(key))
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

/// A repo's kind, and what follows it. A model's URL need not name its kind.
fn split_kind(text: &str) -> (&'static str, &str) {
    for kind in ["datasets", "models", "spaces"] {
        if let Some((first, rest)) = text.split_once('/')
            && first == kind
        {
            return (kind, rest);
        }
    }
    ("models", text)
}

/// What comes before the first slash, and what comes after it.
fn split_first_part(text: &str) -> (&str, &str) {
    text.split_once('/').unwrap_or((text, ""))
}

/// A revision, and the path that follows it. Only the Hub's own refs may have bare slashes.
fn split_revision(text: &str) -> (&str, &str) {
    let is_ref = text.starts_with("refs/convert/") || text.starts_with("refs/pr/");
    let own_slashes = if is_ref { 2 } else { 0 };
    match text.match_indices('/').nth(own_slashes) {
        Some((end, _)) => text.split_at(end),
        None => (text, ""),
    }
}

fn with_leading_slash(path: &str) -> String {
    if path.is_empty() { String::new() } else { format!("/{path}") }
}

/// The path that follows `file://`. Browsers and `pathlib` percent-encode it; fsspec does not.
fn file_path(text: &str) -> PathBuf {
    let text = match text.strip_prefix("localhost") {
        Some(path) if path.starts_with('/') => path,
        _ => text,
    };
    let is_encoded = text.contains('%') && !Path::new(text).exists();
    if is_encoded { percent_decoded(text).into() } else { text.into() }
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
            ("abfss://c@a.dfs.core.windows.net/x", "az://c@a.dfs.core.windows.net/x"),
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
