//! Writing to a branch of a repo on the Hub.
//!
//! A [`Branch`] is looked at, and made if it is missing. The Hub then says which files go into Git
//! itself and which into LFS. `lfs` sends the latter ahead, and `commit` makes one commit that holds
//! the former and points to the latter. Both name content by the hashes of `content`. Every request
//! goes through `request`, which retries it, so each must do no harm when it is repeated.

mod commit;
mod content;
mod lfs;
mod request;

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::json;

pub(crate) use self::commit::Commit;
pub(crate) use self::content::ContentHash;
pub(crate) use self::lfs::LfsFile;
use super::api::not_a_hub;
use super::refusal::LOG_IN;
use super::{HubRevision, is_commit};
use crate::base::{Error, ErrorKind, Result};
use crate::blob::{Access, Location, Repo};
use crate::remote::network_error;

/// The most files that one request may ask about.
const MAX_BATCH: usize = 256;
const MAX_NAME_LEN: usize = 96;
const MAIN: &str = "main";

/// A branch of a dataset repo, neither of which need exist yet.
pub(crate) struct Branch {
    hub: HubRevision,
}

/// The commit that a push builds on.
#[derive(Deserialize)]
pub(crate) struct Head {
    #[serde(rename = "sha")]
    pub(crate) commit: String,
    #[serde(default, rename = "private")]
    pub(crate) is_private: bool,
    /// Whether the branch is missing, so that this is the commit of `main`, where it would start.
    #[serde(skip)]
    pub(crate) is_of_main: bool,
}

/// Where the Hub wants a file's content.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum UploadMode {
    Lfs,
    Regular,
}

