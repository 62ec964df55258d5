//! The warning for the bad rows that one pass has replaced.

use std::collections::BTreeSet;

use super::epoch::BadRow;
use crate::base::Error;

/// What one pass has skipped in the batches that it handed out.
#[derive(Default)]
pub(super) struct SkippedRows {
    rows: BTreeSet<usize>,
    /// The clips that come from another row than their own.
    replaced_clips: usize,
    first_error: Option<Error>,
}

impl SkippedRows {
    /// Takes the rows that were tried in vain for one clip.
    pub(super) fn count(&mut self, bad_rows: &[BadRow]) {
        let Some(own) = bad_rows.first() else { return };
        self.replaced_clips += 1;
        self.first_error.get_or_insert_with(|| own.error.clone());
        self.rows.extend(bad_rows.iter().map(|bad| bad.row));
    }

    pub(super) fn warn(self, epoch: u64) {
        let Some(first) = self.first_error else { return };
        let plural = |count: usize| if count == 1 { "" } else { "s" };
        let (rows, clips) = (self.rows.len(), self.replaced_clips);
        tracing::warn!(
            "the loader skipped {rows} bad row{} in epoch {epoch}, and took {clips} clip{} from \
             other rows instead; `skipped` lists them, and the first is {first}",
            plural(rows),
            plural(clips),
        );
    }
}
