//! Which failures are worth another try, and how long to wait before it.

use std::time::Duration;

use super::settings::Settings;
use crate::base::{Error, Result};

pub(super) const FIRST_PAUSE: Duration = Duration::from_millis(200);
pub(super) const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// The Hub counts requests in windows of five minutes.
const LONGEST_ASKED_WAIT: Duration = Duration::from_secs(330);

pub(super) enum RetryError {
    Final(Error),
    /// With the wait that the server asked for, if it did.
    Passing(Error, Option<Duration>),
}

pub(super) type Attempt<T> = Result<T, RetryError>;

impl From<Error> for RetryError {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

pub(super) struct Backoff {
    failed: u32,
    retries: u32,
}

impl Backoff {
    pub(super) fn new(settings: &Settings) -> Self {
        Self { failed: 0, retries: settings.retries }
    }

    /// Waits until it is time for the next try, or gives up.
    pub(super) async fn after(&mut self, setback: RetryError) -> Result<()> {
        let (error, asked) = match setback {
            RetryError::Final(error) => return Err(error),
            RetryError::Passing(error, asked) => (error, asked),
        };
        let pause = FIRST_PAUSE.saturating_mul(1 << self.failed.min(16)).min(LONGEST_PAUSE);
        self.failed += 1;
        if let Some(asked) = asked.filter(|asked| *asked > LONGEST_ASKED_WAIT) {
            return Err(error.during(format_args!("try again in {} s", asked.as_secs())));
        }
        if self.failed > self.retries {
            return Err(error.during(format_args!("gave up after try {}", self.failed)));
        }
        // Jitter keeps the ranks of one job from all coming back at once.
        let jittered = pause.mul_f64(0.5 + fastrand::f64() / 2.0);
        tokio::time::sleep(asked.map_or(jittered, |asked| asked + jittered.min(FIRST_PAUSE))).await;
        Ok(())
    }

    pub(super) async fn run<T, F>(mut self, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Attempt<T>>,
    {
        loop {
            match attempt().await {
                Ok(value) => return Ok(value),
                Err(setback) => self.after(setback).await?,
            }
        }
    }
}
