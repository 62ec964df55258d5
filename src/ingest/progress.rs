//! How far a build has come.

use std::sync::{Arc, Mutex};

use crate::base::lock;

pub(super) type Watcher = Arc<dyn Fn(BuildProgress) + Send + Sync>;

/// The work of one run. What an earlier run finished is not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BuildProgress {
    /// Files checked and stored so far.
    pub files: u64,
    /// Files to store in all.
    pub total_files: u64,
    /// Bytes of the source taken so far.
    pub bytes: u64,
    /// Bytes of the source to take in all.
    pub total_bytes: u64,
}

#[derive(Default)]
pub(super) struct Meter {
    state: Mutex<BuildProgress>,
    watcher: Option<Watcher>,
}

impl Meter {
    pub(super) fn new(total_files: u64, total_bytes: u64, watcher: Option<Watcher>) -> Self {
        let state = BuildProgress { total_files, total_bytes, ..BuildProgress::default() };
        let meter = Self { state: Mutex::new(state), watcher };
        meter.add(0, 0);
        meter
    }

    pub(super) fn add(&self, files: u64, bytes: u64) {
        let Some(watcher) = &self.watcher else { return };
        let mut state = lock(&self.state);
        state.files += files;
        state.bytes += bytes;
        watcher(*state);
    }
}
