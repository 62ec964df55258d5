//! State that a forked child makes anew, and the flags that end a thread's long work.
//!
//! [`PerProcess`] tells a child from its parent by the process id, so it needs no `fork` handler.
//! The flags are thread-locals, because a blob may be read by another job than the one that opened
//! it.

use std::cell::{Cell, RefCell};
use std::sync::OnceLock;
use std::time::Duration;

use super::max_outage;
use super::outage::MAX_OUTAGE;
use super::parallel::Cancel;

/// One value for each process, for use in a `static`.
///
/// A parent's value may hold locks and threads that did not survive `fork`, so a child neither
/// touches nor drops it: it hangs its own on the end of the chain.
pub(crate) struct PerProcess<T>(OnceLock<Box<Generation<T>>>);

/// One link of the chain: the value of this process, or of an ancestor.
struct Generation<T> {
    process_id: u32,
    value: T,
    next: PerProcess<T>,
}

impl<T> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// `make` may run on several threads at once; one result is kept.
    pub(crate) fn get(&self, make: impl Fn() -> T) -> &T {
        let process_id = std::process::id();
        let mut link = self;
        loop {
            match link.0.get() {
                // A child may get the id of a dead ancestor, so only the last link can be its own.
                Some(last) if last.process_id == process_id && last.next.0.get().is_none() => {
                    return &last.value;
                }
                Some(inherited) => link = &inherited.next,
                None => {
                    let own = Generation { process_id, value: make(), next: Self::new() };
                    let _ = link.0.set(Box::new(own));
                }
            }
        }
    }
}

thread_local! {
    /// Set by [`cancellable`].
    pub(crate) static THREAD_CANCEL: RefCell<Option<Cancel>> = const { RefCell::new(None) };
    /// Set by [`interrupt_waits_when`].
    pub(crate) static THREAD_INTERRUPT: Cell<Option<fn() -> bool>> = const { Cell::new(None) };
    /// On a worker, the flag by which its caller passes on an interrupt.
    static CALLER_INTERRUPT: RefCell<Option<Cancel>> = const { RefCell::new(None) };
}

/// From now on, this thread's long work asks `is_interrupted` whether to give up.
///
/// It is asked at every check, so it must be cheap most of the time. Once it has said yes, it must
/// go on saying so until the call has returned.
pub fn interrupt_waits_when(is_interrupted: fn() -> bool) {
    THREAD_INTERRUPT.set(Some(is_interrupted));
}

/// Whether this thread's job has been cancelled, or the thread has been interrupted.
pub(super) fn is_thread_stopped() -> bool {
    THREAD_CANCEL.with_borrow(is_set) || THREAD_INTERRUPT.get().is_some_and(|ask| ask())
}

fn is_set(flag: &Option<Cancel>) -> bool {
    flag.as_ref().is_some_and(Cancel::is_cancelled)
}

/// What stops a thread, for the workers that it starts.
pub(super) struct CallerFlags {
    job: Option<Cancel>,
    /// `None` if nothing can interrupt the caller.
    interrupt: Option<Cancel>,
    max_outage: Duration,
}

impl CallerFlags {
    pub(super) fn of_this_thread() -> Self {
        let interrupt = THREAD_INTERRUPT.get().map(|_| Cancel::new());
        Self { job: THREAD_CANCEL.with_borrow(Clone::clone), interrupt, max_outage: max_outage() }
    }

    /// Called on a new worker, to make it stop when its caller does.
    pub(super) fn adopt(&self) {
        THREAD_CANCEL.set(self.job.clone());
        MAX_OUTAGE.set(self.max_outage);
        if self.interrupt.is_some() {
            CALLER_INTERRUPT.set(self.interrupt.clone());
            interrupt_waits_when(|| CALLER_INTERRUPT.with_borrow(is_set));
        }
    }

    /// Called on the caller, to tell the workers if it has been interrupted. Returns whether an
    /// interrupt may still come.
    pub(super) fn pass_on_interrupt(&self) -> bool {
        let (Some(flag), Some(is_interrupted)) = (&self.interrupt, THREAD_INTERRUPT.get()) else {
            return false;
        };
        if is_interrupted() {
            flag.cancel();
        }
        !flag.is_cancelled()
    }
}

/// Runs `work` so that `cancel` fails its checks and ends its network waits, whichever context
/// opened its blobs.
pub fn cancellable<T>(cancel: &Cancel, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Cancel>);
    impl Drop for Restore {
        fn drop(&mut self) {
            THREAD_CANCEL.set(self.0.take());
        }
    }
    let _restore = Restore(THREAD_CANCEL.replace(Some(cancel.clone())));
    work()
}
