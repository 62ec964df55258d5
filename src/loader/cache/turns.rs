//! A limit on the threads that encode at one time.
//!
//! Fetchers do the encoding, and a pass over remote data has many more of them than it has cores.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::base::{Result, check_thread, lock};

/// How often a thread that waits for its turn looks whether its pass has been cancelled.
const CANCEL_POLL: Duration = Duration::from_millis(20);

pub(in crate::loader) struct Turns {
    free: Mutex<usize>,
    freed: Condvar,
}

/// Dropping it lets the next thread in.
pub(super) struct Turn<'a>(&'a Turns);

impl Turns {
    pub(in crate::loader) fn new(count: usize) -> Self {
        Self { free: Mutex::new(count.max(1)), freed: Condvar::new() }
    }

    pub(super) fn take(&self) -> Result<Turn<'_>> {
        let mut free = lock(&self.free);
        while *free == 0 {
            check_thread()?;
            let waited = self.freed.wait_timeout(free, CANCEL_POLL);
            free = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        *free -= 1;
        Ok(Turn(self))
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        *lock(&self.0.free) += 1;
        self.0.freed.notify_one();
    }
}
