//! What a read may reach, and with which credentials.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use super::folder::{Folder, Found};
use super::window::Blob;
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::parallel::Cancel;

/// Which token goes to the Hub.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Token {
    /// The stored token if there is one, as `huggingface_hub` would send.
    #[default]
    Implicit,
    /// The stored token; an error if there is none.
    Stored,
    /// No token, even if one is stored.
    Anonymous,
    /// This token.
    Explicit(String),
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Implicit => "Implicit",
            Self::Stored => "Stored",
            Self::Anonymous => "Anonymous",
            Self::Explicit(_) => "Explicit(..)",
        })
    }
}

/// The settings that every read goes through: root, allowed places, tokens and limits.
#[derive(Clone, Debug, Default)]
pub struct Context {
    root: Option<Folder>,
    allowed: Vec<String>,
    token: Token,
    repo_tokens: BTreeMap<String, Token>,
    limits: Limits,
    cancel: Cancel,
}

impl Context {
    /// A context with no root, in which every path is the caller's own.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets a dataset's links be copied from under this path or URL.
    #[must_use]
    pub fn allow(mut self, prefix: impl Into<String>) -> Self {
        self.allowed.push(prefix.into());
        self
    }

    /// Sets the token for the Hub.
    #[must_use]
    pub fn with_token(mut self, token: Token) -> Self {
        self.token = token;
        self
    }

    /// Sets the token for one repo, such as `acme/kitchen`.
    #[must_use]
    pub fn with_repo_token(mut self, repo: impl Into<String>, token: Token) -> Self {
        self.repo_tokens.insert(repo.into(), token);
        self
    }

    /// Sets the limits.
    #[must_use]
    pub fn with_limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Sets the flag that stops long work.
    #[must_use]
    pub fn with_cancel(mut self, cancel: Cancel) -> Self {
        self.cancel = cancel;
        self
    }

    /// The limits in force.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    pub(crate) fn cancel(&self) -> &Cancel {
        &self.cancel
    }

    /// The context for the links of the dataset in `root`, which is somebody else's data.
    pub(crate) fn rooted(&self, root: Folder) -> Self {
        Self { root: Some(root), ..self.clone() }
    }

    /// Opens a path or URL that the caller chose.
    pub fn open(&self, location: &str) -> Result<Blob> {
        Blob::from_file(location)
    }

    /// Finds what lies at a path or URL that the caller chose.
    pub(crate) fn find(&self, location: &str) -> Result<Found> {
        let path = std::path::absolute(location)?;
        if path.is_dir() {
            return Ok(Found::Folder(Folder::local(&path)?));
        }
        let blob = Blob::from_file(location)?;
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Found::File { blob, folder: Folder::local(path.parent().unwrap_or(&path))?, name })
    }

    /// A cell's link, checked and made absolute.
    pub(crate) fn resolve_link(&self, link: &str) -> Result<String> {
        let root = self.root.as_ref().and_then(Folder::local_path).unwrap_or(Path::new(""));
        Ok(std::path::absolute(root.join(link))?.to_string_lossy().into_owned())
    }

    /// Opens a cell's link to decode it.
    pub(crate) fn open_link(&self, link: &str) -> Result<Blob> {
        self.open(&self.resolve_link(link)?)
    }

    /// Opens a cell's link to copy it, which outside the root needs [`allow`](Self::allow).
    pub(crate) fn open_link_to_copy(&self, link: &str) -> Result<Blob> {
        let blob = self.open_link(link)?;
        let Some(root) = self.root.as_ref().and_then(Folder::local_path) else { return Ok(blob) };
        let real = root.join(link).canonicalize()?;
        let mut places = self.allowed.iter().map(PathBuf::from).chain([root.to_owned()]);
        if places.any(|place| place.canonicalize().is_ok_and(|place| real.starts_with(place))) {
            return Ok(blob);
        }
        let folder = real.parent().unwrap_or(&real).display();
        Err(Error::denied(format!("it lies outside the dataset; add --allow {folder}"))
            .in_file(link))
    }
}
