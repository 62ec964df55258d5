//! A lock that a forked child never waits for on its parent's account.
//!
//! `fork` copies a held lock but not the thread that holds it, and the value may be half changed.
//! So each process looks at the lock once, when it first uses it. If it is free, the process takes
//! the value over. If not, it leaves both alone for good, and goes on with a default value under a
//! new lock.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, TryLockError};
use std::time::Duration;

use super::error::Result;
use super::parallel::{Cancel, lock};

const LOCK_POLL: Duration = Duration::from_micros(200);

/// A mutex that holds `T::default()` in a child that was forked while it was locked.
pub struct ForkMutex<T: Default> {
    value: Mutex<T>,
    /// The id of the process whose threads may hold `value`.
    process: AtomicU32,
    /// Takes this one's place once it is found locked for good.
    successor: OnceLock<Box<Self>>,
}

impl<T: Default> ForkMutex<T> {
    /// A free lock around `value`.
    pub fn new(value: T) -> Self {
        Self {
            value: Mutex::new(value),
            process: AtomicU32::new(std::process::id()),
            successor: OnceLock::new(),
        }
    }

    /// For a lock that is only ever held for a moment.
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        lock(self.of_this_process())
    }

    /// For a lock that may be held for long. The wait ends on cancellation, or on Ctrl-C.
    pub fn lock_or_cancel(&self, cancel: &Cancel) -> Result<MutexGuard<'_, T>> {
        let value = self.of_this_process();
        loop {
            match value.try_lock() {
                Ok(guard) => return Ok(guard),
                Err(TryLockError::Poisoned(poisoned)) => return Ok(poisoned.into_inner()),
                Err(TryLockError::WouldBlock) => cancel.check()?,
            }
            std::thread::sleep(LOCK_POLL);
        }
    }

    fn of_this_process(&self) -> &Mutex<T> {
        if let Some(successor) = self.successor.get() {
            return successor.of_this_process();
        }
        let process = std::process::id();
        if self.process.load(Ordering::SeqCst) != process {
            // The second look tells whether a thread of this process has taken it over meanwhile.
            if self.is_held() && self.process.load(Ordering::SeqCst) != process {
                return self.successor.get_or_init(Box::default).of_this_process();
            }
            self.process.store(process, Ordering::SeqCst);
        }
        &self.value
    }

    fn is_held(&self) -> bool {
        matches!(self.value.try_lock(), Err(TryLockError::WouldBlock))
    }
}

impl<T: Default> Default for ForkMutex<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: Default> std::fmt::Debug for ForkMutex<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ForkMutex").finish_non_exhaustive()
    }
}

impl<T: Default> Drop for ForkMutex<T> {
    fn drop(&mut self) {
        // Only a thread that stayed behind can hold it now, and its value is not safe to drop.
        if self.is_held() {
            std::mem::forget(std::mem::take(&mut self.value));
        }
    }
}
