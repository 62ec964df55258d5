//! The private runtime, and what the process remembers.
//!
//! Callers wait on a condition variable and never enter the runtime, so they may be inside one of
//! their own. All that changes lives in a [`PerProcess`], so blobs and folders survive `fork`.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use futures::FutureExt;
use tokio::runtime::{Builder, Runtime};

use super::network_error;
use crate::base::{
    Cancel, Error, PerProcess, Result, THREAD_CANCEL, THREAD_INTERRUPT, WeightedCache, bug,
    catch_bug, cores, lock,
};

const CANCEL_POLL: Duration = Duration::from_millis(25);

fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: PerProcess<OnceLock<Result<Runtime>>> = PerProcess::new();
    let runtime = RUNTIME.get(OnceLock::new).get_or_init(|| {
        let mut builder = Builder::new_multi_thread();
        builder
            .worker_threads(cores().min(4))
            .max_blocking_threads(8)
            .thread_name("reelset-network");
        builder
            .enable_all()
            .build()
            .map_err(|error| Error::from(error).during("cannot start the network"))
    });
    runtime.as_ref().map_err(Error::clone)
}

/// The flags that end a call.
#[derive(Clone, Default)]
pub(super) struct Stop {
    context: Cancel,
    thread: Option<Cancel>,
    interrupt: Cancel,
}

impl Stop {
    pub(super) fn new(cancel: &Cancel) -> Self {
        let thread = THREAD_CANCEL.with_borrow(Clone::clone);
        Self { context: cancel.clone(), thread, interrupt: Cancel::new() }
    }

    pub(super) fn check(&self) -> Result<()> {
        [&self.context, &self.interrupt].into_iter().chain(&self.thread).try_for_each(Cancel::check)
    }

    /// Drops `work` once a flag is set.
    pub(super) async fn guard<T>(self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = pin!(work);
        loop {
            self.check()?;
            if let Ok(result) = tokio::time::timeout(CANCEL_POLL, &mut work).await {
                return result;
            }
        }
    }

    /// Runs `work` on the runtime and waits for it.
    pub(super) fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let pending = Pending::start(self.clone().guard(work))?;
        let result = pending.finished(self)?.take();
        result.unwrap_or_else(|| Err(lost()))
    }
}

/// Runs disk work from the runtime without holding up its connections.
pub(super) async fn on_disk_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(|| catch_bug(work)).await.unwrap_or_else(|_| Err(lost()))
}

fn lost() -> Error {
    network_error("a network task ended without a result")
}

/// The result of work that goes on whether or not anybody waits.
pub(super) struct Pending<T>(Arc<(Mutex<Option<Result<T>>>, Condvar)>);

impl<T> Clone for Pending<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Send + 'static> Pending<T> {
    pub(super) fn start(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<Self> {
        let pending = Self(Arc::default());
        let shared = pending.0.clone();
        runtime()?.spawn(async move {
            let result = AssertUnwindSafe(work).catch_unwind().await;
            *lock(&shared.0) = Some(result.unwrap_or_else(|payload| Err(bug(&*payload))));
            shared.1.notify_all();
        });
        Ok(pending)
    }

    pub(super) fn wait(&self, stop: &Stop) -> Result<T>
    where
        T: Clone,
    {
        self.finished(stop)?.clone().unwrap_or_else(|| Err(lost()))
    }

    fn finished(&self, stop: &Stop) -> Result<MutexGuard<'_, Option<Result<T>>>> {
        let (result, signal) = &*self.0;
        loop {
            let waited =
                signal.wait_timeout_while(lock(result), CANCEL_POLL, |result| result.is_none());
            let (result, _) = waited.unwrap_or_else(PoisonError::into_inner);
            if result.is_some() {
                return Ok(result);
            }
            drop(result);
            if THREAD_INTERRUPT.get().is_some_and(|is_interrupted| is_interrupted()) {
                stop.interrupt.cancel();
            }
            stop.check()?;
        }
    }
}

/// The most recently used values of this process, by fingerprint.
pub(super) struct Memo<T>(WeightedCache<u128, T>);

impl<T: Clone> Memo<T> {
    pub(super) const fn new(capacity: u64) -> Self {
        Self(WeightedCache::new(capacity))
    }

    pub(super) fn get(&self, key: u128) -> Option<T> {
        self.0.get(&key)
    }

    pub(super) fn get_or(&self, key: u128, make: impl FnOnce() -> T) -> T {
        self.0.get_or_insert(key, 1, make)
    }
}
