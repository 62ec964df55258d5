//! Work on several threads, and the flag that cancels it.
//!
//! There is no pool, because a pool's threads do not survive `fork`. [`try_map`] starts its threads
//! for one call, and each of them takes the next item from a shared queue. What stops the
//! calling thread's work stops theirs too.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::error::{Error, ErrorKind, Result};
use super::process::{CallerFlags, is_thread_stopped};

/// How often a thread that waits for its workers looks whether it has been interrupted.
const INTERRUPT_POLL: Duration = Duration::from_millis(20);

/// A flag that asks long work to stop. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// A flag that is not set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes the work that holds this flag fail soon with [`ErrorKind::Cancelled`].
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether [`cancel`](Self::cancel) was called.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Fails once the flag is set, and whenever [`check_thread`] does.
    pub(crate) fn check(&self) -> Result<()> {
        if self.is_cancelled() { Err(interrupted()) } else { check_thread() }
    }
}

/// Fails once this thread has been interrupted, or the job that it works for has been cancelled.
/// It serves long work that is given no flag.
pub(crate) fn check_thread() -> Result<()> {
    if is_thread_stopped() { Err(interrupted()) } else { Ok(()) }
}

fn interrupted() -> Error {
    Error::new(ErrorKind::Cancelled, "interrupted")
}

/// The cores that this process may use.
pub(crate) fn cores() -> usize {
    match std::thread::available_parallelism() {
        Ok(cores) => cores.get(),
        Err(_) => 1,
    }
}

/// Locks a mutex even if it is poisoned, since the thread that panicked has already reported it.
pub(crate) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Maps `items` in order on up to `threads` threads, the caller's among them.
///
/// After a failure no new item starts, and the error of the earliest failed item is returned. An
/// interrupt is no failure by itself: it fails the checks that `work` makes, on every thread.
pub(crate) fn try_map<T: Send, U: Send>(
    items: impl IntoIterator<Item = T, IntoIter: Send>,
    threads: usize,
    work: impl Fn(T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let items = items.into_iter();
    let threads = threads.min(items.size_hint().1.unwrap_or(usize::MAX));
    if threads <= 1 {
        return items.map(work).collect();
    }
    let queue = Mutex::new(items.enumerate());
    let done = Mutex::new(Vec::new());
    let failed = AtomicBool::new(false);
    let drain = || {
        while !failed.load(Ordering::Relaxed) {
            let Some((index, item)) = lock(&queue).next() else { break };
            let result = work(item);
            failed.fetch_or(result.is_err(), Ordering::Relaxed);
            lock(&done).push((index, result));
        }
    };
    let caller = &CallerFlags::of_this_thread();
    std::thread::scope(|scope| {
        // Nothing is sent. The channel closes when the last worker ends.
        let (working, all_ended) = mpsc::channel::<()>();
        for _ in 1..threads {
            let working = working.clone();
            let worker = move || {
                let _working = working;
                caller.adopt();
                drain();
            };
            // If the system refuses a thread, the others do its share.
            let _ = std::thread::Builder::new().spawn_scoped(scope, worker);
        }
        drop(working);
        drain();
        while caller.pass_on_interrupt() {
            if all_ended.recv_timeout(INTERRUPT_POLL) != Err(RecvTimeoutError::Timeout) {
                break;
            }
        }
    });
    let mut done = done.into_inner().unwrap_or_else(PoisonError::into_inner);
    done.sort_unstable_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}
