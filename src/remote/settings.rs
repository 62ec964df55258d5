//! What the environment says about the network.
//!
//! The variables are read each time that a file or folder is opened, and stay with what was opened.

use std::time::Duration;

use super::cache::DiskCache;
use crate::base::{Error, Result};
use crate::blob::variable;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// With waits that double, these outlast an outage of about ten seconds.
const DEFAULT_RETRIES: u32 = 6;

#[derive(Clone, Debug)]
pub(super) struct NetworkSettings {
    pub(super) cache: DiskCache,
    /// How long a server may stay silent.
    pub(super) timeout: Duration,
    /// How many tries may follow the first.
    pub(super) retries: u32,
}

impl NetworkSettings {
    pub(super) fn from_environment() -> Result<Self> {
        let timeout = parse_variable("REELSET_TIMEOUT", "a number of seconds", parse_seconds)?;
        let hub_timeout =
            parse_variable("HF_HUB_DOWNLOAD_TIMEOUT", "a number of seconds", parse_seconds)?;
        let retries = parse_variable("REELSET_RETRIES", "a count", |text| text.parse().ok())?;
        Ok(Self {
            cache: DiskCache::from_environment()?,
            timeout: timeout.or(hub_timeout).unwrap_or(DEFAULT_TIMEOUT),
            retries: retries.unwrap_or(DEFAULT_RETRIES),
        })
    }
}

fn parse_seconds(text: &str) -> Option<Duration> {
    let seconds = text.parse().ok()?;
    if (0.001..1e9).contains(&seconds) { Some(Duration::from_secs_f64(seconds)) } else { None }
}

/// The value of a variable, if it is set. `expected` completes "NAME must be ..." in the refusal.
pub(super) fn parse_variable<T>(
    name: &str,
    expected: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>> {
    let Some(text) = variable(name) else { return Ok(None) };
    match parse(&text) {
        Some(value) => Ok(Some(value)),
        None => Err(Error::invalid(format!("{name} must be {expected}, not {text:?}"))),
    }
}

/// Whether a variable holds one of the words that `huggingface_hub` takes as true.
pub(super) fn flag(name: &str) -> bool {
    let text = variable(name).unwrap_or_default();
    matches!(&*text.to_lowercase(), "1" | "on" | "yes" | "true")
}
