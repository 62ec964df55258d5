//! Ctrl-C while the library waits.
//!
//! Python runs a signal handler only when it is asked to, so a thread that waits asks now and then.
//! What the handler raises cannot travel through the library, which has its own errors. It is kept
//! for the thread instead, and raised in place of the error with which the call then ends.

use std::cell::Cell;
use std::time::Duration;

use pyo3::prelude::*;

use crate::log::deliver_logs;

/// How long Python may have to wait before it sees Ctrl-C.
pub(crate) const SIGNAL_POLL: Duration = Duration::from_millis(50);

thread_local! {
    /// What a signal handler raised while this thread was waiting for the network or a file object.
    static INTERRUPT: Cell<Option<PyErr>> = const { Cell::new(None) };
}

pub(super) fn keep_interrupt(interrupt: PyErr) {
    INTERRUPT.set(Some(interrupt));
}

pub(super) fn take_interrupt() -> Option<PyErr> {
    INTERRUPT.take()
}

/// Lets Ctrl-C end the calling thread's network waits, which can last minutes.
pub(crate) fn watch_for_ctrl_c() {
    reelset::internal::interrupt_waits_when(is_interrupted);
}

fn is_interrupted() -> bool {
    let Err(interrupt) = poll_python() else { return false };
    keep_interrupt(interrupt);
    true
}

/// What a thread does now and then while it waits: passes on log records, and runs signal handlers.
pub(crate) fn poll_python() -> PyResult<()> {
    deliver_logs()?;
    Python::attach(|py| py.check_signals())
}
