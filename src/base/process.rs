//! State that a forked child makes anew, and the flags that end a thread's network waits.
//!
//! [`PerProcess`] tells a child from its parent by the process id, so it needs no `fork` handler.
//! The flags are thread-locals, because a blob may be read by another job than the one that opened
//! it.

use std::cell::{Cell, RefCell};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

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

const INTERRUPT_POLL: Duration = Duration::from_millis(100);

thread_local! {
    /// Set by [`cancellable`].
    pub(crate) static THREAD_CANCEL: RefCell<Option<Cancel>> = const { RefCell::new(None) };
    /// Set by [`interrupt_waits_when`].
    pub(crate) static THREAD_INTERRUPT: Cell<Option<fn() -> bool>> = const { Cell::new(None) };
    static LAST_ASKED: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// From now on, this thread's long work asks `is_interrupted` now and then whether to give up.
pub fn interrupt_waits_when(is_interrupted: fn() -> bool) {
    THREAD_INTERRUPT.set(Some(is_interrupted));
}

/// Asks the function of [`interrupt_waits_when`], which may cost a wait for Python's GIL, so not
/// more often than every [`INTERRUPT_POLL`] while its answer is no.
pub(super) fn is_thread_interrupted() -> bool {
    let Some(is_interrupted) = THREAD_INTERRUPT.get() else { return false };
    if let Some(asked) = LAST_ASKED.get()
        && asked.elapsed() < INTERRUPT_POLL
    {
        return false;
    }
    let answer = is_interrupted();
    LAST_ASKED.set(if answer { None } else { Some(Instant::now()) });
    answer
}

/// Runs `work` so that `cancel` ends its network waits, whichever context opened its blobs.
pub(crate) fn cancellable<T>(cancel: &Cancel, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Cancel>);
    impl Drop for Restore {
        fn drop(&mut self) {
            THREAD_CANCEL.set(self.0.take());
        }
    }
    let _restore = Restore(THREAD_CANCEL.replace(Some(cancel.clone())));
    work()
}
