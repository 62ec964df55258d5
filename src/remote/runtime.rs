//! The private runtime that all requests run on, and what the process remembers.
//!
//! Callers wait on a condition variable and never enter the runtime, so they may be inside one of
//! their own. Both a task and its caller poll the [`StopFlags`]. All that changes lives in a
//! [`PerProcess`], so blobs and folders survive `fork`.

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
    RUNTIME.get(OnceLock::new).get_or_init(build_runtime).as_ref().map_err(Error::clone)
}

fn build_runtime() -> Result<Runtime> {
    Builder::new_multi_thread()
        .worker_threads(cores().min(4))
        .max_blocking_threads(8)
        .thread_name("reelset-network")
        .enable_all()
        .build()
        .map_err(|error| Error::from(error).during("cannot start the network"))
}

/// The flags that end a call. The default ones are set only by an interrupt.
#[derive(Clone, Default)]
pub(super) struct StopFlags {
    /// That of the context which opened the file.
    context: Cancel,
    /// That of the job which the calling thread works for.
    thread: Option<Cancel>,
    /// Set when the calling thread is interrupted while it waits, as by Ctrl-C in Python.
    interrupt: Cancel,
}

impl StopFlags {
    /// The flags for a call on this thread.
    pub(super) fn new(cancel: &Cancel) -> Self {
        let thread = THREAD_CANCEL.with_borrow(Clone::clone);
        Self { context: cancel.clone(), thread, interrupt: Cancel::new() }
    }

    pub(super) fn check(&self) -> Result<()> {
        self.context.check()?;
        self.interrupt.check()?;
        if let Some(thread) = &self.thread {
            thread.check()?;
        }
        Ok(())
    }

    pub(super) fn is_set(&self) -> bool {
        let is_thread_cancelled = self.thread.as_ref().is_some_and(Cancel::is_cancelled);
        is_thread_cancelled || self.context.is_cancelled() || self.interrupt.is_cancelled()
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
        let task = NetworkTask::start(self.clone().guard(work))?;
        let result = task.lock_when_finished(self)?.take();
        result.unwrap_or_else(|| Err(task_lost()))
    }
}

/// Runs disk work from the runtime without holding up its connections.
pub(super) async fn on_disk_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(|| catch_bug(work)).await.unwrap_or_else(|_| Err(task_lost()))
}

fn task_lost() -> Error {
    network_error("a network task ended without a result")
}

/// Work on the runtime that goes on whether or not anybody waits. Clones share its result.
pub(super) struct NetworkTask<T>(Arc<TaskState<T>>);

struct TaskState<T> {
    result: Mutex<Option<Result<T>>>,
    finished: Condvar,
}

impl<T> Clone for NetworkTask<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Send + 'static> NetworkTask<T> {
    pub(super) fn start(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<Self> {
        let state = Arc::new(TaskState { result: Mutex::new(None), finished: Condvar::new() });
        let task = Self(state.clone());
        runtime()?.spawn(async move {
            let result = AssertUnwindSafe(work).catch_unwind().await;
            *lock(&state.result) = Some(result.unwrap_or_else(|payload| Err(bug(&*payload))));
            state.finished.notify_all();
        });
        Ok(task)
    }

    /// The task's result. A flag of `stop` ends the wait, but not the task.
    pub(super) fn wait(&self, stop: &StopFlags) -> Result<T>
    where
        T: Clone,
    {
        self.lock_when_finished(stop)?.clone().unwrap_or_else(|| Err(task_lost()))
    }

    /// Waits for the task to end, whatever flag is set, but no longer than `timeout`.
    pub(super) fn wait_at_most(&self, timeout: Duration) {
        let TaskState { result, finished } = &*self.0;
        drop(finished.wait_timeout_while(lock(result), timeout, |result| result.is_none()));
    }

    fn lock_when_finished(&self, stop: &StopFlags) -> Result<MutexGuard<'_, Option<Result<T>>>> {
        let TaskState { result, finished } = &*self.0;
        loop {
            let waited =
                finished.wait_timeout_while(lock(result), CANCEL_POLL, |result| result.is_none());
            let (result, _) = waited.unwrap_or_else(PoisonError::into_inner);
            if result.is_some() {
                return Ok(result);
            }
            // Asking Python about an interrupt may wait for the GIL, so the lock is freed first.
            drop(result);
            if let Some(is_interrupted) = THREAD_INTERRUPT.get()
                && is_interrupted()
            {
                stop.interrupt.cancel();
            }
            // What only this thread can notice must end the task too.
            stop.check().inspect_err(|_| stop.interrupt.cancel())?;
        }
    }
}

/// The most recently used values of this process, by fingerprint.
pub(super) struct ProcessMemo<T>(WeightedCache<u128, T>);

impl<T: Clone> ProcessMemo<T> {
    /// `capacity` counts values.
    pub(super) const fn new(capacity: u64) -> Self {
        Self(WeightedCache::new(capacity))
    }

    pub(super) fn get(&self, key: u128) -> Option<T> {
        self.0.get(&key)
    }

    pub(super) fn get_or_insert(&self, key: u128, make: impl FnOnce() -> T) -> T {
        self.0.get_or_insert(key, 1, make)
    }
}
