//! Work on several threads, and the flag that cancels it.
//!
//! There is no pool, because a pool's threads do not survive `fork`. [`try_map`] starts its threads
//! for one call, and each of them takes the next item from a shared queue.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::error::{Error, ErrorKind, Result};
use super::process::is_thread_interrupted;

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

    /// Fails once the flag is set, or once this thread has been interrupted.
    pub(crate) fn check(&self) -> Result<()> {
        if self.is_cancelled() || is_thread_interrupted() {
            Err(Error::new(ErrorKind::Cancelled, "interrupted"))
        } else {
            Ok(())
        }
    }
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
/// After a failure no new item starts, and the error of the earliest failed item is returned.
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
    std::thread::scope(|scope| {
        for _ in 1..threads {
            // If the system refuses a thread, the others do its share.
            let _ = std::thread::Builder::new().spawn_scoped(scope, drain);
        }
        drain();
    });
    let mut done = done.into_inner().unwrap_or_else(PoisonError::into_inner);
    done.sort_unstable_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}
