//! What the environment says about the network, read when a file or folder is opened.

use std::time::Duration;

use super::cache::Cache;
use crate::base::{Error, Result};
use crate::blob::variable;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// With pauses that double, these outlast an outage of about ten seconds.
const DEFAULT_RETRIES: u32 = 6;

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub(super) cache: Cache,
    /// How long a server may stay silent.
    pub(super) timeout: Duration,
    pub(super) retries: u32,
}

impl Settings {
    pub(super) fn from_environment() -> Result<Self> {
        let seconds = |name| {
            setting(name, "a number of seconds", |text| {
                let seconds = text.parse().ok().filter(|seconds| (0.001..1e9).contains(seconds))?;
                Some(Duration::from_secs_f64(seconds))
            })
        };
        let timeout = seconds("REELSET_TIMEOUT")?.or(seconds("HF_HUB_DOWNLOAD_TIMEOUT")?);
        let retries = setting("REELSET_RETRIES", "a count", |text| text.parse().ok())?;
        Ok(Self {
            cache: Cache::from_environment()?,
            timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
            retries: retries.unwrap_or(DEFAULT_RETRIES),
        })
    }
}

pub(super) fn setting<T>(
    name: &str,
    kind: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>> {
    let refusal = |text| Error::invalid(format!("{name} must be {kind}, not {text:?}"));
    variable(name).map(|text| parse(&text).ok_or_else(|| refusal(text))).transpose()
}

/// True for the words that `huggingface_hub` takes as true.
pub(super) fn flag(name: &str) -> bool {
    variable(name).is_some_and(|text| matches!(&*text.to_lowercase(), "1" | "on" | "yes" | "true"))
}
