//! The randomness that belongs to one clip.

use crate::loader::seed_hash::{Purpose, SeedHash};

/// One of a source's clips in one epoch. All cameras and all three crops of a clip share it.
#[derive(Clone, Copy)]
pub(in crate::loader) struct ClipSeeds {
    pub(in crate::loader) seed: u64,
    pub(in crate::loader) epoch: u64,
    pub(in crate::loader) source: usize,
    /// Which of the source's `clips_per_video` clips this is.
    pub(in crate::loader) clip: usize,
    /// It is 0 unless the clip replaces that of a bad row.
    pub(in crate::loader) salt: usize,
}

impl ClipSeeds {
    pub(in crate::loader) fn hash(self, purpose: Purpose) -> SeedHash {
        SeedHash::new(self.seed, self.epoch, purpose).and(self.source).and(self.clip).and(self.salt)
    }
}
