//! Long jobs that Ctrl-C can stop.
//!
//! Only Python's main thread runs signal handlers. So the job gets a thread of its own, and the
//! calling thread polls Python while it waits for the result.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};

use pyo3::prelude::*;
use reelset::Cancel;
use reelset::internal::{cancellable, catch_bug};

use super::error::OrRaise;
use super::signals::{SIGNAL_POLL, poll_python};

/// Runs a long job without the GIL. Ctrl-C sets the job's flag, and is raised once it has stopped.
pub(crate) fn interruptible<T: Send>(
    py: Python<'_>,
    job: impl FnOnce(Cancel) -> reelset::Result<T> + Send,
) -> PyResult<T> {
    let cancel = Cancel::new();
    py.detach(|| {
        std::thread::scope(|scope| {
            let (sender, receiver) = mpsc::channel();
            let flag = cancel.clone();
            // The flag also ends reads of blobs that were opened under another context.
            let run = move || cancellable(&flag, || catch_bug(|| job(flag.clone())));
            scope.spawn(move || sender.send(run()).is_ok());
            // The scope waits for the job's thread before it returns.
            wait_for(&receiver).inspect_err(|_| cancel.cancel())?.or_raise()
        })
    })
}

/// Runs a computation that cannot be stopped and writes no file. Ctrl-C is raised at once, and the
/// job is left to end by itself.
pub(crate) fn abandonable<T: Send + 'static>(
    py: Python<'_>,
    job: impl FnOnce() -> reelset::Result<T> + Send + 'static,
) -> PyResult<T> {
    py.detach(|| {
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || sender.send(catch_bug(job)).is_ok());
        wait_for(&receiver)?.or_raise()
    })
}

/// The job's result, or what a signal handler raised before it came.
fn wait_for<T>(result: &Receiver<T>) -> PyResult<T> {
    loop {
        match result.recv_timeout(SIGNAL_POLL) {
            Ok(result) => return Ok(result),
            Err(RecvTimeoutError::Timeout) => poll_python()?,
            Err(RecvTimeoutError::Disconnected) => {
                unreachable!("the job sends its result even if it panics")
            }
        }
    }
}
