//! Waiting for a server that is down, on the threads that have been given time for that.
//!
//! The wait lies above a request's own retries, and so is the same for the Hub, web servers and
//! object stores. It lies below all that reads, so nothing there sees an outage that ends in time.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::runtime::{ProcessMemo, StopFlags};
use crate::base::{Cancel, Result, lock, max_outage};
use crate::blob::fingerprint;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(10);
/// Many threads meet the same trouble, and one line a minute tells of it.
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

static LAST_WARNINGS: ProcessMemo<Arc<Mutex<Option<Instant>>>> = ProcessMemo::new(256);

/// Repeats `read` while it fails by an outage, for as long as this thread rides one out.
pub(super) fn ride_out<T>(cancel: &Cancel, mut read: impl FnMut() -> Result<T>) -> Result<T> {
    let limit = max_outage();
    if limit.is_zero() {
        return read();
    }
    let seconds = limit.as_secs_f64();
    let began = Instant::now();
    let mut pause = FIRST_PAUSE;
    loop {
        // The last try starts after the limit, so that an outage of just that length is survived.
        let is_last = began.elapsed() >= limit;
        let error = match read() {
            Err(error) if error.is_outage() => error,
            outcome => return outcome,
        };
        if is_last {
            let more = format!("; the outage has lasted over {seconds} s, which max_outage sets");
            return Err(error.followed_by(more));
        }
        warn_seldom(
            ("outage", limit),
            format_args!("waiting up to {seconds} s for the server to come back: {error}"),
        );
        let jittered = pause.mul_f64(0.5 + fastrand::f64() / 2.0);
        let wait = jittered.min(limit.saturating_sub(began.elapsed()));
        StopFlags::new(cancel).run(async move {
            tokio::time::sleep(wait).await;
            Ok(())
        })?;
        pause = MAX_PAUSE.min(2 * pause);
    }
}

/// Logs a warning, unless this process has lately logged one on the same `topic`.
pub(super) fn warn_seldom(topic: impl fmt::Debug, message: fmt::Arguments) {
    let last = LAST_WARNINGS.get_or_insert(fingerprint(topic), Arc::default);
    let mut last = lock(&last);
    if last.is_none_or(|last| last.elapsed() >= WARNING_INTERVAL) {
        *last = Some(Instant::now());
        tracing::warn!("{message}");
    }
}
