//! Paths, bytes and file objects as the library's blobs.
//!
//! A file object is not read up front. It becomes a [`Source`], which takes the GIL again for each
//! batch of ranges and calls the object's `seek` and `read`.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

use pyo3::exceptions::{PyException, PyTypeError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyByteArray, PyBytes, PyMemoryView};
use reelset::bytes::Bytes;
use reelset::internal::{ForkMutex, Source};
use reelset::{Blob, Cancel, Context, Error, ErrorKind};

use super::error::{CallLibrary, invalid};
use super::signals::{has_interrupt, keep_interrupt};

/// Python's `os.SEEK_END`.
const SEEK_END: i32 = 2;

/// A path or URL from a `str` or an `os.PathLike`.
pub(crate) fn location(value: &Bound<'_, PyAny>) -> PyResult<String> {
    let path: PathBuf = value.extract()?;
    path.into_os_string()
        .into_string()
        .map_err(|path| invalid(format!("{path:?} is not valid Unicode")))
}

/// The content of `bytes`, which is shared, or of a `bytearray` or `memoryview`, which is copied
/// since it can change. Gives `None` for any other type.
pub(crate) fn bytes(value: &Bound<'_, PyAny>) -> PyResult<Option<Bytes>> {
    let content: PyBackedBytes =
        if value.is_instance_of::<PyBytes>() || value.is_instance_of::<PyByteArray>() {
            value.extract()?
        } else if value.is_instance_of::<PyMemoryView>() {
            value.call_method0("tobytes")?.extract()?
        } else {
            return Ok(None);
        };
    Ok(Some(Bytes::from_owner(content)))
}

/// A path, a URL, bytes, or an object with `read` and `seek`.
pub(crate) fn source(value: &Bound<'_, PyAny>, context: &Context) -> PyResult<Blob> {
    if let Some(bytes) = bytes(value)? {
        return Ok(bytes.into());
    }
    if is_file_object(value)? {
        return open_file_object(value);
    }
    if value.extract::<PathBuf>().is_err() {
        let given = value.get_type().name()?;
        let why = format!("a source is a path, a URL, bytes or a binary file object, not {given}");
        return Err(PyTypeError::new_err(why));
    }
    let location = location(value)?;
    value.py().call_library(|| context.open(&location))
}

/// `seek` alone is not enough: a Pillow image seeks too, between its frames, but does not read.
pub(crate) fn is_file_object(value: &Bound<'_, PyAny>) -> PyResult<bool> {
    Ok(value.hasattr("read")? && value.hasattr("seek")?)
}

fn open_file_object(file: &Bound<'_, PyAny>) -> PyResult<Blob> {
    let mut end = file.call_method1("seek", (0, SEEK_END))?;
    // Not every `seek` returns the new offset.
    if end.is_none() {
        end = file.call_method0("tell")?;
    }
    let blob = Blob::from_source(
        FileObject { file: file.clone().unbind(), turn: ForkMutex::new(()) },
        end.extract()?,
    );
    if let Ok(name) = file.getattr("name")
        && let Ok(name) = name.extract::<String>()
    {
        return Ok(blob.with_name(name));
    }
    Ok(blob)
}

struct FileObject {
    file: Py<PyAny>,
    /// Keeps each seek together with its read. It is taken before the GIL, never after.
    turn: ForkMutex<()>,
}

impl fmt::Debug for FileObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileObject").finish_non_exhaustive()
    }
}

impl Source for FileObject {
    fn read_ranges(&self, ranges: &[Range<u64>]) -> reelset::Result<Vec<Bytes>> {
        // The interpreter would raise it inside `read`, where it looks like the file's own failure.
        if has_interrupt() {
            return Err(Error::new(ErrorKind::Cancelled, "interrupted"));
        }
        let _turn = self.turn.lock_or_cancel(&Cancel::new())?;
        Python::attach(|py| {
            let parts = ranges.iter().map(|range| read_range(self.file.bind(py), range));
            parts.collect::<PyResult<_>>().map_err(|raised| read_error(py, raised))
        })
    }
}

/// The library's error for what a file object raised. What is no `Exception`, such as
/// `KeyboardInterrupt`, is kept and raised again as it is.
fn read_error(py: Python<'_>, raised: PyErr) -> Error {
    if raised.is_instance_of::<PyException>(py) {
        return Error::new(ErrorKind::Io, format!("the file object failed: {raised}"));
    }
    keep_interrupt(raised);
    Error::new(ErrorKind::Cancelled, "interrupted")
}

/// Reads until the range is whole, since one `read` may give less than it was asked for.
fn read_range(file: &Bound<'_, PyAny>, range: &Range<u64>) -> PyResult<Bytes> {
    file.call_method1("seek", (range.start,))?;
    let len = (range.end - range.start) as usize;
    let mut whole = Vec::new();
    while whole.len() < len {
        let missing = len - whole.len();
        let Some(part) = bytes(&file.call_method1("read", (missing,))?)? else {
            return Err(PyTypeError::new_err("read() gave no bytes; open it in binary mode"));
        };
        if part.is_empty() || part.len() > missing {
            return Err(invalid("read() gave another length than the file's size implies"));
        }
        if part.len() == len {
            return Ok(part);
        }
        whole.extend_from_slice(&part);
    }
    Ok(whole.into())
}

/// Makes a path absolute, so that a cell or a pickle still finds the file from another folder.
pub(crate) fn absolute(location: String) -> String {
    if !location.contains("://")
        && let Ok(path) = std::path::absolute(&location)
        && let Ok(path) = path.into_os_string().into_string()
    {
        return path;
    }
    location
}
