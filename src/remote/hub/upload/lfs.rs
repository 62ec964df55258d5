//! Sending files to Git LFS.
//!
//! A *batch* request names files by hash, and the Hub answers with signed addresses for those that
//! it lacks. A small file is put to one address. A large one is put in parts, and one more request
//! joins them. Addresses expire, so they are asked for a group at a time, and again for a file
//! whose address is refused. That file starts over, since its new addresses are another upload.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::request::{Answer, post_of};
use super::{Branch, ContentHash, MAX_BATCH};
use crate::base::{Error, Result, try_map};
use crate::blob::Blob;
use crate::remote::client::RequestTarget;
use crate::remote::hub::api::not_a_hub;
use crate::remote::network_error;
use crate::remote::outgoing::{ChunkWatcher, Outgoing};

const LFS_JSON: &str = "application/vnd.git-lfs+json";
const FILES_AT_ONCE: usize = 4;
const PARTS_AT_ONCE: usize = 4;
/// A group of files ends past this size, so that its last addresses are still fresh.
const GROUP_BYTES: u64 = 8_000_000_000;

/// A file to send.
pub(crate) struct LfsFile<'a> {
    pub(crate) path: &'a str,
    pub(crate) hash: &'a ContentHash,
    /// Gives the content, in memory or on a disk. It is called only if the Hub lacks it.
    pub(crate) open: Box<dyn Fn() -> Result<Blob> + Sync + 'a>,
}

#[derive(Deserialize)]
struct BatchAnswer {
    objects: Vec<BatchObject>,
}

#[derive(Deserialize)]
struct BatchObject {
    oid: String,
    actions: Option<Actions>,
    error: Option<ObjectError>,
}

#[derive(Deserialize)]
struct ObjectError {
    message: String,
}

#[derive(Clone, Deserialize)]
struct Actions {
    upload: Option<Action>,
    verify: Option<Action>,
}

#[derive(Clone, Deserialize)]
struct Action {
    href: String,
    /// For an upload in parts: `chunk_size`, and the address of each part under its number.
    header: Option<HashMap<String, Json>>,
}

/// How a transfer ended, unless it failed for good.
enum Transfer {
    Done,
    /// An address was refused, as it is once it has expired.
    Refused(StatusCode),
}

impl Transfer {
    fn of(answer: Answer) -> Result<Self> {
        match answer.status {
            StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => Ok(Self::Refused(answer.status)),
            _ => answer.accepted().map(|_| Self::Done),
        }
    }
}

impl Branch {
    /// Sends the files that the Hub lacks, each content once, and gives their total size.
    ///
    /// `watcher` is told of bytes as they leave or turn out to be needless, which adds up to the
    /// size of all `files`.
    pub(crate) fn send_to_lfs(&self, files: &[LfsFile], watcher: ChunkWatcher) -> Result<u64> {
        let mut seen = HashSet::new();
        let mut group = Vec::new();
        let (mut group_bytes, mut sent_bytes) = (0, 0);
        for file in files {
            if !seen.insert(file.hash.oid()) {
                watcher(file.hash.size);
                continue;
            }
            group.push(file);
            group_bytes += file.hash.size;
            if group.len() == MAX_BATCH
                || (group.len() >= FILES_AT_ONCE && group_bytes > GROUP_BYTES)
            {
                sent_bytes += self.send_group(&std::mem::take(&mut group), &watcher)?;
                group_bytes = 0;
            }
        }
        if !group.is_empty() {
            sent_bytes += self.send_group(&group, &watcher)?;
        }
        Ok(sent_bytes)
    }

    fn send_group(&self, files: &[&LfsFile], watcher: &ChunkWatcher) -> Result<u64> {
        let mut missing = Vec::new();
        for (file, actions) in files.iter().zip(self.ask_for_addresses(files)?) {
            match actions {
                Some(actions) => missing.push((file, actions)),
                None => watcher(file.hash.size),
            }
        }
        let sizes = try_map(missing, FILES_AT_ONCE, |(file, actions)| {
            let sending = self.send_file(file, actions, watcher);
            sending.map_err(|error| error.in_file(self.location(file.path)))?;
            Ok(file.hash.size)
        })?;
        Ok(sizes.iter().sum())
    }

    /// What to do for each file: nothing if the Hub has it.
    fn ask_for_addresses(&self, files: &[&LfsFile]) -> Result<Vec<Option<Actions>>> {
        let objects: Vec<_> = files.iter().map(|file| object_of(file.hash)).collect();
        let request = json!({
            "operation": "upload",
            "transfers": ["basic", "multipart"],
            "hash_algo": "sha256",
            "ref": {"name": self.hub.repo.revision},
            "objects": objects,
        });
        let (owner, name) = self.hub.repo.id.split_once('/').unwrap_or_default();
        let git = format!("{name}.git");
        let url =
            self.endpoint_target(&["datasets", owner, &git, "info", "lfs", "objects", "batch"]);
        let answer: BatchAnswer = self.post_to_lfs(url, &request)?.json()?;
        let by_oid: HashMap<_, _> = answer.objects.iter().map(|one| (&*one.oid, one)).collect();

        let mut all_actions = Vec::new();
        for file in files {
            let object = by_oid.get(&*file.hash.oid()).ok_or_else(not_a_hub)?;
            if let Some(ObjectError { message }) = &object.error {
                let cause = if self.hub.quotes_token(message) { "no cause given" } else { message };
                let why = format!("the Hub refuses the file: {cause}");
                return Err(Error::invalid(why).in_file(self.location(file.path)));
            }
            all_actions.push(object.actions.clone().filter(|actions| actions.upload.is_some()));
        }
        Ok(all_actions)
    }