#[derive(Deserialize)]
struct Preupload {
    files: Vec<PreuploadFile>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PreuploadFile {
    path: String,
    upload_mode: UploadMode,
    #[serde(default)]
    should_ignore: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CardVerdict {
    errors: Vec<CardRemark>,
    warnings: Vec<CardRemark>,
}

#[derive(Deserialize)]
struct CardRemark {
    message: String,
}

impl Branch {
    /// `repo_id` is `OWNER/NAME`. Nothing is sent yet.
    pub(crate) fn new(repo_id: &str, branch: Option<&str>, access: &Access) -> Result<Self> {
        let (owner, name) = repo_id.split_once('/').unwrap_or_default();
        if !is_repo_name(owner) || !is_repo_name(name) {
            return Err(Error::invalid(format!(
                "write the repo as OWNER/NAME, each of up to {MAX_NAME_LEN} letters, digits, and \
                 single -, _ or . between them"
            )));
        }
        let branch = branch.unwrap_or(MAIN);
        if is_commit(branch) || matches!(branch, "" | "." | "..") {
            return Err(Error::invalid(format!("a push goes to a branch, not to {branch:?}")));
        }
        let hub = HubRevision::new(&Repo::new("datasets", owner, name, branch)?, access)?;
        if hub.is_offline {
            return Err(network_error("HF_HUB_OFFLINE is set; unset it to push"));
        }
        if hub.token.is_none() {
            return Err(Error::denied(format!("a push needs a token that may write; {LOG_IN}")));
        }
        Ok(Self { hub })
    }

    /// The `hf://` location of a file on the branch, or with an empty `path` of the branch itself.
    pub(crate) fn location(&self, path: &str) -> Location {
        self.hub.location(path)
    }

    /// The `hf://` location of a commit.
    pub(crate) fn location_at(&self, commit: &str) -> Location {
        self.hub.at_commit(commit).location("")
    }

    /// The web page of the branch.
    pub(crate) fn page(&self) -> String {
        let mut url = self.hub.target(&["datasets"], "tree", "").url;
        if self.hub.repo.revision == MAIN
            && let Ok(mut parts) = url.path_segments_mut()
        {
            parts.pop().pop();
        }
        Location::Http(url).to_string()
    }

    /// `None` if there is no such repo.
    pub(crate) fn head(&self) -> Result<Option<Head>> {
        if let Some(head) = self.head_of(&self.hub)? {
            return Ok(Some(head));
        }
        if self.hub.repo.revision == MAIN {
            return Ok(None);
        }
        let main = self.head_of(&self.hub.at_commit(MAIN))?;
        Ok(main.map(|head| Head { is_of_main: true, ..head }))
    }

    fn head_of(&self, revision: &HubRevision) -> Result<Option<Head>> {
        let mut target = revision.target(&["api", "datasets"], "revision", "");
        target.url.set_query(Some("expand=sha&expand=private"));
        match self.get(target)?.json::<Head>() {
            Ok(head) if is_commit(&head.commit) => Ok(Some(head)),
            Ok(_) => Err(not_a_hub()),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Makes the repo, unless somebody has just done so.
    pub(crate) fn create_repo(&self, is_private: bool) -> Result<()> {
        let (owner, name) = self.hub.repo.id.split_once('/').unwrap_or_default();
        let mut request = json!({"name": name, "organization": owner, "type": "dataset"});
        if is_private {
            request["visibility"] = "private".into();
        }
        let answer = self.post(self.endpoint_target(&["api", "repos", "create"]), &request)?;
        match answer.status {
            StatusCode::CONFLICT => Ok(()),
            StatusCode::UNAUTHORIZED => Err(Error::denied(format!(
                "the Hub refused the token as invalid or expired; {LOG_IN} anew"
            ))),
            _ => answer.accepted().map(drop).map_err(|error| error.during("cannot make the repo")),
        }
    }

    /// Starts the branch from `main`, unless somebody has just done so.
    pub(crate) fn create(&self) -> Result<()> {
        let answer = self.post(self.hub.target(&["api", "datasets"], "branch", ""), &json!({}))?;
        if answer.status == StatusCode::CONFLICT {
            return Ok(());
        }
        answer.accepted().map(drop).map_err(|error| error.during("cannot make the branch"))
    }

    /// Fails if the Hub would refuse this card in a commit, and passes on its warnings.
    pub(crate) fn check_card(&self, readme: &str) -> Result<()> {
        let request = json!({"content": readme, "repoType": "dataset"});
        let answer = self.post(self.endpoint_target(&["api", "validate-yaml"]), &request)?;
        let verdict: CardVerdict = serde_json::from_slice(&answer.body).unwrap_or_default();
        let is_shown = |remark: &&CardRemark| !self.hub.quotes_token(&remark.message);
        for warning in verdict.warnings.iter().filter(is_shown) {
            tracing::warn!("the Hub says of the card: {}", warning.message);
        }
        let errors: Vec<_> = verdict.errors.iter().filter(is_shown).map(|e| &*e.message).collect();
        if !errors.is_empty() {
            return Err(Error::invalid(format!("the Hub refuses the card: {}", errors.join("; "))));
        }
        answer.accepted().map(drop)
    }

    /// Where each of these files, given by its path, has to go.
    pub(crate) fn upload_modes(&self, files: &[(&str, &ContentHash)]) -> Result<Vec<UploadMode>> {
        let mut modes = Vec::with_capacity(files.len());
        for batch in files.chunks(MAX_BATCH) {
            let mut asked = Vec::new();
            for (path, hash) in batch {
                let sample = BASE64_STANDARD.encode(&hash.sample);
                asked.push(json!({"path": path, "size": hash.size, "sample": sample}));
            }
            let target = self.hub.target(&["api", "datasets"], "preupload", "");
            let answer: Preupload = self.post(target, &json!({"files": asked}))?.json()?;
            let by_path: HashMap<_, _> = answer.files.iter().map(|f| (&*f.path, f)).collect();
            for (path, hash) in batch {
                let file = by_path.get(path).ok_or_else(not_a_hub)?;
                if file.should_ignore {
                    let why = "the repo's .gitignore would leave this file out; remove its rule";
                    return Err(Error::invalid(why).in_file(self.location(path)));
                }
                // A store takes no empty object.
                modes.push(if hash.size == 0 { UploadMode::Regular } else { file.upload_mode });
            }
        }
        Ok(modes)
    }
}

fn is_repo_name(name: &str) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    name.len() <= MAX_NAME_LEN
        && name.starts_with(is_word)
        && name.ends_with(is_word)
        && name.chars().all(|c| is_word(c) || c == '-' || c == '.')
        && !(name.contains("--") || name.contains("..") || name.ends_with(".git"))
}

/// Refuses a path that a repo cannot hold, or that an `hf://` URL cannot spell.
pub(crate) fn check_hub_path(path: &str) -> Result<()> {
    for part in path.split('/') {
        if matches!(part, "" | "." | ".." | ".git" | ".cache") {
            let why = format!("the Hub takes no path with the part {part:?}");
            return Err(Error::invalid(why).in_file(path));
        }
    }
    if path.contains("::") || path.contains(char::is_control) {
        let why = "a URL cannot spell a name with :: or a control character; rename the file";
        return Err(Error::invalid(why).in_file(path));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_follow_the_hubs_rules() {
        for name in ["a", "_a", "a-b.c_d", "007", &"a".repeat(96)] {
            assert!(is_repo_name(name), "{name}");
        }
        for name in ["", "-a", "a.", "a--b", "a..b", "a.git", "a/b", "a@b", "é", &"a".repeat(97)] {
            assert!(!is_repo_name(name), "{name}");
        }
    }
}
