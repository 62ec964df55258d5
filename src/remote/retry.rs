//! Which failures are worth another try, and how long to wait before it.
//!
//! One try returns an [`Attempt`]. The `?` operator makes any error permanent, so only a failure
//! that is marked as transient is retried. [`Backoff`] doubles its wait after each such failure,
//! unless the server named a wait of its own.

use std::time::Duration;

use super::settings::NetworkSettings;
use crate::base::{Blame, Error, Result};
use crate::blob::Location;

pub(super) const INITIAL_BACKOFF: Duration = Duration::from_millis(200);
pub(super) const MAX_BACKOFF: Duration = Duration::from_secs(15);
/// The Hub counts requests in windows of five minutes, so it may ask for that long a wait.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(330);

/// Why one try failed.
pub(super) enum RetryError {
    /// Another try would fail in the same way.
    Permanent(Error),
    /// Another try may succeed. `retry_after` is the wait that the server asked for.
    Transient { error: Error, retry_after: Option<Duration> },
}

/// The result of one try.
pub(super) type Attempt<T> = Result<T, RetryError>;

impl RetryError {
    pub(super) fn transient(error: Error) -> Self {
        Self::Transient { error, retry_after: None }
    }
}

impl From<Error> for RetryError {
    fn from(error: Error) -> Self {
        Self::Permanent(error)
    }
}

/// Counts the failed tries of one request.
pub(super) struct Backoff {
    /// What the request is about, for the log.
    location: Location,
    failures: u32,
    max_retries: u32,
}

impl Backoff {
    pub(super) fn new(location: Location, settings: &NetworkSettings) -> Self {
        Self { location, failures: 0, max_retries: settings.retries }
    }

    /// Repeats `attempt` until it succeeds, fails for good, or has used up its tries.
    pub(super) async fn run<T, F>(mut self, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Attempt<T>>,
    {
        loop {
            match attempt().await {
                Ok(value) => return Ok(value),
                Err(failure) => self.wait_after(failure).await?,
            }
        }
    }

    /// Waits until it is time for the next try, or gives up with the failure's error.
    pub(super) async fn wait_after(&mut self, failure: RetryError) -> Result<()> {
        let (error, retry_after) = match failure {
            RetryError::Permanent(error) => return Err(error),
            RetryError::Transient { error, retry_after } => (error, retry_after),
        };
        let backoff = INITIAL_BACKOFF.saturating_mul(1 << self.failures.min(16)).min(MAX_BACKOFF);
        self.failures += 1;
        if let Some(retry_after) = retry_after
            && retry_after > MAX_RETRY_AFTER
        {
            return Err(error.during(format_args!("try again in {} s", retry_after.as_secs())));
        }
        if self.failures > self.max_retries {
            let error = error.during(format_args!("gave up after try {}", self.failures));
            return Err(error.blamed_on(Blame::Outage));
        }

        // Jitter keeps the ranks of one job from all coming back at once.
        let jittered = backoff.mul_f64(0.5 + fastrand::f64() / 2.0);
        let wait = match retry_after {
            Some(retry_after) => retry_after + jittered.min(INITIAL_BACKOFF),
            None => jittered,
        };
        tracing::debug!(
            "{}: try {} of {} failed: {error}; trying again in {:.1} s",
            self.location,
            self.failures,
            u64::from(self.max_retries) + 1,
            wait.as_secs_f64()
        );
        tokio::time::sleep(wait).await;
        Ok(())
    }
}
