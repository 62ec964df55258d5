//! What a read may reach, and with which credentials.
//!
//! The methods here open what the caller chose, and check nothing. Those that open a dataset's
//! links are in `trust`.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::file_check::FileCheck;
use super::folder::Folder;
use super::found::FileOrFolder;
use super::own_files::OwnFiles;
use super::root::DatasetRoot;
use crate::base::{Cancel, Error, Limits, Result};
use crate::blob::{Access, Blob, Location, Repo, Token, location, redacted};
use crate::{archive, remote};

/// The settings that every read goes through: root, allowed prefixes, tokens and limits.
///
/// ```
/// use reelset::{Context, Token};
///
/// let context = Context::new().with_repo_token("acme/private", Token::Stored);
/// let clip = context.open("Cargo.toml")?; // or "hf://datasets/acme/private/clip.mp4"
/// assert_eq!(clip.read(0..1)?, "[");
/// # Ok::<(), reelset::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Context {
    /// Set while the context follows the links of a dataset.
    pub(super) root: Option<Arc<DatasetRoot>>,
    /// The prefixes that were given to [`allow`](Self::allow).
    pub(super) allowed: Vec<String>,
    access: Access,
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let allowed: Vec<_> = self.allowed.iter().map(|prefix| redacted(prefix)).collect();
        f.debug_struct("Context")
            .field("root", &self.root())
            .field("allowed", &allowed)
            .field("token", &self.access.tokens.general)
            .field("repo_tokens", &self.access.tokens.by_repo)
            .field("limits", &self.access.limits)
            .finish_non_exhaustive()
    }
}

impl Context {
    /// A context with no root, in which every path is the caller's own.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets a dataset's links be copied from under this path or URL.
    ///
    /// It also lets a remote dataset read another bucket with the user's credentials.
    #[must_use]
    pub fn allow(mut self, prefix: impl Into<String>) -> Self {
        self.allowed.push(prefix.into());
        self
    }

    /// This context, which also allows the prefixes that `other` does.
    pub(crate) fn allowing_as(&self, other: &Self) -> Self {
        let mut context = self.clone();
        context.allowed.extend_from_slice(&other.allowed);
        context
    }

    /// Sets the token for the Hub.
    #[must_use]
    pub fn with_token(mut self, token: Token) -> Self {
        self.access.tokens.general = token;
        self
    }

    /// Sets the token for one repo, such as `acme/kitchen`.
    #[must_use]
    pub fn with_repo_token(mut self, repo: impl Into<String>, token: Token) -> Self {
        self.access.tokens.by_repo.insert(repo.into(), token);
        self
    }

    /// Sets the limits.
    #[must_use]
    pub fn with_limits(mut self, limits: Limits) -> Self {
        self.access.limits = limits;
        self
    }

    /// Sets the flag that stops long work.
    #[must_use]
    pub fn with_cancel(mut self, cancel: Cancel) -> Self {
        self.access.cancel = cancel;
        self
    }

    /// The limits in force.
    pub fn limits(&self) -> &Limits {
        &self.access.limits
    }

    pub(crate) fn cancel(&self) -> &Cancel {
        &self.access.cancel
    }

    pub(crate) fn access(&self) -> &Access {
        &self.access
    }

    /// Treats cells' links as those of the dataset in the folder `root`, a path or URL.
    ///
    /// Relative links resolve against it, and the rules for somebody else's data apply.
    pub fn with_root(self, root: impl AsRef<Path>) -> Result<Self> {
        match self.find(location(root.as_ref())?)? {
            FileOrFolder::Folder(folder) | FileOrFolder::File { folder, .. } => {
                Ok(self.rooted(folder))
            }
        }
    }

    /// The context for the links of the dataset in `root`, which is somebody else's data.
    pub(crate) fn rooted(&self, root: Folder) -> Self {
        Self { root: Some(Arc::new(DatasetRoot::new(root, OwnFiles::default()))), ..self.clone() }
    }

    /// As [`rooted`](Self::rooted). A link to one of the files `names` fails once that has changed,
    /// and one into the branch `pushed_to` leads into `root`.
    pub(crate) fn rooted_with_files(
        &self,
        root: Folder,
        names: &[String],
        checks: &BTreeMap<String, FileCheck>,
        pushed_to: Option<&str>,
    ) -> Result<Self> {
        let own_files = OwnFiles::note(&root, names, checks, self.cancel())?;
        let root = DatasetRoot::new(root, own_files).pushed_to(pushed_to);
        Ok(Self { root: Some(Arc::new(root)), ..self.clone() })
    }

    /// The context in which every path is the caller's own again.
    pub(crate) fn unrooted(&self) -> Self {
        Self { root: None, ..self.clone() }
    }

    pub(crate) fn root(&self) -> Option<&Folder> {
        self.root.as_ref().map(|root| &root.folder)
    }

    /// Opens a path or URL that the caller chose.
    pub fn open(&self, source: impl AsRef<Path>) -> Result<Blob> {
        let Some(text) = source.as_ref().to_str() else { return Blob::from_file(source) };
        self.open_location(&Location::parse(text)?, &|outer| self.open_outer(outer))
    }

    /// Opens the last link of a chain with `open_outer`, and the members within it from there.
    pub(super) fn open_location(
        &self,
        location: &Location,
        open_outer: &dyn Fn(&Location) -> Result<Blob>,
    ) -> Result<Blob> {
        let Location::Member { name, archive, .. } = location else { return open_outer(location) };
        let archive =
            archive::Archive::shared(self.open_location(archive, open_outer)?, &self.access)?;
        let member = archive.open(name).map_err(|error| error.in_file(location))?;
        Ok(member.with_name(location.to_string()))
    }

    /// Opens a file that lies in no archive.
    pub(super) fn open_outer(&self, location: &Location) -> Result<Blob> {
        match location {
            Location::Local(path) => Blob::from_file(path),
            _ => remote::open(location, &self.access),
        }
    }

    /// Finds what lies at a path or URL that the caller chose. A repo is pinned to a commit.
    pub(crate) fn find(&self, location: &str) -> Result<FileOrFolder> {
        self.find_at(location, None)
    }

    /// As [`find`](Self::find), at a revision of a Hub repo.
    pub(crate) fn find_at(&self, text: &str, revision: Option<&str>) -> Result<FileOrFolder> {
        FileOrFolder::at(&Self::location_at(text, revision)?, self)
    }

    /// As [`find_at`](Self::find_at), but a place on a server is taken for a folder, and not listed.
    pub(crate) fn find_folder(&self, text: &str, revision: Option<&str>) -> Result<FileOrFolder> {
        FileOrFolder::folder_at(&Self::location_at(text, revision)?, self)
    }

    fn location_at(text: &str, revision: Option<&str>) -> Result<Location> {
        let mut location = Location::parse(text)?;
        if let Some(revision) = revision {
            let Location::Hub { repo, .. } = location.outer_mut() else {
                return Err(Error::invalid("only a Hub repo has revisions").in_file(redacted(text)));
            };
            // A URL that names no revision is parsed as `main`.
            if repo.revision != revision && repo.revision != "main" {
                let why = format!("the URL names another revision than {revision:?}");
                return Err(Error::invalid(why).in_file(redacted(text)));
            }
            let (owner, name) = repo.id.split_once('/').unwrap_or_default();
            *repo = Repo::new(repo.kind, owner, name, revision)?;
        }
        Ok(location)
    }
}
