//! Ctrl-C while the library works or waits.
//!
//! Python runs a signal handler only on its main thread, and only when it is asked to. So the
//! library's checks on that thread ask now and then. What the handler raises cannot travel through
//! the library, which has its own errors. It is kept for the thread instead, fails every later check
//! of the call, and is raised when the call returns.
//!
//! Some calls do not return through our code, such as those of an Arrow stream. So the interpreter
//! is also told to raise a kept exception as soon as it runs Python code again.

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

use crate::log::deliver_logs;

/// How long Python may have to wait before it sees Ctrl-C.
pub(crate) const SIGNAL_POLL: Duration = Duration::from_millis(50);

thread_local! {
    /// What a signal handler or a callback raised during this thread's present call.
    static INTERRUPT: RefCell<Option<PyErr>> = const { RefCell::new(None) };
    static LAST_POLL: Cell<Option<Instant>> = const { Cell::new(None) };
}

pub(crate) fn keep_interrupt(interrupt: PyErr) {
    INTERRUPT.set(Some(interrupt));
}

pub(super) fn take_interrupt() -> Option<PyErr> {
    INTERRUPT.take()
}

pub(super) fn has_interrupt() -> bool {
    INTERRUPT.with_borrow(Option::is_some)
}

/// Lets Ctrl-C end the main thread's calls, whichever thread imports the module.
pub(crate) fn watch_for_ctrl_c(module: &Bound<'_, PyModule>) -> PyResult<()> {
    extern "C" fn watch_main_thread(_: *mut c_void) -> c_int {
        watch_this_thread();
        0
    }
    call_on_main_thread(watch_main_thread);

    // The thread that forks is the child's main thread.
    let py = module.py();
    let hooks = [("after_in_child", wrap_pyfunction!(watch_this_thread, py)?)].into_py_dict(py)?;
    // Windows has no fork.
    if let Some(register) = py.import("os")?.getattr_opt("register_at_fork")? {
        register.call((), Some(&hooks))?;
    }
    Ok(())
}

#[pyfunction]
fn watch_this_thread() {
    reelset::internal::interrupt_waits_when(is_interrupted);
}

/// Asking Python may cost a wait for the GIL, so it is done once in each [`SIGNAL_POLL`].
fn is_interrupted() -> bool {
    if has_interrupt() {
        return true;
    }
    if LAST_POLL.get().is_some_and(|polled| polled.elapsed() < SIGNAL_POLL) {
        return false;
    }
    let polled = poll_python();
    LAST_POLL.set(Some(Instant::now()));
    let Err(interrupt) = polled else { return false };
    keep_interrupt(interrupt);
    call_on_main_thread(raise_kept_interrupt);
    true
}

extern "C" fn raise_kept_interrupt(_: *mut c_void) -> c_int {
    let Some(interrupt) = take_interrupt() else { return 0 };
    match Python::try_attach(|py| interrupt.restore(py)) {
        Some(()) => -1,
        None => 0,
    }
}

/// Has the main thread run `call` before its next bytecode. A result of -1 raises the error that
/// `call` has set.
fn call_on_main_thread(call: extern "C" fn(*mut c_void) -> c_int) {
    // SAFETY: any thread may call this, with or without the GIL. The function is never unloaded,
    // and does not read its argument.
    unsafe { pyo3::ffi::Py_AddPendingCall(Some(call), std::ptr::null_mut()) };
}

/// What a thread does now and then while it waits: passes on log records, and runs signal handlers.
/// It does nothing once the interpreter is shutting down.
pub(crate) fn poll_python() -> PyResult<()> {
    let polled = Python::try_attach(|py| {
        py.check_signals()?;
        deliver_logs()
    });
    polled.unwrap_or(Ok(()))
}
