//! How far a build has come.
//!
//! The plan adds up the files and bytes that each task will take in, and tasks report them to one
//! meter as they go. The meter calls the user's watcher under its lock, so that the watcher never
//! sees the counts go back.

use std::ops::AddAssign;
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

/// Some files of the source, and their bytes.
#[derive(Clone, Copy, Default)]
pub(super) struct Workload {
    pub(super) files: u64,
    pub(super) bytes: u64,
}

impl Workload {
    pub(super) fn of_file(bytes: u64) -> Self {
        Self { files: 1, bytes }
    }
}

impl AddAssign for Workload {
    fn add_assign(&mut self, other: Self) {
        self.files += other.files;
        self.bytes += other.bytes;
    }
}

#[derive(Default)]
pub(super) struct ProgressMeter {
    state: Mutex<BuildProgress>,
    watcher: Option<Watcher>,
}

impl ProgressMeter {
    /// Tells the watcher the totals at once.
    pub(super) fn new(total: Workload, watcher: Option<Watcher>) -> Self {
        let state = BuildProgress {
            files: 0,
            total_files: total.files,
            bytes: 0,
            total_bytes: total.bytes,
        };
        let meter = Self { state: Mutex::new(state), watcher };
        meter.add(Workload::default());
        meter
    }

    pub(super) fn add(&self, done: Workload) {
        let Some(watcher) = &self.watcher else { return };
        let mut state = lock(&self.state);
        state.files += done.files;
        state.bytes += done.bytes;
        watcher(*state);
    }
}
