//! One commit, as the lines of JSON that the Hub takes.
//!
//! The lines hold the content of the files that are not in LFS, which may be a gigabyte, so they
//! wait in a temporary file. A commit names its parent. That makes it safe to repeat: if the first
//! try arrived and only its answer was lost, the branch has moved, and the second is refused.

use std::fs::File;
use std::io::{BufWriter, Write};

use base64::prelude::BASE64_STANDARD;
use base64::write::EncoderWriter;
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::request::post_of;
use super::{Branch, ContentHash};
use crate::base::{Cancel, Result};
use crate::blob::{Blob, LocalFile};

/// A commit that is being put together.
pub(crate) struct Commit {
    lines: BufWriter<File>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CommitAnswer {
    commit_oid: String,
}

impl Commit {
    pub(crate) fn new(summary: &str, parent: &str) -> Result<Self> {
        let mut commit = Self { lines: BufWriter::new(tempfile::tempfile()?) };
        commit.add(
            "header",
            json!({"summary": summary, "description": "", "parentCommit": parent}),
        )?;
        Ok(commit)
    }

    /// Adds a file whose content goes into Git itself.
    pub(crate) fn add_regular(
        &mut self,
        path: &str,
        content: &Blob,
        cancel: &Cancel,
    ) -> Result<()> {
        let path = Json::from(path);
        write!(self.lines, r#"{{"key":"file","value":{{"path":{path},"encoding":"base64","#)?;
        write!(self.lines, r#""content":""#)?;
        let mut encoder = EncoderWriter::new(&mut self.lines, &BASE64_STANDARD);
        content.copy_to(&mut encoder, cancel)?;
        Ok(encoder.finish()?.write_all(b"\"}}\n")?)
    }

    /// Adds a file that LFS has.
    pub(crate) fn add_lfs(&mut self, path: &str, hash: &ContentHash) -> Result<()> {
        let file = json!({"path": path, "algo": "sha256", "oid": hash.oid(), "size": hash.size});
        self.add("lfsFile", file)
    }

    pub(crate) fn delete(&mut self, path: &str) -> Result<()> {
        self.add("deletedFile", json!({"path": path}))
    }

    fn add(&mut self, key: &str, value: Json) -> Result<()> {
        Ok(writeln!(self.lines, "{}", json!({"key": key, "value": value}))?)
    }
}

impl Branch {
    /// Makes the commit and gives its id. `None` if the branch is no longer at its parent.
    pub(crate) fn commit(&self, commit: Commit) -> Result<Option<String>> {
        let file = commit.lines.into_inner().map_err(|error| error.into_error())?;
        let len = file.metadata()?.len();
        let lines = Blob::from_source(LocalFile(file), len);
        let target = self.hub.target(&["api", "datasets"], "commit", "");
        let answer = self.send(post_of(target, lines, "application/x-ndjson"))?;
        if answer.status == StatusCode::PRECONDITION_FAILED {
            return Ok(None);
        }
        Ok(Some(answer.json::<CommitAnswer>()?.commit_oid))
    }
}
