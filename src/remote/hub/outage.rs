//! Reading from the cache while the Hub is down.
//!
//! A question that the cache can answer gets only a few tries. If they fail, the cached answer is
//! used with a warning, and for the next minute the cache is asked first.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::HubRevision;
use crate::base::{Result, lock};
use crate::blob::fingerprint;
use crate::remote::outage::warn_seldom;
use crate::remote::runtime::ProcessMemo;

const RETRIES_WITH_CACHE: u32 = 2;
const CACHE_FIRST_FOR: Duration = Duration::from_secs(60);

/// When the cache last stood in for the Hub, by repo and cache.
static OUTAGES: ProcessMemo<Arc<Mutex<Option<Instant>>>> = ProcessMemo::new(1024);

impl HubRevision {
    /// What the Hub answers to `ask`, or what is `cached` if the Hub is offline or down.
    pub(super) fn ask_or_recall<T>(
        &self,
        ask: impl FnOnce(&Self) -> Result<T>,
        cached: Result<T>,
    ) -> Result<T> {
        if self.is_offline {
            return cached;
        }
        let Ok(answer) = cached else { return ask(self) };
        if self.is_down() {
            return Ok(answer);
        }
        let mut hasty = self.clone();
        hasty.settings.retries = self.settings.retries.min(RETRIES_WITH_CACHE);
        match ask(&hasty) {
            Err(error) if error.is_outage() => {
                *lock(&self.last_outage()) = Some(Instant::now());
                let (repo, why) = (&self.repo.id, error.reason());
                warn_seldom(
                    ("cache", self.repo_fingerprint()),
                    format_args!(
                        "the Hub is down, so {repo} is read from the cache, as it was last seen: \
                         {why}; HF_HUB_OFFLINE=1 does this without asking"
                    ),
                );
                Ok(answer)
            }
            outcome => outcome,
        }
    }

    /// Whether the cache has lately stood in for the Hub.
    pub(in crate::remote) fn is_down(&self) -> bool {
        lock(&self.last_outage()).is_some_and(|since| since.elapsed() < CACHE_FIRST_FOR)
    }

    fn last_outage(&self) -> Arc<Mutex<Option<Instant>>> {
        let key = fingerprint((self.repo_fingerprint(), &self.settings.cache));
        OUTAGES.get_or_insert(key, Arc::default)
    }
}
