//! What a push is told, and what it tells.

use std::fmt;
use std::sync::{Arc, Mutex};

use crate::base::lock;
use crate::storage::Context;

type Watcher = Arc<dyn Fn(PushProgress) + Send + Sync>;

/// How [`push`](super::push) runs.
#[derive(Clone, Default)]
pub struct PushOptions {
    pub(super) is_private: bool,
    pub(super) revision: Option<String>,
    pub(super) context: Context,
    pub(super) is_lone_split: bool,
    progress: Option<Watcher>,
}

impl fmt::Debug for PushOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PushOptions")
            .field("is_private", &self.is_private)
            .field("revision", &self.revision)
            .field("context", &self.context)
            .finish_non_exhaustive()
    }
}

impl PushOptions {
    /// A push to `main`, with the stored token.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes a new repo private, and refuses to push to one that is public.
    #[must_use]
    pub fn with_private(self, is_private: bool) -> Self {
        Self { is_private, ..self }
    }

    /// The branch to push to. If it is missing, it is started from `main`.
    #[must_use]
    pub fn with_revision(self, branch: impl Into<String>) -> Self {
        Self { revision: Some(branch.into()), ..self }
    }

    /// The token, the limits, and the flag that stops the push.
    #[must_use]
    pub fn with_context(self, context: Context) -> Self {
        Self { context, ..self }
    }

    /// Called, from any thread, as bytes are checked and sent.
    #[must_use]
    pub fn with_progress(self, progress: impl Fn(PushProgress) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(progress)), ..self }
    }

    /// For a caller who named one split, and so cannot have meant to delete the repo's others.
    #[doc(hidden)]
    #[must_use]
    pub fn with_lone_split(self, is_lone_split: bool) -> Self {
        Self { is_lone_split, ..self }
    }

    /// Begins a phase, and gives the function that counts its bytes. The watcher is called under a
    /// lock, so that it never sees the count go back.
    pub(super) fn begin(
        &self,
        phase: PushPhase,
        total_bytes: u64,
    ) -> Arc<dyn Fn(u64) + Send + Sync> {
        let Some(watcher) = self.progress.clone() else { return Arc::new(|_| {}) };
        let progress = PushProgress { phase, bytes: 0, total_bytes };
        watcher(progress);
        let progress = Mutex::new(progress);
        Arc::new(move |bytes| {
            let mut progress = lock(&progress);
            progress.bytes += bytes;
            watcher(*progress);
        })
    }
}

/// What a push is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PushPhase {
    /// It compares the dataset's files with their checksums, and hashes them for the Hub.
    Checking,
    /// It sends the large files that the branch lacks.
    Sending,
    /// It waits for the commit. No bytes are counted.
    Committing,
}

/// How far a push has come in its present phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PushProgress {
    /// The phase.
    pub phase: PushPhase,
    /// The bytes that are done.
    pub bytes: u64,
    /// The bytes of the whole phase.
    pub total_bytes: u64,
}

/// What [`push`](super::push) did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PushReport {
    /// The web page of the repo, or of its branch.
    pub url: String,
    /// The commit that holds the dataset.
    pub commit: String,
    /// The files that the commit added or replaced.
    pub changed: Vec<String>,
    /// The files that the commit deleted. If both lists are empty, no commit was needed.
    pub deleted: Vec<String>,
    /// The size of the content that was sent, which leaves out what the Hub had already.
    pub sent_bytes: u64,
}
