//! What every binding needs: errors, sources, tokens and Ctrl-C.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError, mpsc};
use std::time::Duration;

use pyo3::exceptions::{PyException, PyTypeError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyByteArray, PyBytes, PyMemoryView};
use reelset::bytes::Bytes;
use reelset::internal::{Source, catch_bug};
use reelset::{Blob, Cancel, Context, Error, ErrorKind, OpenOptions, Token};

use crate::log::deliver_logs;

/// How long Python may have to wait before it sees Ctrl-C.
pub(crate) const SIGNAL_POLL: Duration = Duration::from_millis(50);

/// Turns the library's errors into `reelset.Error`, and passes on what the call has logged.
pub(crate) trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for reelset::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        let result = self.map_err(|error| exception(&error));
        deliver_logs()?;
        result
    }
}

thread_local! {
    /// What a signal handler raised while this thread was waiting for the network or a file object.
    static INTERRUPT: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// Lets Ctrl-C end the calling thread's network waits, which can last minutes.
pub(crate) fn watch_for_ctrl_c() {
    reelset::internal::interrupt_waits_when(|| {
        poll_python().map_err(|raised| INTERRUPT.set(Some(raised))).is_err()
    });
}

/// What a thread does now and then while it waits: passes on log records, and runs signal handlers.
pub(crate) fn poll_python() -> PyResult<()> {
    deliver_logs()?;
    Python::attach(|py| py.check_signals())
}

pub(crate) fn exception(error: &Error) -> PyErr {
    if let Some(raised) = INTERRUPT.take() {
        return raised;
    }
    Python::attach(|py| {
        let arguments = (
            format!("{:?}", error.kind()),
            error.to_string(),
            error.file(),
            error.row(),
            error.column(),
        );
        let made =
            py.import("reelset._errors").and_then(|errors| errors.call_method1("make", arguments));
        made.map_or_else(|failure| failure, PyErr::from_value)
    })
}

/// A `reelset.InvalidError`, which is also a `ValueError`.
pub(crate) fn invalid(why: impl Into<String>) -> PyErr {
    exception(&Error::new(ErrorKind::Invalid, why.into()))
}

/// A path or URL from a `str` or an `os.PathLike`.
pub(crate) fn location(value: &Bound<'_, PyAny>) -> PyResult<String> {
    let path: PathBuf = value.extract()?;
    path.into_os_string()
        .into_string()
        .map_err(|path| invalid(format!("{path:?} is not valid Unicode")))
}

/// The content of `bytes` (lent) or of a `bytearray` or `memoryview` (copied, since they can change).
pub(crate) fn bytes(value: &Bound<'_, PyAny>) -> PyResult<Option<Bytes>> {
    let lend =
        |value: &Bound<'_, PyAny>| Ok(Some(Bytes::from_owner(value.extract::<PyBackedBytes>()?)));
    if value.is_instance_of::<PyBytes>() || value.is_instance_of::<PyByteArray>() {
        lend(value)
    } else if value.is_instance_of::<PyMemoryView>() {
        lend(&value.call_method0("tobytes")?)
    } else {
        Ok(None)
    }
}

/// A path, a URL, bytes, or an object with `read` and `seek`.
pub(crate) fn source(value: &Bound<'_, PyAny>, context: &Context) -> PyResult<Blob> {
    if let Some(bytes) = bytes(value)? {
        return Ok(bytes.into());
    }
    if value.hasattr("read")? && value.hasattr("seek")? {
        let end = value.call_method1("seek", (0, 2))?;
        let len = if end.is_none() { value.call_method0("tell")? } else { end }.extract()?;
        let blob = Blob::from_source(FileObject(Mutex::new(value.clone().unbind())), len);
        let name = value.getattr("name").and_then(|name| name.extract::<String>());
        return Ok(name.map_or(blob.clone(), |name| blob.with_name(name)));
    }
    if value.extract::<PathBuf>().is_err() {
        let given = value.get_type().name()?;
        let why = format!("a source is a path, a URL, bytes or a binary file object, not {given}");
        return Err(PyTypeError::new_err(why));
    }
    let location = location(value)?;
    value.py().detach(|| context.open(&location)).or_raise()
}

/// The lock keeps each seek together with its read. It is taken before the GIL, never after.
#[derive(Debug)]
struct FileObject(Mutex<Py<PyAny>>);

impl Source for FileObject {
    fn read_ranges(&self, ranges: &[Range<u64>]) -> reelset::Result<Vec<Bytes>> {
        let file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        Python::attach(|py| {
            let parts = ranges.iter().map(|range| read_range(file.bind(py), range));
            parts.collect::<PyResult<_>>().map_err(|error| {
                if error.is_instance_of::<PyException>(py) {
                    return Error::new(ErrorKind::Io, format!("the file object failed: {error}"));
                }
                INTERRUPT.set(Some(error));
                Error::new(ErrorKind::Cancelled, "interrupted")
            })
        })
    }
}

fn read_range(file: &Bound<'_, PyAny>, range: &Range<u64>) -> PyResult<Bytes> {
    file.call_method1("seek", (range.start,))?;
    let len = (range.end - range.start) as usize;
    let mut whole = Vec::new();
    while whole.len() < len {
        let part = bytes(&file.call_method1("read", (len - whole.len(),))?)?;
        match part
            .ok_or_else(|| PyTypeError::new_err("read() gave no bytes; open it in binary mode"))?
        {
            part if part.len() == len && whole.is_empty() => return Ok(part),
            part if part.is_empty() || part.len() > len - whole.len() => {
                return Err(invalid("read() gave another length than the file's size implies"));
            }
            part => whole.extend_from_slice(&part),
        }
    }
    Ok(whole.into())
}

/// `None`, `True`, `False` or the token itself, as in `huggingface_hub`.
#[derive(Clone, FromPyObject, IntoPyObject)]
pub(crate) enum TokenArgument {
    Flag(bool),
    Text(String),
}

fn token(argument: Option<TokenArgument>) -> Token {
    match argument {
        None => Token::Implicit,
        Some(TokenArgument::Flag(true)) => Token::Stored,
        Some(TokenArgument::Flag(false)) => Token::Anonymous,
        Some(TokenArgument::Text(text)) => Token::Explicit(text),
    }
}

pub(crate) type RepoTokens = BTreeMap<String, Option<TokenArgument>>;

/// The context for the `token=`, `token_per_repo_id=` and `allow=` arguments.
pub(crate) fn context(
    default_token: Option<TokenArgument>,
    token_per_repo_id: Option<RepoTokens>,
    allow: Option<&Bound<'_, PyAny>>,
) -> PyResult<Context> {
    let mut context = Context::new().with_token(token(default_token));
    for (repo, argument) in token_per_repo_id.into_iter().flatten() {
        context = context.with_repo_token(repo, token(argument));
    }
    match allow {
        Some(one) if one.extract::<PathBuf>().is_ok() => Ok(context.allow(location(one)?)),
        Some(many) => {
            many.try_iter()?.try_fold(context, |context, one| Ok(context.allow(location(&one?)?)))
        }
        None => Ok(context),
    }
}

/// `split`, `name` and `revision`.
pub(crate) type Choice = (Option<String>, Option<String>, Option<String>);
/// `token`, `token_per_repo_id` and `allow`.
pub(crate) type Access = (Option<TokenArgument>, Option<RepoTokens>, Vec<String>);

pub(crate) fn access_context((token, token_per_repo_id, allow): Access) -> PyResult<Context> {
    Ok(allow.into_iter().fold(context(token, token_per_repo_id, None)?, Context::allow))
}

pub(crate) fn open_options(
    (split, name, revision): Choice,
    access: Access,
) -> PyResult<OpenOptions> {
    let options = OpenOptions::new().with_context(access_context(access)?);
    let options = split.into_iter().fold(options, OpenOptions::with_split);
    let options = name.into_iter().fold(options, OpenOptions::with_name);
    Ok(revision.into_iter().fold(options, OpenOptions::with_revision))
}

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
                    Err(mpsc::RecvTimeoutError::Disconnected) => {
                        unreachable!("the job sends its result even if it panics")
                    }
                    Err(mpsc::RecvTimeoutError::Timeout) => {
                        poll_python().inspect_err(|_| cancel.cancel())?;
                    }
                }
            }
        })
    })
}