    fn send_file(
        &self,
        file: &LfsFile,
        mut actions: Actions,
        watcher: &ChunkWatcher,
    ) -> Result<()> {
        let content = (file.open)()?;
        let watcher = at_most(file.hash.size, watcher.clone());
        let mut refusals = 0;
        while let Transfer::Refused(status) =
            self.transfer(file.hash, &content, &actions, &watcher)?
        {
            refusals += 1;
            if refusals > self.hub.settings.retries.max(1) {
                let why = format!("each of {refusals} addresses for it was refused with {status}");
                return Err(network_error(why));
            }
            let location = self.location(file.path);
            tracing::debug!(
                "{location}: its address was refused with {status}; asking for another"
            );
            match self.ask_for_addresses(&[file])?.pop().flatten() {
                Some(fresh) => actions = fresh,
                None => break,
            }
        }
        Ok(())
    }

    fn transfer(
        &self,
        hash: &ContentHash,
        content: &Blob,
        actions: &Actions,
        watcher: &ChunkWatcher,
    ) -> Result<Transfer> {
        let upload = actions.upload.as_ref().ok_or_else(not_a_hub)?;
        let transfer = match upload.parts(hash.size)? {
            None => Transfer::of(self.put(&upload.href, content.clone(), watcher)?)?,
            Some(parts) => self.transfer_parts(hash, content, &upload.href, parts, watcher)?,
        };
        if let (Transfer::Done, Some(verify)) = (&transfer, &actions.verify) {
            self.post_to_lfs(self.given_target(&verify.href)?, &object_of(hash))?.accepted()?;
        }
        Ok(transfer)
    }

    fn transfer_parts(
        &self,
        hash: &ContentHash,
        content: &Blob,
        completion: &str,
        (part_size, addresses): (u64, Vec<&str>),
        watcher: &ChunkWatcher,
    ) -> Result<Transfer> {
        let refusal = OnceLock::new();
        let parts = try_map(addresses.into_iter().zip(1u64..), PARTS_AT_ONCE, |(href, number)| {
            if refusal.get().is_some() {
                return Ok(Json::Null);
            }
            let start = (number - 1) * part_size;
            let part = content.slice(start..hash.size.min(start.saturating_add(part_size)))?;
            let answer = self.put(href, part, watcher)?;
            let etag = answer.etag.clone();
            if let Transfer::Refused(status) = Transfer::of(answer)? {
                let _ = refusal.set(status);
                return Ok(Json::Null);
            }
            let etag = etag.ok_or_else(|| network_error("the store gave a part no ETag"))?;
            Ok(json!({"partNumber": number, "etag": etag}))
        })?;
        if let Some(status) = refusal.get() {
            return Ok(Transfer::Refused(*status));
        }
        let request = json!({"oid": hash.oid(), "parts": parts});
        Transfer::of(self.post_to_lfs(self.signed_target(completion)?, &request)?)
    }

    fn put(&self, href: &str, content: Blob, watcher: &ChunkWatcher) -> Result<Answer> {
        self.send(Outgoing {
            method: Method::PUT,
            target: self.signed_target(href)?,
            content_type: None,
            accept: None,
            content,
            watcher: Some(watcher.clone()),
        })
    }

    fn post_to_lfs(&self, target: RequestTarget, json: &Json) -> Result<Answer> {
        let request = post_of(target, json.to_string().into_bytes().into(), LFS_JSON);
        self.send(Outgoing { accept: Some(LFS_JSON), ..request })
    }

    /// A signed address takes no token, wherever it lies.
    fn signed_target(&self, href: &str) -> Result<RequestTarget> {
        Ok(RequestTarget { token: None, ..self.given_target(href)? })
    }
}

impl Action {
    /// The size of a part and the parts' addresses in order, if the upload is in parts.
    fn parts(&self, file_size: u64) -> Result<Option<(u64, Vec<&str>)>> {
        let Some(header) = &self.header else { return Ok(None) };
        let part_size = match header.get("chunk_size") {
            None => return Ok(None),
            Some(Json::String(text)) => text.parse().ok(),
            Some(other) => other.as_u64(),
        };
        let mut numbered = Vec::new();
        for (key, href) in header {
            if let (Ok(number), Some(href)) = (key.parse::<u64>(), href.as_str()) {
                numbered.push((number, href));
            }
        }
        numbered.sort_unstable();
        match part_size {
            Some(size @ 1..) if file_size.div_ceil(size) == numbered.len() as u64 => {
                Ok(Some((size, numbered.into_iter().map(|(_, href)| href).collect())))
            }
            _ => Err(not_a_hub()),
        }
    }
}

fn object_of(hash: &ContentHash) -> Json {
    json!({"oid": hash.oid(), "size": hash.size})
}

/// Passes on the first `size` bytes only, so that retries cannot make a file count twice.
fn at_most(size: u64, watcher: ChunkWatcher) -> ChunkWatcher {
    let counted = AtomicU64::new(0);
    Arc::new(move |bytes| {
        let before = counted.fetch_add(bytes, Ordering::Relaxed);
        watcher(bytes.min(size.saturating_sub(before)));
    })
}
