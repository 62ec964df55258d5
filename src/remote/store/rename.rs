//! Giving an object another name: a copy, the proof that it is whole, and only then the delete.
//!
//! A copy that a store has accepted may still fail. Azure may answer that it is pending, and S3 may
//! put an error in the body of a 200. The right size proves nothing, since an older object may lie
//! under the new name. So the target must also carry the copy's own id or the ETag that the store
//! gave for it. Where it carries neither, the two objects are compared byte for byte.

use std::sync::Arc;
use std::time::{Duration, Instant};

use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};

use super::bucket::BucketClient;
use super::error::{store_call, store_error};
use super::observe::{Answer, observe};
use crate::base::{Error, ErrorKind, Result};
use crate::remote::network_error;
use crate::remote::outage::warn_seldom;
use crate::remote::response::bare_etag;

const COPY_ID: &str = "x-ms-copy-id";
const COPY_STATUS: &str = "x-ms-copy-status";
/// Its value is `BYTES COPIED/ALL BYTES`.
const COPY_PROGRESS: &str = "x-ms-copy-progress";

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const MAX_PAUSE: Duration = Duration::from_secs(2);
const COMPARED_BYTES: u64 = 2 << 20;

/// The move of one object within its bucket.
pub(in crate::remote) struct Rename {
    reader: Arc<dyn ObjectStore>,
    writer: Arc<dyn ObjectStore>,
    from: Path,
    to: Path,
    /// How long a copy may stand still: as long as a silent server gets over all its tries.
    patience: Duration,
}

/// What lies under the new name.
struct Target {
    /// `None` if nothing does.
    size: Option<u64>,
    answer: Answer,
}

impl Rename {
    pub(in crate::remote) fn new(client: &BucketClient, from: Path, to: Path) -> Result<Self> {
        let tries = client.settings.retries.saturating_add(1);
        let patience = client.settings.timeout.saturating_mul(tries);
        Ok(Self { reader: client.reader()?, writer: client.writer()?, from, to, patience })
    }

    /// After any failure the source is still there, so the rename can be run again.
    pub(in crate::remote) async fn run(self) -> Result<()> {
        let (source, answer) = observe(self.reader.head(&self.from)).await;
        let size = source.map_err(|error| store_error(&error, &answer))?.size;
        warn_of_old_versions(&answer);
        let receipt = self.start_copy().await?;
        self.wait_until_whole(size, &receipt).await?;
        match store_call(self.writer.delete(&self.from)).await {
            // Another process has made the same move.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            deleted => deleted,
        }
    }

    /// Returns the answer with which the store accepted the copy.
    async fn start_copy(&self) -> Result<Answer> {
        let mut wait = CopyWait::new(self.patience);
        loop {
            let (result, answer) = observe(self.writer.copy(&self.from, &self.to)).await;
            match (result, answer.error_code()) {
                (Ok(()), None) => return Ok(answer),
                (Ok(()), Some(code)) => return Err(self.unproved(&format!("failed with {code}"))),
                // The copy of a process that was killed goes on, and Azure allows one at a time.
                (Err(_), Some("PendingCopyOperation")) => {
                    self.pause(&mut wait, &self.target().await?).await?;
                }
                (Err(error), _) => return Err(store_error(&error, &answer)),
            }
        }
    }

    async fn wait_until_whole(&self, size: u64, receipt: &Answer) -> Result<()> {
        let mut wait = CopyWait::new(self.patience);
        loop {
            let target = self.target().await?;
            let status = target.answer.header(COPY_STATUS);
            if matches!(status, Some("failed" | "aborted")) {
                return Err(self.unproved("failed"));
            }
            if status != Some("pending") {
                let is_marked = is_marked_as_copy(&target.answer, receipt);
                if target.size == Some(size) && (is_marked || self.have_same_bytes(size).await?) {
                    return Ok(());
                }
                // Only a pending copy that has yet to show under the name can still arrive.
                if is_marked || !is_pending(receipt) {
                    return Err(self.unproved("differs from this file"));
                }
            }
            self.pause(&mut wait, &target).await?;
        }
    }

    async fn target(&self) -> Result<Target> {
        let (result, answer) = observe(self.reader.head(&self.to)).await;
        match result {
            Ok(object) => Ok(Target { size: Some(object.size), answer }),
            Err(object_store::Error::NotFound { .. }) => Ok(Target { size: None, answer }),
            Err(error) => Err(store_error(&error, &answer)),
        }
    }

    async fn have_same_bytes(&self, size: u64) -> Result<bool> {
        tracing::debug!("the store does not vouch for the copy {}, so it is read back", self.to);
        for start in (0..size).step_by(COMPARED_BYTES as usize) {
            let range = start..size.min(start + COMPARED_BYTES);
            let original = store_call(self.reader.get_range(&self.from, range.clone())).await?;
            if store_call(self.reader.get_range(&self.to, range)).await? != original {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Sleeps until the next look at a pending copy, or gives it up.
    async fn pause(&self, wait: &mut CopyWait, target: &Target) -> Result<()> {
        let Some(pause) = wait.next_pause(copied_bytes(&target.answer)) else {
            let seconds = self.patience.as_secs_f64();
            let why = format!("made no progress for {seconds} s (REELSET_TIMEOUT for each try)");
            return Err(self.unproved(&why));
        };
        tokio::time::sleep(pause).await;
        Ok(())
    }

    fn unproved(&self, why: &str) -> Error {
        network_error(format!(
            "the store's copy to {} {why}; this file is kept, so run the same command again",
            self.to
        ))
    }
}

fn warn_of_old_versions(source: &Answer) {
    let version = source.header("x-amz-version-id").or(source.header("x-ms-version-id"));
    if version.is_some_and(|version| version != "null") {
        warn_seldom(
            "versions",
            format_args!(
                "this bucket keeps old versions, so each staged file stays stored beside its \
                 published copy; add a lifecycle rule that expires the old versions under \
                 .reelset-build/"
            ),
        );
    }
}

fn is_pending(receipt: &Answer) -> bool {
    receipt.header(COPY_STATUS) == Some("pending")
}

/// Whether the target's headers show it to be the finished copy that `receipt` announced.
fn is_marked_as_copy(target: &Answer, receipt: &Answer) -> bool {
    if is_pending(receipt) {
        return target.header(COPY_STATUS) == Some("success")
            && receipt.header(COPY_ID).is_some()
            && receipt.header(COPY_ID) == target.header(COPY_ID);
    }
    match (receipt.element("ETag").or(receipt.header("etag")), target.header("etag")) {
        (Some(announced), Some(found)) => {
            bare_etag(&announced.replace("&quot;", "\"").replace("&#34;", "\"")) == bare_etag(found)
        }
        _ => false,
    }
}

fn copied_bytes(target: &Answer) -> Option<u64> {
    target.header(COPY_PROGRESS)?.split_once('/')?.0.parse().ok()
}

/// The pauses between looks at a pending copy. They double, and end once it has long stood still.
struct CopyWait {
    patience: Duration,
    pause: Duration,
    copied: Option<u64>,
    last_progress: Instant,
}

impl CopyWait {
    fn new(patience: Duration) -> Self {
        Self { patience, pause: FIRST_PAUSE, copied: None, last_progress: Instant::now() }
    }

    fn next_pause(&mut self, copied: Option<u64>) -> Option<Duration> {
        if copied > self.copied {
            self.copied = copied;
            self.last_progress = Instant::now();
        }
        if self.last_progress.elapsed() > self.patience {
            return None;
        }
        let pause = self.pause;
        self.pause = MAX_PAUSE.min(2 * pause);
        Some(pause)
    }
}
