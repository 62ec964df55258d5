//! Tidying up when a writer is done, or has given up.
//!
//! A stage leaves no trace, unless staged files are waiting for another run. Failures are ignored,
//! because the next writer copes with whatever remains.

use std::fs;

use super::lock::WriterRole;
use super::{JOURNAL, LOCK, STAGE_FOLDER, Stage, staged_path};
use crate::shard::{MANIFEST, UNFINISHED};

impl Drop for Stage {
    fn drop(&mut self) {
        // With no lock, another writer may have published just before this one's marker arrived.
        if *self.has_marked_unfinished.get_mut() && !self.is_locked() && self.holds_whole_dataset()
        {
            let _ = self.destination.remove(UNFINISHED);
        }
        if self.role == WriterRole::Sole && self.has_no_staged_files() {
            self.remove_traces();
        }
    }
}

impl Stage {
    fn holds_whole_dataset(&self) -> bool {
        matches!(self.read_published(MANIFEST), Ok(Some(_)))
            && matches!(self.read(JOURNAL), Ok(None))
    }

    fn has_no_staged_files(&self) -> bool {
        let Ok(files) = self.staged_files() else { return false };
        files.names().all(|name| name == LOCK)
    }

    fn remove_traces(&self) {
        if self.previous.is_none() {
            let _ = self.destination.remove(UNFINISHED);
        }
        let Some(root) = self.destination.local_path() else { return };
        let _ = fs::remove_file(root.join(staged_path(LOCK)));
        let _ = fs::remove_dir(root.join(STAGE_FOLDER));
        if self.made_folder {
            // It goes only if it is empty.
            let _ = fs::remove_dir(root);
        }
    }
}
