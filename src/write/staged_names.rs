//! Names for a writer's staged files.
//!
//! An object store has no locks, so several writers may share one stage. Each has a random prefix,
//! by which it also finds its own files again to discard them.

use crate::base::Result;
use crate::storage::AtomicFile;
use crate::write::stage::Stage;

/// Starts the names of the files of every writer of rows or columns, and of no build's.
const COMMON_PREFIX: &str = "rows-";

pub(super) struct StagedNames {
    prefix: String,
    count: usize,
}

impl StagedNames {
    pub(super) fn new() -> Self {
        let prefix = format!("{COMMON_PREFIX}{:x}-{:016x}", std::process::id(), fastrand::u64(..));
        Self { prefix, count: 0 }
    }

    pub(super) fn next(&mut self) -> String {
        self.count += 1;
        format!("{}-{}", self.prefix, self.count)
    }

    /// Removes the files that have one of these names.
    pub(super) fn discard_own(&self, stage: &Stage) -> Result<()> {
        stage.discard(|name| name.starts_with(&self.prefix))
    }

    /// Removes what killed writers have left. In a store, those cannot be told from running ones.
    pub(super) fn discard_abandoned(stage: &Stage) -> Result<()> {
        if stage.folder().local_path().is_none() {
            return Ok(());
        }
        stage.discard(|name| name.starts_with(COMMON_PREFIX) || AtomicFile::is_partial(name))
    }
}
