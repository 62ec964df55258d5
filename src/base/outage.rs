//! How long a thread's reads wait for a server that is down.
//!
//! A request that has used up its retries fails, which suits a person at a prompt. A training run
//! would rather wait. So a loader gives its threads a time, and `remote` repeats their reads for
//! that long. It is a thread-local, because the same open file may serve a loader and a prompt.

use std::cell::Cell;
use std::time::Duration;

const DEFAULT_MAX_OUTAGE: Duration = Duration::from_secs(300);

thread_local! {
    pub(super) static MAX_OUTAGE: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// The longest outage that this thread's reads ride out.
pub(crate) fn max_outage() -> Duration {
    MAX_OUTAGE.get()
}

/// Runs `work` so that its reads ride out an outage this long.
///
/// The default is five minutes, unless `REELSET_RETRIES` says when to give up.
pub fn riding_out<T>(max_outage: Option<Duration>, work: impl FnOnce() -> T) -> T {
    struct Restore(Duration);
    impl Drop for Restore {
        fn drop(&mut self) {
            MAX_OUTAGE.set(self.0);
        }
    }
    let max_outage = max_outage.unwrap_or_else(|| {
        let retries = std::env::var("REELSET_RETRIES").unwrap_or_default();
        if retries.trim().is_empty() { DEFAULT_MAX_OUTAGE } else { Duration::ZERO }
    });
    let _restore = Restore(MAX_OUTAGE.replace(max_outage));
    work()
}
