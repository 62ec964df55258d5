//! Says what a check could not cover, so that a clean report promises no more than it knows.

use crate::dataset::Footprint;
use crate::layout::some_of;

/// The files that lack a checksum, by their names.
#[derive(Default)]
pub(super) struct Gaps {
    /// Shards of the first release.
    pub(super) unsealed_shards: Vec<String>,
    /// Shards of other writers, and those of the first release without their manifest.
    pub(super) unrecorded_shards: Vec<String>,
    pub(super) unrecorded_files: Vec<String>,
}

impl Gaps {
    /// One sentence for each kind of gap.
    pub(super) fn describe(&self, footprint: &Footprint) -> Vec<String> {
        let kinds = [
            (
                "the page headers around the cells of these shards have no checksum",
                &self.unsealed_shards,
            ),
            (
                "these shards have no checksum on record, so damage that still decodes may go unnoticed",
                &self.unrecorded_shards,
            ),
            ("these linked files have no size or checksum on record", &self.unrecorded_files),
        ];
        let mut sentences = Vec::new();
        for (what, names) in kinds {
            if !names.is_empty() {
                sentences.push(format!("{what}: {}", some_of(names)));
            }
        }
        if footprint.rows_left_out > 0 {
            sentences.push(format!(
                "the view leaves out {} of the stored rows, so their shards were not checked whole",
                footprint.rows_left_out
            ));
        }
        if !footprint.columns_left_out.is_empty() {
            sentences.push(format!(
                "the view leaves out stored columns, so its shards were not checked whole: {}",
                some_of(&footprint.columns_left_out)
            ));
        }
        sentences
    }
}
