//! Long jobs that Ctrl-C can stop.
//!
//! Only Python's main thread runs signal handlers. So the job gets a thread of its own, and the
//! calling thread polls Python while it waits for the result.

use std::sync::mpsc::{self, RecvTimeoutError};

use pyo3::prelude::*;
use reelset::Cancel;
use reelset::internal::catch_bug;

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
            scope.spawn(move || sender.send(catch_bug(|| job(flag))).is_ok());
            loop {
                match receiver.recv_timeout(SIGNAL_POLL) {
                    Ok(result) => return result.or_raise(),
                    Err(RecvTimeoutError::Disconnected) => {
                        unreachable!("the job sends its result even if it panics")
                    }
                    Err(RecvTimeoutError::Timeout) => {}
                }
                if let Err(interrupt) = poll_python() {
                    // The scope waits for the job's thread before it returns.
                    cancel.cancel();
                    return Err(interrupt);
                }
            }
        })
    })
}
