//! The library's errors as Python's exceptions.
//!
//! The exception classes are written in Python, in `reelset._errors`, which picks one by the name
//! of the error's kind.

use pyo3::prelude::*;
use reelset::internal::catch_bug;
use reelset::{Error, ErrorKind};

use super::signals::take_interrupt;
use crate::log::deliver_logs;

/// Turns the library's errors into `reelset.Error`, and passes on what the call has logged.
///
/// An interrupt is raised in place of any result, since the library may have overlooked it.
pub(crate) trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for reelset::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        let interrupt = take_interrupt();
        let delivered = deliver_logs();
        if let Some(interrupt) = interrupt {
            return Err(interrupt);
        }
        delivered?;
        self.map_err(|error| exception(&error))
    }
}

pub(crate) trait CallLibrary {
    /// Runs `work` without the GIL, and raises its error. A panic is raised as a bug in reelset.
    fn call_library<T: Send>(self, work: impl FnOnce() -> reelset::Result<T> + Send)
    -> PyResult<T>;
}

impl CallLibrary for Python<'_> {
    fn call_library<T: Send>(
        self,
        work: impl FnOnce() -> reelset::Result<T> + Send,
    ) -> PyResult<T> {
        self.detach(|| catch_bug(work)).or_raise()
    }
}

/// The exception for an error. If this thread was interrupted, it is the interrupt instead.
pub(crate) fn exception(error: &Error) -> PyErr {
    if let Some(interrupt) = take_interrupt() {
        return interrupt;
    }
    Python::attach(|py| match make_exception(py, error) {
        Ok(exception) => PyErr::from_value(exception),
        Err(failure) => failure,
    })
}

fn make_exception<'py>(py: Python<'py>, error: &Error) -> PyResult<Bound<'py, PyAny>> {
    let kind = format!("{:?}", error.kind());
    let arguments = (kind, error.to_string(), error.file(), error.row(), error.column());
    py.import("reelset._errors")?.call_method1("make", arguments)
}

/// A `reelset.InvalidError`, which is also a `ValueError`.
pub(crate) fn invalid(why: impl Into<String>) -> PyErr {
    exception(&Error::new(ErrorKind::Invalid, why.into()))
}
